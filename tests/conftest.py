import gc
import os
import re
import shutil
import tarfile
from collections import defaultdict
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest

import semlake.flows  # noqa: F401  (it turns off the libraries' usage reports)

# Tiny models gain nothing from threads, and the tests run side by side.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# No test may report to the developer's own Prefect server.
os.environ.pop("PREFECT_API_URL", None)
os.environ["PREFECT_PROFILES_PATH"] = str(Path(__file__).with_name("no-such-profiles.toml"))
# Nor may the developer's options for dbt reach the tests' own.
for name in [name for name in os.environ if name.startswith("DBT_")]:
    del os.environ[name]
gc.set_threshold(50_000)  # as the command line does
_running = SimpleNamespace(draws=False)


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no worker is left alone with one at the end."""
    folders = ["tests", "flows", "report", "dbt", "lake", "extract", "analysis"]
    items.sort(key=lambda item: [item.path.parent.name != folder for folder in folders])


def pytest_collection_finish():
    """The libraries' millions of objects need not be searched for garbage each time a model is released."""
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """It comes before the fixtures, so that a module's mark holds for the reports that they make."""
    _running.draws = item.path.parent.name == "report" or item.get_closest_marker("draws") is not None


@pytest.fixture(scope="module", autouse=True)
def little_garbage():
    """Nor need what a module's tests imported and cached be searched again."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """Flushing guards only against a power cut, and a small run does it hundreds of times."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: None)
        yield


@pytest.fixture(scope="session", autouse=True)
def warm_wordnet():
    """The machine's WordNet takes seconds to read, and most studies here have the same words."""
    from semlake.analysis.inputs import supersenses

    read, installed = supersenses._look_up, str(supersenses.DEBIAN_FOLDER)
    remember = cache(read)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            supersenses, "_look_up", lambda words, root: (remember if root == installed else read)(tuple(words), root)
        )
        yield


@pytest.fixture(scope="session", autouse=True)
def warm_dbt(tmp_path_factory):
    from semlake.flows.tables import dbt
    from support.warm_dbt import warm_process

    own = tmp_path_factory.getbasetemp()
    (folder := (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "built-by-dbt").mkdir(exist_ok=True)
    with warm_process(dbt.DBT_PROJECT, dbt.DATABASE, folder) as warm, pytest.MonkeyPatch.context() as patch:
        patch.setattr(dbt, "Process", warm)
        yield


@pytest.fixture(scope="session", autouse=True)
def warm_columns():
    """Each new lake needs every table's columns, which are the same in all and need every model of dbt's."""
    from semlake.flows.tables import build

    build_batch, known = build._build_batch, {}

    def remember(units, folder):
        columns, *others = units
        if columns.key != ("columns",):
            return build_batch(units, folder)
        if columns.fingerprint not in known:
            parts = build_batch(units, folder)
            known[columns.fingerprint] = {table: path.read_bytes() for table, path in parts[0].files.items()}
            return parts
        folder.mkdir()
        files = {table: folder / f"{table}.parquet" for table in known[columns.fingerprint]}
        for table, path in files.items():
            path.write_bytes(known[columns.fingerprint][table])
        return [build.Part(columns.key, columns.fingerprint, files, []), *(others and build_batch(others, folder))]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(build, "_build_batch", remember)
        yield


@pytest.fixture(scope="session", autouse=True)
def warm_judge():
    """Many studies here get the same answers."""
    from semlake.flows.tables import judge

    read, known = judge.readings, {}

    def remember(attempts, paradigm, *rest):
        answers = attempts.drop_columns(["study", "model", "trial_id", "details"]).to_pylist()
        if (key := repr((answers, paradigm | {"study": None, "model": None}, rest))) not in known:
            known[key] = read(attempts, paradigm, *rest)
        return known[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(judge, "readings", remember)
        yield


@pytest.fixture(scope="session", autouse=True)
def warm_queries():
    """Most of a report's queries read tables that are empty, or the same to the byte as in another test's lake."""
    from semlake.analysis.report.rows import Source
    from semlake.lake.sql import Snapshot

    ask, known = Source.table, {}

    def remember(source, query, **values):
        if type(tables := getattr(source.sql, "__self__", None)) is not Snapshot:
            return ask(source, query, **values)
        text = source.spell_out(query, **values)
        named = sorted(tables._files.keys() & re.findall(r"\w+", text.lower()))
        tables.open(name for name in named if tables._files[name])  # which notices damage
        key = text, *((name, file["sha256"]) for name in named for _, file in tables._files[name])
        if key not in known:
            known[key] = ask(source, query, **values)
        return known[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Source, "table", remember)
        yield


@pytest.fixture(scope="session", autouse=True)
def blank_figures():
    """Half of a small run goes into SVG and PDF, so a report's figures are blank unless the test is marked `draws`.

    Each chart is still drawn from real rows: in full the first time, and unsaved for each new number of rows.
    """
    from semlake.analysis.report import exhibits

    draw, sizes, blank = exhibits._draw, defaultdict(set), (b"<svg/>", b"")

    def draw_blank(chart, rows, *rest):
        if _running.draws:
            return draw(chart, rows, *rest)
        if len(rows) not in (met := sizes[id(chart)]):
            with pytest.MonkeyPatch.context() as patch:
                if met:
                    patch.setattr(exhibits, "save", lambda _: blank)
                draw(chart, rows, *rest)
            met.add(len(rows))
        return blank

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exhibits, "_draw", draw_blank)
        yield


@pytest.fixture
def semlake_(tmp_path):
    """The command line, on a new lake."""
    from support.studies import Commands

    return Commands(tmp_path / "lake")


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """The folders of two tiny decoders and an encoder."""
    from support.models import save_model

    folder = tmp_path_factory.mktemp("models")
    return {name: save_model(folder / name, name, seed) for seed, name in enumerate(["llama", "gpt2", "bert"])}


@pytest.fixture(scope="session")
def prefect_url():
    """One real server for all tests, since each takes seconds to start."""
    from semlake.flows.runtime.server import private_api

    with private_api() as wait:
        yield wait()


@pytest.fixture
def prefect(prefect_url, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", prefect_url)


@pytest.fixture(scope="session")
def finished(tmp_path_factory, models, prefect_url):
    """A study file of one model, and a lake in which `semlake run` has finished it. Do not change them."""
    from support.studies import Commands, write_study

    folder = tmp_path_factory.mktemp("finished")
    study, commands = write_study(folder / "study.toml", [models["llama"]]), Commands(folder / "lake")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_API_URL", prefect_url)
        patch.setattr(_running, "draws", False)  # whichever test asks first
        commands("run", study)
    return study, commands


@pytest.fixture
def copied(finished, semlake_):
    """The finished study's file. `semlake_` then has a copy of its lake."""
    shutil.copytree(finished[1].lake, semlake_.lake)
    return finished[0]


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    """A folder for each released format. Do not change them."""
    from support.studies import CASES

    folder = tmp_path_factory.mktemp("released")
    for path in CASES.glob("format*.tar.*"):
        with tarfile.open(path) as archive:
            archive.extractall(folder / path.name.partition(".")[0], filter="data")
    return folder


@pytest.fixture
def released(unpacked, tmp_path):
    """A lake of format 1, with its study files and models beside it."""
    from support.studies import Commands

    shutil.copytree(unpacked / "format1", tmp_path, dirs_exist_ok=True)
    return Commands(tmp_path / "lake")

"""The manual's files, commands, queries and code, run on tiny models under the real ones' names.

The section "Tests" of docs/extending.md says how a block is marked.
"""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import typer.main
from typer.testing import CliRunner

from semlake import Lake, SemlakeError
from semlake.analysis.inputs import supersenses
from semlake.analysis.report import exhibits
from semlake.cli import app
from semlake.flows.study.settings.file import StudyFile, load_study_file
from semlake.flows.study.settings.toml import fields

ROOT = Path(__file__).parents[1]
MANUAL = sorted(path.stem for path in ROOT.glob("docs/*.md"))
# Each page that is run names those whose files and studies it goes on from.
PAGES = dict.fromkeys("first-study own-study experiments surprisal texts matrices repairs reading-times".split(), "")
PAGES |= dict.fromkeys("report controls causal sql".split(), "first-study")
PAGES |= dict.fromkeys("files models hosted questions".split(), "own-study")
PAGES |= {"lake": "first-study files questions"}
STAND_INS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "llama",
    "HuggingFaceTB/SmolLM2-360M-Instruct": "gpt2",
    "google-bert/bert-base-uncased": "bert",
}


class Block(NamedTuple):
    language: str
    title: str
    is_from_model: bool
    body: str


def blocks(page):
    """A heading counts as an empty block, so that what follows it is no command's output."""
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    found = re.findall(r'^```(\w+)(?: title="(.+?)"| (from-model))?\n(.*?)^```|^##', text, re.S | re.M)
    assert 2 * sum(bool(language) for language, *_ in found) == text.count("\n```"), "a block has an unknown mark"
    return [Block(language, title, bool(mark), body) for language, title, mark, body in found]


def lines(text):
    return [line.rstrip() for line in text.strip("\n").splitlines()]


def headings(text):
    """Returns the words above each table's rule."""
    return [heading.split() for heading in re.findall(r"^(.+)\n─+$", text, re.M)]


def semlake(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0 and result.stdout, result.output
    assert arguments[0] != "sql" or lines(result.stdout)[2:], f"this query finds no rows: {arguments[1]}"
    return result.stdout


def shell(line):
    command, target = re.fullmatch(r"(.*?)(?: > ([\w.]+))?", line).groups()
    printed = semlake(*shlex.split(command, comments=True)[1:])
    if target:
        Path(target).write_text(printed, encoding="utf-8")
    return printed


def follow(page):
    printed = None
    for language, title, is_from_model, body in blocks(page):
        last, printed = printed, None
        if title:
            Path(title).write_text(body, encoding="utf-8")
        elif language == "toml":
            assert tomllib.loads(body).keys() <= fields(StudyFile).keys()
        elif language == "sql":
            printed = semlake("sql", body)
        elif language == "python":
            exec(body, {})
        elif language == "sh":
            printed = "\n".join(map(shell, body.splitlines()))
        elif language == "text" and is_from_model:
            assert headings(body) == headings(last)[len(headings(last)) - len(headings(body)) :]
        elif language == "text" and last is not None:
            assert lines(body) == lines(last)[-len(lines(body)) :]
        elif language == "console":
            for command, message in re.findall(r"^\$ (semlake .+)\nError: (.+)", body, re.M):
                with pytest.raises(SemlakeError, match=f"^{re.escape(message)}$"):
                    shell(command)
            for query, heading in re.findall(r'^\$ semlake sql "([^"]+)"\n(.+)\n─', body, re.M):
                assert Lake("lake-data").sql(query).columns == heading.split()


@pytest.fixture(scope="module")
def read(tmp_path_factory, models):
    """It follows a page once, after those that it builds on, and all in one folder."""
    folder = tmp_path_factory.mktemp("manual")
    for name, stand_in in STAND_INS.items():
        shutil.copytree(models[stand_in], folder / name)
    shutil.copytree(ROOT / "docs/examples", folder, dirs_exist_ok=True)

    @cache
    def read(page):
        for earlier in PAGES[page].split():
            read(earlier)
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            patch.delenv("SEMLAKE_LAKE", raising=False)
            # These two take seconds for each study, and have tests of their own.
            patch.setattr(exhibits, "_draw", lambda *_: (b"", b""))
            patch.setattr(supersenses, "_look_up", lambda *_: {})
            follow(page)
        return Lake(folder / "lake-data")

    return read


@pytest.mark.parametrize("page", PAGES)
def test_the_page_runs_and_prints_what_it_shows(read, prefect, page):
    read(page)


def test_no_page_with_commands_is_left_out():
    with_commands = {page for page in MANUAL if any(each.language in ("sh", "sql") for each in blocks(page))}
    assert with_commands <= PAGES.keys()


def test_the_manuals_people_are_read_whole(read, prefect):
    lake = read("questions")
    for query, expected in {
        "select n_pairs from rating_correlations where study = 'pairs'": 8,
        "select count(distinct participant) from participant_trials": 30,
        "select runs from reliability where model = 'people' and study = 'people'": 15,
        "select p_value from behavior_comparisons where study = 'people'": 1 / 200,
    }.items():
        assert lake.sql(query).fetchall() == [(expected,)]


def test_the_example_of_a_new_statistic_works_in_a_copy_of_the_source(copied, semlake_, tmp_path):
    package = tmp_path / "source/semlake"
    shutil.copytree(ROOT / "src/semlake", package)
    new_files = {package / title: code for _, title, _, code in blocks("extending") if title}
    assert len(new_files) == 2
    for path, code in new_files.items():
        assert not path.exists()
        path.write_text(code)

    # One process runs all three commands, since each start takes seconds.
    query = "select layer, participation_ratio from dimensionality"
    commands = [["analyze", "tiny"], ["report", "tiny"], ["sql", query, "--format=json"]]
    script = f"from semlake.cli import app\nfor each in {commands}: print('---'); app(each, standalone_mode=False)"
    environment = os.environ | {"SEMLAKE_LAKE": str(semlake_.lake)}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=package.parent, env=environment, text=True)
    rows = json.loads(printed.rpartition("---\n")[2])

    [found] = (row for row in rows if row["layer"] == 1)
    covariance = np.cov(Lake(semlake_.lake).activations("tiny", "llama", "meaning").layer(1).T)
    assert found["participation_ratio"] == pytest.approx(covariance.trace() ** 2 / (covariance**2).sum(), rel=1e-4)

    best = max(rows, key=lambda row: row["participation_ratio"])
    page = (Path(semlake_.lake) / "reports/tiny/report.html").read_text(encoding="utf-8")
    assert f"llama spread over at most {best['participation_ratio']:.1f} directions, in layer {best['layer']}." in page
    assert "<td>dimensions in use</td><td>llama</td>" in page
    assert "The participation ratio was the squared sum" in page
    assert (Path(semlake_.lake) / "reports/tiny/figures/dimensionality.pdf").read_bytes().startswith(b"%PDF")


def test_commands_that_are_only_shown_name_real_options():
    commands = typer.main.get_command(app).commands
    shown = [block for page in MANUAL for block in blocks(page)]
    text = "".join(each.body for each in shown if each.language in ("console", "bash"))
    used = re.findall(r"semlake (\w+)([^\n&#]*)", text)
    assert len(used) > 5
    for name, rest in used:
        command = commands[name].commands[rest.split()[0]] if name in ("import", "dbt") else commands[name]
        assert set(re.findall(r"--[\w-]+", rest)) <= {flag for option in command.params for flag in option.opts}


@pytest.mark.parametrize("page", ["settings.md", "tables.md"])
def test_the_generated_pages_are_current(page):
    write = runpy.run_path(str(ROOT / "docs/generate.py"))["PAGES"][page]
    assert (ROOT / "docs" / page).read_text(encoding="utf-8") == write(), "run `make docs`"


def anchors(path):
    """Returns the anchors that GitHub gives a page's headings."""
    prose = re.sub(r"^```.*?^```", "", path.read_text(encoding="utf-8"), flags=re.S | re.M)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in re.findall(r"^#+ (.+)", prose, re.M)}


def test_links_lead_to_a_file_and_a_heading():
    broken = []
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("tests/cases/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    table = (ROOT / "README.md").read_text(encoding="utf-8").partition("## Manual")[2]
    assert sorted(re.findall(r"\(docs/([\w-]+)\.md\)", table)) == MANUAL


def test_the_manuals_experiment_takes_at_most_20_lines():
    [study] = (body for _, title, _, body in blocks("experiments") if title == "negation.toml")
    assert len(study.splitlines()) <= 20 and "patch" in study and "factors" in study


@pytest.mark.parametrize("path", sorted(ROOT.glob("docs/published/*.toml")), ids=lambda path: path.stem)
def test_a_published_study_names_all_its_data_by_address_and_checksum(path):
    study = load_study_file(path)
    assert study.texts.downloads and all(each.url and each.sha256 for each in (*study.texts.downloads, *study.readings))

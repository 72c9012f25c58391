"""Damage, kills and a full disk."""

import contextlib
import os
import random
import resource
import shutil
import signal
import subprocess
import threading
import time

import pyarrow.parquet as pq
import pytest

import semlake
from semlake.lake.errors import DamagedFileError
from semlake.lake.sql import Snapshot
from semlake.lake.store import Store
from support.studies import Commands

pytestmark = pytest.mark.usefixtures("prefect")

KINDS_OF_FILE = {
    "attempts": "raw/attempts/**/data.parquet",
    "record": "raw/log_probabilities/**/record.json",
    "offers": "raw/offers/**/data.parquet",
    "chunk": "activations/**/c/0/1/0",
    "array": "activations/**/zarr.json",
    "table": "tables/responses/*.parquet",
    "results": "tables/rsa/*.parquet",
    "manifest": "manifest.json",
    "study": "studies/*/study.json",
    "marker": "lake.json",
}


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


HARMS = {
    "flip": flip,
    "truncate": lambda path: os.truncate(path, path.stat().st_size - 1),
    "delete": os.unlink,
}


def harm(run, kind, how):
    path = min(run.lake.glob(KINDS_OF_FILE[kind]))
    HARMS[how](path)
    return path.relative_to(run.lake).as_posix()


def results(run):
    return run.counts(), run.rows(
        "select * replace (round(r, 5) as r) from (select layer, reference, r from rsa) order by all"
    )


@pytest.mark.parametrize("how", HARMS)
@pytest.mark.parametrize("kind", KINDS_OF_FILE)
def test_verify_names_the_damaged_file(copied, semlake_, kind, how):
    assert "are sound" in semlake_("verify")
    name = harm(semlake_, kind, how)
    assert [line.split()[0] for line in semlake_("verify", status=1).splitlines()] == [name]


def heal(run, study, finished, damage):
    for kind, how in damage:
        harm(run, kind, how)
    run("verify", "--repair")
    sound = run.files("[ra][ac]*/**/*")
    run("run", study)
    assert sound.items() <= run.files().items()
    assert "are sound" in run("verify")
    assert results(run) == results(finished)


@pytest.mark.parametrize("kinds", [["attempts", "record", "chunk", "table"], ["manifest", "study", "marker"]])
def test_a_repair_and_a_run_heal_the_lake(copied, semlake_, finished, kinds):
    heal(semlake_, copied, finished[1], zip(kinds, [*HARMS, *HARMS], strict=False))


@pytest.mark.slow
@pytest.mark.parametrize("how", HARMS)
@pytest.mark.parametrize("kind", KINDS_OF_FILE)
def test_each_damage_is_healed(copied, semlake_, finished, kind, how):
    heal(semlake_, copied, finished[1], [(kind, how)])


def test_a_deleted_shard_is_missed(copied, semlake_):
    shutil.rmtree(min(semlake_.lake.glob(KINDS_OF_FILE["attempts"])).parent)
    assert "is missing" in semlake_("verify", status=1)


def test_a_damaged_file_is_never_read_as_data(copied, semlake_):
    for kind in ("results", "chunk", "attempts"):
        harm(semlake_, kind, "flip")
    with pytest.raises(DamagedFileError):
        semlake_("sql", "from rsa")
    with pytest.raises(DamagedFileError):
        semlake.Lake(semlake_.lake).activations("tiny", "llama", "meaning").layer(1)
    (semlake_.lake / "manifest.json").unlink()
    with pytest.raises(DamagedFileError):
        semlake_("build")


def test_a_build_whose_tests_fail_publishes_nothing(copied, semlake_):
    store, before = Store(semlake_.lake), semlake_.counts()
    shard = store.shards("attempts", study="tiny")[0]
    store.write("attempts", {**shard.key, "shard": "doubled"}, shard.read(), shard.identity, **vars(shard.notes))
    with pytest.raises(semlake.SemlakeError, match=r"(?s)published tables stay as they were.*FAIL"):
        semlake_("build")
    assert semlake_.counts() == before


@contextlib.contextmanager
def watching(lake):
    """A reader that queries throughout, and checks that the tables agree with each other."""
    stop, faults, n_queries = threading.Event(), [], [0]
    whole = """select (select coalesce(sum(n), 0) from counts) = (select count(*) from responses where is_usable
        and reading = 'repaired' and not is_retest) and (select count(*) from trials) = (select sum(done) from
        completeness where condition is not null)"""

    def read():
        while not stop.wait(0.2):
            try:
                if (lake / "manifest.json").exists() and "counts" in (tables := Snapshot(Store(lake))).tables:
                    assert tables.sql(whole).fetchall() == [(True,)]
                    n_queries[0] += 1
            except Exception as error:
                faults.append(error)

    reader = threading.Thread(target=read)
    reader.start()
    try:
        yield n_queries
    finally:
        stop.set()
        reader.join()
    assert faults == []


# Each stage is known by the first thing that it leaves in the lake, and lasts about this many seconds.
STAGES = {
    "collect": ("studies/*/study.json", 2),
    "asking": ("raw/attempts/**/record.json", 0.7),
    "extract": ("raw/offers/**/record.json", 0.2),
    "build": ("activations/**/record.json", 7),
    "publish": ("tmp/*/work/dbt0/part1", 0.5),
    "analyze": ("manifest.json", 1),
    "report": ("tables/rsa/*.parquet", 3),
}


def kill_during(run, study, stage, rng):
    pattern, seconds = STAGES[stage]
    process = run.start("run", study, start_new_session=True)
    while process.poll() is None:
        with contextlib.suppress(FileNotFoundError):
            if any(run.lake.glob(pattern)):
                break
        time.sleep(0.01)
    time.sleep(rng.uniform(0, seconds))
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    return process.returncode == -signal.SIGKILL


def assert_like(run, finished):
    assert results(run) == results(finished)
    assert run.rows("from attempts order by all") == finished.rows("from attempts order by all")
    n_raw = sum(pq.read_metadata(path).num_rows for path in run.lake.glob("raw/attempts/**/*.parquet"))
    assert n_raw == run.value("select count(*) from attempts")
    assert "are sound" in run("verify")


def survive_kills(run, finished, stages, rng):
    study, expected = finished
    with watching(run.lake) as n_queries:
        n_kills = sum(kill_during(run, study, stage, rng) for stage in stages)
        run("run", study)
    assert_like(run, expected)
    assert n_queries[0] > 0
    return n_kills


@pytest.mark.parametrize(
    "stages", [["asking"], pytest.param(["asking", "publish"], marks=pytest.mark.slow)], ids="+".join
)
def test_killed_runs_lose_and_double_nothing(semlake_, finished, stages):
    assert survive_kills(semlake_, finished, stages, random.Random(0)) == len(stages)
    assert not list(semlake_.lake.glob("tmp/*@?*"))


@pytest.mark.slow
def test_fifty_kills_in_every_stage(tmp_path, finished):
    rng, n_kills = random.Random(1), 0
    for number in range(12):
        n_kills += survive_kills(Commands(tmp_path / str(number)), finished, STAGES, rng)
        if n_kills >= 50:
            break
    assert n_kills >= 50


def test_ctrl_c_stops_a_run_without_a_traceback(semlake_, finished):
    process = semlake_.start(
        "run", finished[0], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler)
    )
    while process.poll() is None and not any(semlake_.lake.glob(STAGES["asking"][0])):
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    _, err = process.communicate(timeout=60)
    assert process.returncode == 130 and "Traceback" not in err


@pytest.mark.parametrize("sizes", [[60_000], pytest.param([3_000, 60_000], marks=pytest.mark.slow)])
def test_writes_that_fail_part_way_lose_nothing(semlake_, finished, sizes):
    """A limit on the size of files stands in for a full disk, which needs root."""
    for size in sizes:
        limit = lambda size=size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))  # noqa: E731
        process = semlake_.start("run", finished[0], preexec_fn=limit)
        _, err = process.communicate()
        assert process.returncode == 1 and "Traceback" not in err
        assert "are sound" in semlake_("verify")
    semlake_("run", finished[0])
    assert_like(semlake_, finished[1])


@pytest.mark.slow
def test_a_full_disk_loses_nothing(tmp_path, finished):
    def mount(options):
        return subprocess.run(
            ["mount", "-t", "tmpfs", "-o", options, "tmpfs", tmp_path], capture_output=True
        ).returncode

    if mount("size=120k"):
        pytest.skip("cannot mount a small file system")
    try:
        run = Commands(tmp_path / "lake")
        with watching(run.lake):
            for size in ("300k", "1500k", "100m"):
                process = run.start("run", finished[0])
                _, err = process.communicate()
                assert process.returncode == 1 and "Traceback" not in err
                assert "disk is full" in err or "No space left" in err
                mount(f"remount,size={size}")
            run("run", finished[0])
        assert_like(run, finished[1])
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)

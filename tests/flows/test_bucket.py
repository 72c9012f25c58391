"""Every command on a lake in a bucket, from machines that share no disk."""

import random
import re
import time
from pathlib import Path

import numpy as np
import pytest

import semlake
from semlake.flows.planning.beginning import describe
from semlake.flows.planning.plan import make_plan
from semlake.lake.manifest import read_manifest
from semlake.lake.store import Store
from support.buckets import KEY_ID, PUBLIC, SECRET, machine, new_address, relay, server  # noqa: F401
from support.models import WORDS
from support.studies import Commands

# ruff: noqa: F811

TABLES = ("counts", "ppmi", "compliance", "completeness", "reliability", "rsa")


def tables(run):
    def rounded(row):
        return [round(value, 5) if isinstance(value, float) else value for value in row]

    return {table: sorted(str(rounded(row)) for row in run.rows(f"from {table}")) for table in TABLES}


@pytest.fixture
def exported(finished, machine):
    """The finished study in a bucket, as a machine with an empty cache sees it."""
    finished[1]("export", "tiny", address := new_address(PUBLIC), "--identified")
    machine("second")
    return Commands(address)


def test_two_workers_with_the_same_shards_give_a_folders_tables_and_a_third_fetches_what_it_needs(
    finished, machine, relay, server, prefect
):
    run = Commands(address := new_address())
    describe(plan := make_plan(finished[0], Store(address)), {})
    for name, share in (("first", "1/2"), ("second", "2/2")):
        machine(name)
        for job in plan.jobs[:2]:  # as if neither had seen the other's
            job.run(lambda _: None)
        run("collect", finished[0], "--shard", share)
    run("run", finished[0])

    machine("third", relay.url)
    assert run.counts() == finished[1].counts()
    needed = read_manifest(Store(address))["tables"]["counts"]
    assert {path[path.index("tables/") :] for path in relay.fetched(".parquet")} == set(needed)
    assert not relay.fetched("/data/") and not relay.fetched("/reports/")
    assert tables(run) == tables(finished[1])
    for each in server.objects().list(address.rpartition("/")[2]).collect():
        content = bytes(server.objects().get(each["path"]).bytes())
        assert KEY_ID.encode() not in content and SECRET.encode() not in content


def test_an_exported_study_is_current_is_read_with_no_key_and_comes_back_the_same(
    exported, finished, machine, semlake_
):
    machine("reader", AWS_ACCESS_KEY_ID=None, AWS_SECRET_ACCESS_KEY=None)
    for command in (["list"], ["verify"], ["methods", "tiny"], ["audit", "tiny"], ["sql", "from rsa order by all"]):
        assert exported(*command) == finished[1](*command)
    page = Path(re.search(r"\S+report\.html", exported("report", "tiny"))[0])
    assert page.read_bytes() == (finished[1].lake / "reports/tiny/report.html").read_bytes()
    here, there = (semlake.Lake(run.lake) for run in (finished[1], exported))
    assert there.similarity("tiny", "llama", "meaning", layer=1).equals(
        here.similarity("tiny", "llama", "meaning", layer=1)
    )
    exported("export", "tiny", semlake_.lake, "--identified")
    back, original = (
        {path.relative_to(run.lake): sha256 for path, (sha256, _) in run.files("[arst]*/**/*").items()}
        for run in (semlake_, finished[1])
    )
    assert back == original and "current" in semlake_("list")


def test_new_data_from_another_machine_flags_the_results_and_the_report(exported, machine, tmp_path):
    lake = semlake.Lake(exported.lake)
    assert lake.sql("select distinct is_complete from rsa_means").fetchall() == [(True,)]
    machine("third")
    np.savez(tmp_path / "s.npz", words=np.array(WORDS), states=np.random.default_rng(0).normal(size=(24, 4, 8)))
    exported("import", "activations", tmp_path / "s.npz", "--study", "tiny", "--model", "new", "--strategy", "meaning")
    with pytest.warns(UserWarning, match="out of date: its data has changed"):
        assert lake.sql("select distinct is_complete from rsa_means").fetchall() == [(False,)]
    store = Store(exported.lake)
    assert b"This report is out of date" in store.storage.read(store.layout.report("tiny") / "report.html")
    exported("remove", "tiny", "--yes")
    assert lake.studies().empty and not store.storage.find(store.root / "data")


def test_export_refuses_a_prefix_with_other_files_and_the_lake_itself(exported, server):
    server.objects().put("taken/notes.txt", b"mine")
    for target, message in (("s3://private/taken", "has other files"), (f"{exported.lake}/", "is the lake itself")):
        with pytest.raises(semlake.SemlakeError, match=message):
            exported("export", "tiny", target)


@pytest.mark.slow
def test_a_partial_removal_an_analysis_and_an_own_dbt_project_with_no_room_in_the_cache(exported, machine, tmp_path):
    machine("small", SEMLAKE_CACHE_GB="0")
    exported("remove", "tiny", "--paradigm", "forced_choice", "--yes")
    exported("analyze", "tiny")
    exported("report", "tiny")
    exported("dbt", "init", tmp_path / "project")
    exported("dbt", "build", tmp_path / "project")
    machine("other")
    assert exported.rows("select paradigm from responses_by_model order by all") == [
        ("free_association",),
        ("scored_choice",),
    ]
    assert "current" in exported("list") and "are sound" in exported("verify")


@pytest.mark.slow
def test_killed_collectors_then_two_at_once_then_dask_workers(finished, machine, prefect):
    run, rng = Commands(new_address()), random.Random(0)
    store = Store(run.lake)
    for number in range(3):
        machine(f"killed{number}")
        n_shards, process = len(store.shards("attempts")), run.start("collect", finished[0])
        while len(store.shards("attempts")) == n_shards and process.poll() is None:
            time.sleep(0.05)
        time.sleep(rng.uniform(0, 0.1))
        process.kill()
        process.communicate()
    workers = []
    for name in ("first", "second"):
        machine(name)
        workers.append(run.start("collect", finished[0], "--shard", "1/2"))
    assert [(worker.communicate(), worker.returncode)[1] for worker in workers] == [0, 0]
    process = run.start("run", finished[0], "--workers", 2)
    _, err = process.communicate()
    assert process.returncode == 0 and "Traceback" not in err, err
    machine("third")
    assert tables(run) == tables(finished[1]) and "are sound" in run("verify")

"""Many workers give the counts of one, also as they come and go."""

import logging
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pytest

from semlake.flows.runtime import cluster
from semlake.flows.runtime.progress import warn
from support.models import WORDS
from support.servers import Watched
from support.services import Gated, free_port, hosted_study, running, wait_for
from support.studies import Commands

LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


@contextmanager
def dask_scheduler():
    """Yields its address, and a function that starts one more worker."""
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    worker = "dask", "worker", address, "--nthreads", 2, "--no-nanny", *LOOPBACK
    with ExitStack() as stack:
        stack.enter_context(running("dask", "scheduler", "--port", port, *LOOPBACK))
        yield address, lambda: stack.enter_context(running(*worker))


@pytest.fixture(params=["hosted", pytest.param("local", marks=pytest.mark.slow)])
def alone(request, tmp_path):
    """A study file, and a lake that one worker filled. A local model costs each process the import of torch."""
    if request.param == "local":
        yield request.getfixturevalue("finished")
        return
    with Watched() as server:
        study, run = hosted_study(tmp_path / "s.toml", server), Commands(tmp_path / "alone")
        run("collect", study)
        run("build")
        assert run.counts()
        yield study, run


def test_concurrent_shares_even_the_same_one_twice(semlake_, alone):
    processes = [semlake_.start("collect", alone[0], "--shard", share) for share in ("1/2", "2/2", "0/2")]
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0, 0, 0]
    semlake_("build")
    assert semlake_.counts() == alone[1].counts()


def test_results_of_one_share_are_marked_incomplete(semlake_, finished):
    assert "Finished 5 shard" in semlake_("collect", finished[0], "--shard", "1/2", "--model", "llama")
    semlake_("analyze", "tiny")
    assert semlake_.rows("select distinct is_complete from reliability") == [(False,)]
    assert "Missing from the plan" in semlake_("audit", "tiny")


def test_two_dask_workers(semlake_, alone, prefect):
    process = semlake_.start("run", alone[0], "--workers", 2)
    _, err = process.communicate()
    assert process.returncode == 0 and "Traceback" not in err, err
    assert semlake_.counts() == alone[1].counts()


def test_local_workers_need_this_runs_key_and_their_warnings_reach_it_once(capfd, caplog):
    from distributed import Client

    @dataclass
    class Warns:
        size = 1

        def run_unless_done(self, progress):
            warn("From a job.")
            logging.getLogger("semlake.extract").warning("From a back end.")

    with cluster.Cluster(workers=2).started() as workers:
        workers.run(Warns(), lambda count: None)
        wait_for(lambda: "From a back end." in caplog.messages, 60)
        address = workers._client.scheduler.address
        assert address.startswith("tls://127.0.0.1:")
        with pytest.raises(OSError):
            Client(address.replace("tls", "tcp"), timeout=1)
    assert capfd.readouterr().err.count("From a job.") == 1


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker(semlake_, finished, prefect):
    with dask_scheduler() as (address, start_worker):
        workers = [start_worker(), start_worker()]
        process = semlake_.start("run", finished[0], "--scheduler", address)
        wait_for(lambda: process.poll() is not None or any(semlake_.lake.glob("raw/attempts/**/record.json")))
        workers[0].kill()
        _, err = process.communicate()
    assert process.returncode == 0, err
    assert semlake_.counts() == finished[1].counts()


@pytest.mark.slow
def test_a_later_worker_gets_work_and_a_run_that_loses_every_worker_fails(semlake_, tmp_path, prefect, prefect_url):
    from prefect.client.orchestration import SyncPrefectClient

    words = [f"{word}{end}" for end in "abcd" for word in WORDS[:12]]
    with Gated() as hosted, dask_scheduler() as (address, start_worker):
        workers = [start_worker()]
        process = semlake_.start("run", hosted_study(tmp_path / "s.toml", hosted, words=words), "--scheduler", address)
        wait_for(lambda: hosted.asked)
        assert hosted.asked <= set(words[:24])  # the two shards that one worker takes
        workers.append(start_worker())
        wait_for(lambda: hosted.asked & set(words[24:]))
        for worker in workers:
            worker.kill()
        _, err = process.communicate(timeout=420)
    assert process.returncode == 1 and "has lost every worker" in err and "Traceback" not in err, err
    with SyncPrefectClient(prefect_url) as client:
        newest = max(client.read_flow_runs(), key=lambda run: run.created)
    assert newest.state.is_failed() and "has lost every worker" in newest.state.message

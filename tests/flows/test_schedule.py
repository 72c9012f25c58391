"""Schedules and work pools, on a whole Prefect server."""

import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest
from prefect.client.orchestration import SyncPrefectClient
from prefect.settings import PREFECT_API_URL, temporary_settings

from semlake import SemlakeError
from semlake.flows.runtime.reporting import reporting_to
from semlake.flows.schedule import _alone, scheduled_run
from support.models import WORDS
from support.servers import Watched, watching
from support.services import Gated, free_port, hosted_study, prefect_server, running, wait_for
from support.studies import write_study


@pytest.fixture(autouse=True)
def own_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


class Server(SyncPrefectClient):
    def __init__(self):
        self.port = free_port()
        super().__init__(f"http://127.0.0.1:{self.port}/api")

    def runs(self, state, n=1):
        """Waits for that many runs in the state, and returns them in the order of their start."""

        def enough():
            found = [run for run in self.read_flow_runs() if run.state_name == state]
            return len(found) >= n and sorted(found, key=lambda run: run.start_time)

        return wait_for(enough, every=1)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The client of a server that the test has yet to start."""
    with Server() as client:
        monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
        monkeypatch.setenv("PREFECT_API_URL", str(client.api_url).rstrip("/"))
        yield client


def serving(study, lake, **options):
    return running("semlake", "schedule", study, "--cron", "* * * * *", "--lake", lake, **options)


def test_a_schedule_needs_a_server_a_valid_expression_and_a_time_zone(semlake_, tmp_path, monkeypatch):
    with Watched() as hosted:
        command = "schedule", hosted_study(tmp_path / "s.toml", hosted), "--cron"
    with pytest.raises(SemlakeError, match="no schedule"):
        semlake_(*command, "often")
    with pytest.raises(SemlakeError, match="no time zone 'Europe/Berln'"):
        semlake_(*command, "0 3 * * *", "--timezone", "Europe/Berln")
    with temporary_settings({PREFECT_API_URL: ""}), pytest.raises(SemlakeError, match="none is named"):
        semlake_(*command, "0 3 * * *")
    monkeypatch.setenv("PREFECT_API_URL", f"http://127.0.0.1:{free_port()}/api")
    with pytest.raises(SemlakeError, match="prefect server start"):
        semlake_(*command, "0 3 * * *")


def test_a_scheduled_run_is_dropped_during_another_and_otherwise_does_the_study(semlake_, prefect_url, tmp_path):
    with Watched() as hosted, reporting_to(prefect_url):
        parameters = str(hosted_study(tmp_path / "s.toml", hosted)), str(semlake_.lake)
        with _alone("None"):
            assert scheduled_run(*parameters, return_state=True).is_cancelled()
        assert not hosted.requests
        scheduled_run(*parameters)
    assert semlake_.value("select sum(trials) from compliance") == 48


@pytest.mark.slow
def test_a_schedule_goes_on_after_a_reboot_in_mid_run_and_after_its_server_alone_was_down(semlake_, tmp_path, server):
    with Gated() as hosted, ExitStack() as schedule:
        study = hosted_study(tmp_path / "s.toml", hosted)
        with prefect_server(server.port), serving(study, semlake_.lake):
            wait_for(lambda: hosted.asked)
            assert "dropped" in server.runs("Cancelled")[0].state.message
            dead = server.runs("Running")[0]
        hosted.gate.set()
        with prefect_server(server.port):
            log = schedule.enter_context((tmp_path / "log").open("w"))
            schedule.enter_context(serving(study, semlake_.lake, stderr=log))
            server.runs("Completed")
            assert server.read_flow_run(dead.id).state.is_crashed()
            tasks = [task for task in server.read_task_runs() if task.flow_run_id == dead.id]
            assert {task.state_name for task in tasks} == {"Crashed"}
        assert semlake_.value("select sum(trials) from compliance") == 48
        wait_for(lambda: "was interrupted" in (tmp_path / "log").read_text(), every=1)
        hosted_study(study, hosted, "later")
        with prefect_server(server.port):
            wait_for(lambda: any(task.name == "collect later" for task in server.read_task_runs()), every=1)


@pytest.mark.slow
def test_a_schedule_fires_twice_and_a_new_model_is_the_second_runs_only_work(semlake_, models, tmp_path, server):
    study = write_study(tmp_path / "s.toml", [models["llama"]])
    with prefect_server(server.port), serving(study, semlake_.lake):
        wait_for(lambda: any(semlake_.lake.glob("studies/*/study.json")))
        write_study(study, [models["llama"], models["gpt2"]])
        first, second = server.runs("Completed", 2)[:2]
        shards = [task for task in server.read_task_runs() if task.task_key.startswith("shard")]
    worked_on = [{task.name.split()[0] for task in shards if task.flow_run_id == run.id} for run in (first, second)]
    assert worked_on == [{"llama"}, {"gpt2"}]


@pytest.mark.slow
def test_a_schedule_flags_the_date_on_which_a_hosted_model_changed(semlake_, tmp_path, server, monkeypatch):
    with Watched() as hosted, prefect_server(server.port):
        study = watching(tmp_path / "s.toml", hosted)
        for day in (1, 2, 3):
            monkeypatch.setenv("SEMLAKE_DATE", f"2027-03-0{day}")
            hosted.changed = WORDS[:9] if day == 3 else ()
            with serving(study, semlake_.lake) as process:
                server.runs("Completed", day)
                process.send_signal(signal.SIGINT)
                process.wait(120)
    found = semlake_.rows("select date, bool_or(has_drifted) from drift group by all order by all")
    assert found == [("2027-03-02", False), ("2027-03-03", True)]


DEPLOY = """import sys, semlake
from prefect.types.entrypoint import EntrypointType
semlake.flow.deploy("mine", work_pool_name="pool", entrypoint_type=EntrypointType.MODULE_PATH,
                    parameters={"study": sys.argv[1], "lake": sys.argv[2]})"""


@pytest.mark.slow
def test_the_flow_runs_in_a_work_pool(semlake_, tmp_path, server):
    with Watched() as hosted, prefect_server(server.port):
        study = hosted_study(tmp_path / "s.toml", hosted)
        subprocess.run([sys.executable, "-m", "prefect", "work-pool", "create", "pool", "--type=process"], check=True)
        subprocess.run([sys.executable, "-c", DEPLOY, study, semlake_.lake], check=True)
        deployment = server.read_deployment_by_name("semlake/mine")
        assert deployment.parameter_openapi_schema["properties"]["workers"]["type"] == "integer"
        server.create_flow_run_from_deployment(deployment.id)
        server.create_flow_run_from_deployment(deployment.id, parameters={"study": "missing.toml"})
        with running("prefect", "worker", "start", "--pool", "pool"):
            assert server.runs("Completed")[0].name == "tiny"
            assert "missing.toml is neither a study file nor a preset" in server.runs("Failed")[0].state.message
    assert semlake_.value("select sum(trials) from compliance") == 48

"""What an operator who sees only Prefect can tell of a run, and which server a run reports to."""

import logging
import os
import shutil
import threading
from types import SimpleNamespace

import pytest
from prefect import flow as users_flow
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import ArtifactFilter, LogFilter, TaskRunFilter

import semlake
from semlake.flows import pipeline
from semlake.flows.jobs.trials import TrialJob
from semlake.flows.runtime.progress import warn
from semlake.flows.runtime.reporting import reporting_to
from support.servers import Watched
from support.services import free_port, hosted_study, wait_for
from support.studies import write_study


@pytest.fixture
def seen(prefect_url):
    """Returns what the server has of the newest flow run of a name, once its tasks `last` have ended."""

    def read(name, *last):
        run = max((run for run in client.read_flow_runs() if run.name == name), key=lambda run: run.created)
        its = {"flow_run_id": {"any_": [run.id]}}
        logs = client.read_logs(LogFilter(**its))

        def have_ended():
            found = client.read_task_runs(task_run_filter=TaskRunFilter(**its))
            return {task.name for task in found if task.state.is_final()} >= {*last} and [found]

        tasks = {task.name: task for task in sorted(wait_for(have_ended, 60)[0], key=lambda task: task.start_time)}
        artifacts = client.read_artifacts(artifact_filter=ArtifactFilter(**its))
        return SimpleNamespace(run=run, tasks=tasks, artifacts=artifacts, log={log.message: log.level for log in logs})

    with SyncPrefectClient(prefect_url) as client:
        yield read


def test_a_run_shows_its_stages_retries_progress_warnings_findings_and_report(
    semlake_, finished, prefect, seen, monkeypatch, capsys
):
    run, failed = TrialJob.run, []

    def fail_once(job, progress):
        if job.kind == "offers" and not failed:
            failed.append(job)
            warn("From a task.")
            thread = threading.Thread(target=logging.getLogger("semlake.extract").warning, args=["From a thread."])
            thread.start()
            thread.join()
            raise ConnectionResetError
        run(job, progress)

    monkeypatch.setattr(TrialJob, "run", fail_once)
    outcome = semlake.run(finished[0], semlake_.lake)
    assert semlake_.counts() == finished[1].counts()
    shown = seen("tiny", "report")
    stages = [name for name, task in shown.tasks.items() if not task.task_key.startswith("shard")]
    assert stages == ["collect llama", "extract llama", "build", "analyze", "report"]
    assert failed[0].name.startswith("llama scored_choice default cues000")
    assert shown.tasks[failed[0].name].run_count == 2

    printed = [line for line in capsys.readouterr().err.splitlines() if "From a thread." not in line]
    assert len(printed) > 5 and {line.removeprefix("Warning: ") for line in printed} <= shown.log.keys()
    assert shown.log["From a task."] == shown.log["From a thread."] == logging.WARNING
    assert {*outcome.headlines, "Stage 2 of 5: extract llama"} <= shown.log.keys()
    assert [*shown.log][-1] == "Finished in state Completed()"  # that of the flow, and of no task before it
    bars = {found.description.split(":")[0]: found.data for found in shown.artifacts if found.type == "progress"}
    assert {f"100% of {what}" for what in ("5 stages", "llama forced\\_choice", "Analysing")} <= bars.keys()
    assert set(bars.values()) == {100}
    keyed = {found.key: str(found.data).replace("\\", "") for found in shown.artifacts if found.key}
    assert "final_compliance" in keyed["compliance"]
    assert outcome.headlines[0] in keyed["findings"] and str(outcome.report) in keyed["findings"]


def test_a_refused_study_is_a_failed_flow_run_and_a_row_of_a_study_that_is_there(
    finished, semlake_, models, tmp_path, prefect, seen
):
    study = write_study(tmp_path / "s.toml", [models["llama"]], top="sead = 1")
    with pytest.raises(semlake.SemlakeError, match="sead") as refusal:
        semlake_("run", study)
    state = seen("tiny").run.state
    assert state.is_failed() and str(refusal.value) in state.message
    assert not semlake_.lake.exists()

    shutil.copytree(finished[1].lake, semlake_.lake)
    before = semlake_.files()
    for command, name in (("run", "tiny"), ("collect", "tiny"), ("run", "new")):
        with pytest.raises(semlake.SemlakeError, match="sead"):
            semlake_(command, write_study(study, [models["llama"]], top="sead = 1", name=name))
    assert len(semlake_.files().items() ^ before.items()) == 2
    found = semlake_.rows("select command, outcome from runs order by started_at")
    assert found == [("run", "finished"), ("run", "refused"), ("collect", "refused")]


def test_a_users_flow_calls_it_with_a_dict_and_a_failed_step_fails_it_after_the_report(
    semlake_, prefect_url, seen, monkeypatch
):
    @users_flow
    def mine():
        model = {"id": "m", "backend": "http", "base_url": hosted.url}
        asked = {"runs": 2, "prompt": "words {cue}"}
        words = {"words": "a bb ccc dddd e ff ggg hhhh i jj kkk llll".split()}
        study = {"name": "inner", "models": [model], "vocabulary": words, "free_association": asked}
        return semlake.flow(study, semlake_.lake)

    analyze = pipeline.analyze_study
    monkeypatch.setattr(pipeline, "analyze_study", lambda *given: analyze(*given) or {"Reliability": "No luck."})
    with Watched() as hosted, reporting_to(prefect_url), pytest.raises(semlake.SemlakeError) as failure:
        mine()
    assert "Reliability" in str(failure.value) and "report.html" in str(failure.value)
    shown = seen("inner", "report")
    assert shown.run.parent_task_run_id and shown.run.state.is_failed()
    assert (shown.tasks["analyze"].state_name, shown.tasks["report"].state_name) == ("Failed", "Completed")
    with reporting_to(prefect_url):
        assert mine().report.is_file()
    assert "Nothing is left to do, and the results are up to date." in seen("inner").log


def test_a_run_reports_to_the_server_in_prefects_profile_and_says_if_none_answers(semlake_, tmp_path):
    url, profiles = f"http://127.0.0.1:{free_port()}/api", tmp_path / "profiles.toml"
    profiles.write_text(f'active = "mine"\n[profiles.mine]\nPREFECT_API_URL = "{url}"')
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST", "PREFECT_PRO"))}
    with Watched() as hosted:
        study = hosted_study(tmp_path / "s.toml", hosted)
        process = semlake_.start("run", study, env=environment | {"PREFECT_HOME": str(tmp_path)})
        [line] = process.communicate()[1].splitlines()
    assert line.startswith(f"Error: The Prefect server at {url} cannot be used") and not semlake_.lake.exists()


def test_dbt_started_ahead_builds_with_the_studys_own_variables(semlake_, tmp_path):
    with Watched() as hosted:
        hosted.answer = lambda prompt, seed: "Essen, essen, Brot, Haus, Baum"
        study = hosted_study(tmp_path / "s.toml", hosted, top="keep_case = true")
        process = semlake_.start("run", study)
        err = process.communicate()[1]
    assert process.returncode == 0, err
    assert {"Essen", "essen"} <= set(semlake_.value("select list(response) from counts"))

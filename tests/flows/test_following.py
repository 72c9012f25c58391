"""Results follow the study file, and planning costs no more than the study's size."""

import json
import sys
from collections import Counter

import pytest

from semlake import Lake, SemlakeError
from semlake.flows.planning import beginning
from semlake.flows.planning.estimate import Estimate
from semlake.flows.planning.plan import make_plan
from semlake.flows.stages import run_stage
from semlake.flows.study.leftovers import leftovers
from semlake.lake.contents import Contents
from semlake.lake.records import Notes, PlanPart
from semlake.lake.shards import Shard
from semlake.lake.store import Store
from support.models import WORDS
from support.servers import StandIn
from support.studies import Commands

ASSOCIATION = {"style": "few_shot", "runs": 1, "max_new_tokens": 3, "prompt": "{cue}"}


def study_of(*models, **more):
    study = {"name": "s", "models": list(models), "vocabulary": {"words": WORDS}, "analysis": {"strata": False}}
    return study | {"states": {"strategies": ["meaning"]}} | more


def gather(run, study):
    return sum(run_stage(study, Store(run.lake), stage, None, (0, 1)) for stage in ("collect", "extract"))


@pytest.fixture
def vectors(tmp_path):
    (path := tmp_path / "v.vec").write_text("".join(f"{word} {n} 1 {n % 5}\n" for n, word in enumerate(WORDS)))
    return path


def test_a_dropped_model_leaves_the_consensus_and_comes_back_at_no_cost(semlake_, models, tmp_path):
    kept, fresh = study_of(models["llama"], models["gpt2"]), Commands(tmp_path / "fresh")
    assert gather(semlake_, study_of(*models.values())) == 3 and gather(semlake_, kept) == 0
    gather(fresh, kept)
    for run in (semlake_, fresh):
        run("analyze", "s")
    for table in ("rsa", "layer_alignment", "models", "completeness"):
        assert semlake_.rows(f"from {table} order by all") == fresh.rows(f"from {table} order by all") != []
    assert Lake(semlake_.lake).activations("s", "bert", "meaning").items == WORDS
    assert gather(semlake_, study_of(*models.values())) == 0
    assert list(Contents.load(Store(semlake_.lake), "s").models) == ["bert", "gpt2", "llama"]


def test_imports_stay_and_no_advice_would_delete_one(semlake_, models, vectors, tmp_path):
    (tmp_path / "t.csv").write_text('run,input,output\n0,dog,"cat, cow"\n')
    named = study_of(models["llama"], models["gpt2"], vectors=[{"name": "listed", "file": vectors}])
    gather(semlake_, named)
    semlake_("import", "vectors", vectors, "--study", "s", "--name", "brought")
    semlake_(
        "import", "trials", tmp_path / "t.csv", "--study", "s", "--model", "gpt2", "--paradigm", "free_association"
    )
    gather(semlake_, study_of(models["llama"]))
    held = Contents.load(Store(semlake_.lake), "s")
    assert {shard.part for shard in held.every()} == {
        PlanPart("llama", "meaning"),
        PlanPart(None, "brought"),
        PlanPart("gpt2", "free_association", "default"),
    }
    assert sorted(each.partition("semlake ")[2] for each in leftovers(held)) == [
        "remove --model=gpt2 --strategy=meaning s",
        "remove --reference=listed s",
    ]
    semlake_("import", "vectors", vectors, "--study", "s", "--name", "listed")
    assert len(Contents.load(Store(semlake_.lake), "s").shards["vectors"]) == 2


def test_a_setting_that_begins_with_imported_makes_no_import(semlake_, models):
    gather(semlake_, study_of(models["llama"], free_association=ASSOCIATION | {"prompt": "imported {cue}"}))
    gather(semlake_, study_of(models["llama"]))
    held = Contents.load(Store(semlake_.lake), "s")
    assert held.series == [] and len(held.stored["attempts"]) == 1


def test_a_study_whose_model_is_missing_is_listed_as_incomplete(semlake_, models):
    run_stage(study_of(models["llama"], models["gpt2"]), Store(semlake_.lake), "extract", "llama", (0, 1))
    assert "incomplete, and out of date" in semlake_("list")
    semlake_("analyze", "s")
    assert semlake_("list").split()[-1] == "incomplete"
    gather(semlake_, study_of(models["llama"]))
    semlake_("analyze", "s")
    assert semlake_("list").split()[-1] == "current"


@pytest.mark.parametrize("change", [{"count_with": "strict"}, {"states": {"strategies": ["isolated"]}}])
def test_a_run_stops_if_another_has_given_the_study_other_settings(semlake_, models, change):
    plans = [make_plan(study_of(models["llama"], **each), Store(semlake_.lake)) for each in ({}, change)]
    for plan in plans:
        beginning.describe(plan, {})
    assert beginning.collected(plans[1]).description == plans[1].held.description
    with pytest.raises(SemlakeError, match=r"has meanwhile changed (count_with|named) of the study 's'"):
        beginning.collected(plans[0])


def test_a_smaller_vocabulary_is_blamed_and_not_what_follows_from_it(semlake_, models):
    def study(n_words):
        classes = {"first": WORDS[:8], "second": WORDS[8:n_words]}
        steer = {"kind": "steer", "toward": {"category": "first"}, "strengths": []}
        return study_of(models["llama"], vocabulary={"categories": classes}, interventions={"push": steer})

    gather(semlake_, study(24))
    with pytest.raises(SemlakeError, match=r"^vocabulary has changed"):
        gather(semlake_, study(20))


def test_a_record_reads_back_as_it_was_written(semlake_, models):
    gather(semlake_, study_of(models["llama"], free_association=ASSOCIATION))
    held = Contents.load(Store(semlake_.lake), "s")
    for record in (held.description, *(shard.notes for shard in held.every())):
        assert type(record).of(json.loads(json.dumps(record.document()))) == record


@pytest.mark.parametrize(("more_models", "more_words"), [(10, 1), (1, 10)])
def test_planning_makes_calls_in_proportion_to_the_shards(tmp_path, monkeypatch, more_models, more_words):
    def calls(n_models, n_words):
        served = {"id": "m", "backend": "http", "base_url": "http://127.0.0.1:9/v1"}
        study = {
            "name": "s",
            "cues_per_shard": 1,
            "models": [served | {"label": f"m{number}"} for number in range(n_models)],
            "vocabulary": {"words": [f"word{number}" for number in range(n_words)]},
            "free_association": {"runs": 1},
        }
        store, counted = Store(tmp_path), Counter()
        first = make_plan(study, store)
        done = [
            Shard(tmp_path, job.key, {}, Notes(trials=1, block=job.block, runs=[0, 1]), {}, store.storage, tmp_path)
            for job in first.jobs[::2]
        ]
        held = Contents(store, "s", "", first.held.description, first.held.stored | {"attempts": done})
        with monkeypatch.context() as patch:
            patch.setattr(Contents, "load", lambda *_, **__: held)
            sys.setprofile(lambda frame, event, _: counted.update([event]))
            try:
                estimate = Estimate(plan := make_plan(study, store), [])
                [row] = estimate.rows()
                estimate.hosted_costs(), estimate.prompts(), beginning.analysis_facts(plan), leftovers(plan.held)
            finally:
                sys.setprofile(None)
        assert row["done"] == row["to do"] == n_models * n_words // 2
        return counted["call"] + counted["c_call"]

    assert calls(4 * more_models, 50 * more_words) <= 10.5 * calls(4, 50)


def test_an_import_does_not_get_the_prompt_of_a_paradigm_that_left(semlake_, models, tmp_path):
    (tmp_path / "t.csv").write_text('run,input,output\n0,dog,"cat, cow"\n')
    gather(semlake_, study_of(models["llama"], free_association=ASSOCIATION))
    semlake_("import", "trials", tmp_path / "t.csv", "--study", "s", "--model", "p", "--paradigm", "free_association")
    assert "plain text" in semlake_("methods", "s") and "{cue}" in semlake_("methods", "s")
    gather(semlake_, study_of(models["llama"]))
    assert "plain text" not in semlake_("methods", "s") and "{cue}" not in semlake_("methods", "s")


def test_a_config_builds_on_the_last_analysis_that_ended(semlake_, models, tmp_path, monkeypatch):
    def analyze(settings, status=0):
        (tmp_path / "a.toml").write_text(settings)
        semlake_("analyze", "s", "--config", tmp_path / "a.toml", status=status)
        described = Store(semlake_.lake).study("s")
        return described.keep_case, described.count_with, described.analysis["neighbors"]

    def interrupt(*_):
        raise KeyboardInterrupt

    gather(semlake_, study_of(models["llama"]))
    analyze("keep_case = true")
    with monkeypatch.context() as patch:
        patch.setattr("semlake.flows.results.build", interrupt)
        assert analyze('count_with = "strict"', status=130)[:2] == (True, "strict")
    assert analyze("analysis = {neighbors = [3], strata = false}") == (True, "repaired", [3])


def test_a_server_that_is_down_stops_only_its_own_model(semlake_):
    with StandIn() as down:
        pass
    with StandIn() as up:
        served = [
            {"id": "m", "label": label, "backend": "http", "base_url": server.url, "max_retries": 0}
            for label, server in (("down", down), ("up", up))
        ]
        with pytest.raises(SemlakeError, match=r"(?s)down failed: .* could not be reached.*Missing: down"):
            gather(semlake_, study_of(*served, states={"strategies": []}, free_association=ASSOCIATION))
    assert {shard.key["model"] for shard in Contents.load(Store(semlake_.lake), "s").every()} == {"up"}

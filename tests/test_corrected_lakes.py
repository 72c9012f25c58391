"""Data that an earlier release made by a wrong rule opens as stored, enters no new result, and is made again."""

import json
import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

import semlake
from semlake.flows.planning.plan import make_plan
from semlake.lake import upgrade
from semlake.lake.contents import Contents
from semlake.lake.records import Description, Model, Notes, PlanPart
from semlake.lake.sealed import digest
from semlake.lake.store import KINDS, Store
from support.lakes import as_written, assert_has
from support.servers import StandIn
from support.studies import Commands

pytestmark = [pytest.mark.usefixtures("prefect"), pytest.mark.filterwarnings("ignore:.*another version of semlake")]
WITHHELD = {
    "first position": {"averaged", "isolated", "mean", "target", "swap"},
    "system prompt": {"scored_choice", "mean", "target", "last", "surprisal"},
    "decimal": {"size"},
    "wrong space": {"odd"},
    "token limit": {"forced_choice"},
}


@pytest.fixture
def old(unpacked, tmp_path):
    shutil.copytree(unpacked / "format2-corrected", tmp_path, dirs_exist_ok=True)
    return Commands(tmp_path / "lake")


def withheld_parts(held):
    found = {}
    for _, shard, reason in held.withheld:
        for name in (name for name in WITHHELD if name in reason):
            found.setdefault(name, set()).add(list(shard.key.values())[2])
    return found


def test_it_opens_as_stored_and_says_what_is_wrong_with_its_states(old):
    before = old.files()
    assert_has(old, as_written(old.lake))
    with pytest.warns(UserWarning, match="first position"):
        assert len(semlake.Lake(old.lake).activations("bare", "bare", "averaged").items) == 16
    with pytest.raises(semlake.SemlakeError):
        semlake.Lake(old.lake).similarity("bare", "bare", "averaged", layer=1)
    assert withheld_parts(make_plan(old.lake.parent / "bare.toml", Store(old.lake)).held) == WITHHELD
    assert "are sound" in old("verify")
    assert old.files() == before


def test_an_analysis_alone_leaves_it_out_and_is_incomplete(old, tmp_path):
    def moved(study):
        models = {label: replace(each, id=str(tmp_path / "bare")) for label, each in study.models.items()}
        return replace(study, models=models)

    Store(old.lake).update_study("bare", moved)
    old("analyze", "bare")
    assert old.rows("select distinct model, strategy, reference, is_complete from rsa where study = 'bare'") == [
        ("bare", "meaning", "scored_choice", False)
    ]
    assert not old.rows("from judgments where study = 'bare'")
    old("report", "bare")
    assert "The results leave out the data for size of bare" in (old.lake / "reports/bare/report.html").read_text()
    old("export", "bare", tmp_path / "copy")
    assert withheld_parts(Contents.load(Store(tmp_path / "copy"), "bare")) == WITHHELD


def assert_has_none_of_the_faults(fresh):
    assert fresh.rows("select distinct word, reason from left_out where source = 'averaged'") == [
        ("rhinoceros", "no sentence")
    ]
    assert fresh.rows("select distinct n_words from rsa where strategy = 'averaged' and r is not null") == [(15,)]
    assert fresh.value("select count(distinct cue) from swaps where 'rhinoceros' not in (cue, donor)") == 15
    assert fresh.value("select bool_and(is_complete) from completeness")
    assert fresh.value("select bool_and(finish_reason = 'stop') from attempts")
    assert fresh.value("select start_token from models where model = 'bare'") == "<s>"
    methods, lake = fresh("methods", "bare"), semlake.Lake(fresh.lake)
    assert 'the token `"<s>"` came before every text' in methods and "1 had no usable sentence" in methods
    child, bare = (lake.activations("bare", model, "last").layer(1) for model in ("child", "bare"))
    assert np.abs(child - bare).max(axis=1).min() > 0.01


def test_after_a_run_its_results_equal_a_fresh_lakes_and_the_old_data_is_kept(old, tmp_path):
    stored, fresh = old.files("[ra][ac]*/**/*"), Commands(tmp_path / "fresh")
    old("run", tmp_path / "bare.toml")
    # The old study goes on with the swap's default of its time.
    text = (tmp_path / "bare.toml").read_text().replace('kind = "swap"', 'kind = "swap"\npositions = ["cue"]')
    (tmp_path / "fresh.toml").write_text(text)
    fresh("run", tmp_path / "fresh.toml")
    assert_has_none_of_the_faults(fresh)
    old("remove", "paid", "--yes")
    tables = as_written(fresh.lake)
    assert all(len(tables[name]) for name in ("rsa", "counts", "judgments", "swaps", "gdv", "surprisals"))
    # The states that were kept have no output embeddings beside them, so that control is missing for them.
    known = "strategy != 'meaning' or control not in ('output_embedding', 'all')"
    assert_has(old, {"rsa_controls": tables.pop("rsa_controls")}, 1e-4, where=known)
    # Nor did the earlier release record what stood around the prompts of the trials that were kept.
    tables["paradigms"] = tables["paradigms"].drop(columns=["before_prompt", "after_prompt"])
    assert_has(old, tables, 1e-4)
    aside = old.lake / "superseded/bare"
    kept = {old.lake / path.relative_to(aside): found for path, found in old.files("superseded/**/*").items()}
    untouched = dict(stored.items() & old.files("[ra][ac]*/**/*").items())
    assert kept | untouched == {path: found for path, found in stored.items() if "study=bare" in str(path)}
    assert any("model=bare/strategy=meaning" in str(path) for path in untouched)
    assert "are sound" in old("verify")
    before = old.files()
    old("run", tmp_path / "bare.toml")
    assert old.files() == before
    old("remove", "bare", "--model", "child", "--yes")
    assert {path.relative_to(aside).as_posix().partition("model=")[2][:4] for path in old.files("superseded/**/*")} == {
        "bare"
    }
    old("remove", "bare", "--yes")
    assert not aside.exists()


def test_settings_that_ask_for_the_old_way_keep_the_old_data_even_once_they_are_unset(old, tmp_path):
    study, kept = tmp_path / "bare.toml", tmp_path / "kept.toml"
    text = study.read_text().replace("[texts]", 'states.start = "none"\n[texts]')
    kept.write_text(text.replace("[forced_choice]", "[forced_choice]\nmax_new_tokens = 10"))
    states = old.files("activations/**/*")
    old("collect", kept, "--model", "child")
    assert old.files("activations/**/*") == states
    for file in (kept, study):
        assert withheld_parts(make_plan(file, Store(old.lake)).held).keys() == {
            "system prompt",
            "decimal",
            "wrong space",
        }


def test_paid_answers_are_never_asked_for_again_and_their_study_is_incomplete(old, tmp_path, capsys):
    study, raw = tmp_path / "paid.toml", old.files("raw/**/*")
    with StandIn(lambda *_: "4") as server:
        study.write_text(re.sub("http://.*/v1", server.url, study.read_text()))
        semlake.run(study, old.lake)
        assert not server.requests and old.files("raw/**/*") == raw
        assert "Paid answers are never asked for again" in capsys.readouterr().err
        assert old.rows("select part, is_complete from completeness where study = 'paid' order by all") == [
            ("chat", True),
            ("plain", False),
        ]
        old("remove", "paid", "--paradigm", "plain", "--yes")
        semlake.run(study, old.lake)
    asked = [request["prompt"] for request in server.requests if "size" in json.dumps(request)]
    assert len(asked) == 16 and all(prompt.startswith("You are a child.\n\nsize") for prompt in asked)


def test_the_journal_of_an_unfinished_shard_keeps_its_name_and_its_requests(old, tmp_path):
    [shard] = Store(old.lake).shards("attempts", study="paid", model="m", paradigm="chat")
    written = json.loads((shard.folder / "record.json").read_text())["identity"]
    [job] = (job for job in make_plan(tmp_path / "paid.toml", Store(old.lake)).jobs if job.key == shard.key)
    assert upgrade.journal_name(job.kind, job.key, job.identity) == digest([job.kind, shard.key, written])[:32]
    assert job.sized_subject == job.subject


def reasons_for(
    kind, notes, *, key=None, identity=None, model=None, traits=None, words=("dog",), chosen=None, rows=None
):
    """Returns the reasons for withholding one made-up shard of an earlier format."""
    key = {"study": "s", "model": "m", **(key or {"paradigm": "scored_choice", "condition": "default"})}
    record = upgrade.record({"key": key, "identity": identity or {}, "notes": notes})
    shard = SimpleNamespace(**record | {"notes": Notes.of(record["notes"])}, fingerprint="it", part=PlanPart.of(key))
    shard.read = lambda: pa.table(rows or {"n_tokens": [5]})
    described = Description("s", models={"m": Model("m", **model or {})}, vocabulary=[{"word": w} for w in words])
    every = {each: [] for each in KINDS} | {kind: [shard]}
    return upgrade.withheld(
        every, described, {"m": {"has_own_start": True, **(traits or {})}}, upgrade.choices(chosen or {})
    ).get("it", "")


STATES, FORMAT_2 = {"key": {"strategy": "meaning"}}, {"path": "fast"}
HALF = {"identity": {"models.m.dtype": "bfloat16", "models.m.backend": "transformers"}}


@pytest.mark.parametrize(
    ("kind", "case", "reason"),
    [
        ("activations", {**STATES, "model": {"architecture": "mamba"}}, "one off"),
        ("log_probabilities", {"traits": {"appends_end": True}}, "end token"),
        ("log_probabilities", {"words": ["किताब"]}, "combining mark"),
        ("log_probabilities", {**HALF, "model": {"architecture": "qwen2"}}, "rounded"),
    ],
)
def test_the_faults_of_format_1_are_told_and_only_there(kind, case, reason):
    assert reason in reasons_for(kind, {}, **case)
    assert reasons_for(kind, FORMAT_2, **case) == ""


@pytest.mark.parametrize(
    ("kind", "case", "reason"),
    [
        ("activations", {**STATES, "traits": {"has_adapter": True}}, "adapter"),
        ("log_probabilities", {"identity": {"scored_choice.prompt": "{cue}和"}}, "wrong space"),
        ("repeats", {"identity": {"scored_choice.style": "chat"}, "traits": {"keeps_thinking": True}}, "thinking"),
        ("surprisals", {"key": {"strategy": "surprisal"}, "traits": {"starts_with_bos": False}}, "turn marker"),
    ],
)
def test_the_faults_of_format_2_are_told_and_not_in_format_3(kind, case, reason):
    assert reason in reasons_for(kind, FORMAT_2, **case)
    assert reasons_for(kind, {"format": 3}, **case) == ""


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ({"chosen": {"texts.surprisal.start": "auto", "texts.surprisal.window": None}}, None),
        ({"identity": {"texts.target": "word"}}, "the word ends there"),
        (HALF, "half precision"),
        ({**HALF, "chosen": {"texts.surprisal.half_precision": True}}, None),
        ({"rows": {"n_tokens": [5, 3000]}}, "windows"),
        ({"chosen": {"texts.surprisal.end": True}}, "now asks"),
        ({"chosen": {"references.times.position": "zone"}}, "by word"),
    ],
)
def test_surprisals_of_format_2_stay_unless_they_would_now_differ(case, reason):
    found = reasons_for("surprisals", FORMAT_2, key={"strategy": "surprisal"}, traits={"starts_with_bos": True}, **case)
    assert reason in found if reason else not found


@pytest.mark.parametrize(
    ("kind", "toward", "values", "is_faulty"),
    [
        ("directions", "high", {"dog": 1}, True),
        ("directions", "high", {}, False),
        ("changed_texts", "low", None, True),
        ("changed_texts", "animals", None, False),
    ],
)
def test_steering_along_a_ridges_weights_is_withheld(kind, toward, values, is_faulty):
    case = {"key": {"intervention": "push"}, "identity": {"interventions.push.toward": {"size": toward}}}
    assert ("ridge" in reasons_for(kind, FORMAT_2 | {"contrast": {"values": values}}, **case)) == is_faulty


@pytest.mark.parametrize(("picks", "is_faulty"), [(12, True), (11, False)])
def test_own_lists_that_left_no_choice_are_withheld(picks, is_faulty):
    identity = {"vocabulary": "24 words, digest 0", "own.items": "lists", "own.candidates": 20, "own.picks": picks}
    case = {"key": {"paradigm": "own", "condition": "default"}, "identity": identity}
    assert ("offered its cue" in reasons_for("repeats", FORMAT_2, **case)) == is_faulty


def test_an_older_reference_leaves_the_results_only_if_a_study_file_brought_it(released):
    held = Contents.load(Store(released.lake), "words")
    held = held.described_as(replace(held.description, named=frozenset()))
    stays = {shard.key["reference"]: held.is_named(shard) for shard in held.every_stored("vectors", "norms", "ratings")}
    assert stays == {"bert": False, "vectors": False, "norms": True, "ratings": True}


def test_the_answers_of_a_second_served_model_are_withheld(unpacked):
    held = Contents.load(Store(unpacked / "format2/lake"), "hosted")
    assert not held.withheld
    first, *_ = held.shards["attempts"]
    details = pa.array([{"answered_at": "2099", "server_model": "other"}], first.read().schema.field("details").type)
    later = SimpleNamespace(
        **{name: getattr(first, name) for name in ("key", "identity", "notes", "part", "checked")},
        fingerprint="later",
        read=lambda: pa.table({"details": details}),
    )
    shards = held.shards | {"attempts": [later, *held.shards["attempts"]]}
    assert upgrade.withheld(shards, held.description, {}, {}) == {
        "later": "the server named another model than at first"
    }

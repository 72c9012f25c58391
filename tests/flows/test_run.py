"""Whole studies on tiny models, through real Prefect flows and real dbt."""

import html
import json
from collections import Counter

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import semlake
from semlake.extract.backends.local.backend import LocalBackend
from semlake.extract.backends.protocol import ModelSpec, Scoring
from semlake.extract.paradigms.trials import CandidateLists
from semlake.extract.stimuli.prompts import SCORED_CHOICE
from semlake.flows.example import first_example
from semlake.lake.contents import Contents
from semlake.lake.store import Store
from support import plain
from support.models import WORDS
from support.servers import StandIn
from support.studies import HOSTILE, PARADIGMS, Commands, write_study

pytestmark = pytest.mark.usefixtures("prefect")


@pytest.fixture
def loads(monkeypatch):
    """Lists the last part of the id of each local model that gets loaded."""
    seen, load = [], LocalBackend.load
    monkeypatch.setattr(LocalBackend, "load", lambda spec: seen.append(spec.id.split("/")[-1]) or load(spec))
    return seen


def test_each_cue_is_offered_every_other_word_once_a_run(finished):
    lists = finished[1].rows(
        "select cue, run, flatten(list(candidates)) from attempts "
        "where attempt = 1 and candidates is not null group by all"
    )
    assert Counter(run for _, run, _ in lists) == {0: 24, -1: 12}
    assert all(sorted([cue, *offered]) == sorted(WORDS) for cue, _, offered in lists)


def test_a_trial_is_asked_again_until_it_complies_and_retests_never_count(finished):
    run = finished[1]
    stages = "select list(stage order by attempt) as s from attempts where paradigm = 'forced_choice' group by trial_id"
    assert run.value(f"select mode(s) from ({stages})") == ["initial", "corrective", "sampled", "constrained"]
    assert run.value("select count(*) from attempts where is_repaired_compliant and not is_final") == 0
    assert run.value("select count(*) = count(distinct seed) from attempts")
    assert run.rows("select trials, final_compliance from compliance where paradigm = 'forced_choice'") == [(96, 1.0)]
    forced = run.value("select count(*) from attempts where stage = 'constrained' and not is_retest")
    assert forced and run.value("select sum(forced_share * trials) from compliance") == pytest.approx(forced)
    assert run.value("select sum(n) from counts where paradigm = 'forced_choice'") == 2 * 96
    assert run.value("select n_words from reliability where measure = 'retest'") == 12


def test_scored_picks_are_the_top_two_after_centring(finished, models):
    scores = LocalBackend.load(ModelSpec(str(models["llama"]))).score(
        [SCORED_CHOICE.format(cue=cue) for cue in WORDS], [WORDS] * len(WORDS), Scoring()
    )
    scores = np.array(scores)
    centred, expected = scores - scores.mean(axis=0), Counter()
    for trial in CandidateLists(tuple(WORDS), 6, 0).plan(WORDS, range(2)):
        ranked = sorted(trial.candidates, key=lambda word: -centred[WORDS.index(trial.cue), WORDS.index(word)])
        expected.update((trial.cue, word) for word in ranked[:2])
    found = finished[1].rows("select cue, response, n from counts where paradigm = 'scored_choice'")
    assert {(cue, response): n for cue, response, n in found} == expected


def test_the_output_embeddings_are_stored_with_the_states_and_taken_out_of_the_match(finished, models):
    lake, model = semlake.Lake(finished[1].lake), LocalBackend.load(ModelSpec(str(models["llama"]))).model
    [(label,)] = finished[1].rows("select model from models")
    head = model.module.lm_head.weight.detach().numpy()
    plainly = np.array(
        [head[model.tokenizer(f" {word}", add_special_tokens=False).input_ids].mean(0) for word in WORDS]
    )
    stored = lake.activations("tiny", label, "meaning")
    np.testing.assert_allclose(stored.output_embeddings(), plainly, atol=1e-6)
    sides = [1 - pdist(each - each.mean(0), "cosine") for each in (plainly, stored.layer(1))]
    own = "select max(control_r) from rsa_controls where control = 'output_embedding' and reference = 'scored_choice'"
    assert finished[1].value(f"{own} and layer = 1") == pytest.approx(np.corrcoef(sides)[0, 1], abs=1e-4)


def test_a_second_run_loads_no_model_and_a_new_model_is_the_only_work(copied, semlake_, models, loads, tmp_path):
    before, counts = semlake_.files("[rat][ac]*/**/*"), semlake_.counts()
    outcome = semlake.run(copied, lake=semlake_.lake)
    assert loads == [] and semlake_.files("[rat][ac]*/**/*") == before
    assert outcome.report.is_file() and "the correlation r" in outcome.headlines[0]

    semlake_("run", write_study(tmp_path / "two.toml", [models["llama"], models["gpt2"]]))
    assert loads == ["gpt2"]
    assert [row for row in semlake_.counts() if row[1] == "llama"] == counts
    assert semlake_.value("select count(r) from rsa where reference = 'consensus'") == 4


def test_more_runs_conditions_strategies_and_references_do_only_the_new_work(copied, semlake_, models, tmp_path):
    before = semlake_.files("raw/**/*")
    (tmp_path / "corpus.txt").write_text("\n".join(f"We saw the {word} by the river today." for word in WORDS[1:]))
    rows = "".join(f"{word},{10 + place}\n" for place, word in enumerate(WORDS))
    (tmp_path / "words.csv").write_text(f"word,freq\n{rows}")
    body = PARADIGMS.replace("runs = 4", "runs = 6").replace(
        '["meaning"]', '["meaning", "averaged", "task_fc", "task_fa", "isolated"]'
    )
    body += f"""
        [free_association.conditions.terse]
        prompt = "{{cue}}:"
        [vocabulary]
        file = "words.csv"
        [sentences]
        files = ["corpus.txt"]
        [bert]
        id = {json.dumps(str(models["bert"]))}
        [analysis]
        min_stratum_words = 8
        permutations = 9
    """
    semlake_(
        "run",
        write_study(tmp_path / "more.toml", [models["llama"]], body, words=None, top='count_with = "strict"'),
    )
    assert before.items() <= semlake_.files("raw/**/*").items()
    assert semlake_.rows(
        "select condition, trials from compliance where paradigm = 'free_association' order by all"
    ) == [("default", 144), ("terse", 144)]
    assert semlake_.value("select bool_and(n = n_strict) from counts")
    assert semlake_.value("select count(distinct strategy) from rsa where reference = 'bert' and p_value > 0") == 5
    assert semlake_.rows("select word from left_out where source = 'averaged'") == [("dog",)]

    states = semlake.Lake(semlake_.lake).activations("tiny", "llama", "meaning")
    assert (states.items, states.layer(2).shape, states.layer(2).dtype) == (WORDS, (24, 32), np.float32)
    weights = np.zeros((24, 24))
    for cue, response, value in semlake_.rows("select cue, response, ppmi from ppmi where paradigm = 'scored_choice'"):
        weights[WORDS.index(cue), WORDS.index(response)] = value
    rare = plain.rsa(plain.cosines((states.layer(2) - states.layer(2).mean(axis=0))[:8]), plain.cosines(weights[:8]))
    query = """select r from rsa_strata
        where strategy = 'meaning' and layer = 2 and reference = 'scored_choice' and stratum = 'low'"""
    assert semlake_.value(query) == pytest.approx(rare, abs=1e-5)


def served(url, **more):
    return (
        "{"
        + ", ".join(
            f"{k} = {json.dumps(v)}" for k, v in {"id": "closed", "backend": "http", "base_url": url, **more}.items()
        )
        + "}"
    )


def associate(prompt, seed):
    return ", ".join(np.random.default_rng(seed).choice([*WORDS[:12], *HOSTILE], 5, replace=False))


ASSOCIATION = '[free_association]\nruns = 4\n[states]\nstrategies = ["meaning"]'


def test_a_served_model_is_compared_with_the_others_states_and_its_key_stays_out(
    semlake_, models, tmp_path, monkeypatch
):
    monkeypatch.setenv("SEMLAKE_KEY_127_0_0_1", "sk-secret")
    with StandIn(associate, key="sk-secret") as server:
        semlake_("run", write_study(tmp_path / "s.toml", [served(server.url), models["llama"]], ASSOCIATION))
    assert semlake_.value("select count(r) from behavior_rsa where model = 'closed' and reference = 'consensus'") == 1
    assert semlake_.rows("select model from specificity where behavior_model = 'closed'") == [("llama",)]
    assert not any(b"sk-secret" in path.read_bytes() for path in semlake_.files())


def test_a_model_below_the_floor_is_stopped_and_the_others_go_on(semlake_, models, tmp_path, loads):
    with StandIn(associate) as server:
        words = [*WORDS, *(f"word{n}" for n in range(12))]
        study = write_study(
            tmp_path / "s.toml",
            [models["llama"], served(server.url)],
            ASSOCIATION,
            words=words,
            top="compliance_floor = 0.6",
        )
        with pytest.raises(
            semlake.SemlakeError,
            match=r"(?s)llama failed: .*compliance_floor.*For example.*"
            r"Missing: llama free_association default, 48 of 144",
        ):
            semlake_("run", study)
    assert semlake_.rows("select model, trials from compliance order by all") == [
        ("closed", 144),
        ("llama", 96),
    ]
    assert semlake_.rows("select distinct is_complete from reliability") == [(False,)]
    assert "incomplete" in (semlake_.lake / "reports/tiny/report.html").read_text().lower()
    loads.clear()
    with pytest.raises(semlake.SemlakeError, match="compliance_floor"):
        semlake_("collect", study)
    assert loads == []


def test_hostile_strings_stay_text_and_names_stay_inside_the_lake(semlake_, models, tmp_path):
    run, name = Commands(tmp_path / "a [1] it's" / "lake"), "../../" + "".join(HOSTILE)
    labelled = [f"{{id = {json.dumps(str(models['llama']))}, label = {json.dumps(label)}}}" for label in (name, "..")]
    body = PARADIGMS + f"[analysis]\nexample_cues = {json.dumps(HOSTILE)}"
    words = [*HOSTILE, "null", "NA", "nan", "true", "none", *WORDS[:4]]
    report = semlake.run(write_study(tmp_path / "s.toml", labelled, body, name=name, words=words), run.lake).report
    assert {path.name for path in (*tmp_path.iterdir(), *run.lake.parent.iterdir())} == {
        "s.toml",
        "a [1] it's",
        "lake",
    }
    assert set(run.value("select list(response) from counts where study = ?", name)) >= set(HOSTILE)
    assert (
        run.value("select repaired_compliance from compliance where paradigm = 'forced_choice' and model = ?", name)
        == 1
    )
    assert [
        row["word"]
        for row in json.loads(run("sql", "select word from vocabulary order by position", "--format", "json"))
    ] == words
    assert "\n'=1+1\n" in run("sql", "select word from vocabulary", "--format", "csv")
    assert all(word in run("sql", "from vocabulary") and word in run("audit", name) for word in HOSTILE)
    assert "<script>" not in report.read_text() and "&lt;script&gt;" in report.read_text()
    assert "word: <script> |" in run("plan", tmp_path / "s.toml")


def test_the_report_opens_with_a_prompt_as_it_was_asked_and_its_answer(copied, semlake_):
    example = first_example(Contents.load(Store(semlake_.lake), "tiny"))
    query = "select output from attempts where model = ? and paradigm = 'free_association' and cue = ? and run = 0"
    assert example.answer == semlake_.value(query, example.before_prompt.split()[-3], WORDS[0])
    assert example.prompt in semlake_("plan", copied)
    page = html.unescape((semlake_.lake / "reports/tiny/report.html").read_text(encoding="utf-8"))
    assert page.index(example.prompt) < page.index("<section")


def test_with_only_scored_choice_the_example_has_the_likeliest_words(copied, semlake_):
    study = Contents.load(Store(semlake_.lake), "tiny")
    study.shards["attempts"] = study.shards["option_scores"] = []
    example = first_example(study)
    own = example.before_prompt.split()[-3], "default", WORDS[0]
    rows = [row for shard in study.shards["log_probabilities"] for row in shard.read().to_pylist()]
    rows = [row for row in rows if (row["model"], row["condition"], row["cue"]) == own and row["word"] != WORDS[0]]
    best = max(rows, key=lambda row: row["log_probability"])["word"]
    assert WORDS[0] in example.prompt and example.answer.startswith(f"{best}: ")

"""Interventions and untrained twins in whole studies, on tiny models."""

import json
import shutil
from itertools import product

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

import semlake
from semlake import SemlakeError
from semlake.extract.backends.protocol import Change, ModelSpec, Patch
from semlake.extract.paradigms.asking import cue_spans
from semlake.extract.paradigms.trials import Trial
from semlake.extract.stimuli.prompts import SCORED_CHOICE
from semlake.flows.planning.plan import make_plan
from semlake.lake.contents import Contents
from semlake.lake.removal import Removal
from semlake.lake.store import Store
from support.hooked import Hooked
from support.models import WORDS, make_backend, save_model
from support.studies import Commands

CLASSES = {"first": WORDS[:8], "second": WORDS[8:16], "third": WORDS[16:]}
STEER = {"kind": "steer", "toward": {"category": "first"}}
FEW_SHOT = {"style": "few_shot", "runs": 2, "max_new_tokens": 6, "prompt": "the word {cue} and"}


def applying(name, strength, layer=1):
    return {"intervention": {"name": name, "layer": layer, "strength": strength}}


def study_of(models, **changes):
    return {
        "name": "tiny",
        "models": models,
        "vocabulary": {"categories": CLASSES},
        "states": {"strategies": ["meaning"]},
    } | changes


@pytest.fixture(scope="module")
def ran(tmp_path_factory, models, prefect_url):
    folder = tmp_path_factory.mktemp("causal")
    (folder / "texts.jsonl").write_text(
        "\n".join(
            json.dumps({"text": f"{word} and", "instruction": f"{verb} {how}", "task": verb, "topic": word})
            for word in WORDS[:6]
            for verb in ("drill", "saw")
            for how in ("milk", "hill")
        )
    )
    study = study_of(
        [models["llama"], models["gpt2"], {"id": models["llama"], "weights": "random", "seed": 1}],
        states={"strategies": ["meaning", "generated"]},
        texts={"file": folder / "texts.jsonl", "generated_tokens": 6},
        free_association=FEW_SHOT | {"conditions": {"zero": applying("push", 0), "strong": applying("push", 4)}},
        scored_choice={"candidates": 6, "conditions": {"swapped": applying("swap", 1, layer=0)}},
        paradigms={
            "odd": {
                "items": "triplets",
                "answer": "choice",
                "sample": 90,
                "read": "probabilities",
                "prompt": "{a} {b} {c}",
            }
            | {"conditions": {"pushed": applying("push", 4)}}
        },
        interventions={
            "swap": {"kind": "swap", "rank": 3},
            "push": STEER | {"strengths": [0, 2], "permutations": 9, "cues": 5},
            "task": {
                "kind": "steer",
                "strategy": "generated",
                "toward": {"task": "saw"},
                "strengths": [0, 3],
                "permutations": 3,
            },
        },
        analysis={
            "probes": {"label": "task", "held_out": ["topic"], "permutations": 9},
            "separation": {"labels": ["task"]},
        },
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_API_URL", prefect_url)
        outcome = semlake.run(study, folder / "lake")
    return study, Commands(folder / "lake"), outcome


def test_the_known_answers_of_a_swap_hold(ran):
    """With rotary and with absolute positions. `carpet` alone has several tokens."""
    query = """select kept, gained from swaps
        where arm = 'donor' and position = ? and layer = ? and 'carpet' not in (cue, donor)"""
    for position, layer, expected in (("cue", 0, (0, 1)), ("cue", 2, (1, 0)), ("last", 0, (1, 0))):
        np.testing.assert_allclose(ran[1].rows(query, position, layer), [expected] * 2 * 22, atol=2e-3)
    assert ran[1].value("select count(*) from swaps where cue = donor") == 0
    assert ran[1].value("select count(*) from swap_effects where n_cues = 24") == 2 * 2 * 3 * 6
    query = "select avg(gained) from swap_effects where arm = 'random' and position = 'cue' and layer = 0"
    assert abs(ran[1].value(query)) < 0.3


@pytest.mark.parametrize("model", ["llama", "gpt2"])
def test_a_swap_at_either_position_equals_a_plain_hook(ran, models, model):
    plain = Hooked(AutoModelForCausalLM.from_pretrained(models[model]), make_backend(model).vocabulary.ends_word)
    stored = semlake.Lake(ran[1].lake).activations("tiny", model, "meaning")
    rows = Store(ran[1].lake).read("changed_scores", study="tiny", model=model, intervention="swap").to_pylist()
    words = rows[0]["words"]
    rows = [row for row in rows if row["arm"] == "donor" and {"dog", "carpet"} & {row["cue"], row["donor"]}]
    assert {(row["position"], row["layer"]) for row in rows} == set(product(("cue", "last"), range(3)))
    for row in rows:
        prompts = [SCORED_CHOICE.format(cue=row[name]) for name in ("cue", "donor")]
        if row["position"] == "cue":
            states = dict(zip(stored.items, stored.layer(row["layer"]), strict=True))
            spans = cue_spans(SCORED_CHOICE, Trial(row["cue"], 0), 2)
            change = Change(row["layer"], states[row["donor"]] - states[row["cue"]], spans)
            expected = [plain.score(prompts[0], word, change) for word in words[:6]]
        else:
            own, donors = plain.tokenizer(prompts)["input_ids"]
            expected = plain.patched(Patch(own, donors, [(len(own) - 1, len(donors) - 1)]), row["layer"], words[:6])
        np.testing.assert_allclose(row["log_probabilities"][:6], expected, atol=2e-3)


def test_the_methods_describe_each_intervention_as_it_ran(ran):
    methods = ran[1]("methods", "tiny")
    for part in (
        "`swap` was tried at one layer at a time, in ",
        "For each of 24 cues, the log-probabilities of 24 words",
        "The two positions were changed one at a time",
        "the first 3 principal components",
        "`meaning` states of 12 of the 24 labelled words, and 12 others were held out",
        "the direction times 0 and 3. The same was done with 3 equally long directions",
        "applied `push` to `llama` at layer 1 with strength 4",
    ):
        assert part in methods


def test_a_strength_of_0_gives_the_unsteered_answers(ran):
    query = "select model, cue, run, output from attempts where condition = ? order by all"
    plain, zero, strong = (ran[1].rows(query, condition) for condition in ("default", "zero", "strong"))
    assert zero == plain != strong
    effects = ran[1].rows("select effect, p_value from steering_effects where strength = 0")
    assert effects == [(pytest.approx(0, abs=1e-4), None)] * len(effects)
    assert {name for (name,) in ran[1].rows("select intervention from steering_effects where p_value > 0")} == {
        "push",
        "task",
    }


def test_a_condition_that_swaps_gives_the_donors_scores(ran):
    store, donors = Store(ran[1].lake), dict(ran[1].rows("select distinct cue, donor from swaps"))
    rows = store.read("log_probabilities", study="tiny", model="llama").to_pylist()
    scores = {(row["condition"], row["cue"], row["word"]): row["log_probability"] for row in rows}
    assert scores["swapped", "dog", "hill"] == pytest.approx(scores["default", donors["dog"], "hill"], abs=1e-3)


def test_steered_answers_are_queried_audited_and_compared_like_any_others(ran):
    _, run, outcome = ran
    assert run.rows(
        "select distinct intervention, intervention_strength from paradigms where condition = 'strong'"
    ) == [("push", 4)]
    assert run.value("select count(*) from behavior_comparisons where 'strong' in (condition, other_condition)") > 0
    assert run.value("select count(*) from triplet_choices where condition = 'pushed'") == 180
    assert "strong" in run("audit", "tiny")
    assert all(
        f'id="exhibit-{name}' in outcome.report.read_text() for name in ("swap", "steering", "changed-answers", "twins")
    )


def test_a_direction_is_the_classs_mean_less_the_mean_of_the_words_that_it_was_fitted_on(ran):
    query = "select vector, fitted_on from directions where model = 'llama' and intervention = 'push' and layer = 1"
    [(vector, words)] = ran[1].rows(query)
    states = dict(zip(WORDS, semlake.Lake(ran[1].lake).activations("tiny", "llama", "meaning").layer(1), strict=True))
    inside = [states[word] for word in words if word in CLASSES["first"]]
    assert (len(words), len(inside)) == (12, 4)
    np.testing.assert_allclose(vector, np.mean(inside, 0) - np.mean([states[word] for word in words], 0), atol=1e-4)


def test_a_twin_has_states_and_no_answers_and_no_place_in_a_consensus(ran):
    run, lake = ran[1], semlake.Lake(ran[1].lake)
    assert run.rows("select model, twin_of from models where twin_of is not null") == [("llama-untrained", "llama")]
    assert run.value("select count(*) from trials where model = 'llama-untrained'") == 0
    assert {measure for (measure,) in run.rows("select measure from twin_differences")} == {"rsa", "gdv", "f1"}
    own = [lake.similarity("tiny", "llama", "meaning", layer=layer) for layer in (1, 2)]
    consensus = lake.similarity("tiny", "gpt2", "consensus", strategy="meaning")
    assert semlake.analysis.rsa(consensus, own[0] + own[1]) == pytest.approx(1, abs=1e-5)
    twin, answers = (
        lake.similarity("tiny", "llama-untrained", "meaning", layer=2),
        lake.similarity("tiny", "llama", "scored_choice"),
    )
    query = """select difference from twin_differences
        where layer = 2 and reference = 'scored_choice' and condition = 'default'"""
    assert run.value(query) == pytest.approx(
        semlake.analysis.rsa(own[1], answers) - semlake.analysis.rsa(twin, answers), abs=1e-5
    )


def test_the_controls_and_the_alignment_equal_the_plain_statistics(ran):
    run, lake = ran[1], semlake.Lake(ran[1].lake)
    classes = np.arange(24) // 8
    expected = semlake.analysis.rsa(
        lake.similarity("tiny", "llama", "meaning", layer=1).to_numpy(), classes[:, None] == classes
    )
    query = (
        "select control_r from rsa_controls where model = 'llama' and "
        "layer = 1 and control = 'category' and n_words = 24"
    )
    assert run.rows(query)[0][0] == pytest.approx(expected, abs=1e-5)
    first, second = (
        lake.activations("tiny", model, "meaning").layer(layer) for model, layer in (("llama", 1), ("gpt2", 2))
    )
    query = (
        "select cka from layer_alignment where (model, layer, other_model, "
        "other_layer, strategy) = ('llama', 1, 'gpt2', 2, 'meaning')"
    )
    assert run.value(query) == pytest.approx(semlake.analysis.cka(first, second), abs=1e-5)
    assert run.value("select count(*) from layer_alignment where strategy = 'generated'") > 0
    assert run.value("select min(n_choices) from choice_fits where paradigm = 'odd'") == 90
    assert run.value("select count(*) from probe_gains") > 0


def test_collecting_alone_takes_the_states_that_it_needs_and_gives_the_same_answers(ran, semlake_, tmp_path):
    import tomli_w

    (path := tmp_path / "s.toml").write_text(tomli_w.dumps(json.loads(json.dumps(ran[0], default=str))))
    semlake_("collect", path, "--model", "llama")
    answers = (Store(each.lake).read("attempts", study="tiny", model="llama")["output"] for each in (semlake_, ran[1]))
    assert next(answers) == next(answers)
    assert "prompts" in semlake_("plan", path)
    assert "llama push" in semlake_("check", path)


def test_removing_an_intervention_takes_the_answers_that_were_given_under_it(ran, semlake_):
    shutil.copytree(ran[1].lake, semlake_.lake)
    Removal.plan(store := Store(semlake_.lake), "tiny", {"intervention": "push"}).carry_out()
    left = Contents.load(store, "tiny")
    assert {shard.key.get("intervention") for shard in left.every()} == {None, "swap", "task"}
    assert {shard.key.get("condition") for shard in left.every()} == {None, "default", "swapped"}
    assert all(row["is_complete"] for row in left.completeness)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda study: study["interventions"]["push"].update(toward={"category": "second"}), "interventions.push"),
        (
            lambda study: study["vocabulary"].update(categories={"first": WORDS[:9], "rest": WORDS[9:]}),
            "interventions.push.labels",
        ),
        (
            lambda study: study["free_association"]["conditions"].update(strong=applying("push", 3)),
            "strong.intervention",
        ),
        (lambda study: study["models"][2].update(seed=2), "seed"),
    ],
)
def test_another_direction_or_strength_never_mixes_with_old_answers(ran, change, message):
    study = json.loads(json.dumps(ran[0], default=str))
    change(study)
    with pytest.raises(SemlakeError, match=f"{message}.* has changed"):
        make_plan(study, Store(ran[1].lake))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"models": [{"id": "m", "backend": "http", "base_url": "http://127.0.0.1/v1"}]},
            "cannot change a model's states",
        ),
        ({"interventions": {"a": STEER | {"toward": {"category": "fourth"}}}}, "no class 'fourth'"),
        ({"interventions": {"a": STEER | {"toward": {"size": "high"}}}}, "properties of the words are: category"),
        ({"interventions": {"a": STEER | {"strategy": "isolated"}}}, "needs 'isolated'"),
        ({"interventions": {"a": STEER | {"layers": [7]}}}, "needs layer 7"),
        ({"interventions": {"a": {"kind": "swap", "strengths": [1]}}}, 'is for kind = "steer"'),
        ({"interventions": {"a": {"kind": "swap", "cues": 6}}}, "need at least 12"),
        ({"free_association": {"conditions": {"b": applying("c", 1)}}}, r"no \[interventions.c\]"),
        ({"free_association": FEW_SHOT | {"conditions": {"b": applying("a", 1, layer=9)}}}, "needs layer 9"),
    ],
)
def test_what_cannot_be_done_is_refused_before_the_run(models, tmp_path, prefect, changes, message):
    with pytest.raises(SemlakeError, match=message):
        semlake.run(study_of([models["llama"]], interventions={"a": STEER}) | changes, tmp_path / "lake")
    assert not (tmp_path / "lake").exists()


def test_a_twin_is_the_same_for_one_seed_and_leaves_the_global_generator_alone(tmp_path):
    from semlake.extract.backends.local.model import LocalModel

    folder, state = str(save_model(tmp_path / "m")), torch.get_rng_state()
    first, again, other = (
        LocalModel.load(ModelSpec(folder, random_seed=seed)).module.lm_head.weight for seed in (1, 1, 2)
    )
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state())

"""Directions and arms against plain references, and steering on a model with a planted mechanism."""

import os

import numpy as np
import pytest
import torch
from scipy import stats

from semlake.analysis.stats.causal import class_rise, is_broken, kept_and_gained, steering_p_values
from semlake.extract.backends.local.backend import LocalBackend
from semlake.extract.backends.local.model import LocalModel
from semlake.extract.interventions.steering import Contrast
from semlake.extract.interventions.swap import arm_vectors, donors
from semlake.extract.states.contexts import framed
from semlake.extract.states.words import word_states
from support.models import EOS, WORDS, make_module, make_tokenizer

N = int(os.environ.get("SEMLAKE_SIMULATIONS", 40))
SINGLE = [word for word in WORDS if word != "carpet"]
DRIVING, DECODABLE = SINGLE[::2], [word for place, word in enumerate(SINGLE) if place % 4 < 2]


@pytest.fixture(scope="module")
def planted():
    """Dimension 0 marks one class, and attention carries it to that class's logits. Dimension 1 is never read."""
    module, tokenizer = make_module(num_hidden_layers=1), make_tokenizer()
    ids = {word: tokenizer(" " + word, add_special_tokens=False)["input_ids"][0] for word in SINGLE}
    with torch.no_grad():
        block, embeddings = module.model.layers[0], module.model.embed_tokens.weight
        for weight in (*block.self_attn.parameters(), *block.mlp.parameters()):
            weight.zero_()
        embeddings[:, :3] = module.lm_head.weight[:, :3] = 0
        for dimension, words in enumerate((DRIVING, DECODABLE)):
            embeddings[[ids[word] for word in words], dimension] = 1.5
        block.self_attn.v_proj.weight[0, 0] = block.self_attn.o_proj.weight[2, 0] = 1
        module.lm_head.weight[[ids[word] for word in DRIVING], 2] = 2
    backend = LocalBackend(LocalModel(module, tokenizer, "planted"), frozenset([EOS]))
    [states] = word_states(backend.model, framed("the {word}", SINGLE), [0])
    return backend, dict(zip(SINGLE, states[:, 0], strict=True))


def steer(planted, members, seed=0, n_permutations=99):
    """The effect at strength 2, and the lowest p-value."""
    backend, states = planted
    contrast = Contrast.of({word: "in" if word in members else "out" for word in SINGLE}, "in").split_words(seed)
    (cues, words), strengths = contrast.tested_words(2, 12), np.array([-1.0, 2.0])
    directions = contrast.directions(np.array([states[word] for word in contrast.fitted_on]), n_permutations, seed)
    prompts, spans = zip(*[(f"the {cue} and", ((4, 4 + len(cue)),)) for cue in cues] * len(directions), strict=True)
    scores, _ = backend.sweep(prompts, spans, words, [(0, each * directions.repeat(2, 0)) for each in strengths])
    rises = (scores[1:] - scores[0]).reshape(2, -1, 2, len(words))
    effects = class_rise(rises, contrast.is_in(words), np.array(cues)[:, None] != np.array(words))
    return effects[1, 0], min(steering_p_values(effects, strengths)[0])


def test_the_direction_that_drives_the_output_is_causal_and_one_that_is_only_decodable_is_not(planted):
    assert all((planted[1][word][1] > 1) == (word in DECODABLE) for word in SINGLE)
    (driven, p_driven), (decoded, p_decoded) = steer(planted, DRIVING), steer(planted, DECODABLE)
    print(f"\ndriving: {driven:.2f}, p = {p_driven}; decodable: {decoded:.2f}, p = {p_decoded}")
    assert p_driven <= 0.05 < p_decoded
    assert driven > 5 * abs(decoded)


def test_steering_toward_permuted_labels_is_significant_in_about_5_percent(planted):
    found = [
        steer(planted, np.random.default_rng(seed).permutation(SINGLE)[:10], seed, 39)[1] <= 0.05 for seed in range(N)
    ]
    print(f"\nsteering found with permuted labels: {np.mean(found):.1%} of {N}")
    assert stats.binom.ppf(0.001, N, 0.05) <= sum(found) <= stats.binom.ppf(0.999, N, 0.05)


def test_a_continuous_direction_runs_from_one_ends_mean_to_the_others():
    rng = np.random.default_rng(0)
    values = dict(zip(WORDS, rng.normal(size=24).tolist(), strict=True))
    contrast, states = Contrast.of(values, "low").split_words(0), rng.normal(size=(12, 20))
    ranked, directions = sorted(values, key=values.get), contrast.directions(states, 5, 0)
    low, high = (states[np.isin(contrast.fitted_on, end)].mean(0) for end in (ranked[:8], ranked[-8:]))
    length = np.linalg.norm(low - states.mean(0))
    np.testing.assert_allclose(directions[0], (low - high) * length / np.linalg.norm(low - high), atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(directions, axis=1), length, rtol=1e-5)
    assert {word for word, name in contrast.classes.items() if name == "low"} == set(sorted(values, key=values.get)[:8])


def test_a_direction_of_texts_sees_no_held_out_content_and_half_of_the_wordings():
    items = {f"{o}{p}{c}": (o, o + p, c) for o in "ab" for p in "1234" for c in "wxyz"}
    labels, wordings, contents = ({item: each[place] for item, each in items.items()} for place in range(3))
    contrast = Contrast.of(labels, "a").split_texts(contents, wordings, 0)
    assert {contents[item] for item in contrast.fitted_on}.isdisjoint(contents[item] for item in contrast.held_out)
    assert (len({wordings[item] for item in contrast.fitted_on}), len(contrast.held_out)) == (4, 16)
    assert contrast.units == wordings


def test_the_arms_split_the_difference_along_the_directions_that_predict_behaviour():
    rng = np.random.default_rng(0)
    states = rng.normal(size=(200, 12))
    scores, arms = (
        states[:, :2] @ rng.normal(size=(2, 30)),
        ["donor", "random", "subspace", "complement", "random_subspace"],
    )
    whole, random, inside, outside, at_random = arm_vectors(states, [(0, 1)], arms, scores, rank=2)[:, 0]
    np.testing.assert_allclose([whole, inside + outside], [states[1] - states[0]] * 2, atol=1e-5)
    np.testing.assert_allclose(inside, whole * (np.arange(12) < 2), atol=0.05)
    np.testing.assert_allclose(
        np.linalg.norm([random, at_random], axis=1), np.linalg.norm([whole, inside], axis=1), rtol=1e-5
    )
    assert not arm_vectors(states, [(3, 3)], arms, scores, rank=2).any()


def test_the_principal_arm_is_the_part_within_the_other_cues_first_components():
    from sklearn.decomposition import PCA

    rng = np.random.default_rng(0)
    states = rng.normal(size=(20, 30))
    axes = PCA(3).fit(states[2:]).components_
    found = arm_vectors(states, [(0, 1)], ["principal"], rng.normal(size=(20, 9)), rank=3)[0, 0]
    np.testing.assert_allclose(found, axes.T @ axes @ (states[1] - states[0]), atol=1e-5)


def test_a_swap_to_an_unrelated_word_gains_nothing():
    own, donor, other = np.random.default_rng(0).normal(size=(3, 2000))
    assert kept_and_gained(other, own, donor) == pytest.approx((0, 0), abs=0.07)
    assert kept_and_gained(0.25 * own + 0.5 * donor + 3, own, donor) == pytest.approx((0.25, 0.5))


@pytest.mark.parametrize("n_cues", [2, 10, 23, 100])
def test_no_word_is_its_own_donor_and_the_sample_donates_to_itself(n_cues):
    found = donors(WORDS, n_cues, 0)
    assert all(word != donor for word, donor in found.items())
    assert sorted(list(found)[:n_cues]) == sorted(list(found.values())[:n_cues])


def test_an_answer_that_loops_or_ends_at_once_is_broken():
    assert [is_broken(ids, "text") for ids in ([1, 2] * 8, [1], list(range(16)))] == [True, True, False]

"""Interventions in the engine, against a plain forward hook on one prompt at a time."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from semlake.extract.backends.local.recording import Recording
from semlake.extract.backends.protocol import Change, Decoding, Patch, Request, Scoring
from semlake.extract.paradigms.asking import cue_spans
from semlake.extract.paradigms.trials import Trial
from support.hooked import Hooked
from support.models import make_backend, make_module

TEMPLATE = "dog and cat, the word {cue} and"
CUES, OPTIONS = ["dog", "carpet", "car", "carpenter"], ["cat", "carpet", "hill"]
PROMPTS = [TEMPLATE.format(cue=cue) for cue in CUES]
SPANS = [cue_spans(TEMPLATE, Trial(cue, 0), 2) for cue in CUES]
N_BLOCKS = 3
# Rotary and absolute positions on the fast path, and two models that take the plain one.
ARCHITECTURES = {"llama": "fast", "gpt2": "fast", "opt": "fast", "bloom": "plain", "mamba": "plain"}


@pytest.fixture(
    scope="module",
    params=[
        "llama",
        "gpt2",
        "bloom",
        pytest.param("opt", marks=pytest.mark.slow),
        pytest.param("mamba", marks=pytest.mark.slow),
    ],
)
def pair(request):
    backend = make_backend(request.param, num_hidden_layers=N_BLOCKS)
    yield backend, Hooked(make_module(request.param, num_hidden_layers=N_BLOCKS), backend.vocabulary.ends_word)
    assert backend.how_it_ran["path"] == ARCHITECTURES[request.param]


def vectors(*shape):
    return 3 * np.random.default_rng(0).standard_normal((*shape, 32), np.float32)


def mixed():
    """Every cue unchanged, and changed at every layer, at its own tokens and from the last token on."""
    rows = []
    for prompt, spans, own in zip(PROMPTS, SPANS, vectors(len(CUES), N_BLOCKS + 1), strict=True):
        rows += [
            (prompt, None),
            *((prompt, Change(layer, vector, each)) for layer, vector in enumerate(own) for each in (spans, ())),
        ]
    return rows


def test_scores_under_mixed_changes_equal_a_plain_hook(pair):
    (backend, plain), (prompts, changes) = pair, zip(*mixed(), strict=True)
    found = backend.score(prompts, [OPTIONS] * len(prompts), Scoring(), changes=changes)
    np.testing.assert_allclose(found, [[plain.score(p, word, c) for word in OPTIONS] for p, c in mixed()], atol=2e-3)
    assert np.abs(found[0] - found[1]).max() > 0.05
    assert any("under an intervention" in each.part for each in backend.model.paths.differences)


def test_greedy_answers_under_mixed_changes_equal_a_plain_hook(pair):
    (backend, plain), rows = pair, mixed()[9:18] + mixed()[:3]
    found = backend.generate([Request(prompt, 0, change=change) for prompt, change in rows], Decoding(False, 4))
    assert [each.text for each in found] == backend.vocabulary.decode([plain.generate(*row, 4) for row in rows])
    assert len({each.text for each in found}) > 2


def test_a_sweep_equals_a_plain_hook_and_skips_the_blocks_before_its_change(pair):
    (backend, plain), variants = pair, list(enumerate(vectors(N_BLOCKS + 1, len(CUES))))
    scores, kl = backend.sweep(PROMPTS, SPANS, OPTIONS, variants)
    for number, (layer, own) in enumerate([(0, 0 * variants[0][1]), *variants]):
        for place, (prompt, spans) in enumerate(zip(PROMPTS, SPANS, strict=True)):
            change = Change(layer, own[place], spans)
            assert scores[number, place] == pytest.approx(
                [plain.score(prompt, word, change) for word in OPTIONS], abs=2e-3
            )
            before, after = (plain.log_probabilities(prompt, [], each)[0] for each in (None, change))
            assert kl[number, place] == pytest.approx(float(before.exp() @ (before - after)), abs=2e-3)
    if backend.how_it_ran["path"] == "fast":
        calls = []
        first = next(
            each
            for each in backend.model.paths.layers.blocks[0].modules()
            if not list(each.children()) and list(each.parameters())
        )
        with first.register_forward_hook(lambda *_: calls.append(1)):
            backend.sweep(PROMPTS, SPANS, OPTIONS, [])
            n_unchanged = len(calls)
            backend.sweep(PROMPTS, SPANS, OPTIONS, variants[1:])
        assert len(calls) == 2 * n_unchanged > 0


def test_patches_equal_a_plain_hook_in_any_batches(pair, monkeypatch):
    backend, plain = pair
    # One prompt is another with an option after it, so that its tokens are met both in a prompt and in an answer.
    prompts, layers = [*PROMPTS[:2], PROMPTS[0] + " cat and"], range(N_BLOCKS + 1)
    ids, cases = backend.model.tokenizer(prompts)["input_ids"], []
    for own, donor in itertools.permutations(range(len(prompts)), 2):
        last, donors = len(ids[own]) - 1, len(ids[donor]) - 1
        for places in ([], [(2, 2), (3, 5)], [(last - 2, donors - 2), (last - 1, donors - 1)], [(last, donors)]):
            cases.append((prompts[own], Patch(ids[own], ids[donor], places)))
    shown, patches = zip(*cases, strict=True)
    expected = [[plain.patched(patch, layer, OPTIONS) for layer in (None, *layers)] for patch in patches]
    for limits in (backend.model._widest, replace(backend.model._widest, rows=5, tokens_per_pass=40)):
        monkeypatch.setattr(backend.model, "_limits_by_size", {})
        monkeypatch.setattr(backend.model, "_widest", limits)
        found = np.array(backend.score_patched(shown, [OPTIONS] * len(cases), Scoring(), patches, layers))
        np.testing.assert_allclose(found, expected, atol=2e-3)
        assert np.abs(found[:, 1:] - found[:, :1]).max(axis=(0, 2)).min() > 0.05


def test_a_vector_of_zeros_gives_the_unchanged_answers_even_when_sampling(pair):
    requests = [Request(prompt, seed) for prompt in PROMPTS for seed in range(3)]
    changed = [replace(each, change=Change(1, np.zeros(32, np.float32))) for each in requests]
    assert pair[0].generate(changed, Decoding(False, 6, 0.8)) == pair[0].generate(requests, Decoding(False, 6, 0.8))


def test_in_a_chat_only_the_slots_tokens_are_changed():
    backend, template = make_backend(), "dog: {cue} and {cue}?"
    prompt, vector = template.format(cue="dog"), vectors()
    text = backend.model.tokenizer.apply_chat_template(
        [{"role": "user", "content": prompt}], tokenize=False, add_generation_prompt=True
    )
    spans, text = cue_spans(template, Trial("dog", 0), 1), text.removeprefix("<s>")
    assert spans == ((5, 8), (13, 16))
    moved = tuple((start + text.index(prompt), end + text.index(prompt)) for start, end in spans)
    in_chat = backend.generate([Request(prompt, 0, change=Change(0, vector, spans))], Decoding(True, 8))
    assert in_chat == backend.generate([Request(text, 0, change=Change(0, vector, moved))], Decoding(False, 8))
    assert in_chat != backend.generate([Request(prompt, 0)], Decoding(True, 8))


def test_the_self_check_catches_a_wrong_replay(monkeypatch):
    replay = Recording.replay
    monkeypatch.setattr(Recording, "replay", lambda *arguments: 0.5 * replay(*arguments))
    backend = make_backend()
    backend.sweep(PROMPTS, SPANS, OPTIONS, [(1, vectors(len(CUES)))])
    assert backend.how_it_ran["path"] == "plain"

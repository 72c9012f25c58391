"""Surprisal against a plain computation, for each kind of tokenizer, model and path."""

import copy

import numpy as np
import pytest

from semlake.extract.backends.local import logits, masked, paths
from semlake.extract.backends.local.backend import LocalBackend
from semlake.extract.backends.local.model import LocalModel
from semlake.extract.backends.local.tree import TreeRunner
from semlake.extract.backends.presentation import Presentation
from semlake.extract.states.encoding import Framed
from semlake.extract.surprisal import Windows, lay_out, score_causal, score_masked
from support import surprisal as plain
from support.models import BOS, EOS, make_module
from support.surprisal import TEXTS, tokenizer_of

WHOLE = Windows(512, 256)
NATS = 1e-3


def pair(kind="byte-level", architecture="llama", **options):
    """Returns a back end, and its model as plain transformers has it."""
    tokenizer = tokenizer_of(kind)
    is_masked = architecture == "bert"
    module = (
        plain.make_masked_module() if is_masked else make_module(architecture, vocab_size=len(tokenizer), **options)
    )
    return LocalBackend(LocalModel(copy.deepcopy(module), tokenizer, architecture), frozenset([EOS])), module


def scored(backend, texts=TEXTS, windows=WHOLE, start=BOS, leading_space=False, **options):
    is_causal = backend.model.is_causal
    shown = Presentation(start=start) if is_causal else Presentation(is_prompt=False)
    laid_out = lay_out(backend.model.tokenizer, [Framed("", text, "") for text in texts], shown, leading_space)
    return list((score_causal if is_causal else score_masked)(backend, laid_out, windows, **options))


def assert_equal(found, expected):
    np.testing.assert_allclose([each[:2] for _, each in found.words()], expected.words(), atol=NATS, rtol=0)
    assert found.total()[0] == pytest.approx(expected.total, abs=NATS)
    for start in range(0, len(expected.text), 3):
        assert found.region(start, start + 4)[:2] == pytest.approx(expected.span(start, start + 4), abs=NATS)


@pytest.mark.parametrize(
    ("kind", "architecture", "path"),
    [
        ("byte-level", "gpt2", "fast"),
        ("SentencePiece", "llama", "fast"),
        ("WordPiece", "gpt2", "fast"),
        ("SentencePiece", "gemma2", "fast"),  # It caps what its head gives, and has a sliding window.
        ("byte-level", "granite", "fast"),
        ("byte-level", "bloom", "plain"),
        ("byte-level", "mamba", "plain"),
    ],
)
def test_a_causal_model_equals_a_plain_computation(kind, architecture, path, monkeypatch):
    monkeypatch.setattr(logits, "LOGITS_AT_ONCE", {"cpu": 0})
    monkeypatch.setattr(logits, "FEWEST_ROWS", 7)
    backend, module = pair(kind, architecture, **{"logits_scaling": 3.0} if architecture == "granite" else {})
    for text, found in zip(TEXTS, scored(backend), strict=True):
        assert_equal(found, plain.causal(module, tokenizer_of(kind), text, [BOS]))
        assert all(each.surprisal > 0 for _, each in found.words())
    assert backend.how_it_ran["path"] == path


@pytest.mark.parametrize("has_short_cut", [True, False])
def test_a_masked_model_equals_a_plain_computation(has_short_cut, monkeypatch):
    if not has_short_cut:
        monkeypatch.setattr(masked, "_only_at_blanks", lambda *arguments: masked._whole(*arguments).roll(1, -1))
    backend, module = pair("WordPiece", "bert")
    for text, found in zip(TEXTS, scored(backend), strict=True):
        assert_equal(found, plain.masked(module, tokenizer_of("WordPiece"), text))


@pytest.mark.parametrize(("kind", "n_kept"), [("byte-level", 0), ("SentencePiece", 1)])
@pytest.mark.parametrize("windows", [Windows(8, 4), Windows(7, 2), Windows(6, 4)])
def test_each_token_of_a_long_text_is_read_once_after_enough_others(kind, n_kept, windows):
    def context(ids, is_last):
        start = next(n for n in range(0, 999, windows.stride) if len(ids) - is_last < n + windows.size)
        assert not start or len(ids) - start >= windows.size - windows.stride
        return ids[:n_kept] + ids[start + n_kept :]

    backend, module = pair(kind)
    texts = [TEXTS[2][:length].strip() for length in range(20, 27)]
    for text, found in zip(texts, scored(backend, texts, windows), strict=True):
        assert_equal(found, plain.causal(module, tokenizer_of(kind), text, [BOS], context))


def test_a_masked_token_of_a_long_text_has_others_on_both_sides():
    def seen(place, n_tokens):
        start = max(0, min(place - 4, n_tokens - 8))
        return slice(start, start + 8)

    backend, module = pair("WordPiece", "bert")
    [found] = scored(backend, TEXTS[2:3], Windows(10, 5))
    assert_equal(found, plain.masked(module, tokenizer_of("WordPiece"), TEXTS[2], seen))


def test_without_a_start_the_first_word_has_no_surprisal_and_sums_take_the_rest():
    backend, module = pair()
    found, lone = scored(backend, [TEXTS[2], "a"], start=None)
    expected, words = plain.causal(module, tokenizer_of("byte-level"), TEXTS[2], []), [w for _, w in found.words()]
    assert words[0] == (None, None, 0)
    np.testing.assert_allclose([each[:2] for each in words[1:]], expected.words()[1:], atol=NATS)
    assert found.region(0, 11)[:2] == pytest.approx(expected.span(0, 11), abs=NATS)
    assert found.total() == (pytest.approx(expected.total, abs=NATS), len(expected.homes) - 1)
    assert lone.total() == (None, 0)


@pytest.mark.parametrize(("kind", "space"), [("byte-level", " "), ("SentencePiece", "")])
def test_a_leading_space_is_one_space_and_the_end_token_enters_the_total_alone(kind, space):
    (backend, module), tokenizer = pair(kind), tokenizer_of(kind)
    [found] = scored(backend, TEXTS[:1], leading_space=True, end_token=EOS)
    expected, ended = (plain.causal(module, tokenizer, space + TEXTS[0] + end, [BOS]) for end in ("", "</s>"))
    np.testing.assert_allclose([each[:2] for _, each in found.words()], expected.words(), atol=NATS)
    assert found.total() == (pytest.approx(ended.total, abs=NATS), len(expected.homes) + 1)


def test_an_unknown_token_gives_no_number_to_what_holds_it():
    [found] = scored(pair("WordPiece", "bert")[0], ["The ж dogs"])
    assert [each.surprisal is None for _, each in found.words()] == [False, True, False]
    assert found.total()[0] is None and found.region(0, 5).plain is None and found.region(0, 3).plain > 0


def test_a_beginning_that_texts_share_goes_through_the_model_once():
    backend, texts, passes = pair()[0], [*TEXTS[:2], TEXTS[0]], []
    ids = [each.text.ids for each in scored(backend, texts)]
    backend.model.module.get_input_embeddings().register_forward_hook(lambda _, ids, __: passes.append(ids[0].numel()))
    scored(backend, texts)
    assert passes == [len({tuple(each[: n + 1]) for each in ids for n in range(len(each))})]


def test_a_fault_in_the_fast_reading_is_found_by_the_self_check(monkeypatch):
    read = TreeRunner.read

    def shifted(*arguments):
        return (block._replace(rows=np.roll(block.rows, 1)) for block in read(*arguments))

    monkeypatch.setattr(TreeRunner, "read", shifted)
    backend, module = pair()
    assert_equal(scored(backend)[2], plain.causal(module, tokenizer_of("byte-level"), TEXTS[2], [BOS]))
    assert backend.how_it_ran["path"] == "plain"


def test_the_last_resort_gives_the_same():
    backend, module = pair()
    backend.model.paths.left = [paths.UNCACHED]
    assert_equal(scored(backend)[2], plain.causal(module, tokenizer_of("byte-level"), TEXTS[2], [BOS]))

"""Hidden states against a plain forward pass over one text at a time."""

import numpy as np
import pyarrow as pa
import pytest
import torch

from semlake.extract.backends.local.attention import attend, attend_unfused
from semlake.extract.backends.local.model import TREE_ARCHITECTURES
from semlake.extract.states.contexts import Context, framed, in_sentences
from semlake.extract.states.encoding import encode_texts
from semlake.extract.states.texts import generate_window, text_states, window_states
from semlake.extract.states.words import word_states
from support.models import make_backend, make_module, make_tokenizer

LAYERS = [0, 1, 2]


def plain_states(module, ids):
    """[token, layer, dim]"""
    hidden = module(torch.tensor([ids]), output_hidden_states=True).hidden_states
    return torch.stack(hidden, dim=2)[0].detach().numpy()


def plain_word(module, context):
    encoded = make_tokenizer()(context.text, return_offsets_mapping=True)
    overlaps = [start < context.end and end > context.start for start, end in encoded["offset_mapping"]]
    return plain_states(module, encoded["input_ids"])[overlaps].mean(axis=0)


@pytest.mark.parametrize("architecture", [*sorted(TREE_ARCHITECTURES), "bloom", "bert"])
def test_word_states_equal_a_plain_forward_pass(architecture):
    module, model = make_module(architecture), make_backend(architecture).model
    words = ["cat", "antidisestablishmentarianism", "word", "meaning", "ice cream", "café"]
    sentences = [Context("Start with art, said the artist", 11, 14), Context("art is long", 0, 3)]
    for contexts in (
        framed("What is the meaning of the word {word}?", words),
        framed("{word}", words[:1]),
        [sentences],
    ):
        expected = [np.mean([plain_word(module, context) for context in word], axis=0) for word in contexts]
        np.testing.assert_allclose(np.concatenate(list(word_states(model, contexts, LAYERS))), expected, atol=2e-4)


def test_the_slot_is_marked_not_an_earlier_match():
    assert framed("dog: cat\n{word}: x", ["dog", "{word}"]) == [
        [Context("dog: cat\ndog: x", 9, 12)],
        [Context("dog: cat\n{word}: x", 9, 15)],
    ]


def test_a_word_with_no_sentence_stands_alone():
    table = pa.table({"word": ["a"], "sentence": ["b a"], "char_start": [2], "char_end": [3]})
    assert in_sentences(table, ["a", "dog"]) == [[Context("b a", 2, 3)], [Context("dog", 0, 3)]]


@pytest.mark.parametrize(
    ("architecture", "pooling"), [("bert", "cls"), ("bert", "mean"), ("llama", "last"), ("llama", "mean")]
)
def test_text_states_equal_a_plain_forward_pass(architecture, pooling):
    module, model = make_module(architecture), make_backend(architecture).model
    texts = encode_texts(model.tokenizer, ["the dog", "the dog and the cat", "a hat"], [""] * 3, None)
    pool = {"cls": lambda s: s[0], "last": lambda s: s[-1], "mean": lambda s: s[1:].mean(axis=0)}[pooling]
    [found] = text_states(model, texts, pooling, LAYERS)
    np.testing.assert_allclose(found, [pool(plain_states(module, text.ids)) for text in texts], atol=2e-4)


def test_masking_leaves_layer_0_of_a_rotary_model_unchanged_and_changes_later_layers():
    backend, contents = make_backend(), ["the dog", "a long river"]
    texts = encode_texts(backend.model.tokenizer, contents, [" Sum it up.", " Critique it."], None)
    masked = encode_texts(backend.model.tokenizer, contents, [" Go."] * 2, None)
    answers = generate_window(backend, texts, 5)
    answers[1] = answers[1][:3]
    [seen], [hidden] = (window_states(backend.model, each, answers, 5, LAYERS) for each in (texts, masked))
    np.testing.assert_allclose(
        seen[0].swapaxes(0, 1), plain_states(make_module(), texts[0].ids + answers[0])[-5:], atol=2e-4
    )
    assert np.isnan(seen[1, :, 3:]).all()
    np.testing.assert_array_equal(seen[:, 0], hidden[:, 0])
    assert np.nanmax(np.abs(seen - hidden)[:, 1:], axis=(2, 3)).min() > 0.01


def test_a_cut_takes_the_end_of_the_text_and_keeps_the_instruction():
    tokenizer = make_tokenizer()
    long, short = encode_texts(tokenizer, [" dog cat horse cow", " dog"], [" hat"] * 2, 4)
    assert (tokenizer.decode(long.ids), long.n_tokens, long.is_cut, long.own) == (
        "<s> dog cat hat",
        6,
        True,
        range(1, 4),
    )
    assert not short.is_cut


@pytest.mark.parametrize("causal", [False, True])
def test_the_unfused_attention_of_gpus_equals_the_fused_one(causal):
    generator = torch.Generator().manual_seed(0)
    query, key, value = (torch.randn(3, heads, 7, 8, generator=generator) for heads in (4, 2, 2))
    torch.testing.assert_close(*(f(query, key, value, 0.3, causal=causal) for f in (attend, attend_unfused)))

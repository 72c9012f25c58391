"""Hidden states against a plain forward pass over one text at a time."""

import numpy as np
import pyarrow as pa
import pytest
import torch

from semlake.extract.backends.presentation import Presentation
from semlake.extract.states.contexts import Context, framed, in_sentences
from semlake.extract.states.encoding import Framed, encode_texts
from semlake.extract.states.texts import generate_window, shown_answers, shown_texts
from semlake.extract.states.words import word_states
from support.models import CHAT_TEMPLATE, FAST, make_backend, make_module, make_tokenizer

LAYERS = [0, 1, 2]
PLAIN, CHAT = Presentation(), Presentation(chat=True)


def plain_states(module, ids):
    """[token, layer, dim]"""
    hidden = module(torch.tensor([ids]), output_hidden_states=True).hidden_states
    return torch.stack(hidden, dim=2)[0].detach().numpy()


def ending_in(ending, *texts):
    return [Framed("", text, ending) for text in texts]


def plain_word(module, context):
    encoded = make_tokenizer()(context.text, return_offsets_mapping=True)
    overlaps = [start < context.end and end > context.start for start, end in encoded["offset_mapping"]]
    return plain_states(module, encoded["input_ids"])[overlaps].mean(axis=0)


@pytest.mark.parametrize("architecture", [*FAST, "bloom", "gpt_oss", "bert"])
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


def test_a_word_with_no_sentence_has_no_context():
    table = pa.table({"word": ["a"], "sentence": ["b a"], "char_start": [2], "char_end": [3]})
    assert in_sentences(table, ["a", "dog"]) == [[Context("b a", 2, 3)], []]


@pytest.mark.parametrize(
    ("architecture", "pooling"), [("bert", "cls"), ("bert", "mean"), ("llama", "last"), ("llama", "mean")]
)
def test_text_states_equal_a_plain_forward_pass(architecture, pooling):
    module, model = make_module(architecture), make_backend(architecture).model
    texts = encode_texts(model.tokenizer, ending_in("", "the dog", "the dog and the cat", "a hat"), None, PLAIN)
    pool = {"cls": lambda s: s[0], "last": lambda s: s[-1], "mean": lambda s: s[1:].mean(axis=0)}[pooling]
    [found] = shown_texts(texts, pooling).states(model, LAYERS)
    np.testing.assert_allclose(found, [pool(plain_states(module, text.ids)) for text in texts], atol=2e-4)


def test_masking_leaves_layer_0_of_a_rotary_model_unchanged_and_changes_later_layers():
    backend, contents = make_backend(), ["the dog", "a long river"]
    texts = encode_texts(
        backend.model.tokenizer,
        [Framed("", contents[0], " Sum it up."), Framed("", contents[1], " Critique it.")],
        None,
        PLAIN,
    )
    masked = encode_texts(backend.model.tokenizer, ending_in(" Go.", *contents), None, PLAIN)
    answers = generate_window(backend, texts, 5)
    answers[1] = answers[1][:3]
    [seen], [hidden] = (shown_answers(each, answers, 5).states(backend.model, LAYERS) for each in (texts, masked))
    np.testing.assert_allclose(
        seen[0].swapaxes(0, 1), plain_states(make_module(), texts[0].ids + answers[0])[-5:], atol=2e-4
    )
    assert np.isnan(seen[1, :, 3:]).all()
    np.testing.assert_array_equal(seen[:, 0], hidden[:, 0])
    assert np.nanmax(np.abs(seen - hidden)[:, 1:], axis=(2, 3)).min() > 0.01


def test_a_cut_takes_the_end_of_the_text_and_keeps_the_instruction():
    tokenizer = make_tokenizer()
    long, short = encode_texts(tokenizer, ending_in(" hat", " dog cat horse cow", " dog"), 4, PLAIN)
    assert (tokenizer.decode(long.ids), long.n_tokens, long.is_cut, long.own) == (
        "<s> dog cat hat",
        6,
        True,
        range(1, 4),
    )
    assert not short.is_cut


@pytest.mark.parametrize("trim", ["", " | trim"])
def test_a_chat_text_is_one_users_turn_and_a_cut_keeps_the_template_and_the_frame(trim):
    tokenizer = make_tokenizer(CHAT_TEMPLATE.replace("m.content", "m.content" + trim))
    framed_text = Framed(" hat", " dog cat horse cow", " shoe ")
    [whole] = encode_texts(tokenizer, [framed_text], None, CHAT)
    turn = [{"role": "user", "content": "".join(framed_text[:3])}]
    assert whole.ids == tokenizer.apply_chat_template(turn, add_generation_prompt=True)["input_ids"]
    assert tokenizer.decode([whole.ids[place] for place in whole.own]).strip() == "hat dog cat horse cow shoe"
    assert whole.last == len(whole.ids) - 1
    [short] = encode_texts(tokenizer, [framed_text], len(whole.ids) - 2, CHAT)
    assert tokenizer.decode(short.ids) == tokenizer.decode(whole.ids).replace(" horse cow", "")


@pytest.mark.parametrize(("architecture", "blocks"), [("mamba", "layers"), ("rwkv", "blocks"), ("llama", "layers")])
def test_layer_0_is_the_embedding_and_layer_1_the_first_blocks_output(architecture, blocks):
    body, seen = make_module(architecture).base_model, []
    for part in (body.get_input_embeddings(), getattr(body, blocks)[0]):
        part.register_forward_hook(
            lambda _, __, output: seen.append(output[0] if isinstance(output, tuple) else output)
        )
    seen.append(body(torch.tensor([make_tokenizer()(" dog")["input_ids"]])).last_hidden_state)
    [found] = word_states(make_backend(architecture).model, framed(" {word}", ["dog"]), LAYERS)
    np.testing.assert_allclose(found[0], [states[0, -1].detach() for states in seen], atol=2e-4)


def test_gemma_3n_gives_the_stream_that_attention_reads_and_then_its_output():
    ids = torch.tensor([make_tokenizer()(" dog")["input_ids"]])
    output = make_module("gemma3n_text").model(ids, output_hidden_states=True)
    expected = [*(streams[0, 0, -1] for streams in output.hidden_states[:2]), output.last_hidden_state[0, -1]]
    [found] = word_states(make_backend("gemma3n_text").model, framed(" {word}", ["dog"]), LAYERS)
    np.testing.assert_allclose(found[0], torch.stack(expected).detach(), atol=2e-4)


def test_a_pass_ends_at_the_deepest_layer_that_is_kept():
    model, entered = make_backend(num_hidden_layers=4).model, []
    list(word_states(model, framed("{word}", ["dog"]), [0, 1]))
    model.paths.layers.blocks[2].register_forward_pre_hook(lambda _, arguments: entered.append(arguments[0].shape[1]))
    list(word_states(model, framed("{word}", ["zebra", "café"]), [0, 1]))
    assert entered == [1]  # the shared BOS, whose keys every layer stores

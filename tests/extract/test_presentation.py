"""What comes before a text, how a possible answer is written out, and thinking, against transformers used plainly."""

import types

import numpy as np
import pytest
import torch
from scipy.special import logsumexp
from tokenizers import processors

from semlake import SemlakeError
from semlake.extract.backends.chat import check_chat_template, render_chat
from semlake.extract.backends.local.backend import LocalBackend
from semlake.extract.backends.local.model import LocalModel
from semlake.extract.backends.options import spell_options
from semlake.extract.backends.presentation import Presentation, start_for_states
from semlake.extract.backends.protocol import Choice, Decoding, Request, Scoring
from semlake.extract.backends.tokenizer import start_token
from semlake.extract.states.contexts import Context, framed
from semlake.extract.states.words import shown_words
from support.models import BOS, EOS, make_module, make_tokenizer

TURNS = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
LABELLED = TURNS + "{% if add_generation_prompt %}assistant:{% endif %}"
SWITCHED = TURNS + "assistant:\n{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
ALWAYS_THINKING = TURNS + "assistant:\n{{ '<think>\n' }}"
CHANNELS = (
    "{# <|channel|>analysis<|message|> #}{% for m in messages %}<|start|>{{ m.role }}"
    "{% if m.role == 'assistant' %}<|channel|>final{% endif %}<|message|>{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant{% endif %}"
)
CONFIG = make_module().config


def bare_tokenizer(template=None, **special):
    """Like GPT-2's, it puts nothing before a text."""
    tokenizer = make_tokenizer(template)
    tokenizer.backend_tokenizer.post_processor = processors.ByteLevel(trim_offsets=False)
    tokenizer.add_special_tokens({name: token for name, token in special.items() if token})
    for name in (name for name, token in special.items() if not token):
        setattr(tokenizer, name, None)
    return tokenizer


def backend_of(tokenizer, module=None, **options):
    return LocalBackend(LocalModel(module or make_module(), tokenizer, "m"), frozenset([EOS]), **options)


def plain_log_probabilities(ids):
    return make_module()(torch.tensor([ids])).logits[0].detach().double().log_softmax(-1).numpy()


def plain_probability(tokenizer, context, answer, ends):
    """The log-probability of `answer` and then of any token whose text `ends` accepts."""
    start, ids = (tokenizer(text, add_special_tokens=False)["input_ids"] for text in (context, context + answer))
    logs = plain_log_probabilities(ids)
    pieces = [tokenizer.decode([token], skip_special_tokens=True) for token in range(len(tokenizer))]
    spelled = sum(logs[place - 1, ids[place]] for place in range(len(start), len(ids)))
    return spelled + logsumexp(logs[-1, [ends(piece) for piece in pieces]])


def plain_rating(tokenizer, context, *spellings):
    def is_clear(piece):
        return not piece[:1].isdigit() and piece not in (".", ",")

    return logsumexp(
        [
            plain_probability(
                tokenizer, context, spelling + mark, (lambda p: not p[:1].isdigit()) if mark else is_clear
            )
            for spelling in spellings
            for mark in ("", ".", ",")
        ]
    )


@pytest.mark.parametrize(
    ("template", "special", "size", "expected"),
    [
        (None, {}, 500, "<s>"),
        (None, {"bos_token": None}, 500, "</s>"),
        ("{{ bos_token }}" + TURNS, {}, 500, "<s>"),
        ("{% for m in messages %}<s>{{ m.content }}</s>{% endfor %}<s>", {}, 500, None),
        (None, {"bos_token": "<|im_start|>", "eos_token": "<|im_end|>"}, 500, None),
        (None, {"bos_token": "<|im_start|>", "unk_token": "<|endoftext|>"}, 500, "<|endoftext|>"),
        (None, {"unk_token": "<|endoftext|>"}, CONFIG.vocab_size, "<s>"),
    ],
)
def test_the_start_token_parts_documents_has_an_embedding_and_is_no_turn_marker(template, special, size, expected):
    tokenizer = bare_tokenizer(template, **special)
    found = start_token(tokenizer, types.SimpleNamespace(vocab_size=size))
    assert (None if found is None else tokenizer.decode([found])) == expected


def test_a_model_with_no_start_token_is_asked_to_name_one():
    tokenizer = bare_tokenizer(bos_token=None, eos_token=None)
    with pytest.raises(SemlakeError, match="has no start token"):
        start_for_states("m", tokenizer, CONFIG, "auto", True)
    assert start_for_states("m", tokenizer, CONFIG, "auto", False) is None
    assert start_for_states("m", tokenizer, CONFIG, ".", False) == tokenizer.convert_tokens_to_ids(".")
    with pytest.raises(SemlakeError, match="not one token"):
        start_for_states("m", tokenizer, CONFIG, "a start", True)


INSIDE, INITIAL = Context("the dog ran", 4, 7), Context("cat food", 0, 3)


@pytest.mark.parametrize(
    ("tokenizer", "contexts", "setting", "put_first"),
    [
        (bare_tokenizer, [[INSIDE], [INSIDE, INITIAL]], "auto", [BOS]),
        (bare_tokenizer, framed("{word} is", ["dog", "carpet"]), "auto", [BOS]),
        (bare_tokenizer, [[INSIDE]], "auto", []),
        (bare_tokenizer, [[INSIDE], [INITIAL]], "none", []),
        (make_tokenizer, [[INSIDE], [INITIAL]], "auto", [BOS]),
        (make_tokenizer, [[INSIDE], [INITIAL]], "</s>", [EOS]),
    ],
)
def test_one_first_position_gives_all_texts_a_start_token_that_is_not_pooled(tokenizer, contexts, setting, put_first):
    def plain(context):
        encoded = bare_tokenizer()(context.text, return_offsets_mapping=True)
        own = [a < context.end and b > context.start for a, b in encoded["offset_mapping"]]
        hidden = make_module()(
            torch.tensor([put_first + encoded["input_ids"]]), output_hidden_states=True
        ).hidden_states
        return hidden[1][0, len(put_first) :][own].mean(0).detach().numpy()

    model = backend_of(tokenizer()).model
    [found] = shown_words("m", model.tokenizer, CONFIG, contexts, setting).states(model, [1])
    np.testing.assert_allclose(found[:, 0], [np.mean(list(map(plain, own)), axis=0) for own in contexts], atol=2e-4)


def test_a_word_with_no_context_that_can_be_spelled_is_left_out():
    contexts = [[], [Context("a <end> b", 2, 7)], [Context("a <end> b", 2, 7), INSIDE]]
    shown = shown_words("m", make_tokenizer(), CONFIG, contexts)
    assert {word: len(spans) for word, spans in shown.spans.items()} == {2: 1}


@pytest.mark.parametrize(
    ("prompt", "context", "points"),
    [
        ("joy: 7\ndog:", "joy: 7\ndog:", {"1": [" 1"], "10": [" 10"]}),
        ("joy:7\ndog:", "joy:7\ndog:", {"1": ["1"]}),
        ("At 10:30\ndog:", "At 10:30\ndog:", {"1": [" 1"]}),
        ("<r>7</r> dog <r>", "<r>7</r> dog <r>", {"1": ["1"]}),
        ("A dog costs $", "A dog costs $", {"1": ["1"]}),
        ("joy:  7\ndog:  ", "joy:  7\ndog:", {"1": ["  1"]}),
        ("dog: ", "dog:", {"1": [" 1"]}),
        ("dog\n", "dog\n", {"1": ["1"]}),
        ("狗：", "狗：", {"1": ["1"]}),
        ("-2 to 2, dog:", "-2 to 2, dog:", {"-1": [" -1"], "1": [" 1"]}),
        ("−2 to +2, dog:", "−2 to +2, dog:", {"-1": [" -1", " −1"], "0": [" 0"], "1": [" 1", " +1"]}),
        ("1–7, dog:", "1–7, dog:", {"-1": [" -1"]}),
    ],
)
def test_a_rating_is_a_whole_number_as_the_prompt_writes_it(prompt, context, points):
    tokenizer = bare_tokenizer()
    [found] = backend_of(tokenizer).score([prompt], [list(points)], Scoring(numbers=True))
    np.testing.assert_allclose(found, [plain_rating(tokenizer, context, *each) for each in points.values()], atol=2e-4)


def test_a_model_that_answers_in_decimals_gives_the_whole_numbers_nothing():
    tokenizer, module = bare_tokenizer(), make_module()
    following = [tokenizer.convert_tokens_to_ids(each) for each in (":", "Ġ", "0", ".", "8")]
    with torch.no_grad():  # each of these tokens now leads to the next, whatever came before
        for block in module.model.layers:
            block.self_attn.o_proj.weight.zero_(), block.mlp.down_proj.weight.zero_()
        module.model.embed_tokens.weight[following] = torch.eye(32)[:5]
        module.lm_head.weight[following[1:]] = 9 * torch.eye(32)[:4]
    backend = backend_of(tokenizer, module)
    assert backend.generate([Request("dog:", 0)], Decoding(False, 4))[0].text == " 0.8"
    assert np.exp(backend.score(["dog:"], [["0", "1"]], Scoring(numbers=True))).sum() < 1e-6


def test_prompts_that_end_differently_each_get_their_own_spelling():
    tokenizer, prompts = bare_tokenizer(), ["dog and", 'dog and "', "狗和", "dog and "]
    _, known, chosen = spell_options(tokenizer, Presentation(), prompts, [["cat"]] * 4, False)
    assert [tokenizer.decode(known[each][0].tokens) for each in chosen] == [" cat", "cat", "cat", " cat"]


def test_an_answer_that_the_tokenizer_cannot_spell_gets_no_number():
    with pytest.raises(SemlakeError, match="cannot spell the answer '<end>'"):
        backend_of(make_tokenizer()).score(["dog and"], [["cat", "<end>"]], Scoring())


@pytest.mark.parametrize("template", [LABELLED, LABELLED.replace("assistant:{%", "assistant: {%")])
def test_an_answer_follows_the_space_that_the_template_writes_before_it(template):
    tokenizer = bare_tokenizer(template)
    [found] = backend_of(tokenizer).score(["dog"], [["7"]], Scoring(chat=True, numbers=True))
    assert found[0] == pytest.approx(plain_rating(tokenizer, "user: dog\nassistant:", " 7"), abs=2e-4)
    request = Request("dog", 0, Choice(("cat",), 1, "output: "))
    [answer] = backend_of(tokenizer).generate([request], Decoding(True, 9))
    assert render_chat(tokenizer, ["dog"], None)[0] + answer.text == "user: dog\nassistant: output: cat"


def test_plain_text_begins_with_the_system_prompt():
    child, plain = backend_of(make_tokenizer(), system_prompt="Be a child."), backend_of(make_tokenizer())
    asked = ((child, "dog:"), (plain, "Be a child.\n\ndog:"), (plain, "dog:"))
    answers = [backend.generate([Request(prompt, 0)], Decoding(False, 6)) for backend, prompt in asked]
    scores = [backend.score([prompt], [["cat"]], Scoring())[0][0] for backend, prompt in asked]
    assert answers[0] == answers[1] != answers[2]
    assert scores[0] == scores[1] != scores[2]


@pytest.mark.parametrize(
    ("template", "thinks", "message"),
    [
        ("{{ messages[-1].content }}", False, "no place for a system_prompt"),
        ("{{ messages[0].content }}", False, "leaves out the user's message"),
        (LABELLED, True, "no marks for thoughts"),
    ],
)
def test_a_template_that_would_drop_something_is_refused(template, thinks, message):
    with pytest.raises(SemlakeError, match=message):
        check_chat_template("m", make_tokenizer(template), "Be a child.", thinks, "")


@pytest.mark.parametrize(
    ("template", "answering", "thinking"),
    [
        (SWITCHED, "assistant:\n<think>\n\n</think>\n\n", "assistant:\n<think>\n"),
        (ALWAYS_THINKING, "assistant:\n<think>\n\n</think>\n\n", "assistant:\n<think>\n"),
        (CHANNELS, "assistant<|channel|>final<|message|>", "assistant<|channel|>analysis<|message|>"),
    ],
)
def test_a_thought_is_closed_unless_the_model_is_to_think(template, answering, thinking):
    assert render_chat(make_tokenizer(template), ["dog"], None)[0].endswith(answering)
    assert render_chat(make_tokenizer(template), ["dog"], None, thinks=True)[0].endswith(thinking)


@pytest.mark.parametrize("template", [SWITCHED, ALWAYS_THINKING])
def test_a_model_thinks_up_to_its_limit_and_each_answer_follows_its_own_thoughts(template):
    tokenizer, opened = bare_tokenizer(template), "user: dog\nassistant:\n<think>\n"
    thinker, plain = backend_of(tokenizer, thinking=5), backend_of(tokenizer)
    sampled = Decoding(True, 4, temperature=1.0)
    answers = thinker.generate([Request("dog", seed) for seed in range(6)], sampled)
    assert len({answer.thoughts for answer in answers}) == 6
    for seed, answer in enumerate(answers):
        closed = opened + answer.thoughts.removesuffix("\n") + "\n</think>\n\n"
        assert answer.text == plain.generate([Request(closed, seed)], Decoding(False, 4, temperature=1.0))[0].text
    [greedy] = thinker.generate([Request("dog", 0)], Decoding(True, 4))
    assert greedy.thoughts == plain.generate([Request(opened, 0)], Decoding(False, 5))[0].text.rstrip("\ufffd")
    [found] = thinker.score(["dog"], [["7"]], Scoring(chat=True, numbers=True))
    assert found[0] == pytest.approx(plain_rating(tokenizer, f"{opened}{greedy.thoughts}\n</think>\n\n", "7"), abs=2e-4)


def test_a_thought_ends_at_its_mark():
    tokenizer = bare_tokenizer(SWITCHED)
    tokenizer.add_tokens(["</think>"])
    module = make_module(vocab_size=len(tokenizer))
    ids = tokenizer("user: dog\nassistant:\n<think>\n")["input_ids"]
    [whole], _ = backend_of(tokenizer, module).generate_ids([ids], [Request("", 0)], Decoding(False, 6))
    module = make_module(vocab_size=len(tokenizer))
    with torch.no_grad():
        module.lm_head.weight[-1] = 1.01 * module.lm_head.weight[whole[3]]
    [answer] = backend_of(tokenizer, module, thinking=50).generate([Request("dog", 0)], Decoding(True, 2))
    assert answer.thoughts == tokenizer.decode(whole[: whole.index(whole[3])]).rstrip("\ufffd")

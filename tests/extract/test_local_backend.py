"""The engine against transformers used plainly."""

import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from scipy import stats
from transformers import TopPLogitsWarper

from semlake.extract.backends.local import sampling
from semlake.extract.backends.local.backend import LocalBackend
from semlake.extract.backends.local.tree import TreeRunner
from semlake.extract.backends.presentation import encode_prompts
from semlake.extract.backends.protocol import Choice, Decoding, ModelSpec, Request, Scoring
from semlake.lake.errors import SemlakeError
from support.models import BOS, EOS, FAST, PLAIN, make_backend, make_module, make_tokenizer, save_model

# The shared text ends inside a token: "car" and "carpet" part ways within the word.
PROMPTS = [
    f"Say what goes with the word ca{rest}"
    for rest in ("t", "r", "rpet and the dog", "t antidisestablishmentarianism", "t", "t and café")
]
GREEDY = Decoding(chat=False, max_new_tokens=8)


def requests(prompts, choice=None):
    return [Request(prompt, seed, choice) for seed, prompt in enumerate(prompts)]


def plain_greedy(module, prompt, ends=(EOS,)):
    ids = make_tokenizer()(prompt, return_tensors="pt")
    found = module.generate(**ids, do_sample=False, max_new_tokens=8, eos_token_id=list(ends), pad_token_id=EOS)
    return found[0, ids["input_ids"].shape[1] :].tolist()


def engine_ids(backend, prompts, decoding=GREEDY):
    encoded = encode_prompts(backend.model.tokenizer, prompts, chat=False)
    return backend.generate_ids(encoded, requests(prompts), decoding)[0]


@pytest.mark.parametrize("architecture", [*FAST, *PLAIN])
def test_greedy_answers_equal_generate(architecture):
    module, backend = make_module(architecture), make_backend(architecture)
    expected = [plain_greedy(module, prompt) for prompt in PROMPTS]
    assert engine_ids(backend, PROMPTS) == expected
    assert engine_ids(backend, PROMPTS[:1]) == expected[:1]
    assert engine_ids(backend, [*PROMPTS, "x"])[:-1] == expected
    assert backend.how_it_ran["path"] == PLAIN.get(architecture, "fast")


@pytest.mark.parametrize("architecture", [*FAST, *PLAIN])
def test_scores_equal_a_plain_forward_pass(architecture):
    module, backend, tokenizer = make_module(architecture), make_backend(architecture), make_tokenizer()
    prompts, words = ["Pairs of words: dog and", "Pairs of words: zebra and"], ["car", "carpet", "ice cream"]
    pieces = [tokenizer.decode([token]) for token in range(len(tokenizer))]
    boundary = [i for i, piece in enumerate(pieces) if i > 2 and not piece[0].isalnum() and piece[0] != "\ufffd"]
    expected = []
    for prompt, word in itertools.product(prompts, words):
        start, ids = len(tokenizer(prompt)["input_ids"]), tokenizer(f"{prompt} {word}")["input_ids"]
        logs = module(torch.tensor([ids])).logits[0].detach().log_softmax(-1)
        spelled = sum(logs[position - 1, ids[position]] for position in range(start, len(ids)))
        expected.append(spelled + logs[-1, [*boundary, EOS]].logsumexp(0))
    np.testing.assert_allclose(np.ravel(backend.score(prompts, [words] * 2, Scoring())), expected, atol=2e-4)


def test_an_architecture_without_the_fast_path_says_so(caplog):
    make_backend("bloom").generate(requests(PROMPTS[:1]), GREEDY)
    assert "plain path" in caplog.text


def test_length_dependent_rotary_positions_stay_exact(caplog):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [3.0] * 4, "rope_theta": 1e4}
    options = {"rope_parameters": rope, "original_max_position_embeddings": 30}
    module, backend = make_module("phi3", **options), make_backend("phi3", **options)
    prompts, one_token = ["dog", "dog " * 40], Decoding(chat=False, max_new_tokens=1)
    assert engine_ids(backend, prompts, one_token) == [plain_greedy(module, prompt)[:1] for prompt in prompts]
    assert "plain path" in caplog.text


def test_the_batch_size_changes_no_answer():
    decoding = Decoding(chat=True, max_new_tokens=6, temperature=0.7, top_p=0.9)
    answers = [make_backend(batch_size=size).generate(requests(PROMPTS * 4), decoding) for size in (1, 5, None)]
    assert answers[0] == answers[1] == answers[2]


def test_every_end_token_stops_and_the_models_own_sampling_settings_do_not_apply(tmp_path):
    unstopped = plain_greedy(make_module(), PROMPTS[0])
    (save_model(tmp_path) / "generation_config.json").write_text(
        f'{{"eos_token_id": [{EOS}, {unstopped[3]}], "do_sample": true, "top_k": 1, "repetition_penalty": 9.0}}'
    )
    backend = LocalBackend.load(ModelSpec(str(tmp_path)))
    [answer] = backend.generate(requests(PROMPTS[:1]), GREEDY)
    end = unstopped.index(unstopped[3])
    assert (answer.text, answer.n_tokens, answer.finish_reason) == (
        make_tokenizer().decode(unstopped[:end]),
        end + 1,
        "stop",
    )
    sampled = backend.generate(requests(PROMPTS[:1] * 20), Decoding(False, 4, temperature=1.0))
    assert len({answer.text for answer in sampled}) > 10


def test_a_stop_string_ends_the_answer_and_is_left_out():
    backend = make_backend()
    whole = backend.generate(requests(PROMPTS), Decoding(False, 20))
    assert {answer.finish_reason for answer in whole} == {"length"}
    stop = next(char for char in whole[0].text[3:] if char.isascii() and char.isalpha())
    stopped = backend.generate(requests(PROMPTS), Decoding(False, 20, stop=(stop,)))
    assert [answer.text for answer in stopped] == [answer.text.split(stop)[0] for answer in whole]
    assert stopped[0].finish_reason == "stop"


@pytest.mark.parametrize("lead", [" ", "output: "])
def test_constrained_answers_are_all_the_pairs_of_different_options(lead):
    options = ("car", "carpet", "ice cream", "café", "=1+1")
    decoding = Decoding(False, 40, temperature=50.0, stop=("\n",))
    answers = make_backend().generate(requests(["Pick:"] * 600, Choice(options, 2, lead)), decoding)
    assert {answer.text for answer in answers} == {f"{lead}{a}, {b}" for a, b in itertools.permutations(options, 2)}
    assert {answer.finish_reason for answer in answers} == {"stop"}


def test_a_greedy_constrained_answer_takes_the_likeliest_allowed_token_at_each_step():
    module, tokenizer, options = make_module(), make_tokenizer(), ("hat", "café", "river", "zebra", "ice cream")
    answers = make_backend().generate(requests(PROMPTS, Choice(options, 2, " ")), Decoding(False, 30))
    for prompt, answer in zip(PROMPTS, answers, strict=True):
        ids = tokenizer(prompt)["input_ids"]
        allowed = [tokenizer(f"{prompt} {a}, {b}")["input_ids"] for a, b in itertools.permutations(options, 2)]
        while len(allowed) > 1:
            logits = module(torch.tensor([ids])).logits[0, -1]
            ids = [*ids, max((whole[len(ids)] for whole in allowed), key=lambda token: logits[token].item())]
            allowed = [whole for whole in allowed if whole[: len(ids)] == ids]
        assert f"<s>{prompt}{answer.text}" == tokenizer.decode(allowed[0])


def test_sampled_answers_follow_the_plain_samplers_distribution_and_are_independent():
    module, n_trials = make_module(), 20_000
    prompt = make_tokenizer()("dog and")["input_ids"]

    def next_token(ids):
        logits = module(torch.tensor([ids])).logits[:, -1].detach() / 0.5
        probabilities = TopPLogitsWarper(0.8)(None, logits).softmax(-1)[0]
        return {int(token): float(probabilities[token]) for token in probabilities.nonzero()}

    exact = {(a, b): p * q for a, p in next_token(prompt).items() for b, q in next_token([*prompt, a]).items()}
    backend = make_backend(ends=())
    drawn = [tuple(ids) for ids in engine_ids(backend, ["dog and"] * n_trials, Decoding(False, 2, 0.5, 0.8))]
    counts = Counter(drawn)
    assert set(counts) <= set(exact)
    expected = np.array(list(exact.values()))
    assert stats.chisquare([counts[pair] for pair in exact], expected / expected.sum() * n_trials).pvalue > 0.01
    first = [pair[0] for pair in drawn]
    assert stats.chi2_contingency(stats.contingency.crosstab(first[::2], first[1::2]).count).pvalue > 0.01
    assert backend.n_forwarded < backend.n_generated / 50


def test_neighbouring_seeds_share_no_draws():
    draws = np.array([sampling.uniforms(np.arange(2000), step, attempt) for step in range(4) for attempt in (0, 1)])
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.01
    assert np.abs(np.corrcoef(np.vstack([draws[:, :-1], draws[:, 1:]])) - np.eye(16)).max() < 0.1


def test_running_out_of_memory_halves_the_batch(monkeypatch):
    prompts = [f"word {number}" for number in range(16)]
    backend, begin, sizes = make_backend(), TreeRunner.begin, []
    expected = engine_ids(backend, prompts)

    def begin_if_small(self, sequences, n_more_tokens):
        sizes.append(len(sequences))
        if len(sequences) > 4:
            raise torch.OutOfMemoryError
        return begin(self, sequences, n_more_tokens)

    monkeypatch.setattr(TreeRunner, "begin", begin_if_small)
    assert engine_ids(backend, prompts) == expected
    assert sizes == [16, 8, 4, 4, 4, 4]


def test_a_prompt_past_the_models_length_is_refused():
    with pytest.raises(SemlakeError, match="takes 1024"):
        make_backend().generate(requests([" dog" * 1020]), GREEDY)


def test_a_chat_prompt_has_one_bos_a_fixed_date_and_no_thinking():
    template = (
        "{{ bos_token }}{{ strftime_now('%Y') }}{{ messages[0].content }}"
        "{% if enable_thinking is not false %}<think>{% endif %}"
    )
    tokenizer = make_tokenizer(template)
    [ids] = encode_prompts(tokenizer, ["{{ x }}"], chat=True)
    assert ids.count(BOS) == 1
    assert tokenizer.decode(ids) == "<s>2025{{ x }}"


def test_missing_weights_are_refused_not_filled_in(tmp_path):
    config = save_model(tmp_path) / "config.json"
    config.write_text(config.read_text().replace('"num_hidden_layers": 2', '"num_hidden_layers": 3'))
    with pytest.raises(SemlakeError, match="lack 9 weights"):
        LocalBackend.load(ModelSpec(str(tmp_path)))

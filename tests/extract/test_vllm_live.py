"""One contract, held by vLLM's engine, vLLM's server and llama.cpp's server, against transformers.

On a CPU, vLLM needs GLOO_SOCKET_IFNAME=lo VLLM_CPU_KVCACHE_SPACE=1 VLLM_CPU_OMP_THREADS_BIND=nobind.
"""

import json
import os
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
import torch
from scipy.stats import chisquare

from semlake.extract.backends.grammar import choice_grammar
from semlake.extract.backends.http import HttpBackend
from semlake.extract.backends.hub import model_folder
from semlake.extract.backends.presentation import encode_prompts
from semlake.extract.backends.protocol import Answer, Choice, Decoding, ModelSpec, Needs, Request
from semlake.extract.backends.tokenizer import load_tokenizer
from semlake.extract.backends.vllm import ENVIRONMENT, VllmBackend
from semlake.lake.errors import SemlakeError
from support.servers import find_llama_server, llama_server, sentences, serve, write_gguf

pytestmark = pytest.mark.slow

MODEL = ModelSpec("HuggingFaceTB/SmolLM2-135M-Instruct")
SYSTEM = "Answer in few words."
NEEDS = Needs(chat=True, plain_text=True, sampling=True, constraint=True)
PROMPTS = [
    "cat",
    "antidisestablishmentarianism",
    "What is the capital of France?",
    "Say yes.",
    "Give five words that you associate with café.",
    "sea: wave, salt, ship\nbread: butter, oven, flour\ndog:",
    "one two one two one two",
    "Pick the 2 most related to rain: cloud, piano, wet, fork\noutput: ",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tokenizer):
    """The model, with a generation config that no back end may inherit, and "9" as a second end token."""
    folder = tmp_path_factory.mktemp("model")
    for file in model_folder(MODEL, weights=True).iterdir():
        if file.name == "config.json":
            ends = {"eos_token_id": tokenizer.convert_tokens_to_ids([tokenizer.eos_token, "9"])}
            (folder / file.name).write_text(json.dumps(json.loads(file.read_text()) | ends))
        elif file.name != "generation_config.json":
            (folder / file.name).symlink_to(file)
    config = {"do_sample": True, "top_k": 1, "repetition_penalty": 2.0, "min_p": 0.9, "eos_token_id": 2}
    (folder / "generation_config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture(scope="module")
def tokenizer():
    return load_tokenizer(MODEL)


@pytest.fixture(scope="module")
def model():
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(model_folder(MODEL, weights=True), dtype=torch.float32)


def children():
    import psutil

    processes = psutil.Process().children(recursive=True)
    return [process for process in processes if "resource_tracker" not in " ".join(process.cmdline())]


@contextmanager
def vllm_engine(folder):
    before = set(children())
    with closing(VllmBackend(ModelSpec(str(folder), system_prompt=SYSTEM), NEEDS)) as backend:
        started = set(children()) - before
        assert started
        yield backend
    assert [process for process in started if process.is_running() and process.status() != "zombie"] == []


@contextmanager
def vllm_server(folder):
    # `vllm serve` fails in a build whose package has another name, as the CPU build's has.
    command = [sys.executable, "-m", "vllm.entrypoints.openai.api_server", "--model", folder]
    command += ["--served-model-name", "smol", "--dtype", "float32", "--enforce-eager"]
    with serve(command) as url, connect(url) as backend:
        yield backend


@contextmanager
def llama_cpp(folder):
    gguf = write_gguf(folder, folder.parent / "model.gguf")
    with llama_server(gguf, "--top-k", 1, "--repeat-penalty", 2) as url, connect(url) as backend:
        yield backend
    gguf.unlink()


def connect(url):
    spec = ModelSpec("smol", system_prompt=SYSTEM, base_url=url, concurrency=4)
    return closing(HttpBackend(spec, NEEDS))


@pytest.fixture(scope="module", params=[llama_cpp, vllm_engine, vllm_server])
def backend(request, folder):
    with pytest.MonkeyPatch.context() as patch:
        if request.param is not llama_cpp:
            for name, value in ENVIRONMENT.items():
                patch.setenv(name, os.environ.get(name, value))
            pytest.importorskip("vllm")
        elif find_llama_server() is None:
            pytest.skip("llama-server is not installed")
        with request.param(folder) as backend:
            yield backend


@pytest.mark.parametrize("chat", [True, False])
def test_greedy_answers_equal_generate(backend, tokenizer, model, chat):
    expected = []
    for ids in encode_prompts(tokenizer, PROMPTS, chat=chat, system_prompt=SYSTEM):
        inputs = torch.tensor([ids])
        output = model.generate(inputs, attention_mask=torch.ones_like(inputs), max_new_tokens=12)
        new = output[0, len(ids) :].tolist()
        ended = new[-1] == tokenizer.eos_token_id
        text = tokenizer.decode(new[:-1] if ended else new)
        expected.append(Answer(text, len(new), "stop" if ended else "length"))
    assert not chat or {answer.finish_reason for answer in expected} == {"stop", "length"}
    assert backend.generate([Request(prompt, 1) for prompt in PROMPTS], Decoding(chat, 12)) == expected


def test_a_seed_repeats_and_seeds_differ(backend):
    requests = [Request("Some animals:", seed) for seed in (0, 1, 2**32 - 1, 2**63 - 2)]
    decoding = Decoding(False, 10, temperature=1.0)
    answers = backend.generate(requests, decoding)
    assert len(set(answers)) == len(requests)
    assert [backend.generate([request], decoding)[0] for request in requests] == answers


def test_samples_follow_temperature_and_then_top_p(backend, tokenizer, model):
    prompt, temperature, top_p, draws = "My favourite animal is the", 0.5, 0.8, 200
    with torch.no_grad():
        logits = model(torch.tensor([tokenizer.encode(prompt)])).logits[0, -1].double()
    shares, tokens = (logits / temperature).softmax(-1).sort(descending=True)
    kept = shares.cumsum(-1) - shares < top_p
    words = [tokenizer.decode(token) for token in tokens[kept]]
    requests = [Request(prompt, seed) for seed in range(draws)]
    counts = Counter(a.text for a in backend.generate(requests, Decoding(False, 1, temperature, top_p)))
    assert len(words) > 1
    assert set(counts) == set(words)
    expected = draws * shares[kept] / shares[kept].sum()
    assert chisquare([counts[word] for word in words], expected).pvalue > 0.001


@pytest.mark.parametrize("stop", ["5", " 5,", ", 5"])
def test_a_stop_string_ends_the_answer(backend, stop):
    request = Request("Count: 0, 1, 2, 3,", 1)
    (whole,) = backend.generate([request], Decoding(False, 12))
    (stopped,) = backend.generate([request], Decoding(False, 12, stop=("never", stop)))
    assert whole.finish_reason == "length"
    assert (stopped.text, stopped.finish_reason) == (whole.text[: whole.text.index(stop)], "stop")
    assert stopped.n_tokens < whole.n_tokens


@pytest.mark.parametrize(("chat", "lead"), [(True, "output: "), (True, " "), (False, " "), (False, "")])
def test_constrained_picks_are_different_options(backend, chat, lead):
    choices = [
        Choice(("cat", "cats"), 2, lead),
        Choice(("café", 'say "hi"', "back\\slash", "ice cream", "猫"), 3, lead),
        Choice(("=1+1", "<script>", "{{ x }}", "a|b"), 2, lead),
    ]
    requests = [Request("cat, cat, cat,", seed, choice) for choice in choices for seed in range(2)]
    answers = backend.generate(requests, Decoding(chat, 48, temperature=1.0))
    for request, answer in zip(requests, answers, strict=True):
        assert answer.text in sentences(choice_grammar(request.choice))
        assert answer.finish_reason == "stop"


def test_the_limit_can_cut_a_constrained_answer(backend):
    (answer,) = backend.generate([Request("Pick", 1, Choice(("a", "b"), 2, "output: "))], Decoding(True, 2))
    assert (answer.n_tokens, answer.finish_reason) == (2, "length")


def test_works_from_two_threads_after_progress_has_raised(backend):
    def give_up(count):
        raise KeyboardInterrupt

    requests = [Request(prompt, 1) for prompt in PROMPTS]
    decoding = Decoding(False, 4)
    expected = backend.generate(requests, decoding)
    with pytest.raises(KeyboardInterrupt):
        backend.generate([Request("Say yes.", 1), *requests], Decoding(True, 40), give_up)
    counts = []
    with ThreadPoolExecutor(2) as pool:
        halves = pool.map(lambda part: backend.generate(part, decoding, counts.append), [requests[:4], requests[4:]])
    assert [answer for half in halves for answer in half] == expected
    assert sum(counts) == len(requests)


def test_every_end_token_stops_the_engine(backend):
    if not isinstance(backend, VllmBackend):
        pytest.skip("a server knows its own end tokens")
    assert backend.generate([Request("Count: 4, 5, 6, 7,", 1)], Decoding(False, 12)) == [Answer(" 8, ", 5, "stop")]


def test_a_prompt_past_the_context_is_refused(backend):
    with pytest.raises(SemlakeError, match=r"tokens|context"):
        backend.generate([Request("word " * 9000, 1)], Decoding(False, 4))


def test_the_engine_samples_from_more_prompt_tokens_than_one_step_holds(backend):
    if not isinstance(backend, VllmBackend):
        pytest.skip("a server has its own scheduler")
    requests = [Request(f"{seed} " + "word " * 750, seed) for seed in range(12)]
    assert [answer.n_tokens for answer in backend.generate(requests, Decoding(False, 1, 1.0))] == [1] * 12

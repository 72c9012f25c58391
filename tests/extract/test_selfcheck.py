"""The self-check passes a sound path, and catches a broken one. `test_cuda.py` has the code that only CUDA takes."""

import numpy as np
import pytest
import torch

from semlake.extract.backends.local import attention, selfcheck, tree_attention, tuning
from semlake.extract.backends.local.backend import LocalBackend
from semlake.extract.backends.local.model import LocalModel
from semlake.extract.backends.local.plain import PlainRunner
from semlake.extract.backends.local.tree import TreeRunner
from semlake.extract.backends.local.tree_attention import Pass
from semlake.extract.backends.protocol import Decoding, Request
from support.models import make_backend, make_module, make_tokenizer
from support.outliers import errors_against_sdpa, with_outliers

PROMPTS = [
    f"Say what goes with the word {word}" for word in ("cat", "carpet and the dog", "antidisestablishmentarianism")
]


@pytest.fixture
def unfused(monkeypatch):
    """The CPU attends as Apple's MPS does."""
    monkeypatch.setattr(attention, "fused_kernel", lambda *_: None)


def generate(module):
    backend = LocalBackend(LocalModel(module, make_tokenizer(), "planted"), frozenset())
    backend.generate([Request(prompt, 0) for prompt in PROMPTS], Decoding(False, 4))
    return backend


def check(module, seed=0, length=40, **options):
    model, rng = LocalModel(module, make_tokenizer(), "planted"), np.random.default_rng(seed)
    with torch.inference_mode():
        model.runner([rng.integers(3, 300, length).tolist()], prefix_limit=20, n_more_tokens=4, **options)
    return model


def wrap(monkeypatch, owner, name, change):
    """`change` is called with the original function, and then its arguments."""
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments, **named: change(original, *arguments, **named))


def without_prefix(attend, self, *arguments):
    self.prefix = {}
    return attend(self, *arguments)


def one_position_late(forward, self, module, tokens, this_pass, *others, **named):
    this_pass.depths = this_pass.depths + (this_pass.cells is not None and bool(this_pass.prefix)) * 3
    return forward(self, module, tokens, this_pass, *others, **named)


def with_wrong_parents(advance, self, parents, tokens):
    return advance(self, np.zeros_like(parents), tokens)


def wrong_in_half_precision(norm, module, states):
    return norm(module, states) * (1.1 if states.dtype == torch.bfloat16 else 1)


BREAKAGES = {
    "no prefix": (Pass, "attend", without_prefix),
    "wrong positions": (TreeRunner, "_forward", one_position_late),
    "wrong parents": (TreeRunner, "advance", with_wrong_parents),
    "no window": (Pass, "_sight", lambda sight, self, _, *others: sight(self, None, *others)),
    "even merge": (tree_attention, "_merged", lambda _, first, second: (first.output + second.output) / 2),
    "rotation backwards": (tuning, "_rotate", lambda rotate, heads, cos, sin: rotate(heads, cos, -sin)),
    "norm in half precision": (tuning, "_rms_norm", wrong_in_half_precision),
}


@pytest.mark.parametrize("window", [6, 512])
@pytest.mark.parametrize("is_fused", [True, False])
def test_the_fast_path_is_as_close_to_float32_as_sdpa(is_fused, window, request):
    if not is_fused:
        request.getfixturevalue("unfused")
    assert max(errors_against_sdpa(window, "cpu")) < 1.1


@pytest.mark.parametrize("architecture", ["qwen2", "mixtral"])
@pytest.mark.parametrize("breakage", BREAKAGES)
def test_a_broken_path_is_caught_in_bfloat16_with_outliers(breakage, architecture, monkeypatch, caplog):
    wrap(monkeypatch, *BREAKAGES[breakage])
    assert check(with_outliers(torch.bfloat16, architecture, sliding_window=6)).paths.taken == {"plain"}
    assert "differ by" in caplog.text


def test_a_broken_plain_path_is_caught_with_outliers_too(monkeypatch):
    wrap(monkeypatch, TreeRunner, "advance", with_wrong_parents)
    wrap(monkeypatch, PlainRunner, "advance", with_wrong_parents)
    assert check(with_outliers(torch.bfloat16)).paths.taken == {"plain, uncached"}


@pytest.mark.parametrize("architecture", ["qwen2", "mixtral", "gemma2", "phi3"])
def test_outliers_alone_cost_no_model_the_fast_path(architecture):
    for seed in range(3):
        assert check(with_outliers(torch.bfloat16, architecture), seed, changes=True).paths.taken == {"fast"}


@pytest.mark.parametrize("can_widen", [True, False])
@pytest.mark.parametrize("architecture", ["mixtral", "qwen3_moe", "olmoe", "llama4_text"])
def test_a_routers_near_tie_is_no_fault(architecture, can_widen, monkeypatch):
    if not can_widen:
        monkeypatch.setattr(selfcheck.SelfCheck, "_widened", lambda *_: None)
    for seed in range(4):
        module = make_module(architecture, seed, initializer_range=0.1).bfloat16()
        for name, weight in module.named_parameters():
            if name.endswith((".gate.weight", ".router.weight")):
                weight.data = weight.data[:1] + weight.data / 100
        assert check(module, seed).paths.taken == {"fast"}


def test_a_router_that_cannot_be_fixed_is_judged_in_wider_numbers(monkeypatch):
    options = {"sliding_window": None, "initializer_range": 0.2, "num_local_experts": 8, "num_hidden_layers": 4}
    for seed in range(6):
        assert check(make_module("phimoe", seed, **options).bfloat16(), seed).paths.taken == {"fast"}
    wrap(monkeypatch, *BREAKAGES["no prefix"])
    assert check(make_module("phimoe", **options).bfloat16()).paths.taken == {"plain"}


def test_the_self_check_catches_scores_rounded_to_bfloat16(unfused, monkeypatch, caplog):
    assert generate(with_outliers(torch.bfloat16)).how_it_ran["path"] == "fast"
    monkeypatch.setattr(attention, "_scores", lambda query, key: (query @ key.mT).float())
    assert generate(with_outliers(torch.bfloat16)).how_it_ran["path"] == "plain"
    assert "planted takes the plain path" in caplog.text and "differ by" in caplog.text


def test_a_check_reads_the_long_prompt_twice_and_an_intervention_adds_little():
    module, counts = make_module(), []
    module.model.embed_tokens.register_forward_hook(lambda _, ids, __: counts.append(ids[0].numel()))
    model = check(module, length=400)
    assert sum(counts) < 2 * 452 + 80
    counts.clear()
    with torch.inference_mode():
        model.runner([[5] * 400], prefix_limit=0, changes=True)
    assert 0 < sum(counts) < 120


def test_a_window_that_short_prompts_cannot_show_is_found_when_a_long_one_comes(monkeypatch):
    monkeypatch.setattr(Pass, "_sight", lambda self, _, *others, sight=Pass._sight: sight(self, None, *others))
    backend, module = make_backend("mistral", sliding_window=64), make_module("mistral", sliding_window=64)
    backend.generate([Request("dog", 0)], Decoding(False, 2))
    assert backend.model.paths.taken == {"fast"}
    ids = make_tokenizer()(" dog cat hat" * 50)["input_ids"]
    with torch.inference_mode():
        found = backend.model.runner([ids], prefix_limit=100).begin([ids], 0)
        torch.testing.assert_close(found, module(torch.tensor([ids])).logits[:, -1], atol=2e-4, rtol=0)
    assert backend.model.paths.taken == {"fast", "plain"}


@pytest.mark.parametrize(
    ("architecture", "options", "reason"),
    [
        ("gpt_oss", {}, "also takes `s_aux`"),
        ("phimoe", {}, "sliding_window of 9 tokens"),
        ("llama4_text", {"attention_chunk_size": 16}, "attention_chunk_size of 16 tokens"),
        ("lfm2", {}, "not each of its blocks has one plain attention"),
    ],
)
def test_what_a_config_changes_about_attention_is_named(architecture, options, reason, caplog):
    assert generate(make_module(architecture, **options)).how_it_ran["path"] == "plain"
    assert reason in caplog.text


def test_a_cache_that_transformers_itself_gets_wrong_is_not_used():
    """RWKV's mixes the rows of a batch."""
    module, backend = make_module("rwkv"), make_backend("rwkv")
    ids = [make_tokenizer()(prompt)["input_ids"] for prompt in (" dog", " cat")]
    found, _ = backend.generate_ids(ids, [Request("a", 0), Request("b", 0)], Decoding(False, 5))
    for prompt, answer in zip(ids, found, strict=True):
        assert module(torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1].argmax(-1).tolist() == answer

"""The self-check, and the code that CUDA takes, with only its kernels replaced."""

import copy
from contextvars import ContextVar

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from semlake.extract.backends.local import attention, selfcheck, tree_attention
from semlake.extract.backends.local.backend import LocalBackend
from semlake.extract.backends.local.model import LocalModel
from semlake.extract.backends.local.tree_attention import Pass, Store
from semlake.extract.backends.protocol import Decoding, Request
from support.models import make_backend, make_module, make_tokenizer
from support.outliers import plant_outliers

PROMPTS = [
    f"Say what goes with the word {word}" for word in ("cat", "carpet and the dog", "antidisestablishmentarianism")
]
aten = torch.ops.aten


def kernel_for_cpu(operator, calls):
    """Exact attention, in the shapes that torch declares for `operator` and under the rules of its CUDA kernel."""

    def attend(query, key, value, bias, causal, scale, arguments):
        calls.append((operator, query.shape[2], bias is not None))
        assert query.dtype == key.dtype == value.dtype and query.stride(-1) == key.stride(-1) == value.stride(-1) == 1
        on_meta = [each.to("meta") if torch.is_tensor(each) else each for each in arguments]
        shaped = operator(*on_meta)
        key, value = (each.float().repeat_interleave(query.shape[1] // each.shape[1], 1) for each in (key, value))
        scores = query.float() @ key.mT * scale + (0 if bias is None else bias.float())
        scores = scores.masked_fill(torch.ones(scores.shape[2:], dtype=bool).triu(1) & causal, -torch.inf)
        found = [torch.zeros(each.shape, dtype=each.dtype) if torch.is_tensor(each) else each for each in shaped]
        found[0].copy_(scores.softmax(-1).to(query.dtype).float() @ value)
        found[1].fill_(torch.inf)[..., : query.shape[2]] = scores.logsumexp(-1)
        return tuple(found)

    def flash(query, key, value, dropout_p=0.0, is_causal=False, return_debug_mask=False, *, scale=None):
        if query.dtype == torch.float32:
            raise RuntimeError("FlashAttention only support fp16 and bf16 data type")
        return attend(query, key, value, None, is_causal, scale, (query, key, value))

    def efficient(query, key, value, bias, compute_log_sumexp, dropout_p=0.0, is_causal=False, *, scale=None):
        assert query.shape[1] == key.shape[1]
        if bias is not None:
            assert bias.shape == (*query.shape[:3], key.shape[2]) and bias.dtype == query.dtype
            assert bias.stride(-1) == 1 and not any(stride % 8 for stride in bias.stride()[:-1])
        return attend(query, key, value, bias, is_causal, scale, (query, key, value, None, compute_log_sumexp))

    return flash if operator is aten._scaled_dot_product_flash_attention else efficient


@pytest.fixture
def device(request, monkeypatch):
    """The CPU takes the attention code of the named device. Gives the calls of CUDA's kernels."""
    calls, library = [], torch.library.Library("aten", "IMPL")
    for operator in (aten._scaled_dot_product_flash_attention, aten._scaled_dot_product_efficient_attention):
        library.impl(operator.default, kernel_for_cpu(operator, calls), "CPU")
    monkeypatch.setitem(attention.KERNELS, "cpu", attention.KERNELS.get(request.param, []))
    attention.fused_kernel.cache_clear()
    yield calls
    attention.fused_kernel.cache_clear()
    library._destroy()


def with_outliers(dtype, **options):
    module = make_module("qwen2", hidden_size=128, head_dim=32, initializer_range=0.1, **options)
    plant_outliers(module)
    module.set_attn_implementation("sdpa")
    return module.to(torch.bfloat16).to(dtype)


def generate(module):
    backend = LocalBackend(LocalModel(module, make_tokenizer(), "planted"), frozenset())
    backend.generate([Request(prompt, 0) for prompt in PROMPTS], Decoding(False, 4))
    return backend


@pytest.mark.parametrize("window", [6, 512])
@pytest.mark.parametrize("device", ["cuda", "mps", "cpu"], indirect=True)
@torch.inference_mode()
def test_each_devices_code_is_as_close_to_float32_as_sdpa(device, window):
    half, full = (with_outliers(dtype, sliding_window=window) for dtype in (torch.bfloat16, torch.float32))
    full.model.rotary_emb = copy.deepcopy(half.model.rotary_emb)
    rng = np.random.default_rng(0)
    shared, steps = rng.integers(3, 300, 40).tolist(), rng.integers(3, 300, (4, 48))
    prompts = [shared + rng.integers(3, 300, rng.integers(2, 12)).tolist() for _ in range(48)]

    def plain(module):
        wholes = (torch.tensor([prompt + more]) for prompt, more in zip(prompts, steps.T.tolist(), strict=True))
        return torch.stack([module(ids).logits[0, -5:].float() for ids in wholes], dim=1)

    exact, sdpa = plain(full), plain(half)
    model = LocalModel(half, make_tokenizer(), "planted")
    runner = model.runner(prompts, prefix_limit=40, n_more_tokens=4)
    ours = torch.stack([runner.begin(prompts, steps.size), *(runner.advance(np.arange(48), step) for step in steps)])
    assert model.paths.taken == {"fast"}
    ratios = (ours - exact).norm(dim=-1).mean(1) / (sdpa - exact).norm(dim=-1).mean(1)
    assert ratios.max() < 1.1, ratios


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_on_cuda_every_attention_is_fused_in_decode_steps_too(device, dtype, monkeypatch):
    backend = generate(with_outliers(dtype))
    monkeypatch.setattr(attention, "attend_unfused", lambda *_: pytest.fail("an attention was not fused"))
    device.clear()
    backend.generate([Request(prompt, 0) for prompt in PROMPTS], Decoding(False, 4))
    assert backend.how_it_ran["path"] == "fast"
    assert (aten._scaled_dot_product_efficient_attention, 2, True) in device


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_the_self_check_catches_scores_rounded_to_bfloat16_in_decode_steps(device, monkeypatch, caplog):
    def as_released(query, key, value, scale, *, bias=None, **options):
        is_step = bias is not None and bias.shape[2] == 1
        return (attention.attend_unfused if is_step else attention.attend)(
            query, key, value, scale, bias=bias, **options
        )

    assert generate(with_outliers(torch.bfloat16)).how_it_ran["path"] == "fast"
    monkeypatch.setattr(selfcheck, "attending", attending := ContextVar("attending", default=as_released))
    monkeypatch.setattr(tree_attention, "attending", attending)
    monkeypatch.setattr(attention, "_scores", lambda query, key: (query @ key.mT).float())
    assert generate(with_outliers(torch.bfloat16)).how_it_ran["path"] == "plain"
    assert "planted takes the plain path" in caplog.text and "differ by" in caplog.text


def test_a_window_that_short_prompts_cannot_show_is_found_when_a_long_one_comes(monkeypatch):
    monkeypatch.setattr(Pass, "_sight", lambda self, _, device, sight=Pass._sight: sight(self, None, device))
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


@pytest.mark.parametrize("is_step", [False, True])
def test_a_pass_follows_its_blocks_from_one_device_to_the_next(is_step):
    """Fake tensors have devices and shapes, and refuse to mix devices as real ones do."""
    with FakeTensorMode():
        paths, places = torch.zeros(3, 2, dtype=torch.int64, device="meta"), torch.arange(3, device="meta")
        this_pass = Pass({}, 4, Store(9), places, paths, None if is_step else places)
        for layer, name in enumerate(["meta", "cpu"]):
            query, key = (torch.zeros(3, heads, 8, device=name) for heads in (4, 2))
            this_pass.prefix[layer] = (torch.zeros(1, 2, 4, 8, device=name),) * 2
            assert this_pass.attend(query, key, key, 1.0, 3, 5.0).device == query.device

"""Loading on two pretend GPUs. They stay for the rest of a process, so `test_models.py` starts one for these."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from transformers.integrations import hub_kernels

from semlake import SemlakeError
from semlake.extract.backends.local import devices, loading
from semlake.extract.backends.local.backend import LocalBackend
from semlake.extract.backends.protocol import ModelSpec, Scoring
from support import fake_cuda
from support.models import change_config, make_module, save_fp8, save_lora, save_model

BOTH = {torch.device("cuda", 0), torch.device("cuda", 1)}
slow = partial(pytest.param, marks=pytest.mark.slow)


@pytest.fixture(scope="module")
def installed():
    make_module()  # transformers should not see a GPU while it is imported
    return fake_cuda.install(n_gpus=2)


@pytest.fixture(autouse=True)
def gpu(installed, monkeypatch):
    asked = []
    for name in ("get_kernel_hub", "kernelize"):
        monkeypatch.setattr(hub_kernels, name, lambda *arguments, **_: asked.append(arguments), raising=False)
    devices.release_memory()
    installed.memory = 10**9
    yield installed
    assert not asked


def scores(backend):
    return backend.score(["a dog and a", "a cow"], [["cat", "carpet"]] * 2, Scoring())


def places(module):
    return {each.device for each in module.parameters()}


def deep(folder, **options):
    return ModelSpec(str(save_model(folder, num_hidden_layers=12)), **options)


@pytest.mark.parametrize("architecture", ["qwen3_moe", slow("llama"), slow("gemma4_text"), slow("mamba")])
def test_no_kernel_is_fetched_though_the_config_names_one(tmp_path, architecture):
    spec = ModelSpec(str(save_model(tmp_path, architecture)))
    expected = scores(LocalBackend.load(replace(spec, device="cpu")))
    change_config(tmp_path, attn_implementation="kernels-community/flash-attn2", experts_implementation="sonicmoe")
    backend = LocalBackend.load(spec)
    np.testing.assert_allclose(scores(backend), expected, atol=1e-3)
    assert backend.how_it_ran["device"] == "cuda"


@pytest.mark.parametrize(("architecture", "block"), [("llama", 24), slow("qwen3_moe", 16), slow("llama", None)])
def test_fp8_weights_stay_packed_only_where_room_is_short_and_score_alike(tmp_path, monkeypatch, architecture, block):
    save_fp8(tmp_path, architecture, block)
    spec = ModelSpec(str(tmp_path))
    expected = scores(LocalBackend.load(replace(spec, device="cpu")))
    for share, is_packed in ((0.5, False), (0, True)):
        monkeypatch.setattr(loading, "UNPACKED_UP_TO_SHARE", share)
        backend = LocalBackend.load(spec)
        weights = list(backend.model.module.parameters())
        assert any(each.dtype == torch.float8_e4m3fn for each in weights) == is_packed
        assert loading.loaded_bytes(spec) == pytest.approx(sum(each.nbytes for each in weights), rel=0.01)
        np.testing.assert_allclose(scores(backend), expected, atol=1e-3)
        assert backend.how_it_ran["path"] == "fast"


@pytest.mark.parametrize("kind", ["trained", slow("untrained"), slow("adapted"), slow("fp8")])
def test_a_model_that_no_one_gpu_holds_is_spread_and_gives_the_same_scores(tmp_path, gpu, kind):
    spec = deep(tmp_path, random_seed=1 if kind == "untrained" else None)
    if kind == "adapted":
        save_lora(tmp_path, make_module(num_hidden_layers=12), [f"model.layers.{n}.mlp.up_proj" for n in (0, 11)])
    elif kind == "fp8":
        save_fp8(tmp_path, num_hidden_layers=12)
    expected = scores(LocalBackend.load(replace(spec, device="cpu")))
    gpu.memory = 1  # so that FP8 weights are counted packed
    gpu.memory = loading.loaded_bytes(spec)
    backend = LocalBackend.load(spec)
    gpu.memory = 10**9
    assert backend.model.devices == BOTH
    np.testing.assert_allclose(scores(backend), expected, atol=2e-3)


def test_a_gpu_that_other_work_fills_is_passed_over_or_named_as_the_cause(tmp_path, gpu):
    spec = deep(tmp_path)
    gpu.used[0] += gpu.memory
    try:
        assert places(loading.load_module(spec)) == {torch.device("cuda", 1)}
        with pytest.raises(SemlakeError, match=r"since other work takes 1\.0 GB"):
            loading.load_module(replace(spec, device="cuda:0"))
    finally:
        gpu.used[0] -= gpu.memory


@pytest.mark.parametrize("random_seed", [None, slow(1)])
def test_running_out_of_memory_while_loading_spreads_the_model_or_says_so(tmp_path, gpu, monkeypatch, random_seed):
    spec = deep(tmp_path, random_seed=random_seed)
    size = loading.loaded_bytes(spec)
    monkeypatch.setattr(devices, "free_bytes", lambda _: 2 * size)  # another program takes it a moment later
    gpu.memory = size * 9 // 10
    assert places(loading.load_module(spec)) == BOTH
    devices.release_memory()
    gpu.memory = size // 4
    with pytest.raises(SemlakeError, match="ran out of memory while its weights were loaded"):
        loading.load_module(spec)
    assert not any(gpu.used.values())


@pytest.mark.parametrize(("saved", "warns"), [("bfloat16", True), ("float16", False), ("float32", False)])
def test_float32_is_warned_of_only_where_auto_would_differ(tmp_path, caplog, saved, warns):
    change_config(save_model(tmp_path), dtype=saved)
    with caplog.at_level(logging.WARNING):
        loading.load_module(ModelSpec(str(tmp_path)))
    assert ('dtype = "auto"' in caplog.text) == warns

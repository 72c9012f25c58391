"""Adapters, against weights that are merged by hand, and against peft's own pass."""

import json
import shutil

import huggingface_hub
import numpy as np
import peft
import pytest
import torch
from safetensors.torch import load_file, save_file

from semlake import SemlakeError
from semlake.extract.backends import adapters
from semlake.extract.backends.local.model import LocalModel
from semlake.extract.backends.protocol import ModelSpec
from semlake.extract.states.pooling import Span, pool_states
from support.models import change_config, make_module, save_lora, save_model, save_todays

IDS = [0, 17, 230, 45, 99, 310]
LLAMA = ["model.layers.0.self_attn.q_proj", "model.layers.1.mlp.down_proj"]


def states(spec):
    model = LocalModel.load(spec)
    found = pool_states(model, [Span(IDS, range(1, 6), 0)], 5, [0, 1, 2], per_token=True)
    assert model.paths.taken == {"fast" if model.is_causal else "plain"}
    return found


@torch.no_grad()
def plain_states(module):
    return torch.stack(module(input_ids=torch.tensor([IDS]), output_hidden_states=True).hidden_states, 2)[0, 1:].numpy()


def tuned(folder, **options):
    return ModelSpec(str(folder / "base"), adapter=str(folder / "lora"), **options)


@pytest.mark.parametrize(
    ("architecture", "targets", "replaced"),
    [
        ("llama", LLAMA, []),
        ("llama", LLAMA, ["model.embed_tokens", "model.norm"]),
        ("gpt2", ["transformer.h.0.attn.c_attn", "transformer.h.1.attn.c_proj"], []),
        ("bert", ["encoder.layer.0.attention.self.value"], []),
    ],
)
def test_states_equal_those_of_weights_merged_by_hand(tmp_path, architecture, targets, replaced):
    module = make_module(architecture)
    save_model(tmp_path / "base", architecture)
    before = plain_states(module)
    save_lora(tmp_path / "lora", module, targets, replaced)
    np.testing.assert_allclose(states(tuned(tmp_path)), plain_states(module), atol=2e-4)
    assert np.abs(plain_states(module) - before).max() > 0.1
    assert not any("lora" in name for name, _ in LocalModel.load(tuned(tmp_path)).module.named_modules())


@pytest.mark.parametrize("is_named_too", [False, True])
def test_an_adapter_beside_the_weights_is_applied_once(tmp_path, is_named_too):
    save_lora(save_model(tmp_path), module := make_module(), LLAMA)
    spec = ModelSpec(str(tmp_path), adapter=str(tmp_path) if is_named_too else None)
    assert adapters.has_adapter(spec)
    np.testing.assert_allclose(states(spec), plain_states(module), atol=2e-4)
    change_config(tmp_path, num_hidden_layers=3)
    with pytest.raises(SemlakeError, match="lack 9 weights"):
        LocalModel.load(spec)


@pytest.mark.parametrize(
    ("architecture", "config"),
    [
        ("llama", peft.LoraConfig(target_modules="all-linear", use_dora=True, use_rslora=True, lora_dropout=0.5)),
        ("llama", peft.LoraConfig(target_modules=["q_proj"], trainable_token_indices=[17])),
        ("gemma2", peft.LoraConfig(target_modules=["lm_head", "v_proj"])),
        ("gemma2", peft.LoraConfig(target_modules=["embed_tokens"])),
        ("gemma2", peft.LoraConfig(target_modules=["v_proj"], modules_to_save=["embed_tokens"])),
        ("gemma2", peft.LoraConfig(target_modules=["v_proj"], modules_to_save=["lm_head"])),
        ("qwen3_moe", peft.LoraConfig(target_modules=[], target_parameters=["experts.down_proj"])),
        ("llama", peft.AdaLoraConfig(target_modules=["v_proj"], total_step=1)),
        ("llama", peft.IA3Config()),
        ("llama", peft.LoHaConfig(target_modules=["v_proj"])),
        ("llama", peft.LoKrConfig(target_modules=["v_proj"])),
        ("llama", peft.OFTConfig(target_modules=["o_proj"], oft_block_size=4)),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_what_peft_saves_gives_the_logits_that_peft_gave(tmp_path, architecture, config):
    save_model(tmp_path / "base", architecture)
    trained, ids = peft.get_peft_model(make_module(architecture), config).eval(), torch.tensor([IDS])
    for weight in (each for each in trained.parameters() if each.requires_grad):
        weight.data += 0.2 * torch.randn_like(weight)
    trained.save_pretrained(tmp_path / "lora", save_embedding_layers=False)
    module = LocalModel.load(tuned(tmp_path)).module
    module.set_attn_implementation("eager")
    with torch.no_grad():
        torch.testing.assert_close(module(ids).logits, trained(ids).logits, atol=1e-3, rtol=0)
        assert (make_module(architecture)(ids).logits - trained(ids).logits).abs().max() > 0.02


def test_an_adapter_of_the_whole_model_fits_where_only_the_text_side_would_be_loaded(tmp_path):
    module = save_todays(tmp_path / "base", "qwen3_5")
    save_lora(tmp_path / "lora", module, ["model.language_model.layers.0.mlp.up_proj"])
    np.testing.assert_allclose(plain_states(LocalModel.load(tuned(tmp_path)).module), plain_states(module), atol=2e-4)


def test_an_adapter_that_was_trained_without_the_output_head_fits(tmp_path):
    save_model(tmp_path / "base")
    save_lora(tmp_path / "lora", (module := make_module()).model, ["layers.0.mlp.up_proj"])
    np.testing.assert_allclose(states(tuned(tmp_path)), plain_states(module), atol=2e-4)


def test_half_precision_keeps_a_change_that_is_too_small_for_the_weights_to_hold(tmp_path):
    """Every weight is 1 and gains 0.001, which bfloat16 rounds away. The inputs cancel the 1s but not the gains."""
    module = make_module()
    module.get_submodule(LLAMA[0]).weight.data.fill_(1)
    module.save_pretrained(save_model(tmp_path / "base"))
    save_lora(tmp_path / "lora", module, LLAMA[:1])
    signs, name = torch.tensor([1.0, -1.0]).repeat(16), f"base_model.model.{LLAMA[0]}.lora_"
    weights = {f"{name}A.weight": signs.repeat(4, 1), f"{name}B.weight": torch.full((32, 4), 0.001 / 8)}
    save_file(weights, tmp_path / "lora" / adapters.ADAPTER_FILES[0])
    layer = LocalModel.load(spec := tuned(tmp_path, dtype="bfloat16")).module.get_submodule(LLAMA[0])
    assert layer(signs.bfloat16()).tolist() == pytest.approx([0.032] * 32, rel=0.01)
    assert np.isfinite(states(spec)).all()


def test_an_untrained_twin_ignores_adapters(tmp_path):
    expected = states(twin := ModelSpec(str(save_model(tmp_path / "base")), random_seed=3))
    for folder in ("lora", "base"):
        save_lora(tmp_path / folder, make_module(), LLAMA)
    assert not adapters.has_adapter(twin)
    np.testing.assert_array_equal(states(tuned(tmp_path, random_seed=3)), expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"r": 2}, "size mismatch"),
        ({"target_modules": ["c_attn"]}, "does not fit.*c_attn"),
        ({"target_modules": LLAMA[:1]}, "no place for 2 of its weights, such as model.layers.1.mlp.down_proj"),
        ({"target_modules": [*LLAMA, "up_proj"]}, "lacks 4 weights"),
        ({"modules_to_save": ["lm_head"]}, "lacks.*lm_head"),
        ({"peft_type": "PROMPT_TUNING"}, "of the kind PROMPT_TUNING"),
        ({"alora_invocation_tokens": [5]}, "only after certain tokens"),
        ({"layer_replication": [[0, 2], [1, 2]]}, "adds blocks"),
    ],
)
def test_an_adapter_that_does_not_fit_is_refused_without_the_models_weights(tmp_path, changes, message):
    (save_model(tmp_path / "base") / "model.safetensors").unlink()
    save_lora(tmp_path / "lora", make_module(), LLAMA)
    adapters.check_adapter(tuned(tmp_path))
    change_config(tmp_path / "lora", adapters.CONFIG, **changes)
    with pytest.raises(SemlakeError, match=message):
        adapters.check_adapter(tuned(tmp_path))


def test_a_bare_adapter_half_an_adapter_and_a_second_one_are_refused(tmp_path):
    for folder in (tmp_path / "lora", save_model(tmp_path / "base")):
        save_lora(folder, make_module(), LLAMA)
    adapters.refuse_bare_adapter(str(tmp_path / "base"))
    with pytest.raises(SemlakeError, match=r'\{ id = "lab/base", adapter = ".*lora" \}'):
        adapters.refuse_bare_adapter(str(tmp_path / "lora"))
    with pytest.raises(SemlakeError, match="holds an adapter of its own"):
        adapters.check_adapter(tuned(tmp_path))
    (tmp_path / "lora" / adapters.ADAPTER_FILES[0]).unlink()
    with pytest.raises(SemlakeError, match="holds no whole adapter"):
        adapters.resolve_adapter(str(tmp_path / "lora"))


def test_a_folders_digest_follows_the_adapters_weights_and_settings_only(tmp_path):
    save_lora(tmp_path, make_module(), LLAMA)
    digests = [adapters.resolve_adapter(str(tmp_path))]
    (tmp_path / "trainer_state.json").write_text(json.dumps({"step": 1}))
    assert adapters.resolve_adapter(str(tmp_path)) == digests[0] and digests[0].startswith("folder-")
    change_config(tmp_path, adapters.CONFIG, lora_alpha=1)
    digests.append(adapters.resolve_adapter(str(tmp_path)))
    path = tmp_path / adapters.ADAPTER_FILES[0]
    save_file({name: 2 * each for name, each in load_file(path).items()}, path)
    assert len({*digests, adapters.resolve_adapter(str(tmp_path))}) == 3


def test_an_adapter_from_the_hubs_cache_needs_no_network(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    repository, commit = tmp_path / "models--lab--lora", "a" * 40
    save_lora(tmp_path / "lora", module := make_module(), LLAMA)
    snapshot = shutil.copytree(tmp_path / "lora", repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    (lacking := repository / ".no_exist" / commit).mkdir(parents=True)
    for name in adapters.TOKENIZER_FILES:
        (lacking / name).touch()
    assert adapters.resolve_adapter("lab/lora") == commit
    spec = ModelSpec(str(save_model(tmp_path / "base")), adapter="lab/lora", adapter_commit=commit)
    assert adapters._files_of(spec)[0].parent == snapshot
    np.testing.assert_allclose(states(spec), plain_states(module), atol=2e-4)
    with pytest.raises(SemlakeError, match="Cannot get the adapter lab/other"):
        adapters.resolve_adapter("lab/other")

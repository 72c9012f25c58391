"""Tiny random models with a real byte-level tokenizer, built from their configs."""

import copy
import json
from functools import cache

import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    PreTrainedTokenizerFast,
)

from semlake.extract.backends.local.backend import LocalBackend
from semlake.extract.backends.local.model import LocalModel

WORDS = (
    "dog cat horse cow apple bread cheese milk car carpet train boat hammer saw nail drill "
    "shirt coat hat shoe river lake hill forest"
).split()
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:\n{% endif %}"
)
BOS, EOS, OTHER_END = 0, 1, 2
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 1024,
    "initializer_range": 0.3,
    "bos_token_id": BOS,
    "eos_token_id": EOS,
    "pad_token_id": None,
}
GROUPED = {"num_key_value_heads": 2, "head_dim": 8}
# The windows are shorter than the prompts, so that they matter.
LAYERED = {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}
GEMMA4 = {
    **GROUPED,
    **LAYERED,
    "global_head_dim": 16,
    "vocab_size_per_layer_input": 400,
    "hidden_size_per_layer_input": 8,
}
OPTIONS = {
    "gemma4_text": GEMMA4,
    "mistral": {**GROUPED, "sliding_window": 9},
    "gemma2": {**GROUPED, **LAYERED, "attn_logit_softcapping": 0.5, "final_logit_softcapping": 9.0},
    "gemma3_text": {**GROUPED, **LAYERED},
    "qwen2": {**GROUPED, **LAYERED, "use_sliding_window": True},
    "phi3": {"num_key_value_heads": 2, "sliding_window": 11},
    "mixtral": {**GROUPED, "num_local_experts": 3},
    "qwen3_moe": {**GROUPED, "num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "olmoe": {"num_key_value_heads": 2, "num_experts": 3, "num_experts_per_tok": 2},
    "gpt_oss": {**GROUPED, **LAYERED, "num_local_experts": 3, "num_experts_per_tok": 2},
    "phimoe": {"num_key_value_heads": 2, "num_local_experts": 3, "sliding_window": 9},
    "llama4_text": {**GROUPED, "num_local_experts": 2, "intermediate_size_mlp": 32},
    "gemma3n_text": {
        **GROUPED,
        **LAYERED,
        "vocab_size_per_layer_input": 400,
        "hidden_size_per_layer_input": 8,
        "num_kv_shared_layers": 0,
        "activation_sparsity_pattern": [0.0, 0.0],
        "laurel_rank": 4,
    },
    "lfm2": {**GROUPED, "layer_types": ["conv", "full_attention"]},
    "mamba": {"state_size": 4, "num_attention_heads": ...},
    "rwkv": {"attention_hidden_size": 32, "num_attention_heads": ...},
    **{name: {**GROUPED, **LAYERED} for name in ("olmo3", "cohere2")},
    **{name: {} for name in ("gpt2", "gpt_neox", "bloom", "bert", "opt")},
}
FAST = """gemma gemma2 gemma3_text gpt2 gpt_neox granite llama mistral mixtral olmo olmo2 olmo3 olmoe phi phi3 qwen2
    qwen3 qwen3_moe smollm3 ministral3 cohere2 glm4 starcoder2 opt llama4_text gemma4_text""".split()
PLAIN = {"bloom": "plain", "gpt_oss": "plain", "phimoe": "plain", "lfm2": "plain", "mamba": "plain"}

SHARED = {**GEMMA4, "num_hidden_layers": 6, "num_kv_shared_layers": 2, "layer_types": LAYERED["layer_types"] * 3}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
AXES = {**GROUPED, "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}}
HYBRID = {
    **GROUPED,
    "rope_parameters": {**AXES["rope_parameters"], "partial_rotary_factor": 1.0},
    "layer_types": ["linear_attention", "full_attention"],
    **{f"linear_{name}": 4 for name in ("key_head_dim", "value_head_dim", "num_key_heads", "num_value_heads")},
}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
QWEN_VISION = {"hidden_size": 16, "intermediate_size": 16, "depth": 2, "num_heads": 2, "out_hidden_size": 32}
PATCHES = {**VISION, "image_size": 32, "patch_size": 2}
# Each has its model type, the settings of its text side, and those of its side for images if it has one.
TODAYS = {
    "gemma4_shared": ("gemma4_text", SHARED, None),
    "gemma4_moe": (
        "gemma4_text",
        {
            **GEMMA4,
            "enable_moe_block": True,
            "num_experts": 4,
            "top_k_experts": 2,
            "moe_intermediate_size": 16,
            "attention_k_eq_v": True,
            "num_global_key_value_heads": 1,
            "hidden_size_per_layer_input": 0,
        },
        None,
    ),
    "gemma4": (
        "gemma4",
        {**SHARED, "pad_token_id": OTHER_END},
        {**VISION, "num_key_value_heads": 2, "head_dim": 8, "position_embedding_size": 8},
    ),
    "gemma3": ("gemma3", OPTIONS["gemma3_text"], PATCHES),
    "qwen2_5_vl": ("qwen2_5_vl", AXES, QWEN_VISION),
    "qwen3_vl": ("qwen3_vl", AXES, {**QWEN_VISION, "deepstack_visual_indexes": [0]}),
    "qwen3_vl_moe": ("qwen3_vl_moe", {**AXES, **EXPERTS}, {**QWEN_VISION, "deepstack_visual_indexes": [0]}),
    "qwen3_5": ("qwen3_5", HYBRID, QWEN_VISION),
    "qwen3_5_moe": ("qwen3_5_moe", {**HYBRID, **EXPERTS, "shared_expert_intermediate_size": 16}, QWEN_VISION),
    "mistral3": ("mistral3", {"model_type": "mistral", **GROUPED}, {"model_type": "pixtral", **VISION}),
    "llava": ("llava", {"model_type": "llama", **GROUPED}, {"model_type": "clip_vision_model", **PATCHES}),
    "llama4": (
        "llama4",
        OPTIONS["llama4_text"],
        {**PATCHES, "vision_output_dim": 16, "projector_input_dim": 16, "projector_output_dim": 16},
    ),
    "qwen2_moe": ("qwen2_moe", {**GROUPED, **EXPERTS, "shared_expert_intermediate_size": 16}, None),
    "glm4_moe": (
        "glm4_moe",
        {**GROUPED, "n_routed_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
        None,
    ),
    "deepseek_v3": (
        "deepseek_v3",
        {
            **{
                "n_routed_experts": 4,
                "num_experts_per_tok": 2,
                "moe_intermediate_size": 16,
                "first_k_dense_replace": 1,
            },
            **{"n_group": 1, "topk_group": 1, "num_key_value_heads": 4, "kv_lora_rank": 8, "q_lora_rank": 8},
            **{"qk_rope_head_dim": 4, "qk_nope_head_dim": 8, "v_head_dim": 8},
        },
        None,
    ),
}


@cache
def _trained():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=400,
        special_tokens=["<s>", "</s>", "<end>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    corpus = [
        " " + " ".join(word for word in WORDS if word != "carpet"),
        "output: the word meaning art start",
    ]
    tokenizer.train_from_iterator(corpus, trainer)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", BOS)])
    return tokenizer.to_str()


def make_tokenizer(chat_template=CHAT_TEMPLATE):
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_trained()),
        bos_token="<s>",
        eos_token="</s>",
        chat_template=chat_template,
    )


def make_module(architecture="llama", seed=0, **options):
    torch.manual_seed(seed)
    settings = {**SIZES, "vocab_size": len(make_tokenizer()), **OPTIONS.get(architecture, GROUPED), **options}
    settings = {name: value for name, value in settings.items() if value is not ...}
    loader = AutoModel if architecture == "bert" else AutoModelForCausalLM
    return loader.from_config(AutoConfig.for_model(architecture, **settings), attn_implementation="eager").eval()


def make_backend(architecture="llama", batch_size=None, ends=(EOS,), **options):
    model = LocalModel(make_module(architecture, **options), make_tokenizer(), architecture, batch_size)
    return LocalBackend(model, frozenset(ends))


def save_model(folder, architecture="llama", seed=0, **options):
    make_module(architecture, seed, **options).save_pretrained(folder)
    make_tokenizer().save_pretrained(folder)
    return folder


def save_todays(folder, name):
    kind, text, vision = TODAYS[name]
    text = copy.deepcopy({**SIZES, "vocab_size": len(make_tokenizer()), **text})
    config = AutoConfig.for_model(kind, **({"text_config": text, "vision_config": dict(vision)} if vision else text))
    torch.manual_seed(0)
    loader = AutoModelForImageTextToText if vision else AutoModelForCausalLM
    module = loader.from_config(config, attn_implementation="eager").eval()
    module.save_pretrained(folder)
    make_tokenizer().save_pretrained(folder)
    return module


def change_config(folder, name="config.json", **changes):
    (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | changes))


def save_fp8(folder, architecture="llama", block=16, **options):
    """Saves the model in FP8, with a scale for each block or else each matrix. Returns the equal plain module."""
    weights = load_file(save_model(folder, architecture, **options) / "model.safetensors")
    packed, unpacked = dict(weights), dict(weights)
    for name in (name for name in weights if name.endswith("_proj.weight")):
        rows, columns = weights[name].shape
        scales = 0.5 + torch.rand((-(-rows // block), -(-columns // block)) if block else ())
        packed |= {name: weights[name].to(torch.float8_e4m3fn), f"{name}_scale_inv": scales}
        packed |= {} if block else {name.replace(".weight", ".activation_scale"): torch.tensor(2.0)}
        each = torch.kron(scales, torch.ones(block, block))[:rows, :columns] if block else scales
        unpacked[name] = packed[name].float() * each
    save_file(unpacked, folder / "model.safetensors", {"format": "pt"})
    module = copy.deepcopy(AutoModelForCausalLM.from_pretrained(folder, use_kernels=False))
    save_file(packed, folder / "model.safetensors", {"format": "pt"})
    settings = {"weight_block_size": block and [block, block], "activation_scheme": "dynamic" if block else "static"}
    change_config(folder, quantization_config={"quant_method": "fp8", **settings})
    return module


@torch.no_grad()
def save_lora(folder, module, targets, replaced=()):
    """Saves a LoRA of rank 4 and scale 2, with new weights for `replaced`, and merges both into `module` by hand."""
    weights = {}
    for name in targets:
        layer = module.get_submodule(name)
        weight = layer.weight if isinstance(layer, torch.nn.Linear) else layer.weight.T  # GPT-2's are transposed
        a, b = 0.2 * torch.randn(4, weight.shape[1]), 0.2 * torch.randn(weight.shape[0], 4)
        weight += 2 * b @ a
        weights |= {f"{name}.lora_A.weight": a, f"{name}.lora_B.weight": b}
    weights |= {f"{name}.weight": module.get_submodule(name).weight.normal_() for name in replaced}
    folder.mkdir(exist_ok=True)
    save_file(
        {f"base_model.model.{name}": each for name, each in weights.items()}, folder / "adapter_model.safetensors"
    )
    settings = {"peft_type": "LORA", "r": 4, "lora_alpha": 8, "base_model_name_or_path": "lab/base"}
    settings |= {"target_modules": targets, "modules_to_save": list(replaced)}
    (folder / "adapter_config.json").write_text(json.dumps(settings))

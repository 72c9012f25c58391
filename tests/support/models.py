"""Tiny random models with a real byte-level tokenizer, built from their configs."""

from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, PreTrainedTokenizerFast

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
OPTIONS = {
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
    qwen3 qwen3_moe smollm3 ministral3 cohere2 glm4 starcoder2 opt llama4_text""".split()
PLAIN = {"bloom": "plain", "gpt_oss": "plain", "phimoe": "plain", "lfm2": "plain", "mamba": "plain"}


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

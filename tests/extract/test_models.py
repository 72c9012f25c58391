"""Whatever a tokenizer adds or cannot spell, and which models load where."""

import json
import shutil
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from semlake import SemlakeError
from semlake.extract.backends import hub
from semlake.extract.backends.architecture import Architecture, generates
from semlake.extract.backends.local import devices
from semlake.extract.backends.local.backend import LocalBackend
from semlake.extract.backends.local.loading import loaded_bytes
from semlake.extract.backends.local.model import LocalModel
from semlake.extract.backends.local.vocabulary import TokenVocabulary
from semlake.extract.backends.presentation import Presentation
from semlake.extract.backends.protocol import Decoding, ModelSpec, Request, Scoring
from semlake.extract.backends.tokenizer import load_tokenizer, spelled_alike, unspellable
from semlake.extract.states.contexts import framed
from semlake.extract.states.encoding import Framed, encode_texts
from semlake.extract.states.pooling import Span, pool_states
from semlake.extract.states.words import word_states
from support.models import BOS, EOS, WORDS, change_config, make_backend, make_module, make_tokenizer, save_fp8
from support.studies import write_study

STATES = "[states]\nstrategies = ['meaning']"
REQUESTS = [Request("Say what goes with dog:", 0), Request("cat:", 1)]


def appending_tokenizer():
    tokenizer = make_tokenizer()
    specials = [("<s>", BOS), ("</s>", EOS)]
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=specials)
    return tokenizer


def letter_tokenizer(letters, unknown=None):
    tokenizer = Tokenizer(
        models.BPE({piece: i for i, piece in enumerate(["</s>", "<unk>", "▁", *letters])}, [], unk_token=unknown)
    )
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="</s>", unk_token=unknown)


def test_a_prompt_ends_at_its_last_character_though_the_tokenizer_appends_an_end_token():
    plain, appending = (
        make_backend(),
        LocalBackend(LocalModel(make_module(), appending_tokenizer(), "m"), frozenset([EOS])),
    )
    assert appending.generate(REQUESTS, Decoding(False, 5)) == plain.generate(REQUESTS, Decoding(False, 5))
    np.testing.assert_array_equal(*(each.score(["dog and"], [WORDS], Scoring()) for each in (plain, appending)))
    continued, read = (
        encode_texts(appending_tokenizer(), [Framed("", " dog", "")], None, Presentation(is_prompt=each))[0]
        for each in (True, False)
    )
    assert read.ids == [*continued.ids, EOS] and read.own == continued.own == range(1, 2)


def test_marks_and_joiners_continue_a_word():
    tokenizer = letter_tokenizer(["a", ",", "।", "म", "ी", "\u0301", "\u200c"])
    ends_word = TokenVocabulary(tokenizer, len(tokenizer), frozenset([0])).ends_word
    assert tokenizer.convert_ids_to_tokens(np.flatnonzero(ends_word).tolist()) == ["</s>", "<unk>", "▁", ",", "।"]


@pytest.mark.parametrize("unknown", ["<unk>", None])
def test_words_that_a_tokenizer_cannot_spell_or_tell_apart(unknown):
    tokenizer = letter_tokenizer("adgot", unknown)
    assert unspellable(tokenizer, ["dog", "鯨", "🙂", "doq", "</s>", "Dog", "to go"]) == ["鯨", "🙂", "doq", "</s>"]
    assert spelled_alike(tokenizer, ["dog", "goat", "Dog"]) == [["dog", "Dog"]]


def test_a_study_refuses_words_that_its_model_cannot_spell_and_bert_leaves_them_out(semlake_, models, tmp_path):
    for name in ("llama", "bert"):
        shutil.copytree(models[name], tmp_path / name)
        letter_tokenizer("abcdefghijklmnopqrstuvwxyz", "<unk>").save_pretrained(tmp_path / name)
    words = [*WORDS[:10], "🙂", "鯨"]
    with pytest.raises(SemlakeError, match=r"cannot spell 2 of the study's words.*🙂, 鯨"):
        semlake_("extract", write_study(tmp_path / "s.toml", [tmp_path / "llama"], STATES, words=words))
    semlake_(
        "extract", write_study(tmp_path / "s.toml", [models["llama"]], STATES + "\n[bert]\nid = 'bert'", words=words)
    )
    [path] = semlake_.lake.glob("raw/vectors/**/data.parquet")
    assert semlake_.value("select list(word) from read_parquet(?)", str(path)) == WORDS[:10]


def test_a_special_token_can_be_a_stop_string():
    module, tokenizer = make_module(), make_tokenizer()
    ids = tokenizer(REQUESTS[0].prompt)["input_ids"]
    [whole], _ = make_backend().generate_ids([ids], REQUESTS[:1], Decoding(False, 6))
    with torch.no_grad():
        module.lm_head.weight[tokenizer.convert_tokens_to_ids("<end>")] = 1.01 * module.lm_head.weight[whole[2]]
    backend = LocalBackend(LocalModel(module, tokenizer, "m"), frozenset())
    [answer] = backend.generate(REQUESTS[:1], Decoding(False, 6, stop=("<end>",)))
    assert (answer.text, answer.n_tokens, answer.finish_reason) == (tokenizer.decode(whole[:2]), 3, "stop")
    with pytest.raises(SemlakeError, match="Give the special token '<end>' alone"):
        backend.generate(REQUESTS, Decoding(False, 6, stop=("<end>user",)))


def test_a_folder_with_only_a_sentencepiece_file(tmp_path):
    import sentencepiece

    make_module().save_pretrained(tmp_path)
    options = {"model_prefix": tmp_path / "tokenizer", "vocab_size": 60, "model_type": "bpe", "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(WORDS), **options)
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizer"}')
    [states] = word_states(LocalModel.load(ModelSpec(str(tmp_path))), framed("a {word}", ["dog", "cat"]), [1])
    assert np.abs(states[0] - states[1]).max() > 0.01


def test_mistrals_own_tokenizer_is_never_asked_for(models, monkeypatch):
    asked, load = {}, transformers.AutoTokenizer.from_pretrained
    monkeypatch.setattr(
        transformers.AutoTokenizer,
        "from_pretrained",
        lambda folder, **named: asked.update(named) or load(folder, **named),
    )
    assert load_tokenizer(ModelSpec(str(models["llama"]))).chat_template
    assert asked["mistral_format"] is False


@pytest.mark.parametrize(("architecture", "block"), [("llama", 24), ("qwen3_moe", 16), ("llama", None)])
def test_fp8_weights_are_unpacked_on_a_cpu_and_counted_so(tmp_path, architecture, block):
    expected, spec = save_fp8(tmp_path, architecture, block), ModelSpec(str(tmp_path))
    backend = LocalBackend.load(spec)
    torch.testing.assert_close(backend.model.module.state_dict(), expected.state_dict())
    assert len(backend.generate(REQUESTS, Decoding(False, 3))) == 2
    assert loaded_bytes(spec) == sum(each.nbytes for each in backend.model.module.parameters())


def test_fp8_weights_whose_scales_transformers_would_ignore_are_refused(tmp_path):
    save_fp8(tmp_path, block=None)
    weights = load_file(path := tmp_path / "model.safetensors")
    save_file({name.removesuffix("_inv"): each.clone() for name, each in weights.items()}, path, {"format": "pt"})
    with pytest.raises(SemlakeError, match="without its scales"):
        LocalBackend.load(ModelSpec(str(tmp_path)))


LLAMA_70B = {
    "model_type": "llama",
    "vocab_size": 128256,
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
}


def described(folder, **config):
    (folder / "config.json").write_text(json.dumps(config))
    return Architecture.of(ModelSpec(str(folder)))


# Llama 3.3 70B has 68.45 billion weights in its blocks' matrices, of which 12.08 are attention's, and 2.10 elsewhere.
@pytest.mark.parametrize(
    ("quantisation", "gigabytes"),
    [
        (None, 141.1),
        ({"quant_method": "fp8"}, 72.7),
        ({"quant_method": "fp8", "modules_to_not_convert": ["model.layers.*.self_attn"]}, 84.7),
        ({"quant_method": "gptq", "bits": 4}, 38.4),
        ({"quant_method": "bitsandbytes", "load_in_8bit": True}, 72.7),
        (
            {
                "quant_method": "compressed-tensors",
                "config_groups": {"group_0": {"weights": {"num_bits": 8}}},
                "ignore": ["lm_head", "re:.*self_attn.*"],
            },
            84.7,
        ),
    ],
)
def test_only_the_quantised_weights_are_counted_small(tmp_path, quantisation, gigabytes):
    architecture = described(tmp_path, **LLAMA_70B, quantization_config=quantisation)
    assert round(architecture.weight_bytes("bfloat16") / 1e9, 1) == gigabytes
    assert architecture.cache_bytes_per_token("bfloat16") == 80 * 2 * 8 * 128 * 2


def test_a_model_that_brings_its_own_code_is_refused_and_the_code_is_not_run(tmp_path):
    (tmp_path / "own.py").write_text("raise SystemExit")
    with pytest.raises(SemlakeError, match="needs Python code from its own files"):
        described(tmp_path, model_type="own", auto_map={"AutoConfig": "own.Config"})


@pytest.mark.parametrize("kind", ["blip", "qwen2_5_omni"])
def test_a_model_that_needs_more_than_text_is_refused(tmp_path, kind):
    with pytest.raises(SemlakeError, match="cannot run on a text alone"):
        described(tmp_path, model_type=kind).skeleton()


def test_running_out_of_memory_shrinks_only_batches_of_such_texts_and_does_so_once():
    backend, passes = make_backend(), []

    def at_most_700_tokens(_, arguments):
        passes.append(arguments[0].numel())
        if passes[-1] > 700:
            raise torch.OutOfMemoryError

    def short():
        passes.clear()
        backend.generate([Request(f"{number}:", 0) for number in range(100)], Decoding(False, 2))
        return list(passes)

    def long(seed):
        passes.clear()
        texts = np.random.default_rng(seed).integers(3, 259, (2, 500 - seed)).tolist()
        pool_states(backend.model, [Span(ids, range(490, 491), row) for row, ids in enumerate(texts)], 2, [1])
        return sum(size > 700 for size in passes)

    backend.model.module.get_input_embeddings().register_forward_pre_hook(at_most_700_tokens)
    _, before = short(), short()
    assert [long(0), long(1)] == [1, 0]
    assert short() == before


@pytest.mark.parametrize("command", ["plan", "extract", "check", "fetch"])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "bart", "is_encoder_decoder": True, "architectures": None}, "encoder-decoder"),
        ({"model_type": "vit"}, "not a language model"),
        ({"model_type": "never_heard_of"}, "cannot read the model"),
        ({"quantization_config": {"quant_method": "gptq", "bits": 4}}, "transformers cannot load"),
        ({"quantization_config": {"quant_method": "fbgemm_fp8"}}, "code that it fetches from the hub"),
        ({"model_type": "opt", "word_embed_proj_dim": 16}, r"Layer 2 .* has 16 dimensions.*layers = \[0, 1\]"),
    ],
)
def test_a_model_that_could_never_run_is_refused_before_its_weights_are_fetched(
    semlake_, models, tmp_path, command, changes, message
):
    change_config(shutil.copytree(models["llama"], tmp_path / "m"), **changes)
    with pytest.raises(SemlakeError, match=message):
        semlake_(command, write_study(tmp_path / "s.toml", [tmp_path / "m"], STATES))
    assert not semlake_.lake.exists()


def test_a_model_that_sees_ahead_does_not_generate():
    assert generates(transformers.AutoConfig.for_model("gemma4_text", use_bidirectional_attention="vision"))
    assert not generates(transformers.AutoConfig.for_model("gemma3_text", use_bidirectional_attention=True))
    assert not generates(transformers.AutoConfig.for_model("llama", is_causal=False))


def test_a_model_too_large_for_this_device_passes_the_plan_and_is_refused_before_any_trial(semlake_, models, tmp_path):
    change_config(shutil.copytree(models["llama"], tmp_path / "m"), hidden_size=2**17, intermediate_size=2**21)
    study = write_study(tmp_path / "s.toml", [tmp_path / "m"], "[free_association]")
    assert "3,024" in semlake_("plan", study)
    with pytest.raises(SemlakeError, match=r"take 6\d{3}\.\d GB in float32, and cpu has room for.*bfloat16"):
        semlake_("collect", study)
    assert not semlake_.lake.exists()


def test_weights_are_spread_over_gpus_only_when_one_cannot_hold_them(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: types.SimpleNamespace(total_memory=100e9))
    assert devices.place(ModelSpec("m"), 90e9) == {"device_map": {"": torch.device("cuda:0")}}
    assert devices.place(ModelSpec("m"), 150e9) == {"device_map": "balanced", "max_memory": {0: 95e9, 1: 95e9}}
    for device, size, room in [("cuda:1", 150e9, "95.0"), ("cuda", 200e9, "190.0")]:
        with pytest.raises(SemlakeError, match=f"room for {room} GB"):
            devices.place(ModelSpec("m", device=device), size)
    with pytest.raises(SemlakeError, match="sees 2 GPUs"):
        devices.place(ModelSpec("m", device="cuda:2"), 1)


@pytest.mark.skipif(sys.platform == "darwin", reason="a Mac may have it")
def test_mps_is_refused_where_there_is_none():
    with pytest.raises(SemlakeError, match="needs a Mac"):
        devices.find_device("mps")


def test_dtype_auto_is_the_checkpoints_own_and_the_same_study_as_naming_it(semlake_, tmp_path):
    make_module().bfloat16().save_pretrained(tmp_path / "m")
    make_tokenizer().save_pretrained(tmp_path / "m")
    assert hub.own_dtype(ModelSpec(str(tmp_path / "m"))) == "bfloat16"
    semlake_("extract", write_study(tmp_path / "s.toml", ['{id = "m", dtype = "auto"}'], STATES))
    assert "Nothing is left" in semlake_(
        "extract", write_study(tmp_path / "s.toml", ['{id = "m", dtype = "bfloat16"}'], STATES)
    )


@pytest.mark.skipif(sys.platform != "linux" or torch.cuda.is_available(), reason="it needs Linux and no real GPU")
@pytest.mark.parametrize("cases", ["not slow", pytest.param("slow", marks=pytest.mark.slow)])
def test_loading_on_pretend_gpus(cases):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "-m",
        cases,
        Path(__file__).with_name("loading_on_cuda.py"),
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr

"""Whatever a tokenizer adds or cannot spell, and which models load where."""

import json
import shutil
import sys
import types

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from semlake import SemlakeError
from semlake.extract.backends import hub
from semlake.extract.backends.architecture import generates
from semlake.extract.backends.local import devices
from semlake.extract.backends.local.backend import LocalBackend
from semlake.extract.backends.local.model import LocalModel
from semlake.extract.backends.local.vocabulary import TokenVocabulary
from semlake.extract.backends.protocol import Decoding, ModelSpec, Request, Scoring
from semlake.extract.backends.tokenizer import load_tokenizer, spelled_alike, unspellable
from semlake.extract.states.contexts import framed
from semlake.extract.states.encoding import Framed, encode_texts
from semlake.extract.states.words import word_states
from support.models import BOS, EOS, GROUPED, SIZES, WORDS, make_backend, make_module, make_tokenizer, save_model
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
        encode_texts(appending_tokenizer(), [Framed("", " dog", "")], None, to_continue=each)[0]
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


def test_a_model_that_also_reads_images_runs_its_text_part(tmp_path):
    vision = {
        "model_type": "pixtral",
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
    }
    text = {"model_type": "mistral", **SIZES, **GROUPED, "vocab_size": 400}
    config = transformers.AutoConfig.for_model(
        "mistral3", text_config=text, vision_config=vision, image_token_index=399
    )
    module = transformers.AutoModelForImageTextToText.from_config(config).eval()
    module.save_pretrained(tmp_path)
    make_tokenizer().save_pretrained(tmp_path)
    backend, ids = LocalBackend.load(ModelSpec(str(tmp_path))), torch.tensor([make_tokenizer()("a dog")["input_ids"]])
    [states] = word_states(backend.model, framed("a {word}", ["dog"]), [0, 1, 2])
    expected = torch.stack(module(input_ids=ids, output_hidden_states=True).hidden_states)[:, 0, -1]
    np.testing.assert_allclose(states[0], expected.detach(), atol=2e-4)
    assert backend.how_it_ran["path"] == "fast"


def test_fp8_weights_load(tmp_path):
    from safetensors.torch import load_file, save_file

    weights = load_file(save_model(tmp_path) / "model.safetensors")
    rounded = {name: each.to(torch.float8_e4m3fn) for name, each in weights.items() if name.endswith("_proj.weight")}
    scales = {
        f"{name}_scale_inv": torch.ones(each.shape[0] // 16, each.shape[1] // 16) for name, each in rounded.items()
    }
    save_file(weights | rounded | scales, tmp_path / "model.safetensors", {"format": "pt"})
    quantisation = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [16, 16]}
    change_config(tmp_path, quantization_config=quantisation)
    backend = LocalBackend.load(ModelSpec(str(tmp_path)))
    name = "model.layers.0.mlp.up_proj.weight"
    assert torch.equal(backend.model.module.get_parameter(name).float(), rounded[name].float())
    assert len(backend.generate(REQUESTS, Decoding(False, 3))) == 2


def change_config(folder, **changes):
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))


@pytest.mark.parametrize("command", ["plan", "extract", "check", "fetch"])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "bart", "is_encoder_decoder": True, "architectures": None}, "encoder-decoder"),
        ({"model_type": "vit"}, "not a language model"),
        ({"model_type": "never_heard_of"}, "cannot read the model"),
        ({"quantization_config": {"quant_method": "gptq", "bits": 4}}, "transformers cannot load"),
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
    assert devices.place(ModelSpec("m"), 90e9) == {"device_map": {"": torch.device("cuda")}}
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

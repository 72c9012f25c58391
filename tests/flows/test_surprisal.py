"""Surprisal from a study file to its tables."""

import csv
import shutil

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from semlake import SemlakeError
from semlake.flows.jobs import surprisal as job
from semlake.flows.methods import write_methods
from semlake.flows.planning.plan import make_plan
from semlake.lake import surprisals
from semlake.lake.contents import Contents
from semlake.lake.store import Store
from support import surprisal as plain
from support.models import BOS, make_tokenizer, save_model
from support.studies import write_study

ROWS = [("The dog", "saw", "a carpet."), ("The dog", "", "a car."), ("A cat,", "ran", "off"), ("我喜欢", "猫", "。")]
REGIONS = 'text = "{subject} {verb} {rest}"\ntarget = "verb"\n'
NATS = {"abs": 1e-3}


@pytest.fixture
def extract(semlake_, models, tmp_path):
    """Runs a study, and returns what the lake then has."""
    with (tmp_path / "texts.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("subject", "verb", "rest"), *ROWS])

    def run(more="surprisal = true", model=models["llama"], command="extract"):
        body = f'[texts]\nfile = "texts.csv"\n{REGIONS}{more}'
        semlake_(command, write_study(tmp_path / "study.toml", [model], body, words=()))
        return Contents.load(Store(semlake_.lake), "tiny", must_exist=False)

    return run


def items_of(held):
    return held.shards["items"][0].read().to_pylist()


def rows_of(held):
    return [row for shard in held.shards["surprisals"] for row in shard.read().to_pylist()]


def test_the_tables_equal_a_plain_computation_and_a_lost_shard_alone_is_made_again(
    extract, semlake_, models, tmp_path, monkeypatch
):
    monkeypatch.setattr(job, "TEXTS_PER_SHARD", 3)
    first, second = extract().shards["surprisals"]
    kept = semlake_.files(f"**/{first.folder.name}/*")
    shutil.rmtree(second.folder)
    assert [each.size for each in make_plan(tmp_path / "study.toml", Store(semlake_.lake)).select()] == [1]
    held = extract()
    assert semlake_.files(f"**/{first.folder.name}/*") == kept
    semlake_("build")
    module, tokenizer = AutoModelForCausalLM.from_pretrained(models["llama"]), make_tokenizer()
    for item in items_of(held):
        expected, name = plain.causal(module, tokenizer, item["text"], [BOS]), item["item"]
        words = semlake_.rows("select position, word, surprisal, plain from word_surprisals where item = ?", name)
        assert [row[:2] for row in words] == list(enumerate(item["text"].split(), 1))
        np.testing.assert_allclose([row[2:] for row in words], expected.words(), atol=1e-3)
        regions = dict(semlake_.rows("select region, [surprisal, plain] from region_surprisals where item = ?", name))
        spans = {each["name"]: expected.span(each["start"], each["end"]) for each in item["regions"]}
        assert regions == {region: pytest.approx(each, **NATS) for region, each in spans.items()}
        [(total, *target)] = semlake_.rows("select total, target, target_plain from surprisals where item = ?", name)
        assert total == pytest.approx(expected.total, **NATS)
        assert target == ([None, None] if name == "2" else pytest.approx(spans["verb"], **NATS))
    assert semlake_.rows("select planned, done from completeness where part = 'surprisal'") == [(4, 4)]
    assert "computed in float32, for 4 texts. A start token came" in write_methods(held)


@pytest.mark.parametrize(
    ("settings", "model", "before", "framed"),
    [
        ('frame = "Read: {text} Done"', "", "", "Read: {} Done"),
        ("", ', system_prompt = "Be kind."', "Be kind.\n\n", "{}"),
        ('style = "chat"', ', system_prompt = "Be kind."', "system: Be kind.\nuser: ", "{}"),
    ],
)
def test_a_total_has_the_frame_and_not_the_system_prompt_or_the_template(
    extract, models, settings, model, before, framed
):
    held = extract(f"{settings}\nsurprisal = true", f'{{ id = "{models["llama"]}"{model} }}')
    module, tokenizer = AutoModelForCausalLM.from_pretrained(models["llama"]), make_tokenizer()
    for item, row in zip(items_of(held), rows_of(held), strict=True):
        expected = plain.causal(module, tokenizer, framed.format(item["text"]), tokenizer.encode(before))
        words = expected.words()[1:-1] if "frame" in settings else expected.words()
        assert (row["total"], row["has_bos"]) == (pytest.approx(expected.total, **NATS), True)
        np.testing.assert_allclose([(each["surprisal"], each["plain"]) for each in row["words"]], words, atol=1e-3)


def test_it_does_not_depend_on_the_states_or_on_the_width_of_the_last_layer(extract, tmp_path):
    narrow = save_model(tmp_path / "narrow", "opt", word_embed_proj_dim=16, ffn_dim=32)
    before = extract(model=narrow).shards["surprisals"]
    held = extract('surprisal = true\n[states]\nstrategies = ["last"]\nlayers = [1]\nstart = "none"', narrow)
    assert held.shards["surprisals"] == before and before[0].notes.path == "fast" and held.shards["activations"]


@pytest.mark.parametrize(("settings", "dtype"), [("", "float32"), ("half_precision = true", "bfloat16")])
def test_a_model_in_half_precision_is_read_in_float32_unless_the_study_says_otherwise(extract, models, settings, dtype):
    held = extract(f"[texts.surprisal]\n{settings}", f'{{ id = "{models["llama"]}", dtype = "bfloat16" }}')
    module = AutoModelForCausalLM.from_pretrained(models["llama"], dtype=torch.float32)
    expected = [plain.causal(module, make_tokenizer(), item["text"], [BOS]).total for item in items_of(held)]
    assert ([row["total"] for row in rows_of(held)] == pytest.approx(expected, **NATS)) == (dtype == "float32")
    assert f"computed in {dtype}" in write_methods(held)


def test_the_methods_say_how_the_texts_were_read_and_unset_settings_keep_their_values(extract):
    extract('[texts.surprisal]\nstart = "<end>"\nend = true\nleading_space = true\nwindow = 6\nboundary = false')
    assert "Pimentel" in write_methods(extract())
    methods = write_methods(extract("surprisal = { boundary = false }"))
    for said in ('`"<end>"` came before', "after a space", '`"</s>"` after the text', "at least 3 others", "no term"):
        assert said in methods
    with pytest.raises(SemlakeError, match=r"texts\.surprisal\.window has changed"):
        extract("surprisal = { window = 8 }")


def test_a_masked_model_is_loaded_with_its_head(extract, tmp_path):
    held = extract(model=plain.save_masked_model(tmp_path / "masked"))
    words = surprisals.by_word(held.shards["surprisals"]).to_pylist()
    for item, row in zip(items_of(held), rows_of(held), strict=True):
        expected = plain.masked(plain.make_masked_module(), plain.tokenizer_of("WordPiece"), item["text"])
        assert row["total"] == pytest.approx(expected.total, **NATS)
    assert all(each["surprisal"] == each["plain"] > 0 for each in words)
    methods = write_methods(held)
    assert "pseudo-log-likelihoods" in methods and "Pimentel" not in methods


@pytest.mark.parametrize(
    ("more", "model", "message"),
    [
        ("surprisal = { window = 2000 }", "llama", "takes 1024 tokens"),
        ("surprisal = { stride = 1024 }", "llama", "which for llama is 1024"),
        ("surprisal = { window = 8, stride = 8 }", "llama", "less than `window`"),
        ('surprisal = { start = "two words" }', "llama", "not one token"),
        ('style = "chat"\nsurprisal = { end = true }', "llama", "take out `end`"),
        ("surprisal = true", "bert", "neither the next token nor a masked one"),
    ],
)
def test_what_cannot_be_read_is_refused_by_the_plan(extract, models, more, model, message):
    with pytest.raises(SemlakeError, match=message):
        extract(more, models[model], "plan")

"""Patching with a region's surprisal as the measure, against `region_surprisals` and a plain forward hook."""

import numpy as np
import pytest
from transformers import AutoModelForMaskedLM

from semlake import SemlakeError
from semlake.extract.backends.local.vocabulary import TokenVocabulary
from semlake.extract.backends.protocol import Patch
from semlake.flows.planning import preflight
from semlake.flows.planning.plan import make_plan
from semlake.lake.store import Store
from support.hooked import Hooked
from support.models import EOS, make_module, make_tokenizer, save_model
from support.studies import Commands, write_study

N_BLOCKS, PATHS = 3, {"llama": "fast", "bloom": "plain"}
COLUMNS = ("opening", "subject", "last", "verb", "rest")
ITEMS = {
    "0/one": ("the", "dog", "", "saw", " the hat"),
    "0/many": ("the", "cat", "", "saw", " the hat"),
    # The measured words differ between these two, and so does what follows them.
    "1/one": ("the", "cow", "and the hill", "carpet train", "."),
    "1/many": ("the", "car", "and the hill", "nail", " milk"),
    "2/one": ("the word", "hat", "lake", "drill", ""),
    "2/many": ("the word", "cow", "carpet", "drill", ""),
    "empty/one": ("the", "dog", "", "", " milk"),
    "empty/many": ("the", "cat", "", "saw", " milk"),
    "first/one": ("", "", "", "saw", " milk"),
    "first/many": ("the", "cat", "", "saw", " milk"),
}
STUDY = """
[texts]
file = "items.csv"
id = ["set", "number"]
text = "{opening} {subject} {last} {verb}{stop} {rest}"
surprisal = true
[interventions.trace]
kind = "patch"
measure = "surprisal.verb"
factor = "number"
within = "set"
"""


def run(folder, models, body):
    rows = [(*item.split("/"), *own[:4], "." * (own[4] == "."), own[4].strip(". ")) for item, own in ITEMS.items()]
    (folder / "items.csv").write_text(
        "\n".join(map(",".join, [("set", "number", *COLUMNS[:4], "stop", "rest"), *rows]))
    )
    commands, study = Commands(folder / "lake"), write_study(folder / "a.toml", models, body, words=())
    for command in (("extract", study), ("build",), ("analyze", "tiny")):
        commands(*command)
    return commands, study


@pytest.fixture(scope="module")
def patched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patching")
    return run(folder, [save_model(folder / name, name, num_hidden_layers=N_BLOCKS) for name in PATHS], STUDY)


def raw(commands, **key):
    return Store(commands.lake).read("patched_scores", study="tiny", **key).to_pylist()


def context(item, region="last"):
    """Returns the tokens before the verb, and the places of a region among them."""
    words, encode = ITEMS[item][:3], make_tokenizer().encode
    ends = [len(encode(" ".join(filter(None, words[:n])))) for n in range(4)]
    places = dict(zip(("opening", "subject", "{last}"), map(range, ends, ends[1:]), strict=False))
    return encode(" ".join(filter(None, words))), (places | {"last": [ends[-1] - 1]})[region]


@pytest.mark.parametrize("model", PATHS)
def test_each_patch_equals_a_plain_hook(patched, model):
    module, tokenizer = make_module(model, num_hidden_layers=N_BLOCKS), make_tokenizer()
    begins_word = np.array([tokenizer.decode([n])[:1].isspace() or n == EOS for n in range(len(tokenizer))])
    before_space = Hooked(module, begins_word)
    before_stop = Hooked(module, TokenVocabulary(tokenizer, len(tokenizer), frozenset([EOS])).ends_word)

    def surprisal(item, patch, layer=None):
        *_, verb, rest = ITEMS[item]
        [whole] = (before_stop if rest == "." else before_space).patched(patch, layer, [verb])
        return before_space.patched(patch, layer, [""], space="")[0] - whole

    rows = [row for row in raw(patched[0], model=model) if row["patched"] is not None]
    moved = [row for row in rows if 0 < row["layer"] < N_BLOCKS and abs(row["patched"] - row["unchanged"]) > 0.01]
    assert len(moved) > 30 and {row["is_last_only"] for row in moved} == {True, False}
    for row in rows:
        (own, ours), (donor, theirs) = (context(row[side], row["region"]) for side in ("item", "donor"))
        places = list(zip(ours, theirs, strict=True)) if len(ours) == len(theirs) else [(ours[-1], theirs[-1])]
        expected = surprisal(row["item"], Patch(own, donor, places), row["layer"])
        assert row["patched"] == pytest.approx(expected, abs=2e-3), row
        if (row["arm"], row["region"], row["layer"]) == ("donor", "last", 0):
            assert row["of_partner"] == pytest.approx(surprisal(row["item"], Patch(donor)), abs=2e-3)
    [shard] = Store(patched[0].lake).shards("patched_scores", study="tiny", model=model)
    assert shard.notes.path == PATHS[model]


def assert_unchanged_is(commands, column):
    stored = commands.rows(f"select model, item, {column} from region_surprisals where region = 'verb'")
    found = {(row["model"], row["item"]): row["unchanged"] for row in raw(commands)}
    assert found == pytest.approx(
        {(model, item): value for model, item, value in stored if item[0].isdigit()}, abs=1e-3
    )


def test_the_unchanged_measure_is_the_regions_surprisal(patched):
    assert_unchanged_is(patched[0], "surprisal")


def test_the_known_answers(patched):
    rows = [row for row in raw(patched[0]) if row["arm"] == "donor"]
    before = [row for row in rows if row["region"] == "opening"]
    assert before and all(row["patched"] == row["unchanged"] for row in before)
    only = [row for row in rows if (row["region"], row["layer"]) == ("subject", 0) and row["item_group"] != "2"]
    assert len(only) == 8 and max(abs(row["of_partner"] - row["unchanged"]) for row in only) > 0.1
    assert [row["patched"] for row in only] == pytest.approx([row["of_partner"] for row in only], abs=1e-3)


def test_it_follows_the_settings_of_surprisal_and_last_then_gives_all_of_one_token(patched, tmp_path):
    body = STUDY.replace("true", '{ start = ".", leading_space = true, boundary = false }')
    commands, study = run(tmp_path, [patched[1].with_name("llama")], body)
    assert_unchanged_is(commands, "plain")
    rows = [row for row in raw(commands) if (row["arm"], row["region"], row["layer"]) == ("donor", "last", N_BLOCKS)]
    has_all = {row["item"]: abs(row["patched"] - row["of_partner"]) < 1e-3 for row in rows}
    assert has_all == {item: " " not in ITEMS[item][3] for item in ITEMS if item[0].isdigit()}
    study.write_text(study.read_text().replace("boundary = false", "boundary = true"))
    with pytest.raises(SemlakeError, match=r"texts\.surprisal\.boundary"):
        commands("extract", study)


def test_a_pair_whose_region_is_empty_or_first_is_left_out_and_counted(patched, tmp_path):
    assert patched[0].rows(
        "select distinct region_order, region, n_pairs, n_left_out from patch_effects where arm = 'donor' order by 1"
    ) == [
        (0, "opening", 3, 0),
        (1, "subject", 3, 0),
        (2, "{last}", 2, 1),
        (3, "last", 3, 0),
    ]
    plan, warnings = make_plan(patched[1], Store(tmp_path)), []
    preflight.inspect(plan, plan.jobs, warnings.append)
    assert any("'trace' leaves out 2 of the pairs" in each for each in warnings)


def test_the_methods_say_what_was_measured(patched):
    methods = patched[0]("methods", "tiny")
    assert "surprisal of the region `verb`" in methods and "log-odds" not in methods


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("surprisal = true", '[states]\nstrategies = ["last"]', "needs surprisal = true"),
        ("surprisal.verb", "surprisal", 'as in "surprisal.verb"'),
        ("surprisal.verb", "surprisal.noun", "the texts have: opening, subject, last, verb, stop, rest"),
        ("surprisal.verb", "surprisal.opening", "empty or comes first in every text"),
        ("surprisal.verb", "surprisal.subject", "same text before the region 'subject'"),
        ("surprisal.verb", "surprisal.stop", "texts have 0, without the pairs in which the measured region is missing"),
        ("{rest}", "{rest} {verb}", "stands twice in the text of '0/one'"),
        ('within = "set"', 'within = "set"\nregions = "rest"', "before the measured region the texts have: opening"),
        ("surprisal = true", "surprisal = { window = 6 }", "window of 6"),
        ("/bloom", "/bert", "bert is a masked model"),
    ],
)
def test_what_cannot_be_measured_is_refused_before_any_model_loads(patched, old, new, message, semlake_, monkeypatch):
    monkeypatch.setattr("semlake.extract.backends.local.model.LocalModel.load", None)
    if new == "/bert":
        module = AutoModelForMaskedLM.from_config(make_module("bert").config)
        (tokenizer := make_tokenizer()).mask_token = "<end>"
        for part in (module, tokenizer):
            part.save_pretrained(patched[1].with_name("bert"))
    study = patched[1].with_name("changed.toml")
    study.write_text(patched[1].read_text().replace(old, new))
    with pytest.raises(SemlakeError, match=message):
        semlake_("extract", study)

"""Minimal pairs, predictions and effects of a region, from the files to the report."""

import gzip
import json
import math
import shutil

import numpy as np
import pytest

from semlake import SemlakeError
from support.models import WORDS, change_config
from support.studies import Commands, write_study
from support.suites import save_suite, suite

A, B, C = WORDS[:3]
SETS = {
    "later": [(f"{A} {word}", f"{A} {word} {B} {C}") for word in WORDS[3:9]] + [(f"{B} {C}", f"{B} {C}")],
    "first": [(f"the {A}", f"a {A}"), (f"a {B}", f"the {B}")],
}
ITEMS = [
    {"bare": [f"the {word}", "", A], "comma": [f"the {word}", ",", A], "other": [f"a {word}", "", A]}
    for word in WORDS[3:11]
]
FORMULAS = {
    "both": "[(3;%bare%) > (3;%comma%)] & [(3;%other%) + 0 > (2;%comma%)]",
    "bits": "(verb;%bare%) - (verb;%other%) > 0.01",
    "<b>whole": "(*;%bare%) < (*;%comma%)",
    "opening": "(1;%bare%) < (1;%other%)",
}
NO_START = '[texts.surprisal]\nstart = "none"\n'
EFFECT = (
    '[[analysis.effects]]\nname = "{0}"\nmeasure = "surprisal.{0}"\nfactors = "condition_name"\nwithin = "suite_item"\n'
)


def analysed(folder, models, body):
    """The model's tokenizer adds no start token, as GPT-2's does not."""
    commands, model = Commands(folder / "lake"), shutil.copytree(models["gpt2"], folder / "gpt2")
    change_config(model, "tokenizer.json", post_processor=None)
    file = write_study(folder / "a.toml", [model], body, words=())
    for command in (("extract", file), ("analyze", "tiny"), ("report", "tiny")):
        commands(*command)
    return commands, (commands.lake / "reports/tiny/report.html").read_text()


def save_suites(folder, formulas):
    for number, (name, formula) in enumerate(formulas.items()):
        save_suite(folder / f"{number}.json", suite(name, ITEMS, formula))
    return f'[texts]\nfile = "*.json"\n{NO_START}'


def test_pairs_side_by_side_need_no_settings_and_an_unscored_first_token_decides_none(tmp_path, models):
    for name, pairs in SETS.items():
        lines = (json.dumps({"sentence_good": good, "sentence_bad": bad, "pairID": "0"}) for good, bad in pairs)
        (tmp_path / f"{name}.jsonl.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    texts = '[texts]\nfile = "*.jsonl.gz"\ntext = { good = "{sentence_good}", bad = "{sentence_bad}" }\n'
    run, page = analysed(tmp_path, models, f"{texts}{NO_START}[analysis.minimal_pairs]")
    query = "select subset, accuracy, baseline_accuracy, n_pairs, n_equal, n_left_out from minimal_pairs"
    # A text is less surprising than any that goes on from it, and the pair of equal texts is a tie.
    share = pytest.approx(6.5 / 7)
    assert run.rows(query + " order by all") == [
        ("first", None, None, 0, None, 2),
        ("later", share, share, 7, 1, 0),
        (None, share, share, 7, 1, 2),
    ]
    assert "the data have only 7 pairs, and a finding needs 10" in page
    assert "leaves out 2 of 9 pairs" in page


@pytest.fixture(scope="module")
def suites(tmp_path_factory, models):
    folder = tmp_path_factory.mktemp("suites")
    effects = EFFECT.format("verb") + EFFECT.format("start") + EFFECT.format("all").replace(".all", "")
    return analysed(folder, models, f"{save_suites(folder, FORMULAS)}[analysis.predictions]\n{effects}")


def nats(run, name, region, condition):
    query = "select item, surprisal from region_surprisals where region = ?"
    found = dict(run.rows(query, region))
    return np.array([found[f"{name}/{n}/{condition}"] for n in range(1, len(ITEMS) + 1)])


def test_verdicts_follow_each_suites_first_formula_in_bits(suites):
    run, page = suites
    margins = {
        "both": np.minimum(
            nats(run, "both", "3", "bare") - nats(run, "both", "3", "comma"),
            nats(run, "both", "3", "other") - nats(run, "both", "2", "comma"),
        )
        / math.log(2),
        "bits": (nats(run, "bits", "3", "bare") - nats(run, "bits", "3", "other")) / math.log(2) - 0.01,
    }
    for (name, expected), chance in zip(margins.items(), (0.25, None), strict=True):
        query = "select margin, is_met from prediction_verdicts where subset = ? order by within"
        found, verdicts = zip(*run.rows(query, name), strict=True)
        assert (found, verdicts) == (pytest.approx(expected), tuple(expected > 0))
        summary = run.rows("select accuracy, chance, n, formula from predictions where subset = ?", name)
        assert summary == [((expected > 0).mean(), chance, 8, FORMULAS[name])]
    assert run.rows("select n, n_left_out from predictions where subset is null") == [(24, 8)]
    assert "first token" in run.value("select reason from predictions where subset = 'opening'")
    assert "leave out 8 of 32 items" in page and "<b>whole" not in page


def test_a_study_with_no_prompt_opens_with_a_text_and_its_surprisals(suites):
    run, page = suites
    [(item, text)] = run.rows("select item, text from items limit 1")
    example = page[page.index('class="example"') : page.index('class="finding"')]
    assert text in example and "Each region surprised" in example
    values = run.rows("select surprisal from region_surprisals where item = ? and surprisal is not null", item)
    assert values and all(f": {value:.1f}" in example for (value,) in values)


def test_a_suites_formula_and_region_names_are_no_part_of_its_design(suites):
    labels = suites[0].rows("select distinct label from design_balance order by all")
    assert labels[0] == ("condition_name",) and not {("formula",), ("region_names",)} & {*labels}


def test_an_effect_takes_a_region_by_the_suites_name_for_it(suites):
    run, _ = suites
    expected = np.mean([nats(run, name, "3", "comma") - nats(run, name, "3", "bare") for name in FORMULAS])
    query = "select estimate, n, quantity from effects where name = 'verb' and contrast = 'comma - bare'"
    assert run.rows(query) == [(pytest.approx(expected), 32, "surprisal of the region “verb” in nats")]
    assert run.value("select count(estimate) from effects where name = 'start'") == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("[analysis.predictions]", "formula of the suite 'npz' ends at character 13"),
        ('[analysis.predictions]\nformula = "1 > (verbs;%bare%)"', "region 'verbs' at character 5.*mean 'Verb'"),
        ('[analysis.predictions]\nformula = "(3;%bar%) > 1"', "condition 'bar' at character 1.*mean 'bare'"),
        ('[analysis.predictions]\nformula = "(3;%bare%) > 1"\nwithin = "suite"', "both have suite 'npz'"),
        ('[analysis.predictions]\nformula = "(3;%bare%) > (3;%comma%)"\nwithin = "item"', "No value of item has all"),
        ('[analysis.predictions]\nfactor = "kind"', "predictions.factor names 'kind'"),
        (EFFECT.format("verbs"), "no region 'verbs'. Did you mean 'Verb'"),
        ("[analysis.minimal_pairs]", "needs `pair` and `acceptable`"),
    ],
)
def test_what_does_not_fit_the_texts_is_refused_by_the_plan(tmp_path, models, settings, message):
    body = save_suites(tmp_path, {"npz": "(3;%bare%) >"}) + settings
    with pytest.raises(SemlakeError, match=message):
        Commands(tmp_path / "lake")("extract", write_study(tmp_path / "a.toml", [models["gpt2"]], body, words=()))
    assert not list(tmp_path.glob("lake/**/*.parquet"))


def test_totals_that_lack_different_first_tokens_give_no_effect(suites):
    assert suites[0].rows("select estimate, reason is not null from effects where name = 'all'") == [(None, True)]

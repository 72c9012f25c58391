"""Effects from a study file to the report, against SciPy on the lake's own measures."""

import csv
import itertools
import re

import numpy as np
import pytest
from scipy import stats

from semlake import SemlakeError
from semlake.flows.planning.plan import make_plan
from semlake.lake.store import Store
from support.models import WORDS
from support.studies import Commands, write_study

ROWS = list(itertools.product(WORDS[:10], ("plain", "negated"), ("near", "far")))
TABLE = "item,polarity,model,text\n" + "".join(
    f"{word},{polarity},{distance},the {word} {'never ' * (polarity == 'negated')}saw {'a ' * (distance == 'far')}it\n"
    for word, polarity, distance in ROWS
    if (word, polarity, distance) != (WORDS[9], "negated", "far")
)
STUDY = """
[texts]
file = "items.csv"
id = ["item", "polarity", "model"]
surprisal = true
[paradigms.qa]
items = "texts"
answer = "choice"
options = ["yes", "no"]
read = "probabilities"
prompt = "{text}?"
conditions.terse.prompt = "{text}"
[paradigms.rate]
items = "texts"
answer = "number"
scale = [1, 3]
read = "probabilities"
prompt = "{text}:"
"""
EFFECTS = {
    "negation": 'measure = "qa.yes"\nfactors = ["polarity", "model"]\nwithin = "item"',
    "length": 'measure = "surprisal"\nfactors = "polarity"\nwithin = "item"\nby = "model"',
    "wording": 'measure = "qa.yes"\nfactors = ["condition"]',
    "rated": 'measure = "rate"\nfactors = "polarity"',
}


def study(folder, models, effects):
    (folder / "items.csv").write_text(TABLE)
    body = "".join(f'[[analysis.effects]]\nname = "{name}"\n{settings}\n' for name, settings in effects.items())
    return write_study(folder / "a.toml", [models["llama"]], STUDY + body, words=())


@pytest.fixture(scope="module")
def run(tmp_path_factory, models):
    folder = tmp_path_factory.mktemp("effects")
    commands, file = Commands(folder / "lake"), study(folder, models, EFFECTS)
    for command in (("collect", file), ("extract", file), ("analyze", "tiny"), ("report", "tiny")):
        commands(*command)
    return commands


def in_order(run, query):
    found = dict(run.rows(query))
    return np.array([found.get("/".join(row), np.nan) for row in ROWS]).reshape(10, 2, 2)


def effect(run, where):
    [found] = run.rows(
        f"select estimate, estimate_low, estimate_high, p_value, n, n_left_out from effects where {where}"
    )
    return pytest.approx(found)


def paired(scores, n_left_out):
    p_value = stats.permutation_test((scores,), np.mean, permutation_type="samples").pvalue
    return scores.mean(), *stats.ttest_1samp(scores, 0).confidence_interval(), p_value, len(scores), n_left_out


YES = "select item, probability from item_choices where option = 'yes' and condition = '{}'"


def test_columns_named_item_and_model_are_the_users(run):
    y = in_order(run, YES.format("terse"))[:9]
    where = "name = 'negation' and model = 'llama' and condition = 'terse'"
    assert paired((y[:, 1] - y[:, 0]).mean(axis=1), 1) == effect(run, f"{where} and contrast = 'negated - plain'")
    assert paired(np.diff(y[:, 1] - y[:, 0])[:, 0], 1) == effect(run, f"{where} and term = 'polarity:model'")
    cells = dict(run.rows(f"select cell, mean from cell_means where {where}"))
    assert cells["negated / near"] == pytest.approx(y[:, 1, 0].mean())
    assert run.rows(f"select distinct n_contrasts from effects where {where}") == [(6,)]


def test_surprisal_in_subsets(run):
    y = in_order(run, "select item, total from surprisals")
    assert paired(y[:, 1, 0] - y[:, 0, 0], 0) == effect(run, "name = 'length' and subset = 'near'")
    assert paired(y[:9, 1, 1] - y[:9, 0, 1], 1) == effect(run, "name = 'length' and subset = 'far'")
    assert paired(np.diff(np.nanmean(y, axis=2))[:, 0], 0) == effect(run, "name = 'length' and subset is null")


def test_the_paradigms_condition_as_a_factor_pairs_each_text_with_itself(run):
    scores = (in_order(run, YES.format("terse")) - in_order(run, YES.format("default"))).ravel()[:-1]
    [found] = run.rows("select contrast, condition, n, estimate_low, estimate_high from effects where name = 'wording'")
    assert found[:3] == ("terse - default", None, 39)
    assert found[3:] == pytest.approx(tuple(stats.ttest_1samp(scores, 0).confidence_interval()))


def test_ratings_of_independent_texts(run):
    y = in_order(run, "select item, rating from judgments")
    negated, plain = y[:, 1].ravel()[:-1], y[:, 0].ravel()
    test = stats.ttest_ind(negated, plain, equal_var=False)
    expected = negated.mean() - plain.mean(), *test.confidence_interval(), test.pvalue, 39, 0
    assert expected == effect(run, "name = 'rated'")


def test_the_report_has_the_finding_and_a_tidy_table(run):
    report = run.lake / "reports/tiny"
    page = (report / "report.html").read_text()
    assert re.search("llama, the surprisal in nats is [^,]+ higher [^,]*when polarity is “negated”", page)
    assert "“negation” leaves out 1 group that lacked a value." in page
    assert "corrected by Holm" in page
    rows = list(csv.DictReader((report / "figures/tidy-table-1.csv").read_text().splitlines()))
    assert [*rows[0]] == "semlake_item semlake_model condition measure value item model polarity text".split()
    found = {"/".join([row["item"], row["polarity"], row["model"]]): float(row["value"]) for row in rows[:39]}
    assert (len(rows), found) == (78, dict(run.rows(YES.format("default"))))


def test_collect_stores_the_texts_that_the_analysis_needs(tmp_path, models):
    plan = make_plan(study(tmp_path, models, EFFECTS), Store(tmp_path / "lake"))
    assert {job.kind for job in plan.select("collect")} == {"items", "option_scores"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('measure = "qa.Yes"\nfactors = "polarity"', "no measure 'qa.Yes'. Did you mean 'qa.yes'"),
        ('measure = "qa"\nfactors = "polarity"', "The study has: surprisal, qa.yes, qa.no, rate"),
        ('measure = "rate"\nfactors = "condition"', "only the condition 'default'"),
        ('measure = "rate"\nfactors = "polarity"\nby = "Polarity"', "named twice"),
    ],
)
def test_an_effect_that_does_not_fit_is_refused_before_any_model_runs(tmp_path, models, settings, message):
    with pytest.raises(SemlakeError, match=message):
        Commands(tmp_path / "lake")("collect", study(tmp_path, models, {"e": settings}))
    assert not list(tmp_path.glob("lake/**/*.parquet"))

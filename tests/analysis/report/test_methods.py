"""The methods list the steps that gave rows, each with the settings that had an effect on them."""

from semlake.analysis.report import methods
from semlake.analysis.report.methods import has_findings, steps_described
from semlake.analysis.report.rows import Source
from semlake.analysis.report.topics import Topic, topics
from semlake.analysis.settings import AnalysisSettings
from semlake.analysis.steps import STEPS


def described(tables, monkeypatch, **settings):
    topic = Topic("All", "")
    for step in STEPS:
        topic.method(step, step.__name__)
    monkeypatch.setattr(methods, "topics", lambda: {"all": topic})
    analysis = AnalysisSettings.model_validate(settings).model_dump(mode="json")
    return {text: used for _, text, used in steps_described(Source(tables.sql, tables.study), analysis)}


def test_every_step_has_one_paragraph():
    described_steps = [method.step.__name__ for topic in topics().values() for method in topic.methods]
    assert sorted(described_steps) == sorted(step.__name__ for step in STEPS)


def test_a_step_is_described_only_if_it_gave_rows_of_its_own(tables, monkeypatch):
    assert described(tables, monkeypatch) == {} and not has_findings(Source(tables.sql, tables.study))
    tables.add("left_out", word="dog")
    tables.add("rsa", model="a", layer=1, r=0.2)
    tables.add("rsa_variants", study="another")
    assert "Strata" not in (found := described(tables, monkeypatch)) and "Variants" not in found
    assert found["Rsa"] == {}
    assert described(tables, monkeypatch, permutations=9)["Rsa"] == {"permutations": 9}


def test_a_setting_is_listed_once_and_only_as_far_as_it_had_an_effect(tables, monkeypatch):
    tables.add("behavior_rsa", r=0.2)
    tables.add("rsa_variants", dimensions=100)
    tables.add("specificity", r=0.2)
    tables.add("regression", seed=0)
    found = described(tables, monkeypatch, alphas=[1, 10])
    assert found["Variants"] == {"svd_dimensions": [100]} and found["BehaviorRsa"] == found["Specificity"] == {}
    assert found["Ridge"] == {"alphas": [1, 10], "folds": 5, "seeds": [0], "test_share": 0.2}


def test_every_rule_on_settings_fits_the_tables(tables):
    source = Source(tables.sql, tables.study)
    assert not list(methods._used(source, dict.fromkeys(methods._NEEDS_ROWS, 5)))
    assert not list(methods._used(source, {name: [5] for name in methods._VALUES_USED}))
    named = (*methods._NEEDS_ROWS, *methods._VALUES_USED, *methods._UNSAID)
    assert {name.partition(".")[0] for name in named} <= AnalysisSettings.model_fields.keys()

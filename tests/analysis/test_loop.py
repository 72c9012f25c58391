"""The analysis as a whole: steps that fail, parts by date, overlapping commands, and what a change of code redoes."""

import ast
import csv
import errno
import random
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import semlake
from semlake import SemlakeError
from semlake.analysis import limits, loop
from semlake.analysis.facts import Facts
from semlake.analysis.inputs.behavior import Behavior
from semlake.analysis.inputs.references import Outside
from semlake.analysis.layers import Layer
from semlake.analysis.steps import STEPS, behavior_comparisons, drift, result_schemas
from semlake.analysis.steps.neighbors import NeighborOverlap
from semlake.analysis.steps.rsa import Rsa
from semlake.flows import methods, results
from semlake.flows.tables import build, dbt
from semlake.lake import status
from semlake.lake.contents import Contents
from semlake.lake.errors import DamagedFileError
from semlake.lake.records import Description, Model, PlanPart
from semlake.lake.schemas.raw import ITEMS
from semlake.lake.sql import Snapshot
from semlake.lake.status import refuse_replaced
from semlake.lake.store import Store
from support.models import WORDS
from support.studies import Commands

QUICK = {"alignment_permutations": 0, "comparison_permutations": 9, "strata": False, "controls": ["spelling"]}


def add_trials(run, model):
    rng, path = random.Random(model), run.lake.with_name("trials.csv")
    rows = [
        [number, cue, ", ".join(rng.sample([word for word in WORDS[place // 8 * 8 :][:8] if word != cue], 5))]
        for number in range(4)
        for place, cue in enumerate(WORDS)
    ]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["run", "input", "output"], *rows])
    run("import", "trials", path, "--study", "s", "--model", model, "--paradigm", "free_association")


def add_states(run, model, states):
    np.savez(path := run.lake.with_name("states.npz"), words=np.array(WORDS), states=states)
    run("import", "activations", path, "--study", "s", "--model", model, "--strategy", "meaning")


def describe(run, **changes):
    Store(run.lake).update_study("s", lambda old: replace(old, **changes))


def every_result(run):
    tables = Snapshot(Store(run.lake), result_schemas)
    return {name: tables.sql(f"from {name} order by all").fetchall() for name in result_schemas()}


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    run = Commands(tmp_path_factory.mktemp("loop") / "lake")
    add_trials(run, "m")
    states = np.random.default_rng(0).normal(size=(24, 4, 8))
    states[:, 3] = 0.1
    add_states(run, "m", states)
    describe(run, analysis=QUICK)
    run("analyze", "s")
    return run


@pytest.fixture
def run(analysed, semlake_):
    shutil.copytree(analysed.lake, semlake_.lake)
    return semlake_


def raising(error):
    def fail(*_):
        raise error

    return fail


def test_a_step_that_fails_is_named_and_tried_again_and_the_others_are_published(run, monkeypatch):
    describe(run, analysis=QUICK | {"permutations": 3, "neighbors": [3]})
    with monkeypatch.context() as patch:
        patch.setattr(Rsa, "on_curve", raising(ValueError("no such shape")))
        with pytest.raises(SemlakeError, match=r"step Rsa, so rows are missing from rsa, rsa_means.*no such shape"):
            run("analyze", "s")
    with pytest.warns(UserWarning, match=r"a step of the analysis failed \(Rsa\)"):
        assert run.rows("from rsa") == run.rows("from rsa_means") == []
        assert run.rows("select distinct k, is_complete from neighbor_overlap") == [(3, True)]
    assert run.rows("select is_current from studies") == [(False,)]
    page = run.lake / "reports/s/report.html"
    assert "ValueError: no such shape" in run("report", "s") and "no such shape" in page.read_text()
    monkeypatch.setattr(NeighborOverlap, "start", raising(AssertionError("it is current")))
    run("analyze", "s")
    assert run.value("select count(p_value) from rsa") == 2 and "out of date" in page.read_text()
    assert "no such shape" not in run("report", "s")


def test_an_input_that_fails_takes_only_the_steps_that_read_it(run, monkeypatch):
    describe(run, analysis=QUICK | {"max_words": 20})
    monkeypatch.setattr(Outside, "start", raising(SemlakeError("The vectors are odd.")))
    with pytest.raises(SemlakeError, match=r"The cause: The vectors are odd\. The other results"):
        run("analyze", "s")
    failed = status.failed_steps(Snapshot(Store(run.lake)).parts, "s")
    assert failed.keys() == {"Rsa", "NeighborOverlap", "BehaviorRsa", "LeftOut"}
    found = every_result(run)
    assert found["rsa_variants"] and not found["rsa"] and not found["neighbor_overlap"]


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "full"), DamagedFileError("x", "is missing"), RuntimeError("Query interrupted")]
)
def test_a_full_disk_damage_and_an_interrupt_stop_everything(run, analysed, monkeypatch, error):
    describe(run, analysis=QUICK | {"permutations": 3, "neighbors": [3]})
    monkeypatch.setattr(Rsa, "on_layer", raising(error))
    with pytest.raises(KeyboardInterrupt if isinstance(error, RuntimeError) else type(error)):
        results.analyze(Store(run.lake), "s")
    assert every_result(run) == every_result(analysed)


def test_constant_states_are_called_so(analysed):
    for table in ("rsa", "rsa_controls", "rsa_variants", "neighbor_overlap", "regression", "reliability"):
        reasons = analysed.rows(f"select distinct reason from {table} where layer = 3")
        assert reasons == [("every word has the same state",)], table


def test_a_matrix_has_true_cosines_and_needs_a_model_of_the_study(analysed):
    lake = semlake.Lake(analysed.lake)
    found = lake.similarity("s", "m", "meaning", layer=2).loc[WORDS, WORDS]
    states = np.random.default_rng(0).normal(size=(24, 4, 8))[:, 2]
    units = (centred := states - states.mean(axis=0)) / np.linalg.norm(centred, axis=1, keepdims=True)
    np.testing.assert_allclose(found, units @ units.T, atol=1e-6)
    assert lake.similarity("s", "m", "meaning", layer=3).isna().all(axis=None)
    with pytest.raises(SemlakeError, match=r"no model 'other' in its results\. It has: m\."):
        lake.similarity("s", "other", "consensus", strategy="meaning")


def meanwhile(monkeypatch, owner, name, other_command):
    """Runs another command from start to end, just as this one is about to call `name`."""
    original = getattr(owner, name)

    def interrupted(*arguments, **options):
        monkeypatch.setattr(owner, name, original)
        other_command()
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, interrupted)


def analyze_with(run, text):
    (path := run.lake.with_name("settings.toml")).write_text(text)
    run("analyze", "s", "--config", path)


def test_of_two_analyses_the_overtaken_one_publishes_nothing(run, monkeypatch):
    meanwhile(monkeypatch, loop, "publish", lambda: analyze_with(run, "analysis = {strata = false, neighbors = [4]}"))
    with pytest.raises(
        SemlakeError, match=r"meanwhile changed analysis.neighbors of the study 's' from \[3\] to \[4\]"
    ):
        analyze_with(run, "analysis = {strata = false, neighbors = [3]}")
    assert run.rows("select distinct k from neighbor_overlap") == [(4,)]


def test_an_analysis_does_not_bring_back_a_study_that_was_removed(run, monkeypatch):
    original = results.analyze_study

    def and_then_removed(*arguments):
        found = original(*arguments)
        run("remove", "s", "--yes")
        return found

    monkeypatch.setattr(results, "analyze_study", and_then_removed)
    with pytest.raises(SemlakeError, match="has meanwhile removed the study 's'"):
        analyze_with(run, "analysis = {strata = false, neighbors = [3]}")
    assert Store(run.lake).study_names() == [] and run.files("studies/**/*") == {}


def test_an_analysis_does_not_keep_a_part_that_another_has_replaced(run, monkeypatch):
    def there_and_back():
        describe(run, analysis=QUICK | {"neighbors": [3]})
        run("analyze", "s")
        describe(run, analysis=QUICK | {"permutations": 3})

    describe(run, analysis=QUICK | {"permutations": 3})
    meanwhile(monkeypatch, loop, "publish", there_and_back)
    with pytest.raises(SemlakeError, match=r"replaced tables that this one builds on \(results / s / NeighborOverlap"):
        run("analyze", "s")
    run("analyze", "s")
    assert run.rows("select distinct k from neighbor_overlap order by k") == [(5,), (10,), (20,)]


def test_an_overtaken_build_or_report_stops_too(run, monkeypatch):
    with pytest.raises(SemlakeError, match="changed keep_case of the study 's' from true to false"):
        refuse_replaced(replace(now := Store(run.lake).study("s"), keep_case=True), now, "report")
    meanwhile(monkeypatch, methods, "write_methods", lambda: analyze_with(run, "compare_with = 'paper'"))
    with pytest.raises(SemlakeError, match="changed compare_with"):
        run("report", "s")
    assert not (run.lake / "reports/s/report.html").exists()
    describe(run, count_with="strict")
    meanwhile(monkeypatch, build, "publish", lambda: describe(run, count_with="repaired"))
    with pytest.raises(SemlakeError, match='changed count_with of the study \'s\' from "strict" to "repaired"'):
        run("build")
    assert run.rows("select reading from usable_associations where is_counted") == [("repaired",)]


def add_date(run, day):
    date = f"2027-01-{day:02}"
    for name in "ab":
        add_trials(run, f"{name}-{date}")
    models = {f"{name}-{date}": Model(name, written_label=f"{name}-{{date}}", date=date) for name in "ab"}
    describe(run, models=Store(run.lake).study("s").models | models)


def test_a_new_date_costs_the_same_however_many_came_before(run, monkeypatch):
    counts = Counter()

    def count(owner, name, size=lambda *_: 1):
        original = getattr(owner, name)

        def counted(*arguments, **options):
            counts[owner.__name__, name] += size(*arguments)
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, counted)

    def work_for(*days):
        for day in days:
            add_date(run, day)
        counts.clear()
        run("analyze", "s")
        return counts.copy()

    count(drift, "divergence_test"), count(behavior_comparisons, "divergence_test")
    count(Behavior, "__init__"), count(Layer, "__init__"), count(Rsa, "on_layer")
    count(dbt, "prepare_sources", lambda _, shards, *more: len(shards["attempts"]))
    count(type(Store(run.lake).storage), "checked")
    work_for(1, 2)
    third = work_for(3)
    assert work_for(4) == third and third[drift.__name__, "divergence_test"] == 4 and not third["Rsa", "on_layer"]

    pairs = "select model, other_model from behavior_comparisons where model like '%-04' order by all"
    assert run.rows(pairs) == [("a-2027-01-04", "b-2027-01-04"), ("a-2027-01-04", "m"), ("b-2027-01-04", "m")]
    assert run.value("select count(*) from behavior_comparisons") == 3 * 4
    assert run.rows("select other_model, is_first, is_latest from drift where model = 'b-2027-01-04' order by all") == [
        ("b-2027-01-01", True, False),
        ("b-2027-01-03", False, True),
    ]
    assert run.rows("select count(*), count(distinct behavior_model) from specificity") == [(9, 9)]
    assert run.value("select count(*) from word_splits") == 24

    weekly = every_result(run)
    describe(run, plan={PlanPart("a-2027-01-04", "free_association", "default"): 1000})
    counts.clear()
    run("analyze", "s")
    assert not counts["Behavior", "__init__"] and run.rows("select distinct is_complete from drift") == [(False,)]
    describe(run, plan={})
    loop.publish(Store(run.lake), [], lambda part: part["key"][0] == "results")
    run("analyze", "s")
    assert every_result(run) == weekly


def test_the_code_of_a_stage_is_what_it_imports():
    def imported(path):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom | ast.Import):
                for name in node.names:
                    parts = [*(getattr(node, "module", None) or "").split("."), *name.name.split(".")]
                    if (
                        ".".join(parts := [*filter(None, parts)]).startswith(status.NOT_FOLLOWED)
                        or parts[0] != "semlake"
                    ):
                        continue
                    whole = status.PACKAGE.joinpath(*parts[1:])
                    tried = [
                        each for at in (whole, whole.parent) for each in (at.with_suffix(".py"), at / "__init__.py")
                    ]
                    yield next(each for each in tried if each.is_file())

    files = {stage: status.code_files(names) for stage, names in status.STAGES.items()}
    for own in files.values():
        assert {each for path in own if path.suffix == ".py" for each in imported(path)} - own <= {
            status.PACKAGE / "__init__.py"
        }
    folders = {stage: {path.relative_to(status.PACKAGE).parts[:2] for path in own} for stage, own in files.items()}
    assert ("dbt", "macros") in folders["tables"] and not any(top == "analysis" for top, _ in folders["tables"])
    assert ("analysis", "report") in folders["report"] - folders["results"]
    assert any(path.suffix == ".css" for path in files["report"])


@pytest.mark.parametrize(
    ("file", "redone"),
    [
        ("analysis/loop.py", {step.__name__ for step in STEPS}),
        ("lake/activations.py", {step.__name__ for step in STEPS}),
        ("analysis/stats/gains.py", {"ProbeGains"}),
        ("analysis/report/render.py", set()),
    ],
)
def test_a_change_of_code_redoes_what_it_could_change(run, monkeypatch, file, redone):
    read, started = status._read, set()
    monkeypatch.setattr(
        status, "_read", lambda path: (read(path)[0] * (1 + (path == status.PACKAGE / file)), read(path)[1])
    )
    monkeypatch.setattr(loop.Step, "finish", lambda step: started.add(type(step).__name__))
    status.code_digest.cache_clear()
    try:
        run("analyze", "s")
    finally:
        status.code_digest.cache_clear()
    assert started == redone


CLASSES = [{"word": word, "category": "abc"[place // 8]} for place, word in enumerate(WORDS)]
RARE = [*CLASSES[:-1], {"word": WORDS[-1], "category": "d"}]


@pytest.mark.parametrize(
    ("vocabulary", "probes", "message"),
    [
        (CLASSES, {"continuous": True, "held_out": ["a", "b"]}, "can hold out one column"),
        (CLASSES, {"continuous": True}, "is not all numbers"),
        (CLASSES, {"held_out": ["category"]}, "is confounded"),
        (RARE, {}, "Class 'd' of 'category' has only one item"),
    ],
)
def test_a_probe_of_words_that_cannot_work_is_refused_before_any_model_runs(tmp_path, vocabulary, probes, message):
    analysis = {"probes": {"label": "category", **probes}}
    description = Description("s", analysis=analysis, vocabulary=vocabulary, vocabulary_source={"words": []})
    held = Contents.load(Store(tmp_path), "s", must_exist=False)
    facts = Facts.of(held.described_as(description), [("activations", {"model": "m", "strategy": "meaning"})])
    with pytest.raises(SemlakeError, match=message):
        limits.check_settings(facts)


def test_a_class_of_one_text_is_refused_before_any_model_runs(tmp_path):
    rows = [{"item": text, "text": text, "labels": {"kind": kind}} for text, kind in zip("abcde", "xxyyz", strict=True)]
    items = pa.Table.from_pylist(rows, ITEMS)
    held = Contents.load(Store(tmp_path), "s", must_exist=False)
    description = Description("s", analysis={"separation": {"labels": ["kind"]}})
    with pytest.raises(SemlakeError, match="Class 'z' of 'kind' has only one item"):
        limits.check_settings(
            Facts.of(held.described_as(description), [("activations", {"model": "m", "strategy": "mean"})], items)
        )

import csv
import html
import io
import re
from datetime import date, timedelta

import numpy as np
import pytest

from semlake.analysis.report import exhibits
from semlake.analysis.report.charts import PERMUTED, Dots, Lines
from semlake.analysis.report.charts.style import colours, study_palette
from semlake.analysis.report.render import findings, render_report
from semlake.analysis.report.rows import Source
from semlake.analysis.report.topics import topics
from semlake.analysis.steps import STEPS
from semlake.lake.errors import SemlakeError
from semlake.lake.export import to_csv

EXHIBITS = {exhibit.name: exhibit for topic in topics().values() for exhibit in topic.exhibits}
FC = {"strategy": "meaning", "reference": "forced_choice", "condition": "default", "n_words": 51}


def rows_of(tables, name, **slots):
    for model in ("a", "b", "shallow", "deep"):
        tables.add("reliability", model=model)
    return Source(tables.sql, tables.study).rows(EXHIBITS[name].query, **slots)


def render(tables, compare_with=None):
    report = render_report(tables.sql, tables.study, compare_with=compare_with)
    return report, report.files["report.html"].decode()


def test_a_full_study_shows_every_exhibit_under_a_plain_name(hostile):
    _, report = hostile
    figures = set(report.files) - {"report.html"}
    assert all(re.fullmatch(r"figures/[a-z0-9-]+\.(csv|pdf)", path) for path in figures)
    assert {re.sub(r"figures/|(-\d+)?\.\w+$", "", path) for path in figures} == set(EXHIBITS)
    for path in (path for path in figures if path.endswith(".pdf")):
        assert report.files[path].startswith(b"%PDF") and b"/Type3" not in report.files[path]
        assert path.replace(".pdf", ".csv") in figures


def test_the_sql_on_the_page_gives_the_csv(hostile):
    tables, report = hostile
    page = report.files["report.html"].decode()
    found = re.findall(r'<figure id="exhibit-([^"]+)">.*?<code>(.*?)</code>', page, re.DOTALL)
    assert len(found) == sum(path.endswith(".csv") for path in report.files)
    for name, query in found:
        again = to_csv(tables.sql(html.unescape(query)).to_arrow_table())
        assert again.encode() == report.files[f"figures/{name}.csv"], name


def test_a_formula_stays_text_in_a_csv(hostile):
    _, report = hostile
    cues = {row["cue"] for row in csv.DictReader(io.StringIO(report.files["figures/neighbors-1.csv"].decode()))}
    assert {"'=1+1", "{{ x }}", "'); drop"} <= cues


def test_another_study_in_the_tables_changes_nothing(tables):
    tables.associations({"a": 2, "b": 3}).operators(n_layers=2).narratives(n_layers=2)
    tables.add("completeness", model="a", part="meaning", planned=2, done=1, is_complete=False)
    report = render_report(tables.sql, "other' or '1'='1", compare_with=None)
    assert report.headlines == ["This study has no findings yet."]
    assert list(report.files) == ["report.html"]
    assert b"<section" not in report.files["report.html"]


def test_joins_stay_within_the_study(tables):
    def everything():
        source = Source(tables.sql, "made-up")
        return [
            source.rows(exhibit.query, **slots)
            for exhibit in EXHIBITS.values()
            for slots in (source.rows(exhibit.each) if exhibit.each else [{}])
        ]

    alone = None
    for tables.study in ("made-up", "twin"):
        tables.associations({"a": 2, "b": 3}).operators(n_layers=2).narratives(n_layers=2)
        alone = alone or everything()
    assert everything() == alone


def test_the_mean_over_models_goes_by_relative_depth(tables):
    rng = np.random.default_rng(1)
    curves = {"shallow": rng.random(4), "deep": rng.random(7)}
    for model, curve in curves.items():
        for layer, r in enumerate(curve, start=1):
            tables.add("rsa", FC, model=model, layer=layer, r=r)
            tables.add("rsa", FC, model=model, layer=layer, r=-r, condition="terse")
    rows = rows_of(tables, "rsa-by-depth")
    for condition, sign in (("default", 1), ("terse", -1)):
        depth, r = np.array([(row["depth"], row["r"]) for row in rows if row["condition"] == condition]).T
        each = [np.interp(depth, np.arange(1, len(c) + 1) / len(c), c) for c in curves.values()]
        assert (depth.min(), depth.max()) == (0.25, 1)
        np.testing.assert_allclose(r, sign * np.mean(each, axis=0))


def test_a_gap_in_one_model_is_a_gap_in_the_mean(tables):
    for layer in (1, 2, 3):
        tables.add("rsa", FC, model="a", layer=layer, r=0.2)
        tables.add("rsa", FC, model="b", layer=layer, r=None if layer == 2 else 0.6)
    assert [row["r"] for row in rows_of(tables, "rsa-by-depth")] == pytest.approx([0.4, None, 0.4])


def test_a_deep_model_weighs_no_more_than_a_shallow_one(tables):
    for model, n_layers, overlap in (("a", 1, 0.1), ("b", 9, 0.5)):
        for layer in range(1, n_layers + 1):
            tables.add("neighbor_overlap", FC, model=model, layer=layer, k=5, overlap=overlap, n_words=51)
    (row,) = rows_of(tables, "overlap-by-k")
    assert (row["overlap"], row["chance"]) == pytest.approx((0.3, 0.1))


def test_conditions_seeds_ranks_and_features_are_kept_apart_or_named(tables, undrawn):
    tables.associations({"a": 2}, conditions=("default", "terse")).operators(n_layers=2)
    probe = {"model": "small", "strategy": "generated", "label": "operator", "probe": "centroid"}
    for extra in ({"features": "states"}, {"features": "deltas", "rank": 2}):
        tables.add("probes", probe, extra, split="loco", is_masked=False, layer=1, f1=0.4, chance=1 / 3)
    report, page = render(tables)
    assert "F1 by layer: deltas · rank 2" in page
    assert "F1 by layer: states · unconfined" in page
    assert "mean over 2 seeds" in page
    assert page.count("helps to predict the states of held-out") == 2
    assert len(report.headlines) == 6
    assert report.headlines[5].startswith("The report has ")
    assert "figures/rsa-by-depth.pdf" not in report.files


def test_null_is_undefined_with_its_reason(tables):
    tables.add("rsa", FC, model="a", layer=1, reason="no usable response")
    tables.add("rsa_means", FC, model="a", reason="no usable response")
    tables.add("reliability", model="a", paradigm="forced_choice", measure="retest", reason="imported")
    report, page = render(tables)
    assert report.headlines == ["No finding rests on the match of a with forced choice: no usable response."]
    assert "exhibit-rsa-" not in page
    assert re.search(r">undefined</td>.*imported", page)
    assert not re.search(r"0\.00|>None<|>nan<", page)
    tables.add("rsa", FC, model="a", layer=2, r=0.3)
    assert "1 value undefined, and not drawn: no usable response." in render(tables)[1]


def test_incomplete_data_is_marked_with_what_is_missing(tables):
    tables.add("rsa_means", FC, model="a", r=0.3, is_complete=False)
    report, _ = render(tables)
    assert "rsa_means came from part of the data" in report.headlines[-1]
    tables.add("completeness", model="a", part="forced_choice", planned=1000, done=200, is_complete=False)
    report, page = render(tables)
    assert "forced choice of a has 200 of 1,000" in report.headlines[-1]
    assert "Incomplete data." in page


def test_complete_data_is_not_marked(hostile):
    assert b"ncomplete data" not in hostile[1].files["report.html"]


def test_a_figure_is_the_same_each_time(tables):
    tables.add("rsa_means", FC, model="a", r=0.3, r_low=0.2, r_high=0.4)
    tables.add("reliability", model="a")
    source = Source(tables.sql, tables.study)
    first, second = (list(exhibits.show(EXHIBITS["rsa-means"], source, {}, True)) for _ in range(2))
    assert first == second
    assert first[0].image


def test_a_chart_refuses_two_rows_on_one_mark():
    rows = [{"model": "a", "layer": 1, "r": r} for r in (0.1, 0.2)]
    for chart in (Lines("r", "", "model"), Dots("r", "", "layer", "model")):
        with pytest.raises(ValueError, match="one mark"):
            chart.draw(rows, {})


def test_a_reference_keeps_its_colour_whatever_stands_beside_it():
    names = ["forced_choice", "bert", "glove", "norms"]
    palette = study_palette(names)
    together = colours([{"reference": name} for name in names], "reference", palette)
    assert len({style["color"] for style in together.values()}) == len(names)
    for name in names:
        assert colours([{"reference": name}], "reference", palette) == {(name,): together[name,]}


def test_an_unknown_publication_is_refused(tables):
    with pytest.raises(SemlakeError, match="paper, operators, narratives"):
        render(tables, "papre")


def test_the_findings_compare_a_model_with_people(tables):
    _, page = render(tables.questions("small", "size"))
    assert "small matches people in which words get similar answers: r = 0.4" in page
    assert "the responses of small differ from those of people by more than chance (p = 0.005)" in page
    assert "gives the points of the scale only 20.0% of its probability" in page


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing takes most of a report's time. This keeps the rows that each chart would get."""
    drawn = []
    monkeypatch.setattr(exhibits, "_draw", lambda chart, rows, *_: (drawn.append(rows), (b"", b""))[1])
    return drawn


def test_a_step_that_gave_no_rows_breaks_nothing_and_adds_no_claim(tables, undrawn):
    tables.associations({"a": 2, "b": 2}).operators(n_layers=2).narratives(n_layers=2)
    tables.questions("a", "size").twin("a", "untrained").interventions("a", "animals").dates("m", "dog")
    for model in "ab":
        tables.add("completeness", model=model, part="meaning", planned=64, done=64)
    tables.sql("select 1")

    def claims(source):
        return {sentence[:40] for sentence in findings(source).sentences}

    whole = claims(Source(tables.sql, tables.study))
    for step in STEPS:
        tables.db.begin()
        source = Source(tables.sql, tables.study)
        for table in step.tables:
            tables.db.execute(f"delete from {table}")
        for exhibit in EXHIBITS.values():
            if not step.tables.keys().isdisjoint(re.findall(r"\w+", exhibit.query)):
                list(exhibits.show(exhibit, source, {}, True))
        assert claims(source) <= whole, step
        tables.db.rollback()


def test_nothing_is_claimed_of_behaviour_whose_reliability_is_missing(tables, undrawn):
    tables.associations({"a": 2, "b": 2}).questions("a", "size").twin("a", "untrained").sql("select 1")
    tables.db.execute("delete from reliability")
    report, page = render(tables, "paper")
    for claim in ("tend to lie close", "better than", "On held-out words", "matches people", "A copy of", "(behaviour"):
        assert not any(claim in sentence for sentence in findings(Source(tables.sql, tables.study)).sentences)
    assert "for consensus" in page
    assert any("2 held and 8 are undecided" in headline for headline in report.headlines)


def test_a_topic_names_the_steps_whose_tables_it_shows():
    for name, topic in topics().items():
        queries = " ".join(exhibit.query for exhibit in topic.exhibits)
        for step in topic.steps:
            assert any(re.search(rf"from {table}\b", queries) for table in step.tables), (name, step)


def test_a_year_of_dates_draws_and_says_no_more_than_a_month(tables, undrawn):
    def size(weeks):
        for week in weeks:
            day = date(2027, 1, 4) + timedelta(weeks=week)
            who = {"model": f"m-{day}", "paradigm": "free_association", "condition": "default"}
            tables.add("models", who, family="m", date=str(day))
            tables.add("reliability", who, measure="split_half", is_too_noisy=False)
            tables.add("behavior_rsa", who, tables.fit(0.4), reference="norms")
            tables.add("neighbors", who, cue="dog", rank=1, neighbor="cat")
        undrawn.clear()
        report, _ = render(tables)
        assert f"m-{day} (behaviour only)" in report.headlines[-1]
        return report, (len(report.files), len(report.headlines), sum(map(len, undrawn)))

    (_, month), (report, year) = size(range(4)), size(range(4, 52))
    assert month == year
    assert report.files["figures/behavior-rsa.csv"].count(b"m-2027") == 52


def test_two_properties_have_a_panel_each(tables):
    for label in ("size", "valence"):
        tables.add("property_probes", model="a", strategy="meaning", label=label, layer=1, r2=0.3, n_items=64)
    assert "figures/property-probes.pdf" in render(tables)[0].files


def test_a_long_answer_is_shortened_on_the_page_and_whole_in_the_csv(tables):
    who = {"model": "a", "paradigm": "free_association", "condition": "default", "reading": "strict"}
    tables.add("repairs", who, outcome="rejected", rule="cue", n=1, example="r" * 100_000)
    files = render_report(tables.sql, tables.study, compare_with=None).files
    assert f">{'r' * 299}…<" in files["report.html"].decode() and b"r" * 100_000 in files["figures/repairs.csv"]


def test_the_mean_over_models_has_no_twin_and_no_noisy_answers(tables):
    tables.add("models", model="twin", twin_of="a")
    for model, r in (("a", 0.2), ("b", 0.4), ("noisy", 0.0), ("twin", 0.9)):
        tables.add("rsa", FC, model=model, layer=1, r=r)
        who = {"model": model, "paradigm": "forced_choice", "condition": "default"}
        tables.add("reliability", who, is_too_noisy=model == "noisy")
    assert [(row["r"], row["n_models"]) for row in rows_of(tables, "rsa-by-depth")] == [(pytest.approx(0.3), 2)]


def test_a_study_may_choose_its_question_and_main_figure(tables):
    for layer in (1, 2):
        tables.add("gdv", model="m", label="style", layer=layer, gdv=-0.3, p_value=0.001, n_items=40)
        tables.add("property_probes", model="m", label="size", layer=layer, r2=0.5, p_value=0.01, n_items=40)
    report = render_report(
        tables.sql, tables.study, compare_with=None, question="<Why>?", main_figure="property-probes"
    )
    opening = report.files["report.html"].decode().partition("</header>")[0]
    assert "&lt;Why&gt;?" in opening
    assert re.findall('id="exhibit-(.*?)"', opening) == ["property-probes"]
    assert "“size”" in report.headlines[0]


def shown(tables, name):
    return list(exhibits.show(EXHIBITS[name], Source(tables.sql, tables.study), {}, True))


def test_noisy_answers_give_no_neighbours_and_no_correlation_but_can_differ(tables):
    who = {"model": "a", "paradigm": "free_association"}
    tables.add("neighbors", model="a", strategy="meaning", layer=1, cue="dog", rank=1, neighbor="cat")
    for condition, neighbor in (("default", "cat"), ("steered", "axe")):
        tables.add("reliability", who, condition=condition, is_too_noisy=condition == "steered")
        tables.add("neighbors", who, condition=condition, cue="dog", rank=1, neighbor=neighbor)
    pair = {"condition": "default", "other_model": "a", "other_condition": "steered", "n_cues": 64}
    tables.add("behavior_comparisons", who, pair, tables.fit(0.2), divergence=0.92, p_value=0.015)
    [neighbors] = shown(tables, "neighbors")
    assert "1 of the 1 neighbours" in neighbors.reading and "free association (steered)" in neighbors.remarks[0]
    assert "a with a (steered)" in shown(tables, "behavior-comparisons")[0].remarks[0]
    assert shown(tables, "response-comparisons")[0].reading == "The divergence is 0.92 for a with a (steered)."


def test_one_point_is_no_change_and_a_twin_is_no_rival(tables, undrawn):
    who = {"model": "a", "paradigm": "scored_choice", "condition": "default", "strategy": "meaning", "n_words": 64}
    tables.add("reliability", who, measure="coverage", runs=0.5, layer=1, r=0.39)
    tables.add("models", model="twin", twin_of="a")
    for model in ("a", "twin"):
        tables.add("specificity", who, model=model, behavior_model="a", r=0.3)
    assert shown(tables, "budget")[0].reading == "Each curve has only one point."
    assert shown(tables, "specificity") == []


def test_each_band_of_permuted_labels_has_its_own_panel():
    rows = [{"label": label, "layer": 1, "gdv": -0.1, "null_low": -0.02, "null_high": 0.02} for label in "ab"]
    figure = Lines("gdv", "", "label", band=PERMUTED).draw(rows, {})
    assert [(axes.get_title(), len(axes.collections)) for axes in figure.axes] == [("a", 1), ("b", 1)]

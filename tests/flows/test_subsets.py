"""Subsets, repeated texts and the user's own columns, from a table to the report."""

import csv

import numpy as np
import pyarrow as pa
import pytest

import semlake
from semlake.analysis.inputs.labels import Labels, ProbeSettings
from semlake.lake.schemas.raw import ITEMS
from support.models import WORDS
from support.studies import Commands, write_study

STUDY = """
[texts]
file = "items.csv"
target = "layer"
surprisal = true
[states]
strategies = ["target"]
[analysis.probes]
label = "condition"
classifiers = ["centroid"]
permutations = 19
[analysis.separation]
labels = ["condition"]
permutations = 19
mds = false
[analysis.minimal_pairs]
pair = "study"
acceptable = "regions"
by = "model"
"""


def save(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.fixture(scope="module")
def senses(tmp_path_factory, models):
    """Two words have two senses each, and a third has one. Every column has a name that semlake uses too."""
    folder = tmp_path_factory.mktemp("senses")
    rows = [
        {
            "text": f"{WORDS[10 + n % 2]} {WORDS[12 + n // 2]} {word}",
            "layer": word,
            "condition": f"{word} {n % 2 if place < 2 else 0}",
            "study": f"{word} {n // 2}",
            "regions": ["good", "bad"][n % 2],
            "model": ["llama", "other", "<script>"][place],
        }
        for place, word in enumerate(WORDS[:3])
        for n in range(12)
    ]
    rows += [row | {"study": f"again {row['study']}"} for row in rows[:12]]
    save(folder / "items.csv", rows)
    commands = Commands(folder / "lake")
    commands("run", write_study(folder / "a.toml", [models["llama"]], STUDY, words=()))
    return commands


def test_senses_are_probed_within_each_word(senses):
    query = "select subset, f1, chance, n_items, n_repeats, n_targets, reason from probes where layer = 2"
    found = {subset: rest for subset, *rest in senses.rows(query)}
    assert found[None][0] == pytest.approx((found[WORDS[0]][0] + found[WORDS[1]][0]) / 2)
    assert found[None][1:5] == [0.5, 24, 12, 2]
    assert WORDS[2] in found[None][5]
    assert found[WORDS[2]][0] is None
    assert "only one class" in found[WORDS[2]][5]
    assert senses.rows("select distinct f1 from probes where layer = 0") == [(None,)]
    assert senses.rows("select gdv from gdv where layer = 0 and subset is null") == [(None,)]
    own = semlake.Lake(senses.lake).activations("tiny", "llama", "target").layer(2)[12:24]
    assert found[WORDS[1]][0] == pytest.approx(semlake.analysis.probe(own, [0, 1] * 6))
    gdv = senses.value("select gdv from gdv where layer = 2 and subset = ?", WORDS[1])
    assert gdv == pytest.approx(semlake.analysis.gdv(own, [0, 1] * 6))


def test_a_repeated_pair_does_not_narrow_the_interval(senses):
    from scipy.stats import binomtest

    totals = np.array(senses.rows("select total from surprisals order by item::int")).reshape(-1, 2)
    wins = totals[:, 0] < totals[:, 1]
    query = "select subset, accuracy, accuracy_low, accuracy_high, n_pairs, p_value from minimal_pairs"
    found = {subset: rest for subset, *rest in senses.rows(query + " where measure = 'total'")}
    for subset, own, n_pairs in (("llama", wins[:6], 12), ("other", wins[6:12], 6)):
        test = binomtest(int(own.sum()), 6)
        assert found[subset] == pytest.approx([own.mean(), *test.proportion_ci(method="wilson"), n_pairs, test.pvalue])
    assert (found[None][0], found[None][3]) == (pytest.approx(wins.mean()), 24)


def test_the_report_keeps_the_whole_and_its_subsets_apart(senses):
    text = (senses.lake / "reports/tiny/report.html").read_text()
    assert "the mean within 2 target words" in text
    assert f"Left out for having one class or too few texts: “{WORDS[2]}”" in text
    assert text.count("the acceptable text is the less surprising one in") == 1
    assert "of 24 pairs" in text
    assert "<script>" not in text


def test_columns_with_our_names_stay_the_users(senses, tmp_path):
    assert senses.rows("select distinct study from items") == [("tiny",)]
    assert senses.rows("select labels['study'], labels['regions'], labels['model'] from items where item = '13'") == [
        (f"{WORDS[1]} 0", "good", "other")
    ]
    assert senses.rows("select distinct model from text_checks") == [("llama",)]
    balance = "select value, n_items from design_balance where label = 'model' order by all"
    assert senses.rows(balance) == [("<script>", 12), ("llama", 24), ("other", 12)]
    senses("export", "tiny", tmp_path / "copy")
    copy = Commands(tmp_path / "copy")
    copy("remove", "tiny", "--model", "llama", "--yes")
    assert copy.rows("from items order by all") == senses.rows("from items order by all")
    assert copy.rows(balance) == senses.rows(balance)


def test_the_id_is_a_column_and_items_need_no_text():
    rows = [{"item": str(n), "text": None, "labels": {"y": str(n % 2)}} for n in range(8)]
    labels = Labels.of_texts(pa.Table.from_pylist(rows, ITEMS))
    [plan] = labels.probe_bases(ProbeSettings(label="y", held_out=["item"]))[None].plans
    assert (len(plan.kept), plan.strictest) == (8, "item")


@pytest.mark.parametrize("is_continuous", [False, True])
def test_a_subset_is_what_its_rows_give_alone(semlake_, tmp_path, is_continuous):
    rng, groups = np.random.default_rng(0), ["a"] * 20 + ["b"] * 20 + ["tiny"]
    rows = [{"item": f"t{n}", "text": f"text {n}", "y": n % 2, "condition": each} for n, each in enumerate(groups)]
    states = rng.normal(size=(41, 2, 6))
    states[:20] += 3 * (np.arange(20) % 2)[:, None, None]
    for name, n, by in (("all", 41, 'by = "condition"'), ("part", 20, "")):
        np.savez(tmp_path / "states.npz", items=[row["item"] for row in rows[:n]], states=states[:n])
        semlake_("import", "texts", save(tmp_path / "texts.csv", rows[:n]), "--study", name)
        semlake_(
            "import", "activations", tmp_path / "states.npz", "--study", name, "--model", "m", "--strategy", "last"
        )
        probes = f'label = "y"\ncontinuous = {str(is_continuous).lower()}\ntested = ["centroid"]\nheld_out = []\n{by}'
        (tmp_path / "c.toml").write_text(f'[analysis.probes]\n{probes}\n[analysis.separation]\nlabels = ["y"]\n{by}')
        semlake_("analyze", name, "--config", tmp_path / "c.toml")
    for table in ["property_probes"] if is_continuous else ["probes", "probe_gains", "gdv", "confusion"]:
        query = f"select * exclude (study, subset) from {table} where study = ? and subset is not distinct from ?"
        assert semlake_.rows(query + " order by all", "all", "a") == semlake_.rows(
            query + " order by all", "part", None
        )
        assert semlake_.rows(query, "all", "a")
    semlake_("report", "all")
    text = (semlake_.lake / "reports/all/report.html").read_text()
    assert text.count("in 1 of 2 subsets (“a”)") >= 2
    assert "in m (tiny)" in text

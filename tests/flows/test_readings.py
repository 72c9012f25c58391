"""Reading times with a planted effect, from a study file to the report."""

import html
import re
import shutil

import duckdb
import numpy as np
import pandas as pd
import pytest
import wordfreq

from semlake import Lake, SemlakeError
from semlake.flows.results import report
from semlake.lake.store import Store
from support.models import WORDS
from support.studies import Commands, write_study

N_TEXTS, N_WORDS, N_PEOPLE, SLOPE = 24, 12, 8, 40
TEXTS = '[texts]\nfile = "texts.csv"\nsurprisal = true\n'
READINGS = """
[[readings]]
name = "lab"
file = "times.csv"
participant = "subject"
measures = ["RT", "early", "noise"]
spillover = 1
skip = "[.]"
"""


def study_file(folder, models, body, top=""):
    return write_study(folder / "study.toml", [models["llama"], models["gpt2"]], TEXTS + body, words=(), top=top)


@pytest.fixture(scope="module")
def planted(tmp_path_factory, models):
    """People slow down with llama's surprisal. The column `early` has each time one word too early."""
    folder, rng = tmp_path_factory.mktemp("readings"), np.random.default_rng(0)
    texts = [" ".join(rng.choice(WORDS, N_WORDS)) + "." for _ in range(N_TEXTS)]
    pd.DataFrame({"item": range(N_TEXTS), "text": texts}).to_csv(folder / "texts.csv", index=False)
    run = Commands(folder / "lake")
    run("extract", study_file(folder, models, ""))
    run("build")
    query = "select item, position, word, surprisal from word_surprisals where model = 'llama' order by all"
    words = Lake(run.lake).sql(query).df()
    people = pd.DataFrame({"subject": [f"secret{n}" for n in range(N_PEOPLE)], "age": range(7001, 7001 + N_PEOPLE)})
    rows = people.merge(words, how="cross")
    rows["noise"] = rng.normal(size=len(rows))
    noise = rng.normal(0, SLOPE * words["surprisal"].std(), len(rows))
    rows["RT"] = 200 + 5 * rows["word"].str.len() + SLOPE * rows["surprisal"] + noise
    rows["early"] = rows.groupby(["subject", "item"])["RT"].shift(-1)
    rows.loc[rng.random(len(rows)) < 0.05, "RT"] = np.nan
    rows.drop(columns="surprisal").sample(frac=1, random_state=0).to_csv(folder / "times.csv", index=False)
    run("extract", study_file(folder, models, READINGS))
    run("analyze", "tiny")
    return folder, rows


@pytest.fixture
def run(planted, tmp_path):
    shutil.copytree(planted[0], tmp_path, dirs_exist_ok=True)
    return Commands(tmp_path / "lake")


def fit(run, measure="RT", model="llama"):
    return Lake(run.lake).sql("from reading_fits where measure = ? and model = ?", [measure, model]).df().iloc[0]


def test_the_fit_equals_a_plain_one_and_finds_the_planted_slope(planted, run):
    words = planted[1].groupby(["item", "position", "word"], as_index=False)[["RT", "surprisal"]].mean()
    words["length"], words["one"] = words["word"].str.len(), 1
    words["frequency"] = [wordfreq.zipf_frequency(word, "en") for word in words["word"]]
    words = words.join(words.groupby("item")[["length", "frequency", "surprisal"]].shift().add_suffix("1"))
    words = words[~words["word"].str.endswith(".")].dropna()
    baseline = ["one", "position", "length", "frequency", "length1", "frequency1"]
    without, with_ = (
        np.linalg.lstsq(words[each], words["RT"]) for each in (baseline, [*baseline, "surprisal1", "surprisal"])
    )
    found = fit(run)
    assert (found["n_words"], found["n_texts"]) == (len(words), N_TEXTS)
    assert found["in_sample_gain"] == pytest.approx(len(words) / 2 * np.log(without[1][0] / with_[1][0]), rel=1e-5)
    assert found["slope"] == pytest.approx(with_[0][-1], rel=1e-5) and found["slope"] == pytest.approx(SLOPE, rel=0.1)
    assert found["gain_low"] > 0 > fit(run, "noise")["gain_low"]
    assert found["ceiling"] == pytest.approx(found["r2"], abs=0.05) and fit(run, "noise")["ceiling"] < 0.3
    assert run.rows("select measure from reading_fits where seems_shifted and model = 'llama'") == [("early",)]
    query = "select model, difference_high < 0, p_holm < 0.01 from reading_comparisons where measure = 'RT'"
    assert run.rows(query) == [("gpt2", True, True)]


def test_the_report_says_what_was_found(run):
    printed = html.unescape(report(Store(run.lake), "tiny").report.read_text(encoding="utf-8"))
    assert "both models helps to predict “RT” in “lab”" in printed
    assert "both models does not clearly help to predict “noise”" in printed
    assert "The surprisal of llama predicts “RT” in “lab” better than that of gpt2." in printed
    assert "the next word's surprisal clearly predicts “early”" in printed
    assert (run.lake / "reports/tiny/figures/reading-gains.pdf").exists()
    assert all(part in run("methods", "tiny") for part in ("`spillover = 1`", "each text held out in turn"))


def test_other_measures_and_baselines_only_recompute(run, models, tmp_path):
    raw, body = run.files("raw/**/*"), READINGS.replace('"RT", "early", "noise"]', '"RT"]\nbaseline = "noise:length"')
    (tmp_path / "times.csv").unlink()
    run("analyze", "tiny", "--config", study_file(tmp_path, models, body.replace("= 1", "= 0").replace("[.]", "^zz")))
    assert raw and run.files("raw/**/*") == raw
    assert fit(run)["n_left_out"] == 0 and fit(run)["baseline_r2"] < 0.05
    assert run.rows("select distinct measure from reading_fits") == [("RT",)]


def test_no_participant_is_in_the_lake_and_the_readings_can_be_exported_and_removed(run, tmp_path):
    for path in run.lake.rglob("*"):
        if path.is_file():
            content = pd.read_parquet(path).to_csv().encode() if path.suffix == ".parquet" else path.read_bytes()
            assert b"secret" not in content
    assert run.rows("select distinct column_name from word_readings order by all") == [("early",), ("noise",), ("rt",)]
    assert run.rows("select planned, done from completeness where part = 'lab'") == [(1, 1)]
    run("export", "tiny", tmp_path / "out.duckdb")
    assert duckdb.connect(tmp_path / "out.duckdb").sql("select count(*) from reading_fits").fetchall() == [(6,)]
    run("export", "tiny", tmp_path / "out")
    assert Commands(tmp_path / "out").rows("from word_readings order by all") == run.rows(
        "from word_readings order by all"
    )
    with pytest.raises(SemlakeError, match=r"'lab' only as sums or means.*--reference=lab"):
        run("remove", "tiny", "--participant", "secret1", "--yes")
    run("remove", "tiny", "--reference", "lab", "--yes")
    run("analyze", "tiny")
    assert not run.rows("from word_readings") and not run.rows("from reading_fits")
    assert run.value("select is_complete from studies")
    (times := tmp_path / "times.csv").write_text(re.sub(r"(?m)^secret1,.*\n", "", times.read_text()))
    run("extract", tmp_path / "study.toml")
    run("build")
    assert run.value("select max(n_participants) from word_readings") == N_PEOPLE - 1


@pytest.mark.parametrize(
    ("setting", "top", "message"),
    [
        ('measures = "gaze"', "", "no column 'gaze' of numbers"),
        ('measures = "RT"\nbaseline = ["age"]', "", "no column 'age' of numbers"),
        ('measures = "RT"\nbaseline = ["rt:length"]', "", "cannot be in their `baseline`"),
        ('measures = "RT"\nskip = "(a"', "", "no pattern"),
        ('measures = "RT"\nspillover = 11', "", "limit of 10"),
        ('measures = "RT"', 'language = "eu"', "no frequencies for the language 'eu'"),
        ('measures = "RT"\nword = "subject"', "", "different columns"),
        ('measures = "RT"\nword = "age"', "", "line 2 has the word '700"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(run, models, tmp_path, setting, top, message):
    study = study_file(tmp_path, models, READINGS.partition("measures")[0] + setting, top)
    with pytest.raises(SemlakeError, match=message):
        Commands(tmp_path / "new")("extract", study)
    assert not list((tmp_path / "new").rglob("*.parquet"))

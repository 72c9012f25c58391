"""The headlines under the strict reading, against the same study counted strictly."""

import csv
import itertools
import random

import numpy as np
import pytest

from support.models import WORDS
from support.servers import StandIn
from support.studies import Commands, write_study

STUDY = """
[free_association]
runs = 8
prompt = "words {cue}"
conditions.listed = {prompt = "list {cue}"}
[paradigms.size]
items = "words"
answer = "number"
scale = [1, 9]
style = "chat"
sampled_retries = 0
prompt = "size {cue}"
[paradigms.alike]
items = "pairs"
answer = "number"
scale = [1, 9]
style = "chat"
sampled_retries = 0
sample = 40
prompt = "alike {cue} {other}"
[paradigms.odd]
items = "triplets"
answer = "choice"
style = "chat"
sampled_retries = 0
sample = 40
runs = 1
prompt = "odd {a} {b} {c}"
[analysis]
alignment_permutations = 0
comparison_permutations = 9
strata = false
"""
RESULTS = {
    "rsa_means": ("model, reference, condition", "r", "condition is not null"),
    "behavior_rsa": ("model, condition, reference", "r", "true"),
    "behavior_comparisons": ("model, condition, other_model, other_condition", "r", "true"),
    "rating_correlations": ("model, paradigm, condition, ratings", "rho", "layer is null"),
    "triplet_agreement": ("subject, layer", "accuracy", "true"),
    "drift": ("model, paradigm, condition", "p_value", "true"),
}


def associates(cue, rng):
    return rng.sample([word for word in WORDS[WORDS.index(cue) // 8 * 8 :][:8] if word != cue], 5)


def answer(prompt, seed):
    """About half of the answers need repair, and under `listed` the strict reading finds nothing at all."""
    (task, *words), rng = prompt.split(), random.Random(f"{prompt} {seed}")
    is_messy = rng.random() < 0.5
    if task == "list":
        return "\n" + "\n".join(["-", *(f"- {word}" for word in associates(words[0], rng))])
    if task == "words":
        found = associates(words[0], rng)
        return "output: " + ", ".join(f"{n}. {word}" if is_messy else word for n, word in enumerate(found, 1))
    said = rng.choice(words) if task == "odd" else str(rng.randint(1, 9))
    return f"**{said}**" if is_messy else said


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("readings"), np.random.default_rng(0)
    run = Commands(folder / "lake")
    with StandIn(answer) as server, pytest.MonkeyPatch.context() as patch:
        model = f'{{id = "m", label = "hosted-{{date}}", backend = "http", base_url = "{server.url}"}}'
        for date in ("2027-03-01", "2027-03-02"):
            patch.setenv("SEMLAKE_DATE", date)
            run("collect", write_study(folder / "s.toml", [model], STUDY))

    def brought(kind, header, rows, *options):
        with (folder / "rows.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header, *rows])
        run("import", kind, folder / "rows.csv", "--study", "tiny", *options)

    trials = [[n, cue, answer(f"words {cue}", -n)] for n in range(8) for cue in WORDS]
    brought("trials", ["run", "input", "output"], trials, "--model", "m", "--paradigm", "free_association")
    pairs = [[*pair, rng.random()] for pair in itertools.combinations(WORDS, 2)]
    brought("ratings", ["word1", "word2", "rating"], pairs, "--name", "people")
    brought("properties", ["word", "weight"], [[word, rng.random()] for word in WORDS], "--name", "norms")
    states = rng.normal(size=(24, 3, 8)) + rng.normal(size=(3, 3, 8)).repeat(8, axis=0)
    np.savez(folder / "states.npz", words=np.array(WORDS), states=states)
    run("import", "activations", folder / "states.npz", "--study", "tiny", "--model", "m", "--strategy", "meaning")
    run("analyze", "tiny")
    return run


def values(run, prefix=""):
    found = {}
    for table, (key, value, where) in RESULTS.items():
        rows = run.rows(f"select {key}, {prefix}{value} from {table} where {where}")
        found[table] = {tuple(row[:-1]): row[-1] for row in rows if row[-1] is not None}
    return found


@pytest.mark.slow
def test_the_report_gives_both_readings_and_they_equal_a_strict_study(run, tmp_path):
    counted, strictly, said = values(run), values(run, "strict_"), run("report", "tiny")
    [(key, r)] = counted["rsa_means"].items()
    strict_r = f"r = {strictly['rsa_means'][key]:.2f}"
    assert f"r = {r:.2f} (strictly, {strict_r})" in said
    assert f"% of the responses in free association, and the strict reading gives {strict_r}." in said
    page = (run.lake / "reports/tiny/report.html").read_text()
    for paradigm in ("size", "alike", "odd"):
        assert f"% of the responses in {paradigm}, and the strict reading gives " in page
    assert "100% of the responses in free association (listed), and the strict reading leaves too few" in page
    print(said)

    (tmp_path / "strict.toml").write_text('count_with = "strict"')
    run("analyze", "tiny", "--config", tmp_path / "strict.toml")
    for table, rerun in values(run).items():
        assert rerun and strictly[table] == pytest.approx(rerun, abs=1e-5), table
        assert rerun != counted[table], table
    assert "Repair supplied" not in run("report", "tiny")

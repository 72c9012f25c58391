"""The planted study, through `import`, `build`, `analyze` and `report`."""

import csv
import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy import stats

import semlake
from semlake.analysis import shelf, workspace
from semlake.analysis.stats.geometry import Geometry
from semlake.lake.manifest import publish
from semlake.lake.store import Store
from support import plain
from support.studies import CASES, Commands

PLANTED = CASES / "planted"
WORDS = sorted(np.load(PLANTED / "alpha.meaning.npz")["words"].tolist())
RATINGS = [(WORDS[i].upper(), WORDS[i * 7 % 120], i % 9) for i in range(1, 40)]
NORMS = [
    (cue.upper(), f"r{(i * j) % 17}", 1 + (i + j) % 5) for i, cue in enumerate([*WORDS[10:], "other"]) for j in range(4)
]


def write_csv(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    run, study = Commands(folder / "lake"), ("--study", "2026")
    for model in ("alpha", "beta", "gamma"):
        for paradigm in ("forced_choice", "free_association"):
            run(
                "import",
                "trials",
                PLANTED / f"{model}.{paradigm}.parquet",
                *study,
                "--model",
                model,
                "--paradigm",
                paradigm,
            )
        run(
            "import",
            "activations",
            PLANTED / f"{model}.meaning.npz",
            *study,
            "--model",
            model,
            "--strategy",
            "meaning",
        )
    run("import", "vectors", PLANTED / "fasttext.vec", *study, "--name", "fasttext")
    run(
        "import",
        "ratings",
        write_csv(folder / "r.csv", ["word1", "word2", "rating"], RATINGS),
        *study,
        "--name",
        "rated",
    )
    run(
        "import",
        "norms",
        write_csv(folder / "n.csv", ["cue", "response", "count"], NORMS),
        *study,
        "--name",
        "people",
    )
    (folder / "other.vec").write_text("the 0.1 0.2\n")
    run("import", "vectors", folder / "other.vec", *study, "--name", "unrelated")
    run("build")
    config = folder / "analysis.toml"
    config.write_text(f"[analysis]\ntest_words = {json.dumps(str(PLANTED / 'test_words.txt'))}\nsvd_dimensions = [10]")
    run("analyze", "2026", "--config", config)
    return run


@pytest.fixture
def copy(planted, semlake_):
    shutil.copytree(planted.lake, semlake_.lake)
    return semlake_


@pytest.mark.parametrize(("table", "tolerance"), [("rsa", 1e-4), ("neighbor_overlap", 0.005), ("regression", 0.005)])
def test_the_expected_results(planted, table, tolerance):
    header, *expected = csv.reader((PLANTED / f"expected_{table}.csv").open())
    keys = ", ".join(f"{name}::varchar" for name in header[:-1])
    found = {row[:-1]: row[-1] for row in planted.rows(f"select {keys}, {header[-1]} from {table}")}
    assert [found[tuple(row[:-1])] for row in expected] == pytest.approx(
        [float(row[-1]) for row in expected], abs=tolerance
    )


def states(model, layer):
    file = np.load(PLANTED / f"{model}.meaning.npz")
    vectors = file["states"][np.argsort(file["words"]), layer].astype(float)
    return plain.cosines(vectors - vectors.mean(axis=0))


def matrix(rows):
    """[word, response], with a last row for any other cue."""
    responses = {response: place for place, response in enumerate({row[1] for row in rows})}
    counts = np.zeros((len(WORDS) + 1, len(responses)))
    for cue, response, n in rows:
        counts[[*WORDS, "other"].index(cue.lower()), responses[response]] += n
    return counts


def behavior(planted, model, paradigm, where="true"):
    query = f"""select cue, response, 1 from responses
        where model = ? and paradigm = ? and is_usable and reading = 'repaired' and {where}"""
    return plain.ppmi(matrix(planted.rows(query, model, paradigm))[:-1])


def test_reliability_budgets_variants_and_specificity_equal_plain_computations(planted):
    def found(table, where, column="r"):
        return planted.value(f"select {column} from {table} where model = 'alpha' and {where}")

    layer, n_runs = (
        states("alpha", 2),
        planted.value("select count(distinct run) from trials where paradigm = 'free_association'"),
    )
    first = planted.value("select min(run) from trials where paradigm = 'free_association'")
    halves = (plain.cosines(behavior(planted, "alpha", "free_association", f"run % 2 = {side}")) for side in (0, 1))
    r = plain.rsa(*halves)
    assert found("reliability", "measure = 'split_half'", "noise_ceiling") == pytest.approx(
        (2 * r / (1 + r)) ** 0.5, abs=1e-5
    )
    assert found("reliability", "measure = 'retest'", "reliability") is None
    half = plain.cosines(behavior(planted, "alpha", "free_association", f"run < {first + n_runs // 2}"))
    assert found("reliability", f"layer = 2 and runs = {n_runs // 2}") == pytest.approx(
        plain.rsa(layer, half), abs=1e-5
    )
    covered = plain.cosines(behavior(planted, "alpha", "forced_choice", "candidate_group < 4"))
    assert found("reliability", "layer = 2 and measure = 'coverage' and runs = 0.5") == pytest.approx(
        plain.rsa(layer, covered), abs=1e-5
    )

    u, values, _ = np.linalg.svd(behavior(planted, "alpha", "forced_choice"))
    reduced = plain.rsa(layer, plain.cosines(u[:, :10] * values[:10]))
    variant = "layer = 2 and reference = 'forced_choice' and weighting = 'ppmi' and dimensions = 10"
    assert found("rsa_variants", variant) == pytest.approx(reduced, abs=1e-4)
    other = plain.cosines(behavior(planted, "beta", "forced_choice"))
    across = np.mean([plain.rsa(states("alpha", layer), other) for layer in range(1, 5)])
    assert found("specificity", "behavior_model = 'beta' and paradigm = 'forced_choice'") == pytest.approx(
        across, abs=1e-5
    )
    own_gain = found("regression", "centered and features = 'baseline+forced_choice'", "avg(delta_r2)")
    assert found("specificity", "behavior_model = 'alpha' and paradigm = 'forced_choice'", "delta_r2") == pytest.approx(
        own_gain
    )


def test_people_are_compared_without_regard_to_case_and_missing_cues_are_counted(planted):
    people = plain.cosines(plain.ppmi(matrix(NORMS))[:-1])
    people[:10] = people[:, :10] = np.nan
    [(r, n_words)] = planted.rows(
        "select r, n_words from rsa where model = 'alpha' and layer = 1 and reference = 'people'"
    )
    assert (r, n_words) == (pytest.approx(plain.rsa(states("alpha", 1), people), abs=1e-5), 110)
    assert planted.value("select count(*) from left_out where source = 'people'") == 10
    layer = states("alpha", 1)
    pairs = [(layer[WORDS.index(a.lower()), WORDS.index(b)], rating) for a, b, rating in RATINGS if a.lower() != b]
    rho = planted.value("select rho from rating_correlations where model = 'alpha' and layer = 1")
    assert rho == pytest.approx(stats.spearmanr(pairs).statistic)


def test_vectors_of_none_of_the_words_give_nulls_and_leave_the_ridge_alone(planted):
    found = planted.rows("select distinct r, n_words, reason from rsa where reference = 'unrelated'")
    assert found == [(None, 0, "fewer than 4 words")]
    assert planted.rows("select distinct predictors from regression where features = 'lexical'") == [(["fasttext"],)]


@pytest.mark.draws
def test_the_report_and_the_audit(planted):
    assert "the answers to forced choice" in planted("report", "2026")
    assert (planted.lake / "reports/2026/figures/rsa-by-layer.pdf").read_bytes().startswith(b"%PDF")
    assert "Words rejected" in planted("audit", "2026")
    assert planted.rows("select distinct study, initial_compliance from compliance") == [("2026", None)]


def test_the_same_file_again_changes_nothing_and_a_conflicting_one_is_refused(copy, tmp_path):
    before, alpha = copy.files(), ("--study", "2026", "--model", "alpha")
    copy("import", "trials", PLANTED / "alpha.forced_choice.parquet", *alpha, "--paradigm", "forced_choice")
    with pytest.raises(semlake.SemlakeError, match="in the study already"):
        copy("import", "trials", PLANTED / "beta.forced_choice.parquet", *alpha, "--paradigm", "forced_choice")
    with pytest.raises(semlake.SemlakeError, match="other states of alpha"):
        copy("import", "activations", PLANTED / "beta.meaning.npz", *alpha, "--strategy", "meaning")
    with pytest.raises(semlake.SemlakeError, match="output"):
        lacking = write_csv(tmp_path / "t.csv", ["trial_id", "input", "candidates"], [[1, "a", "b, c"]])
        copy("import", "trials", lacking, *alpha, "--paradigm", "forced_choice")
    (tmp_path / "bad.toml").write_text("[analysis]\nconsensus = ['delta']")
    with pytest.raises(semlake.SemlakeError, match="'delta', which is not one of the study's models"):
        copy("analyze", "2026", "--config", tmp_path / "bad.toml")
    assert "up to date" in copy("build")
    assert copy.files() == before


def test_a_new_model_in_two_files_rebuilds_only_its_tables_and_refreshes_the_consensus(copy, tmp_path):
    query = "select r from rsa where model = 'beta' and layer = 1 and reference = 'consensus'"
    before, delta = copy.value(query), ("--study", "2026", "--model", "delta")
    trials = pq.read_table(PLANTED / "alpha.forced_choice.parquet")
    for number, half in enumerate([trials[:501], trials[501:]]):
        pq.write_table(half, tmp_path / f"{number}.parquet")
        copy("import", "trials", tmp_path / f"{number}.parquet", *delta, "--paradigm", "forced_choice")
    copy(
        "import",
        "activations",
        PLANTED / "alpha.meaning.npz",
        *delta,
        "--strategy",
        "meaning",
        "--family",
        "alpha",
    )
    with pytest.raises(semlake.SemlakeError, match="semlake analyze"):
        copy("report", "2026")
    assert "Rebuilt 2 part" in copy("build")
    copy("analyze", "2026")
    assert copy.value(query) != before
    alike = "select count(distinct r) from rsa where model in ('alpha', 'delta') and layer = 1 and reference = ?"
    assert copy.value(alike, "consensus") == copy.value(alike, "forced_choice") == 1


def test_a_layer_takes_one_gram_product_if_there_is_room_to_keep_it(planted, copy, monkeypatch):
    made, make = [], Geometry.__init__
    monkeypatch.setattr(Geometry, "__init__", lambda *given, **named: made.append(1) or make(*given, **named))
    monkeypatch.setattr(shelf, "SHELVED_FROM_CELLS", 0)
    n_layers = planted.value("select count(distinct (model, layer)) from rsa")
    for room, n_passes in [(1e12, 1), (0, 2)]:
        monkeypatch.setattr(workspace, "machine_memory", lambda room=room: room)
        publish(Store(copy.lake), [], lambda part: part["key"][0] in ("results", "stamp"))
        made.clear()
        copy("analyze", "2026")
        # The others are those of the two files of vectors, and of each model's layer 0.
        assert len(made) == n_passes * n_layers + 2 + 3
        for table in ("rsa", "regression", "neighbor_overlap"):
            assert copy.rows(f"from {table} order by all") == planted.rows(f"from {table} order by all")


def jackknife(statistic):
    """The value of `statistic(words)` on all words, and its 95% interval from leaving out each in turn."""
    everyone = np.arange(len(WORDS))
    left_out = [statistic(np.delete(everyone, word)) for word in everyone]
    margin = stats.norm.ppf(0.975) * np.std(left_out) * np.sqrt(len(WORDS) - 1)
    return pytest.approx([statistic(everyone) + side * margin for side in (0, -1, 1)], abs=2e-5)


def test_means_differences_and_the_advantage_equal_plain_computations_with_their_intervals(planted):
    names = ("alpha", "beta", "gamma")
    depths = {model: np.load(PLANTED / f"{model}.meaning.npz")["states"].shape[1] for model in names}
    layers = {model: [states(model, layer) for layer in range(1, depths[model])] for model in names}
    choice = {model: plain.cosines(behavior(planted, model, "forced_choice")) for model in names}
    association = plain.cosines(behavior(planted, "alpha", "free_association"))

    def mean(model, reference, words):
        return np.corrcoef([plain.pairs(each, words) for each in (reference, *layers[model])])[0, 1:].mean()

    def advantage(words):
        cells = np.array([[mean(column, choice[row], words) for column in names] for row in names])
        cells += cells.mean() - cells.mean(axis=0) - cells.mean(axis=1, keepdims=True)
        return cells.diagonal().mean() - cells[~np.eye(3, dtype=bool)].mean()

    def found(value, table, where):
        return planted.rows(f"select {value}, {value}_low, {value}_high from {table} where {where}")[0]

    assert found("r", "rsa_means", "model = 'alpha' and reference = 'forced_choice'") == jackknife(
        lambda words: mean("alpha", choice["alpha"], words)
    )
    assert found("difference", "rsa_differences", "model = 'alpha' and layer is null") == jackknife(
        lambda words: mean("alpha", choice["alpha"], words) - mean("alpha", association, words)
    )
    second = layers["alpha"][1]
    assert found("difference", "rsa_differences", "model = 'alpha' and layer = 2")[0] == pytest.approx(
        plain.rsa(second, choice["alpha"]) - plain.rsa(second, association), abs=1e-5
    )
    assert found("advantage", "specificity_advantage", "paradigm = 'forced_choice'") == jackknife(advantage)

    everyone = np.arange(len(WORDS))
    consensus = plain.pairs(np.mean([*layers["beta"], *layers["gamma"]], axis=0), everyone)

    def residual(matrix):
        return (values := plain.pairs(matrix, everyone)) - np.polyval(np.polyfit(consensus, values, 1), consensus)

    partial = np.mean(
        [stats.pearsonr(residual(layer), residual(choice["alpha"])).statistic for layer in layers["alpha"]]
    )
    own = "model = 'alpha' and behavior_model = 'alpha' and paradigm = 'forced_choice'"
    assert planted.value(f"select partial_r from specificity where {own}") == pytest.approx(partial, abs=1e-5)


def test_position_bias_equals_a_plain_count(planted):
    trials = pq.read_table(PLANTED / "alpha.forced_choice.parquet").to_pylist()
    query = """select trial_id, list(response) from responses
        where model = 'alpha' and paradigm = 'forced_choice' and is_usable and reading = 'repaired' group by all"""
    picks, (offered, picked, expected) = dict(planted.rows(query)), np.zeros((3, 15))
    for trial in trials:
        candidates, chosen = trial["candidates"].split(", "), picks.get(str(trial["trial_id"]), [])
        offered[: len(candidates)] += 1
        expected[: len(candidates)] += len(chosen) / len(candidates)
        picked[[candidates.index(word) for word in chosen]] += 1
    found = planted.rows(
        "select offered, picked, pick_rate, expected_rate from position_bias "
        "where model = 'alpha' order by candidate_position"
    )
    np.testing.assert_allclose(found, np.transpose([offered, picked, picked / offered, expected / offered]))

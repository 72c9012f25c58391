"""Given matrices, from a study file to the report, on tiny models."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import pdist, squareform

import semlake
from semlake.lake.errors import SemlakeError
from support.models import WORDS
from support.studies import write_study

pytestmark = pytest.mark.usefixtures("prefect")

IDS = [f"t{n}" for n in range(14)]
KNOWN_WORDS, KNOWN_IDS = list(WORDS[:1:-1]), IDS[:1:-1]
BODY = """
[texts]
file = "texts.csv"
[states]
strategies = ["meaning", "mean", "last"]
[[matrices]]
name = "IT"
file = "words.npz"
kind = "dissimilarity"
[[matrices]]
name = "judged"
file = "judged.csv"
kind = "similarity"
"""


@pytest.fixture
def given(tmp_path):
    """The brain's values are in a tiny unit, and the judgments have ties. Both have one label that the study lacks."""
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(WORDS, 3 + n % 4)) for n in range(len(IDS))]
    pd.DataFrame({"item": IDS, "text": texts}).to_csv(tmp_path / "texts.csv", index=False)
    points = rng.normal(size=(len(KNOWN_WORDS) + 1, 4))
    brains = np.array([squareform(pdist(points + rng.normal(size=points.shape) / 2)) for _ in range(4)]) * 1e-12
    np.savez(tmp_path / "words.npz", labels=[*map(str.upper, KNOWN_WORDS), "extra"], matrices=brains)
    judged = 7 - squareform(rng.integers(1, 6, 78))
    pd.DataFrame(judged, [*KNOWN_IDS, "extra"], [*KNOWN_IDS, "extra"]).to_csv(tmp_path / "judged.csv")
    return -brains[:, :-1, :-1], judged[:-1, :-1]


def pairs(square):
    return squareform(np.asarray(square), checks=False)


def test_matrices_of_words_and_of_texts(semlake_, models, given, tmp_path):
    brains, judged = given
    twin = f'{{ id = {json.dumps(str(models["llama"]))}, weights = "random", label = "twin" }}'
    study = write_study(tmp_path / "s.toml", [models["llama"], twin], BODY)
    assert "judged" in semlake_("plan", study)
    semlake_("run", study)
    lake = semlake.Lake(semlake_.lake)

    def cosines(strategy, labels):
        stored = lake.activations("tiny", "llama", strategy)
        centered = stored.layer(2) - stored.layer(2).mean(axis=0)
        return 1 - pdist(centered[[list(stored.items).index(label) for label in labels]], "cosine")

    at = "model = 'llama' and layer = 2 and strategy = ? and reference = ?"
    for method, correlate in {"pearson": stats.pearsonr, "spearman": stats.spearmanr}.items():
        query = f"select r, participant_r, n_participants, n_words from matrix_rsa where {at} and method = '{method}'"
        own = cosines("meaning", KNOWN_WORDS)
        by_participant = np.mean([correlate(own, pairs(each))[0] for each in brains])
        expected = (correlate(own, pairs(brains.mean(axis=0)))[0], by_participant, 4, len(KNOWN_WORDS))
        assert semlake_.rows(query, "meaning", "IT") == [pytest.approx(expected, abs=1e-5)]
        expected = (correlate(cosines("mean", KNOWN_IDS), pairs(judged))[0], None, None, 12)
        assert semlake_.rows(query, "mean", "judged") == [pytest.approx(expected, abs=1e-5)]
    for where in (("meaning", "IT"), ("mean", "judged")):
        pearson = semlake_.rows(f"select r, r_low from matrix_rsa where {at} and method = 'pearson'", *where)
        assert semlake_.rows(f"select r, r_low from rsa where {at}", *where) == pearson
        controls = semlake_.value(f"select list(control) from rsa_controls where {at} and partial_r < 1", *where)
        assert {"layer_0", "all"} <= set(controls)
        assert semlake_.value(f"select trained from twin_differences where {at}", *where) == pearson[0][0]
    assert semlake_.value("select count(*) from rsa_controls where strategy = 'mean' and control = 'token_count'")
    assert semlake_.value("select list(word order by word) from left_out where source = 'IT'") == sorted(WORDS[:2])
    assert semlake_.value("select bool_and(is_complete) from completeness")

    found = lake.similarity("tiny", "llama", "IT")
    assert found.loc[KNOWN_WORDS, KNOWN_WORDS].to_numpy() == pytest.approx(brains.mean(axis=0), abs=1e-24)
    assert found.loc[WORDS[0]].isna().all()
    assert (lake.similarity("tiny", "llama", "judged").loc[KNOWN_IDS, KNOWN_IDS] == judged).all(axis=None)
    assert semlake_.value("select similarity('tiny', 'llama', 'judged', null, ?, ?)", *KNOWN_IDS[:2]) == judged[0, 1]
    assert "4 participants’ matrices of dissimilarity" in semlake_("methods", "tiny")
    page = (semlake_.lake / "reports/tiny/report.html").read_text(encoding="utf-8")
    assert "the 4 participants of IT" in page and re.search(r"noise ceiling (is|of IT, which is) 0\.", page)

    semlake_("export", "tiny", tmp_path / "copy")
    assert semlake.Lake(tmp_path / "copy").similarity("tiny", "llama", "IT").equals(found)

    study.write_text(study.read_text().replace('"similarity"', '"dissimilarity"'))
    with pytest.raises(SemlakeError, match="has changed"):
        semlake_("plan", study)
    semlake_("remove", "tiny", "--reference", "IT", "--yes")
    assert not list(semlake_.lake.glob("raw/matrices/**/*IT*"))
    assert not semlake_.rows("from matrix_rsa where reference = 'IT'")


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(range(14), "each text would get another's row"), ([f"x{n}" for n in range(14)], "fewer than 4 of them")],
)
def test_labels_that_do_not_fit_are_refused_before_a_model_runs(semlake_, models, given, tmp_path, labels, cause):
    pd.read_csv(tmp_path / "texts.csv")[["text"]].to_csv(tmp_path / "texts.csv", index=False)
    pd.DataFrame(-squareform(np.arange(1, 92)), labels, labels).to_csv(tmp_path / "judged.csv")
    with pytest.raises(SemlakeError, match=cause):
        semlake_("extract", write_study(tmp_path / "s.toml", [models["llama"]], BODY))
    assert not list(semlake_.lake.glob("raw/activations/*"))

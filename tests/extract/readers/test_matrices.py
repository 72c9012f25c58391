"""Similarity matrices in the forms in which people have them."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import squareform

from semlake.extract.readers import limits
from semlake.extract.readers.matrices import read_matrices
from semlake.lake.errors import SemlakeError

LABELS = ["dog", "Dog", "ice cream", "7", "label"]
DISTANCES = squareform(np.arange(1, 11) / 8)
FRAME = pd.DataFrame(DISTANCES, LABELS, LABELS)
BELOW = np.tri(5, k=-1, dtype=bool)


def read(path, kind="dissimilarity", labels=LABELS):
    """Returns the pairs of each participant, in the order of `labels`."""
    rows = read_matrices(path, kind).to_pandas()
    assert set(rows["label"]) == set(labels)
    frames = (pd.DataFrame([*own["similarities"]], own["label"], own["label"]) for _, own in rows.groupby("matrix"))
    return np.array([squareform(each.loc[labels, labels].to_numpy(), checks=False) for each in frames])


def with_cell(row, column, value, *, mirrored=False):
    frame = FRAME.copy()
    frame.iloc[row, column] = value
    if mirrored:
        frame.iloc[column, row] = value
    return frame


TABLES = {
    "whole": FRAME.to_csv(),
    "named corner": FRAME.to_csv(index_label="word"),
    "header as R writes it": FRAME.rename(columns={"ice cream": "ice.cream", "label": "LABEL"}).to_csv(),
    "title": "Distances in IT\n\n" + FRAME.to_csv(),
    "decimal commas": FRAME.to_csv(sep=";", decimal=","),
    "rows in another order": FRAME.iloc[[2, 0, 4, 1, 3]].to_csv(),
    "no labels on the rows": FRAME.to_csv(index=False),
    "lower triangle": FRAME.where(BELOW).to_csv(),
    "upper triangle with dashes": FRAME.where(BELOW.T).to_csv(na_rep="–"),
    "triangle of zeros": FRAME.where(BELOW, 0).to_csv(),
    "trimmed lower triangle": FRAME.where(BELOW).iloc[1:, :-1].to_csv(),
    "trimmed upper triangle": FRAME.where(BELOW.T).iloc[:-1, 1:].to_csv(),
    "empty diagonal": FRAME.where(BELOW | BELOW.T).to_csv(na_rep="NA"),
    "a cell that its mirror has": with_cell(0, 3, np.nan).to_csv(),
    "a label with no values": FRAME.reindex(index=[*LABELS, "x"], columns=[*LABELS, "x"]).to_csv(),
}


@pytest.mark.parametrize("form", TABLES)
def test_a_table_gives_its_pairs_with_the_sign_turned(save, form):
    assert read(save(TABLES[form])).tolist() == [(-squareform(DISTANCES)).tolist()]


@pytest.mark.parametrize("orient", ["columns", "index", "split", "records", None])
def test_json_and_parquet(tmp_path, orient):
    path = tmp_path / ("m.json" if orient else "m.parquet")
    (2 - FRAME).to_json(path, orient=orient) if orient else (2 - FRAME).rename_axis("word").iloc[::-1].to_parquet(path)
    assert read(path, "similarity").tolist() == [(2 - squareform(DISTANCES)).tolist()]


def test_rounding_between_the_triangles_is_averaged(save):
    assert read(save(with_cell(0, 1, 0.127).to_csv()))[0, 0] == pytest.approx(-0.126)


@pytest.mark.parametrize(
    ("text", "kind", "cause"),
    [
        (with_cell(0, 1, 0.9).to_csv(), "dissimilarity", "not symmetric: 'dog' and 'Dog' have 0.9 one way and 0.125"),
        (with_cell(0, 2, np.nan, mirrored=True).to_csv(), "dissimilarity", "no finite value for 'dog' and 'ice cream'"),
        (FRAME.to_csv(), "similarity", 'Write kind = "dissimilarity"'),
        ((1 - FRAME).to_csv(), "dissimilarity", 'Write kind = "similarity"'),
        (FRAME.rename(index={"7": "8"}).to_csv(), "dissimilarity", "a row for '8', and no column"),
        (FRAME.iloc[:4].to_csv(), "dissimilarity", "a column for 'label', and no row"),
        (FRAME.rename(columns={"7": "dog"}).to_csv(), "dissimilarity", "the label 'dog' twice"),
        (FRAME.to_csv(header=False, index=False), "dissimilarity", "labels in the first row"),
        (FRAME.to_csv().replace("0.25", "far", 1), "dissimilarity", "line 2: `a cell` is 'far'"),
        ((FRAME * 0 + 1).to_csv(), "similarity", "every pair the value 1"),
        ("a,b,rating\ndog,cat,1\n", "similarity", "no row of 4 or more labels"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(save, text, kind, cause):
    with pytest.raises(SemlakeError, match=cause):
        read_matrices(save(text), kind)


@pytest.mark.parametrize("arrange", [np.asarray, np.triu, lambda each: [squareform(own) for own in each]])
def test_an_array_by_participant(tmp_path, arrange):
    np.savez(path := tmp_path / "m.npz", labels=LABELS, matrices=arrange([DISTANCES, DISTANCES**2]), ids=["Ann", "Bo"])
    assert read(path).tolist() == [(-(squareform(DISTANCES) ** power)).tolist() for power in (1, 2)]
    assert "Ann" not in str(read_matrices(path, "dissimilarity").to_pylist())


def test_a_label_that_one_participant_lacks_is_left_out_of_all(tmp_path, caplog):
    values = np.array([DISTANCES, DISTANCES])
    values[1, 0] = values[1, :, 0] = np.nan
    np.savez(path := tmp_path / "m.npz", labels=LABELS, matrices=values)
    assert read(path, labels=LABELS[1:]).tolist() == [(-squareform(DISTANCES[1:, 1:])).tolist()] * 2
    assert "such as 'dog'" in caplog.text


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"labels": np.array(LABELS, object)}, "pickled"),
        ({"matrices": np.zeros((5, 5, 2))}, r"must be \[participant, 5, 5\]"),
        ({"matrices": [DISTANCES, 1 - DISTANCES]}, "matrix 2 of 2 is said to be"),
        ({"matrices": np.array([DISTANCES] * 50, np.float16)}, "limit of 1,000 cells"),
        ({"matrices": [DISTANCES] * 50}, "bytes once unpacked"),
    ],
)
def test_a_bad_array_is_refused(tmp_path, monkeypatch, arrays, cause):
    monkeypatch.setattr(limits, "MAX_MATRIX_CELLS", 1000)
    np.savez(path := tmp_path / "m.npz", **{"labels": LABELS, "matrices": DISTANCES} | arrays)
    with pytest.raises(SemlakeError, match=cause):
        read_matrices(path, "dissimilarity")

"""Compares a lake's tables with what was written."""

import json

import duckdb
import numpy as np

import semlake


def as_written(lake):
    """Each table, read without semlake."""
    tables = json.loads((lake / "manifest.json").read_text())["tables"]
    return {
        name: duckdb.read_parquet([str(lake / path) for path in paths], union_by_name=True).df()
        for name, paths in tables.items()
    }


def assert_has(run, written, tolerance=0, but_for=None, is_read_anew=False, where=None):
    """Later releases may add tables and columns. The rows of the strategy `but_for` are not compared.

    The tiny models' associations are noise, of which today's repair counts less. So once a lake `is_read_anew`, they
    are compared only under the strict reading.
    """
    lake = semlake.Lake(run.lake)
    for name, before in written.items():
        now = lake.sql(f'from "{name}"').df()[list(before)]
        if but_for and "strategy" in before:
            before, now = (frame[frame["strategy"] != but_for] for frame in (before, now))
        if where:
            before, now = before.query(where), now.query(where)
        if is_read_anew:
            before, now = (_without_repaired_associations(name, frame) for frame in (before, now))
        numbers = list(before.select_dtypes("float"))
        keys = [frame.drop(columns=numbers).map(_text).assign(**frame[numbers].round(2)) for frame in (before, now)]
        orders = [key.sort_values(list(key)).index for key in keys]
        (old_keys, new_keys) = (
            key.drop(columns=numbers).loc[o].values.tolist() for key, o in zip(keys, orders, strict=True)
        )
        assert new_keys == old_keys, name
        np.testing.assert_allclose(
            now.loc[orders[1], numbers], before.loc[orders[0], numbers], 0, tolerance, err_msg=name
        )


def _text(cell):
    """In a column of text, pandas gives a null as NaN, unless there is nothing else."""
    return "None" if isinstance(cell, float) and np.isnan(cell) else str(cell)


def _without_repaired_associations(name, frame):
    is_association = frame.map(lambda cell: "free_association" in str(cell)).any(axis=1)
    is_association |= name in ("rsa_differences", "regression")
    if name == "counts":
        frame = frame.assign(
            n=frame["n"].mask(is_association, 0), n_repaired=frame["n_repaired"].mask(is_association, 0)
        )
        return frame[~is_association | (frame["n_strict"] > 0)]
    if name in ("attempts", "trials", "compliance"):
        return frame.drop(columns=[column for column in frame if "repaired" in column])
    return frame[~is_association | (frame["reading"] == "strict" if "reading" in frame else False)]

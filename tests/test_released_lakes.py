"""Lakes that earlier releases wrote: they open whole, and resume with no new inference."""

import json
import shutil
import tarfile

import duckdb
import numpy as np
import pytest
import zarr

import semlake
from semlake.flows.runtime import host
from support.studies import CASES, Commands

pytestmark = [pytest.mark.usefixtures("prefect"), pytest.mark.filterwarnings("ignore:.*another version of semlake")]
STUDY_FILES = ["words.toml", "operators.toml", "texts.toml"]


@pytest.fixture
def released(tmp_path):
    """The lake, with its study files and models beside it."""
    with tarfile.open(CASES / "format1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    return Commands(tmp_path / "lake")


def as_written(lake):
    """Each table, read without semlake."""
    tables = json.loads((lake / "manifest.json").read_text())["tables"]
    return {
        name: duckdb.read_parquet([str(lake / path) for path in paths], union_by_name=True).df()
        for name, paths in tables.items()
    }


def assert_has(run, written, tolerance=0):
    """Later releases may add tables and columns."""
    for name, before in written.items():
        now = semlake.Lake(run.lake).sql(f'from "{name}"').df()[list(before)]
        numbers = list(before.select_dtypes("float"))
        keys = [frame.drop(columns=numbers).map(str).assign(**frame[numbers].round(2)) for frame in (before, now)]
        orders = [key.sort_values(list(key)).index for key in keys]
        (old_keys, new_keys) = (
            key.drop(columns=numbers).loc[o].values.tolist() for key, o in zip(keys, orders, strict=True)
        )
        assert new_keys == old_keys, name
        np.testing.assert_allclose(
            now.loc[orders[1], numbers], before.loc[orders[0], numbers], 0, tolerance, err_msg=name
        )


def test_every_table_and_array_opens_unchanged(released):
    before = released.files()
    written = as_written(released.lake)
    assert {"attempts", "counts", "rsa", "probes", "gdv", "rating_correlations"} <= written.keys()
    assert_has(released, written)
    plain = zarr.open_array(released.lake / "activations/study=words/model=decoder/strategy=meaning", mode="r")
    states = semlake.Lake(released.lake).activations("words", "decoder", "meaning")
    np.testing.assert_array_equal(states.layer(2), plain[:, 2])
    assert "are sound" in released("verify")
    assert released.files() == before


def test_it_resumes_with_no_inference_and_gives_the_same_results(released, monkeypatch):
    monkeypatch.setattr(host, "_open", lambda *_: pytest.fail("a model was loaded"))
    raw, written = released.files("[ra][ac]*/**/*"), as_written(released.lake)
    for study in STUDY_FILES:
        released("run", released.lake.parent / study)
    assert released.files("[ra][ac]*/**/*") == raw
    # `models` names each folder where it is now, and the strata depend on whether WordNet is installed.
    assert_has(released, {n: t for n, t in written.items() if n not in ("models", "rsa_strata", "left_out")}, 1e-4)


def test_the_same_trials_are_planned_with_the_same_seeds(released, tmp_path):
    query = """select trial_id, paradigm, condition, cue, run, candidate_group, candidates, seed
        from attempts where attempt = 1 and model = 'decoder' order by all"""
    before = released.rows(query), released.rows("from counts where paradigm = 'scored_choice' order by all")
    shutil.rmtree(released.lake)
    released("collect", tmp_path / "words.toml")
    released("build")
    assert len(before[0]) == 132
    assert (released.rows(query), released.rows("from counts where paradigm = 'scored_choice' order by all")) == before

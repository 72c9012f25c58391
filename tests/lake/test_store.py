"""The lake's files, without any model."""

import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
import zarr

import semlake
from semlake.lake import manifest
from semlake.lake.activations import Activations, write_activations
from semlake.lake.errors import DamagedFileError
from semlake.lake.export import to_csv, to_json
from semlake.lake.sealed import read_document, write_document
from semlake.lake.sql import Snapshot
from semlake.lake.store import Store

KEY = {"study": "s", "model": "m", "strategy": "meaning"}


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "lake")


def publish_number(store, number):
    with store.scratch() as scratch:
        files = manifest.stage_tables(scratch, {name: pa.table({"n": [number]}) for name in ("first", "second")})
        manifest.publish(store, [manifest.Part(("numbers",), str(number), files)])


def test_of_many_workers_with_one_shard_exactly_one_commits(store):
    def write(rating):
        table = pa.table({"word1": ["a"], "word2": ["b"], "rating": [rating]})
        return store.write("ratings", {"study": "s", "shard": "all"}, table, {}).read()

    with ThreadPoolExecutor(8) as pool:
        seen = list(pool.map(write, range(24)))
    assert all(table == store.read("ratings", study="s") and len(table) == 1 for table in seen)
    assert not list(store.layout.scratch.glob("*@*"))


def test_every_flipped_bit_of_a_document_is_noticed(tmp_path):
    path = tmp_path / "d.json"
    write_document(path, {"name": "café", "values": [1.5, None]})
    sound = path.read_bytes()
    for bit in range(8 * len(sound)):
        path.write_bytes(bytes(byte ^ (1 << bit % 8) * (place == bit // 8) for place, byte in enumerate(sound)))
        with pytest.raises(DamagedFileError):
            read_document(path)


def test_states_are_plain_zarr_and_large_values_stay_finite(store):
    states = np.random.default_rng(0).normal(size=(300, 2, 4)).astype(np.float32)
    states[0, 0, 0] = 1e5
    shard = write_activations(store, KEY, list(map(str, range(300))), [0, 5], [states[:100], states[100:]], {})
    np.testing.assert_array_equal(zarr.open_array(shard.folder, mode="r")[:], states)
    np.testing.assert_array_equal(Activations(shard).layer(5), states[:, 1])
    with pytest.raises(semlake.SemlakeError, match=r"layers kept are \[0, 5\]"):
        Activations(shard).layer(1)
    (shard.folder / "c/1/1/0").unlink()
    with pytest.raises(DamagedFileError, match="is missing"):
        Activations(shard).layer(5)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_states_that_are_not_finite_are_refused(store, value):
    with pytest.raises(semlake.SemlakeError, match="not all finite"):
        write_activations(store, KEY, ["a"], [0], [np.array([[[0, value]]], np.float32)], {})
    assert store.shards("activations") == []


def test_a_reader_keeps_its_snapshot_and_superseded_files_stay_a_day(store, monkeypatch):
    publish_number(store, 1)
    reader = Snapshot(store)
    publish_number(store, 2)
    assert reader.sql("select first.n, second.n from first, second").fetchall() == [(1, 1)]
    later = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    publish_number(store, 3)
    assert len(list(store.layout.tables.glob("first/*"))) == 2


def test_a_lake_can_be_moved(store, tmp_path):
    publish_number(store, 1)
    lake = semlake.Lake(shutil.move(store.root, tmp_path / "else*where [2]"))
    assert lake.sql("from first").df()["n"].tolist() == [1]
    assert lake.sql("from rsa").fetchall() == []
    assert ("second",) in lake.sql("show tables").fetchall()


def test_a_newer_format_is_refused_by_name(store):
    store.create()
    store.layout.marker.write_text('{"format": 7}')
    with pytest.raises(semlake.SemlakeError, match=r"has format 7.*Upgrade"):
        semlake.Lake(store.root)


def test_exports_keep_text_as_text_and_numbers_as_numbers():
    table = pa.table({"word": ["=1+1", "null", None], "r": [-0.5, float("nan"), None]})
    assert to_csv(table) == "word,r\n'=1+1,-0.5\nnull,nan\n,\n"
    assert json.loads(to_json(table))[:2] == [{"word": "=1+1", "r": -0.5}, {"word": "null", "r": None}]


@pytest.mark.parametrize(
    ("code", "barred"),
    [
        ("import semlake", "torch prefect dbt duckdb"),
        ("from semlake.cli import app; app(['--help'], standalone_mode=False)", "torch prefect dbt"),
        (
            "from semlake.cli import app; app(['sql', 'from first'], standalone_mode=False)",
            "torch prefect dbt",
        ),
        (
            "import semlake.extract.backends.local.backend, semlake.extract.states.words",
            "prefect dbt duckdb zarr",
        ),
        (
            "import semlake; semlake.analysis.rsa, semlake.analysis.gdv",
            "torch prefect dbt duckdb zarr pydantic",
        ),
    ],
)
def test_light_uses_import_nothing_heavy(store, monkeypatch, code, barred):
    publish_number(store, 1)
    monkeypatch.setenv("SEMLAKE_LAKE", str(store.root))
    script = f"{code}\nimport sys; print('found', [name for name in {barred.split()} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("found []\n")

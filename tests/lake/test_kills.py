"""Killed writers and a killed server lose nothing that was confirmed, and double nothing."""

import json
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pytest

from semlake.lake import manifest
from semlake.lake.activations import Activations
from semlake.lake.errors import BucketError
from semlake.lake.records import Description
from semlake.lake.sql import Snapshot
from semlake.lake.storage import client
from semlake.lake.store import Store
from semlake.lake.verify import verify
from support.buckets import new_address

KILLS_PER_LAKE = 25


@contextmanager
def live_reader(address):
    """Yields what it has seen so far. The two tables must agree, and a row once seen must stay."""
    stop, seen = threading.Event(), []

    def read():
        while not stop.wait(0.1):
            if manifest.published_parts(store := Store(address)):
                tables = Snapshot(store)
                rows, twins = (tables.sql(f"from {name} order by all").fetchall() for name in ("first", "second"))
                assert rows == twins and [number for number, _ in rows] == list(range(len(rows)))
                assert not seen or rows[: len(seen[-1])] == seen[-1]
                seen.append(rows)

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read)
        try:
            yield seen
        finally:
            stop.set()
        reading.result()


def check_lake(store, confirmed):
    values = [(int(shard.key["model"]), shard.read()["rating"].to_pylist()) for shard in store.shards("ratings")]
    for shard in store.shards("activations"):
        values.append((int(shard.key["model"]), list({*Activations(shard).to_xarray().values.flat})))
    assert sorted(number for number, _ in values) == list(range(len(values)))
    stored = {number: value for number, [value] in values}
    rows = Snapshot(store).sql("from first order by all").fetchall()
    assert rows == sorted(stored.items())[: len(rows)] and len(stored) - len(rows) <= 1
    have = {"shard": stored, "study": set(map(int, store.study("s").upgrades)), "tables": dict(rows)}
    for stage, number, value, _ in confirmed:
        assert stage == "start" or (number in have[stage] and stored[number] == value)
    assert not verify(store).damage
    return len(stored)


@pytest.mark.parametrize("n_kills", [8, pytest.param(500, marks=pytest.mark.slow)])
@pytest.mark.parametrize("place", ["folder", "bucket"])
def test_killed_writers_lose_and_double_nothing(place, n_kills, tmp_path, request):
    become = request.getfixturevalue("machine") if place == "bucket" else lambda name: None
    program, tally = [sys.executable, Path(__file__).with_name("killed_writers.py")], Counter()
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as killer:
        for start in range(0, n_kills, KILLS_PER_LAKE):
            address = new_address() if place == "bucket" else str(tmp_path / str(start))
            become(f"reader{start}")
            with live_reader(address) as seen:
                print(json.dumps([address, min(n_kills, KILLS_PER_LAKE)]), file=killer.stdin, flush=True)
                writers = json.loads(killer.stdout.readline())
            n_shards = check_lake(Store(address), [each for said in writers for each in said])
            tally.update({"kills": len(writers), "shards": n_shards, "live reads": len(seen)})
            tally.update(f"killed after {said[-1][0]}" for said in writers)
    print(place, dict(tally))
    assert tally["kills"] == n_kills and tally["shards"] and (tally["live reads"] or n_kills < KILLS_PER_LAKE)


def add_number(store, number):
    table = pa.table({"word1": ["a"], "word2": ["b"], "rating": [number]})
    shard = store.write("ratings", {"study": "s", "model": f"{number:04}", "shard": "all"}, table, {})
    store.update_study("s", lambda _: Description("s", upgrades={str(each): [] for each in range(number + 1)}))
    with store.scratch() as scratch:
        row = pa.table({"number": [number], "value": [number]})
        files = manifest.stage_tables(scratch, {"first": row, "second": row})
        manifest.publish(store, [manifest.Part((f"{number:04}",), "", files, [shard.folder])])


@pytest.mark.slow
def test_a_server_that_stops_and_returns_loses_nothing(server, machine, monkeypatch):
    address, done = new_address(), []

    def write():
        for number in range(30):
            add_number(Store(address), number)
            done.append(number)

    with live_reader(address), ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        for n_done in (5, 15):
            while len(done) < n_done and not writing.done():
                time.sleep(0.05)
            server.kill()
            time.sleep(5)
            server.start()
        writing.result()
    with monkeypatch.context() as patch:
        patch.setattr(client, "PATIENCE_SECONDS", 1)
        store = Store(address)
        server.kill()
        with pytest.raises(BucketError, match="What was committed is safe"):
            add_number(store, 30)
        server.start()
    add_number(Store(address), 30)
    machine("second")
    assert check_lake(Store(address), [("tables", number, number, 0) for number in range(31)]) == 31

"""Forks writers and kills them at random moments. It reads `ADDRESS N_KILLS` and answers with what they confirmed.

It is a program of its own because it must stay warm without ever having used obstore, which cannot be forked.
"""

import json
import os
import random
import select
import signal
import sys
import tempfile
import time
import traceback

import numpy as np
import pyarrow as pa

import semlake.lake.storage.bucket  # noqa: F401
from semlake.lake import manifest
from semlake.lake.activations import write_activations
from semlake.lake.records import Description
from semlake.lake.storage import lock
from semlake.lake.store import Store

STALLED_AFTER_SECONDS = 150


def step(store, number, confirm):
    """Writers offer different values, so a shard that was replaced or mixed shows."""
    value, key = os.getpid(), {"study": "s", "model": f"{number:04}"}
    if number % 4 == 3:
        states = np.full((2, 3, 2), value, np.float32)
        key |= {"strategy": "meaning"}
        shard = write_activations(store, key, ["a", "b"], range(3), [states], {}, lambda _: {"trials": value})
    else:
        table = pa.table({"word1": ["a"], "word2": ["b"], "rating": [value]})
        shard = store.write("ratings", key | {"shard": "all"}, table, {}, trials=value)
    confirm("shard", number, shard.notes.trials)
    store.update_study("s", lambda old: Description("s", upgrades=(old.upgrades if old else {}) | {str(number): []}))
    confirm("study", number, shard.notes.trials)
    with store.scratch() as scratch:
        row = {"number": [number], "value": [shard.notes.trials]}
        files = manifest.stage_tables(scratch, {name: pa.table(row) for name in ("first", "second")})
        manifest.publish(store, [manifest.Part((f"{number:04}",), "", files, [shard.folder])])
    confirm("tables", number, shard.notes.trials)


def write_for_ever(address, pipe):
    def confirm(*what):
        os.write(pipe, json.dumps([*what, time.monotonic()]).encode() + b"\n")

    store = Store(address)
    confirm("start", None, None)
    while True:
        step(store, len(manifest.published_parts(store)), confirm)


class Writer:
    def __init__(self, address):
        reading, writing = os.pipe()
        if not (pid := os.fork()):
            try:
                write_for_ever(address, writing)
            except BaseException:
                traceback.print_exc()
            os._exit(1)
        os.close(writing)
        self._pid, self._pipe, self.said = pid, os.fdopen(reading, "rb", buffering=0), []

    def wait_for(self, stage):
        while not self.said or self.said[-1][0] != stage:
            assert select.select([self._pipe], [], [], STALLED_AFTER_SECONDS)[0], "a writer is stuck"
            self.said.append(json.loads(self._pipe.readline()))

    def kill(self):
        os.kill(self._pid, signal.SIGKILL)
        assert os.WIFSIGNALED(os.waitpid(self._pid, 0)[1]), "a writer failed by itself"
        with self._pipe:
            self.said += map(json.loads, self._pipe.readall().splitlines())
        return self.said


def main():
    # Some kills leave the lock's file empty, and the next writer then waits for a whole lease.
    lock.LEASE_SECONDS = 5
    with tempfile.TemporaryDirectory() as folder:
        step(Store(folder), 0, lambda *_: None)
    rng, step_seconds = random.Random(0), 0.1
    for line in sys.stdin:
        address, n_kills = json.loads(line)
        said = []
        while len(said) < n_kills:
            writers = [Writer(address) for _ in range(min(n_kills - len(said), rng.choice([1] * 7 + [2])))]
            try:
                for writer in writers:
                    writer.wait_for("start")
                # Half of the kills fall in the step that takes up what the last kill left, and half in the next.
                if said and len(writers) == 1 and rng.random() < 0.5:
                    writers[0].wait_for("tables")
                    step_seconds = min(0.5, writers[0].said[-1][-1] - writers[0].said[0][-1])
                time.sleep(rng.uniform(0, step_seconds * len(writers)))
            finally:
                said += [writer.kill() for writer in writers]
        print(json.dumps(said), flush=True)


if __name__ == "__main__":
    main()

"""Times one word's similarities in a layer of the paper's size, and a query on one study among 100 and alone.

    python benchmarks/queries.py

All data is made up. One small study is really built and analysed. The other 99 get copies of its data and tables.
The things that are compared take turns, and each figure is a median.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from semlake import Lake
from semlake.flows.results import analyze
from semlake.lake.activations import write_activations
from semlake.lake.contents import Contents
from semlake.lake.manifest import Part, publish, published_parts, stage_tables
from semlake.lake.records import Description
from semlake.lake.status import stamp
from semlake.lake.store import Store
from semlake.lake.transfer import export_study

WORDS = "dog cat horse cow sheep goat pig hen apple bread cheese milk rice soup cake egg car train boat bus".split()
NEIGHBORS = "select similarity('big', 'm', 'meaning', 1, 'w0', 'w' || range) from range({})"
QUERIES = {
    "counts": "select cue, sum(n) from counts where study = 's0' group by cue",
    "rsa with reliability": "select rsa.layer, rsa.r from rsa join reliability using (study, model) where study = 's0'",
}


def add_states(store: Store, study: str, words: list[str], width: int) -> None:
    states = 5 + np.random.default_rng(0).standard_normal((len(words), 2, width), np.float32)
    write_activations(store, {"study": study, "model": "m", "strategy": "meaning"}, words, [0, 1], [states], {})


def describe(store: Store, study: str, words: list[str]) -> None:
    vocabulary = {"vocabulary": [{"word": word} for word in words], "vocabulary_source": {"words": "made up"}}
    store.update_study(study, lambda _: Description(study, **vocabulary))


def small_lakes(folder: Path, n_studies: int) -> tuple[Store, Store]:
    """Returns a lake of one study, and a lake that has it among others."""
    alone, among, rng = Store(folder / "alone"), Store(folder / "among"), np.random.default_rng(0)
    answers = [f'{run},{cue},"{", ".join(rng.permutation(WORDS)[:5])}"' for run in range(8) for cue in WORDS]
    (file := folder / "answers.csv").write_text("\n".join(["run,input,output", *answers]))
    command(alone, "import", "trials", str(file), "--study=s0", "--model=m", "--paradigm=free_association")
    np.savez(file := folder / "states.npz", words=WORDS, states=rng.standard_normal((len(WORDS), 2, 16)))
    command(alone, "import", "activations", str(file), "--study=s0", "--model=m", "--strategy=meaning")
    analyze(alone, "s0")
    export_study(alone, "s0", among)
    first, parts = Contents.load(alone, "s0"), list[Part]()
    own = {key: part for key, part in published_parts(alone).items() if len(key) > 1 and part["files"]}
    for study in (f"s{number}" for number in range(1, n_studies)):
        describe(among, study, WORDS)
        add_states(among, study, WORDS, 16)
        for shard in first.stored["attempts"]:
            rows = renamed(shard.read(), study)
            among.write("attempts", shard.key | {"study": study}, rows, shard.identity, **vars(shard.notes))
        for key, part in own.items():
            tables = {name: renamed(pq.read_table(alone.root / f["path"]), study) for name, f in part["files"].items()}
            files = stage_tables(folder / "copies" / str(len(parts)), tables)
            parts.append(Part((key[0], study, *key[2:]), part["fingerprint"], files, notes=part["notes"]))
        held = Contents.load(among, study)
        parts += (stamp(study, stage, held.description, held.data) for stage in ("tables", "results"))
    publish(among, parts)
    return alone, among


def renamed(table: pa.Table, study: str) -> pa.Table:
    place = table.schema.get_field_index("study")
    return table.set_column(place, table.field(place), pa.repeat(study, len(table)))


def command(store: Store, *arguments: str) -> None:
    line = [sys.executable, "-m", "semlake", *arguments, "--lake", store.address]
    subprocess.run(line, capture_output=True, check=True)


def fetch(lake: Lake, query: str) -> list[tuple]:
    return lake.sql(query).fetchall()


def medians(turns: Mapping[str, Callable[[], object]], repeats: int, clock: Callable[[], float]) -> dict[str, float]:
    times: dict[str, list[float]] = {title: [] for title in turns}
    for _ in range(repeats + 1):
        for title, turn in turns.items():
            start = clock()
            turn()
            times[title].append(clock() - start)
    return {title: statistics.median(found[1:]) for title, found in times.items()}  # the first fills the disk's cache


def cpu_time() -> float:
    return time.process_time() + os.times().children_user + os.times().children_system


def time_similarities(store: Store, n_words: int, width: int, timed: Callable[..., dict[str, float]]) -> None:
    describe(store, "big", words := [f"w{number}" for number in range(n_words)])
    add_states(store, "big", words, width)
    query, whole = NEIGHBORS.format(n_words), partial(Lake(store.root).similarity, "big", "m", "meaning", layer=1)
    turns = {
        "Lake.sql, on a new Lake": lambda: fetch(Lake(store.root), query),
        "semlake sql, with Python's start": partial(command, store, "sql", query, "--format=csv"),
        "Lake.similarity, the whole matrix": whole,
    }
    print(f"\nOne word's {n_words:,} similarities in a layer of {n_words:,} x {width:,}:")
    for title, seconds in timed(turns, 3).items():
        print(f"  {title}: {seconds:.2f} s")
    difference = np.abs(np.ravel(fetch(Lake(store.root), query)) - whole().loc["w0"].to_numpy()).max()
    print(f"  The largest difference from Lake.similarity: {difference:g}")


def time_studies(folder: Path, n_studies: int, timed: Callable[..., dict[str, float]]) -> None:
    stores = dict(zip(("alone", "among"), small_lakes(folder, n_studies), strict=True))
    lakes = {name: Lake(store.root) for name, store in stores.items()}
    print(f"\nA query on one study, alone and among {n_studies}:")
    for title, query in QUERIES.items():
        with warnings.catch_warnings(action="error"):
            assert sorted(fetch(lakes["alone"], query), key=str) == sorted(fetch(lakes["among"], query), key=str) != []
        ways = {
            "Lake.sql, repeated": ({name: partial(fetch, lake, query) for name, lake in lakes.items()}, 101),
            "semlake sql": ({name: partial(command, store, "sql", query) for name, store in stores.items()}, 7),
        }
        for way, (turns, repeats) in ways.items():
            alone, among = timed(turns, repeats).values()
            print(f"  {title}, {way}: {alone * 1e3:.1f} ms and {among * 1e3:.1f} ms, {among / alone:.2f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", type=int, default=5000)
    parser.add_argument("--width", type=int, default=4096)
    parser.add_argument("--studies", type=int, default=100)
    parser.add_argument("--cpu", action="store_true", help="Count CPU time, for a machine that is busy.")
    options = parser.parse_args()
    timed = partial(medians, clock=cpu_time if options.cpu else time.perf_counter)
    print(f"{'CPU time' if options.cpu else 'Time on the clock'}, on {os.cpu_count()} cores.")
    with tempfile.TemporaryDirectory() as name:
        time_similarities(Store(Path(name, "big")), options.words, options.width, timed)
        time_studies(Path(name), options.studies, timed)


if __name__ == "__main__":
    main()

"""Times collection and a repeated query in a bucket on loopback, beside a folder.

    python benchmarks/bucket.py [--json] [--model ID] [--shards N] [--runs N] [--words N] [--repeats N]

It needs SeaweedFS's `weed`. The two lakes take turns, so that a drift in the machine's speed falls on both.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa
from made_up import STUDY, MadeUp

from semlake import Lake
from semlake.flows.executing import execute_here, load_first_model
from semlake.flows.planning.beginning import describe
from semlake.flows.planning.plan import make_plan
from semlake.flows.study.settings.file import load_study_file
from semlake.flows.study.sources import MIN_WORDS
from semlake.flows.tables.build import build_lake
from semlake.lake.store import Store
from semlake.lake.transfer import export_study

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.buckets import WEED, Server, environment, new_address

QUERIES = {
    "a small table": "from compliance",
    "all the trials": "select model, paradigm, count(distinct cue), count(*) from trials group by all",
}


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_turns(measure: Callable[[str], float], repeats: int) -> dict[str, float]:
    """The median seconds in each place. Which goes first alternates."""
    found: dict[str, list[float]] = {"folder": [], "bucket": []}
    for repeat in range(repeats):
        for place in sorted(found, reverse=bool(repeat % 2)):
            found[place].append(measure(place))
    return {place: statistics.median(times) for place, times in found.items()}


def new_lake(place: str, folder: Path) -> Store:
    return Store(new_address() if place == "bucket" else tempfile.mkdtemp(dir=folder))


def collect(folder: Path, model: str, n_shards: int, n_runs: int, place: str) -> float:
    """A shard is one cue, so it pays for a commit fifty times as often as the paper's. Loading is not timed."""
    nouns = load_study_file("quickstart").vocabulary
    assert nouns
    study = {
        "name": "benchmark",
        "cues_per_shard": 1,
        "models": [model],
        "vocabulary": {"words": [word for words in nouns.categories.values() for word in words][:n_shards]},
        "free_association": {"runs": n_runs},
    }
    plan = make_plan(study, new_lake(place, folder))
    load_first_model(jobs := plan.select("collect"))

    def work() -> None:
        describe(plan, {})
        execute_here(plan, jobs)

    return seconds(work)


def commit(stores: dict[str, Store], place: str) -> float:
    table = pa.table({"word1": ["a"], "word2": ["b"], "rating": [1.0]})
    key = {"study": "commits", "shard": str(time.time_ns())}
    return seconds(lambda: Store(stores[place].address).write("ratings", key, table, {}))


def queries(folder: Path, n_words: int, repeats: int) -> dict[str, dict[str, float]]:
    stores = {place: new_lake(place, folder) for place in ("folder", "bucket")}
    MadeUp(stores["folder"], n_words).add_model("model1")
    build_lake(stores["folder"])
    export_study(stores["folder"], STUDY, stores["bucket"])
    lakes, found = {place: Lake(store.address) for place, store in stores.items()}, {}

    def in_python(query: str, place: str) -> float:
        return seconds(lambda: lakes[place].sql(query).fetchall())

    def as_command(place: str) -> float:
        command = [sys.executable, "-m", "semlake", "sql", QUERIES["all the trials"], "--lake", stores[place].address]
        return seconds(lambda: subprocess.run(command, check=True, capture_output=True))

    for name, query in QUERIES.items():
        first_answers = [sorted(lake.sql(query).fetchall(), key=str) for lake in lakes.values()]
        assert first_answers[0] == first_answers[1] != []
        found[f"`Lake.sql` on {name}"] = in_turns(partial(in_python, query), 10 * repeats)
    return found | {"`semlake sql` on all the trials": in_turns(as_command, repeats)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--shards", type=int, default=MIN_WORDS, help="to collect")
    parser.add_argument("--runs", type=int, default=24, help="trials in a shard")
    parser.add_argument("--words", type=int, default=300, help="of the made-up study that is queried")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if not WEED:
        parser.error("Put SeaweedFS's `weed` on the path.")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name, Server(tempfile.mkdtemp(dir=name)) as server:
        folder = Path(name)
        for variable, value in environment(server.url, folder / "cache").items():
            os.environ.pop(variable, None) if value is None else os.environ.update({variable: value})
        collect(folder, options.model, MIN_WORDS, 2, "bucket")  # the first use of a model also checks it
        collection = partial(collect, folder, options.model, options.shards, options.runs)
        times = {f"Collecting {options.shards} shards of {options.runs} trials": in_turns(collection, options.repeats)}
        stores = {place: new_lake(place, folder) for place in ("folder", "bucket")}
        times["Committing a shard, with no model"] = in_turns(partial(commit, stores), 10 * options.repeats)
        times |= queries(folder, options.words, options.repeats)
    if options.json:
        print(json.dumps(times, indent=1))
        return
    print("| Work | Folder | Bucket | Times as long |\n|---|---|---|---|")
    for work, took in times.items():
        print(f"| {work} | {took['folder']:.3f} s | {took['bucket']:.3f} s | {took['bucket'] / took['folder']:.2f} |")


if __name__ == "__main__":
    main()

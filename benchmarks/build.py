"""Times `semlake build` for one made-up model at the paper's size, beside that of another checkout.

    python benchmarks/build.py [--other CHECKOUT] [--repeats 3] [--cues 5000]

Each checkout makes the same answers with its own benchmarks/made_up.py, and the builds take turns. Ours is then built
once more as on a machine with 64 cores.
"""

import argparse
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lake import Figures, command

MAKE = """
import sys
from made_up import MadeUp, Store
MadeUp(Store(sys.argv[1]), 5000).add_model("model1", int(sys.argv[2]))
"""
# DuckDB takes its number of threads from this variable.
AS_IF_64_CORES = {"SLURM_CPUS_ON_NODE": "64"}


def environment(checkout: Path) -> dict[str, str]:
    return os.environ | {"PYTHONPATH": str(checkout / "src")}


def make_lake(checkout: Path, lake: Path, n_cues: int) -> None:
    arguments = [sys.executable, "-c", MAKE, str(lake), str(n_cues)]
    subprocess.run(arguments, cwd=checkout / "benchmarks", env=environment(checkout), check=True)


def build(checkout: Path, unbuilt: Path, **variables: str) -> Figures:
    lake, before = shutil.copytree(unbuilt, unbuilt.with_name("built")), cpu_seconds()
    figures = command(lake, "build", environment=environment(checkout) | variables)
    shutil.rmtree(lake)
    return figures | {"cpu_seconds": cpu_seconds() - before}


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def show(name: str, runs: list[Figures]) -> float:
    """Prints the medians with the highest peak, and returns the median time."""
    seconds, cpu = (statistics.median(run[figure] for run in runs) for figure in ("seconds", "cpu_seconds"))
    print(f"{name}: {seconds:.1f} s, {cpu:.1f} CPU s, {max(run['peak_gb'] for run in runs):.2f} GB", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--other", type=Path, help="A checkout to compare with.")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cues", type=int, default=5000, help="How many of the 5,000 words are put to the model.")
    options = parser.parse_args()
    checkouts = {"ours": Path(__file__).resolve().parents[1]}
    checkouts |= {"other": options.other.resolve()} if options.other else {}
    with tempfile.TemporaryDirectory() as folder:
        lakes = {name: Path(folder, name) for name in checkouts}
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda name: make_lake(checkouts[name], lakes[name], options.cues), checkouts))
        turns = [{name: build(checkouts[name], lakes[name]) for name in checkouts} for _ in range(options.repeats)]
        seconds = {name: show(name, [turn[name] for turn in turns]) for name in checkouts}
        if options.other:
            print(f"Ours is {seconds['other'] / seconds['ours']:.2f} times as fast.")
        show("ours with 64 threads", [build(checkouts["ours"], lakes["ours"], **AS_IF_64_CORES)])


if __name__ == "__main__":
    main()

"""Times `semlake view` on a made-up lake of the paper's size: 17.56 million trials, and two models' states.

    python benchmarks/viewer.py FOLDER [--layers N]

The lake is made in FOLDER if it is not there yet, which takes about five minutes and 9 GB.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import httpx
import psutil
from made_up import STUDY, MadeUp

from semlake.api import Lake
from semlake.flows.tables.build import build_lake
from semlake.lake.manifest import Part, publish
from semlake.lake.records import Model
from semlake.lake.store import Store

COPIED = ("paradigms", "attempts", "trials", "responses", "counts", "ppmi", "compliance", "repairs")
N_WORDS, WIDTH, N_MODELS, REPEATS = 5000, 4096, 8, 3


def make_lake(folder: Path, n_layers: int) -> None:
    """One model's tables are built, and the others get its rows under their own labels."""
    made = MadeUp(Store(folder), N_WORDS)
    made.description.models["model2"] = Model("model2")
    made.add_model("model1")
    for model in ("model1", "model2"):
        made.add_states(model, n_layers, WIDTH)
    build_lake(made.store)
    for model in (f"model{number}" for number in range(2, N_MODELS + 1)):
        with made.store.scratch() as scratch:
            for table in COPIED:
                rows = Lake(folder).sql(f"select * replace ('{model}' as model) from {table} where model = 'model1'")
                rows.to_parquet(str(scratch / table), compression="zstd")
            publish(made.store, [Part(("trials", STUDY, model), "copy", {name: scratch / name for name in COPIED})])


def addresses(folder: Path, turn: int) -> dict[str, str]:
    """Each turn asks about another model and word, so that no answer is remembered."""
    word, trial = (
        Lake(folder)
        .sql(f"select cue, trial_id from trials where model = 'model1' and attempts > 3 limit 1 offset {turn * 9000}")
        .fetchall()[0]
    )
    study, series = f"study={STUDY}", f"study={STUDY}&model=model{3 + turn}&paradigm=forced_choice"
    return {
        "Studies": "",
        "Compliance": f"compliance?{study}",
        "Trials": f"trials?{series}",
        "Trials, far down the list": f"trials?{series}&skip=1500000",
        "Trials of a cue": f"trials?{series}&cue={word}",
        "Trials with a text": f"trials?{series}&text=cannot",
        "Trials that failed at first": f"trials?{series}&outcome=failed+at+first",
        "Trials of a rule": f"trials?{series}&rule=quotes_or_markdown",
        "A random sample": f"trials?{series}&sample=1",
        "One trial": f"trial?{series}&trial={trial}",
        "Words": f"words?{study}&word={word}",
        "One layer's neighbours": f"layer?{study}&model=model1&strategy=meaning&layer={turn + 1}&word={word}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--layers", type=int, default=32)
    options = parser.parse_args()
    if not options.folder.exists():
        make_lake(options.folder, options.layers)
    turns = [addresses(options.folder, turn) for turn in range(REPEATS)]

    start = time.perf_counter()
    command = [sys.executable, "-m", "semlake", "view", "--lake", options.folder]
    viewer = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
    try:
        client = httpx.Client(base_url=viewer.stdout.readline().split()[1], timeout=600, trust_env=False)

        def seconds(address: str) -> float:
            begun = time.perf_counter()
            page = (
                client.get(address, headers={"X-Part": "1"} if address.startswith("layer") else {})
                .raise_for_status()
                .text
            )
            assert 'role="status"' not in page, address
            return time.perf_counter() - begun

        seconds("")
        print(f"From the command to the first page: {time.perf_counter() - start:.2f} s")
        for name in turns[0]:
            times = [seconds(turn[name]) for turn in turns]
            print(f"{name}: median {median(times):.2f} s, first {times[0]:.2f} s")
        layer = turns[0]["One layer's neighbours"]
        every = (
            layer.replace("model1", model).replace("layer=1", f"layer={number}")
            for model in ("model1", "model2")
            for number in range(options.layers + 1)
        )
        print(f"All layers of two models: {sum(map(seconds, every)):.1f} s")
        status = Path(f"/proc/{viewer.pid}/status").read_text()
        print(f"Peak memory: {int(status.partition('VmHWM:')[2].split()[0]) * 1024 / 1e9:.2f} GB")
    finally:
        viewer.terminate()


if __name__ == "__main__":
    main()

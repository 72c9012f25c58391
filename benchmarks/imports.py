"""Times the import of 100 and of 1,000 files of one participant each, as a folder and as one import after another.

    python benchmarks/imports.py

All data is made up. Every command runs in this process. A shell would add the start of Python to each, which hides any
growth. A folder's time is a median. One import after another is run once, and its time is the sum, over each 50
imports, of 50 times their median.
"""

import argparse
import contextlib
import io
import logging
import random
import statistics
import tempfile
import time
from pathlib import Path

from typer.main import get_command

from semlake.cli import app

WORDS = "dog cat horse cow sheep goat pig hen apple bread cheese milk rice soup cake egg car train boat bus".split()
STRETCH = 50
COMMAND = get_command(app)


def write_files(folder: Path, n_files: int) -> Path:
    folder.mkdir()
    rng = random.Random(0)
    for number in range(n_files):
        rows = (f"p{number},{cue},{','.join(rng.sample(WORDS, 3))},{rng.randint(300, 3000)}" for cue in WORDS)
        (folder / f"{number:04}.csv").write_text("\n".join(["participant,cue,R1,R2,R3,rt", *rows]))
    return folder


def seconds(source: Path, lake: Path) -> float:
    options = ["--study=s", "--model=people", "--paradigm=free_association", f"--lake={lake}"]
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        COMMAND.main(["import", "trials", str(source), *options], standalone_mode=False)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, default=1000, help="the larger number of files, a multiple of 500")
    parser.add_argument("--repeats", type=int, default=3, help="how often each folder is imported")
    arguments = parser.parse_args()
    logging.disable()
    sizes = arguments.files // 10, arguments.files
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        folders = [write_files(work / str(size), size) for size in sizes]
        seconds(folders[0] / "0000.csv", work / "warm")
        turns = [[seconds(each, work / f"{each.name}-{turn}") for each in folders] for turn in range(arguments.repeats)]
        each_file = [seconds(path, work / "one by one") for path in sorted(folders[1].iterdir())]
    stretches = [
        STRETCH * statistics.median(each_file[start : start + STRETCH]) for start in range(0, sizes[1], STRETCH)
    ]
    found = {
        "A folder": [statistics.median(times) for times in zip(*turns, strict=True)],
        "One after another": [sum(stretches[: size // STRETCH]) for size in sizes],
    }
    for how, (few, many) in found.items():
        print(
            f"{how}: {few:.2f} s for {sizes[0]:,} files, {many:.2f} s for {sizes[1]:,}, {many / few:.1f} times as long."
        )


if __name__ == "__main__":
    main()

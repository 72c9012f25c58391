"""Times the commands with which an experiment is set up: `semlake try`, and `semlake plan` on 100,000 items.

    python benchmarks/experiment.py

`try` stands beside a bare script that loads the same model and answers once. Each is a process of its own, they take
turns, and the times are medians.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from semlake.flows.study.settings.file import PRESETS

BARE = """
from transformers import AutoModelForCausalLM, AutoTokenizer
name = "HuggingFaceTB/SmolLM2-135M-Instruct"
tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForCausalLM.from_pretrained(name, dtype="float32")
prompt = tokenizer("The door was not open.\\nQuestion: Was the door open? Yes or no?\\nAnswer:", return_tensors="pt")
print(tokenizer.decode(model.generate(**prompt, max_new_tokens=4, do_sample=False)[0]))
"""


def write_study(folder: Path, name: str, n_items: int, read: str) -> Path:
    rows = (
        f"{number},{polarity},{distance},door {number},{verb},open,{filler}\n"
        for number in range(n_items // 4)
        for polarity, verb in (("affirmed", "was really"), ("negated", "was not"))
        for distance, filler in (("near", ""), ("far", "Anna stood in the hall."))
    )
    (folder / f"{name}.csv").write_text("set,polarity,distance,subject,verb,property,filler\n" + "".join(rows))
    text = (PRESETS / "experiment.toml").read_text().replace("semlake:negation.csv", f"{name}.csv")
    if read == "text":
        text = text.replace('"probabilities"', '"text"').partition("[interventions")[0]
    (path := folder / f"{name}.toml").write_text(text)
    return path


def seconds(command: list[str | Path], folder: Path) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *command], check=True, capture_output=True, cwd=folder)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--items", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, semlake = Path(name), ["-m", "semlake"]
        commands: dict[str, list[str | Path]] = {
            "a bare script": ["-c", BARE],
            "try, read as probabilities": [*semlake, "try", "experiment"],
            "try, read as text": [*semlake, "try", write_study(folder, "written", 64, "text")],
            f"plan, {options.items:,} items": [*semlake, "plan", write_study(folder, "large", options.items, "")],
        }
        turns = [[seconds(command, folder) for command in commands.values()] for _ in range(options.repeats)]
    medians = list(map(statistics.median, zip(*turns, strict=True)))
    for title, median in zip(commands, medians, strict=True):
        print(f"{title}: {median:.1f} s, {median / medians[0]:.2f} times the bare script's")


if __name__ == "__main__":
    main()

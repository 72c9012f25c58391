"""Times a very small study from its file to its report, beside a bare script that loads the model and answers once.

    python benchmarks/overhead.py

The study has 16 words, their states and one rating. Nearly all of its time is what any study pays once: imports,
Prefect's private server, dbt, the analysis and the report. Each turn is a new process and a new lake.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tomli_w

WORDS = "dog cat horse cow apple bread cheese milk car train boat bus hammer saw nail drill".split()
PROMPT = "How large is it, from 1 to 7?\nant: 1\nwhale: 7\n{cue}:"
BARE = """
import sys
from transformers import AutoModelForCausalLM, AutoTokenizer
tokenizer, model = AutoTokenizer.from_pretrained(sys.argv[1]), AutoModelForCausalLM.from_pretrained(sys.argv[1])
print(tokenizer.decode(model.generate(**tokenizer(sys.argv[2], return_tensors="pt"), max_new_tokens=4)[0]))
"""


def seconds(arguments: list[str], folder: Path) -> tuple[float, float]:
    """Returns the time on the clock, and the CPU time of the process with its children."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    environment["PREFECT_HOME"] = str(folder / "prefect")
    cpu, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, check=False)
    if done.returncode:
        sys.exit(done.stderr.decode())
    return time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    rating = {"items": "words", "answer": "number", "scale": [1, 7], "read": "probabilities", "prompt": PROMPT}
    study = {"name": "small", "models": [options.model], "vocabulary": {"words": WORDS}}
    study |= {"states": {"strategies": ["meaning"]}, "paradigms": {"size": rating}}
    times: dict[str, list[tuple[float, float]]] = {}
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "small.toml").write_text(tomli_w.dumps(study), encoding="utf-8")
        bare = ["-c", BARE, options.model, PROMPT.format(cue=WORDS[0])]
        seconds(bare, Path(name))  # downloads the model, and fills the disk's cache
        for turn in range(options.repeats):
            run = ["-m", "semlake", "run", "small.toml", f"--lake=lake{turn}"]
            for title, arguments in (("The bare script", bare), ("semlake run", run), ("With nothing to do", run)):
                times.setdefault(title, []).append(seconds(arguments, Path(name)))
    print(f"Medians of {options.repeats} turns, on {os.cpu_count()} cores:")
    baseline = statistics.median(clock for clock, _ in times["The bare script"])
    for title, found in times.items():
        clock, cpu = map(statistics.median, zip(*found, strict=True))
        print(f"{title:<20} {clock:5.1f} s, {clock / baseline:4.2f} times the bare script, {cpu:5.1f} s of CPU")


if __name__ == "__main__":
    main()

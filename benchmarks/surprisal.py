"""Times surprisal with GPT-2: on BLiMP beside minicons, which you must install for it, and on Natural Stories.

    python benchmarks/surprisal.py BLIMP_FOLDER ALL_STORIES_TOK [--sets N] [--repeats N] [--batch-sizes N ...]

From each of some random sets of BLiMP it takes 16 sentences that are neighbours in alphabetical order, so that they
share beginnings about as those of a whole set do. It prints both shares. minicons gets the sentences in order of
length, so that it pads little, and its best batch size. semlake's time is that of its whole job, which also works out
each word's surprisal and writes the shard. Loading a model is not timed.

Memory is measured first, with a tiny random model that has GPT-2's tokenizer and length, so that weights hide nothing.
"""

import argparse
import csv
import gzip
import json
import random
import resource
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
import transformers
from minicons.scorer import IncrementalLMScorer

from semlake.extract.backends.protocol import ignore_progress
from semlake.flows.jobs.surprisal import SurprisalJob
from semlake.flows.planning.plan import make_plan
from semlake.flows.runtime import host
from semlake.lake.records import Description
from semlake.lake.store import Store
from semlake.lake.surprisals import by_text, by_word

MODEL, MOST_DIFFERENCE, IN_A_ROW = "openai-community/gpt2", 1e-3, 16
LEAST_SPEED_UP, MOST_SECONDS, MOST_GROWTH = 1.7, 90, 2


def run_jobs(model: str, texts: list[str]) -> tuple[float, pa.Table, int]:
    """Returns the seconds that the jobs take in a new lake, the table of texts, and the number of words."""
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "texts.csv")).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("item", "text"), *enumerate(texts)])
        store = Store(Path(folder, "lake"))
        study = {"name": "s", "models": [{"id": model, "device": "cpu"}], "texts": {"file": path, "surprisal": True}}
        jobs = [job for job in make_plan(study, store).jobs if isinstance(job, SurprisalJob)]
        store.update_study("s", lambda _: Description("s"))
        with host.local_model(jobs[0].spec):
            start = time.perf_counter()
            for job in jobs:
                job.run(ignore_progress)
            seconds = time.perf_counter() - start
        shards = store.shards("surprisals", study="s")
        return seconds, by_text(shards), len(by_word(shards))


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def memory(stories: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        config = transformers.GPT2Config(n_embd=16, n_layer=1, n_head=2)
        transformers.GPT2LMHeadModel(config).save_pretrained(folder)
        transformers.AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)
        peaks = []
        for texts in (["A word."], stories, [" ".join([story] * 10) for story in stories]):
            n_words = run_jobs(folder, texts)[2]
            peaks.append(peak_bytes())
            print(f"Tiny model, {n_words:,} words: the process has held at most {peaks[-1] / 1e6:,.0f} MB.")
    print(f"Each story ten times as long takes {peaks[2] / peaks[1]:.2f} times the memory.")
    return peaks[2] <= MOST_GROWTH * peaks[1]


def beside_minicons(sentences: list[str], batch_sizes: list[int], repeats: int) -> bool:
    scorer = IncrementalLMScorer(MODEL, "cpu")
    order = np.argsort([len(ids) for ids in scorer.tokenizer(sentences)["input_ids"]], kind="stable")

    def theirs(size: int, n: int = len(sentences)) -> tuple[float, list[float]]:
        start, totals = time.perf_counter(), []
        for first in range(0, n, size):
            batch = [sentences[row] for row in order[first : first + size]]
            totals += scorer.sequence_score(batch, reduction=lambda each: -each.sum().item(), bos_token=True)
        return time.perf_counter() - start, totals

    # Both warm up, and semlake makes its self-check.
    theirs(2, 2)
    run_jobs(MODEL, [sentences[order[-1]]])
    tried = {size: theirs(size)[0] for size in batch_sizes}
    print("minicons by batch size: " + ", ".join(f"{size}: {seconds:.1f} s" for size, seconds in tried.items()))
    best = min(tried, key=tried.__getitem__)
    runs = [(run_jobs(MODEL, sentences), theirs(best)) for _ in range(repeats)]
    ours, other = (statistics.median(run[side][0] for run in runs) for side in (0, 1))
    difference = np.abs(runs[0][0][1]["total"].to_numpy()[order] - runs[0][1][1]).max()
    print(
        f"BLiMP, {len(sentences):,} sentences, median of {repeats}: semlake {ours:.1f} s, minicons {other:.1f} s in "
        f"batches of {best}, which is {other / ours:.2f} times as long. Totals differ by at most {difference:.5f} nats."
    )
    return other >= LEAST_SPEED_UP * ours and difference <= MOST_DIFFERENCE


def read_blimp(folder: Path) -> list[list[str]]:
    """Returns each set's sentences in alphabetical order."""
    sets = []
    for path in sorted(folder.glob("*.jsonl*")):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
            pairs = [json.loads(line) for line in file if '"sentence_good"' in line]
        sets.append(sorted(pair[name] for pair in pairs for name in ("sentence_good", "sentence_bad")))
    return list(filter(None, sets))


def sample_of(sets: list[list[str]], n_sets: int) -> list[str]:
    draws, sample = random.Random(0), []
    for sentences in draws.sample(sets, n_sets):
        first = draws.randrange(len(sentences) - IN_A_ROW)
        sample += sentences[first : first + IN_A_ROW]
    print(
        f"Of the tokens, {shared([sample]):.0%} repeat an earlier sentence's beginning in the sample, and "
        f"{shared(sets):.0%} within the {len(sets)} whole sets."
    )
    return sample


def shared(sets: list[list[str]]) -> float:
    tokenizer, n_shared, n_tokens = transformers.AutoTokenizer.from_pretrained(MODEL), 0, 0
    for sentences in sets:
        beginnings = [tuple(ids[: n + 1]) for ids in tokenizer(sentences)["input_ids"] for n in range(len(ids))]
        n_shared += len(beginnings) - len(set(beginnings))
        n_tokens += len(beginnings)
    return n_shared / n_tokens


def read_stories(path: Path) -> list[str]:
    words = defaultdict(list)
    with path.open(encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            words[row["item"]].append(row["word"])
    return [" ".join(each) for each in words.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("blimp", type=Path, help="The folder of BLiMP's files.")
    parser.add_argument("stories", type=Path, help="Natural Stories' all_stories.tok.")
    parser.add_argument("--sets", type=int, default=16)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[16, 32, 64, 128])
    parser.add_argument("--characters", type=int, help="Use only so many of each story, to try the script.")
    options = parser.parse_args()
    stories = [story[: options.characters] for story in read_stories(options.stories)]
    print(f"torch has {torch.get_num_threads()} threads.")
    is_flat = memory(stories)
    is_faster = beside_minicons(
        sample_of(read_blimp(options.blimp), options.sets), options.batch_sizes, options.repeats
    )
    seconds, texts, n_words = run_jobs(MODEL, stories)
    n_tokens = sum(texts["n_tokens"].to_pylist())
    print(f"Natural Stories, {n_words:,} words in {n_tokens:,} tokens: {seconds:.1f} s, with the self-check.")
    sys.exit(not (is_flat and is_faster and seconds < MOST_SECONDS))


if __name__ == "__main__":
    main()

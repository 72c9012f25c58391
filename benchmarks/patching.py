"""Times patching beside the same sweep in nnsight, which you must install for it.

    python benchmarks/patching.py [--groups N] [--repeats N] [--layers N ...] [--lean] [--chat]

Some sets of the preset `experiment` are patched in every region, in both arms and directions, at eight layers. nnsight
reads each prompt's states once. It then traces the patched prompts in batches of one length, so that no padding is
computed, keeps only the last token's logits, and copies the key-value cache for the options. With --lean it also leaves
out the patches that can change nothing. With --chat the prompts are in the chat template, and so begin alike.
"""

import argparse
import statistics
import tempfile
import time
import tomllib
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import nnsight
import numpy as np
import torch
import transformers

from semlake.extract.backends.local.backend import LocalBackend
from semlake.extract.backends.protocol import Patch, ignore_progress
from semlake.flows.jobs.patches import PatchJob
from semlake.flows.planning.plan import make_plan
from semlake.flows.study.settings.file import find_study_file
from semlake.lake.store import Store

MODEL, ROWS_AT_ONCE, MOST_DIFFERENCE = "HuggingFaceTB/SmolLM2-135M-Instruct", 32, 1e-3
YES, NO = ["yes", "Yes"], ["no", "No"]


class InNnsight:
    def __init__(self, endings: np.ndarray, is_lean: bool, space: str) -> None:
        self.module = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
        self.model, self.endings, self.is_lean = nnsight.NNsight(self.module), torch.tensor(endings).float(), is_lean
        tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
        [self.options] = torch.tensor(tokenizer([space + word for word in (*YES, *NO)]).input_ids).T
        self.last = self.module.config.num_hidden_layers

    @torch.no_grad()
    def sweep(self, patches: Sequence[Patch], layers: Sequence[int]) -> np.ndarray:
        """Returns the log-odds [patch, 1 + layer]: unchanged, and then patched."""
        prompts = list({tuple(ids): None for each in patches for ids in (each.prompt, each.donor) if ids})
        states, unchanged = {}, {}
        for rows in _batches(prompts, range(len(prompts))):
            ids, seen = torch.tensor([prompts[row] for row in rows]), []
            with self.model.trace(ids, logits_to_keep=1, use_cache=True):
                for layer in layers:
                    seen.append(self._states(layer))
                output = nnsight.save(self.model.output)
            for row, own, value in zip(rows, torch.stack(seen, 1), self._log_odds(output), strict=True):
                states[prompts[row]], unchanged[prompts[row]] = own, value
        found = np.array([[unchanged[tuple(each.prompt)]] * (1 + len(layers)) for each in patches])
        for number, layer in enumerate(layers):
            wanted = [row for row, each in enumerate(patches) if self._may_change(each, layer)]
            for rows in _batches([each.prompt for each in patches], wanted):
                batch = [patches[row] for row in rows]
                cells = torch.tensor([(row, ours) for row, each in enumerate(batch) for ours, _ in each.places]).T
                given = [states[tuple(each.donor)][number, theirs] for each in batch for _, theirs in each.places]
                with self.model.trace(torch.tensor([each.prompt for each in batch]), logits_to_keep=1, use_cache=True):
                    self._states(layer)[cells[0], cells[1]] = torch.stack(given)
                    output = nnsight.save(self.model.output)
                found[rows, 1 + number] = self._log_odds(output)
        return found

    def _may_change(self, patch: Patch, layer: int) -> bool:
        own, donor, places = patch
        if not self.is_lean or not places:
            return bool(places)
        if layer == 0:
            return any(own[ours] != donor[theirs] for ours, theirs in places)
        ours, theirs = max(places)
        return own[: ours + 1] != donor[: theirs + 1] and (layer < self.last or ours == len(own) - 1)

    def _states(self, layer: int) -> Any:
        return self.model.model.layers[layer].input if layer < self.last else self.model.model.norm.output

    def _log_odds(self, output: Any) -> np.ndarray:
        first, cache = output.logits[:, 0].log_softmax(-1)[:, self.options], output.past_key_values
        cache.batch_repeat_interleave(len(self.options))
        later = self.module(self.options.repeat(len(first))[:, None], past_key_values=cache).logits[:, 0]
        yes, no = (first + (later.softmax(-1) @ self.endings).log().view_as(first)).split([len(YES), len(NO)], 1)
        return (yes.logsumexp(1) - no.logsumexp(1)).numpy()


def _batches(prompts: Sequence[Sequence[int]], rows: Sequence[int]) -> Iterator[list[int]]:
    by_length = defaultdict(list)
    for row in rows:
        by_length[len(prompts[row])].append(row)
    for own in by_length.values():
        yield from (each.tolist() for each in np.array_split(own, -(-len(own) // ROWS_AT_ONCE)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", type=int, default=2, choices=range(2, 1 + PatchJob.cues_per_shard))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--layers", type=int, nargs="+", default=[])
    parser.add_argument("--lean", action="store_true")
    parser.add_argument("--chat", action="store_true")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    warnings.simplefilter("ignore", FutureWarning)
    study = tomllib.loads(find_study_file("experiment").read_text(encoding="utf-8"))
    study["models"] = [{"id": MODEL, "dtype": "float32", "device": "cpu"}]
    study["paradigms"]["qa"] |= {"options": {"yes": YES, "no": NO}, "style": "chat" if options.chat else "few_shot"}
    patch = {"kind": "patch", "measure": "qa.yes", "factor": "polarity", "within": "set"}
    study["interventions"] = {"trace": patch | {"groups": options.groups, "layers": options.layers}}
    with tempfile.TemporaryDirectory() as folder:
        [job] = (each for each in make_plan(study, Store(folder)).jobs if isinstance(each, PatchJob))
    backend = LocalBackend.load(job.study.spec(job.model))
    theirs, layers = (
        InNnsight(backend.vocabulary.ends_word, options.lean, "" if options.chat else " "),
        job.intervening.layers(backend.model.config.num_hidden_layers),
    )
    _, cases, patches = job.patches(backend.model.tokenizer, backend.model.config)

    def ours(layers: Sequence[int]) -> np.ndarray:
        return job.intervening.measure.read(backend, cases, patches, layers, ignore_progress)

    contenders = {"semlake": ours, "nnsight": lambda layers: theirs.sweep(patches, layers)}
    ours(layers[-1:])  # its first call also runs the self-check
    seconds: dict[str, list[tuple[float, float]]] = {name: [] for name in contenders}
    found = {}
    for _ in range(options.repeats):
        for name, sweep in contenders.items():
            began = time.perf_counter(), time.process_time()
            found[name] = sweep(layers)
            seconds[name].append((time.perf_counter() - began[0], time.process_time() - began[1]))
    if not (difference := np.abs(found["semlake"] - found["nnsight"]).max()) <= MOST_DIFFERENCE:
        raise SystemExit(f"The two sweeps differ by {difference:.2g}.")
    n_patches = sum(bool(each.places) for each in patches) * len(layers)
    print(f"{n_patches:,} patched prompts, whose log-odds agree within {difference:.1g}")
    medians = {name: [statistics.median(each) for each in zip(*own, strict=True)] for name, own in seconds.items()}
    for name, (wall, cpu) in medians.items():
        print(f"{name}: {wall:.1f} s ({cpu:.1f} s of CPU), {wall / medians['semlake'][0]:.1f} times as long")


if __name__ == "__main__":
    main()

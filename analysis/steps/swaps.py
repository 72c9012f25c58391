"""Swaps: whether a cue that gets another word's state then behaves like that word."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from semlake.analysis.inputs.sweeps import CHANGED_ANSWERS, INTERVENED, leading, sweeps
from semlake.analysis.stats.causal import kept_and_gained, mean_estimate
from semlake.analysis.step import Step
from semlake.lake.schemas.columns import CUE, integer, number, text
from semlake.lake.schemas.results import REASON, interval, result

ARM = text("arm", "`donor`, `random`, `subspace`, `complement` or `random_subspace`.")
KEPT = number("kept", "How much of the cue's own pattern of word probabilities remains: 1 is all, and 0 none.")
GAINED = number("gained", "How much of the donor's pattern has appeared.")
KL = number("kl", "How far the next token's distribution moved: the Kullback-Leibler divergence, in nats.")


class Swaps(Step):
    reads = ("changed_scores",)
    tables = {
        "swaps": result(
            "A cue that got its donor's state at a layer.",
            *(*INTERVENED, ARM, CUE),
            text("donor", "The word whose state it got."),
            *(KEPT, GAINED, KL, REASON),
        ),
        "swap_effects": result(
            "The mean of `swaps` over cues.",
            *(*INTERVENED, ARM),
            *(KEPT, *interval("kept", "cue"), GAINED, *interval("gained", "cue"), KL),
            integer("n_cues", "The cues behind the means."),
            REASON,
        ),
        "changed_answers": CHANGED_ANSWERS,
    }

    def start(self) -> None:
        for key, table in sweeps(self.read("changed_scores"), "swap"):
            for (layer, arm), rows in self._add_swaps(key, table).items():
                found: dict[str, Any] = {"n_cues": len(known := [row for row in rows if "kept" in row])}
                for name in ("kept", "gained") if known else ():
                    found |= mean_estimate([row[name] for row in known]).interval(name, np.inf)
                found |= {"kl": np.mean([row["kl"] for row in rows]), "reason": None if known else rows[0]["reason"]}
                self.add("swap_effects", **key, layer=layer, arm=arm, **found)

    def _add_swaps(self, key: dict[str, Any], table: pa.Table) -> dict[tuple[int, str], list[dict[str, Any]]]:
        rows, by_setting = table.to_pylist(), defaultdict(list)
        unchanged = {row["cue"]: np.array(row["log_probabilities"]) for row in rows if row["arm"] == "unchanged"}
        words, mean = next(row["words"] for row in rows if row["words"]), np.mean(list(unchanged.values()), axis=0)
        for row in (row for row in rows if row["arm"] != "unchanged"):
            pair, changed = (row["cue"], row["donor"]), row["log_probabilities"] - mean
            others = np.array([word not in pair for word in words])
            found = {name: row[name] for name in ("layer", "arm", "cue", "donor", "kl")}
            if row["donor"] not in unchanged:
                found["reason"] = "the donor's own shard is missing"
            elif fit := kept_and_gained(changed[others], *((unchanged[each] - mean)[others] for each in pair)):
                found["kept"], found["gained"] = fit
            else:
                found["reason"] = "the cue and its donor have the same pattern"
            self.add("swaps", **key, **found)
            by_setting[row["layer"], row["arm"]].append(found)
            if row["arm"] == "donor":
                shown = {
                    "before": leading(words, unchanged[pair[0]] - mean, pair),
                    "after": leading(words, changed, pair),
                }
                self.add("changed_answers", **key, layer=row["layer"], cue=pair[0], toward=pair[1], **shown)
        return by_setting

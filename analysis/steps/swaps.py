"""Swaps: whether a cue that gets another word's state then behaves like that word."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from semlake.analysis.inputs.sweeps import CHANGED_ANSWERS, INTERVENED, leading, sweeps
from semlake.analysis.stats.causal import kept_and_gained, mean_estimate
from semlake.analysis.step import Step
from semlake.lake.schemas.columns import CUE, integer, number, text
from semlake.lake.schemas.raw import SWAPPED_POSITION
from semlake.lake.schemas.results import REASON, interval, result
from semlake.lake.sealed import Document

SETTING = ("layer", "position", "arm")
ARM = text("arm", "`donor`, `random`, `subspace`, `complement`, `principal` or `random_subspace`.")
KEPT = number("kept", "How much of the cue's own pattern of word probabilities remains: 1 is all, and 0 none.")
GAINED = number("gained", "How much of the donor's pattern has appeared.")
KL = number("kl", "How far the next token's distribution moved: the Kullback-Leibler divergence, in nats.")


class Swaps(Step):
    reads = ("changed_scores",)
    tables = {
        "swaps": result(
            "A cue that got its donor's state at one layer and position.",
            *(*INTERVENED, SWAPPED_POSITION, ARM, CUE),
            text("donor", "The word whose state it got."),
            *(KEPT, GAINED, KL, REASON),
        ),
        "swap_effects": result(
            "The mean of `swaps` over cues.",
            *(*INTERVENED, SWAPPED_POSITION, ARM),
            *(KEPT, *interval("kept", "cue"), GAINED, *interval("gained", "cue"), KL),
            integer("n_cues", "The cues behind the means."),
            REASON,
        ),
        "changed_answers": CHANGED_ANSWERS,
    }

    def start(self) -> None:
        for key, table in sweeps(self.read("changed_scores"), "swap"):
            for name, row in swap_results(table.to_pylist()):
                self.add(name, **key, **row)


def swap_results(scores: list[Document]) -> Iterator[tuple[str, Document]]:
    """Takes the rows of `changed_scores` of one model and swap. Yields each row of results after its table's name."""
    unchanged = {row["cue"]: np.array(row["log_probabilities"]) for row in scores if row["arm"] == "unchanged"}
    words, mean = next(row["words"] for row in scores if row["words"]), np.mean(list(unchanged.values()), axis=0)
    by_setting = defaultdict(list)
    shown_position = min(row["position"] for row in scores if row["position"])
    for row in (row for row in scores if row["arm"] != "unchanged"):
        pair, changed = (row["cue"], row["donor"]), row["log_probabilities"] - mean
        others = np.array([word not in pair for word in words])
        found = {name: row[name] for name in (*SETTING, "cue", "donor", "kl")}
        if row["donor"] not in unchanged:
            found["reason"] = "the donor's own shard is missing"
        elif fit := kept_and_gained(changed[others], *((unchanged[each] - mean)[others] for each in pair)):
            found["kept"], found["gained"] = fit
        else:
            found["reason"] = "the cue and its donor have the same pattern"
        yield "swaps", found
        by_setting[tuple(row[name] for name in SETTING)].append(found)
        if (row["arm"], row["position"]) == ("donor", shown_position):
            shown = {"before": leading(words, unchanged[pair[0]] - mean, pair), "after": leading(words, changed, pair)}
            yield "changed_answers", {"layer": row["layer"], "cue": pair[0], "toward": pair[1], **shown}
    for setting, rows in by_setting.items():
        found = {"n_cues": len(known := [row for row in rows if "kept" in row])}
        for name in ("kept", "gained") if known else ():
            found |= mean_estimate([row[name] for row in known]).interval(name, np.inf)
        found |= {"kl": np.mean([row["kl"] for row in rows]), "reason": None if known else rows[0]["reason"]}
        yield "swap_effects", dict(zip(SETTING, setting, strict=True)) | found

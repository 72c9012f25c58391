"""Patching: how much of the difference between two items is carried by the states of one region at one layer."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from semlake.analysis.stats.jackknife import clearly_above
from semlake.analysis.stats.ratios import mean_over_groups, ratio_of_means
from semlake.analysis.step import Step
from semlake.lake.schemas.columns import LAYER, MODEL, flag, integer, number, text
from semlake.lake.schemas.raw import DIRECTION, INTERVENTION, PATCH_ARM, REGION, REGION_ORDER
from semlake.lake.schemas.results import REASON, result

Rows = list[dict[str, Any]]
NO_DIFFERENCE = "the two items' difference cannot be told from zero"
ONE_GROUP = "only one group could be patched"
LEAST_DIFFERENCE = 1e-4
"""A smaller difference may be rounding, however well the groups agree on it."""


def _interval(name: str, how: str) -> tuple[Any, Any]:
    return number(f"{name}_low", f"Lower end of {how}."), number(f"{name}_high", "Its upper end.")


class Patches(Step):
    reads = ("patched_scores",)
    tables = {
        "patch_effects": result(
            "A region at a layer, whose states were replaced with those of another item.",
            *(MODEL, INTERVENTION),
            text("measure", "What was measured: an option's log-odds, as `qa.yes`, or a region's `surprisal.verb`."),
            text("factor", "The column in which the two items of a pair differ."),
            *(DIRECTION, PATCH_ARM, REGION, REGION_ORDER, LAYER),
            number("recovered", "`change` over `difference`: at 1 the measure is the partner's, and at 0 as before."),
            *_interval("recovered", "Fieller's 95% interval over groups"),
            number("change", "How far the patch moved the measure, in the mean over groups."),
            *_interval("change", "the 95% t interval over groups"),
            number("difference", "The partner's measure less the item's own, in the mean over the same groups."),
            *_interval("difference", "the 95% t interval over groups"),
            flag(
                "is_most",
                "In the arm `donor`, whether more than half is recovered, by 95% intervals that hold for all layers "
                "and regions of this direction at once.",
            ),
            flag(
                "beats_other",
                "In the arm `donor`, whether the measure moves toward the partner's, and further than in the arm "
                "`other`, by 95% intervals that hold for all layers and regions of this direction at once.",
            ),
            integer("n_groups", "The groups behind the means."),
            integer("n_pairs", "The pairs of items in those groups."),
            integer(
                "n_last_only", "Of those, the pairs whose region differs in length, so only its last token is patched."
            ),
            integer("n_left_out", "The pairs in which the region could not be patched."),
            REASON,
        )
    }

    def start(self) -> None:
        found: dict[tuple[str, ...], Rows] = defaultdict(list)
        for shard in self.read("patched_scores"):
            name = shard.key["intervention"]
            settings = [shard.identity[f"interventions.{name}.{setting}"] for setting in ("measure", "factor")]
            for row in shard.read().to_pylist():
                found[shard.key["model"], name, *settings, row["direction"]].append(row)
        for key, rows in found.items():
            names = dict(zip(("model", "intervention", "measure", "factor", "direction"), key, strict=True))
            for effect in patch_effects(rows):
                self.add("patch_effects", **names, **effect)


def patch_effects(rows: Rows) -> Rows:
    """Takes the rows of `patched_scores` of one model, intervention and direction."""
    groups = {group: place for place, group in enumerate(dict.fromkeys(row["item_group"] for row in rows))}
    cells: dict[tuple[str, str, int], Rows] = defaultdict(list)
    for row in rows:
        cells[row["arm"], row["region"], row["layer"]].append(row)
    effects = {key: _effect(own, groups) for key, own in cells.items()}
    tested = [key for key, effect in effects.items() if key[0] == "donor" and effect["recovered"] is not None]
    moved, beyond, past_half = [], [], []
    for key in tested:
        sign, controls = np.sign(effects[key]["difference"]), {row["item"]: row for row in cells["other", *key[1:]]}
        patched = [row for row in cells[key] if row["patched"] is not None]
        change, whole = (_by_group(patched, groups, name, "unchanged") for name in ("patched", "of_partner"))
        moved.append(mean_over_groups(sign * change))
        past_half.append(mean_over_groups(sign * (change - whole / 2)))
        both = [row | {"control": controls[row["item"]]["patched"]} for row in cells[key]]
        beyond.append(mean_over_groups(sign * _by_group(both, groups, "patched", "control")))
    verdicts = zip(clearly_above(moved, LEAST_DIFFERENCE), clearly_above(beyond, LEAST_DIFFERENCE), strict=True)
    for key, estimate, verdict in zip(tested, beyond, verdicts, strict=True):
        effects[key]["beats_other"] = None if estimate.deviations is None else all(verdict)
    for key, is_most in zip(tested, clearly_above(past_half, LEAST_DIFFERENCE), strict=True):
        effects[key]["is_most"] = is_most
    return list(effects.values())


def _effect(rows: Rows, groups: dict[str, int]) -> dict[str, Any]:
    patched = [row for row in rows if row["patched"] is not None]
    change, difference = (_by_group(patched, groups, name, "unchanged") for name in ("patched", "of_partner"))
    has = ~np.isnan(change)
    is_large = has.any() and abs(difference[has].mean()) >= LEAST_DIFFERENCE
    ratio = ratio_of_means(change[has], difference[has]) if is_large else None
    if not patched:
        reason = Counter(row["reason"] for row in rows).most_common(1)[0][0]
    else:
        reason = None if ratio else ONE_GROUP if has.sum() == 1 else NO_DIFFERENCE
    return {
        **{name: rows[0][name] for name in ("arm", "region", "region_order", "layer")},
        **dict(zip(("recovered", "recovered_low", "recovered_high"), ratio or (None,) * 3, strict=True)),
        **mean_over_groups(change).interval("change", np.inf),
        **mean_over_groups(difference).interval("difference", np.inf),
        "is_most": None,
        "beats_other": None,
        "n_groups": int(has.sum()),
        "n_pairs": len(patched),
        "n_last_only": sum(row["is_last_only"] for row in patched),
        "n_left_out": len(rows) - len(patched),
        "reason": reason,
    }


def _by_group(rows: Rows, groups: dict[str, int], column: str, less: str) -> np.ndarray:
    """Returns each group's mean of one column less another, or NaN. A group's pairs are not independent."""
    rows = [row for row in rows if row[column] is not None and row[less] is not None]
    places = np.array([groups[row["item_group"]] for row in rows], int)
    sums = np.bincount(places, [row[column] - row[less] for row in rows], len(groups))
    with np.errstate(invalid="ignore"):
        return sums / np.bincount(places, minlength=len(groups))

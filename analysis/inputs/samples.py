"""Which texts each result of a label rests on: the whole and its subsets, with no repeats, and word by word."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from semlake.analysis.inputs.subsets import SUBSET, subsets
from semlake.analysis.stats.repeats import distinct
from semlake.analysis.stats.strings import LONGEST_WORD_SHOWN, shortened
from semlake.analysis.stats.within import is_nested
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.columns import integer
from semlake.lake.sealed import Document

Plan = TypeVar("Plan")
MOST_NAMED = 8
SAMPLE = (
    SUBSET,
    integer("n_items", "The words or texts used."),
    integer("n_repeats", "The rows that were left out because a text counts only once."),
    integer("n_targets", "For a label that is nested in the target word, the words whose scores are averaged."),
)


class Shown(NamedTuple):
    """It says of each row what the model was shown. Rows with equal `inputs` have equal states."""

    inputs: Sequence[Any]
    texts: Sequence[Any]
    targets: Sequence[str | None] | None = None


class Sample(NamedTuple):
    """One probe is fitted on a sample, or one separation is measured on it."""

    rows: np.ndarray
    values: list[Any]
    is_whole: bool


@dataclass(frozen=True)
class Basis(Generic[Plan]):
    """A result rests on one plan, or on one for each target word. With none, `reason` says why."""

    plans: list[Plan]
    columns: Document
    reason: str | None = None


def bases(
    labels: Mapping[int, Any],
    shown: Shown,
    columns: Mapping[str, Sequence[Any]],
    by: Sequence[str],
    make_plan: Callable[[Sample], Plan],
    *,
    is_continuous: bool = False,
    is_strict: bool = False,
) -> dict[str | None, Basis[Plan]]:
    """Returns the basis of the whole, under None, and of each subset. `labels` has the usable rows.

    Where `make_plan` refuses a sample, that is left out. It is an error only for classes, and for the whole: if it
    has no repeats, or if `is_strict`. Results that rest on the same rows share a plan.
    """
    planned: dict[tuple[int, ...], tuple[Plan | str, int, int]] = {}

    def plan(rows: list[int], is_whole: bool) -> tuple[Plan | str, int, int]:
        if (key := tuple(rows)) not in planned:
            kept = distinct({row: labels[row] for row in rows}, shown.inputs, shown.texts, is_continuous)
            n_repeats = len(rows) - len(kept)
            try:
                if n_repeats and not kept:
                    raise SemlakeError("No text is left, as the copies of each are split evenly between classes.")
                found: Plan | str = make_plan(Sample(np.array([*kept], int), [*kept.values()], is_whole))
            except SemlakeError as error:
                found = "Texts that the model is shown alike count once. " * bool(n_repeats) + str(error)
                if is_whole and not is_continuous and (is_strict or not n_repeats):
                    raise SemlakeError(found) from None
            planned[key] = found, len(kept), n_repeats
        return planned[key]

    def basis(name: str | None, rows: list[int]) -> Basis[Plan]:
        words = _by_word(rows, targets) if targets else {}
        samples = {word: plan(own, False) for word, own in words.items()} or {"": plan(rows, name is None)}
        used = [each for each in samples.values() if not isinstance(each[0], str)]
        _, sizes, repeats = zip(*(used or samples.values()), strict=True)
        about = {"subset": name, "n_items": sum(sizes), "n_repeats": sum(repeats)}
        refused = {word: each[0] for word, each in samples.items() if isinstance(each[0], str)}
        if len(samples) == 1:
            return Basis([each[0] for each in used], about, next(iter(refused.values()), None))  # type: ignore[misc]
        reason = f"Left out for having one class or too few texts: {named([*refused])}." if refused else None
        return Basis([each[0] for each in used], about | {"n_targets": len(used)}, reason)  # type: ignore[misc]

    with_target = [row for row in labels if shown.targets and shown.targets[row]] if not is_continuous else []
    known = shown.targets or ()
    nests = is_nested([str(labels[row]) for row in with_target], [str(known[row]) for row in with_target])
    targets, usable = known if nests else (), np.isin(np.arange(len(shown.inputs)), with_target if nests else [*labels])
    found = {name: np.flatnonzero(mask & usable).tolist() for name, mask in subsets(columns, by)}
    by_word = _by_word(with_target, targets) if targets and not by else {}
    return {name: basis(name, rows) for name, rows in [*found.items(), *by_word.items()]}


def named(names: Sequence[str]) -> str:
    some = ", ".join(f"“{shortened(name, LONGEST_WORD_SHOWN)}”" for name in names[:MOST_NAMED])
    return f"{some} and {len(names) - MOST_NAMED:,} more" if names[MOST_NAMED:] else some


def _by_word(rows: list[int], targets: Sequence[str | None]) -> dict[str, list[int]]:
    found = defaultdict(list)
    for row in rows:
        found[str(targets[row])].append(row)
    return found

"""The effects of interventions, from log-probabilities before and after them."""

from collections.abc import Sequence

import numpy as np

from semlake.analysis.stats.jackknife import Estimate
from semlake.analysis.stats.permutations import against_maximum

LEAST_TOKENS, LOOP_LENGTH = 4, 3


def kept_and_gained(changed: np.ndarray, own: np.ndarray, donors: np.ndarray) -> tuple[float, float] | None:
    """Returns how much of the cue's own profile over words is in the changed one, and how much of the donor's.

    Projecting on their difference would not do: a swap to an unrelated word scores a half on that.
    """
    design = np.column_stack([own, donors, np.ones(len(own))])
    (kept, gained, _), _, rank, _ = np.linalg.lstsq(design, changed)
    return (float(kept), float(gained)) if rank == 3 else None


def mean_estimate(values: Sequence[float]) -> Estimate:
    numbers = np.array(values)
    return Estimate.over_groups(
        lambda kept: float(numbers[kept].mean()) if kept.any() else np.nan, [np.arange(len(numbers))]
    )


def class_rise(rises: np.ndarray, is_in: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Returns how far the class's words rise over the others in rises[..., cue, word], in the mean over cues.

    `counts[cue, word]` is false where a word is left out, as the cue itself is.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        inside, outside = (
            weights / weights.sum(axis=1, keepdims=True) for weights in (counts & is_in, counts & ~is_in)
        )
    return (rises * (inside - outside)).sum(axis=-1).mean(axis=-1)


def class_rise_estimate(rises: np.ndarray, is_in: np.ndarray, counts: np.ndarray) -> Estimate:
    """Estimates that from rises[cue, word], with an interval over both."""
    cue_of, word_of = np.indices(rises.shape).reshape(2, -1)

    def effect(kept: np.ndarray) -> float:
        cells = kept.reshape(rises.shape)
        cues = cells.any(axis=1)
        return float(class_rise(rises[cues], is_in, (counts & cells)[cues])) if cues.any() else np.nan

    return Estimate.over_groups(effect, [cue_of, word_of])


def steering_p_values(effects: np.ndarray, strengths: np.ndarray) -> tuple[list[float | None], np.ndarray | None]:
    """Tests effects[setting, 1 + permutation]. Each permuted direction counts at its best layer and strength.

    A negative strength is to lower the class. Also returns the 2.5th and 97.5th percentiles, [2, setting].
    """
    if effects.shape[1] < 2 or not strengths.any():
        return [None] * len(effects), None
    p_values = against_maximum(effects * np.sign(strengths)[:, None]).p_values.tolist()
    tested = [p_value if strength else None for p_value, strength in zip(p_values, strengths, strict=True)]
    return tested, np.quantile(effects[:, 1:], [0.025, 0.975], axis=1)


def is_broken(tokens: Sequence[int], text: str) -> bool:
    """Says whether an answer ends at once, is no valid text, or loops, with under half of its trigrams new."""
    runs = [tuple(tokens[start : start + LOOP_LENGTH]) for start in range(len(tokens) - LOOP_LENGTH + 1)]
    return len(tokens) < LEAST_TOKENS or not text.strip() or "\ufffd" in text[:-1] or len(set(runs)) < len(runs) / 2

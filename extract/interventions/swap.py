"""The arms of a swap: the vectors that turn one word's state into another's, wholly or in part."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from semlake.extract.paradigms.trials import shuffled

Position = Literal["cue", "last"]
Arm = Literal["donor", "random", "subspace", "complement", "principal", "random_subspace"]
SUBSPACE_ARMS = ("subspace", "complement", "principal", "random_subspace")
PENALTY = 0.1
"""Of the ridge behind the subspace, as a share of the states' mean squared length."""


def donors(words: Sequence[str], n_cues: int, seed: int) -> dict[str, str]:
    """Returns another word as each word's donor. The first `n_cues` are a sample, and donate to each other."""
    order = [words[place] for place in shuffled(len(words), seed, "swap")]
    n_cues = min(n_cues, len(order))
    return {word: order[(place + 1) % (n_cues if place < n_cues else len(order))] for place, word in enumerate(order)}


def arm_vectors(
    states: np.ndarray,
    pairs: Sequence[tuple[int, int]],
    arms: Sequence[str],
    scores: np.ndarray | None = None,
    rank: int = 8,
    seed: int = 0,
) -> np.ndarray:
    """Returns [arm, pair, dim] for states[cue, dim] and some pairs of a cue and its donor.

    The subspace arms need the cues' unchanged scores[cue, word]. Nothing is fitted on the pair itself.
    """
    centred = states.astype(np.float64) - states.mean(axis=0)
    axes = np.linalg.svd(centred, full_matrices=False)[2]  # which span the states, and are far fewer than the dims
    points, found = centred @ axes.T, []
    for cue, donor in pairs:
        others = [place for place in shuffled(len(points), seed, "others", cue) if place not in (cue, donor)]
        whole = points[donor] - points[cue]
        vectors = {"donor": whole, "random": _as_long(points[others[0]] - points[others[1]], whole)}
        if scores is not None:
            known = points[others] - points[others].mean(axis=0)
            inside = _projected(whole, predictive_directions(known, scores[others], rank))
            at_random = known.T @ np.random.default_rng([seed, cue]).normal(size=(len(others), rank))
            vectors |= {"subspace": inside, "complement": whole - inside}
            vectors["principal"] = _projected(whole, np.linalg.svd(known, full_matrices=False)[2][:rank].T)
            vectors["random_subspace"] = _as_long(_projected(whole, at_random), inside)
        found.append([vectors[arm] for arm in arms])
    return (np.array(found).swapaxes(0, 1) @ axes).astype(np.float32)


def predictive_directions(points: np.ndarray, scores: np.ndarray, rank: int) -> np.ndarray:
    """Returns [dim, rank]: the directions of centred `points` from which a reduced-rank ridge predicts `scores`."""
    products = points @ points.T
    penalty = PENALTY * np.diagonal(products).mean() or 1
    dual = np.linalg.solve(products + penalty * np.eye(len(points)), scores - scores.mean(axis=0))
    return points.T @ dual @ np.linalg.svd(products @ dual, full_matrices=False)[2][:rank].T


def _projected(vector: np.ndarray, directions: np.ndarray) -> np.ndarray:
    return directions @ np.linalg.lstsq(directions, vector)[0]


def _as_long(vector: np.ndarray, model: np.ndarray) -> np.ndarray:
    return vector * np.linalg.norm(model) / (np.linalg.norm(vector) or 1)

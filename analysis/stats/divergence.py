"""Whether two groups of participants respond differently to the same cues."""

import numpy as np
from scipy import sparse, special

from semlake.analysis.stats.permutations import permuted_within

PERMUTATIONS_AT_ONCE = 50


def divergence_test(
    units: np.ndarray, cues: np.ndarray, responses: np.ndarray, is_first: np.ndarray, n_permutations: int, seed: int = 0
) -> tuple[float, float | None]:
    """Returns the cues' mean Jensen-Shannon divergence between the groups' responses, in bits, and its p-value.

    The first three arrays number each response's participant, cue and word. `is_first[participant]` gives the
    groups. Whole participants change groups, since one person's responses are not independent.
    """
    kept, strata = _like_for_like(units, cues, is_first)
    units, cues, responses = units[kept], cues[kept], responses[kept]
    cells, columns = np.unique(np.column_stack([cues, responses]), axis=0, return_inverse=True)
    counts = sparse.csr_array((np.ones(len(units)), (units, columns.ravel())), shape=(len(is_first), len(cells)))
    _, starts, cue_of = np.unique(cells[:, 0], return_index=True, return_inverse=True)

    def divergences(memberships: np.ndarray) -> np.ndarray:
        first = memberships.astype(float) @ counts
        sides = np.stack([first, counts.sum(axis=0) - first])
        totals = np.add.reduceat(sides, starts, axis=-1)
        shares = sides / np.maximum(totals, 1)[..., cue_of]
        by_cue = np.add.reduceat(special.entr(shares.mean(axis=0)) - special.entr(shares).mean(axis=0), starts, axis=-1)
        in_both = totals.all(axis=0)
        return (by_cue * in_both).sum(axis=-1) / np.maximum(in_both.sum(axis=-1), 1) / np.log(2)

    [observed] = divergences(is_first[None])
    if not n_permutations or min(is_first.sum(), (~is_first).sum()) < 2:
        return float(observed), None
    permuted = permuted_within(is_first, strata, n_permutations, seed)[1:]
    batches = np.split(permuted, range(PERMUTATIONS_AT_ONCE, n_permutations, PERMUTATIONS_AT_ONCE))
    n_as_high = sum((divergences(batch) >= observed - 1e-12).sum() for batch in batches)
    return float(observed), float(1 + n_as_high) / (1 + n_permutations)


def _like_for_like(units: np.ndarray, cues: np.ndarray, is_first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns which responses to keep, and the sets of participants that may trade groups.

    A model answers every cue and a participant only some, and that alone would tell them apart. So where only one
    group has answered nearly all, each of its members keeps one participant's cues, and trades only with that one.
    """
    seen = np.zeros((len(is_first), cues.max() + 1), bool)
    seen[units, cues] = True
    fewer, more = sorted(
        (np.flatnonzero(is_first == side) for side in (True, False)), key=lambda group: seen[group].mean()
    )
    strata = np.zeros(len(is_first), np.int64)
    if seen[more].mean() > 0.9 >= seen[fewer].mean():
        strata[fewer], strata[more] = fewer, np.resize(fewer, len(more))
        seen &= seen[strata]
    return seen[units, cues], strata


def divergence_by_cue(cues: np.ndarray, responses: np.ndarray, is_first: np.ndarray) -> np.ndarray:
    """Returns each cue's Jensen-Shannon divergence in bits. Each response has a side, and each cue has both."""
    cells, columns = np.unique(np.column_stack([cues, responses]), axis=0, return_inverse=True)
    counts = np.array([np.bincount(columns.ravel(), is_first == side, len(cells)) for side in (True, False)])
    shares = counts / np.array([np.bincount(cells[:, 0], each) for each in counts])[:, cells[:, 0]]
    return np.bincount(cells[:, 0], special.entr(shares.mean(axis=0)) - special.entr(shares).mean(axis=0)) / np.log(2)


def equality_test(answers: np.ndarray, n_permutations: int, seed: int = 0) -> tuple[float, float, float]:
    """Returns the shares of answers[prompt, 4], two from each of two dates, that are equal within and between them.

    A p-value that fewer are equal between follows. If nothing changed, any pairing of a prompt's four is as likely.
    """
    pairings = [((0, 1), (2, 3)), ((0, 2), (1, 3)), ((0, 3), (1, 2))]
    equal = np.array([np.mean([answers[:, a] == answers[:, b] for a, b in pairs], axis=0) for pairs in pairings])
    drawn = np.random.default_rng(seed).integers(len(pairings), size=(n_permutations, len(answers)))
    n_as_high = (equal[drawn, np.arange(len(answers))].sum(axis=1) >= equal[0].sum()).sum()
    return float(equal[0].mean()), float(equal[1:].mean()), float(1 + n_as_high) / (1 + n_permutations)

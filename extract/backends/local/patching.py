"""Scores what follows a prompt in which some tokens have the states of another prompt's, at one layer after another."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from semlake.extract.backends.local import scoring
from semlake.extract.backends.local.changes import MARK
from semlake.extract.backends.local.layers import Layers
from semlake.extract.backends.local.paths import Runner
from semlake.extract.backends.local.scoring import Continuations
from semlake.extract.backends.local.vocabulary import TokenVocabulary
from semlake.extract.backends.protocol import Patch, Tokens


class Patched(NamedTuple):
    """It holds the parts of some patches, with prompts that can be keys."""

    plain: list[tuple[int, ...]]
    donors: list[tuple[int, ...]]
    places: list[list[tuple[int, int]]]

    @classmethod
    def of(cls, patches: Sequence[Patch]) -> "Patched":
        """Leaves out the tokens before the two prompts' first difference, whose states are the same in both."""
        places = []
        for own, donor, pairs in patches:
            n_alike = next((n for n, (a, b) in enumerate(zip(own, donor, strict=False)) if a != b), len(own))
            places.append([(ours, theirs) for ours, theirs in pairs if not ours == theirs < n_alike])
        return cls([tuple(each.prompt) for each in patches], [tuple(each.donor) for each in patches], places)

    @property
    def first_place(self) -> int | None:
        return min((min(pair) for pairs in self.places for pair in pairs), default=None)


def score_by_layer(
    runner: Runner,
    model: Layers,
    vocabulary: TokenVocabulary,
    patched: Patched,
    continuations: Continuations,
    layers: Sequence[int],
) -> Iterator[np.ndarray]:
    """Yields each row's log-probability: unchanged, and then with its patch at each layer."""
    changer, plain, used = model.changer, patched.plain, np.unique(continuations.prompt_of).tolist()
    used = [patch for patch in used if patched.places[patch]]
    states, row_of = _states(runner, [each[patch] for patch in used for each in (plain, patched.donors)], layers)
    own, given, marked = {}, {}, list[Tokens](plain)
    for patch in used:
        ours, theirs = np.array(patched.places[patch]).T
        own[patch], given[patch] = row_of[plain[patch]][ours], row_of[patched.donors[patch]][theirs]
        ids = np.array(plain[patch])
        ids[ours] += (1 + given[patch]) * MARK
        marked[patch] = ids.tolist()
    with changer.recording(layers) as recording:
        unchanged = scoring.score(runner, vocabulary, plain, continuations).sum(axis=1)
    yield unchanged
    for number, layer in enumerate(layers):
        # Only the last token's state at the last layer is ever read. At layer 0, equal tokens often have equal states.
        changed = [
            patch
            for patch in used
            if (layer < model.last or marked[patch][-1] >= MARK)
            and not np.array_equal(states[own[patch], number], states[given[patch], number])
        ]
        found, rows = unchanged.copy(), np.flatnonzero(np.isin(continuations.prompt_of, changed))
        if changed:
            # Sorted, prompts that begin alike fall into the same pass.
            changed.sort(key=lambda patch: tuple(marked[patch]))
            turns, wanted = np.zeros(len(plain), int), continuations.take(rows)
            turns[changed] = range(len(changed))
            batch = [marked[patch] for patch in changed], wanted._replace(prompt_of=turns[wanted.prompt_of])
            with changer.using([layer] * len(states), states[:, number], recording, replaces=True):
                found[rows] = scoring.score(runner, vocabulary, *batch).sum(axis=1)
        yield found


def _states(
    runner: Runner, prompts: Sequence[tuple[int, ...]], layers: Sequence[int]
) -> tuple[np.ndarray, dict[tuple[int, ...], np.ndarray]]:
    """Returns [token, layer, dim] after the shared prefix, and for each prompt the token at each of its places.

    Prompts that begin alike have the same tokens there, so that their patches are computed once too.
    """
    if not (distinct := sorted(set(prompts))):
        return np.empty(0), {}
    spans = [range(runner.prefix_length, len(prompt)) for prompt in distinct]
    known, row_of, numbers = dict[tuple[int, int], int](), {}, itertools.count()
    for prompt in distinct:
        rows = [-1] * (1 + runner.prefix_length)
        for token in prompt[runner.prefix_length :]:
            rows.append(known.setdefault((rows[-1], token), next(numbers)))
        row_of[prompt] = np.array(rows[1:])
    states = runner.states(distinct, spans, layers).float().cpu().numpy()
    return states, row_of

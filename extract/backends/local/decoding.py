"""The decode loop. Trials draw their own tokens, and those that drew the same share one row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from semlake.extract.backends.local.changes import mark_of_later_tokens
from semlake.extract.backends.local.constraint import Spelling
from semlake.extract.backends.local.paths import Runner
from semlake.extract.backends.local.sampling import draw
from semlake.extract.backends.local.transfer import upload
from semlake.extract.backends.local.vocabulary import TokenVocabulary
from semlake.extract.backends.protocol import Decoding, Progress, Request, Tokens


class Generated(NamedTuple):
    tokens: np.ndarray
    """[trial, step], -1 after a trial's end."""
    has_stopped: np.ndarray
    n_forwarded: int
    """The generated tokens that went through the model."""


def decode(
    runner: Runner,
    vocabulary: TokenVocabulary,
    prompts: Sequence[Tokens],
    requests: Sequence[Request],
    decoding: Decoding,
    progress: Progress,
) -> Generated:
    starts: dict[object, int] = {}
    marks = np.array(
        [mark_of_later_tokens(prompt, request.change) for prompt, request in zip(prompts, requests, strict=True)]
    )
    keys = (
        (request.prompt, request.choice, request.change and (*prompt, mark))
        for prompt, request, mark in zip(prompts, requests, marks, strict=True)
    )
    rows = np.array([starts.setdefault(key, len(starts)) for key in keys])
    leaders = np.unique(rows, return_index=True)[1]
    choices = [requests[trial].choice for trial in leaders]
    spellings = [choice and Spelling.start(choice, vocabulary) for choice in choices] if any(choices) else []
    seeds = np.array([request.seed for request in requests], np.uint64)
    generated = np.full((len(requests), decoding.max_new_tokens), -1)
    live, n_forwarded = np.arange(len(requests)), 0

    logits = runner.begin([prompts[trial] for trial in leaders], len(live) * (decoding.max_new_tokens - 1))
    for step in range(decoding.max_new_tokens):
        progress(0)
        if spellings:
            logits = _constrain(logits, spellings, vocabulary, decoding)
        drawn = draw(logits, rows, seeds[live], step, decoding.temperature, decoding.top_p)
        generated[live, step], n_tokens = drawn, logits.shape[1]
        del logits  # the next step's need the room

        _, leaders, children = np.unique(rows * n_tokens + drawn, return_index=True, return_inverse=True)
        parents, tokens, row_marks = rows[leaders], drawn[leaders], marks[live[leaders]]
        goes_on = ~_has_stopped(generated[live[leaders], : step + 1], vocabulary, decoding.stop)
        if spellings:
            spellings = [(s := spellings[p]) and s.after(t) for p, t in zip(parents, tokens, strict=True)]
            goes_on &= [spelling is None or bool(spelling.branches) for spelling in spellings]
            spellings = [spellings[child] for child in np.flatnonzero(goes_on)]
        live, rows = live[goes_on[children]], (np.cumsum(goes_on) - 1)[children[goes_on[children]]]
        if not len(live) or step + 1 == decoding.max_new_tokens:
            break
        logits = runner.advance(parents[goes_on], (tokens + row_marks)[goes_on])
        n_forwarded += len(logits)
    return Generated(generated, ~np.isin(np.arange(len(requests)), live), n_forwarded)


def _has_stopped(answers: np.ndarray, vocabulary: TokenVocabulary, stop: tuple[str, ...]) -> np.ndarray:
    stopped = np.isin(answers[:, -1], list(vocabulary.ends(stop)))
    suspects = np.flatnonzero(vocabulary.may_complete(stop)[answers[:, -1]] & ~stopped)
    stopped[suspects] = [any(end in text for end in stop) for text in vocabulary.decode(answers[suspects].tolist())]
    return stopped


def _constrain(
    logits: torch.Tensor,
    spellings: Sequence[Spelling | None],
    vocabulary: TokenVocabulary,
    decoding: Decoding,
) -> torch.Tensor:
    endings = set(vocabulary.ends(decoding.stop))
    if "\n" in decoding.stop:
        endings.update(vocabulary.spell("\n")[:1])
    allowed = [
        (row, token)
        for row, spelling in enumerate(spellings)
        if spelling
        for token in spelling.next_tokens | (endings if spelling.may_end else set())
    ]
    constrained = np.flatnonzero([spelling is not None for spelling in spellings])
    rows, tokens, barred = upload(logits.device, *np.reshape(allowed, (-1, 2)).T, constrained)
    kept = logits[rows, tokens]
    return logits.index_fill_(0, barred, -torch.inf).index_put_((rows, tokens), kept)

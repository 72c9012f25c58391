"""States of whole texts, and of the tokens that a model generates after them."""

from collections.abc import Iterator, Sequence

import numpy as np

from semlake.extract.backends.local.backend import LocalBackend
from semlake.extract.backends.local.model import LocalModel
from semlake.extract.backends.protocol import Decoding, Progress, Request, ignore_progress
from semlake.extract.states.encoding import EncodedText
from semlake.extract.states.pooling import Span, outlier_limits, pool_states

TEXTS_PER_BLOCK = 256
WINDOWS_PER_BLOCK = 64


def text_states(
    model: LocalModel,
    texts: Sequence[EncodedText],
    pooling: str,
    layers: Sequence[int],
    progress: Progress = ignore_progress,
    *,
    keeps_outliers: bool = False,
) -> Iterator[np.ndarray]:
    """Yields blocks of [text, layer, dim] at the `cls` or `last` token, or the mean of the text's or its `target`'s.

    Outliers enter no mean, so a text whose pooled tokens are all outliers gets NaN.
    """
    limits = None if keeps_outliers or pooling in ("cls", "last") else outlier_limits(model, layers)
    for start in range(0, len(texts), TEXTS_PER_BLOCK):
        block = texts[start : start + TEXTS_PER_BLOCK]
        spans = [Span(text.ids, text.pooled(pooling), row) for row, text in enumerate(block)]
        yield pool_states(model, spans, len(block), layers, limits=limits)
        progress(len(block))


def surprisals(
    backend: LocalBackend, texts: Sequence[EncodedText], progress: Progress = ignore_progress
) -> Iterator[dict]:
    """Yields the columns of the table `surprisals`. A text's first token counts only if something comes before it."""
    sequences = [text.ids[: text.own.stop] for text in texts]
    longer = [each for each in sequences if len(each) > 1]
    found = iter(backend.token_log_probabilities(longer, progress) if longer else ())
    for text, ids in zip(texts, sequences, strict=True):
        of_tokens = -np.concatenate([[np.nan], next(found) if len(ids) > 1 else []])
        own, target = of_tokens[text.own.start :], of_tokens[text.target].sum() if text.target else np.nan
        n_tokens = int(np.isfinite(own).sum())
        yield {
            "total": float(np.nansum(own)) if n_tokens else None,
            "target": None if np.isnan(target) else float(target),
            "n_tokens": n_tokens,
            "has_bos": text.own.start > 0,
        }


def generate_window(
    backend: LocalBackend, texts: Sequence[EncodedText], n_tokens: int, progress: Progress = ignore_progress
) -> list[list[int]]:
    """Returns greedy answers of up to `n_tokens`, without the end token."""
    requests = [Request(str(text.ids), seed=0) for text in texts]
    decoding = Decoding(chat=False, max_new_tokens=n_tokens)
    answers, has_stopped = backend.generate_ids([text.ids for text in texts], requests, decoding, progress)
    return [ids[:-1] if stopped else ids for ids, stopped in zip(answers, has_stopped, strict=True)]


def window_states(
    model: LocalModel,
    texts: Sequence[EncodedText],
    answers: Sequence[Sequence[int]],
    n_tokens: int,
    layers: Sequence[int],
    progress: Progress = ignore_progress,
) -> Iterator[np.ndarray]:
    """Yields blocks of [text, layer, token, dim] of the given answers after `texts`, NaN past an answer's end.

    Masking is this with other texts and the same answers. Generating again under a placeholder would
    give every instruction the same answer.
    """
    for start in range(0, len(texts), WINDOWS_PER_BLOCK):
        block = list(zip(texts, answers, strict=True))[start : start + WINDOWS_PER_BLOCK]
        spans = [
            Span([*text.ids, *answer], range(len(text.ids), len(text.ids) + len(answer)), row * n_tokens)
            for row, (text, answer) in enumerate(block)
            if len(answer)
        ]
        states = pool_states(model, spans, len(block) * n_tokens, layers, per_token=True)
        yield states.reshape(len(block), n_tokens, len(layers), -1).swapaxes(1, 2)
        progress(len(block))

"""States of whole texts, and of the tokens that a model generates after them."""

from collections.abc import Sequence

from semlake.extract.backends.local.backend import LocalBackend
from semlake.extract.backends.protocol import Decoding, Progress, Request, ignore_progress
from semlake.extract.states.encoding import EncodedText
from semlake.extract.states.pooling import Span
from semlake.extract.states.shown import Shown


def shown_texts(
    texts: Sequence[EncodedText], pooling: str, start: int | None = None, *, keeps_outliers: bool = False
) -> Shown:
    """A text's state is that of its `cls` or `last` token, or the mean of its own or its `target`'s, if it has one."""
    spans = {row: [Span(text.ids, places, row)] for row, text in enumerate(texts) if (places := text.pooled(pooling))}
    return Shown(spans, start, keeps_outliers or pooling in ("cls", "last"))


def shown_answers(
    texts: Sequence[EncodedText], answers: Sequence[Sequence[int]], n_tokens: int, start: int | None = None
) -> Shown:
    """The states are those of each token of the given answers, after `texts`.

    Masking is this with other texts and the same answers. Generating again under a placeholder would
    give every instruction the same answer.
    """
    spans = {
        row: [Span([*text.ids, *answer], range(len(text.ids), len(text.ids) + len(answer)), row)] * (len(answer) > 0)
        for row, (text, answer) in enumerate(zip(texts, answers, strict=True))
    }
    return Shown(spans, start, keeps_outliers=True, window=n_tokens)


def generate_window(
    backend: LocalBackend, texts: Sequence[EncodedText], n_tokens: int, progress: Progress = ignore_progress
) -> list[list[int]]:
    """Returns greedy answers of up to `n_tokens`, without the end token."""
    requests = [Request(str(text.ids), seed=0) for text in texts]
    decoding = Decoding(chat=False, max_new_tokens=n_tokens)
    answers, has_stopped = backend.generate_ids([text.ids for text in texts], requests, decoding, progress)
    return [ids[:-1] if stopped else ids for ids, stopped in zip(answers, has_stopped, strict=True)]

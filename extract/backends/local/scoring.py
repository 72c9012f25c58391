"""Log-probabilities of given continuations, each distinct beginning forwarded once."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from semlake.extract.backends.local.paths import Runner
from semlake.extract.backends.local.sampling import cached_blocks
from semlake.extract.backends.local.transfer import upload
from semlake.extract.backends.local.vocabulary import TokenVocabulary
from semlake.extract.backends.protocol import Tokens

ANYTHING = -1


class Continuations(NamedTuple):
    prompt_of: np.ndarray
    """[row]: the prompt that it follows."""
    tokens: np.ndarray
    """[row, token], padded with -1."""
    endings: np.ndarray | None
    """[row]: the `Ending` that must follow it. Anything may follow `ANYTHING`, or any row if this is None."""

    def take(self, rows: slice | np.ndarray) -> "Continuations":
        return Continuations(
            self.prompt_of[rows], self.tokens[rows], None if self.endings is None else self.endings[rows]
        )


def score(
    runner: Runner,
    vocabulary: TokenVocabulary,
    prompts: Sequence[Tokens],
    continuations: Continuations,
    marks: np.ndarray | None = None,
    see_first: Callable[[np.ndarray, torch.Tensor], None] | None = None,
) -> np.ndarray:
    """Returns [row, token]: the log-probability of each token, then that of the row's ending, and then 0.

    `marks[prompt]` is added to the tokens after it. `see_first` gets the prompts used, and their next token's logits.
    """
    prompt_of, tokens, endings = continuations
    used, rows = np.unique(prompt_of, return_inverse=True)
    tokens = np.pad(tokens, ((0, 0), (0, 1)), constant_values=-1)
    found, live = np.zeros(tokens.shape), np.arange(len(tokens))
    logits = runner.begin([prompts[index] for index in used], int((tokens >= 0).sum()))
    if see_first:
        see_first(used, logits)
    kinds, kind_of = np.unique(np.zeros(len(tokens), int) if endings is None else endings, return_inverse=True)
    masks = (
        np.ones((1, logits.shape[1])) if endings is None else vocabulary.endings[kinds] | (kinds == ANYTHING)[:, None]
    )
    ends = torch.from_numpy(masks).to(logits.device, torch.float32)
    for step in range(tokens.shape[1]):
        sums = [_log_sums(logits[block].float(), ends) for block in cached_blocks(logits)]
        following = tokens[live, step]
        chosen = logits[tuple(upload(logits.device, rows, following.clip(min=0)))].float()
        # One download is one wait for the device.
        of_tokens, of_sums = np.split(torch.cat([chosen, torch.cat(sums, dim=1).flatten()]).cpu().numpy(), [len(rows)])
        of_all, of_endings = np.split(of_sums.reshape(-1, len(logits)), [1])
        of_next = np.where(following < 0, of_endings[kind_of[live], rows], of_tokens)
        found[live, step] = of_next.astype(np.float64) - of_all[0, rows]
        # With no ending to score, the last token need not go through the model.
        goes_on = (following if endings is not None else tokens[live, step + 1]) >= 0
        live, rows, following = live[goes_on], rows[goes_on], following[goes_on]
        if not len(live):
            break
        _, leaders, children = np.unique(rows * logits.shape[1] + following, return_index=True, return_inverse=True)
        new = following[leaders] + (0 if marks is None else marks[prompt_of[live[leaders]]])
        logits, rows = runner.advance(rows[leaders], new), children
    return found


def read(
    runner: Runner, vocabulary: TokenVocabulary, texts: Sequence[Tokens], places: Sequence[range]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields some of the `places`, counted through all texts, with [place, 1 + ending].

    Those are the log-probabilities of the token at the place, and of each `Ending` there.
    """
    tokens = np.concatenate([[*text, 0][own.start : own.stop] for text, own in zip(texts, places, strict=True)])
    sequences = [text[: own.stop - 1] for text, own in zip(texts, places, strict=True)]
    ends = None
    for logits, cells, rows in runner.read(sequences, [range(own.start - 1, own.stop - 1) for own in places]):
        ends = torch.from_numpy(vocabulary.endings).to(logits.device, torch.float32) if ends is None else ends
        sums = torch.cat([_log_sums(logits[block].float(), ends) for block in cached_blocks(logits)], dim=1)
        chosen = logits[tuple(upload(logits.device, rows, tokens[cells]))].float()
        of_tokens, of_sums = np.split(torch.cat([chosen, sums.flatten()]).cpu().numpy().astype(np.float64), [len(rows)])
        of_all, *of_endings = of_sums.reshape(-1, len(logits))[:, rows]
        yield cells, np.column_stack([of_tokens, *of_endings]) - of_all[:, None]


def _log_sums(logits: torch.Tensor, ends: torch.Tensor) -> torch.Tensor:
    """Returns [1 + ending, row]: the log-sum-exp of all logits, and of those in each of the masks `ends`."""
    highest = logits.amax(-1, keepdim=True)
    weights = (logits - highest).exp_()
    return torch.stack([weights.sum(-1), *(weights @ mask for mask in ends)]).log() + highest.T

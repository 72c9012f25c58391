"""Log-probabilities of given continuations, each distinct beginning forwarded once."""

from collections.abc import Sequence

import numpy as np
import torch

from semlake.extract.backends.local.paths import Runner
from semlake.extract.backends.local.sampling import cached_blocks
from semlake.extract.backends.protocol import Tokens


def score(
    runner: Runner, prompts: Sequence[Tokens], prompt_of: np.ndarray, words: np.ndarray, ends_word: np.ndarray
) -> np.ndarray:
    """log P(word i, then a word boundary | prompt `prompt_of[i]`). `words` is padded with -1."""
    used, rows = np.unique(prompt_of, return_inverse=True)
    words = np.pad(words, ((0, 0), (0, 1)), constant_values=-1)
    totals, live = np.zeros(len(words)), np.arange(len(words))
    logits = runner.begin([prompts[index] for index in used], int((words >= 0).sum()))
    boundary = torch.from_numpy(ends_word).to(logits.device, torch.float32)
    for column in words.T:
        sums = [_log_sums(logits[block].float(), boundary) for block in cached_blocks(logits)]
        of_all, of_boundary = torch.cat(sums, dim=1).cpu().numpy()
        tokens = column[live]
        is_over = tokens < 0
        totals[live] -= of_all[rows]
        totals[live[is_over]] += of_boundary[rows[is_over]]
        live, rows, tokens = live[~is_over], rows[~is_over], tokens[~is_over]
        if not len(live):
            break
        totals[live] += logits[torch.from_numpy(rows), torch.from_numpy(tokens)].float().cpu().numpy()
        _, leaders, children = np.unique(rows * logits.shape[1] + tokens, return_index=True, return_inverse=True)
        logits, rows = runner.advance(rows[leaders], tokens[leaders]), children
    return totals


def _log_sums(logits: torch.Tensor, boundary: torch.Tensor) -> torch.Tensor:
    """[2, row]: the log-sum-exp of all logits, and of those that end a word."""
    highest = logits.amax(-1, keepdim=True)
    weights = (logits - highest).exp_()
    return torch.stack([weights.sum(-1), weights @ boundary]).log() + highest.T

"""Draws each trial's next token, on the device, from that trial's own seed."""

import numpy as np
import torch

CACHED_LOGITS = 1 << 20


def uniforms(seeds: np.ndarray, step: int, attempt: int) -> np.ndarray:
    """One number in [0, 1) a seed, by SplitMix64. No draw depends on what else is in the batch."""

    def mix(state: np.ndarray) -> np.ndarray:
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return state ^ (state >> np.uint64(31))

    offset = np.uint64(((step << 32) + attempt + 1) * 0x9E3779B97F4A7C15 % (1 << 64))
    return (mix(mix(seeds.astype(np.uint64)) + offset) >> np.uint64(40)).astype(np.float32) / (1 << 24)


def draw(
    logits: torch.Tensor, rows: np.ndarray, seeds: np.ndarray, step: int, temperature: float, top_p: float
) -> np.ndarray:
    """A token for each trial, where trial i continues row `rows[i]` of `logits`.

    Top-p is done by rejection, which needs no sort: a token is in the nucleus if the likelier tokens
    hold less than `top_p` between them, and a draw from outside it is made again.
    """
    if temperature == 0:
        return logits.argmax(-1).cpu().numpy()[rows]
    tokens = np.empty(len(rows), np.int64)
    for block in cached_blocks(logits):
        trials = np.flatnonzero((rows >= block.start) & (rows < block.stop))
        if len(trials):
            tokens[trials] = _sample(logits[block], rows[trials] - block.start, seeds[trials], step, temperature, top_p)
    return tokens


def cached_blocks(logits: torch.Tensor) -> list[slice]:
    """On a CPU, rows that stay in its cache through the several passes over them. A GPU takes all at once."""
    step = max(1, CACHED_LOGITS // logits.shape[1]) if logits.is_cpu else len(logits)
    return [slice(start, start + step) for start in range(0, len(logits), step)]


def _sample(
    logits: torch.Tensor, rows: np.ndarray, seeds: np.ndarray, step: int, temperature: float, top_p: float
) -> np.ndarray:
    probabilities = torch.softmax(logits.float() / temperature, -1)
    cumulative = probabilities.cumsum(-1)
    tokens, pending, attempt = np.empty(len(rows), np.int64), np.arange(len(rows)), 0
    while len(pending):
        tokens[pending] = _invert(cumulative, rows[pending], uniforms(seeds[pending], step, attempt))
        pending = pending[~_in_nucleus(probabilities, rows[pending], tokens[pending], top_p)]
        attempt += 1
    return tokens


def _invert(cumulative: torch.Tensor, rows: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Trials of one row stand side by side, so that its distribution is not copied for each."""
    order = np.argsort(rows, kind="stable")
    columns = np.empty_like(order)
    columns[order] = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    grid = np.zeros((len(cumulative), columns.max() + 1), np.float32)
    grid[rows, columns] = quantiles
    targets = torch.from_numpy(grid).to(cumulative.device) * cumulative[:, -1:]
    found = torch.searchsorted(cumulative, targets, right=True).clamp_(max=cumulative.shape[1] - 1)
    return found.cpu().numpy()[rows, columns]


def _in_nucleus(probabilities: torch.Tensor, rows: np.ndarray, tokens: np.ndarray, top_p: float) -> np.ndarray:
    row_index = torch.from_numpy(rows).to(probabilities.device)
    drawn = probabilities[row_index, torch.from_numpy(tokens).to(probabilities.device)]
    # A token that holds more than the whole tail cannot be in it.
    is_inside = drawn > 1 - top_p
    unsure = torch.nonzero(~is_inside & (drawn > 0))[:, 0]
    others = probabilities.index_select(0, row_index[unsure])
    is_inside[unsure] = others.mul_(others > drawn[unsure, None]).sum(-1) < top_p
    return is_inside.cpu().numpy()

"""Draws each trial's next token, on the device, from that trial's own seed."""

import numpy as np
import torch
from torch.nn import functional

from semlake.extract.backends.local.transfer import upload
from semlake.lake.errors import SemlakeError

CACHED_LOGITS = 1 << 20
GROUP = 128
"""A draw first finds its group of this many tokens, so that no running sum over the whole vocabulary is needed."""
QUANTILES = 1 << 24
REJECTED, NOT_FINITE = -1, -2


def uniforms(seeds: np.ndarray, step: int, attempt: int) -> np.ndarray:
    """Returns one number in [0, 1) for each seed, by SplitMix64. No draw depends on what else is in the batch."""

    def mix(state: np.ndarray) -> np.ndarray:
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return state ^ (state >> np.uint64(31))

    offset = np.uint64(((step << 32) + attempt + 1) * 0x9E3779B97F4A7C15 % (1 << 64))
    return (mix(mix(seeds.astype(np.uint64)) + offset) >> np.uint64(40)).astype(np.float32) / QUANTILES


def draw(
    logits: torch.Tensor, rows: np.ndarray, seeds: np.ndarray, step: int, temperature: float, top_p: float
) -> np.ndarray:
    """Returns a token for each trial, where trial i continues row `rows[i]` of `logits`.

    Top-p is done by rejection, which needs no sort: a token is in the nucleus if the likelier tokens
    hold less than `top_p` between them, and a draw from outside it is made again.
    """
    if temperature == 0:
        highest, likeliest = logits.max(-1)
        return _download(likeliest, highest)[rows]
    tokens = np.empty(len(rows), np.int64)
    for block in cached_blocks(logits):
        trials = np.flatnonzero((rows >= block.start) & (rows < block.stop))
        if len(trials):
            tokens[trials] = _sample(logits[block], rows[trials] - block.start, seeds[trials], step, temperature, top_p)
    return tokens


def cached_blocks(logits: torch.Tensor) -> list[slice]:
    """A CPU takes as many rows as stay in its cache through the several passes over them. A GPU takes all."""
    step = max(1, CACHED_LOGITS // logits.shape[1]) if logits.is_cpu else len(logits)
    return [slice(start, start + step) for start in range(0, len(logits), step)]


def _sample(
    logits: torch.Tensor, rows: np.ndarray, seeds: np.ndarray, step: int, temperature: float, top_p: float
) -> np.ndarray:
    """Waits for the device three times at most, unless a tiny `top_p` rejects over a hundred draws of a trial."""
    # Dividing by a float32 tensor also widens the logits, in the same pass.
    probabilities = (logits / logits.new_full((1,), temperature, dtype=torch.float32)).softmax(-1)
    totals = _running_totals(probabilities)
    tokens = np.full(len(rows), REJECTED)

    def settle(attempts: range, *, is_thorough: bool) -> None:
        if not len(pending := np.flatnonzero(tokens == REJECTED)):
            return
        quantiles = np.stack([uniforms(seeds[pending], step, attempt) for attempt in attempts], axis=1)
        own_rows, places = upload(logits.device, rows[pending], quantiles * QUANTILES)
        drawn = _invert(probabilities, totals, own_rows, places)
        chances = probabilities[own_rows[:, None], drawn]
        # A token that holds more than the whole tail cannot be in it.
        is_inside = chances > 1 - top_p
        if is_thorough:
            is_inside |= chances > _highest_outside(probabilities.index_select(0, own_rows), chances, top_p)
        found = _download(drawn.where(is_inside, REJECTED), chances)
        tokens[pending] = found[np.arange(len(found)), (found != REJECTED).argmax(axis=1)]

    settle(range(1), is_thorough=False)
    settle(range(1), is_thorough=True)
    # The few trials that are left make so many attempts at once that hardly one in a billion fails them all.
    attempt, n_attempts = 1, next((n for n in (3, 7, 15, 31, 63) if (1 - top_p) ** n < 1e-9), 127)
    while REJECTED in tokens:
        settle(range(attempt, attempt + n_attempts), is_thorough=True)
        attempt += n_attempts
    return tokens


def _running_totals(probabilities: torch.Tensor) -> torch.Tensor:
    """Returns [row, 1 + group]: the probability before each group of tokens, and then that of all."""
    n_whole = probabilities.shape[1] // GROUP
    whole, rest = probabilities[:, : n_whole * GROUP], probabilities[:, n_whole * GROUP :]
    sums = torch.cat([whole.unflatten(1, (n_whole, GROUP)).sum(-1), rest.sum(-1, keepdim=True)], dim=1)
    return functional.pad(sums, (1, 0)).cumsum(-1)


def _invert(
    probabilities: torch.Tensor, totals: torch.Tensor, rows: torch.Tensor, places: torch.Tensor
) -> torch.Tensor:
    """Returns [trial, attempt]: the token at each of `places`, out of `QUANTILES`, in the trial's distribution."""
    totals, last = totals.index_select(0, rows), probabilities.shape[1] - 1
    targets = places * (totals[:, -1:] / QUANTILES)
    groups = torch.searchsorted(totals[:, 1:-1].contiguous(), targets, right=True)
    members = torch.arange(GROUP, device=rows.device).add(groups[..., None], alpha=GROUP).clamp_(max=last)
    within = probabilities[rows[:, None, None], members].cumsum(-1)
    found = torch.searchsorted(within, (targets - totals.gather(1, groups))[..., None], right=True)
    return members.gather(2, found.clamp_(max=GROUP - 1))[..., 0]


def _highest_outside(probabilities: torch.Tensor, chances: torch.Tensor, top_p: float) -> torch.Tensor:
    """Returns [trial, 1]: the highest of a trial's `chances` that is outside the nucleus, or else 0.

    It bisects, so 2 ** n - 1 chances take n passes over the vocabulary.
    """
    levels, likelier = functional.pad(chances.sort().values, (1, 0)), torch.empty_like(probabilities)
    place, stride = torch.zeros_like(chances[:, :1], dtype=torch.int64), levels.shape[1]
    while stride := stride // 2:
        torch.gt(probabilities, levels[:, stride:].gather(1, place), out=likelier)
        place.add_(likelier.mul_(probabilities).sum(-1, keepdim=True) >= top_p, alpha=stride)
    return levels.gather(1, place)


def _download(tokens: torch.Tensor, evidence: torch.Tensor) -> np.ndarray:
    """One wait for the device brings both the tokens and the news of whether `evidence` is finite."""
    found = tokens.where(evidence.abs() < torch.inf, NOT_FINITE).cpu().numpy()
    if NOT_FINITE in found:
        raise SemlakeError("The model's logits are not finite. Try dtype float32 or bfloat16.")
    return found

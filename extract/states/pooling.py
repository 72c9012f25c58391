"""Mean hidden states of token spans, pooled on the device."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from semlake.extract.backends.local.model import LocalModel
from semlake.extract.backends.local.paths import Runner
from semlake.extract.backends.local.transfer import upload
from semlake.lake.errors import SemlakeError

OUTLIER_FACTOR = 10
"""Ordinary states are within about twice the median length, and outliers are tens of times as long."""
ORDINARY_TEXT = "When the old woman came home from the market she put her heavy basket on the kitchen table"
ORDINARY_TOKENS = 16


class Span(NamedTuple):
    ids: Sequence[int]
    positions: range
    target: int
    """The row of the result that it counts towards."""


def outlier_limits(model: LocalModel, layers: Sequence[int]) -> torch.Tensor | None:
    """Returns for each layer the length past which a token's state is an outlier. An encoder has no such limit.

    Causal models park their attention on a few tokens, whose states then hold a huge constant in place of a meaning.
    That is always the first, and at times an early word or the first full stop.
    """
    if not model.is_causal:
        return None
    ids = model.tokenizer(ORDINARY_TEXT)["input_ids"][:ORDINARY_TOKENS]
    states = pool_states(model, [Span(ids, range(len(ids)), 0)], len(ids), layers, per_token=True)
    limits = OUTLIER_FACTOR * np.median(np.linalg.norm(states, axis=-1), axis=0)
    # Embeddings differ in length for reasons of their own.
    return torch.from_numpy(np.where(np.array(layers) > 0, limits, np.inf).astype(np.float32)).to(model.device)


@torch.inference_mode()
def pool_states(
    model: LocalModel,
    spans: Sequence[Span],
    n_rows: int,
    layers: Sequence[int],
    *,
    per_token: bool = False,
    limits: torch.Tensor | None = None,
) -> np.ndarray:
    """Returns [row, layer, dim]: the mean over a row's spans of each span's mean token, or NaN for a row with none.

    With `per_token`, a span's tokens go to consecutive rows from its target. A token that is longer than `limits` at
    any layer is left out at all of them.
    """
    # A causal model's state at a token owes nothing to what follows it.
    if model.is_causal:
        spans = [span._replace(ids=span.ids[: span.positions.stop]) for span in spans]
    spans = sorted(spans, key=lambda span: (len(span.ids), span.ids))
    totals = torch.zeros(n_rows, len(layers), model.config.hidden_size, device=model.device)
    counts = torch.zeros(n_rows, device=model.device)

    def work(runner: Runner, rows: slice) -> None:
        ids, positions, targets = zip(*spans[rows], strict=True)
        lengths = [len(span) for span in positions]
        target_of, span_of = np.repeat(targets, lengths), np.repeat(np.arange(len(lengths)), lengths)
        if per_token:
            target_of, span_of = target_of + np.concatenate(list(map(np.arange, lengths))), np.arange(len(span_of))
        to_row, to_span = upload(model.device, target_of, span_of)
        states = runner.states(ids, positions, layers).float()
        weights = states.new_ones(len(states))
        if limits is not None:
            weights *= ~(torch.linalg.vector_norm(states, dim=-1) > limits).any(dim=1)
        weights /= torch.zeros_like(weights).index_add_(0, to_span, weights).clamp_(min=1)[to_span]
        totals.index_add_(0, to_row, states.mul_(weights[:, None, None]))
        counts.index_add_(0, to_row, weights)

    model.in_batches(
        len(spans),
        lambda: model.runner([span.ids for span in spans], prefix_limit=min(s.positions.start for s in spans)),
        # Three float32 copies of a span's states are alive at the peak, beside the pass itself.
        lambda _: 24 * max(len(span.positions) for span in spans) * totals[0].numel(),
        work,
    )
    if not totals.isfinite().all():
        raise SemlakeError(f"The states of {model.name} are not finite. Try dtype float32 or bfloat16.")
    return totals.div_(counts.round_()[:, None, None]).cpu().numpy()

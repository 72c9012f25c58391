"""Mean hidden states of token spans, pooled on the device."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from semlake.extract.backends.local.model import LocalModel
from semlake.extract.backends.local.paths import Runner
from semlake.lake.errors import SemlakeError


class Span(NamedTuple):
    ids: Sequence[int]
    positions: range
    target: int
    """The row of the result that it counts towards."""


@torch.inference_mode()
def pool_states(
    model: LocalModel, spans: Sequence[Span], n_rows: int, layers: Sequence[int], *, per_token: bool = False
) -> np.ndarray:
    """[row, layer, dim]: the mean over a row's spans of each span's mean token. NaN for a row with none.

    With `per_token`, a span's tokens go to consecutive rows from its target.
    """
    # A causal model's state at a token owes nothing to what follows it.
    if model.is_causal:
        spans = [span._replace(ids=span.ids[: span.positions.stop]) for span in spans]
    spans = sorted(spans, key=lambda span: (len(span.ids), span.ids))
    totals = torch.zeros(n_rows, len(layers), model.config.hidden_size, device=model.device)
    counts = np.zeros(n_rows, np.float32)

    def work(runner: Runner, rows: slice) -> None:
        ids, positions, targets = zip(*spans[rows], strict=True)
        lengths = np.array([len(span) for span in positions])
        target_of, weights = np.repeat(targets, lengths), np.repeat(1 / lengths, lengths)
        if per_token:
            target_of, weights = (
                target_of + np.concatenate([np.arange(n) for n in lengths]),
                np.ones_like(weights),
            )
        states = runner.states(ids, positions, layers).float()
        states *= torch.from_numpy(weights.astype(np.float32)).to(model.device)[:, None, None]
        totals.index_add_(0, torch.from_numpy(target_of).to(model.device), states)
        np.add.at(counts, target_of if per_token else np.array(targets), 1)

    model.in_batches(
        len(spans),
        lambda: model.runner([span.ids for span in spans], prefix_limit=min(s.positions.start for s in spans)),
        # Three float32 copies of a span's states are alive at the peak, beside the pass itself.
        lambda _: 24 * max(len(span.positions) for span in spans) * totals[0].numel(),
        work,
    )
    if not totals.isfinite().all():
        raise SemlakeError(f"The states of {model.name} are not finite. Try dtype float32 or bfloat16.")
    return totals.div_(torch.from_numpy(counts).to(model.device)[:, None, None]).cpu().numpy()

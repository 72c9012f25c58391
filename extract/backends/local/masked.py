"""The probabilities that a masked language model, such as BERT, gives the tokens that were hidden from it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from semlake.extract.backends.local.selfcheck import NEGLIGIBLE, ROUNDING_FACTOR
from semlake.extract.backends.local.transfer import upload
from semlake.extract.backends.protocol import Blank


def fill_in(module: Any, blanks: Sequence[Blank], tokens_per_pass: int) -> np.ndarray:
    """Returns the log-probability of each blank's token. Nothing is padded, since positions may depend on it."""
    by_length, found = defaultdict(list), []
    for row, blank in enumerate(blanks):
        by_length[len(blank.ids)].append(row)
    logits_of = (
        _only_at_blanks if _head_reads_one_place(module, min(blanks, key=lambda each: len(each.ids))) else _whole
    )
    for length, rows in by_length.items():
        step = max(1, tokens_per_pass // length)
        for start in range(0, len(rows), step):
            ids, places, tokens = _uploaded(module, [blanks[row] for row in rows[start : start + step]])
            logits = logits_of(module, ids, places).to(module.device).float()
            found.append(logits.gather(1, tokens[:, None])[:, 0] - logits.logsumexp(-1))
    return torch.cat(found).cpu().numpy()[np.argsort(np.concatenate(list(by_length.values())))]


def _uploaded(module: Any, blanks: Sequence[Blank]) -> list[torch.Tensor]:
    return upload(module.device, *map(np.array, zip(*blanks, strict=True)))


def _head_reads_one_place(module: Any, blank: Blank) -> bool:
    """This is the self-check of the short cut, which keeps the other places from the head."""
    ids, places, _ = _uploaded(module, [blank])
    expected = _whole(module, ids, places).float()
    try:
        found = _only_at_blanks(module, ids, places).float()
    except (AttributeError, IndexError, RuntimeError):
        return False
    allowed = max(NEGLIGIBLE, ROUNDING_FACTOR * torch.finfo(module.dtype).eps)
    return found.shape == expected.shape and bool((found - expected).norm() <= allowed * expected.norm())


def _whole(module: Any, ids: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    return _at(module(input_ids=ids, attention_mask=torch.ones_like(ids)).logits, places)[:, 0]


def _only_at_blanks(module: Any, ids: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    def narrow(_: Any, __: tuple, output: Any) -> None:
        output.last_hidden_state = _at(output.last_hidden_state, places)

    with module.base_model.register_forward_hook(narrow):
        return module(input_ids=ids, attention_mask=torch.ones_like(ids)).logits.squeeze(1)


def _at(values: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    return values.take_along_dim(places.to(values.device)[:, None, None], dim=1)

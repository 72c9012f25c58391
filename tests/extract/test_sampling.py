"""The sampler against a slow, plain one. A lake resumes, so a seed's tokens must never change."""

import numpy as np
import pytest
import torch

from semlake.extract.backends.local import sampling
from semlake.lake.errors import SemlakeError


def plain_draw(logits, seed, step, temperature, top_p):
    probabilities = (logits.double() / temperature).softmax(-1).numpy()
    for attempt in range(10_000):
        [quantile] = sampling.uniforms(np.array([seed]), step, attempt)
        token = np.searchsorted(probabilities.cumsum(), quantile, side="right")
        if probabilities[probabilities > probabilities[token]].sum() < top_p:
            return token
    raise AssertionError("No draw was in the nucleus.")


@pytest.mark.parametrize("top_p", [1.0, 0.95, 0.5, 0.01])
@pytest.mark.parametrize("n_tokens", [5, 256, 333])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_each_trial_takes_its_first_draw_that_is_in_the_nucleus(dtype, n_tokens, top_p, monkeypatch):
    monkeypatch.setattr(sampling, "CACHED_LOGITS", 3 * n_tokens)
    rng = np.random.default_rng(0)
    logits = torch.from_numpy(rng.normal(size=(8, n_tokens)) * np.geomspace(0.1, 5, 8)[:, None]).to(dtype)
    logits[::3, 2:-1:2] = logits[1, 3:] = -torch.inf
    rows, seeds = rng.integers(8, size=100), rng.integers(1 << 63, size=100).astype(np.uint64)
    expected = [plain_draw(logits[row], seed, 3, 0.7, top_p) for row, seed in zip(rows, seeds, strict=True)]
    assert sampling.draw(logits, rows, seeds, 3, 0.7, top_p).tolist() == expected


@pytest.mark.parametrize("temperature", [0, 0.7])
@pytest.mark.parametrize(("place", "value"), [(7, torch.nan), (7, torch.inf), (slice(None), -torch.inf)])
def test_logits_that_are_not_finite_are_refused(place, value, temperature):
    logits = torch.zeros(2, 300)
    logits[1, place] = value
    with pytest.raises(SemlakeError, match="not finite"):
        sampling.draw(logits, np.arange(2), np.arange(2), 0, temperature, 0.9)

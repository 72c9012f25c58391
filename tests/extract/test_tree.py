"""The tree of tokens against a plain pass over each sequence."""

import numpy as np
import pytest
import torch

from semlake.extract.backends.local.model import LocalModel
from support.models import make_module, make_tokenizer


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "qwen3", "gpt2"])
@pytest.mark.parametrize("n_shared", [0, 9])
@pytest.mark.parametrize("tokens_per_pass", [1, 20, 1024])
@torch.inference_mode()
def test_a_batch_gives_the_same_logits_in_any_number_of_passes(tokens_per_pass, n_shared, architecture):
    module, rng = make_module(architecture), np.random.default_rng(0)
    paths = LocalModel(make_module(architecture), make_tokenizer(), architecture).paths
    shared = rng.integers(3, 300, n_shared).tolist()
    sequences = [shared + rng.integers(3, 6, length).tolist() for length in rng.integers(1, 9, 12)]
    runner = paths.runner(sequences, n_shared, 2, tokens_per_pass)
    found, expected = [runner.begin(sequences, 24)], [sequences]
    for parents, tokens in zip(rng.integers(12, size=(2, 12)), rng.integers(3, 300, (2, 12)), strict=True):
        found.append(runner.advance(parents, tokens))
        expected.append([[*expected[-1][parent], token] for parent, token in zip(parents, tokens, strict=True)])
    plain = [module(torch.tensor([ids])).logits[0, -1] for step in expected for ids in step]
    torch.testing.assert_close(torch.cat(found), torch.stack(plain), atol=2e-4, rtol=0)
    assert paths.taken == {"fast"}

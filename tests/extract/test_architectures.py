"""Today's architectures, saved to a folder and loaded as a user's would be, against plain transformers."""

import numpy as np
import pytest
import torch
import transformers as hf

from semlake.extract.backends.architecture import Architecture, generates
from semlake.extract.backends.local.backend import LocalBackend
from semlake.extract.backends.local.paths import PLAIN
from semlake.extract.backends.protocol import Change, Decoding, ModelSpec, Request, Scoring
from semlake.extract.states.pooling import Span, pool_states
from support.hooked import Hooked
from support.models import TODAYS, save_todays

PROMPTS = [f"dog and cat, the word {cue} and" for cue in ("dog", "carpet")]
SPANS = [((22, len(prompt) - 4),) for prompt in PROMPTS]
OPTIONS = ["cat", "carpet"]
TAKE_THE_PLAIN_PATH = {"qwen3_5", "qwen3_5_moe"}
CASES = [(name, False) for name in TODAYS] + [(name, True) for name in ("gemma4_shared", "qwen2_5_vl")]


@pytest.mark.parametrize(("name", "forces_plain"), CASES)
def test_answers_scores_states_and_interventions_equal_plain_transformers(tmp_path, name, forces_plain):
    module, spec = save_todays(tmp_path, name), ModelSpec(str(tmp_path))
    assert generates(Architecture.of(spec).config)
    backend = LocalBackend.load(spec)
    if forces_plain:
        backend.model.paths.left = backend.model.paths.left[backend.model.paths.left.index(PLAIN) :]
    plain = Hooked(module, backend.vocabulary.ends_word)
    layers = range(len(plain.blocks) + 1)
    vectors = np.random.default_rng(0).standard_normal((len(layers), len(PROMPTS), 32), np.float32)

    rows = [(prompt, None) for prompt in PROMPTS] + [(PROMPTS[0], Change(n, vectors[n, 0])) for n in layers]
    answers = backend.generate([Request(prompt, 0, change=change) for prompt, change in rows], Decoding(False, 3))
    assert [each.text for each in answers] == backend.vocabulary.decode([plain.generate(*row, 3) for row in rows])
    scores = backend.score([row[0] for row in rows], [OPTIONS] * len(rows), Scoring(), changes=[r[1] for r in rows])
    np.testing.assert_allclose(scores, [[plain.score(p, word, c) for word in OPTIONS] for p, c in rows], atol=2e-3)

    swept, _ = backend.sweep(PROMPTS, SPANS, OPTIONS, list(enumerate(vectors)))
    expected = [
        [
            [plain.score(p, word, Change(layer, v, s)) for word in OPTIONS]
            for p, s, v in zip(PROMPTS, SPANS, own, strict=True)
        ]
        for layer, own in enumerate(vectors)
    ]
    np.testing.assert_allclose(swept[1:], expected, atol=2e-3)

    ids = plain.tokenizer(PROMPTS[1])["input_ids"]
    states = pool_states(backend.model, [Span(ids, range(1, len(ids)), 0)], len(ids) - 1, layers, per_token=True)
    hidden = module(input_ids=torch.tensor([ids]), output_hidden_states=True).hidden_states
    np.testing.assert_allclose(states, torch.stack(hidden, 2)[0, 1:].detach(), atol=1e-3, rtol=1e-4)
    assert backend.how_it_ran["path"] == ("plain" if forces_plain or name in TAKE_THE_PLAIN_PATH else "fast")


@pytest.mark.parametrize("name", ["gemma4_moe", "qwen3_5", "qwen3_vl", "qwen2_moe"])
def test_the_bytes_of_a_tokens_keys_and_values_are_those_of_a_real_cache(tmp_path, name):
    output = save_todays(tmp_path, name)(input_ids=torch.tensor([[5]]), use_cache=True)
    [cache] = (each for each in output.values() if isinstance(each, hf.Cache))
    stored = [each.keys.nbytes + each.values.nbytes for each in cache.layers if getattr(each, "keys", None) is not None]
    assert Architecture.of(ModelSpec(str(tmp_path))).cache_bytes_per_token("float32") == sum(stored) > 0

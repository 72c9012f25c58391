"""Runs the engine on the pretend device and prints what it saw as JSON, for `test_cuda.py` to judge.

The device cannot be uninstalled, so this is a process of its own: `python -m support.on_fake_cuda FOLDER`.
"""

import gc
import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
from transformers import modeling_utils

from semlake.extract.backends.local.backend import LocalBackend
from semlake.extract.backends.protocol import Blank, Change, Choice, Decoding, ModelSpec, Patch, Request, Scoring
from semlake.extract.states.pooling import Span, pool_states
from support import fake_cuda
from support.models import save_model
from support.outliers import errors_against_sdpa
from support.surprisal import save_masked_model

N_BLOCKS, WIDTH = 4, 64
PROMPTS = [f"Say what goes with the word {word}" for word in ("cat", "carpet and the dog", "hat")]
LONG_OPTIONS = Choice(("qzqzqzqz", "zqzqzqzq"), 2, " ")
STEPS = {
    "greedy": (0.0, 1.0, None),
    "sampled": (0.7, 1.0, None),
    "top-p": (0.7, 0.95, None),
    "low top-p": (0.7, 0.3, None),
    "constrained": (0.7, 0.95, LONG_OPTIONS),
}


def results(backend):
    vector = np.random.default_rng(0).normal(size=(len(PROMPTS), WIDTH)).astype(np.float32)
    changes = [Change(layer, each) for layer, each in zip((0, N_BLOCKS - 1, N_BLOCKS), vector, strict=True)]
    requests = [Request(prompt, 1) for prompt in PROMPTS] + [Request(PROMPTS[0], 2, LONG_OPTIONS)]
    requests += [Request(prompt, 1, change=change) for prompt, change in zip(PROMPTS, changes, strict=True)]
    options, spans = [["car", "carpet"]] * len(PROMPTS), [Span([5, 6, 7, row], range(2, 4), row) for row in range(3)]
    sweep = backend.sweep(PROMPTS, [((28, 31),)] * len(PROMPTS), options[0], [(1, vector), (N_BLOCKS - 1, vector)])
    ids = backend.model.tokenizer(PROMPTS)["input_ids"]
    patches = [Patch(own, ids[n - 1], [(len(own) - 1 - n % 2, len(ids[n - 1]) - 1)]) for n, own in enumerate(ids)]
    patched = backend.score_patched(PROMPTS, options, Scoring(), patches, range(N_BLOCKS + 1))
    return {
        "answers": [each.text for each in backend.generate(requests, Decoding(False, 3, 0.7, 0.9))],
        "scores": np.ravel(backend.score(PROMPTS, options, Scoring())).tolist(),
        "changed scores": np.ravel(backend.score(PROMPTS, options, Scoring(), changes=changes)).tolist(),
        "sweep": sweep[0].tolist(),
        "patched": np.ravel(patched).tolist(),
        "states": pool_states(backend.model, spans, 3, range(N_BLOCKS + 1)).tolist(),
        "surprisal": np.concatenate(backend.token_log_probabilities(ids)).tolist(),
        "path": backend.how_it_ran["path"],
        "devices": sorted(map(str, backend.model.devices)),
    }


def surprisals(folders):
    """A model that caps its logits, one on the plain path, and a masked one."""
    *causal, masked = (LocalBackend.load(ModelSpec(each, for_surprisal=True)) for each in folders)
    found = [each.token_log_probabilities([[0, 5, 6, 7], [0, 5, 8]]) for each in causal]
    found = [np.concatenate(each) for each in found] + [masked.masked_log_probabilities([Blank((0, 2, 6, 1), 1, 5)])]
    return {"values": np.concatenate(found, axis=None).tolist(), "paths": [each.how_it_ran["path"] for each in causal]}


def one_step(gpu, backend, temperature, top_p, choice):
    """A step costs what answers of three tokens cost more than those of two."""
    requests, counts = [Request(PROMPTS[seed % 3], seed, choice) for seed in range(90)], []
    for n_tokens in (2, 3):
        gpu.reset()
        backend.generate(requests, Decoding(False, n_tokens, temperature, top_p))
        counts.append((gpu.syncs.total(), gpu.kernels, gpu.calls))
    return dict(zip(("waits", "kernels", "calls"), (b - a for a, b in zip(*counts, strict=True)), strict=True))


def spread(order, *_, **__):
    """The hash seed decides which GPU the whole model's inputs are moved to, so both orders are tried."""
    first, last = order
    blocks = {f"model.layers.{block}": order[2 * block // N_BLOCKS] for block in range(N_BLOCKS)}
    ends = {"model.embed_tokens": first, "model.rotary_emb": first, "model.norm": last, "lm_head": last}
    return blocks | ends


def main(folder):
    sizes = {"num_hidden_layers": N_BLOCKS, "hidden_size": WIDTH, "head_dim": 16, "initializer_range": 0.1}
    windows = {"layer_types": ["sliding_attention"] + ["full_attention"] * (N_BLOCKS - 1)}
    path = str(save_model(folder, "qwen2", **sizes, **windows))
    seen = {"cpu": results(LocalBackend.load(ModelSpec(path, device="cpu")))}
    others = [str(save_model(folder / name, name)) for name in ("gemma2", "bloom")]
    others.append(str(save_masked_model(folder / "bert")))
    seen["surprisals"] = [surprisals(others)]
    gpu = fake_cuda.install(n_gpus=2)
    seen["surprisals"].append(surprisals(others))
    seen["one GPU"] = results(LocalBackend.load(ModelSpec(path)))

    for dtype in ("float16", "bfloat16"):
        backend = LocalBackend.load(ModelSpec(path, dtype=dtype))
        backend.generate([Request(prompt, 0) for prompt in PROMPTS], Decoding(False, 3))
        seen[dtype] = one_step(gpu, backend, *STEPS["greedy"])
    seen["steps"] = {name: one_step(gpu, backend, *settings) for name, settings in STEPS.items()}
    n_bytes = sum(weight.nbytes for weight in backend.model.module.parameters())
    gc.collect()
    held = gpu.used.total()
    backend.close()
    seen["weights held"] = (held - gpu.used.total()) / n_bytes
    seen["errors against sdpa"] = errors_against_sdpa(6, "cuda")

    for name, order in {"two GPUs": ("cuda:0", "cuda:1"), "two GPUs, reversed": ("cuda:1", "cuda:0")}.items():
        modeling_utils._get_device_map = partial(spread, order)
        backend = LocalBackend.load(ModelSpec(path))
        seen[name] = results(backend) | one_step(gpu, backend, *STEPS["greedy"])
    print(json.dumps(seen))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

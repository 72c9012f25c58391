"""Times the engine against the FLOP floor, with random weights, so it needs no network.

    python benchmarks/flop_floor.py [--shape small] [--device cuda] [--dtype bfloat16] [--trials N] [--repeats N]

The floor is a trial's own tokens, at two FLOPs a weight, at the device's measured matmul rate. That rate is the best of
ten products of the widest layer, five before each run and five after it, so a machine whose speed drifts still gives a
steady share. Random weights share no continuations, so `collect.py` reports that saving from a real model.

On a shared machine, even the bare product does not keep up its best rate. `share_of_sustained` sets the work against
the mean of a hundred products around each run.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from statistics import mean, median
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer, models
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast, Qwen2Config

from semlake.extract.backends.local.backend import LocalBackend
from semlake.extract.backends.local.devices import find_device, release_memory
from semlake.extract.backends.local.model import LocalModel
from semlake.extract.backends.protocol import Decoding, ModelSpec, Request
from semlake.extract.states.pooling import Span, pool_states

SIZES = (
    "num_hidden_layers",
    "hidden_size",
    "intermediate_size",
    "num_attention_heads",
    "num_key_value_heads",
    "vocab_size",
)
SHAPES = {"qwen2.5-7b": (28, 3584, 18944, 28, 4, 152064), "small": (6, 1024, 5376, 8, 2, 16384)}
# Shared, own and generated tokens of the paper's trials, and the runs that share a prompt.
TRIALS = {"forced_choice": (205, 45, 7, 1), "free_association": (189, 4, 14, 126)}
SUSTAINED_PRODUCTS = 50


def seconds(device: torch.device, function: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def load_random(config: Any, device: torch.device, dtype: str) -> LocalModel:
    """Saves random weights to a temporary folder, and loads them as a study would."""
    with tempfile.TemporaryDirectory() as folder:
        with device:
            module = AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype))
        module.save_pretrained(folder, state_dict={name: each.cpu() for name, each in module.state_dict().items()})
        del module
        release_memory()
        pieces = models.BPE({f"t{token}": token for token in range(config.vocab_size)}, [])
        special = dict.fromkeys(("bos_token", "eos_token", "pad_token", "unk_token"), "t0")
        PreTrainedTokenizerFast(tokenizer_object=Tokenizer(pieces), **special).save_pretrained(folder)
        return LocalModel.load(ModelSpec(folder, dtype=dtype, device=str(device)))


@torch.inference_mode()
def measure(model: LocalModel, n_trials: int, repeats: int) -> dict[str, Any]:
    """Each figure is the median of `repeats` runs."""
    module, device, rng = model.module, model.device, np.random.default_rng(0)
    backend, widest = LocalBackend(model, frozenset()), module.model.layers[0].mlp.up_proj
    rows = torch.randn(16384 if device.type == "cuda" else 1024, widest.in_features, device=device, dtype=module.dtype)
    body, head = (sum(weight.numel() for weight in part.parameters()) for part in (module.model.layers, module.lm_head))

    def tokens(n: int) -> list[int]:
        return rng.integers(model.config.vocab_size, size=n).tolist()

    def product_seconds() -> list[float]:
        return [seconds(device, widest, rows) for _ in range(SUSTAINED_PRODUCTS)]

    results: dict[str, Any] = {}
    for name, (n_shared, n_own, n_new, n_runs) in TRIALS.items():
        shared = tokens(n_shared)
        distinct = [shared + tokens(n_own) for _ in range(-(-n_trials // n_runs))]
        prompts = [prompt for prompt in distinct for _ in range(n_runs)]
        requests = [Request(str(trial // n_runs), trial) for trial in range(len(prompts))]
        decoding = Decoding(False, n_new, 0.7, 0.95) if n_runs > 1 else Decoding(False, n_new)
        needed, runs = 2 * body * (n_own / n_runs + n_new - 1) + 2 * head * (1 / n_runs + n_new - 1), []
        backend.generate_ids(prompts[:8], requests[:8], decoding)
        for _ in range(repeats):
            before = product_seconds()
            rate = len(prompts) / seconds(device, backend.generate_ids, prompts, requests, decoding)
            after, each = product_seconds(), 2 * len(rows) * widest.weight.numel()
            flops, sustained = each / min(before[-5:] + after[:5]), each / mean(before + after)
            runs.append((rate, flops / needed, flops / 1e12, rate * needed / sustained, rate * needed / flops))
        names = "per_second", "floor", "tflops", "share_of_sustained", "share_of_floor"
        results[name] = dict(zip(names, map(median, zip(*runs, strict=True)), strict=True))
        results[name]["shares"] = [run[-1] for run in runs]

    lengths = rng.integers(8, 40, n_trials).tolist()
    spans = [Span(tokens(n), range(at := int(rng.integers(1, n)), at + 1), row // 50) for row, n in enumerate(lengths)]
    return results | {"path": backend.how_it_ran["path"], "states": measure_states(model, spans, repeats)}


def measure_states(model: LocalModel, spans: list[Span], repeats: int) -> dict[str, float]:
    """The baseline is plain transformers, a text at a time. Loading the model has turned cuDNN's attention off."""
    device, layers = model.device, range(model.config.num_hidden_layers + 1)
    singly = [torch.tensor([span.ids], device=device) for span in spans[:50]]

    def baseline() -> None:
        model.module.set_attn_implementation("sdpa")
        for ids in singly:
            torch.stack(model.module.model(ids, output_hidden_states=True).hidden_states)[:, 0, -1].cpu()

    pool_states(model, spans[:50], 1, layers)
    baseline()
    rates, speedups = [], []
    for _ in range(repeats):
        rates.append(len(spans) / seconds(device, pool_states, model, spans, spans[-1].target + 1, layers))
        speedups.append(rates[-1] * seconds(device, baseline) / len(singly))
    return {"per_second": median(rates), "speedup": median(speedups)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="qwen2.5-7b")
    parser.add_argument("--device", default="auto", help="The default is a GPU if there is one.")
    parser.add_argument("--dtype", help="The default is float32 on a CPU, and bfloat16 elsewhere.")
    parser.add_argument("--trials", type=int, help="The default is 630 on a CPU, and 12,600 elsewhere.")
    parser.add_argument("--repeats", type=int, default=3, help="Report the median of this many runs.")
    options = parser.parse_args()
    device = find_device(options.device)
    dtype, n_trials = ("float32", 630) if device.type == "cpu" else ("bfloat16", 12600)
    config = Qwen2Config(**dict(zip(SIZES, SHAPES[options.shape], strict=True)))
    model = load_random(config, device, options.dtype or dtype)
    print(json.dumps(measure(model, options.trials or n_trials, options.repeats)))


if __name__ == "__main__":
    main()

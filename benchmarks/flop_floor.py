"""Times the engine against the FLOP floor, with random weights, so it needs no network.

    python benchmarks/flop_floor.py [--shape qwen2.5-7b] [--device cuda] [--dtype bfloat16] [--trials N] [--repeats N]

The floor is a trial's own tokens, at two FLOPs a weight, at the device's measured matmul rate. Random
weights share no continuations, so `collect.py` reports that saving from a real model.
"""

import argparse
import json
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer, models
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast, Qwen2Config

from semlake.extract.backends.local.backend import LocalBackend
from semlake.extract.backends.local.model import LocalModel
from semlake.extract.backends.protocol import Decoding, Request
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


def seconds(device: torch.device, function: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


@torch.inference_mode()
def measure(shape: str, device: torch.device, dtype: torch.dtype, n_trials: int, repeats: int = 1) -> dict[str, Any]:
    config, rng = Qwen2Config(**dict(zip(SIZES, SHAPES[shape], strict=True))), np.random.default_rng(0)
    with device:
        module = AutoModelForCausalLM.from_config(config, dtype=dtype)
    words = models.WordLevel({f"t{token}": token for token in range(config.vocab_size)}, "t0")
    model = LocalModel(module, PreTrainedTokenizerFast(tokenizer_object=Tokenizer(words)), shape)
    backend, widest = LocalBackend(model, frozenset()), module.model.layers[0].mlp.up_proj
    rows = torch.randn(16384 if device.type == "cuda" else 1024, config.hidden_size, device=device, dtype=dtype)
    flops = 2 * len(rows) * widest.weight.numel() / min(seconds(device, widest, rows) for _ in range(10))
    body, head = (sum(weight.numel() for weight in part.parameters()) for part in (module.model.layers, module.lm_head))

    def tokens(n: int) -> list[int]:
        return rng.integers(config.vocab_size, size=n).tolist()

    results: dict[str, Any] = {"tflops": flops / 1e12}
    for name, (n_shared, n_own, n_new, n_runs) in TRIALS.items():
        shared = tokens(n_shared)
        distinct = [shared + tokens(n_own) for _ in range(-(-n_trials // n_runs))]
        prompts = [prompt for prompt in distinct for _ in range(n_runs)]
        requests = [Request(str(trial // n_runs), trial) for trial in range(len(prompts))]
        decoding = Decoding(False, n_new, 0.7, 0.95) if n_runs > 1 else Decoding(False, n_new)
        backend.generate_ids(prompts[:8], requests[:8], decoding)
        rate = len(prompts) / min(
            seconds(device, backend.generate_ids, prompts, requests, decoding) for _ in range(repeats)
        )
        floor = flops / (2 * body * (n_own / n_runs + n_new - 1) + 2 * head * (1 / n_runs + n_new - 1))
        results[name] = {"per_second": rate, "floor": floor, "share_of_floor": rate / floor}

    lengths = rng.integers(8, 40, n_trials).tolist()
    spans = [Span(tokens(n), range(at := int(rng.integers(1, n)), at + 1), row // 50) for row, n in enumerate(lengths)]
    layers = range(config.num_hidden_layers + 1)
    pool_states(model, spans[:50], 1, layers)
    rate = len(spans) / seconds(device, pool_states, model, spans, spans[-1].target + 1, layers)
    module.set_attn_implementation("sdpa")
    singly = [torch.tensor([span.ids], device=device) for span in spans[:50]]
    plain = len(singly) / seconds(
        device,
        lambda: [
            torch.stack(module.model(ids, output_hidden_states=True).hidden_states)[:, 0, -1].cpu() for ids in singly
        ],
    )
    return results | {"path": backend.how_it_ran["path"], "states": {"per_second": rate, "speedup": rate / plain}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="qwen2.5-7b")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--trials", type=int, default=12600)
    parser.add_argument("--repeats", type=int, default=1, help="Take the best of this many runs, as the floor does.")
    options = parser.parse_args()
    print(
        json.dumps(
            measure(
                options.shape,
                torch.device(options.device),
                getattr(torch, options.dtype),
                options.trials,
                options.repeats,
            )
        )
    )


if __name__ == "__main__":
    main()

"""All that is to be shown on a GPU, with random weights, so it needs no network. It exits with 1 on a miss.

    python benchmarks/gpu.py [--device cuda] [--blocks N] [--shrink N] [--repeats N]

First the self-check, in bfloat16 and with planted outliers, in the shape of each of the paper's models.
Then the speed in Qwen2.5-7B's shape, against the targets. Each model is saved to a temporary folder and loaded
as a study would load it, one at a time. That takes up to 16 GB of disk, or 30 GB with `--blocks 0`.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from flop_floor import SIZES, load_random, measure
from transformers import AutoConfig

from semlake.extract.backends.local.devices import release_memory
from semlake.extract.backends.local.model import LocalModel

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.outliers import plant_outliers

# The architecture, the size of a head, and then `SIZES`.
SHAPES = {
    "Falcon3-10B": ("llama", 256, 40, 3072, 23040, 12, 4, 131072),
    "gemma-2-9b": ("gemma2", 256, 42, 3584, 14336, 16, 8, 256000),
    "Llama-3.1-8B": ("llama", 128, 32, 4096, 14336, 32, 8, 128256),
    "Mistral-7B": ("mistral", 128, 32, 4096, 14336, 32, 8, 32000),
    "Mistral-Nemo": ("mistral", 128, 40, 5120, 14336, 32, 8, 131072),
    "phi-4": ("phi3", 128, 40, 5120, 17920, 40, 10, 100352),
    "Qwen2.5-7B": ("qwen2", 128, 28, 3584, 18944, 28, 4, 152064),
    "rnj-1": ("gemma3_text", 128, 32, 4096, 16384, 32, 8, 128256),
}
TARGETS = {
    ("forced_choice", "share_of_floor"): 0.75,
    ("free_association", "share_of_floor"): 0.65,
    ("states", "speedup"): 50,
}


def make_config(name: str, n_blocks: int | None, shrink: int) -> Any:
    architecture, head_size, *values = SHAPES[name]
    sizes = dict(zip(SIZES, values, strict=True))
    sizes["num_hidden_layers"] = n_blocks or sizes["num_hidden_layers"]
    sizes |= {setting: sizes[setting] // shrink for setting in ("hidden_size", "intermediate_size", "vocab_size")}
    # Some architectures insist that the hidden size is a multiple of the number of heads.
    sizes["hidden_size"] += -sizes["hidden_size"] % sizes["num_attention_heads"]
    special = {"pad_token_id": None, "bos_token_id": 0, "eos_token_id": 0}
    return AutoConfig.for_model(architecture, head_dim=head_size, **special, **sizes)


def passes_self_check(name: str, device: torch.device, n_blocks: int, shrink: int) -> bool:
    config, rng = make_config(name, n_blocks, shrink), np.random.default_rng(0)
    model = load_random(config, device, "bfloat16")
    # Most architectures have no bias on queries and keys, so outliers that were planted there would not be loaded.
    plant_outliers(model.module)
    model = LocalModel(model.module, model.tokenizer, name)
    shared = rng.integers(config.vocab_size, size=205 // shrink).tolist()
    prompts = [shared + rng.integers(config.vocab_size, size=n_own).tolist() for n_own in (30, 45)]
    with torch.inference_mode():
        model.runner(prompts, prefix_limit=len(shared), n_more_tokens=10)
    differences = (f"{part} {error:.1e} of {allowed:.1e}" for part, error, allowed in model.paths.differences)
    print(f"{name}: {'; '.join(model.paths.taken)} path", *differences, sep=", ", flush=True)
    return model.paths.taken == {"fast"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--blocks", type=int, default=6, help="Self-check models of this many blocks, or 0 for all.")
    parser.add_argument("--shrink", type=int, default=1, help="Divide the sizes, to try the script on a small device.")
    parser.add_argument("--repeats", type=int, default=3, help="Report the median of this many runs.")
    options, is_met = parser.parse_args(), []
    for name in SHAPES:
        is_met.append(passes_self_check(name, options.device, options.blocks, options.shrink))
        release_memory()
    config = make_config("Qwen2.5-7B", options.blocks if options.shrink > 1 else None, options.shrink)
    found = measure(load_random(config, options.device, "bfloat16"), 12600 // options.shrink**2 or 1, options.repeats)
    for (work, figure), target in TARGETS.items():
        print(f"{work}: {found[work]['per_second']:,.0f}/s, {figure} {found[work][figure]:.2f}, target {target}")
        is_met.append(found[work][figure] >= target)
    sys.exit(not all(is_met))


if __name__ == "__main__":
    main()

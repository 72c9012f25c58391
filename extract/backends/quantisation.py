"""What a quantised checkpoint's settings mean for its size, and for whether it can run."""

import copy
import re
from dataclasses import dataclass
from typing import Any

from semlake.lake.errors import SemlakeError

FP8 = ("fp8", "mxfp8")
# transformers computes with all of these only through kernels that it fetches from the hub, but some it can unpack.
UNPACKABLE = (*FP8, "mxfp4")
NEEDS_HUB_KERNELS = ("eetq", "fbgemm_fp8", "metal", "nvfp4")
LISTS_OF_WIDE_MODULES = ("modules_to_not_convert", "ignored_layers", "llm_int8_skip_modules", "ignore")
USUAL_BITS = 4


@dataclass(frozen=True)
class Quantisation:
    settings: dict[str, Any]
    """This is the config's `quantization_config`."""

    @property
    def method(self) -> str:
        return self.settings.get("quant_method") or "bitsandbytes"

    @property
    def bits(self) -> float:
        if "fp8" in self.method or self.method == "eetq" or self.settings.get("load_in_8bit"):
            return 8
        groups = (self.settings.get("config_groups") or {}).values()
        named = [self.settings.get("bits"), *((group.get("weights") or {}).get("num_bits") for group in groups)]
        return min(filter(None, named), default=USUAL_BITS)

    def count_packed(self, module: Any) -> int:
        """Only the matrices of linear layers and experts are packed. The output head is not, nor any listed as wide."""
        from torch.nn import Linear
        from transformers.pytorch_utils import Conv1D

        listed = (name for setting in LISTS_OF_WIDE_MODULES for name in self.settings.get(setting) or ())
        wide = re.compile("|".join([*map(_pattern, listed), "(?!)"]))
        head, count = module.get_output_embeddings(), 0
        for name, part in module.named_modules():
            if part is head or wide.search(name):
                continue
            if isinstance(part, Linear | Conv1D) and self.method != "mxfp4":
                count += part.weight.numel()
            elif name.endswith(".experts") and self.method != "bitsandbytes":
                count += sum(each.numel() for each in part.parameters(recurse=False) if each.ndim == 3)
        return count

    def check(self, name: str) -> None:
        from transformers.quantizers import AutoHfQuantizer

        if self.method in NEEDS_HUB_KERNELS:
            raise SemlakeError(
                f"{name} is quantised with {self.method}, which transformers runs only with code that it fetches from "
                'the hub, and semlake runs no such code. Use the unquantised model, or backend = "vllm".'
            )
        settings = copy.deepcopy(self.settings) | ({"dequantize": True} if self.method in UNPACKABLE else {})
        quantiser = AutoHfQuantizer.from_config(settings, pre_quantized=True)
        quantiser.validate_environment(device_map="auto", weights_only=True)


def _pattern(listed: str) -> str:
    """A list names a module by some whole parts of its path, with `*` for any, or by an expression after `re:`."""
    if listed.startswith("re:"):
        return f"^(?:{listed.removeprefix('re:')})"
    return r"(?:^|\.)" + re.escape(listed).replace(r"\*", ".*") + r"(?:\.|$)"

"""Puts a model's weights on its devices. No code from the hub is fetched or run."""

import copy
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForMaskedLM

from semlake.extract.backends.adapters import apply_adapter, check_adapter, has_adapter, holds_adapter
from semlake.extract.backends.architecture import Architecture, generates
from semlake.extract.backends.hub import model_folder
from semlake.extract.backends.local import devices, fp8
from semlake.extract.backends.protocol import ModelSpec
from semlake.extract.backends.quantisation import FP8, UNPACKABLE
from semlake.lake.errors import SemlakeError

log = logging.getLogger(__name__)

FP8_FROM_CAPABILITY = (8, 9)
"""On an older GPU, transformers unpacks FP8 weights as it loads them."""
UNPACKED_UP_TO_SHARE = 0.5
"""FP8 weights run faster unpacked, so they stay packed only if they would take more of one GPU than this."""


def load_module(spec: ModelSpec) -> Any:
    architecture, loader = Architecture.of(spec), check_adapter(spec)
    if spec.for_surprisal and not generates(architecture.config):
        loader = AutoModelForMaskedLM
    if spec.random_seed is None:
        architecture.check_quantiser()
    for placement in devices.placements(spec, loaded_bytes(spec), devices.free_bytes):
        if (module := _try(architecture, loader, spec, placement)) is not None:
            saved = {getattr(each, "dtype", None) for each in (architecture.whole_config, architecture.config)}
            is_widened = spec.dtype == "float32" and torch.bfloat16 in saved and not spec.for_surprisal
            if is_widened and module.device.type != "cpu":
                log.warning(
                    '%s was saved in bfloat16 and runs in float32. On a GPU, dtype = "auto" is faster and takes half '
                    "the memory.",
                    spec.id,
                )
            return module
        devices.release_memory()
    raise SemlakeError(f"{spec.id} ran out of memory while its weights were loaded. {devices.advice(spec)}")


def loaded_bytes(spec: ModelSpec) -> int:
    """The weights take this much once this machine has loaded them, which can be more than a quantised file does."""
    return Architecture.of(spec).weight_bytes(spec.dtype, unpacked=_unpacks(spec))


def _unpacks(spec: ModelSpec) -> bool:
    architecture, device = Architecture.of(spec), devices.find_device(spec.device)
    if not architecture.quantisation or spec.random_seed is not None:
        return True
    if architecture.quantisation.method not in FP8:
        # compressed-tensors unpacks its weights by itself, in the first pass.
        return architecture.quantisation.method in (*UNPACKABLE, "compressed-tensors")
    if device.type != "cuda" or has_adapter(spec):
        return True
    gpu = torch.cuda.get_device_properties(device)
    is_small = architecture.weight_bytes(spec.dtype, unpacked=True) <= UNPACKED_UP_TO_SHARE * gpu.total_memory
    return is_small or (gpu.major, gpu.minor) < FP8_FROM_CAPABILITY


def _try(architecture: Architecture, loader: Any, spec: ModelSpec, placement: dict[str, Any]) -> Any:
    """It is None if memory runs out."""
    try:
        with architecture.building():
            module = (_trained if spec.random_seed is None else _untrained)(architecture, loader, spec, placement)
        # transformers leaves on the disk what it finds no room for.
        if "disk" in getattr(module, "hf_device_map", {}).values():
            return None
        return apply_adapter(module, spec) if has_adapter(spec) else module
    except (RuntimeError, SemlakeError) as error:
        if devices.is_out_of_memory(error) or devices.is_out_of_memory(error.__cause__):
            return None
        raise


def _trained(architecture: Architecture, loader: Any, spec: ModelSpec, placement: dict[str, Any]) -> Any:
    config, quantisation = copy.deepcopy(architecture.whole_config), architecture.quantisation
    stays_fp8, block = False, None
    if quantisation and quantisation.method in UNPACKABLE:
        stays_fp8, block = not _unpacks(spec), quantisation.settings.get("weight_block_size")
        config.quantization_config = quantisation.settings | {"dequantize": not stays_fp8}
    with _without_adapter(model_folder(spec, weights=True)) as folder, fp8.unpacking_on_load(block):
        module = _from_pretrained(loader, folder, spec, config=config, **placement)
    if stays_fp8:
        fp8.unpack_at_each_use(module, block)
    return module


def _untrained(architecture: Architecture, loader: Any, spec: ModelSpec, placement: dict[str, Any]) -> Any:
    """The weights are drawn on the CPU, so that a seed gives the same ones for any device."""
    config = copy.deepcopy(architecture.whole_config)
    for part in (config, config.get_text_config()):
        vars(part).pop("quantization_config", None)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(spec.random_seed or 0)
        module = loader.from_config(config, dtype=getattr(torch, spec.dtype), trust_remote_code=False)
    if isinstance(placement["device_map"], dict):
        return module.to(placement["device_map"][""])
    return _from_pretrained(type(module), None, spec, config=module.config, state_dict=module.state_dict(), **placement)


def _from_pretrained(loader: Any, folder: Path | None, spec: ModelSpec, **options: Any) -> Any:
    module, report = loader.from_pretrained(
        folder,
        dtype=getattr(torch, spec.dtype),
        output_loading_info=True,
        trust_remote_code=False,
        use_kernels=False,
        **options,
    )
    # transformers fills these in at random, and only warns.
    if missing := sorted(name for name in report["missing_keys"] if not name.startswith("pooler.")):
        raise SemlakeError(f"The files of {spec.id} lack {len(missing)} weights, such as {missing[0]}.")
    if scales := sorted(name for name in report["unexpected_keys"] if ".weight_scale" in name):
        raise SemlakeError(
            f"{spec.id} is quantised in a form that transformers would read without its scales, such as {scales[0]}. "
            'Use the unquantised model, or backend = "vllm".'
        )
    return module


@contextmanager
def _without_adapter(folder: Path) -> Iterator[Path]:
    """transformers would apply an adapter that lies beside the weights, and then not report what the weights lack."""
    if not holds_adapter(folder):
        yield folder
        return
    with tempfile.TemporaryDirectory() as view:
        for path in folder.iterdir():
            if not path.name.startswith("adapter_"):
                Path(view, path.name).symlink_to(path.resolve())
        yield Path(view)

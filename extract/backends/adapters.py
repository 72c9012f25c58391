"""Finds a model's adapter, such as a LoRA, checks that it fits, and applies it through peft."""

import json
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from semlake.extract.backends.architecture import Architecture
from semlake.extract.backends.hub import ADAPTER_FILES, model_folder
from semlake.extract.backends.protocol import ModelSpec
from semlake.extract.digests import file_digest
from semlake.lake.errors import SemlakeError
from semlake.lake.sealed import digest

CONFIG = "adapter_config.json"
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja")
KINDS = ("LORA", "ADALORA", "IA3", "LOHA", "LOKR", "OFT")
"""Each amounts to a change of the weights. Prompt tuning, for one, adds tokens that no text has."""
REFUSED_SETTINGS = {
    "alora_invocation_tokens": "acts only after certain tokens",
    "layer_replication": "adds blocks to the model",
}
PREFIX, NAME = "base_model.model.", "default"


def resolve_adapter(adapter: str) -> str:
    """Gives the commit of an adapter on the hub, or a digest of the files of one in a folder."""
    config, weights = _files(adapter, None)
    own = _tokenizer_files(adapter, config.parent.name)
    if Path(adapter).is_dir():
        return "folder-" + digest([file_digest(path) for path in (config, weights, *own.values())])[:32]
    return config.parent.name


def has_adapter(spec: ModelSpec) -> bool:
    """An adapter is either named or lies among the model's own files. An untrained twin has none."""
    return spec.random_seed is None and (bool(spec.adapter) or holds_adapter(model_folder(spec, weights=False)))


def holds_adapter(folder: Path) -> bool:
    return (folder / CONFIG).exists()


def tokenizer_files(spec: ModelSpec) -> dict[str, Path]:
    """Returns by name those that came with a named adapter. Training often gives a base model its chat template."""
    return _tokenizer_files(spec.adapter, spec.adapter_commit) if spec.adapter else {}


def _tokenizer_files(adapter: str, commit: str | None) -> dict[str, Path]:
    return {name: path for name in TOKENIZER_FILES if (path := _file(adapter, name, commit))}


def refuse_bare_adapter(model_id: str) -> None:
    """Call it where `model_id` did not resolve to a model. It raises if that is because it holds only an adapter."""
    config = None
    with suppress(SemlakeError):
        config = None if _file(model_id, "config.json", None) else _file(model_id, CONFIG, None)
    if config:
        base = json.loads(config.read_bytes()).get("base_model_name_or_path") or "BASE"
        raise SemlakeError(
            f"{model_id} holds only an adapter. Name the model that it was trained on too: "
            f'{{ id = "{base}", adapter = "{model_id}" }}.'
        )


def check_adapter(spec: ModelSpec) -> Any:
    """Tries the adapter on the model without its weights. Returns the class of transformers that it fits.

    An adapter knows modules by their paths, which differ between a whole model and its text side alone.
    """
    architecture, refusals = Architecture.of(spec), []
    if not has_adapter(spec):
        return architecture.loaders[0]
    for loader in architecture.loaders:
        try:
            _attach(architecture.skeleton(loader), spec)
            return loader
        except SemlakeError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def apply_adapter(module: Any, spec: ModelSpec) -> Any:
    """Merges the adapter into the weights where that loses nothing. Elsewhere it runs beside them.

    Half precision would round a small change away, and a weight that two layers share would change for both.
    """
    from peft.tuners.tuners_utils import BaseTunerLayer

    tuned = _attach(module, spec)
    uses = Counter(id(weight) for _, weight in module.named_parameters(remove_duplicate=False))
    adapted = (each.get_base_layer() for each in module.modules() if isinstance(each, BaseTunerLayer))
    is_shared = any(uses[id(weight)] > 1 for layer in adapted for weight in layer.parameters())
    if spec.dtype == "float32" and not is_shared and not getattr(module, "is_quantized", False):
        return tuned.merge_and_unload()
    return tuned.get_base_model()


def _attach(module: Any, spec: ModelSpec) -> Any:
    import peft
    import torch

    config_file, weights_file = _files_of(spec)
    with _refusing(spec), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are about training, and about the empty weights of a check
        _check_kind(json.loads(config_file.read_bytes()), spec)
        config = peft.PeftConfig.from_pretrained(str(config_file.parent))
        config.inference_mode = True
        weights = _renamed(peft.load_peft_weights(str(weights_file.parent), device="cpu"), module)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)  # some kinds of PiSSA redo a randomised SVD of the base weights
            tuned = peft.PeftModel(module, config, NAME, autocast_adapter_dtype=False)
        report: Any = peft.set_peft_model_state_dict(tuned, weights, NAME)
    if unused := report.unexpected_keys:
        raise _misfit(spec, f"the model has no place for {len(unused)} of its weights, such as {_short(unused[0])}")
    if missing := [name for name in report.missing_keys if NAME in name.split(".") and ".ranknum." not in name]:
        raise _misfit(spec, f"its file lacks {len(missing)} weights, such as {_short(missing[0])}")
    return tuned.eval()


def _check_kind(settings: dict[str, Any], spec: ModelSpec) -> None:
    reasons = [reason for setting, reason in REFUSED_SETTINGS.items() if settings.get(setting)]
    reasons += [] if settings.get("peft_type") in KINDS else [f"is of the kind {settings.get('peft_type')}"]
    if reasons:
        raise SemlakeError(
            f"The adapter {spec.adapter or spec.id} {reasons[0]}. semlake applies only adapters that amount to a "
            f"change of the model's weights, of the kinds {', '.join(KINDS)}."
        )


def _renamed(weights: dict[str, Any], module: Any) -> dict[str, Any]:
    """The adapter may have been trained with an output head where the model has none here, or the reverse."""
    body = f"{PREFIX}{module.base_model_prefix}."
    if module.base_model is module and not hasattr(module, module.base_model_prefix):
        return {name.replace(body, PREFIX, 1): each for name, each in weights.items()}
    parts = tuple(f"{PREFIX}{name}." for name, _ in module.named_children())
    if any(name.startswith(parts) for name in weights):
        return weights
    return {name.replace(PREFIX, body, 1): each for name, each in weights.items()}


def _short(name: str) -> str:
    return name.removeprefix(PREFIX).replace(f".{NAME}", "")


def _misfit(spec: ModelSpec, reason: str) -> SemlakeError:
    return SemlakeError(
        f"The adapter {spec.adapter or spec.id} does not fit {spec.id}: {reason.rstrip('.')}. Check that `id` is the "
        "model that it was trained on."
    )


@contextmanager
def _refusing(spec: ModelSpec) -> Iterator[None]:
    from torch import OutOfMemoryError

    try:
        yield
    except (SemlakeError, OutOfMemoryError):
        raise
    except Exception as error:  # peft, torch and safetensors each raise their own
        lines = [line.strip() for line in str(error).strip().splitlines()] or [type(error).__name__]
        reason = next((line for line in lines if line.startswith("size mismatch")), lines[0])
        raise _misfit(spec, f"its file lacks {_short(reason)}" if isinstance(error, KeyError) else reason) from error


def _files_of(spec: ModelSpec) -> tuple[Path, Path]:
    own = model_folder(spec, weights=False)
    if not spec.adapter:
        return _files(spec.id, None if own == Path(spec.id) else own.name)
    files = _files(spec.adapter, spec.adapter_commit)
    if holds_adapter(own) and not own.samefile(files[0].parent):
        raise SemlakeError(
            f"{spec.id} holds an adapter of its own, and the study names another, {spec.adapter}. semlake applies "
            "one: leave out `adapter`, or set `id` to a model that holds none."
        )
    return files


def _files(adapter: str, commit: str | None) -> tuple[Path, Path]:
    if config := _file(adapter, CONFIG, commit):
        for name in ADAPTER_FILES:
            if weights := _file(adapter, name, config.parent.name):
                return config, weights
    raise SemlakeError(f"{adapter} holds no whole adapter: peft saves one as {CONFIG} and {ADAPTER_FILES[0]}.")


def _file(source: str, name: str, commit: str | None) -> Path | None:
    """It is None if the folder or repository has no such file. What is cached at a commit needs no network."""
    if Path(source).is_dir():
        return path if (path := Path(source, name)).exists() else None
    from huggingface_hub import _CACHED_NO_EXIST, errors, hf_hub_download, try_to_load_from_cache

    try:
        if commit and try_to_load_from_cache(source, name, revision=commit) is _CACHED_NO_EXIST:
            return None
        return Path(hf_hub_download(source, name, revision=commit))
    except errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:  # the hub's client lets through the errors of the libraries below it
        raise SemlakeError(
            f"Cannot get the adapter {source}: it is not a folder, not in the local cache, and the Hugging Face hub "
            f"did not serve it ({type(error).__name__}). Check its id, the network and your access; for a node with "
            "no network, run `semlake fetch` elsewhere first."
        ) from error

"""Finds a model's files: in a folder, in the local cache, or on the Hugging Face hub."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from semlake.extract.backends.protocol import ModelSpec
from semlake.extract.digests import sampled_digest
from semlake.lake.errors import SemlakeError

log = logging.getLogger(__name__)

SMALL_FILES = ["*.json", "*.txt", "*.jinja", "*.model"]
# In order of preference. Mistral's repositories hold the same weights again as `consolidated`.
WEIGHT_FILES = ["model*.safetensors", "pytorch_model*.bin"]


def resolve_commit(model_id: str, revision: str | None) -> str:
    """The commit that `revision` names now. For a folder, a digest of its files."""
    if Path(model_id).is_dir():
        return _folder_digest(Path(model_id))
    from huggingface_hub import hf_hub_download

    with _hub_errors(model_id):
        commit = Path(hf_hub_download(model_id, "config.json", revision=revision)).parent.name
    # A cache that other programs filled may lack a file, such as the one that names more end tokens.
    _download(ModelSpec(model_id, commit), SMALL_FILES)
    return commit


def model_folder(spec: ModelSpec, *, weights: bool) -> Path:
    """A folder with the model's files at its commit. What is already cached needs no network."""
    if Path(spec.id).is_dir():
        return Path(spec.id)
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(spec.id, "config.json", revision=spec.commit)
    folder = Path(config).parent if isinstance(config, str) else None
    if folder is None or not _has_tokenizer(folder):
        folder = _download(spec, SMALL_FILES)
    for pattern in WEIGHT_FILES if weights else []:
        if not _has_weights(folder):
            log.warning("Downloading the weights of %s.", spec.id)
            folder = _download(spec, [*SMALL_FILES, pattern])
    if weights and not _has_weights(folder):
        raise SemlakeError(f"The model {spec.id} has no weights that transformers can load.")
    return folder


def load_config(spec: ModelSpec) -> Any:
    from transformers import AutoConfig

    try:
        return AutoConfig.from_pretrained(model_folder(spec, weights=False)).get_text_config()
    except (OSError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise SemlakeError(f"transformers cannot read the model {spec.id}: {reason}") from error


def generates(config: Any) -> bool:
    """Whether the model is a causal language model, and not an encoder such as BERT."""
    from transformers.models.auto import modeling_auto

    is_encoder = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    return (
        config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        and (not is_encoder or getattr(config, "is_decoder", False))
        and not getattr(config, "use_bidirectional_attention", False)
    )


def max_length(config: Any, tokenizer: Any) -> int | None:
    """RoBERTa has two positions more than it can use, so an encoder's tokenizer has a say."""
    positions = getattr(config, "max_position_embeddings", None)
    return positions if generates(config) or not positions else min(positions, tokenizer.model_max_length)


def count_parameters(config: Any) -> int:
    """From the config alone: a model on the meta device has no weights."""
    import torch
    from transformers import AutoModel, AutoModelForCausalLM

    with torch.device("meta"):
        return (AutoModelForCausalLM if generates(config) else AutoModel).from_config(config).num_parameters()


def end_tokens(spec: ModelSpec, tokenizer: Any) -> frozenset[int]:
    """Every end token that the tokenizer, the config or the generation config names."""
    folder = model_folder(spec, weights=False)
    named = [tokenizer.eos_token_id]
    for path in (folder / "config.json", folder / "generation_config.json"):
        value = json.loads(path.read_bytes()).get("eos_token_id") if path.exists() else None
        named += value if isinstance(value, list) else [value]
    return frozenset(token for token in named if token is not None)


def _download(spec: ModelSpec, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    with _hub_errors(spec.id):
        return Path(snapshot_download(spec.id, revision=spec.commit, allow_patterns=patterns, ignore_patterns="*/*"))


def _has_tokenizer(folder: Path) -> bool:
    has_vocabulary = any((folder / name).exists() for name in ("tokenizer.json", "tokenizer.model"))
    return has_vocabulary and (folder / "tokenizer_config.json").exists()


def _has_weights(folder: Path) -> bool:
    for name in ("model.safetensors", "pytorch_model.bin"):
        index = folder / f"{name}.index.json"
        parts = json.loads(index.read_bytes())["weight_map"].values() if index.exists() else [name]
        if all((folder / part).exists() for part in set(parts)):
            return True
    return False


def _folder_digest(folder: Path) -> str:
    if not (folder / "config.json").exists() or not _has_weights(folder):
        raise SemlakeError(f"The folder {folder} is not a model: it needs config.json and weights.")
    files = {path for pattern in SMALL_FILES + WEIGHT_FILES for path in folder.glob(pattern)}
    return f"folder-{sampled_digest(sorted(files))}"


@contextmanager
def _hub_errors(model_id: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.GatedRepoError as error:
        raise SemlakeError(
            f"The model {model_id} is gated. Accept its terms at https://huggingface.co/{model_id}, "
            "then run `hf auth login`."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise SemlakeError(f"The model {model_id} has no such revision. Check `revision`.") from error
    except (errors.HFValidationError, errors.HfHubHTTPError, OSError) as error:
        raise SemlakeError(
            f"Cannot get the model {model_id}: it is not a folder, not in the local cache, and the "
            f"Hugging Face hub did not serve it ({type(error).__name__}). Check its id, the network "
            "and your access; for a node with no network, run `semlake fetch` elsewhere first."
        ) from error

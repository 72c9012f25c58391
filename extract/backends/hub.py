"""Finds a model's files: in a folder, in the local cache, or on the Hugging Face hub."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from semlake.extract.backends.protocol import ModelSpec
from semlake.extract.digests import Content, file_digest
from semlake.lake.errors import SemlakeError
from semlake.lake.sealed import digest

log = logging.getLogger(__name__)

SMALL_FILES = ["*.json", "*.txt", "*.jinja", "*.model"]
# In order of preference. Mistral's repositories hold the same weights again as `consolidated`.
WEIGHT_FILES = ["model*.safetensors", "pytorch_model*.bin"]
# All that transformers may read beside the weights. Notes, scores and a trainer's state change no result.
READ_FILES = re.compile(
    r"(generation_|adapter_|tokenizer_)?config\.json|tokenizer(\.[\d.]+)?\.json|adapter_model\.\w+|chat_template\.\w+"
    r"|(special_tokens_map|added_tokens|tekken|emoji|entity_vocab|normalizer)\.json|(merges|dict)\.txt|bpe\.codes"
    r"|vocab[\w-]*\.(json|txt|bpe)|[^.].*\.(model|spm|tiktoken|tokenizer)(\.v\d+)?"
)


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
        if not _weight_files(folder):
            log.warning("Downloading the weights of %s.", spec.id)
            folder = _download(spec, [*SMALL_FILES, pattern])
    if weights and not _weight_files(folder):
        raise SemlakeError(f"The model {spec.id} has no weights that transformers can load.")
    return folder


def weights_digest(spec: ModelSpec) -> str:
    """The same for a model on the hub and for a copy of it. The hub's cache names a large file by its SHA-256."""
    files = (path.resolve() for path in _weight_files(model_folder(spec, weights=True)))
    return digest([path.name if re.fullmatch("[0-9a-f]{64}", path.name) else file_digest(path) for path in files])[:32]


def own_dtype(spec: ModelSpec) -> str:
    """The dtype that the checkpoint was saved in. Configs from before half precision name none."""
    config = json.loads((model_folder(spec, weights=False) / "config.json").read_bytes())
    named = (part.get(name) for part in (config, config.get("text_config", {})) for name in ("dtype", "torch_dtype"))
    return next((name for name in named if name in ("float32", "bfloat16", "float16")), "float32")


def end_tokens(spec: ModelSpec, tokenizer: Any) -> frozenset[int]:
    """Every end token that the tokenizer, the config or the generation config names."""
    folder = model_folder(spec, weights=False)
    named = [tokenizer.eos_token_id]
    for path in (folder / "config.json", folder / "generation_config.json"):
        config = json.loads(path.read_bytes()) if path.exists() else {}
        value = config.get("eos_token_id", config.get("text_config", {}).get("eos_token_id"))
        named += value if isinstance(value, list) else [value]
    return frozenset(token for token in named if token is not None)


def _download(spec: ModelSpec, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    with _hub_errors(spec.id):
        return Path(snapshot_download(spec.id, revision=spec.commit, allow_patterns=patterns, ignore_patterns="*/*"))


def _has_tokenizer(folder: Path) -> bool:
    has_vocabulary = any((folder / name).exists() for name in ("tokenizer.json", "tokenizer.model"))
    return has_vocabulary and (folder / "tokenizer_config.json").exists()


def _weight_files(folder: Path) -> list[Path]:
    """Those that transformers would load. Empty unless all are there."""
    for name in (
        "model.safetensors",
        "model.safetensors.index.json",
        "pytorch_model.bin",
        "pytorch_model.bin.index.json",
    ):
        if (folder / name).exists():
            parts = (
                json.loads((folder / name).read_bytes())["weight_map"].values() if name.endswith(".json") else [name]
            )
            files = [folder / part for part in sorted(set(parts))]
            if all(path.exists() for path in files):
                return files
    return []


def _folder_digest(folder: Path) -> Content:
    if not (folder / "config.json").exists() or not (weights := _weight_files(folder)):
        raise SemlakeError(f"The folder {folder} is not a model: it needs config.json and weights.")
    files = sorted([*weights, *(path for path in folder.iterdir() if READ_FILES.fullmatch(path.name))])
    # Format 1 took every file of these kinds, and a note may have been added since.
    sampled = sorted({path for pattern in SMALL_FILES + WEIGHT_FILES for path in folder.glob(pattern)})
    return Content.of("folder-", 32, files, sampled, sorted([*files, *folder.glob("*.index.json")]))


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

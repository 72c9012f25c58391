"""Finds a model's files: in a folder, in the local cache, or on the Hugging Face hub."""

import errno
import json
import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from semlake.extract.backends.protocol import ModelSpec
from semlake.extract.digests import Content, file_digest
from semlake.lake.errors import SemlakeError
from semlake.lake.sealed import digest

log = logging.getLogger(__name__)

SMALL_FILES = ["*.json", "*.txt", "*.jinja", "*.model"]
# Where the hub cannot be reached, a cached model does without its other small files, but never without these.
NEEDED_FILES = [
    *("config.json", "generation_config.json", "adapter_config.json", "chat_template.jinja"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
]
VOCABULARY_FILES = ["vocab*", "merges.txt", "*.model"]
ADAPTER_FILES = ["adapter_model.safetensors", "adapter_model.bin"]
# In order of preference. Mistral's repositories hold the same weights again as `consolidated`.
WEIGHT_FILES = ["model*.safetensors", "pytorch_model*.bin"]
# All that transformers may read beside the weights. Notes, scores and a trainer's state change no result.
READ_FILES = re.compile(
    r"(generation_|adapter_|tokenizer_)?config\.json|tokenizer(\.[\d.]+)?\.json|adapter_model\.\w+|chat_template\.\w+"
    r"|(special_tokens_map|added_tokens|tekken|emoji|entity_vocab|normalizer)\.json|(merges|dict)\.txt|bpe\.codes"
    r"|vocab[\w-]*\.(json|txt|bpe)|[^.].*\.(model|spm|tiktoken|tokenizer)(\.v\d+)?"
)


def resolve_commit(model_id: str, revision: str | None) -> str:
    """Returns the commit that `revision` names now, or for a folder a digest of its files."""
    if Path(model_id).is_dir():
        return _folder_digest(Path(model_id))
    from huggingface_hub import hf_hub_download

    with _hub_errors(model_id):
        config = partial(hf_hub_download, model_id, "config.json", revision=revision)
        commit = _or_from_cache(config, config).parent.name
    # A cache that other programs filled may lack a file, such as the one that names more end tokens.
    _download_small_files(ModelSpec(model_id, commit))
    return commit


def model_folder(spec: ModelSpec, *, weights: bool) -> Path:
    """Returns a folder with the model's files at its commit. What is already cached needs no network."""
    if Path(spec.id).is_dir():
        return Path(spec.id)
    folder = _cached_folder(spec)
    if folder is None or not _has_tokenizer(folder):
        folder = _download_small_files(spec)
    if not weights:
        return folder
    with _hub_errors(spec.id):
        for pattern in WEIGHT_FILES:
            if not _weight_files(folder):
                log.warning("Downloading the weights of %s.", spec.id)
                folder = Path(_snapshot(spec, [*SMALL_FILES, pattern]))
        for name in ADAPTER_FILES if (folder / "adapter_config.json").exists() else ():
            if not any((folder / each).exists() for each in ADAPTER_FILES):
                _snapshot(spec, [name])
    if not _weight_files(folder):
        raise SemlakeError(f"The model {spec.id} has no weights that transformers can load.")
    return folder


def cache_folder() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE)


def bytes_to_download(spec: ModelSpec) -> int | None:
    """Returns the size of the weights that are not here yet, or None if the hub does not say."""
    if Path(spec.id).is_dir() or ((folder := _cached_folder(spec)) and _weight_files(folder)):
        return 0
    with suppress(SemlakeError), _hub_errors(spec.id):
        for pattern in WEIGHT_FILES:
            if files := _snapshot(spec, [pattern], dry_run=True):
                return sum(file.file_size for file in files if file.will_download)
    return None


def weights_digest(spec: ModelSpec) -> str:
    """The digest is the same for a model on the hub and for a copy of it."""
    return digest([_sha256(path) for path in _weight_files(model_folder(spec, weights=True))])[:32]


def saved_dtype(spec: ModelSpec) -> str:
    """Returns the dtype that the checkpoint was saved in. Configs from before half precision name none."""
    config = json.loads((model_folder(spec, weights=False) / "config.json").read_bytes())
    named = (part.get(name) for part in (config, config.get("text_config", {})) for name in ("dtype", "torch_dtype"))
    return next((name for name in named if name in ("float32", "bfloat16", "float16")), "float32")


def own_dtype(spec: ModelSpec) -> str:
    """Returns what `auto` stands for. It is never float16, in which Pythia's probabilities move."""
    return "bfloat16" if saved_dtype(spec) == "bfloat16" else "float32"


def end_tokens(spec: ModelSpec, tokenizer: Any) -> frozenset[int]:
    """Returns every end token that the tokenizer, the config or the generation config names."""
    folder = model_folder(spec, weights=False)
    named = [tokenizer.eos_token_id]
    for path in (folder / "config.json", folder / "generation_config.json"):
        config = json.loads(path.read_bytes()) if path.exists() else {}
        value = config.get("eos_token_id", config.get("text_config", {}).get("eos_token_id"))
        named += value if isinstance(value, list) else [value]
    return frozenset(token for token in named if token is not None)


def _sha256(path: Path) -> str:
    """A repository's `blobs` are named by their SHA-256. They may link on to files that are named by a Xet hash."""
    blob = path.readlink() if path.is_symlink() else path
    return blob.name if blob.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", blob.name) else file_digest(path)


def _cached_folder(spec: ModelSpec) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(spec.id, "config.json", revision=spec.commit)
    return Path(config).parent if isinstance(config, str) else None


def _snapshot(spec: ModelSpec, patterns: list[str], **options: Any) -> Any:
    from huggingface_hub import snapshot_download

    return snapshot_download(spec.id, revision=spec.commit, allow_patterns=patterns, ignore_patterns="*/*", **options)


def _download_small_files(spec: ModelSpec) -> Path:
    is_whole = (folder := _cached_folder(spec)) and (folder / "tokenizer.json").exists()
    needed = NEEDED_FILES if is_whole else NEEDED_FILES + VOCABULARY_FILES
    with _hub_errors(spec.id):
        return _or_from_cache(partial(_snapshot, spec, SMALL_FILES), partial(_snapshot, spec, needed))


def _or_from_cache(download: Callable[[], Any], look_up: Callable[..., Any]) -> Path:
    """The hub's client turns to its cache by itself after only some failures of the network."""
    from huggingface_hub import errors

    try:
        return Path(download())
    except errors.HfHubHTTPError:
        raise
    except (errors.LocalEntryNotFoundError, errors.HTTPError):
        with suppress(errors.LocalEntryNotFoundError):
            return Path(look_up(local_files_only=True))
        raise


def _has_tokenizer(folder: Path) -> bool:
    has_vocabulary = any((folder / name).exists() for name in ("tokenizer.json", "tokenizer.model"))
    return has_vocabulary and (folder / "tokenizer_config.json").exists()


def _weight_files(folder: Path) -> list[Path]:
    """Returns those that transformers would load, or none unless all are there."""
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
    # Xet's downloads raise RuntimeError, with the system's error only in its text.
    except (errors.HFValidationError, errors.HTTPError, errors.XetDownloadError, OSError, RuntimeError) as error:
        raise SemlakeError(f"Cannot get the model {model_id}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    from huggingface_hub import errors

    for code in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS):
        if getattr(error, "errno", None) == code or os.strerror(code) in str(error):
            return (
                f"it could not be written to {cache_folder()} ({os.strerror(code)}). Make room there, "
                "or set HF_HUB_CACHE to a folder that you can write to and that has room."
            )
    origin = error.__cause__ or error
    status = origin.response.status_code if isinstance(origin, errors.HfHubHTTPError) else None
    if status in (402, 429):
        return f"your quota of downloads from the hub is used up (HTTP {status}). Wait, or run `hf auth login`."
    if status is None and isinstance(origin, errors.HTTPError | errors.XetDownloadError | RuntimeError):
        return (
            f"it is not cached, and the connection to the Hugging Face hub failed ({type(origin).__name__}). "
            "Check the network and any proxy; for a node with no network, run `semlake fetch` elsewhere first."
        )
    return (
        "it is not a folder, not whole in the local cache, and the Hugging Face hub did not serve it "
        f"({type(error).__name__}). Check its id, the network and your access; for a node with no network, run "
        "`semlake fetch` elsewhere first."
    )

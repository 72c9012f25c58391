"""Hidden states that were extracted elsewhere."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from semlake.extract.readers import limits
from semlake.extract.readers.cells import normalize_word
from semlake.extract.readers.files import existing_file, explained_failures
from semlake.extract.readers.vocabulary import check_words
from semlake.lake.errors import SemlakeError

_HOW_TO_SAVE = "Save it with numpy.savez(file, words=numpy.array(words, dtype=str), states=states)."


def read_activations(path: str | Path, *, of_texts: bool = False) -> tuple[list[str], np.ndarray]:
    """Returns the words or text ids of an `.npz` file, and their float32 states as [word, layer, dim]."""
    file = existing_file(path)
    with explained_failures(file):
        words, states = _load(file)
        if words.ndim != 1 or words.dtype.kind not in "US":
            raise SemlakeError(f"{file}: `words` is not a flat array of strings. {_HOW_TO_SAVE}")
        spelled = [word.decode() if isinstance(word, bytes) else word for word in words.tolist()]
    checked = [normalize_word(item) for item in spelled] if of_texts else check_words(spelled, str(file))
    if states.ndim != 3 or len(states) != len(checked) or 0 in states.shape:
        raise SemlakeError(
            f"{file}: `states` has the shape {states.shape}, but it must be [word, layer, dim] "
            f"with {len(checked):,} words."
        )
    if states.dtype.kind != "f":
        raise SemlakeError(f"{file}: `states` holds {states.dtype}. Convert it to float32.")
    with np.errstate(over="ignore"):  # an overflow becomes infinite, and is refused below
        states = states.astype(np.float32, copy=False)
    for word, layers in zip(checked, states, strict=True):
        if not (is_finite := np.isfinite(layers).all(axis=1)).all():
            raise SemlakeError(
                f"{file}: the state of {word!r} at layer {is_finite.argmin()} is NaN or infinite. "
                "Extract it again in float32 or bfloat16, since float16 overflows."
            )
    return checked, states


def _load(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with opened_arrays(path, limits.MAX_ACTIVATION_BYTES, _HOW_TO_SAVE) as arrays:
        names = "items" if "items" in arrays else "words"
        for name in (names, "states"):
            if name not in arrays:
                raise SemlakeError(f"{path} has no array `{name}`, only {arrays.files}. {_HOW_TO_SAVE}")
        return np.asarray(arrays[names]), np.asarray(arrays["states"])


@contextmanager
def opened_arrays(path: Path, most_bytes: int, advice: str) -> Iterator[np.lib.npyio.NpzFile]:
    """Opens an `.npz` file, of which nothing is ever unpickled."""
    try:
        with zipfile.ZipFile(path) as archive:
            n_bytes = sum(member.file_size for member in archive.infolist())
        limits.check_limit(n_bytes, most_bytes, "bytes once unpacked", path)
        with np.load(path, allow_pickle=False) as arrays:
            yield arrays
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise SemlakeError(f"{path} is not a whole .npz file. {advice}") from None
    except ValueError:
        raise SemlakeError(f"{path} holds pickled objects or a damaged array. {advice}") from None
    except MemoryError:
        raise SemlakeError(f"{path} does not fit in memory. Save a smaller part of it.") from None

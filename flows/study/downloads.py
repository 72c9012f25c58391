"""Finds a file that a study file names by its address: in a local copy, in the cache, or on the network."""

import gzip
import hashlib
from pathlib import Path

from semlake.extract.readers.files import explained_failures
from semlake.flows.study.settings.sources import Source
from semlake.lake.errors import SemlakeError
from semlake.lake.sealed import checksum, digest


class DownloadError(SemlakeError):
    pass


def local_copy(source: Source) -> Path | None:
    """Returns the file that stands in for a download, if it is there. It may have been packed with gzip."""
    paths = [source.file, Path(f"{source.file}.gz")] if source.file else []
    return next((path for path in paths if path.is_file()), None)


def local_file(source: Source, *, keeps_name: bool = False) -> Path:
    """A download that `keeps_name` gets a folder of its own in the cache."""
    if not source.url:
        assert source.file
        return source.file
    if copy := local_copy(source):
        if source.sha256 != checksum(copy) and source.sha256 != _unpacked_checksum(copy):
            raise SemlakeError(
                f"{copy} is no copy of {source.url}, since it has another sha256. To use it as it is, take `url` and "
                "`sha256` out of the study file."
            )
        return copy
    import pooch

    pooch.get_logger().setLevel("WARNING")
    folder, name = Path(pooch.os_cache("semlake")), None
    if keeps_name:
        folder, name = folder / digest(source.url)[:16], pooch.utils.unique_file_name(source.url).partition("-")[2]
    try:
        return Path(pooch.retrieve(source.url, known_hash=source.sha256, fname=name, path=folder))
    except ValueError:
        raise SemlakeError(f"{source.url} does not have the sha256 that the study gives.") from None
    except OSError as error:
        copy_it = f"put a copy at {source.file}" if source.file else "name a local copy with `file`"
        raise DownloadError(
            f"Cannot download {source.url} ({type(error).__name__}). Run `semlake fetch` where there is a network, or "
            f"{copy_it}."
        ) from None


def _unpacked_checksum(path: Path) -> str | None:
    if path.suffix.lower() != ".gz":
        return None
    with explained_failures(path), gzip.open(path) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()

"""The record of each command that wrote to a study."""

import platform
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib import metadata

from semlake.lake.manifest import publish, published_parts
from semlake.lake.sealed import Document, read_document, replace_file, write_document
from semlake.lake.status import why_stale
from semlake.lake.store import Store

LIBRARIES = "torch transformers tokenizers vllm openai numpy scipy scikit-learn duckdb dbt-core prefect zarr".split()
BANNER = (
    b'<aside class="incomplete"><strong>This report is out of date.</strong> The study has changed since it was '
    b"written. Run <code>semlake analyze</code> and then <code>semlake report</code>.</aside>"
)


@contextmanager
def recorded_run(store: Store, study: str, command: str, study_file: str | None = None) -> Iterator[Document]:
    """Written at the start, so that a killed command is on record too. The caller may add to it."""
    path = store.layout.runs(study) / f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{uuid.uuid4().hex[:6]}.json"
    record: Document = {
        "command": command,
        "started_at": datetime.now(UTC).isoformat(),
        "outcome": "unfinished",
        "semlake_version": metadata.version("semlake"),
        "versions": {"python": platform.python_version(), **dict(_versions())},
        "study_file": study_file,
    }
    store.create()
    write_document(path, record)
    try:
        yield record
        record["outcome"] = "finished"
    except Exception:
        record["outcome"] = "failed"
        raise
    finally:
        with suppress(OSError):  # a full disk must not hide the command's own error
            write_document(path, record | {"ended_at": datetime.now(UTC).isoformat()})
            mark_stale_report(store, study)


def read_runs(store: Store, study: str) -> list[Document]:
    return [read_document(path) for path in sorted(store.layout.runs(study).glob("*.json"))]


def mark_stale_report(store: Store, study: str) -> None:
    """A page cannot look at the lake, so whatever outdates it says so in it."""
    page = store.layout.report(study) / "report.html"
    if page.exists() and why_stale(store, published_parts(store), study, "report") and BANNER not in page.read_bytes():
        publish(store, [], withdraw=lambda part: part["key"] == ["stamp", study, "report"])
        replace_file(page, page.read_bytes().replace(b"<body>", b"<body>" + BANNER, 1))


def _versions() -> Iterator[tuple[str, str]]:
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            yield name, metadata.version(name)

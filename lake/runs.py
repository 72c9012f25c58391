"""The record of each command that wrote to a study, or that was refused."""

import platform
import shutil
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from importlib import metadata
from pathlib import Path

from semlake.lake.errors import BucketError, RemovedError, SemlakeError
from semlake.lake.layout import PAGE
from semlake.lake.manifest import publish, published_parts
from semlake.lake.sealed import Document, prune, serialize
from semlake.lake.status import why_stale
from semlake.lake.store import Store

LIBRARIES = "torch transformers tokenizers vllm httpx numpy scipy scikit-learn duckdb dbt-core prefect zarr".split()
SIGN_OF_LIFE = timedelta(seconds=15)
BANNER = (
    b'<aside class="incomplete"><strong>This report is out of date.</strong> The study has changed since it was '
    b"written. Run <code>semlake analyze</code> and then <code>semlake report</code>.</aside>"
)


@contextmanager
def recorded_run(store: Store, study: str, command: str, study_file: str | None = None) -> Iterator[Document]:
    """Writes the record at the start, so that a killed command has one too. The caller may add to it.

    If a removal overlaps the command, it stops with that cause, and takes back what it has written since.
    """
    path, record = _new_record(store, study, command, "unfinished")
    record["study_file"] = study_file
    store.create()
    try:
        with store.removals.guarding(study):
            store.storage.write(path, serialize(record))
            with _showing_life(store, study, path, record):
                yield record
        record["outcome"] = "finished"
    except Exception as error:
        record["outcome"] = "failed"
        if isinstance(error, RemovedError):
            shutil.rmtree(store.layout.checkpoints(study), ignore_errors=True)
            store.storage.forget(study)
        raise
    finally:
        with suppress(OSError, BucketError):  # a full disk or a lost server must not hide the command's own error
            if store.storage.exists(path):
                _write_record(store, study, path, record | {"ended_at": datetime.now(UTC).isoformat()})
                mark_stale_report(store, study)


@contextmanager
def _showing_life(store: Store, study: str, path: Path, record: Document) -> Iterator[None]:
    """Only a record that is renewed tells a running command from a killed one, on any machine and in a bucket."""
    has_ended = threading.Event()

    def renew() -> None:
        while not has_ended.wait(SIGN_OF_LIFE.total_seconds()):
            with suppress(OSError, SemlakeError):  # the command itself will meet the cause
                if store.storage.exists(path):
                    _write_record(store, study, path, record | {"alive_at": datetime.now(UTC).isoformat()})

    (thread := threading.Thread(target=renew, daemon=True)).start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()


def is_running(run: Document) -> bool:
    last_sign = datetime.fromisoformat(str(run.get("alive_at") or run["started_at"]))
    return "ended_at" not in run and datetime.now(UTC) - last_sign < 4 * SIGN_OF_LIFE


def record_refusal(store: Store, study: str, command: str) -> None:
    path, record = _new_record(store, study, command, "refused")
    _write_record(store, study, path, record | {"ended_at": record["started_at"]})


def _write_record(store: Store, study: str, path: Path, record: Document) -> None:
    store.storage.write(path, serialize(record))
    if store.removals.has_taken(study, {}):
        store.storage.delete([path])
        prune(store.layout.study_file(study).parent)


def _new_record(store: Store, study: str, command: str, outcome: str) -> tuple[Path, Document]:
    now = datetime.now(UTC)
    return store.layout.runs(study) / f"{now:%Y%m%d-%H%M%S-%f}-{uuid.uuid4().hex[:6]}.json", {
        "command": command,
        "started_at": now.isoformat(),
        "outcome": outcome,
        "semlake_version": metadata.version("semlake"),
        "versions": {"python": platform.python_version(), **dict(_versions())},
    }


def read_runs(store: Store, study: str) -> list[Document]:
    storage = store.storage.listed_once(store.layout.runs(study))
    return [storage.document(path) for path in storage.find(store.layout.runs(study), "*.json")]


def mark_stale_report(store: Store, study: str) -> None:
    """A page cannot look at the lake, so whatever outdates it says so in it."""
    page = store.layout.report(study) / PAGE
    if not store.storage.exists(page) or not why_stale(store, published_parts(store), study, "report"):
        return
    if (content := store.storage.read(page)) and BANNER not in content:
        publish(store, [], withdraw=lambda part: part["key"] == ["stamp", study, "report"])
        with suppress(RemovedError):
            store.write_report_files(study, {PAGE: content.replace(b"<body>", b"<body>" + BANNER, 1)})


def _versions() -> Iterator[tuple[str, str]]:
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            yield name, metadata.version(name)

"""What Prefect's server is told of a run: its messages, its progress, its findings and its events."""

import contextvars
import logging
import re
import socket
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
from prefect import get_client, get_run_logger
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)
from prefect.context import FlowRunContext
from prefect.events import emit_event
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogHandler, APILogWorker, PrefectConsoleHandler
from prefect.settings import PREFECT_API_URL, PREFECT_CLIENT_MAX_RETRIES, temporary_settings

from semlake.flows.runtime.progress import LOGGERS, show_share
from semlake.lake.errors import SemlakeError

DRAIN_LIMIT_SECONDS = 10
UPDATE_EVERY_SECONDS = 5
WHOLE_RUN = "whole-run"
# An artifact is worth neither a failed run nor the minute for which Prefect would try again. It needs some
# retries, since a healthy server also closes idle connections and finds its database locked.
FEW_RETRIES = {PREFECT_CLIENT_MAX_RETRIES: 2}


class _Mirror(APILogHandler):
    """Sends messages to the log of the flow run in which it was made, and shares to its progress artifacts."""

    def __init__(self) -> None:
        super().__init__()
        self._context, self._run = contextvars.copy_context(), FlowRunContext.get()
        self._shares: dict[object, tuple[float, str]] = {}
        self._sent: dict[object, str] = {}
        self._artifacts: dict[object, Any] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if (run := FlowRunContext.get()) is None:  # in a thread of a back end or of Dask's client
            self._context.copy().run(self.emit, record)
        elif run is self._run and (gauge := vars(record).get("gauge")):
            percent = 100.0 * vars(record)["share"]
            # The UI shows only the start of a description.
            self._shares[gauge] = percent, _literal(f"{int(percent)}% of {record.getMessage()}")
        elif run is self._run:
            super().emit(record)

    def send_progress(self, has_ended: threading.Event) -> None:
        """Runs in a thread, so that a server that is slow or down never holds up the work."""
        with temporary_settings(FEW_RETRIES):
            while not has_ended.wait(UPDATE_EVERY_SECONDS):
                self._send()
            self._send()

    def _send(self) -> None:
        with suppress(httpx.HTTPError):
            for gauge, (percent, text) in self._shares.copy().items():
                if gauge not in self._artifacts:
                    key = WHOLE_RUN if gauge is WHOLE_RUN else None
                    self._artifacts[gauge] = create_progress_artifact(percent, key, text)
                elif text != self._sent[gauge]:
                    update_progress_artifact(self._artifacts[gauge], percent, text)
                self._sent[gauge] = text

    def is_news(self, record: logging.LogRecord) -> bool:
        """A line for each task that went well would bury the messages, and the list of tasks has the same."""
        return FlowRunContext.get() is not self._run or record.msg != "Finished in state Completed()"


@contextmanager
def mirrored_to_run() -> Iterator[None]:
    """Makes the current flow run say what the terminal says."""
    mirror, has_ended = _Mirror(), threading.Event()
    sender = threading.Thread(target=contextvars.copy_context().run, args=(mirror.send_progress, has_ended))
    sender.start()
    with ExitStack() as undo:
        undo.callback(sender.join)
        undo.callback(has_ended.set)
        for logger in map(logging.getLogger, LOGGERS):
            logger.addHandler(mirror)
            undo.callback(logger.removeHandler, mirror)
        (of_tasks := logging.getLogger("prefect.task_runs")).addFilter(mirror.is_news)
        undo.callback(of_tasks.removeFilter, mirror.is_news)
        yield


@contextmanager
def counted_stages(titles: Sequence[str]) -> Iterator[Callable[[str], None]]:
    """Shows how far the whole run is. The function that it yields takes the title of each stage that begins."""
    number = 0

    def begin(title: str) -> None:
        nonlocal number
        number = titles.index(title, number) + 1
        get_run_logger().info(f"Stage {number} of {len(titles)}: {title}")
        show_share(WHOLE_RUN, (number - 1) / len(titles), f"{len(titles)} stages, now at {title}")

    yield begin
    show_share(WHOLE_RUN, 1, f"{len(titles)} stages")


def show_findings(study: str, headlines: Sequence[str], report: Path) -> None:
    """Puts in the log and in an artifact what the command prints at its end."""
    lines = [*headlines, f"Report: {report}, on {socket.gethostname()}"]
    for line in lines:
        get_run_logger().log(logging.WARNING if line.startswith("Warning: ") else logging.INFO, line)
    with suppress(httpx.HTTPError), temporary_settings(FEW_RETRIES):
        create_markdown_artifact("\n\n".join(map(_literal, lines)), "findings", _literal(f"The findings of {study}"))


def show_table(key: str, description: str, rows: list[dict[str, Any]]) -> None:
    if rows:
        with suppress(httpx.HTTPError), temporary_settings(FEW_RETRIES):
            create_table_artifact(rows, key, _literal(description))


def _literal(text: str) -> str:
    """Escapes what Markdown would obey, since findings quote the words of a study and of its models."""
    return re.sub(r"[\\`*_\[\]<>#|~]", r"\\\g<0>", text)


def announce(event: str, resource: dict[str, str], payload: dict[str, Any]) -> None:
    """Emits an event for automations. Its id follows from what it says, so that a server can drop a repeat."""
    emit_event(event, resource, payload=payload, id=uuid.uuid5(uuid.NAMESPACE_URL, repr((event, resource, payload))))


@contextmanager
def reporting_to(url: str) -> Iterator[None]:
    """Gives the server at `url` Prefect's full logs, and the user only one message for a failure."""
    loggers = [logging.root, *map(logging.getLogger, ("prefect", "prefect.flow_runs", "prefect.task_runs"))]
    handlers = {h for logger in loggers for h in logger.handlers if isinstance(h, PrefectConsoleHandler)}

    def is_not_prefects(record: logging.LogRecord) -> bool:
        return record.name.startswith("semlake")

    for handler in handlers:
        handler.addFilter(is_not_prefects)
    with temporary_settings({PREFECT_API_URL: url}):
        try:
            require_server(url)
            yield
        except httpx.HTTPError as error:
            if not str(error.request.url).startswith(url):
                raise
            raise _unusable(url, error) from None
        finally:
            # What is still queued must go out while the server is up, or Prefect complains at exit.
            for worker in (EventsWorker, APILogWorker):
                worker.drain_all(DRAIN_LIMIT_SECONDS)
            for handler in handlers:
                handler.removeFilter(is_not_prefects)


def require_server(url: str) -> None:
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise _unusable(url, error)


def _unusable(url: str, error: Exception) -> SemlakeError:
    return SemlakeError(
        f"The Prefect server at {url} cannot be used ({str(error).splitlines()[0] if str(error) else 'no answer'}). "
        "Start it with `prefect server start`, or correct PREFECT_API_URL in the environment or in Prefect's profile. "
        "Without that setting, `semlake run` needs no server."
    )

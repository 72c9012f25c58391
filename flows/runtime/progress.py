"""Progress and messages. They are log records, so that a flow run or a Dask client gets what stderr does."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TextColumn
from rich.text import Text

console = Console(stderr=True, markup=False, highlight=False, emoji=False)
LOG_EVERY_SECONDS = 60
LOGGERS = ("semlake", "semlake.run")
"""Every message passes through one of these. The first has the warnings of the back ends and the readers."""


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console.print("Warning: " * (record.levelno >= logging.WARNING) + record.getMessage(), soft_wrap=True)


_log = logging.getLogger(LOGGERS[1])
_log.setLevel(logging.DEBUG)
_log.addHandler(_Terminal(logging.INFO))
_log.propagate = False


def say(message: str) -> None:
    _log.info(message)


def warn(message: str) -> None:
    _log.warning(message)


def show_share(gauge: object, share: float, description: str) -> None:
    """Tells a flow run, if there is one, what share of something is done. `gauge` says of what."""
    _log.debug(description, extra={"gauge": gauge, "share": share})


def _pace(task: Task, *, is_over: bool = False) -> str:
    """Takes the mean rate: work arrives in whole batches, so a recent rate would jump about."""
    total, elapsed = int(task.total or 0), task.elapsed or 0.0
    counted = f"{round(task.completed):,}/{total:,} {task.fields['unit']}"
    if not task.completed or not elapsed:
        return counted
    rate = task.completed / elapsed
    minutes, seconds = divmod(round(elapsed if is_over else (total - task.completed) / rate), 60)
    return f"{counted}, {rate:,.1f}/s, {minutes}:{seconds:02} {'in all' if is_over else 'left'}"


class _PaceColumn(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(_pace(task))


@contextmanager
def bar(title: str, total: int, unit: str) -> Iterator[Callable[[float], None]]:
    """Shows a bar in a terminal and in a flow run, and a line a minute in a log. Either way one line remains."""
    is_live = console.is_terminal or console.is_jupyter
    columns = TextColumn("{task.description}", markup=False), BarColumn(20), _PaceColumn()
    with Progress(*columns, console=console, transient=True, refresh_per_second=2, disable=not is_live) as progress:
        task_id = progress.add_task(title, total=total, unit=unit)
        task, last_line = progress.tasks[0], time.monotonic()

        def advance(count: float) -> None:
            nonlocal last_line
            progress.advance(task_id, count)
            show_share(progress, task.percentage / 100, f"{title}: {_pace(task)}")
            if not is_live and not task.finished and time.monotonic() - last_line > LOG_EVERY_SECONDS:
                last_line = time.monotonic()
                say(f"{title}: {_pace(task)}")

        advance(0)
        yield advance
    say(summary := f"{title}: {_pace(task, is_over=True)}" if total else f"{title}: done")
    show_share(progress, 1, summary)

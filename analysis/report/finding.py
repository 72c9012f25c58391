"""How the rows of a query become the report's findings, the rows of its summary and its warnings."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from semlake.analysis.report.rows import Columns, Row, Source, group
from semlake.analysis.report.slots import say
from semlake.analysis.report.trust import admitted

_MODELS = "select model from models where study = $study"
_HEADINGS = ("Measure", "Result", "For comparison")


class Statement:
    """A whole sentence with slots, and the row that it rests on. Keywords fill the slots that the row lacks.

    `summary` is the same result as a row of the opening table: what was measured, the result, and what it has to
    beat. A statement with no sentence is only such a row.
    """

    def __init__(
        self, sentence: str, row: Row, *, summary: tuple[str, ...] = (), is_warning: bool = False, **slots: Any
    ) -> None:
        self.sentence, self.row, self.summary, self.is_warning = sentence, row | slots, summary, is_warning


Statements = Iterator[Statement]


@dataclass
class Told:
    sentences: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    summary: list[dict[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Finding:
    queries: tuple[str, ...]
    """If the first has no rows, the finding says nothing."""
    per: Columns
    """The first query's rows are read in groups that agree in these columns."""
    rank: int
    """The lowest ranks open the report: what was found, how sure it is, and what else could explain it."""
    read: Callable[..., Statements]
    """It gets one group, and then all the rows of each further query."""


def tell(source: Source, *findings: Finding) -> Told:
    """Every statement of every finding passes through here, with the rows that it was made from."""
    told = Told()
    for finding in findings:
        rows, *others = (admitted(source, query) for query in finding.queries)
        for same in group(rows, finding.per).values():
            for statement in finding.read(same, *others):
                sentence, *cells = (say(text, statement.row, rows) for text in (statement.sentence, *statement.summary))
                if sentence:
                    (told.warnings if statement.is_warning else told.sentences).append(sentence)
                if cells:
                    cells[0] += _whose(statement) * (len(admitted(source, _MODELS)) > 1)
                    told.summary.append(dict(zip(_HEADINGS, cells, strict=True)))
    return told


def _whose(statement: Statement) -> str:
    """Returns what a row of the summary needs in order to say whose result it is."""
    if re.search(r"\{[\w+]*model", statement.summary[0]):
        return ""
    return f" ({whose})" if (whose := statement.row.get("whose") or statement.row.get("model")) else ""

"""Each file here is a topic, and is found by its `TOPIC`. It declares its steps, figures, findings and methods."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module

from semlake.analysis.report.charts import PERMUTED, Chart, Dots, Heatmap, Lines
from semlake.analysis.report.exhibits import Exhibit
from semlake.analysis.report.finding import Finding, Statement, Statements
from semlake.analysis.report.gate import Evidence
from semlake.analysis.report.readings import Reading
from semlake.analysis.report.rows import Columns, Source
from semlake.analysis.report.slots import say
from semlake.analysis.report.tables import Table
from semlake.analysis.step import Step

__all__ = ["PERMUTED", "Dots", "Evidence", "Heatmap", "Lines", "Statement", "Statements", "Table", "Topic", "say"]


@dataclass(frozen=True)
class Method:
    """This is a step's paragraph of the methods, which appears if the step gave rows."""

    step: type[Step]
    text: str | Callable[[Source], str]
    """A function of the results can say only what applied, or nothing. The step's settings are listed after it."""
    cites: tuple[str, ...]

    def write(self, source: Source) -> str:
        return self.text if isinstance(self.text, str) else self.text(source)


@dataclass
class Topic:
    """A topic is one section of the report, which is left out if the study has no rows for it."""

    title: str
    introduction: str
    steps: tuple[type[Step], ...] = ()
    place: int = 155
    """Sections come in this order. By default it is after the other results, and before the audits."""
    methods: list[Method] = field(default_factory=list)
    exhibits: list[Exhibit] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def show(
        self,
        name: str,
        title: str,
        caption: str,
        query: str,
        reading: Reading,
        view: Chart | Table | None,
        each: str = "",
        evidence: Evidence | None = None,
    ) -> None:
        """Adds a figure or a table. If `each` is a query, every row of it fills the slots of `query` for a figure.

        Rows whose `evidence` has too little data or an unreliable measure are left out, and named.
        """
        self.exhibits.append(Exhibit(name, title, caption, query, reading, view, each, evidence))

    def method(self, step: type[Step], text: str | Callable[[Source], str], *cites: str) -> None:
        """Adds a step's paragraph of the methods, with the full references of the works that it cites."""
        self.methods.append(Method(step, text, cites))

    def finding(
        self, *queries: str, evidence: Evidence | None = None, per: Columns = "", rank: int = 195
    ) -> Callable[[Callable[..., Statements]], Finding]:
        """Makes a finding of a function. By default it ranks after the other results, and before the audits."""

        def add(read: Callable[..., Statements]) -> Finding:
            self.findings.append(Finding(queries, evidence, per, rank, read))
            return self.findings[-1]

        return add


def topics() -> dict[str, Topic]:
    """Returns the topics by their files' names, in the report's order."""
    found = {file.name: import_module(f"{__name__}.{file.name}").TOPIC for file in pkgutil.iter_modules(__path__)}
    return dict(sorted(found.items(), key=lambda each: each[1].place))


def figures() -> dict[str, str]:
    """Returns the name of each figure, with that of its topic."""
    every = ((each, name) for name, topic in topics().items() for each in topic.exhibits)
    return {each.name: name for each, name in every if isinstance(each.view, Chart)}

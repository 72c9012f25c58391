"""Each file here is a topic, and is found by its `TOPIC`. It declares its steps, figures, findings and methods."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module

from semlake.analysis.report.charts import PERMUTED, Chart, Dots, Heatmap, Lines
from semlake.analysis.report.exhibits import Exhibit
from semlake.analysis.report.finding import Finding, Statement, Statements
from semlake.analysis.report.readings import Reading
from semlake.analysis.report.rows import Columns, Source
from semlake.analysis.report.slots import say
from semlake.analysis.report.tables import Table
from semlake.analysis.step import Step

__all__ = ["PERMUTED", "Dots", "Heatmap", "Lines", "Statement", "Statements", "Table", "Topic", "say"]


@dataclass
class Topic:
    """A topic is one section of the report, which is left out if the study has no rows for it."""

    title: str
    introduction: str
    steps: tuple[type[Step], ...] = ()
    place: int = 155
    """Sections come in this order. By default it is after the other results, and before the audits."""
    methods: str = ""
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
    ) -> None:
        """Adds a figure or a table. If `each` is a query, every row of it fills the slots of `query` for a figure."""
        self.exhibits.append(Exhibit(name, title, caption, query, reading, view, each))

    def finding(
        self, *queries: str, per: Columns = "", rank: int = 195
    ) -> Callable[[Callable[..., Statements]], Finding]:
        """Makes a finding of a function. By default it ranks after the other results, and before the audits."""

        def add(read: Callable[..., Statements]) -> Finding:
            self.findings.append(Finding(queries, per, rank, read))
            return self.findings[-1]

        return add

    def has_run(self, source: Source) -> bool:
        return all(
            any(source.rows(f"from {table} where study = $study limit 1") for table in step.tables)
            for step in self.steps
        )


def topics() -> dict[str, Topic]:
    """Returns the topics by their files' names, in the report's order."""
    found = {file.name: import_module(f"{__name__}.{file.name}").TOPIC for file in pkgutil.iter_modules(__path__)}
    return dict(sorted(found.items(), key=lambda each: each[1].place))


def methods_of_analysis(source: Source) -> list[str]:
    """Returns the paragraph of each topic whose steps all gave rows."""
    return [topic.methods for topic in topics().values() if topic.methods and topic.has_run(source)]

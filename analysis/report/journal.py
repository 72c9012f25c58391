"""One figure of the report, drawn for a journal."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from semlake.analysis.report import completeness
from semlake.analysis.report.charts import Chart
from semlake.analysis.report.charts.canvas import add_note
from semlake.analysis.report.charts.page import Page, drawn_for
from semlake.analysis.report.charts.style import house_style
from semlake.analysis.report.exhibits import sound_rows, variants_of
from semlake.analysis.report.rows import Rows, Source, defined
from semlake.analysis.report.topics import topics
from semlake.analysis.report.trust import in_view
from semlake.analysis.report.wording import OwnLabels, own_labels
from semlake.lake.errors import SemlakeError
from semlake.lake.sql import near

MM_PER_INCH, NARROWEST_MM, WIDEST_MM = 25.4, 60, 300
_PRINT: Any = {"font.size": 8, "savefig.dpi": 600, "savefig.facecolor": "white"}
_PRINT |= dict.fromkeys(("axes.titlesize", "figure.titlesize", "figure.labelsize"), 8)


class JournalFigure(Figure):
    """Matplotlib reads its settings for fonts when a figure is saved, so this one brings its own."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with house_style(needs_glyphs=True), matplotlib.rc_context(_PRINT):
            super().savefig(*arguments, **options)


def journal_figure(
    source: Source, name: str, models: Sequence[str] | None, labels: Mapping[str, str] | None, width_mm: float
) -> Figure:
    if not NARROWEST_MM <= width_mm <= WIDEST_MM:
        raise SemlakeError(f"A figure can be from {NARROWEST_MM} to {WIDEST_MM} mm wide, and not {width_mm:g}.")
    chart, rows = _find(source, name)
    rows = _of_models(rows, name, [models] if isinstance(models, str) else models) if models else in_view(source, rows)
    if not defined(rows, chart.value):
        raise SemlakeError(f"Every value of the figure {name!r} is undefined. The report gives the reasons.")
    own = OwnLabels(labels or {})
    with _for_print(width_mm, own):
        figure = chart.draw(rows, {})
        if completeness.missing_parts(source):
            add_note(figure, "From incomplete data.")
        figure.set_layout_engine(ConstrainedLayoutEngine(h_pad=0.04, w_pad=0.04))
        figure.draw_without_rendering()
    if unused := own.unused:
        shown = ", ".join(map(repr, sorted(own.offered)[:30]))
        raise SemlakeError(f"Nothing in the figure is called {unused[0]!r}. These can be given a label: {shown}.")
    figure.__class__ = JournalFigure
    return figure


@contextmanager
def _for_print(width_mm: float, labels: OwnLabels) -> Iterator[None]:
    with house_style(), matplotlib.rc_context(_PRINT), ExitStack() as undo:
        undo.enter_context(drawn_for(Page(width_mm / MM_PER_INCH, is_printed=True)))
        undo.callback(own_labels.reset, own_labels.set(labels))
        yield


def _find(source: Source, name: str) -> tuple[Chart, Rows]:
    """The exhibit that the name suggests is tried first, since each other one costs a query."""
    exhibits, known = [each for topic in topics().values() for each in topic.exhibits], []
    for exhibit in sorted(exhibits, key=lambda each: not name.startswith(each.name)):
        if isinstance(exhibit.view, Chart):
            for own_name, slots, _ in variants_of(exhibit, source):
                if rows := source.rows(exhibit.query, **slots):
                    if own_name == name:
                        rows, left_out = sound_rows(exhibit, source, rows)
                        if not rows:
                            raise SemlakeError(f"The figure {name!r} has nothing to draw. {' '.join(left_out)}")
                        return exhibit.view, rows
                    known.append(own_name)
    if not known:
        raise SemlakeError(f"The study {source.study!r} has no figures. Run it first, or `semlake analyze`.")
    raise SemlakeError(f"The study has no figure {name!r}.{near(name, known)} Its figures: {', '.join(sorted(known))}.")


def _of_models(rows: Rows, name: str, models: Sequence[str]) -> Rows:
    if not (known := {row.get("model") for row in rows} - {None}):
        raise SemlakeError(f"The figure {name!r} does not show models one by one, so none can be chosen.")
    if unknown := [each for each in models if each not in known]:
        raise SemlakeError(f"The figure has no model {unknown[0]!r}. It has: {', '.join(sorted(map(str, known)))}.")
    return [row for row in rows if {row["model"], row.get("other_model") or row["model"]} <= {*models}]

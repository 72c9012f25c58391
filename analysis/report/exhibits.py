"""A topic's figures and tables: each is a query, a reading of its rows, and a chart or a table."""

from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from semlake.analysis.report.charts import Chart
from semlake.analysis.report.charts.canvas import add_note, save
from semlake.analysis.report.charts.page import PHONE, drawn_for
from semlake.analysis.report.charts.style import Palette, house_style
from semlake.analysis.report.finding import name_withheld
from semlake.analysis.report.gate import Evidence, screen
from semlake.analysis.report.rows import Columns, Row, Rows, Source, defined, split
from semlake.analysis.report.tables import MAX_ROWS, Cell, Table
from semlake.analysis.report.trust import in_view
from semlake.analysis.report.wording import count, name, varies
from semlake.lake.export import to_csv
from semlake.lake.schemas.raw import DEFAULT_CONDITION

_SETTINGS = "model+strategy+label+condition+features+probe+split"
_MAX_REASONS = 6
_ROWS_IN_VIEW = 25


@dataclass(frozen=True)
class Exhibit:
    name: str
    title: str
    caption: str
    query: str
    reading: Callable[[Rows], str]
    """For a chart, it gets only the rows whose value is defined, and at least one."""
    view: Chart | Table | None
    """With none, the rows are only a file."""
    each: str
    evidence: Evidence | None


@dataclass
class Shown:
    """This is an exhibit with its data, as the page shows it."""

    exhibit: Exhibit
    name: str
    title: str
    caption: str
    query: str
    reading: str = ""
    remarks: list[str] = field(default_factory=list)
    image: str | None = None
    narrow_image: Callable[[], str] | None = field(default=None, compare=False)
    """It draws the figure again for a phone. Only the main figure is worth the time, and the others scroll."""
    table: tuple[list[Cell], list[list[Cell]]] | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    labels: list[str] = field(default_factory=list)
    """These are the names in its legend or its headings, which may need the glossary."""


def variants_of(exhibit: Exhibit, source: Source) -> Iterator[tuple[str, Row, str]]:
    """Yields the name of each of its figures, with the slots of its query and its title."""
    variants: list[Row] = in_view(source, source.rows(exhibit.each)) if exhibit.each else [{}]
    for i, slots in enumerate(variants, start=1):
        telling = [name(column, value) for column, value in slots.items() if varies(variants, column)]
        title = exhibit.title + (f": {' · '.join(filter(None, telling))}" if telling else "")
        yield f"{exhibit.name}-{i}" if len(variants) > 1 else exhibit.name, slots, title


def sound_rows(exhibit: Exhibit, source: Source, rows: list[Row]) -> tuple[list[Row], list[str]]:
    """Returns the rows that pass the gate, and sentences that name the others."""
    if exhibit.evidence is None:
        return rows, []
    sound, withheld = screen(source, exhibit.evidence, rows)
    return sound, name_withheld(withheld, "This does not show {what}: {why}.")


def show(exhibit: Exhibit, source: Source, palette: Palette, is_complete: bool) -> Iterator[Shown]:
    """Yields nothing where the study has no data for the exhibit, or no defined value for its chart."""
    for own_name, slots, title in variants_of(exhibit, source):
        data = source.table(exhibit.query, **slots)
        if not (rows := data.to_pylist()):
            continue
        shown = Shown(exhibit, own_name, title, exhibit.caption, source.spell_out(exhibit.query, **slots))
        shown.files[f"figures/{shown.name}.csv"] = to_csv(data).encode()
        rows, shown.remarks = sound_rows(exhibit, source, rows)
        if not rows:
            shown.reading = "None of these results can be relied on, so they are only in the CSV."
        elif exhibit.view is None:
            shown.reading = exhibit.reading(rows)
        elif isinstance(exhibit.view, Table):
            shown.reading, shown.table = exhibit.reading(rows), exhibit.view.lay_out(rows)
            shown.labels = [cell.text for cell in shown.table[0]]
            shown.remarks += _settings(rows, {}, exhibit.view.settings)
            if len(rows) > MAX_ROWS:
                shown.remarks.append(f"The first {MAX_ROWS} of {len(rows):,} rows. The CSV has them all.")
            elif len(rows) > _ROWS_IN_VIEW:
                shown.remarks.append(f"{len(rows)} rows; the table scrolls.")
        else:
            rows = in_view(source, rows) or rows
            shown.remarks += _settings(rows, slots) + _reasons(rows, exhibit.view.value)
            if not (usable := defined(rows, exhibit.view.value)):
                continue
            shown.reading = exhibit.reading(usable)
            named = {(column, row.get(column)) for row in rows for column in ("reference", "paradigm", "strategy")}
            shown.labels = sorted(f"“{name(*each)}”" for each in named)
            svg, shown.files[f"figures/{shown.name}.pdf"] = _draw(exhibit.view, rows, palette, is_complete)
            shown.image = _address(svg)
            shown.narrow_image = partial(_draw_narrow, exhibit.view, rows, palette, is_complete)
        yield shown


def _draw(chart: Chart, rows: Rows, palette: Palette, is_complete: bool) -> tuple[bytes, bytes]:
    with house_style():
        figure = chart.draw(rows, palette)
        if not is_complete:
            # The PDF travels without the page and its warning.
            add_note(figure, "From incomplete data.")
        return save(figure)


def _draw_narrow(chart: Chart, rows: Rows, palette: Palette, is_complete: bool) -> str:
    with drawn_for(PHONE):
        return _address(_draw(chart, rows, palette, is_complete)[0])


def _address(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + b64encode(svg).decode()


def _settings(rows: Rows, slots: Row, columns: Columns = _SETTINGS) -> list[str]:
    """Tells what all rows have in common, which a chart leaves unlabelled."""
    common = {column: value for column, value in slots.items() if value is not None and value is not False}
    for column in split(columns):
        values = {row.get(column) for row in rows} - {None}
        if len(values) == 1 and (column, values) != ("condition", {DEFAULT_CONDITION}):
            common[column] = values.pop()
    parts = [
        name(column, value) if column in ("is_masked", "rank", "centered") else f"{column} “{name(column, value)}”"
        for column, value in common.items()
    ]
    if (seeds := max(row.get("n_seeds") or 0 for row in rows)) > 1:
        parts.append(f"mean over {seeds} seeds")
    return [f"Shown: {'; '.join(parts)}."] if parts else []


def _reasons(rows: Rows, value: str) -> list[str]:
    reasons: Counter[tuple[bool, str]] = Counter(
        (row[value] is None, row.get("reason") or "no reason was recorded")
        for row in rows
        if row[value] is None or row.get("reason")
    )
    remarks = [
        f"{count(n, 'value')} undefined, and not drawn: {reason.rstrip('.')}."
        if is_null
        else f"{count(n, 'value')} drawn, but undefined in part: {reason.rstrip('.')}."
        for (is_null, reason), n in reasons.most_common(_MAX_REASONS)
    ]
    return remarks + ["The CSV has further reasons."] * (len(reasons) > _MAX_REASONS)

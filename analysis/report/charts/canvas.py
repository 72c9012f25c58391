"""A figure laid out in inches from its top left, so that Matplotlib needs no layout pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from math import ceil
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D, Bbox

from semlake.analysis.report.charts.style import FONT_SIZE, MUTED, Style
from semlake.analysis.report.rows import Columns, Rows, group
from semlake.analysis.report.wording import levels, varies

WIDTH = 9.0
LINE = 0.22
_MAX_LEGEND = 40


def _printable(text: str) -> str:
    """A control character would make the SVG invalid."""
    return "".join(character if character.isprintable() else " " for character in text)


@lru_cache(maxsize=4096)
def text_width(text: str) -> float:
    font = FontProperties(size=FONT_SIZE)
    return text_to_path.get_text_width_height_descent(_printable(text), font, ismath=False)[0] / 72


def fit(text: str, width: float) -> str:
    """Shortens in the middle, because models' names tend to differ at their ends."""
    shortened, keep = text, min(len(text) // 2, 60)
    while text_width(shortened) > width and keep > 0:
        shortened, keep = f"{text[:keep]}…{text[-keep:]}", keep - 1
    return shortened


@dataclass(frozen=True)
class Panel:
    rows: Rows
    left: float
    top: float
    width: float
    height: float
    is_first_in_line: bool


class Canvas:
    """Grows downwards as parts are added."""

    def __init__(self) -> None:
        self.figure = Figure()
        self.bottom = 0.08
        self._flip = Affine2D()
        self.inches = self._flip + self.figure.dpi_scale_trans
        self._axes: list[tuple[Axes, Panel]] = []

    def text(self, x: float, y: float, text: str, **style: Any) -> None:
        self.figure.text(x, y, _printable(text), transform=self.inches, **{"va": "center_baseline", **style})

    def line(self, x: Sequence[float], y: Sequence[float], **style: Any) -> None:
        self.figure.add_artist(Line2D(x, y, transform=self.inches, **style))

    def note(self, text: str) -> None:
        self.text(0.02, self.bottom + LINE / 2, text, color=MUTED)
        self.bottom += LINE

    def legend(self, entries: Sequence[tuple[str, Style]]) -> None:
        if len(entries) > _MAX_LEGEND:
            rest = f"and {len(entries) - _MAX_LEGEND} more, in the CSV"
            entries = [*entries[:_MAX_LEGEND], (rest, {"linestyle": "none"})]
        x = 0.02
        for label, style in entries:
            label = fit(label, 4)
            key = 0.08 if style.get("linestyle") == "none" else 0.24
            width = key + 0.06 + text_width(label)
            if x + width > WIDTH - 0.1:
                x, self.bottom = 0.02, self.bottom + LINE
            y = self.bottom + LINE / 2
            self.line([x, x + key / 2, x + key], [y] * 3, markevery=[1], **style)
            self.text(x + key + 0.06, y, label)
            x += width + 0.17
        self.bottom += LINE + 0.08 if entries else 0

    def panels(
        self,
        rows: Rows,
        blocks: Columns,
        panels: Columns,
        *,
        height: float,
        left: float,
        below: float,
        per_line: int = 4,
        widest: float = 5.5,
        gap: float = 0.25,
    ) -> Iterator[Panel]:
        """A headed block for each level of `blocks`, in which the levels of `panels` wrap."""
        if blocks and not any(varies(rows, column) for column in panels):
            blocks, panels = (), blocks + panels
        titles = levels(rows, panels)
        n_lines = ceil(len(titles) / max(per_line, 1))
        per_line = ceil(len(titles) / n_lines)
        width = min(widest, (WIDTH - left - 0.2 - gap * (per_line - 1)) / per_line)
        by_block = group(rows, *blocks)
        for block, heading in levels(rows, blocks).items():
            if heading:
                self.text(0.02, self.bottom + LINE / 2, fit(heading, WIDTH - 1), weight="bold")
                self.bottom += LINE
            by_panel = group(by_block[block], *panels)
            # Within one line a missing panel leaves a hole, so that the blocks' columns stay aligned.
            slots = [key for key in titles if n_lines == 1 or key in by_panel]
            for start in range(0, len(slots), per_line):
                present = [(i, key) for i, key in enumerate(slots[start : start + per_line]) if key in by_panel]
                top = self.bottom + (LINE + 0.04 if panels else 0)
                for i, key in present:
                    x = left + i * (width + gap)
                    room = width + gap - 0.1 if per_line > 1 else WIDTH - x - 0.1
                    self.text(x, self.bottom + LINE / 2, fit(titles[key], room))
                    yield Panel(by_panel[key], x, top, width, height, i == present[0][0])
                self.bottom = top + height + below

    def axes(self, panel: Panel) -> Axes:
        axes = self.figure.add_axes((0, 0, 1, 1), facecolor="none")
        # Fixed positions spare Matplotlib from measuring every tick to place labels that are empty.
        axes.set_title("", y=1)
        axes.xaxis.set_label_coords(0.5, 0)
        axes.yaxis.set_label_coords(0, 0.5)
        self._axes.append((axes, panel))
        return axes

    def save(self) -> tuple[bytes, bytes]:
        """The figure as SVG and as PDF."""
        height = self.bottom + 0.05
        self.figure.set_size_inches(WIDTH, height)
        self._flip.clear().scale(1, -1).translate(0, height)
        for axes, panel in self._axes:
            box = Bbox.from_bounds(panel.left, height - panel.top - panel.height, panel.width, panel.height)
            axes.set_position(box.transformed(Affine2D().scale(1 / WIDTH, 1 / height)))
        svg, pdf = BytesIO(), BytesIO()
        self.figure.savefig(svg, format="svg", metadata={"Date": None})
        self.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return svg.getvalue(), pdf.getvalue()

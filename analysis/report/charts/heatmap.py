"""A grid of heatmaps on one colour scale."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from semlake.analysis.report.charts.canvas import Chart, add_note, fit, row_name, text_width, values
from semlake.analysis.report.charts.page import page
from semlake.analysis.report.charts.style import CENTRED, INK, UNDEFINED, Palette, Style
from semlake.analysis.report.rows import Rows, defined, require_unique
from semlake.analysis.report.wording import levels, number

_SHADES = LinearSegmentedColormap.from_list("signed", ["#7a3305", "#eab98f", "#f5f6f7", "#a3c4de", "#0f3b60"])


@dataclass(frozen=True)
class Heatmap(Chart):
    """Each cell shows its value, and all panels have the same rows and columns."""

    key: str
    """It says what the cells, rows and columns are."""
    x: str
    y: str
    digits: int = 2
    y_order: str = ""
    """This column orders the rows, which otherwise go by their names."""
    darkest: float | None = None
    """This value and all above it get the darkest shade. By default it is the largest."""

    def draw(self, rows: Rows, palette: Palette) -> Figure:
        require_unique(rows, self.blocks, self.panels, self.x, self.y)
        xs = {key: fit(name, 1.9) for (key,), name in levels(rows, self.x).items()}
        ys = {key: row_name(name, 2.2) for (key,), name in levels(rows, self.y).items()}
        if self.y_order:
            ys = {row[self.y]: ys[row[self.y]] for row in sorted(rows, key=lambda row: row[self.y_order])}
        longest = max(map(text_width, xs.values()))
        is_slanted = longest > 0.7 or (len(xs) > 6 and longest > 0.25)
        margin = max(*map(text_width, ys.values()), longest * 0.7) + 0.2
        narrowest = max(1.7, len(xs) * max(0.2 + 0.08 * self.digits, 0 if is_slanted else longest)) + 0.25
        size = (max(narrowest, 0.8 * len(xs)), 0.25 * len(ys) + 0.6 * longest * is_slanted)
        has_room = (page.get().width - margin) / len(xs) > 0.12 + 0.05 * self.digits
        largest = self.darkest or max(abs(row[self.value]) for row in defined(rows, self.value)) or 1

        figure, panels = self.grid(rows, size, margin, most=int((page.get().width - margin) // narrowest))
        add_note(figure, self.key)
        for axes, own, begins_line in panels:
            cells = self._cells(own, list(xs), list(ys))
            axes.pcolormesh(cells, cmap=_SHADES, vmin=-largest, vmax=largest, edgecolors="white")
            for row in own if has_room else ():
                self._write(axes, list(xs).index(row[self.x]), list(ys).index(row[self.y]), row[self.value], largest)
            slant: Style = {"rotation": 38, "ha": "right", "rotation_mode": "anchor"} if is_slanted else {}
            axes.tick_params(bottom=False, length=0)
            axes.set_xticks(np.arange(len(xs)) + 0.5, xs.values(), **slant)
            axes.set(ylim=(len(ys), 0), frame_on=False)
            axes.yaxis.set_visible(begins_line)
            if begins_line:
                axes.set_yticks(np.arange(len(ys)) + 0.5, ys.values(), color=INK, size="medium")
        return figure

    def _cells(self, rows: Rows, xs: list, ys: list) -> np.ndarray:
        cells = np.full((len(ys), len(xs)), np.nan)
        columns, lines = [xs.index(row[self.x]) for row in rows], [ys.index(row[self.y]) for row in rows]
        cells[lines, columns] = values(rows, self.value)
        return cells

    def _write(self, axes: Axes, x: int, y: int, value: float | None, largest: float) -> None:
        if value is None:
            axes.text(x + 0.5, y + 0.5, "undef.", size=7, **UNDEFINED)
        else:
            ink = "white" if abs(value) > 0.65 * largest else INK
            axes.text(x + 0.5, y + 0.5, number(value, self.digits), size=8, color=ink, **CENTRED)


class Shades(Heatmap):
    """The cells are small and only shaded, on a scale up to 1, and each panel has its own rows and columns."""

    def draw(self, rows: Rows, palette: Palette) -> Figure:
        require_unique(rows, self.blocks, self.panels, self.x, self.y)
        figure, panels = self.grid(rows, (3.9, 2), 0.4, most=2)
        # A colorbar would nearly double the time that such a figure takes.
        add_note(figure, f"{self.key} White is 0, and the darkest blue is 1.")
        if any(row.get("is_dominated") for row in rows):
            add_note(figure, "At a cross, a few dimensions dominate one of the layers.")
        for axes, own, _ in panels:
            xs, ys = (sorted({row[column] for row in own}) for column in (self.x, self.y))
            axes.imshow(self._cells(own, xs, ys), _SHADES, vmin=-1, vmax=1, aspect="auto", interpolation="none")
            if crossed := [(xs.index(row[self.x]), ys.index(row[self.y])) for row in own if row.get("is_dominated")]:
                for colour, width in (("white", 2.4), (INK, 1)):  # the outline shows on dark cells
                    axes.plot(*zip(*crossed, strict=True), "x", color=colour, markersize=4.5, markeredgewidth=width)
            axes.yaxis.set_in_layout(True)
            for axis, keys in ((axes.xaxis, xs), (axes.yaxis, ys)):
                every = 1 + (len(keys) - 1) // 6
                axis.set_ticks(range(0, len(keys), every), map(str, keys[::every]))
        return figure

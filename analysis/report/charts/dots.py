"""A grid of dot charts on one horizontal scale, with intervals where the query has them."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from semlake.analysis.report.charts.canvas import Chart, add_legend, limits, row_name, text_width, values
from semlake.analysis.report.charts.style import INK, RULE, UNDEFINED, Palette, colours, legend_entries, variants
from semlake.analysis.report.rows import Columns, Rows, defined, group, key_of, require_unique
from semlake.analysis.report.wording import levels


@dataclass(frozen=True)
class Dots(Chart):
    value_label: str
    y: Columns
    colour: Columns
    marker: Columns = ""

    def draw(self, rows: Rows, palette: Palette) -> Figure:
        series_columns = f"{self.colour}+{self.marker}"
        require_unique(rows, self.blocks, self.panels, series_columns, self.y)
        colour, marker = colours(rows, self.colour, palette), variants(rows, self.marker, "marker")
        low, high = f"{self.value}_low", f"{self.value}_high"
        names = {key: row_name(name, 2.8) for key, name in levels(rows, self.y).items()}
        places = {key: i for i, key in enumerate(names)}
        order = list(levels(rows, series_columns))
        # Intervals on one line would hide each other. Bare dots need only a nudge.
        step, spread = (0.055, 0.42) if low in rows[0] else (0.015, 0.22)
        offsets = dict(zip(order, np.linspace(-spread, spread, len(order) + 2)[1:-1], strict=True))
        size, margin = (5.5, (0.18 + len(order) * step) * len(names)), max(map(text_width, names.values())) + 0.2

        figure, panels = self.grid(rows, size, margin, (self.value_label, ""))
        entries = legend_entries(rows, self.colour, colour) + legend_entries(rows, self.marker, marker)
        add_legend(figure, entries, linestyle="none")
        x_limits = limits(rows, self.value, low, high)
        for axes, own, begins_line in panels:
            axes.set(xlim=x_limits, ylim=(len(names) - 0.5, -0.5))
            axes.yaxis.set_visible(begins_line)
            if begins_line:
                axes.set_yticks(range(len(names)), names.values(), color=INK, size="medium")
            axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            axes.grid(axis="x")
            axes.hlines(np.arange(len(names)) - 0.5, *x_limits, color=RULE, linewidth=0.5, zorder=1)
            axes.axvline(0, color=RULE, linewidth=1, zorder=1)
            for key, series in group(own, series_columns).items():
                style = colour[key_of(series[0], self.colour)] | marker[key_of(series[0], self.marker)]
                y = np.array([places[key_of(row, self.y)] + offsets[key] for row in series])
                if low in series[0]:
                    axes.hlines(y, values(series, low), values(series, high), style["color"], linewidth=1.1)
                axes.plot(values(series, self.value), y, linestyle="none", markersize=5, **style)
            for key, same in group(own, self.y).items():
                if not defined(same, self.value):
                    axes.text(sum(x_limits) / 2, places[key], "undefined", **UNDEFINED)
        return figure

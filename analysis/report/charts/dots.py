"""A grid of dot charts on one horizontal scale, with intervals where the query has them."""

from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator

from semlake.analysis.report.charts.canvas import Canvas, fit, text_width
from semlake.analysis.report.charts.scales import legend_entries, limits, values
from semlake.analysis.report.charts.style import MUTED, RULE, Palette, colours, variants
from semlake.analysis.report.rows import Columns, Rows, defined, group, key_of, require_unique
from semlake.analysis.report.wording import levels


@dataclass(frozen=True)
class Dots:
    y: Columns
    value: str
    value_label: str
    colour: Columns
    marker: Columns = ()
    blocks: Columns = ()
    panels: Columns = ()

    def draw(self, rows: Rows, palette: Palette) -> Canvas:
        series_columns = (*self.colour, *self.marker)
        require_unique(rows, (*self.blocks, *self.panels, *series_columns, *self.y))
        colour, marker = colours(rows, self.colour, palette), variants(rows, self.marker, "marker")
        canvas = Canvas()
        canvas.legend(
            legend_entries(rows, self.colour, colour, linestyle="none")
            + legend_entries(rows, self.marker, marker, linestyle="none")
        )

        low, high = f"{self.value}_low", f"{self.value}_high"
        names = {key: fit(name, 2.8) for key, name in levels(rows, self.y).items()}
        places = {key: i for i, key in enumerate(names)}
        order = list(levels(rows, series_columns))
        # Intervals on one line would hide each other. Bare dots need only a nudge.
        step, spread = (0.055, 0.42) if low in rows[0] else (0.015, 0.22)
        pitch = 0.18 + len(order) * step
        offsets = dict(zip(order, np.linspace(-spread, spread, len(order) + 2)[1:-1], strict=True))
        left = max(map(text_width, names.values())) + 0.2
        x_limits = limits(rows, self.value, low, high)
        height = pitch * len(names)
        for panel in canvas.panels(rows, self.blocks, self.panels, height=height, left=left, below=0.5):
            axes = canvas.axes(panel)
            axes.set(xlim=x_limits, ylim=(len(names) - 0.5, -0.5), yticks=[])
            axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            axes.grid(axis="x")
            axes.hlines(np.arange(len(names)) - 0.5, *x_limits, color=RULE, linewidth=0.5, zorder=1)
            axes.axvline(0, color=RULE, linewidth=1, zorder=1)
            for key, series in group(panel.rows, *series_columns).items():
                style = colour[key_of(series[0], self.colour)] | marker[key_of(series[0], self.marker)]
                y = np.array([places[key_of(row, self.y)] + offsets[key] for row in series])
                if low in series[0]:
                    axes.hlines(y, values(series, low), values(series, high), style["color"], linewidth=1.1)
                axes.plot(values(series, self.value), y, linestyle="none", markersize=5, **style)

            centre = panel.left + panel.width / 2
            canvas.text(centre, panel.top + height + 0.33, self.value_label, ha="center", color=MUTED)
            by_place = group(panel.rows, *self.y)
            for key, name in names.items():
                middle = panel.top + (places[key] + 0.5) * pitch
                if panel.is_first_in_line:
                    canvas.text(panel.left - 0.1, middle, name, ha="right")
                if key in by_place and not defined(by_place[key], self.value):
                    canvas.text(centre, middle, "undefined", ha="center", color=MUTED, style="italic")
        return canvas

"""A grid of square maps, each on its own scale and without axes."""

from dataclasses import dataclass

import numpy as np
from matplotlib.patches import Rectangle

from semlake.analysis.report.charts.canvas import Canvas
from semlake.analysis.report.charts.scales import legend_entries
from semlake.analysis.report.charts.style import RULE, Palette, colours
from semlake.analysis.report.rows import Columns, Rows, defined, group

_SIDE = 2.05


@dataclass(frozen=True)
class Scatter:
    x: str
    value: str
    colour: Columns
    panels: Columns

    def draw(self, rows: Rows, palette: Palette) -> Canvas:
        colour = colours(rows, self.colour, palette)
        canvas = Canvas()
        canvas.legend(legend_entries(rows, self.colour, colour, linestyle="none", markersize=6))
        size = 4.5 if len(rows) < 300 * len(group(rows, *self.panels)) else 2
        for panel in canvas.panels(
            defined(rows, self.value),
            (),
            self.panels,
            height=_SIDE,
            left=0.02,
            below=0.1,
            widest=_SIDE,
            gap=0.18,
        ):
            corner = (panel.left, panel.top)
            frame = Rectangle(corner, _SIDE, _SIDE, fill=False, color=RULE, lw=0.6, transform=canvas.inches)
            canvas.figure.add_artist(frame)
            points = self._points(panel.rows)
            middle = (points.min(axis=0) + points.max(axis=0)) / 2
            scale = 0.9 * _SIDE / (np.ptp(points, axis=0).max() or 1)
            for key, members in group(panel.rows, *self.colour).items():
                x, y = ((self._points(members) - middle) * (scale, -scale) + corner + _SIDE / 2).T
                canvas.line(x, y, linestyle="none", markersize=size, alpha=0.85, **colour[key])
        return canvas

    def _points(self, rows: Rows) -> np.ndarray:
        return np.array([(row[self.x], row[self.value]) for row in rows])

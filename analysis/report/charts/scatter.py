"""A grid of maps, each on its own scale and without axes."""

from dataclasses import dataclass

from matplotlib.figure import Figure

from semlake.analysis.report.charts.canvas import Chart, add_legend, values
from semlake.analysis.report.charts.style import Palette, Style, colours, legend_entries
from semlake.analysis.report.rows import Columns, Rows, defined, group


@dataclass(frozen=True)
class Scatter(Chart):
    x: str
    colour: Columns

    def draw(self, rows: Rows, palette: Palette) -> Figure:
        colour = colours(rows, self.colour, palette)
        figure, panels = self.grid(defined(rows, self.value), (2.25, 1.9), 0)
        add_legend(figure, legend_entries(rows, self.colour, colour), linestyle="none", markersize=6)
        dots: Style = {"linestyle": "none", "markersize": 4.5 if len(rows) < 300 * len(panels) else 2, "alpha": 0.85}
        for axes, own, _ in panels:
            axes.set(aspect="equal", adjustable="datalim")
            axes.xaxis.set_visible(False)
            axes.yaxis.set_visible(False)
            axes.spines[:].set_visible(True)
            for key, members in group(own, self.colour).items():
                axes.plot(values(members, self.x), values(members, self.value), **dots, **colour[key])
        return figure

"""An interaction plot: the first factor's levels run along the axis, with a line for each level of the second."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from semlake.analysis.report.charts.canvas import Chart, add_legend, fit, text_width, values
from semlake.analysis.report.charts.style import INK, UNDEFINED, Palette, colours
from semlake.analysis.report.rows import Rows, defined, group, require_unique

_MOST_TICKS = 12


@dataclass(frozen=True)
class Interaction(Chart):
    """Its rows are cells, with the columns of the table `cell_means`. The `panels` must tell a third factor apart."""

    def draw(self, rows: Rows, palette: Palette) -> Figure:
        require_unique(rows, self.blocks, self.panels, "cell")
        factors, low, high = rows[0]["factors"], f"{self.value}_low", f"{self.value}_high"
        rows = [row | {"line": f"{factors[1]}: {row['levels'][1]}" if factors[1:] else ""} for row in rows]
        lines = list(dict.fromkeys(row["line"] for row in sorted(rows, key=lambda row: row["places"][1:2])))
        colour = colours([{"line": place} for place in range(len(lines))], "line", palette)
        styles = {line: colour[place,] for place, line in enumerate(lines)}
        # Intervals at one place would hide each other.
        spread = min(0.3, 0.06 * len(lines))
        offsets = dict(zip(lines, np.linspace(-spread, spread, len(lines) + 2)[1:-1], strict=True))
        height = 2.3 if len(group(rows, self.blocks, self.panels)) <= 4 else 1.6
        is_wide = max(row["places"][0] for row in rows) > 3
        labels = fit(factors[0], 3), fit(rows[0]["quantity"], height + 0.5)
        figure, panels = self.grid(rows, (6 if is_wide else 3, height), 0.6, labels, most=2 if is_wide else 4)
        add_legend(figure, [(line, style) for line, style in styles.items() if line])
        ends = np.concatenate([values(rows, column) for column in (self.value, low, high)])
        least, most = float(np.nanmin(ends)), float(np.nanmax(ends))
        pad = 0.08 * (most - least) or 0.05
        for axes, own, begins_line in panels:
            names = dict(sorted((row["places"][0], row["levels"][0]) for row in own))
            for (line,), series in group(sorted(own, key=lambda row: row["places"]), "line").items():
                x = np.array([row["places"][0] for row in series]) + offsets[line]
                axes.vlines(x, values(series, low), values(series, high), styles[line]["color"], linewidth=1.1)
                axes.plot(x, values(series, self.value), markersize=5, **styles[line])
            ticks = list(names)[:: -(-len(names) // _MOST_TICKS)]
            room = (figure.get_figwidth() - 0.9) / axes.get_gridspec().ncols / len(ticks) - 0.08  # type: ignore[union-attr]
            is_upright = room < 0.6 and any(text_width(names[tick]) > room for tick in ticks)
            shown = [fit(names[tick], 0.7 if is_upright else room) for tick in ticks]
            axes.set_xticks(ticks, shown, color=INK, rotation=90 * is_upright)
            axes.set(xlim=(-0.5, len(names) - 0.5), ylim=(least - pad, most + pad))
            axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            axes.tick_params(axis="y", labelleft=begins_line, gridOn=True)
            if not defined(own, self.value):
                axes.text(0.5, 0.5, "undefined", transform=axes.transAxes, **UNDEFINED)
        return figure

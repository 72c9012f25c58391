"""A grid of line charts on one vertical scale."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from semlake.analysis.report.charts.canvas import Chart, add_legend, limits, values
from semlake.analysis.report.charts.page import page
from semlake.analysis.report.charts.style import (
    INK,
    MUTED,
    RULE,
    UNDEFINED,
    Palette,
    Style,
    colours,
    legend_entries,
    variants,
)
from semlake.analysis.report.rows import Columns, Rows, defined, group, key_of, require_unique

_GUIDES: dict[str, tuple[str, Style]] = {
    "chance": ("chance", {"color": MUTED, "linewidth": 0.9, "linestyle": (0, (1, 2))}),
    "baseline_r2": ("baseline", {"color": INK, "linewidth": 1, "linestyle": (0, (5, 2))}),
    "if_unchanged": ("expected with no change", {"color": INK, "linewidth": 1, "linestyle": (0, (5, 2))}),
    "tokens_f1": ("bag of tokens", {"color": INK, "linewidth": 1, "linestyle": (0, (5, 2))}),
    "lower_ceiling": ("lower noise ceiling", {"color": INK, "linewidth": 1, "linestyle": (0, (5, 2))}),
    "upper_ceiling": ("upper noise ceiling", {"color": MUTED, "linewidth": 1, "linestyle": (0, (1, 2))}),
}
"""These columns are drawn as plain lines to compare with, wherever a query has them."""
_CROSS: Style = {"marker": "x", "markersize": 5, "markeredgewidth": 1, "linestyle": "none", "color": INK}
PERMUTED = ("null_low", "null_high", "permuted labels")


@dataclass(frozen=True)
class Lines(Chart):
    value_label: str
    colour: Columns
    dash: Columns = ""
    x: str = "layer"
    x_label: str = ""
    x_scale: Literal["linear", "log"] = "linear"
    band: tuple[str, str, str] | None = None
    """It names two columns and what lies between them. By default that is the value's interval, if the query has it."""

    def draw(self, rows: Rows, palette: Palette) -> Figure:
        places = self.blocks, self.panels
        require_unique(rows, *places, self.colour, self.dash, self.x)
        if self.band == PERMUTED and len(group(rows, *places, self.colour)) > len(group(rows, *places)):
            # A line that ran through another's band would look like chance.
            return replace(self, panels=f"{self.colour}+{self.panels}").draw(rows, palette)
        colour, dash = colours(rows, self.colour, palette), variants(rows, self.dash, "linestyle")
        guides = [column for column in _GUIDES if column in rows[0] and defined(rows, column)]
        entries = legend_entries(rows, self.colour, colour) + legend_entries(rows, self.dash, dash)
        entries += [_GUIDES[column] for column in guides]
        if any(row.get("is_dominated") for row in rows):
            entries.append(("a few dimensions dominate", _CROSS))
        *band, meaning = self.band or (f"{self.value}_low", f"{self.value}_high", "95% interval")
        if band := band if band[1] in rows[0] and defined(rows, band[1]) else []:
            entries.append((meaning, {"alpha": 0.2, "linewidth": 7, "solid_capstyle": "butt"}))

        height = 2.3 if len(group(rows, self.blocks, self.panels)) <= 3 else 1.5
        figure, panels = self.grid(rows, (6.8, height), 0.6, (self.x_label or self.x, self.value_label))
        add_legend(figure, entries)
        y_limits = limits(rows, self.value, *guides, *band)
        for axes, own, begins_line in panels:
            for series in group(own, self.colour, self.dash).values():
                style = colour[key_of(series[0], self.colour)] | dash[key_of(series[0], self.dash)]
                self._draw_series(axes, series, style, band)
            for column in guides:
                points = sorted({(row[self.x], row[column]) for row in defined(own, column)})
                axes.plot([x for x, _ in points], [y for _, y in points], **_GUIDES[column][1])
            if dominated := [row for row in own if row.get("is_dominated")]:
                axes.plot(values(dominated, self.x), values(dominated, self.value), **_CROSS)
            self._scale_x(axes, own)
            axes.set_ylim(y_limits)
            axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            axes.tick_params(axis="y", labelleft=begins_line, gridOn=True)
            axes.axhline(0, color=RULE, linewidth=0.8, zorder=1)
            if not defined(own, self.value):
                axes.text(0.5, 0.5, "undefined", transform=axes.transAxes, **UNDEFINED)
        return figure

    def _draw_series(self, axes: Axes, rows: Rows, style: Style, band: list[str]) -> None:
        x = values(rows, self.x)
        order = np.argsort(x)
        x, y = x[order], values(rows, self.value)[order]
        # A value between two gaps has no line, so it needs a marker even in a long series.
        gaps = np.pad(np.isnan(y), 1, constant_values=True)
        marked = (gaps[:-2] & gaps[2:]) | (len(x) <= 13) | (style["marker"] != "o") | page.get().is_printed
        if style.get("linestyle", "-") != "-":  # a lone point has no dashes to tell it apart
            style = style | {"markerfacecolor": "white", "markeredgewidth": 1}
        axes.plot(x, y, markevery=marked.tolist(), markersize=3.5, **style)
        if band:
            low, high = (values(rows, column)[order] for column in band)
            axes.fill_between(x, low, high, color=style["color"], alpha=0.13, linewidth=0)

    def _scale_x(self, axes: Axes, rows: Rows) -> None:
        x = sorted({row[self.x] for row in rows})
        if self.x_scale == "log":
            axes.set_xscale("log")
            axes.xaxis.set_minor_locator(NullLocator())
            ticks = x[:: 1 + len(x) // 9]
            axes.set_xticks(ticks, [f"{round(tick, 2):g}" for tick in ticks])
        else:
            is_whole = isinstance(x[0], int)
            n_ticks = 4 if x[-1] >= 1000 else 7 if is_whole else 5
            axes.xaxis.set_major_locator(MaxNLocator(n_ticks, steps=[1, 2, 5, 10], integer=is_whole, min_n_ticks=1))
        # Undefined values keep their room, so that a gap at either end shows.
        axes.update_datalim([(x[0], 0), (x[-1], 0)])
        axes.autoscale(axis="x")

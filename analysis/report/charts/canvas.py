"""A figure with a legend and a grid of panels, placed by Matplotlib's constrained layout."""

import textwrap
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from io import BytesIO
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from semlake.analysis.report.charts.page import page
from semlake.analysis.report.charts.style import FONT_SIZE, MUTED, Palette, Style
from semlake.analysis.report.rows import Columns, Rows, group, split
from semlake.analysis.report.wording import labelled, levels, varies

_LEAST_WIDTH, _NARROWEST_PANEL, _LINE = 5.0, 1.3, 0.22
_MAX_LEGEND = 40


@lru_cache(maxsize=4096)
def text_width(text: str) -> float:
    return text_to_path.get_text_width_height_descent(text, FontProperties(size=FONT_SIZE), ismath=False)[0] / 72


def fit(text: str, width: float) -> str:
    """Shortens in the middle, because models' names tend to differ at their ends."""
    # A control character would make the SVG invalid.
    text = "".join(character if character.isprintable() else " " for character in text)
    shortened, keep = text, min(len(text) // 2, 60)
    while text_width(shortened) > width and keep > 0:
        shortened, keep = f"{text[:keep]}…{text[-keep:]}", keep - 1
    return shortened


def row_name(text: str, width: float) -> str:
    """A name to the left of the panels leaves them more than half of the page."""
    return fit(text, min(width, 0.45 * page.get().width))


def values(rows: Rows, column: str) -> np.ndarray:
    """Null becomes NaN, which Matplotlib leaves as a gap."""
    return np.array([row.get(column) for row in rows], dtype=float)


def limits(rows: Rows, *columns: str) -> tuple[float, float]:
    """Returns a padded range that holds zero and every value of those columns that exist."""
    found = np.concatenate([[0], *(values(rows, column) for column in columns)])
    low, high = float(np.nanmin(found)), float(np.nanmax(found))
    pad = 0.05 * (high - low) or 0.05
    return low - pad, high + pad


@dataclass(frozen=True)
class Chart:
    value: str
    _: KW_ONLY
    blocks: Columns = ""
    """Each level of these columns is a block under a heading."""
    panels: Columns = ""
    """Each level of these columns is a panel in its block."""

    def draw(self, rows: Rows, palette: Palette) -> Figure:
        raise NotImplementedError

    def grid(
        self, rows: Rows, size: tuple[float, float], margin: float, labels: tuple[str, str] = ("", ""), most: int = 4
    ) -> tuple[Figure, list[tuple[Axes, Rows, bool]]]:
        """Returns a figure, and each panel's axes and rows, and whether it begins a line.

        A line has at most `most` panels. Their `size` and the `margin` to their left only choose the figure's size.
        """
        blocks, panels, (widest, is_printed) = self.blocks, self.panels, page.get()
        most = min(most, int((widest - margin) // _NARROWEST_PANEL))
        if blocks and not any(varies(rows, column) for column in split(panels)):
            blocks, panels = "", f"{blocks}+{panels}"
        titles, headings, by_block = levels(rows, panels), levels(rows, blocks), group(rows, blocks)
        per_line = ceil(len(titles) / ceil(len(titles) / max(most, 1)))
        contents = [group(by_block[block], panels) for block in headings]
        # Within one line a missing panel leaves a hole, so that the blocks' columns stay aligned.
        slots = [[key for key in titles if len(titles) == per_line or key in present] for present in contents]
        n_lines = [ceil(len(keys) / per_line) for keys in slots]
        heights = [n * (size[1] + 2.3 * _LINE) + _LINE * (bool(blocks) + bool(labels[0])) for n in n_lines]
        width = widest if is_printed else min(widest, max(_LEAST_WIDTH, margin + per_line * size[0]))

        figure = Figure((width, sum(heights)), dpi=72, layout="constrained")
        found: list[tuple[Axes, Rows, bool]] = []
        parts = figure.subfigures(len(headings), squeeze=False, height_ratios=heights).flat
        for part, heading, present, keys, n in zip(parts, headings.values(), contents, slots, n_lines, strict=True):
            if heading:
                part.suptitle(fit(heading, width - 0.2 if is_printed else width - 1), x=0.008, ha="left", weight="bold")
            if labels[0]:
                part.supxlabel(labelled(labels[0]), x=0.5 + margin / width / 2, color=MUTED)
            if labels[1]:
                part.supylabel(labelled(labels[1]), color=MUTED)
            cells, begun = part.add_gridspec(n, per_line), set()
            for i, key in enumerate(keys):
                if key in present:
                    axes = part.add_subplot(cells[i])
                    axes.set_title(fit(titles[key], (width - margin) / per_line - 0.15))
                    # Fixed positions spare Matplotlib from measuring every tick to place labels that are empty.
                    axes.xaxis.set_label_coords(0.5, 0)
                    axes.yaxis.set_label_coords(0, 0.5)
                    # Only the first panel of a line has labels on its left, so the layout need not measure the others.
                    axes.yaxis.set_in_layout(i // per_line not in begun)
                    found.append((axes, present[key], i // per_line not in begun))
                    begun.add(i // per_line)
        return figure, found


def add_legend(figure: Figure, entries: Sequence[tuple[str, Style]], **common: object) -> None:
    if len(entries) > _MAX_LEGEND:
        entries = [*entries[:_MAX_LEGEND], (f"and {len(entries) - _MAX_LEGEND} more, in the CSV", {"alpha": 0})]
    if not (names := [fit(name, min(4, figure.get_figwidth() - 0.6)) for name, _ in entries]):
        return
    widths = sorted((text_width(name) + 0.5 for name in names), reverse=True)
    n_columns = int(np.searchsorted(np.cumsum(widths), figure.get_figwidth()))
    handles = [Line2D([], [], **{"color": MUTED, **common, **style}) for _, style in entries]
    figure.legend(handles, names, loc="outside upper left", ncols=n_columns)
    figure.set_figheight(figure.get_figheight() + _LINE * ceil(len(names) / n_columns))


def add_note(figure: Figure, text: str) -> None:
    n_characters = int(len(text) * (figure.get_figwidth() - 0.3) / text_width(text))
    lines = textwrap.wrap(text, n_characters) if page.get().is_printed else [text]
    figure.supxlabel("\n".join([figure.get_supxlabel(), *lines]).strip(), x=0.008, ha="left", color=MUTED)
    figure.set_figheight(figure.get_figheight() + _LINE * len(lines))


def save(figure: Figure) -> tuple[bytes, bytes]:
    """Returns the figure as SVG and as PDF. It is laid out once, where `savefig` would do so for each format."""
    ConstrainedLayoutEngine(h_pad=0.055, w_pad=0.07).execute(figure)
    figure.set_layout_engine(None)
    svg, pdf = BytesIO(), BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return svg.getvalue(), pdf.getvalue()

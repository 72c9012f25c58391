"""What the charts with a numeric axis share."""

from collections.abc import Mapping

import numpy as np

from semlake.analysis.report.charts.style import MUTED, Style
from semlake.analysis.report.rows import Columns, Key, Rows
from semlake.analysis.report.wording import levels


def values(rows: Rows, column: str) -> np.ndarray:
    """Null becomes NaN, which Matplotlib leaves as a gap."""
    return np.array([row.get(column) for row in rows], dtype=float)


def limits(rows: Rows, *columns: str) -> tuple[float, float]:
    """A padded range that holds zero and every value of those columns that exist."""
    found = np.concatenate([[0], *(values(rows, column) for column in columns)])
    low, high = float(np.nanmin(found)), float(np.nanmax(found))
    pad = 0.05 * (high - low) or 0.05
    return low - pad, high + pad


def legend_entries(
    rows: Rows, columns: Columns, styles: Mapping[Key, Style], **common: object
) -> list[tuple[str, Style]]:
    named = {name: styles[key] for key, name in levels(rows, columns).items() if name}
    return [(name, {"color": MUTED, **common, **style}) for name, style in named.items()]

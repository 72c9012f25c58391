"""Colours, line styles and Matplotlib's settings."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib.style

from semlake.analysis.report.charts.page import page
from semlake.analysis.report.rows import Columns, Key, Rows
from semlake.analysis.report.wording import PARADIGMS, levels

INK, MUTED, RULE, WASH = "#1f2933", "#5f6b76", "#c5ccd3", "#eef1f4"
FONT_SIZE = 9

Palette = Mapping[str, str]
Style = dict[str, Any]
CENTRED: Style = {"ha": "center", "va": "center_baseline", "in_layout": False}
UNDEFINED: Style = CENTRED | {"color": MUTED, "style": "italic"}

# Okabe and Ito's colour-blind-safe set, then some of Paul Tol's muted one.
_REFERENCES = {
    "forced_choice": "#0072b2",
    "free_association": "#d55e00",
    "scored_choice": "#009e73",
    "consensus": "#3d4650",
    "fasttext": "#e69f00",
    "bert": "#cc79a7",
}
_IMPORTED = ("#56b4e9", "#882255", "#999933", "#332288")
_CLASSES = (
    *("#332288", "#e69f00", "#44aa99", "#aa4499", "#56b4e9"),
    *("#999933", "#882255", "#117733", "#cc6677", "#7a8590"),
)
_IN_PRINT = ("#1b1b3a", "#e69f00", "#0072b2", "#7a1e4c", "#d55e00", "#3cb3a0")
"""These differ in lightness, so they stay apart in grey."""
_MARKERS = "os^DvPX"
_DASHES = ("-", (0, (4, 2)), (0, (1, 1.5)), (0, (6, 2, 1, 2)), (0, (9, 2)), (0, (4, 1.5, 1, 1.5, 1, 1.5)))

_SETTINGS = {
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": FONT_SIZE,
    "text.color": INK,
    "text.parse_math": False,
    "pdf.fonttype": 42,  # TrueType, since publishers' checks refuse the default, Type 3
    "ps.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "semlake",
    "text.hinting": "none",
    **dict.fromkeys(("axes.titlesize", "figure.titlesize", "figure.labelsize"), FONT_SIZE),
    "axes.titlelocation": "left",
    "axes.titley": 1,
    "axes.facecolor": "none",
    "legend.frameon": False,
    "legend.borderpad": 0,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "axes.edgecolor": RULE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": WASH,
    "lines.linewidth": 1.5,
    "lines.markersize": 4.5,
    "lines.markeredgewidth": 0,
    **{f"{axis}tick.labelcolor": MUTED for axis in "xy"},
    **{f"{axis}tick.labelsize": FONT_SIZE - 1 for axis in "xy"},
    "xtick.color": RULE,
    "ytick.left": False,
    "ytick.major.size": 0,
}


@contextmanager
def house_style(needs_glyphs: bool = False) -> Iterator[None]:
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        # The page's figures hold text, which the browser draws with its own fonts.
        if not needs_glyphs:
            warnings.filterwarnings("ignore", message="Glyph .* missing from")
        yield


def study_palette(references: Iterable[str]) -> Palette:
    """Gives each reference and ridge feature set one colour, the same in every figure."""
    imported = sorted(set(references) - set(_REFERENCES))
    return {
        "baseline": "#7a8590",
        "full": "#332288",
        **{f"baseline+{paradigm}": _REFERENCES[paradigm] for paradigm in PARADIGMS},
        **dict(zip(imported, cycle(_IMPORTED))),
        **_REFERENCES,
    }


def colours(rows: Rows, columns: Columns, palette: Palette) -> dict[Key, Style]:
    """Gives each level a colour and a marker. The marker tells levels apart once the colours repeat."""
    if page.get().is_printed:
        styles = zip(levels(rows, columns), cycle(_IN_PRINT), cycle(_MARKERS))
        return {key: {"color": colour, "marker": marker} for key, colour, marker in styles}
    fixed = palette if columns in ("reference", "paradigm", "features") else {}
    return {
        key: {
            "color": fixed.get(key[0] if key else "", _CLASSES[i % len(_CLASSES)]),
            "marker": _MARKERS[i // len(_CLASSES) % len(_MARKERS)],
        }
        for i, key in enumerate(levels(rows, columns))
    }


def variants(rows: Rows, columns: Columns, attribute: str) -> dict[Key, Style]:
    """Gives each level a `linestyle` or a `marker`. One with no name, such as no condition, is plain."""
    choices: Any = {"linestyle": _DASHES, "marker": _MARKERS}[attribute]
    names = levels(rows, columns)
    named = dict(zip(dict.fromkeys(filter(None, names.values())), cycle(choices)))
    return {key: {attribute: named[name]} if name else {} for key, name in names.items()}


def legend_entries(rows: Rows, columns: Columns, styles: Mapping[Key, Style]) -> list[tuple[str, Style]]:
    return list({name: styles[key] for key, name in levels(rows, columns).items() if name}.items())

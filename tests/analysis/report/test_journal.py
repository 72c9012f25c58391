"""Figures for a journal: their width, fonts, labels and greys."""

import io
import itertools
import re

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.text import Text

from semlake import SemlakeError
from semlake.analysis.report.journal import journal_figure
from semlake.analysis.report.rows import Source

NAME = "rsa-by-layer"


@pytest.fixture
def source(tables):
    tables.associations({"a": 3, "b": 3})
    return Source(tables.sql, tables.study)


def texts(figure):
    return {each.get_text() for each in figure.findobj(Text) if each.get_visible()}


def test_the_pdf_has_the_width_and_truetype_fonts(source):
    journal_figure(source, NAME, None, None, 85).savefig(pdf := io.BytesIO(), format="pdf")
    assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf.getvalue())[1]) == pytest.approx(85 / 25.4 * 72)
    assert b"/FontFile2" in pdf.getvalue() and b"/Type3" not in pdf.getvalue()


def test_models_are_chosen_and_anything_is_renamed_for_this_figure_alone(source):
    labels = {"a": "Ours $x$", "forced_choice": "FC", "free association": "FA", "layer": "Layer"}
    shown = texts(journal_figure(source, NAME, ["a"], labels, 120))
    assert {"Ours $x$", "FC", "FA", "Layer"} <= shown and not {"a", "b", "forced choice"} & shown
    assert {"a", "b", "forced choice"} <= texts(journal_figure(source, NAME, None, None, 120))


def test_series_stay_apart_in_grey(source):
    series = journal_figure(source, NAME, ["a"], None, 85).legends[0].legend_handles[:-1]
    greys = [np.dot(to_rgb(each.get_color()), [0.299, 0.587, 0.114]) for each in series]
    assert len({each.get_marker() for each in series}) == len(series) > 2
    assert min(abs(one - other) for one, other in itertools.combinations(greys[:6], 2)) > 0.08


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("rsa-by-layers", None, None, 85), "Did you mean 'rsa-by-layer'"),
        ((NAME, ["c"], None, 85), "no model 'c'. It has: a, b"),
        (("rsa-by-depth", ["a"], None, 85), "does not show models one by one"),
        ((NAME, None, {"Layer": "x"}, 85), "Nothing in the figure is called 'Layer'.*'layer'"),
        ((NAME, None, None, 8.5), "from 60 to 300 mm"),
    ],
)
def test_what_does_not_fit_is_refused(source, arguments, message):
    with pytest.raises(SemlakeError, match=message):
        journal_figure(source, *arguments)

"""General charts. Each draws every row as its own mark, and leaves all averaging to SQL."""

from semlake.analysis.report.charts.canvas import Chart
from semlake.analysis.report.charts.dots import Dots
from semlake.analysis.report.charts.heatmap import Heatmap, Shades
from semlake.analysis.report.charts.interaction import Interaction
from semlake.analysis.report.charts.lines import PERMUTED, Lines
from semlake.analysis.report.charts.scatter import Scatter

__all__ = ["PERMUTED", "Chart", "Dots", "Heatmap", "Interaction", "Lines", "Scatter", "Shades"]

"""General charts. Each draws every row as its own mark, and leaves all averaging to SQL."""

from semlake.analysis.report.charts.dots import Dots
from semlake.analysis.report.charts.heatmap import Heatmap
from semlake.analysis.report.charts.lines import Lines
from semlake.analysis.report.charts.scatter import Scatter

Chart = Dots | Heatmap | Lines | Scatter

__all__ = ["Chart", "Dots", "Heatmap", "Lines", "Scatter"]

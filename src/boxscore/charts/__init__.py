"""Altair charts of the result tables. Each function has its table's name, and only draws."""

from boxscore.charts.bars import counts, error_impact, operating_points
from boxscore.charts.curves import mean_average_precision, miss_rate, pr_curve, sweep
from boxscore.charts.grids import average_precision, confusion, summary
from boxscore.charts.intervals import differences
from boxscore.charts.reliability import calibration
from boxscore.charts.scene import outcomes

__all__ = [
    "average_precision",
    "calibration",
    "confusion",
    "counts",
    "differences",
    "error_impact",
    "mean_average_precision",
    "miss_rate",
    "operating_points",
    "outcomes",
    "pr_curve",
    "summary",
    "sweep",
]

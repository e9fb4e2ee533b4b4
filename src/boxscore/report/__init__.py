"""Reports: one HTML file that opens offline."""

from boxscore.report.compared import write_comparison
from boxscore.report.single import write_report

__all__ = ["write_comparison", "write_report"]

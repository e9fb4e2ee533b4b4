"""Several models on the same references: their differences, how sure those are, and what changed."""

from boxscore.comparison.alignment import EachThreshold, Models
from boxscore.comparison.bootstrap import Bootstrap
from boxscore.comparison.changes import changes
from boxscore.comparison.differences import Deployed, differences, intervals

__all__ = ["Bootstrap", "Deployed", "EachThreshold", "Models", "changes", "differences", "intervals"]

"""Several models on the same references: their differences, how sure those are, and what changed."""

from boxscore.comparing.changes import Thresholds, changes
from boxscore.comparing.differences import differences, intervals
from boxscore.comparing.models import Models
from boxscore.comparing.resampling import Bootstrap

__all__ = ["Bootstrap", "Models", "Thresholds", "changes", "differences", "intervals"]

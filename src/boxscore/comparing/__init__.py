"""Several models on the same references: their differences, how sure those are, and what changed."""

from boxscore.comparing.changes import EachThreshold, changes
from boxscore.comparing.differences import differences, intervals
from boxscore.comparing.models import Models
from boxscore.comparing.resampling import Bootstrap

__all__ = ["Bootstrap", "EachThreshold", "Models", "changes", "differences", "intervals"]

"""Several models on the same references: their differences, how sure those are, and what changed."""

from boxscore.comparing.changes import changes
from boxscore.comparing.differences import Deployed, differences, intervals
from boxscore.comparing.models import EachThreshold, Models
from boxscore.comparing.resampling import Bootstrap

__all__ = ["Bootstrap", "Deployed", "EachThreshold", "Models", "changes", "differences", "intervals"]

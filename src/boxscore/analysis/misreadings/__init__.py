"""Tell a misread input from a bad model, by asking whether the boxes bear out another reading."""

from boxscore.analysis.misreadings.sample import ReferencesOf
from boxscore.analysis.misreadings.verdict import better_options

__all__ = ["ReferencesOf", "better_options"]

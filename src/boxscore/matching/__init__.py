"""Greedy matching per image and class."""

from boxscore.matching.matcher import Matcher
from boxscore.matching.scopes import Scope

__all__ = ["Matcher", "Scope"]

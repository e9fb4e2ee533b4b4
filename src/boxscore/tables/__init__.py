"""Check the tables once, at the entrance, and key them by image and class."""

from boxscore.tables.adapt import adapt
from boxscore.tables.build import build_dataset
from boxscore.tables.dataset import Dataset
from boxscore.tables.options import Options, Side

__all__ = ["Dataset", "Options", "Side", "adapt", "build_dataset"]

"""Readers: from a path or a table in memory to a `Source`."""

from boxscore.formats.dispatch import read_boxes
from boxscore.formats.lists import read_classes, read_hierarchy, read_images, read_table
from boxscore.formats.source import Source

__all__ = ["Source", "read_boxes", "read_classes", "read_hierarchy", "read_images", "read_table"]

"""The Pascal VOC devkit's result files: one a class."""

import re
from collections.abc import Sequence

import polars as pl

from boxscore.formats.fields import FILE_INDEX, lay_out, split_lines
from boxscore.formats.source import Source
from boxscore.formats.text import stems

_PREFIX = r"^(?:comp\d.*?_)?det_[^_]+_"
_COLUMNS = ("image", "score", "xmin", "ymin", "xmax", "ymax")


def are_voc_results(paths: Sequence[str], references: Source | None) -> bool:
    """Whether the files have the devkit's names, or else are named after the classes of VOC references."""
    names = stems(paths)
    if re.match(r"comp\d|det_(?:test|val|train|trainval)_", names[0]) and names.str.contains(_PREFIX).all():
        return True
    if references is None or references.images is None or references.format != "voc":
        return False
    is_class = names.is_in(references.boxes["label"].cast(pl.String).unique().implode())
    return is_class.any() and not names.is_in(references.images["image"].implode()).any()


def read_voc_results(paths: Sequence[str], origin: str) -> Source:
    table = lay_out(split_lines(paths), _COLUMNS)
    label = stems(paths).str.replace(_PREFIX, "").gather(table[FILE_INDEX])
    return Source(table.with_columns(label=label).drop(FILE_INDEX), origin, "voc-results", units="pixels")

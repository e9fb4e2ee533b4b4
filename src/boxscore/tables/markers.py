"""Rows that are no boxes: those that mark an image without any, and a spreadsheet's totals."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from boxscore.basics.arrays import Flags, Floats, flagged
from boxscore.formats.columns import SPELLINGS, find_column
from boxscore.formats.source import LINE, ROW, Role, Source

_TOTAL = r"(?i)^\s*(?:(?:grand|sub)[ -]?)?(?:totals?|sum):?\s*$"


def find_markers(source: Source, role: Role, box: Sequence[str], corners: Mapping[str, Floats]) -> Flags | None:
    """Flag the rows with nothing of a box, as a left join leaves them, or with a box of all 0 or all -1.

    A detection with a score above 0 is a detection, whatever its box. YOLO marks an empty image by an empty file.
    """
    if source.format == "yolo":
        return None
    table, origin = source.boxes, source.origin
    label, score, image = (find_column(table, SPELLINGS[name], origin) for name in ("label", "score", "image"))
    rows = np.flatnonzero(corners["x2"] <= 0)
    x1, y1, x2, y2 = (corners[name].take(rows) for name in ("x1", "y1", "x2", "y2"))
    rows = rows[(x1 == y1) & (x2 == y2) & (x2 <= x1) & ((x1 == 0) | (x1 == -1))]
    if len(rows) and role == "detections" and score:
        rows = rows[lacks_score(table[score].gather(rows))]

    def blank(*names: str | None) -> Flags:
        flags: Flags = np.logical_and.reduce([table[name].is_null().to_numpy() for name in names if name])
        return flags

    if source.format == "table" and any(table[name].has_nulls() for name in (box[0], label) if name):
        totals = is_total(table[image]).to_numpy() & (blank(*box) | blank(label or box[0])) if image else False
        rows = np.append(rows, np.flatnonzero(blank(*box, label, score) | totals))
    if source.file_format == "csv" and image and label and _ends_in_a_total(table[image], table[label]):
        rows = np.append(rows, len(table) - 1)
    return flagged(rows, len(table)) if len(rows) else None


def lacks_score(scores: pl.Series) -> Flags:
    """Only a detection without a score above 0 can be a marker."""
    return ~(scores.cast(pl.Float64, strict=False) > 0).fill_null(False).to_numpy()


def _ends_in_a_total(images: pl.Series, labels: pl.Series) -> bool:
    """A total may count the labels too. It then shares neither its image nor its label with any other row."""
    if len(images) < 2 or not is_total(images.tail(1)).all():
        return False
    return all(column.alias("").is_unique()[-1] for column in (images, labels))


def is_total(names: pl.Series) -> pl.Series:
    if names.dtype != pl.String:
        return pl.repeat(False, len(names), eager=True)
    return names.alias("").str.contains(_TOTAL).fill_null(False)


def marked_images(markers: Source, column: str) -> Source:
    """The markers that name an image in this column."""
    names = markers.boxes[column]
    return dataclasses.replace(markers, boxes=markers.boxes.filter(names.is_not_null() & ~is_total(names)))


def without_rows(source: Source, unwanted: Flags) -> Source:
    """The other rows, which remember their places in the input."""
    table = source.boxes.with_row_index(ROW)
    if LINE not in table.columns:
        table = table.with_columns((pl.col(ROW) + int(source.row_name is not None)).alias(LINE))
        source = dataclasses.replace(source, row_name=source.row_name or "row index")
    return dataclasses.replace(source, boxes=table.filter(~unwanted))

"""The checked tables that every later stage reads."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from boxscore.tables.reading import Reading

IMAGE_LABELS = pl.Schema({"image_index": pl.UInt32, "class_index": pl.UInt32, "status": pl.String})
HIERARCHY = pl.Schema({"class_index": pl.UInt32, "parent_index": pl.UInt32})


@dataclass(frozen=True, eq=False)
class Dataset:
    """Boxes point at their image and class by row number, as `image_index` and `class_index`.

    Each box has those two, `row` (its place in the input), `x1`, `y1`, `x2`, `y2` and `box_area`.
    """

    images: pl.DataFrame  # `image` and any metadata, in rising order of id.
    classes: pl.DataFrame  # `label`, `id` and any metadata, in rising order of id.
    references: pl.DataFrame  # Boxes with `area`, `crowd` and `ignore`.
    detections: pl.DataFrame  # Boxes with `score`.
    reference_columns: pl.DataFrame  # The user's other columns, row for row.
    detection_columns: pl.DataFrame
    image_labels: pl.DataFrame  # `IMAGE_LABELS`: classes known to be present, absent or incomplete.
    hierarchy: pl.DataFrame  # `HIERARCHY`.
    in_pixels: bool  # False when the boxes are shares of images whose sizes are unknown.
    reading: Reading | None = None  # None for a run that was saved without one.

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def without_boxes(self) -> Self:
        none = pl.Series(dtype=pl.UInt32)
        return self.with_references(none).with_detections(none)

    def of_images(self, kept: pl.Series) -> Self:
        """Keep the flagged images alone, with their boxes."""
        return self._keeping(kept, "image_index").replace(images=self.images.filter(kept))

    def of_classes(self, kept: pl.Series) -> Self:
        """Keep the flagged classes alone, with their boxes."""
        hierarchy = _renumbered(_renumbered(self.hierarchy, kept, "class_index"), kept, "parent_index")
        return self._keeping(kept, "class_index").replace(classes=self.classes.filter(kept), hierarchy=hierarchy)

    def _keeping(self, kept: pl.Series, index: str) -> Self:
        rows = [kept.gather(side[index]).arg_true() for side in (self.references, self.detections)]
        subset = self.with_references(rows[0]).with_detections(rows[1])
        tables = ("references", "detections", "image_labels")
        return subset.replace(**{name: _renumbered(getattr(subset, name), kept, index) for name in tables})

    def with_references(self, rows: pl.Series) -> Self:
        """Keep these rows of the references, in this order."""
        return self.replace(references=self.references[rows], reference_columns=_take(self.reference_columns, rows))

    def with_detections(self, rows: pl.Series) -> Self:
        """Keep these rows of the detections, in this order."""
        return self.replace(detections=self.detections[rows], detection_columns=_take(self.detection_columns, rows))


def _renumbered(table: pl.DataFrame, kept: pl.Series, index: str) -> pl.DataFrame:
    """The rows that point at a kept image or class, now pointing at its place among those."""
    table = table.filter(kept.gather(table[index]))
    return table.with_columns((kept.cum_sum().gather(table[index]) - 1).alias(index)).rechunk()


def _take(columns: pl.DataFrame, rows: pl.Series) -> pl.DataFrame:
    return columns[rows] if columns.width else columns

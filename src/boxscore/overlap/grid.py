"""Add a grid cell to the join key, so that the far-apart boxes of a crowded image never meet.

References are listed in each cell that they cover, and detections in each cell that their core covers.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from boxscore.basics.sorting import count_keys
from boxscore.overlap.reach import AXES, core, extent
from boxscore.protocols import Geometry

PAIRS_PER_BOX = 24  # Below this, joining all pairs is cheaper than listing boxes in cells.
_CELL_IN_BOXES = 2.5
_CELLS_PER_AXIS = 4096  # Farther cells wrap around, which adds a few pairs to test and loses none.


def most_pairs(references: pl.DataFrame, detections: pl.DataFrame, classes: int) -> int:
    """A quick upper bound on the pairs that a join by image and class alone gives."""
    keys = references["image_index"].to_numpy().astype(np.int64) * classes + references["class_index"].to_numpy()
    groups = count_keys(keys)
    images = groups.keys // classes
    detected = np.bincount(detections["image_index"].to_numpy(), minlength=images.max(initial=0) + 1)
    largest_group = np.zeros_like(detected)
    np.maximum.at(largest_group, images, groups.counts)
    return int(detected @ largest_group)


@dataclass(frozen=True)
class Grid:
    cells_per_unit: pl.DataFrame  # One row an image, one column an axis.
    trim: float
    geometry: Geometry

    @classmethod
    def fit(cls, references: pl.DataFrame, detections: pl.DataFrame, trim: float, geometry: Geometry) -> Self:
        """Size each image's cells by the root mean square side, which bounds the listings per box."""

        def squares(boxes: pl.DataFrame, edges: list[tuple[pl.Expr, pl.Expr]]) -> pl.LazyFrame:
            sides = ((high - low).pow(2).alias(axis) for axis, (low, high) in zip(AXES, edges, strict=True))
            return boxes.lazy().select("image_index", *sides)

        listed = [squares(references, [extent(axis, geometry) for axis in AXES])]
        if trim < 0.5:
            listed.append(squares(detections, [core(axis, trim, geometry) for axis in AXES]))
        means = pl.concat(listed).group_by("image_index").mean().collect()
        images = max(int(side["image_index"].to_numpy().max()) for side in (references, detections)) + 1
        sides = np.zeros((images, len(AXES)))
        sides[means["image_index"].to_numpy()] = np.sqrt(means.select(AXES).to_numpy())
        return cls(pl.DataFrame(1 / np.where(sides > 0, sides * _CELL_IN_BOXES, 1), AXES, orient="row"), trim, geometry)

    def references(self, boxes: pl.LazyFrame) -> pl.LazyFrame:
        return self._list(boxes, {axis: extent(axis, self.geometry) for axis in AXES})

    def detections(self, boxes: pl.LazyFrame) -> pl.LazyFrame:
        cores = {axis: core(axis, self.trim, self.geometry) for axis in AXES}
        if self.trim < 0.5:
            return self._list(boxes, cores)
        return boxes.with_columns(_key_with([self._cell(axis, centre) for axis, (centre, _) in cores.items()]))

    def first_meeting(self) -> list[pl.Expr]:
        """Of the cells in which two boxes meet, keep the top left one."""
        firsts = [pl.col(f"first_{axis}") | pl.col(f"first_{axis}_reference") for axis in AXES]
        return firsts if self.trim < 0.5 else []

    def _list(self, boxes: pl.LazyFrame, edges: dict[str, tuple[pl.Expr, pl.Expr]]) -> pl.LazyFrame:
        for axis, (low, high) in edges.items():
            cells = {f"start_{axis}": self._cell(axis, low), f"end_{axis}": self._cell(axis, high) + 1}
            boxes = boxes.with_columns(**cells)
        for axis in AXES:
            boxes = boxes.with_columns(pl.int_ranges(f"start_{axis}", f"end_{axis}").alias(axis)).explode(axis)
        firsts = {f"first_{axis}": pl.col(axis) == pl.col(f"start_{axis}") for axis in AXES}
        return boxes.with_columns(_key_with([pl.col(axis) for axis in AXES]), **firsts)

    def _cell(self, axis: str, position: pl.Expr) -> pl.Expr:
        scale = pl.lit(self.cells_per_unit[axis]).gather(pl.col("image_index"))
        return (position * scale).clip(-(2.0**50), 2.0**50).cast(pl.Int64)


def _key_with(cells: list[pl.Expr]) -> pl.Expr:
    key = pl.col("key")
    for cell in cells:
        key = key * _CELLS_PER_AXIS + (cell & (_CELLS_PER_AXIS - 1))
    return key

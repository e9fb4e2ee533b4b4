"""Join detections to the references of their image and class, and measure each pair's overlap.

Step 1 of docs/how-map-works.md does the same in a few plain lines.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import polars as pl

from boxscore.basics.arrays import Floats, divide
from boxscore.errors import TooManyPairsError
from boxscore.overlap.grid import PAIRS_PER_BOX, Grid, most_pairs
from boxscore.overlap.reach import AXES, reach_test
from boxscore.protocols import Geometry

ANY_OVERLAP = 1e-30
COLUMNS = ("image_index", "class_index", "x1", "y1", "x2", "y2", "box_area")  # The join reads these and `crowd`.
SPARE_TESTS, _TESTS_PER_BOX = 2_000_000_000, 100  # The pairs that the join may test. Each takes 2 to 20 ns.
_TINY = 1e-300  # Stands in for an empty union, so that two empty boxes have IoU 0.


def overlapping_pairs(
    references: pl.DataFrame,
    detections: pl.DataFrame,
    at_least: float,
    geometry: Geometry = "continuous",
    images: pl.Series | None = None,
) -> pl.LazyFrame:
    """Return a row for each pair of one image and class that overlaps by `at_least`, in no set order.

    The columns are `detection` and `reference`, which are row numbers, and `iou`. The join carries only
    enough to tell whether a pair can qualify; the few that can then fetch their boxes. `images` has the
    names for a refusal.
    """
    classes = max(int(side["class_index"].to_numpy().max(initial=0)) for side in (references, detections)) + 1
    key = pl.col("image_index").cast(pl.Int64) * classes + pl.col("class_index")
    trim = min(at_least, 0.5)
    left = detections.lazy().with_row_index("detection").with_columns(key=key)
    right = references.lazy().with_row_index("reference").with_columns(key=key)
    conditions: list[pl.Expr] = []
    boxes, bound = len(references) + len(detections), most_pairs(references, detections, classes)
    if at_least > 0:
        ours, theirs, can_reach = reach_test(trim, geometry)
        left, right, conditions = left.with_columns(ours), right.with_columns(theirs), [can_reach]
        if bound > PAIRS_PER_BOX * boxes:
            grid = Grid.fit(references, detections, trim, geometry)
            left, right = grid.detections(left), grid.references(right)
            conditions += grid.first_meeting()
    if bound > (most := SPARE_TESTS + _TESTS_PER_BOX * boxes):
        _refuse_more_tests_than(most, left, right, images)
    joined = left.join(right, on="key", suffix="_reference", build_side="force_right")
    near = joined.filter(pl.all_horizontal(conditions)) if conditions else joined
    measured = _measure(near.select("detection", "reference"), references, detections, geometry)
    return measured.filter(pl.col("iou") >= least_overlap([at_least], geometry)[0])


def least_overlap(limits: Sequence[float], geometry: Geometry) -> Floats:
    """The lowest IoU that reaches each limit. As in COCO, a limit of 1 allows for rounding."""
    return np.minimum(limits, 1 - 1e-10).astype(np.float32 if geometry == "float32" else np.float64).astype(float)


def _refuse_more_tests_than(most: int, left: pl.LazyFrame, right: pl.LazyFrame, images: pl.Series | None) -> None:
    """Count the join's pairs without making them."""
    ours, theirs = (side.group_by("key", "image_index").len() for side in (left, right))
    tests = (pl.col("len").cast(pl.Float64) * pl.col("len_right")).sum().alias("tests")
    by_image = ours.join(theirs, on="key").group_by("image_index").agg(tests).sort("tests").collect()
    if by_image["tests"].sum() > most:
        where = "" if images is None else f", many of them in image {images[by_image['image_index'][-1]]!r}"
        raise TooManyPairsError(
            f"More than {most:,} pairs of boxes would have to be measured{where}. Remove the repeated boxes and any "
            "that is far larger than its picture, or leave that image out."
        )


def _measure(
    pairs: pl.LazyFrame, references: pl.DataFrame, detections: pl.DataFrame, geometry: Geometry
) -> pl.LazyFrame:
    """Add `iou` to pairs of row numbers. For a crowd, it is the share of the detection inside it.

    The order of operations is the official tools', so an IoU exactly on a limit falls on the same side.
    """
    dtype = pl.Float32 if geometry == "float32" else pl.Float64
    box = ["x1", "y1", "x2", "y2", *(["box_area"] if geometry == "continuous" else [])]
    fetched = {
        f"{side}.{name}": pl.lit(table[name]).gather(pl.col(side)).cast(dtype)
        for side, table in (("detection", detections), ("reference", references))
        for name in box
    }
    if has_crowds := references["crowd"].any():
        fetched["crowd"] = pl.lit(references["crowd"]).gather(pl.col("reference"))
    shared, iou = _overlap(geometry, has_crowds)
    return pairs.with_columns(**fetched).with_columns(shared=shared).with_columns(iou=iou).drop("shared", *fetched)


@cache
def _overlap(geometry: Geometry, has_crowds: bool) -> tuple[pl.Expr, pl.Expr]:
    """The area that a pair's boxes share, and their IoU from a column `shared` that holds it."""

    def area(side: str) -> pl.Expr:
        if geometry == "continuous":
            return pl.col(f"{side}.box_area")
        width, height = (length(pl.col(f"{side}.{axis}1"), pl.col(f"{side}.{axis}2")) for axis in AXES)
        return width * height

    def length(low: pl.Expr, high: pl.Expr) -> pl.Expr:
        return high - low + 1 if geometry == "inclusive" else high - low

    width, height = (
        length(
            pl.max_horizontal(f"detection.{axis}1", f"reference.{axis}1"),
            pl.min_horizontal(f"detection.{axis}2", f"reference.{axis}2"),
        ).clip(0)
        for axis in AXES
    )
    shared = pl.col("shared")
    union = area("detection") + area("reference") - shared
    if has_crowds:
        union = pl.when("crowd").then(area("detection")).otherwise(union)
    iou = divide(shared, union + 1e-7 if geometry == "float32" else union.clip(_TINY))
    return width * height, iou.cast(pl.Float64)

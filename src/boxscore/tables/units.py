"""Bring both sides to one unit: pixels where the image sizes allow it, or else shares of the image."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from boxscore.basics.arrays import Floats, Integers
from boxscore.errors import InputError
from boxscore.formats.source import CORNERS
from boxscore.tables.boxes import Boxes
from boxscore.tables.ids import UNKNOWN, pick
from boxscore.tables.options import Options

Values = dict[str, NDArray[Any]]
SIZES = ("width", "height")
_FARTHEST_SHARE = 2.0  # Boxes may hang over the edge of the image, but not by this much.


class Conversion(NamedTuple):
    """How one side's coordinates become those of the evaluation."""

    is_normalised: bool
    is_scaled: bool  # Normalised boxes stay so where the sizes of their images are unknown.
    origin: int = 0  # Taken off every corner.

    def applied(self, values: Values, images: pl.DataFrame, index: Integers) -> Values:
        values = _in_pixels(values, images, index) if self.is_scaled else values
        return values | {name: values[name] - self.origin for name in CORNERS} if self.origin else values


def conversions(
    sides: Sequence[Boxes], images: pl.DataFrame, image_indices: Sequence[Integers], options: Options
) -> tuple[list[Conversion], bool]:
    """Return each side's conversion, and whether both are in pixels then."""
    given = [options.references.units, options.detections.units]
    stated = [units or side.source.units for side, units in zip(sides, given, strict=True)]
    filled = [len(index) > 0 for index in image_indices]
    for side, units, is_given, name in zip(sides, stated, given, ("reference", "detection"), strict=True):
        if units == "normalised":
            _refuse_far_outside(side, name, bool(is_given))
    normalised = [units == "normalised" for units in stated]
    # A table does not state its units. It is taken as normalised only if nothing at all is in pixels.
    if all(
        not has_rows or units == "normalised" or (units is None and looks_normalised(side.values))
        for side, units, has_rows in zip(sides, stated, filled, strict=True)
    ):
        normalised = filled

    for place, (side, index) in enumerate(zip(sides, image_indices, strict=True)):
        if normalised[place]:
            width, height = image_sizes(images, index)
            if len(unsized := np.flatnonzero(np.isnan(width * height) & (index != UNKNOWN))):
                if normalised[1 - place] or not filled[1 - place]:
                    return [Conversion(is_normalised, False) for is_normalised in normalised], False
                raise InputError(
                    f"{side.source.place(int(unsized[0]))}: this box is normalised and the other side is in "
                    f"pixels, so the size of image {images['image'][int(index[unsized[0]])]!r} is needed. Give "
                    "images= (--images): a table with width and height, or the folder of pictures."
                )
    origin = _origin(*sides) if options.detection_origin is None else options.detection_origin
    return [Conversion(normalised[0], normalised[0]), Conversion(normalised[1], normalised[1], origin)], True


def _refuse_far_outside(side: Boxes, name: str, is_given: bool) -> None:
    """One such box is a fault in a normalised format. In a table, or with units given, most must be so."""
    is_far = _farthest(side.values) > _FARTHEST_SHARE
    if np.count_nonzero(is_far) <= (len(is_far) / 2 if is_given or side.source.format == "table" else 0):
        return
    advice = ""
    if side.source.format == "yolo" and is_far.mean() > 0.5:
        advice = f" If these lines are not YOLO's, list their fields with {name}_columns (--{name}-columns)."
    raise InputError(
        f"{side.source.place(int(is_far.argmax()))}: the box lies far outside 0 to 1, where normalised coordinates "
        f"belong.{advice}"
    )


def may_differ_in_origin(references: Boxes, detections: Boxes) -> bool:
    """VOC's result files count pixels from 1, as its XML does. Other references count from 0."""
    return detections.source.format == "voc-results" and references.source.format != "voc"


def _origin(references: Boxes, detections: Boxes) -> int:
    """Results count from 1, unless one begins below 1, or the references begin at 1 and so count that way too."""
    if not may_differ_in_origin(references, detections):
        return 0
    true, found = (
        [side.values[name].min(initial=np.inf) for name in ("x1", "y1")] for side in (references, detections)
    )
    return int(min(found) >= 1 and true != [1, 1])


def refuse_other_sizes(
    first: pl.DataFrame, first_origin: str, second: pl.DataFrame, second_origin: str, rows: Integers
) -> None:
    """Two lists of images must agree on the sizes that both state. `rows` finds the first's in the second."""
    if not set(SIZES) <= set(first.columns) & set(second.columns):
        return
    ours, theirs = np.array(image_sizes(first, np.arange(len(first)))), np.array(image_sizes(second, rows))
    if len(differing := np.flatnonzero((abs(ours - theirs) > 1).any(axis=0))):
        sizes = ["{:g} by {:g}".format(*each[:, differing[0]]) for each in (ours, theirs)]
        raise InputError(
            f"The size of image {first['image'][int(differing[0])]!r} is {sizes[0]} in {first_origin}, and {sizes[1]} "
            f"in {second_origin}. Sizes differ for {len(differing):,} images. Correct the sizes or, if the "
            "detections were made on resized copies, scale their boxes back too."
        )


def looks_normalised(boxes: Mapping[str, NDArray[Any]]) -> bool:
    """Whether every box fits in about one unit, and not all are whole numbers."""
    if any(boxes["x2"][:1] > _FARTHEST_SHARE) or _farthest(boxes).max(initial=0) > _FARTHEST_SHARE:
        return False
    return any((boxes[name] % 1).any() for name in CORNERS)


def telling_rows(boxes: Values) -> tuple[Integers, bool]:
    """A few rows that lead `conversions` to the same answer as all do, and whether one is too far for a share."""
    if not len(farthest := _farthest(boxes)):
        return np.arange(0), False
    rows = [farthest.argmax(), boxes["x1"].argmin(), boxes["y1"].argmin()]
    is_far = bool(farthest[rows[0]] > _FARTHEST_SHARE)
    return np.array(rows if is_far else [*rows, *((boxes[name] % 1).argmax() for name in CORNERS)]), is_far


def image_sizes(images: pl.DataFrame, index: Integers) -> list[Floats]:
    """The width and the height of each box's image: NaN where unknown."""
    sizes = [images.get_column(name, default=pl.Series([], dtype=pl.Float64)) for name in SIZES]
    numbers = [pick(size.cast(pl.Float64, strict=False), index).to_numpy() for size in sizes]
    return [np.where((number > 0) & np.isfinite(number), number, np.nan) for number in numbers]


def _farthest(boxes: Mapping[str, NDArray[Any]]) -> Floats:
    farthest: Floats = np.maximum(boxes["x2"], boxes["y2"])
    return farthest


def _in_pixels(values: Values, images: pl.DataFrame, index: Integers) -> Values:
    width, height = image_sizes(images, index)
    scaled = values | {name: values[name] * (width if name[0] == "x" else height) for name in CORNERS}
    scaled["box_area"] = values["box_area"] * width * height
    if "area" in values:  # A stated area beyond the whole image is in pixels already.
        scaled["area"] = np.where(values["area"] > _FARTHEST_SHARE, values["area"], values["area"] * width * height)
    return scaled

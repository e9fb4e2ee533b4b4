"""Bring both sides to one unit: pixels where the image sizes allow it, or else shares of the image."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from boxscore.arrays import Floats, Integers
from boxscore.errors import InputError
from boxscore.tables.boxes import Boxes
from boxscore.tables.ids import UNKNOWN, pick
from boxscore.tables.options import Options

Values = dict[str, NDArray[Any]]
_CORNERS = ("x1", "y1", "x2", "y2")
_FARTHEST_SHARE = 2.0  # Boxes may hang over the edge of the image, but not by this much.


def sides_to_scale(
    sides: Sequence[Boxes], images: pl.DataFrame, image_indices: Sequence[Integers], options: Options
) -> tuple[list[bool], bool]:
    """Return whether each side is to be scaled by its images' sizes, and whether both are in pixels then."""
    stated = [
        own.units or side.source.units
        for side, own in zip(sides, (options.references, options.detections), strict=True)
    ]
    filled = [len(index) > 0 for index in image_indices]
    for side, units, name in zip(sides, stated, ("reference", "detection"), strict=True):
        if units == "normalised" and len(far := np.flatnonzero(_farthest(side.values) > _FARTHEST_SHARE)):
            raise InputError(
                f"{side.source.place(int(far[0]))}: the box lies far outside 0 to 1, where normalised "
                f"coordinates belong. If these are pixels, set {name}_units='pixels' (--{name}-units pixels)."
            )
    normalised = [units == "normalised" for units in stated]
    # A table does not state its units. It is taken as normalised only if nothing at all is in pixels.
    if all(
        not has_rows or units == "normalised" or (units is None and looks_normalised(side.values))
        for side, units, has_rows in zip(sides, stated, filled, strict=True)
    ):
        normalised = filled
    if not any(shares and has_rows for shares, has_rows in zip(normalised, filled, strict=True)):
        return [False, False], True

    for place, (side, index) in enumerate(zip(sides, image_indices, strict=True)):
        if normalised[place]:
            width, height = image_sizes(images, index)
            if len(unsized := np.flatnonzero(np.isnan(width * height) & (index != UNKNOWN))):
                if normalised[1 - place] or not filled[1 - place]:
                    return [False, False], False
                raise InputError(
                    f"{side.source.place(int(unsized[0]))}: this box is normalised and the other side is in "
                    f"pixels, so the size of image {images['image'][int(index[unsized[0]])]!r} is needed. Give "
                    "images= (--images): a table with width and height, or the folder of pictures."
                )
    return normalised, True


def looks_normalised(boxes: Mapping[str, NDArray[Any]]) -> bool:
    """Whether every box fits in about one unit, and not all are whole numbers."""
    if any(boxes["x2"][:1] > _FARTHEST_SHARE) or _farthest(boxes).max(initial=0) > 1.25:
        return False
    return any((boxes[name] % 1).any() for name in _CORNERS)


def telling_rows(boxes: Values) -> tuple[Integers, bool]:
    """A few rows that lead `sides_to_scale` to the same answer as all do, and whether one is too far for a share."""
    if not len(farthest := _farthest(boxes)):
        return np.arange(0), False
    if farthest[row := farthest.argmax()] > _FARTHEST_SHARE:
        return np.array([row]), True
    return np.unique([row, *((boxes[name] % 1).argmax() for name in _CORNERS)]), False


def image_sizes(images: pl.DataFrame, index: Integers) -> list[Floats]:
    """The width and the height of each box's image: NaN where unknown."""
    sizes = [images.get_column(name, default=pl.Series([], dtype=pl.Float64)) for name in ("width", "height")]
    numbers = [pick(size.cast(pl.Float64, strict=False), index).to_numpy() for size in sizes]
    return [np.where((number > 0) & np.isfinite(number), number, np.nan) for number in numbers]


def _farthest(boxes: Mapping[str, NDArray[Any]]) -> Floats:
    farthest: Floats = np.maximum(boxes["x2"], boxes["y2"])
    return farthest


def in_pixels(values: Values, images: pl.DataFrame, index: Integers) -> Values:
    width, height = image_sizes(images, index)
    scaled = values | {name: values[name] * (width if name[0] == "x" else height) for name in _CORNERS}
    scaled["box_area"] = values["box_area"] * width * height
    if "area" in values:  # A stated area beyond the whole image is in pixels already.
        scaled["area"] = np.where(values["area"] > _FARTHEST_SHARE, values["area"], values["area"] * width * height)
    return scaled

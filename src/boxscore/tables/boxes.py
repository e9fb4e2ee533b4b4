"""Check one side's boxes, and write them all one way: as corners and an area."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, get_args

import numpy as np
import polars as pl
from numpy.typing import NDArray

from boxscore.arrays import Floats, together
from boxscore.errors import InputError, listing
from boxscore.formats.columns import FRAMES, IMAGE_IDS, SPELLINGS, VIDEOS, find_box, find_column, require_column
from boxscore.formats.source import FILE, LINE, ROW, BoxFormat, Role, Source
from boxscore.tables.ids import Coded
from boxscore.tables.values import Inspection

GEOMETRY = ("x1", "y1", "x2", "y2", "box_area")
_LARGEST_COORDINATE = 1e18
_ROWS_IN_CACHE = 16_384


@dataclass(frozen=True, eq=False)
class Boxes:
    """One side after its checks. Each part has the source's rows, in its order."""

    source: Source
    image_column: str
    images: Coded
    labels: Coded
    values: dict[str, NDArray[Any]]  # `GEOMETRY`; then score, or area, crowd and ignore.
    user_columns: pl.DataFrame
    box_format: BoxFormat
    from_list: bool  # The box was one list column, whose name does not give its format.


class Geometry(NamedTuple):
    values: dict[str, NDArray[Any]]  # `GEOMETRY`.
    columns: tuple[str, ...]
    box_format: BoxFormat
    from_list: bool


def check_boxes(source: Source, role: Role, list_format: BoxFormat | None, forced_format: BoxFormat | None) -> Boxes:
    """Check a source, reporting every broken rule together."""
    table, origin, inspection = source.boxes, source.origin, Inspection(source)
    used = [require_column(table, meaning, origin) for meaning in ("image", "label")]
    ids = [inspection.ids(used[0], "image"), inspection.ids(used[1], "label")]
    _refuse_split_key(source, used[0])
    values: dict[str, NDArray[Any]] = {}
    if role == "detections":
        used.append(name := require_column(table, "score", origin))
        values["score"] = inspection.scores(name)
    geometry = check_geometry(inspection, list_format, forced_format)
    if role == "references":
        values |= reference_fields(inspection, geometry.values["box_area"])
    inspection.close()
    images, labels = together(len(table), *(partial(Coded.of, column) for column in ids))
    others = pl.DataFrame(
        [column for column in table if column.name not in (*used, *geometry.columns, FILE, LINE, ROW)]
    )
    return Boxes(
        source, used[0], images, labels, geometry.values | values, others, geometry.box_format, geometry.from_list
    )


def _refuse_split_key(source: Source, image: str) -> None:
    """A frame number names an image only within its video, and a video's file only with a frame number."""
    table, origin = source.boxes, source.origin
    if not (frame := find_column(table, FRAMES, origin)) or image == find_column(table, IMAGE_IDS, origin):
        return
    other = find_column(table, VIDEOS, origin) if frame == image else frame
    if other and table.select(image, other).n_unique() > table[image].n_unique():
        raise InputError(
            f"{origin}: {image!r} and {other!r} name an image only together. Join them in an 'image' column."
        )


def check_geometry(inspection: Inspection, list_format: BoxFormat | None, forced_format: BoxFormat | None) -> Geometry:
    """`list_format` says how a list column is written; `forced_format` overrides what the source says too."""
    source = inspection.source
    box, spelled_format = find_box(source.boxes, source.origin)
    if (box_format := forced_format or spelled_format or list_format or source.box_format) is None:
        raise InputError(
            f"{source.origin}: the column {box[0]!r} does not say how its four numbers are written. "
            f"Set box_format (--box-format) to one of {listing(get_args(BoxFormat))}."
        )
    return Geometry(_geometry(inspection, box, box_format), box, box_format, spelled_format is None)


def _geometry(inspection: Inspection, box: tuple[str, ...], box_format: BoxFormat) -> dict[str, Floats]:
    parts = [inspection.floats(name) for name in box] if len(box) == 4 else [inspection.four_numbers(box[0])]
    geometry = np.empty((len(GEOMETRY), len(parts[0])))
    finite, negative = np.empty((2, len(parts[0])), dtype=bool)

    @np.errstate(invalid="ignore", over="ignore")
    def fill(rows: slice) -> None:
        numbers = np.array([part[rows].to_numpy().T for part in parts], order="C").reshape(4, -1)
        geometry[:2, rows], geometry[2:4, rows], size = corners(numbers[:2], numbers[2:], box_format)
        # From the stated sides: rebuilt from corners, the last bits would differ from COCO's.
        np.multiply(size[0], size[1], out=geometry[4, rows])
        negative[rows] = (size < 0).any(axis=0)
        finite[rows] = (np.abs(numbers, out=numbers) < _LARGEST_COORDINATE).all(axis=0)

    starts = range(0, len(finite), _ROWS_IN_CACHE)
    together(len(finite), *(partial(fill, slice(start, start + _ROWS_IN_CACHE)) for start in starts))
    inspection.forbid(~finite, "the box is not four finite numbers", *box)
    inverted = " (inverted corners, or sizes where corners belong)" if box_format == "xyxy" else ""
    inspection.forbid(negative & finite, f"the box has a negative width or height{inverted}", *box)
    return dict(zip(GEOMETRY, geometry, strict=True))


def corners(first: Floats, second: Floats, box_format: BoxFormat) -> tuple[Floats, Floats, Floats]:
    """From a box's first and second pair of numbers to its top left, bottom right and size."""
    if box_format == "xyxy":
        return first, second, second - first
    top_left = first - second / 2 if box_format == "cxcywh" else first
    return top_left, top_left + second, second


def reference_fields(inspection: Inspection, box_area: Floats) -> dict[str, NDArray[Any]]:
    table, origin = inspection.source.boxes, inspection.source.origin
    area = box_area
    if name := find_column(table, SPELLINGS["area"], origin):
        stated = inspection.optional_numbers(name, "the area is not a number")
        inspection.forbid((stated < 0) | np.isinf(stated), "the area is negative or infinite", name)
        area = np.where(np.isnan(stated), box_area, stated)
    flags = dict.fromkeys(("crowd", "ignore", "difficult"), np.zeros(len(area), dtype=bool))
    for meaning in flags:
        if name := find_column(table, SPELLINGS[meaning], origin):
            flags[meaning] = inspection.flags(name)
    return {"area": area, "crowd": flags["crowd"], "ignore": flags["ignore"] | flags["difficult"]}

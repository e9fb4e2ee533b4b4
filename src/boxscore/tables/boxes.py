"""Check one side's boxes, and write them all one way: as corners and an area."""

import dataclasses
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, get_args

import numpy as np
import polars as pl
from numpy.typing import NDArray

from boxscore.basics.arrays import Flags, Floats, Integers, table_of, together
from boxscore.errors import InputError, listing
from boxscore.formats.columns import SPELLINGS, find_box, find_column, require_column
from boxscore.formats.rotation import refuse_rotated
from boxscore.formats.source import FILE, LINE, ROW, BoxFormat, Role, Source
from boxscore.tables.keys import Keys, class_columns, image_columns, image_values
from boxscore.tables.markers import find_markers, marked_images, without_rows
from boxscore.tables.options import Options
from boxscore.tables.values import Inspection

ALL_CLASSES = "object"
GEOMETRY = ("x1", "y1", "x2", "y2", "box_area")
_LARGEST_COORDINATE = 1e18
_ROWS_IN_CACHE = 16_384


@dataclass(frozen=True, eq=False)
class Boxes:
    """One side after its checks. Each part has a row for each box, in the source's order."""

    source: Source  # Without the rows that only mark an empty image.
    images: Keys  # Its distinct rows include those empty images.
    labels: Keys
    values: dict[str, NDArray[Any]]  # `GEOMETRY`; then score, or area, crowd and ignore.
    user_columns: pl.DataFrame
    box_format: BoxFormat
    from_list: bool  # The box was one list column, whose name does not give its format.
    has_markers: bool

    def of_images_with_boxes(self, by_image_key: Integers) -> Integers:
        """Given a value for each distinct image, leave out those of the empty images. The others may repeat."""
        return self.images.spread(by_image_key) if self.has_markers else by_image_key


class Geometry(NamedTuple):
    values: dict[str, NDArray[Any]]  # `GEOMETRY`.
    columns: tuple[str, ...]
    box_format: BoxFormat
    from_list: bool


def is_tidy(schema: pl.Schema) -> bool:
    """Whether a table is laid out as an evaluation hands its boxes out."""
    return schema.get("box_area") == pl.Float64 and all(name in schema for name in ("image", "label", *GEOMETRY))


def check_boxes(source: Source, role: Role, options: Options) -> Boxes:
    """Check a source, reporting every broken rule together."""
    of_image = image_columns(source, role, options.image_columns)
    of_class = class_columns(source, options.class_agnostic)
    score = [require_column(source.boxes, "score", source.origin)] if role == "detections" else []
    as_written = options.as_pycocotools and (source.format == "coco" or is_tidy(source.boxes.schema))
    inspection, geometry, markers = check_real_boxes(
        source, role, options.lists.box_format, options.of(role).box_format, as_written=as_written
    )
    source, values = inspection.source, geometry.values
    table = source.boxes
    geometry_faults, inspection.faults = inspection.faults, []  # They are reported after those of ids and scores.

    images = image_values(inspection, of_image)
    if markers is not None and role == "references":
        empty = image_values(Inspection(marked_images(markers, next(iter(of_image.values())))), of_image)
        images = {meaning: pl.concat([column, empty[meaning]]) for meaning, column in images.items()}
    labels = {meaning: table[name] for meaning, name in of_class.items()}
    labels["label"] = (
        inspection.ids(of_class["label"], "label") if of_class else pl.repeat(ALL_CLASSES, len(table), eager=True)
    )
    if score:
        values["score"] = inspection.scores(score[0])
    inspection.faults += geometry_faults
    if role == "references":
        values |= reference_fields(inspection, values["box_area"], as_written=as_written)
    inspection.close()

    image_keys, label_keys = together(
        len(table), partial(Keys.of, of_image, images), partial(Keys.of, of_class, labels)
    )
    image_keys = dataclasses.replace(image_keys, coded=image_keys.coded.head(len(table)))
    used: tuple[str | None, ...] = (
        *(of_image.values() if "image" not in of_image else [of_image["image"]]),
        of_class.get("label"),
        *score,
    )
    if is_tidy(table.schema):
        used += ("box_area", *(options.continues.added_columns.get(role, ()) if options.continues else ()))
    others = table_of([each for each in table if each.name not in (*used, *geometry.columns, FILE, LINE, ROW)])
    return Boxes(
        source, image_keys, label_keys, values, others, geometry.box_format, geometry.from_list, markers is not None
    )


def check_real_boxes(
    source: Source,
    role: Role,
    list_format: BoxFormat | None,
    forced_format: BoxFormat | None,
    *,
    as_written: bool = False,
) -> tuple[Inspection, Geometry, Source | None]:
    """Check the geometry of the rows that are boxes, and return any rows that only mark an empty image too."""
    geometry = check_geometry(inspection := Inspection(source), list_format, forced_format)
    if as_written or (is_marker := find_markers(source, role, geometry.columns, geometry.values)) is None:
        return inspection, geometry, None
    inspection = Inspection(without_rows(source, is_marker))
    return inspection, check_geometry(inspection, list_format, forced_format), without_rows(source, ~is_marker)


def check_geometry(inspection: Inspection, list_format: BoxFormat | None, forced_format: BoxFormat | None) -> Geometry:
    """`list_format` says how a list column is written; `forced_format` overrides what the source says too."""
    source = inspection.source
    refuse_rotated(source)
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
    if is_tidy(inspection.source.boxes.schema):  # The last bits of an area count, for as long as its corners stand.
        stated = inspection.source.boxes["box_area"].to_numpy()
        np.copyto(geometry[4], stated, where=np.isclose(geometry[4], stated, rtol=1e-6, atol=0))
    inspection.forbid(~finite, "the box is not four finite numbers below 1e18", *box)
    inverted = " (inverted corners, or sizes where corners belong)" if box_format in ("xyxy", "yxyx") else ""
    inspection.forbid(negative & finite, f"the box has a negative width or height{inverted}", *box)
    return dict(zip(GEOMETRY, geometry, strict=True))


def corners(first: Floats, second: Floats, box_format: BoxFormat) -> tuple[Floats, Floats, Floats]:
    """From a box's first and second pair of numbers to its top left, bottom right and size."""
    if box_format in ("yxyx", "yxhw"):
        first, second = first[::-1], second[::-1]
    if box_format in ("xyxy", "yxyx"):
        return first, second, second - first
    top_left = first - second / 2 if box_format == "cxcywh" else first
    return top_left, top_left + second, second


def is_placeholder(area: Floats) -> Flags:
    flags: Flags = (area == 0) | (area == 1)
    return flags


def reference_fields(inspection: Inspection, box_area: Floats, *, as_written: bool = False) -> dict[str, NDArray[Any]]:
    """An area of 0 or 1 is a placeholder, and a flag may say "unknown", unless they are to be taken as written."""
    table, origin = inspection.source.boxes, inspection.source.origin
    area = box_area
    if name := find_column(table, SPELLINGS["area"], origin):
        stated = inspection.optional_numbers(name, "the area is not a number")
        inspection.forbid((stated < 0) | np.isinf(stated), "the area is negative or infinite", name)
        is_missing = np.isnan(stated) if as_written else np.isnan(stated) | is_placeholder(stated)
        if is_tidy(table.schema):  # An area that was only the box's follows the box, if that has been changed.
            is_missing |= stated == table["box_area"].to_numpy()
        area = np.where(is_missing, box_area, stated)
    flags = dict.fromkeys(("crowd", "ignore", "difficult"), np.zeros(len(area), dtype=bool))
    for meaning in list(flags)[:2] if is_tidy(table.schema) else flags:  # There, `ignore` has `difficult` in it.
        if name := find_column(table, SPELLINGS[meaning], origin):
            flags[meaning] = inspection.flags(name, allow_unknown=not as_written)
    return {"area": area, "crowd": flags["crowd"], "ignore": flags["ignore"] | flags["difficult"]}

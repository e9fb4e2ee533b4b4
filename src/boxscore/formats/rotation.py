"""Refuse rotated boxes in any format. Read as upright ones, two thin bars that cross would match perfectly."""

import re

import polars as pl

from boxscore.errors import InputError
from boxscore.formats.columns import plain
from boxscore.formats.files import POLYGONS, POSES
from boxscore.formats.source import Source

ROTATED = "the box is rotated, and only upright boxes are evaluated"
ANGLES = ("rotation", "angle", "theta")
ROTATED_BOXES = ("obb", "rbox", "rbbox", "rotated_box", "rotated_bbox")  # A centre, a size and an angle.
_ANGLE = re.compile(
    "(?:b?box|obb|rot|rotation|rotate)?(?:angle|rotation|theta|rot)s?(?:in)?(?:deg|degrees?|rad|radians?)?"
)


def is_angle(name: str) -> bool:
    return bool(_ANGLE.fullmatch(plain(name)))


def refuse_rotated(source: Source) -> None:
    if source.may_be_rotated:
        side = "detection" if "score" in source.boxes else "reference"
        poses = "" if source.boxes_if_poses is None else f" If they are keypoints, set {side}_format={POSES!r}."
        raise InputError(
            f"{source.origin}: its lines have four corners, as YOLO-OBB writes rotated boxes, and only upright boxes "
            f"are evaluated. Only if they are outlines whose enclosing boxes are meant, name the format {POLYGONS}."
            f"{poses}"
        )
    columns = {plain(column.name): column for column in source.boxes}
    if "attributes" in columns and columns["attributes"].dtype == pl.Struct:
        columns |= {plain(field.name): field for field in columns["attributes"].struct.unnest()}
    for name, column in columns.items():
        if is_angle(name) and not column.dtype.is_nested() and column.dtype != pl.Object:
            turned = column.cast(pl.String).str.strip_chars("° ").cast(pl.Float64, strict=False).fill_nan(0) % 180 != 0
        elif name in map(plain, ROTATED_BOXES) or (name == "x4" and "y4" in columns):
            turned = column.is_not_null()
        else:
            continue
        if len(rows := turned.arg_true()):
            value = column.slice(rows[0], 1).to_list()[0]
            raise InputError(
                f"{source.place(rows[0])}: {ROTATED}. Its {column.name!r} is {value!r}; if that is not about the box, "
                "give it another name."
            )

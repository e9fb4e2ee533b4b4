"""YOLO's label and prediction files: one an image, with normalised boxes or polygons."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from boxscore.basics.arrays import Flags, Floats, expand
from boxscore.formats.fields import FILE_INDEX, refuse_lines, split_lines
from boxscore.formats.files import POSES
from boxscore.formats.source import FILE, LINE, Role, Source

_BOX = ("cx", "cy", "w", "h")
_OTHER_LAYOUT = "For another layout, list the fields with {0}_columns (--{0}-columns). The line is"


@np.errstate(invalid="ignore", over="ignore")
def read_yolo(
    paths: Sequence[str], images: pl.Series, origin: str, role: Role, classes: pl.DataFrame | None, kind: str
) -> Source:
    """`images` names each file's image. `kind` is the format's name, which may say what a long line holds."""
    lines, side = split_lines(paths), role[:-1]
    counts = lines["fields"].list.len().to_numpy().astype(np.int64)
    fields = lines["fields"].explode()
    numbers = fields.cast(pl.Float64, strict=False).to_numpy()
    first = np.cumsum(counts) - counts
    last = first + counts - 1

    def refuse(broken: Flags, cause: str) -> None:
        if broken.any():
            poses = f" For keypoints, set {side}_format={POSES!r}." * (kind == "yolo" and int(counts[broken][0]) > 6)
            refuse_lines(lines, pl.Series(broken), f"{cause}.{poses} {_OTHER_LAYOUT.format(side)}")

    refuse(counts < 5, "a YOLO line has a class and at least four numbers")
    # After the class come pairs of coordinates, then perhaps a score, then perhaps a track id.
    extras, ends_whole = 1 - counts % 2, numbers[last] % 1 == 0
    columns = {}
    if role == "detections":
        tracked = (extras == 0) & (counts > 5) & ends_whole & (kind != POSES)
        # Keypoints come in twos or threes, so their count does not tell whether a score follows.
        unscored = (counts == 5) | ends_whole.all() if kind == POSES else (extras == 0) & ~tracked
        refuse(unscored, "the line does not end in a score; save with save_conf=True")
        extras = np.where(tracked, 2, extras)
        columns["score"] = score = numbers[last - tracked]
        refuse((score < 0) | (score > 1), "YOLO's score comes last and lies between 0 and 1")
        if tracked.any():
            track = pl.Series(np.where(tracked, numbers[last], np.nan), nan_to_null=True)
            columns["track"] = track.cast(pl.Int64, strict=False)
    elif (counts == 6).all() and len(counts):
        columns["score"] = numbers[last]
    elif kind != POSES:
        refuse(extras == 1, "a YOLO label is a class and a box, or a class and the x y pairs of a polygon")

    coordinates = np.full(len(counts), 4) if kind == POSES else counts - extras - 1
    box = np.array([numbers[first + place] for place in (1, 2, 3, 4)]).reshape(4, -1)
    may_be_rotated, boxes_if_poses = False, None
    if kind == "yolo" and (is_long := coordinates > 4).any() and len(set(coordinates[is_long])) == 1:
        points = numbers[first[is_long, None] + np.arange(1, 1 + coordinates.max())].reshape(is_long.sum(), -1, 2)
        if points.shape[1] != 4 or not _are_upright_rectangles(points):
            may_be_rotated = points.shape[1] == 4
            if is_long.all() and _start_with_boxes(points):
                boxes_if_poses = pl.DataFrame(box.copy(), _BOX, orient="col")
                boxes_if_poses = boxes_if_poses.with_columns(is_outline=_are_outlines(points))
    if len(polygons := np.flatnonzero(coordinates > 4)):
        polygon, point = expand(coordinates[polygons] // 2)
        starts = np.flatnonzero(point == 0)
        for axis in (0, 1):
            along = numbers[first[polygons][polygon] + 1 + 2 * point + axis]
            low, high = np.minimum.reduceat(along, starts), np.maximum.reduceat(along, starts)
            box[axis, polygons], box[axis + 2, polygons] = (low + high) / 2, high - low

    numbered = ((np.floor(numbers[first]) == numbers[first]) & (abs(numbers[first]) < 2**53)).all()
    boxes = pl.DataFrame(
        {
            "image": images.gather(lines[FILE_INDEX]),
            "label": numbers[first].astype(np.int64) if numbered else fields.gather(first),
            **dict(zip(_BOX, box, strict=True)),
            **columns,
            FILE: lines[FILE],
            LINE: lines[LINE],
        }
    )
    return Source(
        boxes,
        origin,
        "yolo",
        images.to_frame(),
        classes,
        lists_every_image=False,
        units="normalised",
        may_be_rotated=may_be_rotated,
        boxes_if_poses=boxes_if_poses,
    )


def _are_upright_rectangles(points: Floats) -> bool:
    """Whether every edge of every outline is horizontal or vertical."""
    return bool((abs(points - np.roll(points, 1, axis=1)).min(axis=2) < 1e-5).all())


def _are_outlines(points: Floats) -> Flags:
    """An outline's second point is near its others, and its first is not amid them, as a pose's centre is."""
    others = np.delete(points, 1, axis=1)
    is_near = abs(points[:, 1] - points[:, 0]).max(axis=1) <= np.ptp(others, axis=1).max(axis=1)
    low, high = points[:, 2:].min(axis=1), points[:, 2:].max(axis=1)
    is_amid = (abs(points[:, 0] - (low + high) / 2) < (high - low) / 4).all(axis=1)
    is_inside = ((points > 0) & (points < 1)).all(axis=(1, 2))  # Poses write 0, 1 and 2 as flags.
    flags: Flags = is_near & ~is_amid & is_inside
    return flags


def _start_with_boxes(points: Floats) -> bool:
    """Whether the first two pairs of numbers can be the centre and size of a box in the picture, as in a pose."""
    centre, size = points[:, 0], points[:, 1]
    return bool((abs(centre - 0.5) + size / 2 < 0.6).all(axis=1).mean() >= 0.9)

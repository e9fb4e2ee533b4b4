"""YOLO's label and prediction files: one an image, with normalised boxes or polygons."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from boxscore.arrays import Flags, Floats, expand
from boxscore.formats.fields import FILE_INDEX, refuse_lines, split_lines
from boxscore.formats.source import FILE, LINE, Role, Source
from boxscore.formats.text import stems

_ENOUGH_ROWS = 5  # A single polygon can look like keypoints by chance.
_OTHER_LAYOUT = "For another layout, list the fields with {0}_columns (--{0}-columns). The line is"


def read_yolo(paths: Sequence[str], origin: str, role: Role, classes: pl.DataFrame | None) -> Source:
    lines, hint = split_lines(paths), _OTHER_LAYOUT.format(role[:-1])
    counts = lines["fields"].list.len().to_numpy().astype(np.int64)
    fields = lines["fields"].explode()
    numbers = fields.cast(pl.Float64, strict=False).to_numpy()
    first = np.cumsum(counts) - counts
    last = first + counts - 1

    def refuse(broken: Flags, cause: str) -> None:
        if broken.any():
            refuse_lines(lines, pl.Series(broken), f"{cause}. {hint}")

    refuse(counts < 5, "a YOLO line has a class and at least four numbers")
    if len(counts) and (counts == counts[0]).all():
        scored = role == "detections"
        with np.errstate(invalid="ignore", over="ignore"):
            is_pose = _are_keypoints(numbers.reshape(len(counts), -1)[:, 1 : counts[0] - scored])
        if is_pose:
            refuse(
                counts > 0, f"these look like keypoints; list the fields as 'label,cx,cy,w,h,...{',score' * scored}'"
            )
    # After the class come pairs of coordinates, then perhaps a score, then perhaps a track id.
    extras = 1 - counts % 2
    columns = {}
    if role == "detections":
        tracked = (extras == 0) & (counts > 5) & (numbers[last] % 1 == 0)
        refuse(
            (extras == 0) & ~tracked,
            "there is no score; save with save_conf=True, or for keypoints give 'label,cx,cy,w,h,...,score'",
        )
        extras = np.where(tracked, 2, extras)
        columns["score"] = score = numbers[last - tracked]
        refuse((score < 0) | (score > 1), "YOLO's score comes last and lies between 0 and 1")
        if tracked.any():
            columns["track"] = pl.Series(np.where(tracked, numbers[last], np.nan), nan_to_null=True).cast(
                pl.Int64, strict=False
            )
    elif (counts == 6).all() and len(counts):
        columns["score"] = numbers[last]
    else:
        refuse(extras == 1, "a YOLO label is a class and a box, or a class and the x y pairs of a polygon")

    box = np.array([numbers[first + place] for place in (1, 2, 3, 4)]).reshape(4, -1)
    if len(polygons := np.flatnonzero(counts - extras > 5)):
        polygon, point = expand((counts - extras)[polygons] // 2)
        starts = np.flatnonzero(point == 0)
        for axis in (0, 1):
            along = numbers[first[polygons][polygon] + 1 + 2 * point + axis]
            low, high = np.minimum.reduceat(along, starts), np.maximum.reduceat(along, starts)
            box[axis, polygons], box[axis + 2, polygons] = (low + high) / 2, high - low

    images, numbered = (
        stems(paths),
        ((np.floor(numbers[first]) == numbers[first]) & (abs(numbers[first]) < 2**53)).all(),
    )
    boxes = pl.DataFrame(
        {
            "image": images.gather(lines[FILE_INDEX]),
            "label": numbers[first].astype(np.int64) if numbered else fields.gather(first),
            **dict(zip(("cx", "cy", "w", "h"), box, strict=True)),
            **columns,
            FILE: lines[FILE],
            LINE: lines[LINE],
        }
    )
    return Source(boxes, origin, "yolo", images.to_frame(), classes, lists_every_image=False, units="normalised")


def _are_keypoints(rows: Floats) -> bool:
    """Whether rows of one length are a box and then keypoints, which by their count could be a polygon.

    Keypoints lie in their box or carry a visibility of 2. The box's size, read as a polygon's second point,
    would lie far from all the others.
    """
    centre, size, rest = rows[:, None, :2], rows[:, None, 2:4], rows[:, 4:]
    for step in (2, 3):
        if rest.shape[1] < 2 * step or rest.shape[1] % step:
            continue
        points = rest.reshape(len(rows), -1, step)
        if step == 3 and (points[..., 2] == 2).any() and np.isin(points[..., 2], (0, 1, 2)).all():
            return True
        points = np.where(points[..., :2] == 0, centre, points[..., :2])  # An unlabelled keypoint is written as 0.
        others = np.concatenate([centre, points], axis=1)
        low, high = others.min(axis=1, keepdims=True), others.max(axis=1, keepdims=True)
        inside = (abs(points - centre) <= 0.6 * size).all(axis=2)
        apart = ((size < 2 * low - high - 0.05) | (size > 2 * high - low + 0.05)).any(axis=2)
        if len(rows) >= _ENOUGH_ROWS and inside.mean() >= 0.9 and apart.mean() > 0.5:
            return True
    return False

"""Tell YOLO's pose lines, a box and then keypoints, from its polygons, which can have as many fields."""

from typing import Literal

import numpy as np

from boxscore.arrays import Flags, Floats

POLYGONS, POSES = "yolo-polygons", "yolo-pose"  # The formats that settle it.
UNSETTLED = "yolo-polygons-or-pose"  # Read as polygons, which only matching the other side can bear out.
_MANY_ROWS, _SAMPLE_ROWS = 15, 100
_MOST_POINTS = 64  # Searched for crossings.
_FEW_POINTS = 10  # More points than this hardly ever fall in the order of an outline.


def how_to_settle(side: str) -> str:
    return f"Set {side}_format={POSES!r} (--{side}-format {POSES}) to read their boxes, or {POLYGONS!r} if not."


@np.errstate(invalid="ignore", over="ignore")
def likeness_to_poses(rows: Floats) -> Literal["none", "possible", "likely"]:
    """Judge lines of one length by the x y pairs that they would have as polygons."""
    rows = rows[:: 1 + len(rows) // _SAMPLE_ROWS]
    points = rows.reshape(len(rows), -1, 2)
    is_tangled = _cross_themselves(points)
    if _have_visibilities(rows[:, 4:]) or is_tangled.mean() >= 0.5:
        return "likely"
    centre, size = points[:, 0], points[:, 1]
    in_picture = ((abs(centre - 0.5) + size / 2 < 0.6) & (size > 0)).all(axis=1)
    could_be = (in_picture & ~_are_plainly_drawn(points)).mean()
    if could_be >= 0.75 and (is_tangled | _lie_around(centre, size, points[:, 2:])).mean() >= 0.5:
        return "likely"
    if could_be < 0.95 or points.shape[1] > _FEW_POINTS:
        return "none"
    # The first two points of only about every other polygon make a box within the picture.
    return "likely" if len(rows) >= _MANY_ROWS else "possible"


def _have_visibilities(keypoints: Floats) -> bool:
    flags = keypoints[:, 2::3]
    return bool(keypoints.shape[1] % 3 == 0 and (flags == 2).any() and np.isin(flags, (0, 1, 2)).all())


def _are_plainly_drawn(points: Floats) -> Flags:
    """An outline that ends where it began, or a box, turned or not."""
    is_closed = (points[:, 0] == points[:, -1]).all(axis=1) & (points.shape[1] > 3)
    skew = abs(points[:, ::2].mean(axis=1) - points[:, 1::2].mean(axis=1)).max(axis=1)
    drawn: Flags = is_closed | ((skew < 1e-3) & (points.shape[1] == 4))
    return drawn


def _cross_themselves(points: Floats) -> Flags:
    """Keypoints joined in order zigzag. A long outline may cross itself here and there by a slip of the hand."""
    start, end = points[:, :_MOST_POINTS, None], np.roll(points, -1, axis=1)[:, :_MOST_POINTS, None]

    def side(others: Floats) -> Floats:
        along, towards = end - start, others.swapaxes(1, 2) - start
        turn: Floats = along[..., 0] * towards[..., 1] - along[..., 1] * towards[..., 0]
        return turn

    parts = side(start) * side(end) < 0  # Whether one edge's line parts the ends of another.
    crossings = (parts & parts.swapaxes(1, 2)).sum(axis=(1, 2)) / 2
    tangled: Flags = crossings > start.shape[1] // 8
    return tangled


def _lie_around(centre: Floats, size: Floats, keypoints: Floats) -> Flags:
    """Whether the first pair is in the middle of the later ones, or the second is far from them all."""
    keypoints = np.where(keypoints == 0, centre[:, None], keypoints)  # An unlabelled keypoint is written as 0.
    low, high = keypoints.min(axis=1), keypoints.max(axis=1)
    is_middle = (abs(centre - (low + high) / 2) < (high - low) / 5).all(axis=1)
    low, high = np.minimum(low, centre), np.maximum(high, centre)
    reach = (high - low).max(axis=1, keepdims=True)
    odd: Flags = is_middle | ((size < low - reach) | (size > high + reach)).any(axis=1)
    return odd

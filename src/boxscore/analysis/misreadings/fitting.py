"""Let the boxes themselves propose a reading: a frame, a pairing of images, or a pairing of classes."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from boxscore.analysis.misreadings.sample import best_pairs, close_pairs
from boxscore.basics.arrays import Floats
from boxscore.tables.boxes import GEOMETRY

_KEYS = ("image_index", "class_index")
_STEP = 0.03  # Scales that differ by less than this share agree.
_PROBED_IMAGES, _PROBED_BOXES = 30, 15


def corners_of(boxes: pl.DataFrame) -> Floats:
    """Indexed by corner, axis and box."""
    return boxes.select("x1", "y1", "x2", "y2").to_numpy().T.reshape(2, 2, -1)


@np.errstate(all="ignore")
def from_resized_frames(
    references: pl.DataFrame, detections: pl.DataFrame, found: Floats, size: Floats
) -> list[Floats]:
    """For each way to resize a picture, the detections' corners as they would be in the picture itself.

    `found` are their corners as written, and `size` is each one's picture. Every way takes a point to
    `scale * (point * slope + shift)`, where only the scale is the network's own. The pairs of boxes vote on it.
    """
    one, zero = np.ones_like(size), np.zeros_like(size)
    longer, shorter = one * size.max(axis=0), one * size.min(axis=0)
    ways = [
        (one, zero),
        (1 / size, zero),
        (1 / longer, zero),
        (1 / longer, (1 - size / longer) / 2),
        (1 / shorter, zero),
    ]
    few = references.group_by(_KEYS, maintain_order=True).head(20)
    pairs = detections.select(_KEYS).with_row_index("detection").join(few, _KEYS, maintain_order="left_right")
    rows, true = pairs["detection"].to_numpy(), corners_of(pairs)
    restored = []
    for slope, shift in ways:
        unit, seen = true * slope[:, rows] + shift[:, rows], found[..., rows]
        by_place = np.log(seen.sum(axis=0) / unit.sum(axis=0))
        by_size = np.log((seen[1] - seen[0]) / (unit[1] - unit[0]))
        if (votes := by_place[:, (abs(by_place - by_size) < 0.25).all(axis=0)]).size:
            cells, counts = np.unique(np.round(votes / _STEP), axis=1, return_counts=True)
            is_near = (abs(votes / _STEP - cells[:, [counts.argmax()]]) < 2).all(axis=0)
            scale = np.exp(np.median(votes[:, is_near], axis=1, keepdims=True))
            restored.append(np.nan_to_num((found / scale - shift) / slope, posinf=0, neginf=0))
    return restored + _from_padded_frame(true, found[..., rows], found)


def _from_padded_frame(true: Floats, seen: Floats, found: Floats) -> list[Floats]:
    """Where all pictures have one size, which need not be known, one scale and one padding fit all the pairs."""
    size = true[1] - true[0]
    scale = np.median(np.nan_to_num((seen[1] - seen[0]) / size), axis=1, keepdims=True) if size.size else np.ones(1)
    # At the same scale, boxes that all lie to one side are a bad model's.
    if not ((scale > 0).all() and (abs(np.log(scale)) > 2 * _STEP).any()):
        return []
    shifts = seen.mean(axis=0) - true.mean(axis=0) * scale
    tried = shifts[:, :: 1 + shifts.shape[1] // 100]
    agree = (abs(shifts[:, None] - tried[..., None]) < (size * scale / 2)[:, None]).all(axis=0)
    if not (chosen := agree[agree.sum(axis=1).argmax()]).any():
        return []
    ours, theirs = (each[..., chosen] - each[..., chosen].mean(axis=(0, 2), keepdims=True) for each in (true, seen))
    scale = ((ours * theirs).sum(axis=(0, 2)) / (ours**2).sum(axis=(0, 2)))[:, None]  # By least squares.
    shift = (seen - true * scale)[..., chosen].mean(axis=(0, 2))[:, None]
    return (
        [np.nan_to_num((found - shift) / scale, posinf=0, neginf=0)] if (abs(np.log(scale)) > 2 * _STEP).any() else []
    )


def without_bias(references: pl.DataFrame, detections: pl.DataFrame, pairs: pl.DataFrame) -> Floats:
    """The detections' corners if the model merely draws all boxes to one side, or too large, as in these pairs."""
    found, true = corners_of(detections), corners_of(references[pairs["reference"]])
    seen = found[..., pairs["detection"].to_numpy()]
    offset = np.median(seen.mean(axis=0) - true.mean(axis=0), axis=1, keepdims=True)
    growth = np.median((seen[1] - seen[0] + 1e-9) / (true[1] - true[0] + 1e-9), axis=1, keepdims=True)
    centre, size = found.mean(axis=0) - offset, (found[1] - found[0]) / growth
    return np.array([centre - size / 2, centre + size / 2])


def with_corners(boxes: pl.DataFrame, low: Floats, high: Floats) -> pl.DataFrame:
    return boxes.with_columns(**dict(zip(GEOMETRY, (*low, *high, (high - low).prod(axis=0)), strict=True)))


def detections_to_look_up(detections: pl.DataFrame) -> pl.DataFrame:
    """The top detections of a few images that have several. One box alone fits some image by chance."""
    counts = detections.group_by("image_index").len().filter(pl.col("len") > 1)
    images = counts.top_k(_PROBED_IMAGES, by=["len", "image_index"])["image_index"]
    own = detections.filter(pl.col("image_index").is_in(images.implode())).sort("score", "row", descending=True)
    return own.filter(pl.int_range(pl.len()).over("image_index") < _PROBED_BOXES)


def images_that_fit(references: Iterable[pl.DataFrame], detections: pl.DataFrame) -> dict[int, int]:
    """For each image of the detections, the one image whose references they fit twice as well as any other's."""
    anywhere, votes = pl.col("image_index") * 0, []
    for piece in references:
        pairs = close_pairs(piece.with_columns(anywhere), detections.with_columns(anywhere))
        pairs = pairs.with_columns(
            found=detections["image_index"].gather(pairs["detection"]),
            true=piece["image_index"].gather(pairs["reference"]),
        )
        pairs = pairs.unique(["detection", "true"], keep="last", maintain_order=True)
        pairs = pairs.unique(["reference", "found"], keep="last")
        votes.append(pairs.group_by("found", "true").agg(fit=((pl.col("iou") >= 0.75) + 1).sum() / 2))
    ranked = pl.concat(votes).sort("fit", "true", descending=True).group_by("found")
    best = ranked.agg(pl.col("true", "fit").first(), runner_up=pl.col("fit").slice(1, 1).sum())
    clear = best.filter(pl.col("fit") >= 1.5, pl.col("fit") >= 2 * pl.col("runner_up")).filter(
        pl.col("true").is_unique()
    )
    return dict(clear.sort("found").select("found", "true").iter_rows())


def classes_that_fit(references: pl.DataFrame, detections: pl.DataFrame) -> dict[int, int]:
    """For each detected class, the other class on whose references it lies, if nearly all boxes follow that."""
    pairs = best_pairs(*(side.with_columns(pl.col("class_index") * 0) for side in (references, detections)))
    pairs = pl.DataFrame(
        {
            "true": references["class_index"].gather(pairs["reference"]),
            "found": detections["class_index"].gather(pairs["detection"]),
        }
    )
    commonest = pairs.group_by("found", "true").len().sort("len", "found", "true", descending=True)
    one_to_one = commonest.unique("found", keep="first", maintain_order=True).unique(
        "true", keep="first", maintain_order=True
    )
    moved = one_to_one.filter(pl.col("found") != pl.col("true"), pl.col("len") >= 3)
    is_clear = len(moved) > 1 and moved["len"].sum() >= 0.75 * len(pairs)
    return dict(moved.select("found", "true").iter_rows()) if is_clear else {}

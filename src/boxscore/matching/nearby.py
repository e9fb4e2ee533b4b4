"""The overlaps that a match does not use: what an unmatched box came closest to."""

from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.basics.arrays import Flags, Floats, Integers
from boxscore.matching.greedy import match_greedily
from boxscore.matching.matcher import Matcher
from boxscore.matching.result import Pairs
from boxscore.overlap.pairs import COLUMNS
from boxscore.tables.ids import UNKNOWN


class Nearest(NamedTuple):
    """By box of one side: the row on the other side that it overlaps most, or `UNKNOWN`, and the IoU, or 0."""

    row: Integers
    iou: Floats


def nearby(
    matcher: Matcher, detections: Flags, references: Flags, at_least: float, *, any_class: bool = False
) -> Pairs:
    """The pairs among the flagged boxes that overlap by this much."""
    return pairs_between(
        matcher, (matcher.dataset.detections, detections), (matcher.dataset.references, references), at_least, any_class
    )


def pairs_between(
    matcher: Matcher,
    first: tuple[pl.DataFrame, Flags],
    second: tuple[pl.DataFrame, Flags],
    at_least: float,
    any_class: bool,
    images: pl.Series | None = None,
) -> Pairs:
    """Like `nearby`, for any two tables of boxes: the first takes the detections' part. `images` names theirs."""
    rows, sides = [], []
    for boxes, chosen in (first, second):
        columns = {name: boxes[name].to_numpy() for name in (*COLUMNS, "crowd") if name in boxes.columns}
        if any_class:
            columns["class_index"] = np.zeros(len(boxes), dtype=np.uint32)
        # Copying the boxes costs more than joining a few too many.
        rows.append(own := np.flatnonzero(chosen) if np.count_nonzero(chosen) < len(chosen) / 2 else None)
        sides.append(pl.DataFrame(columns if own is None else {name: each.take(own) for name, each in columns.items()}))
    if "crowd" not in sides[1].columns:
        sides[1] = sides[1].with_columns(crowd=pl.repeat(False, len(sides[1]), eager=True))
    found = matcher.overlaps(sides[1], sides[0], at_least, images)
    detection, reference = (
        found[name].to_numpy() if own is None else own.take(found[name].to_numpy())
        for name, own in zip(("detection", "reference"), rows, strict=True)
    )
    pairs = Pairs(detection.astype(np.intp, copy=False), reference.astype(np.intp, copy=False), found["iou"].to_numpy())
    return pairs.where(first[1].take(pairs.detection) & second[1].take(pairs.reference))


def one_to_one(pairs: Pairs, scores: pl.Series) -> Pairs:
    """Match greedily: by falling score, each detection takes the free partner that it overlaps most."""
    score = scores.to_numpy().take(pairs.detection)
    pairs = pairs.take(np.lexsort((pairs.reference, -pairs.iou, pairs.detection, -score)))
    single_use, allowed = np.zeros(len(score), dtype=bool), np.ones(len(score), dtype=np.uint64)
    return pairs.where(match_greedily(pairs.detection, pairs.reference, single_use, allowed) != 0)


def nearest(own: Integers, other: Integers, iou: Floats, boxes: int, *, last: bool = False) -> Nearest:
    """For each of so many boxes, the best of its pairs: the first among equals, or the last."""
    own, best, row = own.astype(np.intp, copy=False), np.zeros(boxes), np.full(boxes, UNKNOWN)
    np.maximum.at(best, own, iou)
    tops = np.flatnonzero(iou == best.take(own))
    own, other = own.take(tops), other.take(tops).astype(np.uint32)
    row[own] = other
    (np.maximum if last else np.minimum).at(row, own, other)
    return Nearest(row, best)

"""Non-maximum suppression, on the same join that evaluation uses."""

import dataclasses
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from boxscore import formats
from boxscore.basics.arrays import Flags, Integers, flagged, places_in_runs, run_starts
from boxscore.basics.forks import refuse_if_forked
from boxscore.basics.sorting import sort_rows
from boxscore.errors import checked_number
from boxscore.formats.files import is_path
from boxscore.formats.frames import as_frame
from boxscore.formats.layouts import with_its_format
from boxscore.formats.source import Source
from boxscore.formats.text import other_encoding
from boxscore.overlap import ANY_OVERLAP, overlapping_pairs
from boxscore.tables import Options, build_dataset

_PAIRS_AT_ONCE, _BOXES_OF_A_HEAP = 2_000_000, 1000


def nms(detections: Any, iou: float = 0.5, *, class_agnostic: bool = False, **options: Any) -> pl.LazyFrame:
    """Return the rows that non-maximum suppression keeps, in their order and with all their columns.

    Within an image and class, boxes go from the highest score down, and the earlier row first among equals. A box is
    dropped if it overlaps one that was kept by more than `iou`.

    Args:
        detections: Any table or path that `evaluate` takes.
        class_agnostic: Let a box suppress those of other classes too.
        **options: How to read them, as for `evaluate`: `box_format` or `image_columns`, for instance.

    Example:
        >>> nms("data/watermelons/detections.csv", iou=0.2).collect()["letter"].to_list()  # F overlaps D.
        ['A', 'B', 'C', 'D', 'E', 'G']
    """
    refuse_if_forked()
    limit = checked_number("iou", iou, 0, 1)
    given = (
        detections
        if is_path(detections) or isinstance(detections, Source)
        else as_frame(detections, "the detections table")
    )
    with other_encoding(options.pop("encoding", None)):
        named_format, columns = (options.pop(f"detection_{name}", None) for name in ("format", "columns"))
        source = formats.read_boxes(given, "detections", named_format, columns)
    reading = Options(class_agnostic=class_agnostic).with_keywords(**options)
    # Some columns, such as `site`, name an image only where both sides have them. So one box stands in for references.
    stand_in = dataclasses.replace(source, boxes=source.boxes.head(1), boxes_if_poses=None)
    reading = dataclasses.replace(reading, references=reading.detections, subset=False)
    boxes = build_dataset(stand_in, source, reading).dataset.detections
    boxes = boxes.with_columns(crowd=False)
    if class_agnostic:
        boxes = boxes.with_columns(class_index=pl.lit(0, boxes["class_index"].dtype))
    image, label, score = (boxes[name].to_numpy() for name in ("image_index", "class_index", "score"))
    image_and_class = image.astype(np.int64) * (int(label.max(initial=0)) + 1) + label
    order, group = sort_rows(np.unique(image_and_class, return_inverse=True)[1], score)
    dropped = boxes["row"].to_numpy().take(order[~_survivors(boxes[order], group, limit)])
    rows = given if isinstance(given, pl.DataFrame) else with_its_format(source).boxes
    return rows.filter(~flagged(dropped, len(rows))).lazy()


def _survivors(boxes: pl.DataFrame, group: Integers, limit: float) -> Flags:
    """The boxes come by group and falling score. They go in batches, and each meets only the earlier boxes kept."""
    kept, rank = np.ones(len(boxes), dtype=bool), places_in_runs(run_starts(group))
    most_rivals = np.minimum(rank, _PAIRS_AT_ONCE // _BOXES_OF_A_HEAP).cumsum(dtype=np.int64)
    edges = [*np.flatnonzero(run_starts(most_rivals // _PAIRS_AT_ONCE)).tolist(), len(boxes)]
    for start, end in pairwise(edges):
        first = start - int(rank[start])  # The batch's first group may have begun earlier.
        rows = np.concatenate([first + np.flatnonzero(kept[first:start]), np.arange(start, end)])
        pairs = overlapping_pairs(boxes[rows], boxes[start:end], max(limit, ANY_OVERLAP)).select(
            "iou", stronger=pl.lit(pl.Series(rows)).gather(pl.col("reference")), weaker=pl.col("detection") + start
        )
        pairs = pairs.filter(pl.col("iou") > limit, pl.col("stronger") < pl.col("weaker"))
        rivals = pairs.group_by("stronger").agg("weaker").sort("stronger").collect()
        weaker = rivals["weaker"].explode().to_numpy()
        ends = rivals["weaker"].list.len().cum_sum().to_list()
        for stronger, begin, stop in zip(rivals["stronger"].to_list(), [0, *ends], ends, strict=False):
            if kept[stronger]:
                kept[weaker[begin:stop]] = False
    return kept

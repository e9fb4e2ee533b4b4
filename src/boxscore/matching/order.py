"""The order in which detections are judged, and which of them a protocol excludes."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from boxscore.basics.arrays import Flags, Integers, inverse, places_in_runs, run_starts
from boxscore.basics.sorting import sort_rows
from boxscore.protocols import Protocol
from boxscore.tables import Dataset


@dataclass(frozen=True)
class Ranking:
    """Two orders of the detections, both by falling score within their groups.

    `rank` is a detection's place in the order by class, which PR curves follow. `match_order` is its place in the
    order by image and class, which greedy matching follows.
    """

    # By rank:
    detection: Integers  # The row in the data set.
    image_index: Integers
    class_index: Integers
    # By match_order:
    rank: Integers
    # By row:
    match_order: Integers
    rank_under_cap: Integers  # How many detections under the same cap come before this one.
    set_aside: dict[str, Flags]  # By reason: these neither match nor count.
    kept: Flags
    fp_if_unmatched: Flags  # A kept detection that is a false positive unless it matches.


def rank_detections(dataset: Dataset, protocol: Protocol) -> Ranking:
    """Sort the detections by score, and flag those that the protocol excludes, such as those beyond its cap."""
    detections = dataset.detections
    image, label, score = (detections[name].to_numpy() for name in ("image_index", "class_index", "score"))
    order, ranked_label = sort_rows(label, score, ties=image if protocol.score_ties == "image" else None)
    ranked_image = image.take(order)
    rank, image_in_match_order = sort_rows(ranked_image)
    starts = run_starts(image_in_match_order) | run_starts(
        ranked_label.astype(np.min_scalar_type(len(dataset.classes))).take(rank)
    )
    match_order, rank = inverse(order.take(rank)), rank.astype(np.uint32)

    if protocol.cap_per == "image":
        rows, images = sort_rows(image, score)
        rank_under_cap = places_in_runs(run_starts(images)).take(inverse(rows))
    elif protocol.cap_per == "class":
        rows, labels = sort_rows(label, score)  # As in LVIS, equal scores at this cap go by row, not by image.
        rank_under_cap = places_in_runs(run_starts(labels)).take(inverse(rows))
    else:
        rank_under_cap = places_in_runs(starts).take(match_order)

    set_aside = {}
    if protocol.max_detections is not None:
        set_aside["over_cap"] = rank_under_cap >= protocol.max_detections
    if protocol.drop_empty != "none":
        set_aside["empty_box"] = detections["box_area"].to_numpy() <= 0
    kept, incomplete = np.ones(len(order), dtype=bool), np.zeros(len(order), dtype=bool)
    if protocol.verified_only:
        set_aside["unverified_class"], incomplete = _verification(dataset)
    for flags in set_aside.values():
        kept &= ~flags
    return Ranking(
        order, ranked_image, ranked_label, rank, match_order, rank_under_cap, set_aside, kept, kept & ~incomplete
    )


def ranks_in_other_classes(
    ranking: Ranking, dataset: Dataset, protocol: Protocol, rows: Integers, classes: Integers
) -> Integers:
    """Before which rank each of these detections would stand, if it had the class beside it. All bisect at once."""
    score, image = (dataset.detections[name].to_numpy() for name in ("score", "image_index"))
    low, high = (np.searchsorted(ranking.class_index, classes, side=side) for side in ("left", "right"))
    while (is_open := low < high).any():
        middle = (low + high) // 2
        rival = ranking.detection.take(middle, mode="clip")
        is_earlier = rival < rows
        if protocol.score_ties == "image":
            is_earlier = np.where(
                image.take(rival) == image.take(rows), is_earlier, image.take(rival) < image.take(rows)
            )
        is_ahead = np.where(score.take(rival) == score.take(rows), is_earlier, score.take(rival) > score.take(rows))
        low, high = np.where(is_open & is_ahead, middle + 1, low), np.where(is_open & ~is_ahead, middle, high)
    return low


def tie_order(dataset: Dataset, protocol: Protocol, detection: pl.Expr) -> pl.Expr:
    """What orders the equal scores of one class across parts, for these rows of the detections."""

    def of_detection(name: str) -> pl.Expr:
        return pl.lit(dataset.detections[name]).gather(detection).cast(pl.Int64)

    if protocol.score_ties == "image":
        return of_detection("image_index")
    return of_detection("row") + (of_detection("own_class") * 2**32 if protocol.class_agnostic else 0)


def _verification(dataset: Dataset) -> tuple[Flags, Flags]:
    """By detection: whether nobody looked for its class in its image, and whether not all were boxed."""
    key = pl.col("image_index").cast(pl.Int64) * len(dataset.classes) + pl.col("class_index")
    incomplete = pl.col("status") == "incomplete"
    verified = pl.concat([dataset.references.select(key), dataset.image_labels.filter(~incomplete).select(key)])
    flags = dataset.detections.select(
        unverified=~key.is_in(verified.to_series().implode()),
        incomplete=key.is_in(dataset.image_labels.filter(incomplete).select(key).to_series().implode()),
    )
    return flags["unverified"].to_numpy(), flags["incomplete"].to_numpy()

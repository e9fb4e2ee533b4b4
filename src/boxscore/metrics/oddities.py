"""What a run's parts hold, counted for slices and for notes."""

from typing import SupportsInt

import numpy as np
import polars as pl

from boxscore.basics.arrays import flagged, run_starts
from boxscore.matching import Matcher, Scope
from boxscore.protocols import PROTOCOLS, Protocol
from boxscore.tables.boxes import is_placeholder


def usual_cap(protocol: Protocol) -> int:
    """The protocol's cap or, if it has none, COCO's."""
    return protocol.max_detections or PROTOCOLS["coco"].max_detections or 0


def count_oddities(matcher: Matcher) -> pl.DataFrame:
    """One row: counts of what is valid but probably a mistake, and the range of the scores."""
    dataset, scores = matcher.as_read, matcher.as_read.detections["score"].to_numpy()
    labelled, detected = (
        flagged(side["image_index"].to_numpy(), len(dataset.images))
        for side in (dataset.references, dataset.detections)
    )
    # Repeats stand side by side in the order of matching, unless other boxes have their score too.
    in_match_order = matcher.ranking.detection.take(matcher.ranking.rank)
    is_tied = ~run_starts(matcher.dataset.detections["score"].to_numpy().take(in_match_order))
    tied = matcher.dataset.detections[in_match_order[is_tied | np.roll(is_tied, -1)]].drop("row")
    matches = matcher.matches(Scope(), limit := matcher.protocol.iou_limits[0])
    made = matches.at(limit)
    area, box_area = (dataset.references[name].to_numpy() for name in ("area", "box_area"))
    counts: dict[str, SupportsInt] = {
        "labelled_images": np.count_nonzero(labelled),
        "undetected_images": np.count_nonzero(labelled & ~detected),
        "repeats": len(tied) - tied.n_unique(),
        "copies": np.count_nonzero((matches.iou.take(made) > 1 - 1e-6) & matches.hit.take(made)),
        "placeholder_areas": np.count_nonzero(is_placeholder(area) & (box_area > 32**2)),
    }
    lowest, highest = (scores.min(), scores.max()) if len(scores) else (np.inf, -np.inf)
    return pl.DataFrame(
        {name: int(count) for name, count in counts.items()} | {"lowest": float(lowest), "highest": float(highest)}
    )


def count_detections(matcher: Matcher) -> pl.DataFrame:
    """One row a class: its `detections`, those `beyond_cap`, and those set aside for each of the protocol's reasons."""
    label, classes = matcher.dataset.detections["class_index"].to_numpy(), len(matcher.dataset.classes)
    flags = matcher.ranking.set_aside | {"beyond_cap": matcher.ranking.rank_under_cap >= usual_cap(matcher.protocol)}
    counts = {name: np.bincount(label.compress(chosen), minlength=classes) for name, chosen in flags.items()}
    edges = np.searchsorted(matcher.ranking.class_index, np.arange(classes + 1, dtype=label.dtype))
    return pl.DataFrame({"class_index": np.arange(classes), "detections": np.diff(edges)} | counts)

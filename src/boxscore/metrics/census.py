"""What a run's parts hold, counted for slices and for notes."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import SupportsInt

import numpy as np
import polars as pl

from boxscore.arrays import Integers, flagged, run_starts, tally
from boxscore.matching import Matcher, Scope
from boxscore.matching.verdicts import curve_groups
from boxscore.protocols import PROTOCOLS, Protocol
from boxscore.tables.boxes import is_placeholder
from boxscore.tables.ids import Coded


@dataclass(frozen=True)
class Census:
    """A job that gives one row a `scope` and `group` that has boxes, with its counted `references`."""

    by: tuple[Hashable, ...]  # This settles the other fields.
    scopes: list[Scope] = field(compare=False)
    image_slice: Integers | None = field(compare=False)
    by_class: bool = field(compare=False)  # Classes are told apart: each on its own, or by `class_slice`.
    class_slice: Integers | None = field(compare=False, default=None)

    def groups(self, boxes: pl.DataFrame, classes: int) -> Integers:
        """One number for a box's slice of images and, if classes are told apart, its class or slice of classes."""
        image, label = (boxes[name].to_numpy() for name in ("image_index", "class_index"))
        if self.by_class:
            label = label if self.class_slice is None else self.class_slice.take(label)
            return curve_groups(image, label, self.image_slice, classes)
        return np.zeros_like(image) if self.image_slice is None else self.image_slice.take(image)

    def __call__(self, matcher: Matcher) -> pl.DataFrame:
        dataset = matcher.dataset
        of_references = self.groups(dataset.references, len(dataset.classes))
        sides = [of_references]
        if self.by_class:
            sides.append(self.groups(dataset.detections, len(dataset.classes)))
        groups = tally(np.concatenate([Coded.of(pl.Series(side)).distinct.to_numpy() for side in sides])).keys
        references = np.zeros((len(self.scopes), len(groups)), dtype=np.int64)
        for own, scope in zip(references, self.scopes, strict=True):
            keys, counts = tally(of_references.compress(matcher.counted(scope)))
            own[np.searchsorted(groups, keys)] = counts
        scopes = np.arange(len(self.scopes)).repeat(len(groups))
        return pl.DataFrame(
            {
                "scope": scopes,
                "group": np.tile(groups.astype(np.int64), len(self.scopes)),
                "references": references.ravel(),
            }
        )


BY_LABEL = Census(("label",), [Scope()], None, by_class=True)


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
    in_turn = matcher.ranking.detection.take(matcher.ranking.rank)
    is_tied = ~run_starts(matcher.dataset.detections["score"].to_numpy().take(in_turn))
    tied = matcher.dataset.detections[in_turn[is_tied | np.roll(is_tied, -1)]].drop("row")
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
    flags = matcher.ranking.set_aside | {"beyond_cap": matcher.ranking.depth >= usual_cap(matcher.protocol)}
    counts = {name: np.bincount(label.compress(chosen), minlength=classes) for name, chosen in flags.items()}
    edges = np.searchsorted(matcher.ranking.class_index, np.arange(classes + 1, dtype=label.dtype))
    return pl.DataFrame({"class_index": np.arange(classes), "detections": np.diff(edges)} | counts)

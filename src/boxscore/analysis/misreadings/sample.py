"""The boxes on which readings are tried, and the measure of how well two tables of boxes fit."""

import copy
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
import polars as pl

from boxscore.basics.arrays import Flags, Floats, flagged
from boxscore.matching import Matcher, Scope
from boxscore.overlap import overlapping_pairs
from boxscore.tables import Options
from boxscore.tables.build import Built

ReferencesOf = Callable[[Flags], Iterable[pl.DataFrame]]  # The references of the flagged images, in pieces.

FAR_BETTER = 3
SAMPLE_BOXES = 4_000
_LARGE_PRIME = 2_654_435_761
_MOST_PAIRS = 2_000_000


class Sample:
    """`matcher` holds all the boxes, or those of some images of a run by parts. Good input costs a few counts."""

    def __init__(self, matcher: Matcher, built: Built, options: Options, references_of: ReferencesOf) -> None:
        self.built, self.options, self._references_of = built, options, references_of
        self.given = (options.references, options.detections)  # What the user has set for each side.
        self.dataset, self.is_class_agnostic = matcher.as_read, matcher.protocol.class_agnostic
        scores, references = matcher.dataset.detections["score"].to_numpy(), len(matcher.dataset.references)
        # Only confident detections count: among a hundred guesses an image, some fit under any reading.
        some = np.sort(spread_over(scores))
        self.confident_score = some[len(some) * max(len(scores) - most_confident(references), 0) // len(scores)]
        matches = matcher.matches(Scope(), limit := matcher.protocol.iou_limits[0])
        made = matches.at(limit)
        made = made[scores.take(matches.detection.take(made)) >= self.confident_score]
        self.little_matches = quality(matches.iou.take(made)) * FAR_BETTER <= min(references, len(scores))

    @cached_property
    def without_classes(self) -> "Sample":
        """For readings of boxes and images, which must show even where the classes are misread too."""
        blind = self.with_boxes(
            *(side.with_columns(pl.col("class_index") * 0) for side in (self.references, self.detections))
        )
        blind.is_class_agnostic = True
        return blind

    def with_boxes(self, references: pl.DataFrame, detections: pl.DataFrame) -> "Sample":
        other = copy.copy(self)
        other.references, other.detections = references, detections
        return other

    @cached_property
    def _images(self) -> Flags:
        """Images spread over those that have both kinds of boxes."""
        sides = (self.dataset.references, self.dataset.detections)
        true, found = (
            np.bincount(side["image_index"].to_numpy(), minlength=len(self.dataset.images)) for side in sides
        )
        images = np.flatnonzero(true * found)
        return flagged(images[:: 1 + true[images].sum() // SAMPLE_BOXES], len(true))

    @cached_property
    def references(self) -> pl.DataFrame:
        return self._as_tried(self.dataset.references, self._images).filter(~pl.col("crowd")).head(SAMPLE_BOXES)

    @cached_property
    def all_detections(self) -> pl.DataFrame:
        return self._as_tried(self.dataset.detections, self._images)

    @cached_property
    def detections(self) -> pl.DataFrame:
        """The confident ones."""
        return top(self.all_detections, most_confident(len(self.references)))

    def detections_on(self, images: Flags) -> pl.DataFrame:
        """Confident detections of some of the flagged images."""
        found = self._as_tried(self.dataset.detections, images).filter(pl.col("score") >= self.confident_score)
        images_used = found["image_index"].unique().sort()
        chosen = images_used.gather_every(1 + len(found) // SAMPLE_BOXES)
        return found.filter(pl.col("image_index").is_in(chosen.implode())).head(2 * SAMPLE_BOXES)

    def references_on(self, images: Flags) -> Iterable[pl.DataFrame]:
        """All the references of the flagged images, also outside the sample, in at least one piece."""
        yield self._as_tried(self.dataset.references.clear(), images)
        for piece in self._references_of(images):
            yield self._as_tried(piece.select(self.dataset.references.columns), images).filter(~pl.col("crowd"))

    def _as_tried(self, boxes: pl.DataFrame, images: Flags) -> pl.DataFrame:
        """`at` is each box's row in its table."""
        boxes = boxes.with_row_index("at").filter(images.take(boxes["image_index"].to_numpy()))
        return boxes.with_columns(pl.col("class_index") * 0) if self.is_class_agnostic else boxes


def spread_over(values: Floats) -> Floats:
    """Some of the values. An even stride could fall in step with the detections of each image, which come sorted."""
    return values if len(values) <= SAMPLE_BOXES else values.take(np.arange(SAMPLE_BOXES) * _LARGE_PRIME % len(values))


def most_confident(references: int) -> int:
    """How many of the top detections a good model would have mostly right."""
    return max(references, 10)


def top(detections: pl.DataFrame, count: int) -> pl.DataFrame:
    return detections.top_k(count, by=["score", "row"]).sort("row")


def quality(iou: Floats) -> float:
    """A close match counts 1, and a loose one a half."""
    return float(np.count_nonzero(iou >= 0.5) + np.count_nonzero(iou >= 0.75)) / 2


def close_pairs(references: pl.DataFrame, detections: pl.DataFrame) -> pl.DataFrame:
    """The pairs that overlap by a half, unless heaps of equal boxes make them too many to tell anything."""
    pairs = overlapping_pairs(references, detections, 0.5).head(_MOST_PAIRS).collect()
    return pairs.sort("iou", "detection", "reference") if len(pairs) < _MOST_PAIRS else pairs.clear()


def best_pairs(references: pl.DataFrame, detections: pl.DataFrame) -> pl.DataFrame:
    """For each reference, the detection that overlaps it most, if by a half."""
    return close_pairs(references, detections).unique("reference", keep="last", maintain_order=True)

"""The match result of one scope at one IoU limit, by row."""

from typing import NamedTuple

import numpy as np

from boxscore.arrays import Flags, Floats, Integers, flagged


class Pairs(NamedTuple):
    """Parallel arrays, in no set order."""

    detection: Integers
    reference: Integers
    iou: Floats

    def where(self, chosen: Flags) -> "Pairs":
        return self.take(np.flatnonzero(chosen))

    def take(self, rows: Integers) -> "Pairs":
        return Pairs(self.detection.take(rows), self.reference.take(rows), self.iou.take(rows))


class Judged(NamedTuple):
    tp: Flags  # By detection, as is `fp`. One that is neither is ignored.
    fp: Flags
    matches: Pairs
    hits: Pairs  # The matches that are true positives.
    references: int

    def overlap(self) -> Floats:
        """By detection: a true positive's IoU, or else 0."""
        iou = np.zeros(len(self.tp))
        iou[self.hits.detection] = self.hits.iou
        return iou

    def found(self, accepted: Flags | None = None) -> Flags:
        """By reference: it has a true positive, perhaps among the accepted detections only."""
        reference = self.hits.reference
        return flagged(
            reference if accepted is None else reference[accepted.take(self.hits.detection)], self.references
        )

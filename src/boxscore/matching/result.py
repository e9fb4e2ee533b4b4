"""The match result: which pairs were made, and whether each detection is a true positive, a false one, or ignored."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from boxscore.basics.arrays import Flags, Floats, Integers, flagged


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


@dataclass(frozen=True, eq=False)
class Matches:
    """The pairs made in one scope at any of several IoU limits: parallel arrays, by rank."""

    limits: tuple[float, ...]
    rank: Integers
    detection: Integers
    reference: Integers
    iou: Floats
    taken: Integers  # Bit i is set if the pair was matched at `limits[i]`.
    hit: Flags  # True if making this pair gives a true positive; False if it makes the detection ignored.

    def bit(self, limit: float) -> int:
        return 1 << self.limits.index(limit)

    def at(self, limit: float) -> Integers:
        """The rows that are taken at one limit."""
        return np.flatnonzero((self.taken & self.bit(limit)) != 0)

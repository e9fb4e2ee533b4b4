"""Turn overlapping pairs into the ordered candidates that the matcher walks through.

The protocols differ in which references a detection may take, and in which it prefers. The greedy walk is the same
for all.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from boxscore.basics.arrays import Flags, Floats, Integers, run_starts
from boxscore.basics.sorting import sort_rows
from boxscore.matching.order import Ranking
from boxscore.protocols import Protocol
from boxscore.tables import Dataset

IF_COUNTED = 1  # The candidate is valid in the scopes that count its reference.
IF_IGNORED = 2  # It is valid in the scopes that ignore its reference.
ALWAYS = IF_COUNTED | IF_IGNORED
REUSABLE = 4  # Taking it leaves the reference free, and is never a true positive.

_PAIRS_IN_CACHE = 50_000
_MOST_PAIRS_AT_ONCE = 200_000


@dataclass(frozen=True)
class Candidates:
    """Parallel arrays, in the order in which detections are matched, and then in each one's order of preference."""

    detection: Integers
    reference: Integers
    iou: Floats
    terms: Integers

    def having(self, terms: int) -> Flags:
        flags: Flags = (self.terms & terms) != 0
        return flags


class CandidatePairs:
    """All the pairs, cut into parts of whole images that can be matched apart."""

    def __init__(self, pairs: pl.DataFrame, ranking: Ranking, dataset: Dataset, protocol: Protocol) -> None:
        self._protocol = protocol
        self._detection, self._reference, self._iou = (pairs[name].to_numpy() for name in pairs.columns)
        self._score = dataset.detections["score"].to_numpy()
        self._crowd, ignore = (dataset.references[name].to_numpy() for name in ("crowd", "ignore"))
        self._reusable = (self._crowd & (protocol.crowd == "absorb")) | (ignore & (protocol.ignore == "reusable"))

        rows = sort_rows(ranking.match_order.take(self._detection)).rows
        if not ranking.kept.all():
            rows = rows[ranking.kept.take(self._detection.take(rows))]
        image = dataset.detections["image_index"].to_numpy().take(self._detection.take(rows))
        parts = -(-len(rows) // _PAIRS_IN_CACHE)
        cuts = np.searchsorted(image, image.take(np.arange(1, parts) * len(rows) // max(parts, 1)))
        self.parts = np.split(rows, cuts)

    def batches(self, part: Integers) -> list[Integers]:
        """Cut a part between detections, if one crowded image has made it large. The batches go in order."""
        if len(part) <= _MOST_PAIRS_AT_ONCE:
            return [part]
        starts = np.flatnonzero(run_starts(self._detection.take(part)))
        return np.split(part, starts[run_starts(starts // _MOST_PAIRS_AT_ONCE)][1:])

    def candidates(self, part: Integers) -> Candidates:
        """The references that each of these pairs' detections may take, the most preferred first."""
        protocol = self._protocol
        detection, reference, iou = self._detection.take(part), self._reference.take(part), self._iou.take(part)
        owner = np.cumsum(run_starts(detection), dtype=np.uint32)

        def best(rows: Integers) -> Integers:
            return rows[run_starts(owner.take(rows))]

        def has_choice(rows: Integers) -> Flags:
            first = run_starts(owner.take(rows))
            return ~(first & np.roll(first, -1))

        preferred: Integers = np.arange(len(part))
        rivals = np.flatnonzero(has_choice(preferred))
        ties = reference.take(rivals) if protocol.iou_ties == "first" else ~reference.take(rivals)
        preferred[rivals] = rivals.take(sort_rows(owner.take(rivals), iou.take(rivals), ties).rows)

        tiers: list[tuple[Integers, Integers | int]] = []
        regions = preferred[:0]
        if protocol.candidates == "best" or protocol.crowd == "credit":  # Here crowds are a last resort.
            in_crowd = self._crowd.take(reference.take(preferred))
            preferred, regions = preferred[~in_crowd], best(preferred[in_crowd])
        if protocol.candidates == "best":
            tiers.append((best(preferred), ALWAYS))
        else:  # Counted references first, then ignored ones. With no choice to make, one candidate does for both.
            choice = has_choice(preferred)
            tiers += [(preferred, np.where(choice, IF_COUNTED, ALWAYS)), (preferred[choice], IF_IGNORED)]
        if protocol.crowd == "credit":
            tiers.append((regions[self._score.take(detection.take(regions)) > 0], IF_COUNTED))
        tiers.append((regions, ALWAYS | REUSABLE))

        listed = np.concatenate([rows for rows, _ in tiers])
        terms = np.concatenate([np.full(len(rows), terms, dtype=np.uint8) for rows, terms in tiers])
        order = np.argsort(owner.take(listed), kind="stable")  # A merge: each tier is in order already.
        listed = listed.take(order)
        reference = reference.take(listed)
        terms = terms.take(order) | (self._reusable.take(reference) * np.uint8(REUSABLE))
        return Candidates(detection.take(listed), reference, iou.take(listed), terms)

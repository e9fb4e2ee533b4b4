"""Match a data set once, and on demand for any further IoU limit or scope."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from boxscore.basics.arrays import Flags, Integers, flagged, together
from boxscore.basics.sorting import sort_rows
from boxscore.errors import TooManyPairsError
from boxscore.matching.candidates import IF_COUNTED, IF_IGNORED, REUSABLE, CandidatePairs, Candidates
from boxscore.matching.greedy import match_greedily
from boxscore.matching.order import Ranking, rank_detections
from boxscore.matching.result import Judged, Matches, Pairs
from boxscore.matching.scopes import Scope
from boxscore.overlap import least_overlap, overlapping_pairs
from boxscore.protocols import Protocol
from boxscore.tables import Dataset, adapt

_WORD = 64
_FEW_PAIRS = 5_000_000
SPARE_PAIRS = 20_000_000


class Matcher:
    """A data set under a protocol, with every match made so far."""

    def __init__(self, dataset: Dataset, protocol: Protocol) -> None:
        self.as_read, self.dataset, self.protocol = dataset, adapt(dataset, protocol), protocol
        self._made: dict[tuple[Scope, float], Matches] = {}
        self._counted: dict[Scope, Flags] = {}

    @cached_property
    def ranking(self) -> Ranking:
        return rank_detections(self.dataset, self.protocol)

    def counted(self, scope: Scope) -> Flags:
        """One flag for each reference: whether it counts in this scope, so that missing it is a false negative."""
        if scope not in self._counted:
            self._counted[scope] = scope.counted(self.dataset, self.protocol)
        return self._counted[scope]

    def fp_if_unmatched(self, scope: Scope) -> Flags:
        """One flag for each detection: whether it is a false positive in this scope if it matches nothing."""
        return self.ranking.fp_if_unmatched & scope.holds(self.dataset.detections["box_area"].to_numpy(), self.protocol)

    def matches(self, scope: Scope, limit: float) -> Matches:
        self.match([scope], [limit])
        return self._made[scope, limit]

    def judged(self, scope: Scope, limit: float) -> Judged:
        """Which detections are true positives, false positives or neither, in one scope at one IoU limit."""
        matches, fp = self.matches(scope, limit), self.fp_if_unmatched(scope)
        rows = matches.at(limit)
        made, hit = Pairs(matches.detection, matches.reference, matches.iou).take(rows), matches.hit.take(rows)
        fp[made.detection] = False
        return Judged(flagged(made.detection[hit], len(fp)), fp, made, made.where(hit), len(self.dataset.references))

    def match(self, scopes: Sequence[Scope], limits: Sequence[float]) -> None:
        """Make the missing matches of these scopes and limits together, which is far cheaper than apart."""
        missing = [(scope, limit) for scope in scopes for limit in limits if (scope, limit) not in self._made]
        if not missing:
            return
        scopes = list(dict.fromkeys(scope for scope, _ in missing))
        limits = sorted({limit for _, limit in missing})
        join = partial(self.overlaps, self.dataset.references, self.dataset.detections, limits[0])
        ranking, pairs = together(len(self.dataset.detections), lambda: self.ranking, join)
        candidate_pairs = CandidatePairs(pairs, ranking, self.dataset, self.protocol)
        for some_limits in (tuple(limits[start : start + _WORD]) for start in range(0, len(limits), _WORD)):
            step = _WORD // len(some_limits)
            for start in range(0, len(scopes), step):
                self._match_word(candidate_pairs, scopes[start : start + step], some_limits)

    def overlaps(
        self, references: pl.DataFrame, detections: pl.DataFrame, at_least: float, images: pl.Series | None = None
    ) -> pl.DataFrame:
        """The `overlapping_pairs` of some of the boxes, unless they are too many to hold."""
        images = self.dataset.images["image"] if images is None else images
        most = SPARE_PAIRS + 4 * (len(references) + len(detections))
        plan = overlapping_pairs(references, detections, at_least, self.protocol.geometry, images).head(most + 1)
        # Streaming stops at the limit. Where even all pairs are few, the other engine starts sooner.
        pairs = plan.collect(engine="in-memory" if len(references) * len(detections) < _FEW_PAIRS else "streaming")
        if len(pairs) > most:
            worst = detections["image_index"].gather(pairs["detection"].gather_every(100)).mode()[0]
            raise TooManyPairsError(
                f"More than {most:,} pairs of boxes overlap, many of them in image "
                f"{images[worst]!r}. Remove its repeated boxes, or leave that image out."
            )
        return pairs

    def _match_word(self, candidate_pairs: CandidatePairs, scopes: Sequence[Scope], limits: tuple[float, ...]) -> None:
        """Match up to 64 combinations of scope and IoU limit at once. Each has one bit of a 64-bit integer.

        `reaching[n]` has the bits of the lowest n limits in every scope, and `counting[r]` those of the scopes that
        count reference r. A candidate is allowed where its IoU reaches the limit and its terms hold in the scope.
        """
        lowest_bits = np.array([(1 << count) - 1 for count in range(len(limits) + 1)], dtype=np.uint64)
        shifts = {scope: np.uint64(place * len(limits)) for place, scope in enumerate(scopes)}
        reaching = np.bitwise_or.reduce([lowest_bits << shift for shift in shifts.values()])
        counting = np.zeros(len(self.dataset.references), dtype=np.uint64)
        for scope, shift in shifts.items():
            counting |= self.counted(scope) * (lowest_bits[-1] << shift)

        used = np.zeros_like(counting)  # By reference: the settings in which an earlier batch took it.

        def match_part(part: Integers) -> list[list[NDArray[Any]]]:
            batches = candidate_pairs.batches(part)
            return [match_batch(candidate_pairs.candidates(batch), is_alone=len(batches) == 1) for batch in batches]

        def match_batch(candidates: Candidates, is_alone: bool) -> list[NDArray[Any]]:
            limits_reached = np.zeros(len(candidates.iou), dtype=np.uint8)
            for least in least_overlap(limits, self.protocol.geometry):
                limits_reached += candidates.iou >= least
            counted, reusable = counting.take(candidates.reference), candidates.having(REUSABLE)
            terms_hold = (counted * candidates.having(IF_COUNTED)) | (~counted * candidates.having(IF_IGNORED))
            allowed = reaching.take(limits_reached) & terms_hold
            if not is_alone:
                allowed &= ~(used.take(candidates.reference) * ~reusable)
            taken = match_greedily(candidates.detection, candidates.reference, reusable, allowed)
            made = np.flatnonzero(taken != 0)
            if not is_alone:
                np.bitwise_or.at(used, candidates.reference.take(made), taken.take(made) * ~reusable.take(made))
            columns = (candidates.detection, candidates.reference, candidates.iou, taken, counted * ~reusable)
            rank = self.ranking.rank.take(self.ranking.match_order.take(candidates.detection.take(made)))
            return [rank, *(column.take(made) for column in columns)]

        size = sum(map(len, candidate_pairs.parts))
        by_part = together(size, *(partial(match_part, part) for part in candidate_pairs.parts))
        ranks, *columns = zip(*chain.from_iterable(by_part), strict=True)
        order, rank = sort_rows(np.concatenate(ranks))
        detection, reference, iou, taken, hit = together(size, *(partial(_gather, parts, order) for parts in columns))
        narrow = np.min_scalar_type(lowest_bits[-1])
        for scope, shift in shifts.items():
            bits = (taken >> shift).astype(narrow) & narrow.type(lowest_bits[-1])
            matches = Matches(limits, rank, detection, reference, iou, bits, (hit & (np.uint64(1) << shift)) != 0)
            self._made |= {(scope, limit): matches for limit in limits}


def _gather(parts: Sequence[NDArray[Any]], order: Integers) -> NDArray[Any]:
    return np.concatenate(parts).take(order)

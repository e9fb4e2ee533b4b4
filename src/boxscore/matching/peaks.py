"""The peaks of every precision-recall curve: the places where a run of true positives ends.

Peaks hold all that interpolated AP needs in a fraction of the rows. The false positives ahead of a match
follow from its rank, so finding them visits only the matched detections.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.arrays import Flags, Integers, expand, inverse, run_starts, sort_rows, together
from boxscore.matching.matcher import Matcher, Matches
from boxscore.matching.scopes import Scope

_Columns = dict[str, Integers]
_STOPS_IN_CACHE = 100_000


class Peaks(NamedTuple):
    """A curve is one scope, IoU limit, slice of images and class that has references."""

    # scope and limit (as positions), image_slice, class_index, references, tp, and tp_N within a cap of N.
    curves: pl.DataFrame
    # curve (a row of `curves`), and the tp and fp so far. Each curve ends with its last detection.
    points: pl.DataFrame


@dataclass(frozen=True)
class _Lineup:
    """The detections by group (slice of images, then class), each group in rank order."""

    detection: Integers
    group: Integers
    reference_group: Integers
    place: Integers | None = None  # By rank, unless the line-up is the ranking itself.


def find_peaks(
    matcher: Matcher,
    scopes: Sequence[tuple[Scope, Sequence[int]]],
    limits: Sequence[float],
    image_slice: Integers | None,
) -> Peaks:
    """Return the peaks of every curve. `scopes` gives the caps to count for each; `image_slice` is by image."""
    matcher.match([scope for scope, _ in scopes], limits)
    lineup = _line_up(matcher, image_slice)
    jobs = [partial(_scope_peaks, matcher, lineup, scope, caps, limits) for scope, caps in scopes]
    batches = [
        (curves | {"scope": np.full(len(curves["group"]), scope)}, points)
        for scope, found in enumerate(together(len(lineup.group), *jobs))
        for curves, points in found
    ]
    curves, points = (_stack([batch[part] for batch in batches]) for part in (0, 1))
    curves["image_slice"], curves["class_index"] = np.divmod(curves.pop("group"), len(matcher.dataset.classes) or 1)
    curve = np.repeat(np.arange(len(curves["scope"]), dtype=np.uint32), curves.pop("points"))
    return Peaks(
        pl.DataFrame({name: column.astype(np.uint32) for name, column in curves.items()}),
        pl.DataFrame({"curve": pl.Series(curve).set_sorted(), **points}),
    )


def _stack(parts: list[_Columns]) -> _Columns:
    """Join tables end to end. A cap that a scope did not ask for repeats its `tp`."""
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: np.concatenate([part.get(name, part["tp"]) for part in parts]) for name in names}


def _line_up(matcher: Matcher, image_slice: Integers | None) -> _Lineup:
    ranking, references = matcher.ranking, matcher.dataset.references
    reference_class = references["class_index"].to_numpy()
    if image_slice is None:
        return _Lineup(ranking.detection, ranking.class_index, reference_class)
    first_group = image_slice.astype(np.int64) * len(matcher.dataset.classes)
    ranks, group = sort_rows(first_group.take(ranking.image_index) + ranking.class_index)
    reference_group = first_group.take(references["image_index"].to_numpy()) + reference_class
    return _Lineup(ranking.detection.take(ranks), group, reference_group, inverse(ranks))


def _scope_peaks(
    matcher: Matcher, lineup: _Lineup, scope: Scope, caps: Sequence[int], limits: Sequence[float]
) -> list[tuple[_Columns, _Columns]]:
    counted = np.sort(lineup.reference_group.compress(matcher.counted(scope)))
    firsts = np.flatnonzero(run_starts(counted))
    groups = counted.take(firsts).astype(lineup.group.dtype)
    references = np.diff(firsts, append=len(counted))
    liable = matcher.liable(scope)
    places: dict[Matches, list[int]] = {}
    for place, limit in enumerate(limits):
        places.setdefault(matcher.matches(scope, limit), []).append(place)
    batches = []
    for matches, own in places.items():
        depth = matcher.ranking.depth.take(matches.detection if caps else [])
        walk = _Walk(matches, liable, lineup, groups, {f"tp_{cap}": depth < cap for cap in caps})
        step = 1 + _STOPS_IN_CACHE // (len(walk) + 1)
        for some in (own[start : start + step] for start in range(0, len(own), step)):
            totals, points = walk.peaks([matches.bit(limits[place]) for place in some])
            keys = {"group": np.tile(groups, len(some)), "references": np.tile(references, len(some))}
            batches.append((keys | totals | {"limit": np.repeat(some, len(groups))}, points))
    return batches


class _Walk:
    """Stops at each matched detection of the given groups, in line-up order, and at each group's end.

    Every liable detection between one stop and the next is a false positive.
    """

    def __init__(
        self, matches: Matches, liable: Flags, lineup: _Lineup, groups: Integers, within_cap: dict[str, Flags]
    ) -> None:
        if liable.all():
            passed = np.arange(len(liable) + 1, dtype=np.uint32)
        else:
            passed = np.zeros(len(liable) + 1, dtype=np.uint32)
            np.cumsum(liable.take(lineup.detection), out=passed[1:])
        rows = np.flatnonzero((matches.taken != 0) & (matches.hit | liable.take(matches.detection)))
        places = matches.rank.take(rows)
        if lineup.place is not None:
            order, places = sort_rows(lineup.place.take(places))
            rows = rows.take(order)

        begins, ends = (np.searchsorted(lineup.group, groups, side=side) for side in ("left", "right"))
        first, last = (np.searchsorted(places, edge.astype(places.dtype)) for edge in (begins, ends))
        group, step = expand(last - first + 1)
        stops = first.take(group) + step
        rows, places = np.append(rows, 0).take(stops), np.append(places, 0).take(stops)
        self._ends = np.cumsum(last - first + 1) - 1
        rows[self._ends] = len(matches.rank)

        self._before, self._after = passed.take(places), passed.take(places + 1, mode="clip")
        self._before[self._ends], self._after[self._ends] = passed.take(ends), passed.take(np.roll(begins, -1))
        self._taken = np.append(matches.taken, ~matches.taken.dtype.type(0)).take(rows)
        self._hit = np.append(matches.hit, False).take(rows)
        self._capped = {name: np.append(flags, False).take(rows) & self._hit for name, flags in within_cap.items()}

    def __len__(self) -> int:
        return len(self._taken)

    def peaks(self, bits: list[int]) -> tuple[_Columns, _Columns]:
        """Walk once for each IoU limit's bit. Return each limit and group's totals, and all their points."""
        laps = [np.flatnonzero((self._taken & bit) != 0) for bit in bits]
        lap_starts = accumulate(map(len, laps[:-1]), initial=0)
        ends = np.concatenate(
            [lap.searchsorted(self._ends) + start for lap, start in zip(laps, lap_starts, strict=True)]
        )
        stops = laps[0] if len(laps) == 1 else np.concatenate(laps)
        begins = np.concatenate([[0], ends[:-1] + 1])[: len(ends)]
        false, after = self._before.take(stops), self._after.take(stops)
        false[1:] -= after[:-1]
        false[:1] -= after[-1:]  # The last stop leads back to where the first group begins.

        is_peak = np.empty(len(stops), dtype=bool)
        is_peak[:-1], is_peak[ends] = false[1:] != 0, True
        peaks = np.flatnonzero(is_peak)
        totals: _Columns = {"points": np.searchsorted(peaks, ends, side="right") - np.searchsorted(peaks, begins)}
        points: _Columns = {}
        for name, steps in (("tp", self._hit.take(stops).astype(np.uint32)), ("fp", false)):
            totals[name] = np.add.reduceat(steps, begins, dtype=np.uint32)
            steps[begins[1:]] -= totals[name][:-1]  # So that the running total starts afresh in each group.
            points[name] = steps.cumsum(dtype=np.uint32).take(peaks)
        for name, flags in self._capped.items():
            totals[name] = np.add.reduceat(flags.take(stops), begins, dtype=np.uint32)
        return totals, points

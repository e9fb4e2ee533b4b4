"""The peaks of every precision-recall curve: the places where a run of true positives ends.

CurvePoints hold all that interpolated AP needs in a fraction of the rows. The false positives ahead of a match
follow from its place, so finding them visits only the matched detections.
"""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.basics.arrays import Columns, Flags, Integers, expand, together
from boxscore.basics.sorting import KeyCounts
from boxscore.engine.ranked_detections import Caps, Verdicts

_CURVE = ["scope", "limit", "group"]


_STOPS_IN_CACHE = 100_000


class CurvePoints(NamedTuple):
    """A curve is one scope, IoU limit and group that has references."""

    # scope and limit (as positions), group, references, tp, fp, and tp_N within a cap of N.
    curves: pl.DataFrame
    # curve (a row of `curves`), and the tp and fp so far. Each curve ends with its last detection.
    points: pl.DataFrame


def find_curve_points(
    batch: Columns, references: Sequence[KeyCounts], limits: int, caps: Sequence[Caps]
) -> CurvePoints:
    """Return the peaks in a stretch of a line-up. `references` and `caps` have an entry a scope."""
    jobs = (
        partial(_scope_peaks, batch, scope, *own, limits)
        for scope, own in enumerate(zip(references, caps, strict=True))
    )
    batches = [batch for found in together(len(batch["group"]), *jobs) for batch in found]
    curves, points = (_stack([batch[part] for batch in batches]) for part in (0, 1))
    curve = np.repeat(np.arange(len(curves["scope"]), dtype=np.uint32), curves.pop("points"))
    return CurvePoints(
        pl.DataFrame(
            {name: column.astype(np.int64 if name == "group" else np.uint32) for name, column in curves.items()}
        ),
        pl.DataFrame({"curve": pl.Series(curve).set_sorted(), **points}),
    )


def _stack(parts: list[Columns]) -> Columns:
    """Join tables end to end. A cap that a scope did not ask for repeats its `tp`."""
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: np.concatenate([part.get(name, part["tp"]) for part in parts]) for name in names}


def _scope_peaks(
    batch: Columns, scope: int, references: KeyCounts, caps: Caps, limits: int
) -> list[tuple[Columns, Columns]]:
    groups = references.keys.astype(batch["group"].dtype)
    walk = _Walk(Verdicts.among(batch, scope), batch, groups, caps)
    step, batches = 1 + _STOPS_IN_CACHE // (len(walk) + 1), []
    for some in (range(start, min(start + step, limits)) for start in range(0, limits, step)):
        totals, points = walk.peaks([1 << limit for limit in some])
        keys = {"scope": np.full(len(some) * len(groups), scope), "limit": np.repeat(some, len(groups))}
        keys |= {"group": np.tile(groups, len(some)), "references": np.tile(references.counts, len(some))}
        batches.append((keys | totals, points))
    return batches


class _Walk:
    """Stops at each matched detection of the given groups, in line-up order, and at each group's end.

    Every fp_if_unmatched detection between one stop and the next is a false positive.
    """

    def __init__(self, verdicts: Verdicts, batch: Columns, groups: Integers, caps: Caps) -> None:
        if verdicts.fp_if_unmatched.all():
            passed = np.arange(len(verdicts.fp_if_unmatched) + 1, dtype=np.uint32)
        else:
            passed = np.zeros(len(verdicts.fp_if_unmatched) + 1, dtype=np.uint32)
            np.cumsum(verdicts.fp_if_unmatched, out=passed[1:])
        matched = np.flatnonzero(verdicts.taken != 0)
        begins, ends = (np.searchsorted(batch["group"], groups, side=side) for side in ("left", "right"))
        first, last = np.searchsorted(matched, begins), np.searchsorted(matched, ends)
        group, step = expand(last - first + 1)
        rows = first.take(group) + step
        self._ends = np.cumsum(last - first + 1) - 1
        rows[self._ends] = len(matched)

        def at_stops(column: Integers, at_ends: int) -> Integers:
            return np.append(column.take(matched), column.dtype.type(at_ends)).take(rows)

        places = np.append(matched, 0).take(rows)
        self._before, self._after = passed.take(places), passed.take(places + 1, mode="clip")
        self._before[self._ends], self._after[self._ends] = passed.take(ends), passed.take(np.roll(begins, -1))
        self._taken, self._tp = at_stops(verdicts.taken, np.iinfo(verdicts.taken.dtype).max), at_stops(verdicts.tp, 0)
        self._within: dict[str, Flags] = {f"tp_{cap}": at_stops(batch["rank_under_cap"], 0) < cap for cap in caps}

    def __len__(self) -> int:
        return len(self._taken)

    def peaks(self, bits: list[int]) -> tuple[Columns, Columns]:
        """Walk once for each IoU limit's bit. Return each limit and group's totals, and all their points."""
        laps = [np.flatnonzero((self._taken & bit) != 0) for bit in bits]
        lap_starts = accumulate(map(len, laps[:-1]), initial=0)
        ends = np.concatenate(
            [lap.searchsorted(self._ends) + start for lap, start in zip(laps, lap_starts, strict=True)]
        )
        stops = laps[0] if len(laps) == 1 else np.concatenate(laps)
        hit = np.concatenate([(self._tp.take(lap) & bit) != 0 for lap, bit in zip(laps, bits, strict=True)])
        begins = np.concatenate([[0], ends[:-1] + 1])[: len(ends)]
        false, after = self._before.take(stops), self._after.take(stops)
        false[1:] -= after[:-1]
        false[:1] -= after[-1:]  # The last stop leads back to where the first group begins.

        is_peak = np.empty(len(stops), dtype=bool)
        is_peak[:-1], is_peak[ends] = false[1:] != 0, True
        peaks = np.flatnonzero(is_peak)
        totals: Columns = {"points": np.searchsorted(peaks, ends, side="right") - np.searchsorted(peaks, begins)}
        points: Columns = {}
        for name, steps in (("tp", hit.astype(np.uint32)), ("fp", false)):
            totals[name] = np.add.reduceat(steps, begins, dtype=np.uint32)
            steps[begins[1:]] -= totals[name][:-1]  # So that the running total starts afresh in each group.
            points[name] = steps.cumsum(dtype=np.uint32).take(peaks)
        for name, within in self._within.items():
            totals[name] = np.add.reduceat(within.take(stops) & hit, begins, dtype=np.uint32)
        return totals, points


def _only(peaks: CurvePoints, chosen: pl.Expr) -> CurvePoints:
    kept, curve = peaks.curves.select(chosen).to_series(), pl.col("curve")
    points = peaks.points.filter(pl.lit(kept).gather(curve))
    return CurvePoints(peaks.curves.filter(kept), points.with_columns(curve=pl.lit(kept.cum_sum()).gather(curve) - 1))


def _continued(earlier: CurvePoints, peaks: CurvePoints) -> CurvePoints:
    """Put the beginnings of some curves in front of their next stretches. Both list the curves in one order."""
    totals = [name for name in peaks.curves.columns if name not in (*_CURVE, "references")]
    before = peaks.curves.select(_CURVE).join(earlier.curves, on=_CURVE, how="left", maintain_order="left")
    places = before["references"].is_not_null().arg_true()
    before, curve = before.fill_null(0), pl.col("curve")
    beginnings = earlier.points.with_columns(curve=pl.lit(places).gather(curve))
    stretches = peaks.points.with_columns(pl.col(name) + pl.lit(before[name]).gather(curve) for name in ("tp", "fp"))
    return CurvePoints(
        peaks.curves.with_columns(peaks.curves[name] + before[name] for name in totals),
        pl.concat([beginnings, stretches]).sort("curve", maintain_order=True),
    )

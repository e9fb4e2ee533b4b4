"""The points of each precision-recall curve that can lie on its envelope: where a streak of true positives ends.

They hold all that interpolated AP needs in a fraction of the rows. The false positives ahead of a match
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
from boxscore.engine.ranked_detections import Caps, Outcomes

_CURVE = ["scope", "limit", "group"]


_ROWS_IN_CACHE = 100_000


class CurvePoints(NamedTuple):
    """A curve is one scope, IoU limit and group that has references."""

    # One row for each curve: scope and limit (as indices), group, references, tp, fp, and tp_N within a cap of N.
    curves: pl.DataFrame
    # curve (a row of `curves`), and the tp and fp so far. Each curve ends with its last detection.
    points: pl.DataFrame


def find_curve_points(
    batch: Columns, references: Sequence[KeyCounts], limits: int, caps: Sequence[Caps]
) -> CurvePoints:
    """Return the points in one batch of the ranked detections. `references` and `caps` have an entry for each scope."""
    jobs = (
        partial(_points_of_scope, batch, scope, *own, limits)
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


def _points_of_scope(
    batch: Columns, scope: int, references: KeyCounts, caps: Caps, limits: int
) -> list[tuple[Columns, Columns]]:
    groups = references.keys.astype(batch["group"].dtype)
    walk = _Walk(Outcomes.among(batch, scope), batch, groups, caps)
    step, batches = 1 + _ROWS_IN_CACHE // (len(walk) + 1), []
    for some in (range(start, min(start + step, limits)) for start in range(0, limits, step)):
        totals, points = walk.points([1 << limit for limit in some])
        keys = {"scope": np.full(len(some) * len(groups), scope), "limit": np.repeat(some, len(groups))}
        keys |= {"group": np.tile(groups, len(some)), "references": np.tile(references.counts, len(some))}
        batches.append((keys | totals, points))
    return batches


class _Walk:
    """Counts true and false positives down the ranking, visiting only the matched detections and each group's end.

    Each detection that lies between two visited rows is a false positive, unless it is ignored. `passed[i]` counts the
    detections ahead of row i that would be false positives if unmatched. `_before` and `_after` are that count just
    before and just after each visited row, so their difference between neighbours is the false positives in between.
    """

    def __init__(self, outcomes: Outcomes, batch: Columns, groups: Integers, caps: Caps) -> None:
        if outcomes.fp_if_unmatched.all():
            passed = np.arange(len(outcomes.fp_if_unmatched) + 1, dtype=np.uint32)
        else:
            passed = np.zeros(len(outcomes.fp_if_unmatched) + 1, dtype=np.uint32)
            np.cumsum(outcomes.fp_if_unmatched, out=passed[1:])
        matched = np.flatnonzero(outcomes.taken != 0)
        begins, ends = (np.searchsorted(batch["group"], groups, side=side) for side in ("left", "right"))
        first, last = np.searchsorted(matched, begins), np.searchsorted(matched, ends)
        group, step = expand(last - first + 1)
        rows = first.take(group) + step
        self._ends = np.cumsum(last - first + 1) - 1
        rows[self._ends] = len(matched)

        def at_visited(column: Integers, at_ends: int) -> Integers:
            return np.append(column.take(matched), column.dtype.type(at_ends)).take(rows)

        places = np.append(matched, 0).take(rows)
        self._before, self._after = passed.take(places), passed.take(places + 1, mode="clip")
        self._before[self._ends], self._after[self._ends] = passed.take(ends), passed.take(np.roll(begins, -1))
        self._taken, self._tp = (
            at_visited(outcomes.taken, np.iinfo(outcomes.taken.dtype).max),
            at_visited(outcomes.tp, 0),
        )
        self._within: dict[str, Flags] = {f"tp_{cap}": at_visited(batch["rank_under_cap"], 0) < cap for cap in caps}

    def __len__(self) -> int:
        return len(self._taken)

    def points(self, bits: list[int]) -> tuple[Columns, Columns]:
        """Walk once for each IoU limit's bit. Return each limit and group's totals, and all their points."""
        by_limit = [np.flatnonzero((self._taken & bit) != 0) for bit in bits]
        offsets = accumulate(map(len, by_limit[:-1]), initial=0)
        ends = np.concatenate(
            [rows.searchsorted(self._ends) + start for rows, start in zip(by_limit, offsets, strict=True)]
        )
        visited = by_limit[0] if len(by_limit) == 1 else np.concatenate(by_limit)
        hit = np.concatenate([(self._tp.take(rows) & bit) != 0 for rows, bit in zip(by_limit, bits, strict=True)])
        begins = np.concatenate([[0], ends[:-1] + 1])[: len(ends)]
        fp, after = self._before.take(visited), self._after.take(visited)
        fp[1:] -= after[:-1]
        fp[:1] -= after[-1:]  # The last row's `after` is the count where the first group begins.

        ends_a_streak = np.empty(len(visited), dtype=bool)
        ends_a_streak[:-1], ends_a_streak[ends] = fp[1:] != 0, True
        streak_ends = np.flatnonzero(ends_a_streak)
        totals: Columns = {
            "points": np.searchsorted(streak_ends, ends, side="right") - np.searchsorted(streak_ends, begins)
        }
        points: Columns = {}
        for name, steps in (("tp", hit.astype(np.uint32)), ("fp", fp)):
            totals[name] = np.add.reduceat(steps, begins, dtype=np.uint32)
            steps[begins[1:]] -= totals[name][:-1]  # So that the running total starts afresh in each group.
            points[name] = steps.cumsum(dtype=np.uint32).take(streak_ends)
        for name, within in self._within.items():
            totals[name] = np.add.reduceat(within.take(visited) & hit, begins, dtype=np.uint32)
        return totals, points


def only_curves(found: CurvePoints, chosen: pl.Expr) -> CurvePoints:
    kept, curve = found.curves.select(chosen).to_series(), pl.col("curve")
    points = found.points.filter(pl.lit(kept).gather(curve))
    return CurvePoints(found.curves.filter(kept), points.with_columns(curve=pl.lit(kept.cum_sum()).gather(curve) - 1))


def continued(earlier: CurvePoints, found: CurvePoints) -> CurvePoints:
    """Join the curves that an earlier batch left open to their points in this. Both list the curves in one order."""
    totals = [name for name in found.curves.columns if name not in (*_CURVE, "references")]
    before = found.curves.select(_CURVE).join(earlier.curves, on=_CURVE, how="left", maintain_order="left")
    places = before["references"].is_not_null().arg_true()
    before, curve = before.fill_null(0), pl.col("curve")
    beginnings = earlier.points.with_columns(curve=pl.lit(places).gather(curve))
    stretches = found.points.with_columns(pl.col(name) + pl.lit(before[name]).gather(curve) for name in ("tp", "fp"))
    return CurvePoints(
        found.curves.with_columns(found.curves[name] + before[name] for name in totals),
        pl.concat([beginnings, stretches]).sort("curve", maintain_order=True),
    )

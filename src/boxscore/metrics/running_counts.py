"""Running counts down each slice's scores: what sweeps, curves and operating points are read from."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial

import numpy as np
import polars as pl

from boxscore.basics.arrays import Columns
from boxscore.basics.sorting import in_group_order, sort_rows
from boxscore.engine.run import Batches
from boxscore.matching import Matcher
from boxscore.metrics.rates import running
from boxscore.metrics.slices import Slicing

_ROWS_AT_ONCE, _FEW_SCOPES = 1_000_000, 3


class Steps:
    """Tables of `slice`, `score`, and the `tp` and `fp` so far, by slice and falling score.

    There is a row for each distinct score, or else for each judged detection. `overlap` adds a column of that
    name: the sum of the true positives' IoUs so far. Slices of the references share the false positives, unless
    `shared` is off.
    """

    def __init__(
        self, slicing: Slicing, iou: float, *, each_detection: bool = False, overlap: bool = False, shared: bool = True
    ) -> None:
        limit = slicing.run.protocol.limit_near(iou)
        self._job = partial(
            _in_rank_order,
            slicing=slicing.counted(),
            limit=limit,
            judged_only=each_detection,
            overlap=overlap,
            shared=shared,
        )
        self._run, self._scopes, self._each_detection = slicing.run, range(len(slicing.scopes)), each_detection
        self._counts = ["tp", "fp", "overlap"] if overlap else ["tp", "fp"]

    @cached_property
    def _batches(self) -> Batches:
        return self._run.ranked(partial(self._job, scopes=self._scopes)).batches

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[pl.LazyFrame]:
        return self._tables(self._batches)

    def _tables(self, batches: Batches) -> Iterator[pl.LazyFrame]:
        held: list[pl.LazyFrame] = []  # A batch's last row starts the next one off.
        for later, batch in zip(reversed(range(len(batches))), batches, strict=True):
            rows = pl.LazyFrame(
                {"slice": batch["group"], "score": batch["score"]} | {name: batch[name] for name in self._counts}
            )
            table = pl.concat([*held, rows.cast({"slice": pl.UInt32}).cast({pl.Boolean: pl.Int64})])
            table = table.set_sorted("slice").with_columns(running(name, ["slice"]) for name in self._counts)
            if not self._each_detection:
                table = table.filter(_differs("score", -1) | _differs("slice", -1))
            if later:
                made = table.collect()
                held, table = [made.tail(1).lazy()], made.head(-1).lazy()
            yield table

    def table(self) -> pl.LazyFrame:
        return self._run.streamed(self.__iter__)

    def hits(self) -> pl.LazyFrame:
        """Without most of the rows that add no true positive, among which is no best threshold.

        Each slice's rows lie together, but the slices come in no set order.
        """
        return self._run.streamed(self._hits)

    def best(
        self,
        goals: Sequence[pl.Expr],
        conditions: Sequence[pl.Expr],
        more: Sequence[pl.Expr],
        costly: Mapping[str, pl.Expr] | None = None,
    ) -> pl.LazyFrame:
        """Of the rows that meet the conditions, each slice's first with the most of each goal in turn.

        `more` adds columns for both. `costly` adds columns for the goals, and only to the rows that are left.
        """

        def top(table: pl.LazyFrame) -> pl.LazyFrame:
            for goal in goals:
                table = table.with_columns(goal=goal).filter(pl.col("goal") == pl.col("goal").max().over("slice"))
            return table.filter(_differs("slice", 1)).drop("goal")

        return top(
            self._run.streamed(
                lambda: (
                    top(table.with_columns(more).filter(True, *conditions).with_columns(**(costly or {})))
                    for table in self._hits()
                )
            )
        )

    def _hits(self) -> Iterator[pl.LazyFrame]:
        adds_a_hit = (pl.col("tp") > 0) & (_differs("tp", 1) | _differs("slice", 1))
        at_once = max(_ROWS_AT_ONCE // max(self._run.box_counts[1], 1), _FEW_SCOPES)
        if len(self._scopes) <= at_once:
            yield from (table.filter(adds_a_hit) for table in self)
            return
        # Each scope needs columns as long as all the detections, so only some scopes are ranked at a time.
        for start in self._scopes[::at_once]:
            batches = self._run.ranked(partial(self._job, scopes=self._scopes[start : start + at_once])).batches
            yield from (table.filter(adds_a_hit).collect().lazy() for table in self._tables(batches))


def _differs(name: str, rows_back: int) -> pl.Expr:
    return pl.col(name).ne_missing(pl.col(name).shift(rows_back))


def _in_rank_order(
    matcher: Matcher, slicing: Slicing, scopes: range, limit: float, judged_only: bool, overlap: bool, shared: bool
) -> tuple[Columns, None]:
    """Each detection stands once in each scope, and its group is its slice."""
    matcher.match([slicing.scopes[place] for place in scopes], [limit])
    detections, by_class = matcher.dataset.detections, "label" in slicing.by
    score, lined = detections["score"].to_numpy(), []
    for place in scopes:
        judged, group = matcher.judged(slicing.scopes[place], limit), slicing.numbers(place, detections)
        rows = matcher.ranking.detection if by_class else sort_rows(group, score).rows
        rows = rows[(judged.tp | judged.fp).take(rows)] if judged_only else rows
        by_row = {"group": group, "score": score, "tp": judged.tp, "fp": judged.fp}
        if shared and (weights := slicing.fp_weights(place, detections)) is not None:
            by_row["fp"] = judged.fp * weights
        by_row |= {"overlap": judged.overlap()} if overlap else {}
        lined.append({"detection": rows} | {name: column.take(rows) for name, column in by_row.items()})
    columns = lined[0] if len(lined) == 1 else {name: np.concatenate([own[name] for own in lined]) for name in lined[0]}
    return in_group_order(columns), None

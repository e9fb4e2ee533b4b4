"""Running counts down each slice's scores: what sweeps, curves and operating points are read from."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl

from boxscore.arrays import Columns, in_group_order, sort_rows
from boxscore.matching import Matcher
from boxscore.metrics.counting import running
from boxscore.metrics.slices import Slicing


class Steps:
    """Tables of `slice`, `score`, and the `tp` and `fp` so far, by slice and falling score.

    There is a row for each distinct score, or else for each judged detection. `overlap` adds a column of that
    name: the sum of the true positives' IoUs so far.
    """

    def __init__(self, slicing: Slicing, iou: float, *, each_detection: bool = False, overlap: bool = False) -> None:
        limit = slicing.run.protocol.limit_near(iou)
        job = partial(_line_up, slicing=slicing.counted(), limit=limit, judged_only=each_detection, overlap=overlap)
        self._run, self._bands, self._each_detection = slicing.run, slicing.run.lined_up(job).bands, each_detection
        self._counts = ["tp", "fp", *["overlap"] * overlap]

    def __len__(self) -> int:
        return len(self._bands)

    def __iter__(self) -> Iterator[pl.LazyFrame]:
        held: list[pl.LazyFrame] = []  # A band's last row starts the next one off.
        for later, band in zip(reversed(range(len(self))), self._bands, strict=True):
            rows = pl.LazyFrame(
                {"slice": band["group"], "score": band["score"]} | {name: band[name] for name in self._counts}
            )
            table = pl.concat([*held, rows.cast({"slice": pl.UInt32, "tp": pl.Int64, "fp": pl.Int64})])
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
        """Without most of the rows that add no true positive. No best threshold is among those."""
        return self._run.streamed(self._hits)

    def best(self, goals: Sequence[pl.Expr], conditions: Sequence[pl.Expr], more: Sequence[pl.Expr]) -> pl.LazyFrame:
        """Each slice's first row with the most of each goal in turn. `more` adds the columns that they need."""

        def top(table: pl.LazyFrame) -> pl.LazyFrame:
            for goal in goals:
                table = table.with_columns(goal=goal).filter(pl.col("goal") == pl.col("goal").max().over("slice"))
            return table.filter(_differs("slice", 1)).drop("goal")

        return top(
            self._run.streamed(
                lambda: (top(table.with_columns(more).filter(True, *conditions)) for table in self._hits())
            )
        )

    def _hits(self) -> Iterator[pl.LazyFrame]:
        return (table.filter(pl.col("tp") > 0, _differs("tp", 1) | _differs("slice", 1)) for table in self)


def _differs(name: str, rows_back: int) -> pl.Expr:
    return pl.col(name).ne_missing(pl.col(name).shift(rows_back))


def _line_up(
    matcher: Matcher, slicing: Slicing, limit: float, judged_only: bool, overlap: bool
) -> tuple[Columns, None]:
    """Each detection stands once in each scope, and its group is its slice."""
    matcher.match(slicing.scopes, [limit])
    detections, by_class = matcher.dataset.detections, "label" in slicing.by
    score, scopes = detections["score"].to_numpy(), []
    for place, scope in enumerate(slicing.scopes):
        judged, group = matcher.judged(scope, limit), slicing.numbers(place, detections)
        rows = matcher.ranking.detection if by_class else sort_rows(group, score).rows
        rows = rows[(judged.tp | judged.fp).take(rows)] if judged_only else rows
        by_row = {"group": group, "score": score, "tp": judged.tp, "fp": judged.fp}
        by_row |= {"overlap": judged.overlap()} if overlap else {}
        scopes.append({"detection": rows} | {name: column.take(rows) for name, column in by_row.items()})
    columns = (
        scopes[0] if len(scopes) == 1 else {name: np.concatenate([own[name] for own in scopes]) for name in scopes[0]}
    )
    return in_group_order(columns), None

"""Each way of averaging a precision-recall curve, written once for every kind of ranking.

AP is the precision of each row, times the part of the recall axis that the row is the first to reach. The rules
for that take Polars expressions or NumPy arrays, so that a resampled curve is averaged by the same definition.

Step 5 of docs/how-map-works.md does the same in a few plain lines.
"""

from typing import TypeVar

import polars as pl

from boxscore.basics.arrays import Floats
from boxscore.metrics.rates import earlier_in_curve, envelope, from_fixed_point, precision, recall, to_fixed_point
from boxscore.protocols import Interpolation

Rates = TypeVar("Rates", pl.Expr, Floats)

_AXIS = {None: 1, "all-point": 1, "11-point": 11, "101-point": 101, "trapezoid": 100, "trapezoid-sloped": 100}


def average_precision(points: pl.LazyFrame, interpolation: Interpolation | None) -> pl.LazyFrame:
    """Return one row a `curve` with its `ap`, in no set order.

    `points` has `curve`, `references`, and the `tp` and `fp` so far; each curve's rows lie together, in
    rank order. With interpolation, it needs only the rows where a streak of true positives ends, and the last.
    """
    tp, curve = pl.col("tp"), pl.col("curve")
    rates = points.select(curve, precision(tp, pl.col("fp")).fill_null(0), recall(tp, pl.col("references")))
    rates, whole = with_reach(rates, interpolation)
    area = to_fixed_point((envelope() if interpolation else pl.col("precision")) * pl.col("width")).sum()
    if has_tail(interpolation):
        area += to_fixed_point(tail(pl.col("precision").last(), pl.col("recall").last()))
    return (
        rates.with_columns(width=pl.col("reached") - earlier_in_curve("reached"))
        .group_by(curve)
        .agg(ap=area)
        .with_columns(ap=from_fixed_point(pl.col("ap"), pl.lit(whole)))
    )


def with_reach(rates: pl.LazyFrame, interpolation: Interpolation | None) -> tuple[pl.LazyFrame, int]:
    """Add `reached`, the length of recall axis that each row covers. Also return the whole axis's length."""
    return rates.with_columns(reached=reached(pl.col("recall"), interpolation)), whole_axis(interpolation)


def whole_axis(interpolation: Interpolation | None) -> int:
    return _AXIS[interpolation]


def reached(recall: Rates, interpolation: Interpolation | None) -> Rates:
    """How much of `whole_axis` a recall covers."""
    if interpolation in (None, "all-point"):
        return recall
    if interpolation in ("11-point", "101-point"):
        nearest, level = _nearest_level(recall, whole_axis(interpolation) - 1)
        return nearest + (level <= recall)
    return (_hundredths_passed(recall) - 0.5).clip(0, None)  # A trapezoid gives the first level half a weight.


def has_tail(interpolation: Interpolation | None) -> bool:
    return interpolation == "trapezoid-sloped"


def tail(precision: Rates, recall: Rates) -> Rates:
    """The area under a straight line from a curve's last point to precision 0 at recall 1."""
    left = 100 - _hundredths_passed(recall)
    area: Rates = precision * left * (left + 1) * 0.005 / (1 - recall).clip(1e-300, None)
    return area


def _hundredths_passed(recall: Rates) -> Rates:
    """Linear interpolation of the envelope reads each level at the first row strictly beyond it."""
    nearest, level = _nearest_level(recall, 100)
    return nearest + (level < recall)


def _nearest_level(recall: Rates, steps: int) -> tuple[Rates, Rates]:
    """The nearest recall level's index and value. The value has the official tools' rounding error, on purpose."""
    nearest = (recall * steps).round()
    return nearest, nearest * (1 / steps)

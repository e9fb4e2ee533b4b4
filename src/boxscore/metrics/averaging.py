"""Each way of averaging a precision-recall curve, written once for every kind of ranking."""

import numpy as np
import polars as pl

from boxscore.arrays import divide
from boxscore.metrics.counting import earlier_in_curve, envelope, from_fixed_point, precision, recall, to_fixed_point
from boxscore.protocols import Interpolation

# The official tools' own floats: some lie just above their decimal, which decides the hit that reaches them.
_HUNDREDTHS, _TENTHS = np.arange(101) * 0.01, np.arange(11) * 0.1
_TRAPEZOID_WEIGHTS = np.r_[0.5, np.ones(99), 0.5]


def average_precision(points: pl.LazyFrame, interpolation: Interpolation | None) -> pl.LazyFrame:
    """Return one row a `curve` with its `ap`, in no set order.

    `points` has `curve`, `references`, and the `tp` and `fp` so far; each curve's rows lie together, in
    rank order. With interpolation, a curve's peaks and last point are enough.
    """
    tp, curve = pl.col("tp"), pl.col("curve")
    rates = points.select(curve, precision(tp, pl.col("fp")).fill_null(0), recall(tp, pl.col("references")))
    rates, whole = _with_reach(rates, interpolation)
    area = to_fixed_point((envelope() if interpolation else pl.col("precision")) * pl.col("width")).sum()
    if interpolation == "trapezoid-sloped":
        area += to_fixed_point(pl.col("tail").last())
    return (
        rates.with_columns(width=pl.col("reached") - earlier_in_curve("reached"))
        .group_by(curve)
        .agg(ap=area)
        .with_columns(ap=from_fixed_point(pl.col("ap"), pl.lit(whole)))
    )


def _with_reach(rates: pl.LazyFrame, interpolation: Interpolation | None) -> tuple[pl.LazyFrame, int]:
    """Add `reached`, how much of the recall axis each row has covered, and return how much there is."""
    if interpolation in (None, "all-point"):
        return rates.with_columns(reached="recall"), 1
    levels = pl.Series(_TENTHS if interpolation == "11-point" else _HUNDREDTHS)
    rates = rates.with_columns(nearest=(pl.col("recall") * (len(levels) - 1) + 0.5).cast(pl.UInt32))
    nearest, level = pl.col("nearest"), pl.lit(levels).gather(pl.col("nearest"))
    if interpolation in ("11-point", "101-point"):
        return rates.with_columns(reached=nearest + (level <= pl.col("recall"))), len(levels)

    # Linear interpolation of the envelope reads each level at the first row strictly beyond it.
    passed = nearest + (level < pl.col("recall"))
    weight_before = pl.Series(np.r_[0, np.cumsum(_TRAPEZOID_WEIGHTS)])
    # The sloped tail is a straight line from the last row to precision 0 at recall 1.
    weight_under_tail = pl.Series(np.cumsum((_TRAPEZOID_WEIGHTS * (1 - _HUNDREDTHS))[::-1])[::-1])
    slope = pl.when(pl.col("recall") < 1).then(divide(pl.col("precision"), 1 - pl.col("recall"))).otherwise(0)
    return rates.with_columns(
        reached=pl.lit(weight_before).gather(passed), tail=pl.lit(weight_under_tail).gather(passed) * slope
    ), 100

"""Each way of averaging a precision-recall curve, written once for every kind of ranking."""

import numpy as np
import polars as pl

from boxscore.arrays import divide
from boxscore.metrics.counting import envelope, from_fixed_point, precision, recall, to_fixed_point
from boxscore.protocols import Interpolation

# The official tools' own floats: some lie just above their decimal, which decides the hit that reaches them.
_POINTS = {"101-point": np.arange(101) * 0.01, "11-point": np.arange(11) * 0.1}
_TRAPEZOID_POINTS = _POINTS["101-point"]
_TRAPEZOID_WEIGHTS = np.r_[0.5, np.ones(99), 0.5]


def average_precision(points: pl.LazyFrame, interpolation: Interpolation | None) -> pl.LazyFrame:
    """Return one row a `curve` with its `ap`, in no set order.

    `points` has `curve`, `references`, and the `tp` and `fp` so far; each curve's rows lie together, in
    rank order. With interpolation, a curve's peaks and last point are enough.
    """
    tp, fp = pl.col("tp"), pl.col("fp")
    reached, whole = _reached(interpolation)
    height = pl.col("precision") if interpolation is None else envelope()
    area = to_fixed_point(height * pl.col("width")).sum()
    if interpolation == "trapezoid-sloped":
        area += to_fixed_point(pl.col("tail").last())
    opens_curve = pl.col("curve").ne_missing(pl.col("curve").shift())
    return (
        points.with_columns(precision(tp, fp).fill_null(0), recall(tp, pl.col("references")))
        .with_columns(reached=reached, **({"tail": _sloped_tail()} if interpolation == "trapezoid-sloped" else {}))
        .with_columns(width=pl.col("reached") - pl.when(opens_curve).then(0).otherwise(pl.col("reached").shift()))
        .group_by("curve")
        .agg(ap=area)
        .with_columns(ap=from_fixed_point(pl.col("ap"), pl.lit(whole)))
    )


def _reached(interpolation: Interpolation | None) -> tuple[pl.Expr, float]:
    """How much of the recall axis a row has covered, and how much there is."""
    if (points := _POINTS.get(interpolation)) is not None:
        return pl.lit(pl.Series(points)).search_sorted(pl.col("recall"), side="right"), len(points)
    if interpolation in ("trapezoid", "trapezoid-sloped"):
        return pl.lit(pl.Series(np.r_[0, np.cumsum(_TRAPEZOID_WEIGHTS)])).gather(_points_passed()), 100
    return pl.col("recall"), 1


def _points_passed() -> pl.Expr:
    """Linear interpolation of the envelope reads each point at the first row strictly beyond it."""
    return pl.lit(pl.Series(_TRAPEZOID_POINTS)).search_sorted(pl.col("recall"), side="left")


def _sloped_tail() -> pl.Expr:
    """The weight of the points under a straight line from this row to precision 0 at recall 1."""
    remaining = np.cumsum((_TRAPEZOID_WEIGHTS * (1 - _TRAPEZOID_POINTS))[::-1])[::-1]
    slope = divide(pl.col("precision"), 1 - pl.col("recall"))
    return (
        pl.when(pl.col("recall") < 1).then(pl.lit(pl.Series(remaining)).gather(_points_passed()) * slope).otherwise(0)
    )

"""Thin long curves for display. Each takes one streaming pass, so a table may be larger than memory."""

from collections.abc import Sequence

import polars as pl

from boxscore.charts.shaping import Keyed, evenly

_CELLS = 100


def thin_pr_curve(curves: Keyed, precision: str) -> pl.DataFrame:
    """Keep where each curve first reaches each hundredth of recall, which is where COCO reads it, and its end."""
    recall_points = pl.lit(pl.Series([cell * (1 / _CELLS) for cell in range(_CELLS + 1)]))
    cell = recall_points.search_sorted(pl.col("recall"), side="right")
    return _thin_monotone(curves, [cell], rising="recall", falling=["score", precision])


def thin_miss_rate(curves: Keyed) -> pl.DataFrame:
    cells = [(pl.col("fp_per_image").clip(1e-9).log10() * 12).floor(), (pl.col("miss_rate") * 40).floor()]
    return _thin_monotone(curves, cells, rising="fp_per_image", falling=["threshold", "miss_rate"])


def thin_sweep(curves: Keyed) -> pl.DataFrame:
    """Keep the thresholds on both sides of each change by a hundredth in precision or recall."""
    rates, threshold = ("precision", "recall", "f1"), pl.col("threshold")
    cells = _cells(
        curves,
        [(pl.col(name) * _CELLS).floor() for name in ("precision", "recall")],
        first=[threshold.max(), *(pl.col(name).max_by(threshold) for name in rates)],
        last=[threshold.min(), *(pl.col(name).min_by(threshold) for name in rates)],
    )
    return cells.sort("curve", "threshold").unique(["curve", "threshold"], maintain_order=True).drop("end")


def within_budget(points: pl.DataFrame, most: int) -> pl.DataFrame:
    """Share so many points among the curves."""
    curves = points.partition_by("curve")
    return pl.concat([points.clear(), *(curve[evenly(len(curve), most // len(curves))] for curve in curves)])


def _thin_monotone(curves: Keyed, cells: Sequence[pl.Expr], rising: str, falling: Sequence[str]) -> pl.DataFrame:
    """Where every column only rises or only falls, its extremes in a cell are the cell's first and last rows."""
    up, down = pl.col(rising), pl.col(falling)
    points = _cells(curves, cells, first=[up.min(), down.max()], last=[up.max(), down.min()])
    points = points.sort("curve", rising, *falling, "end", descending=[False, False, *[True] * len(falling), False])
    ends_curve = pl.col("curve").ne_missing(pl.col("curve").shift(-1))
    return points.filter(~pl.col("end") | ends_curve).drop("end")


def _cells(curves: Keyed, cells: Sequence[pl.Expr], first: Sequence[pl.Expr], last: Sequence[pl.Expr]) -> pl.DataFrame:
    """Two rows a cell, its start and its `end`. `curve` numbers the curves in the table's order."""
    keys = list(curves.titles)
    table = (
        curves.rows.with_row_index("curve")
        .group_by(*keys, *(cell.alias(f"cell{place}") for place, cell in enumerate(cells)))
        .agg(pl.col("curve").min(), *first, *(figure.name.prefix("last_") for figure in last))
        .collect()
        .with_columns(pl.col("curve").min().over(keys or pl.lit(0)))
    )
    names = [name.removeprefix("last_") for name in table.columns if name.startswith("last_")]
    starts = table.select("curve", *keys, *names, end=False)
    ends = table.select("curve", *keys, *(pl.col(f"last_{name}").alias(name) for name in names), end=True)
    return pl.concat([starts, ends])

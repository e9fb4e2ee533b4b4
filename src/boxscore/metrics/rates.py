"""The counting core: running counts down a ranking, and the rates that follow from counts."""

import polars as pl

from boxscore.basics.arrays import divide, ratio

RATES = ("tp", "fp", "fn", "precision", "recall", "f1")
_FIXED_ONE = 2.0**80


def running(name: str, over: list[str] | None = None) -> pl.Expr:
    """The total of a count so far. Rows come from the highest score down within each group."""
    total = pl.col(name).cum_sum()
    return total.over(over) if over else total


def earlier_in_curve(name: str) -> pl.Expr:
    """A column's value one row earlier, or 0 at the start of a `curve`. Each curve's rows lie together."""
    return pl.when(pl.col("curve") == pl.col("curve").shift()).then(pl.col(name).shift()).otherwise(0)


def precision(tp: pl.Expr, fp: pl.Expr) -> pl.Expr:
    return ratio(tp, tp + fp).alias("precision")


def recall(tp: pl.Expr, references: pl.Expr) -> pl.Expr:
    return ratio(tp, references).alias("recall")


def with_rates(counts: pl.LazyFrame) -> pl.LazyFrame:
    """Add `fn`, `precision`, `recall` and `f1` to a table of `tp`, `fp` and `references`."""
    tp, references = (pl.col(name).cast(pl.Int64) for name in ("tp", "references"))
    fp = pl.col("fp") + pl.lit(0, pl.Int64)  # As wide as the others, unless it is a share and so a float.
    f1 = ratio(2 * tp, tp + fp + references)
    return counts.with_columns(tp, fp, precision(tp, fp), recall(tp, references), fn=references - tp, f1=f1)


def envelope(name: str = "precision") -> pl.Expr:
    """The highest precision at this row or any later one."""
    return pl.col(name).cum_max(reverse=True)


def to_fixed_point(values: pl.Expr) -> pl.Expr:
    """Integers add up the same in any order. Polars adds floats in an order that depends on its threads."""
    return (values * _FIXED_ONE).cast(pl.Int128)


def from_fixed_point(total: pl.Expr, count: pl.Expr) -> pl.Expr:
    return divide(total.cast(pl.Float64), count * _FIXED_ONE)


def steady_sum(values: pl.Expr) -> pl.Expr:
    return to_fixed_point(values).sum().cast(pl.Float64) * (1 / _FIXED_ONE)


def steady_mean(table: pl.LazyFrame, keys: list[str], name: str) -> pl.LazyFrame:
    """Return the mean of a column without nulls for each key, the same on every run."""
    totals = (
        table.with_columns(to_fixed_point(pl.col(name)))
        .group_by(keys)
        .agg(pl.col(name).sum(), pl.len().alias("@count"))
    )
    return totals.select(*keys, from_fixed_point(pl.col(name), pl.col("@count")))

"""The measures of a ranking, as lazy aggregations on the counting core that detection uses.

Each takes a table or a path, with `score` and `relevant`. Items enter from the highest score down, and equal
scores enter together, so the order of the rows changes nothing. The `by` columns come first, in rising order.
"""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, Literal, Unpack, get_args

import polars as pl

from boxscore.basics.arrays import divide, ratio
from boxscore.errors import InputError, listing, one_or_many
from boxscore.metrics.average_precision import average_precision as ap_of_curves
from boxscore.metrics.rates import earlier_in_curve, envelope, precision, recall, running, steady_mean
from boxscore.ranking.ranked import Options, Ranked, rank
from boxscore.tables.groups import Names, column_names, refuse_clash

Interpolation = Literal["all-point", "11-point", "101-point"]
_TP, _FP, _RANK, _REFERENCES = map(pl.col, ("tp", "fp", "rank", "references"))


def pr_curve(frame: Any, by: Names = None, **options: Unpack[Options]) -> pl.LazyFrame:
    """One row a distinct score, falling: `score`, `recall`, `precision` and `interpolated_precision`."""
    ranked = rank(frame, by, **options)
    curve = _steps(ranked).with_columns(precision(_TP, _FP), recall(_TP, _REFERENCES))
    curve = curve.with_columns(interpolated_precision=envelope().over("curve"))
    return _named(curve, ranked, "score", "recall", "precision", "interpolated_precision")


def by_rank(frame: Any, by: Names = None, **options: Unpack[Options]) -> pl.LazyFrame:
    """One row a `rank`, from 1: `score`, `precision` and `recall`. Within a tie, their means over its orders."""
    ranked = rank(frame, by, **options)
    places = _steps(ranked).with_columns(cut=pl.int_ranges(pl.col("rank_before") + 1, _RANK + 1)).explode("cut")
    rates = _cut_short(places, pl.col("cut")).with_columns(precision(_TP, _FP), recall(_TP, _REFERENCES))
    return _named(rates, ranked, "rank", "score", "precision", "recall")


def average_precision(
    frame: Any, by: Names = None, *, interpolation: Interpolation | None = None, **options: Unpack[Options]
) -> pl.LazyFrame:
    """One row a group: `ap`, which is null where nothing is relevant. By default it is uninterpolated."""
    return areas_by_group(rank(frame, by, **options), interpolation)


def mean_average_precision(
    frame: Any,
    by: Names = "query",
    *,
    per: Names = None,
    interpolation: Interpolation | None = None,
    **options: Unpack[Options],
) -> pl.LazyFrame:
    """`map`: the mean AP of the `by` groups that have something relevant. One row, or one for each `per`."""
    outer = column_names(per)
    refuse_clash(outer, ["map"])
    table = average_precision(frame, [*outer, *column_names(by)], interpolation=interpolation, **options)
    return mean_over_groups(table, table.collect_schema().names()[: len(outer)], {"ap": "map"})


def at_k(frame: Any, k: int | Iterable[int], by: Names = "query", **options: Unpack[Options]) -> pl.LazyFrame:
    """One row a group and `k`: `precision`, `recall` and `ap` of the first k ranks.

    As in trec_eval, precision divides by k even if fewer were retrieved, and AP by all that are relevant.
    A tie that straddles k enters in proportion.
    """
    return measures_at_k(rank(frame, by, **options), k)


def areas_by_group(ranked: Ranked, interpolation: Interpolation | None) -> pl.LazyFrame:
    return _named(_areas(ranked, _hits(ranked), interpolation), ranked, "ap")


def measures_at_k(ranked: Ranked, k: int | Iterable[int]) -> pl.LazyFrame:
    cuts = one_or_many(k)
    if not cuts or not all(isinstance(cut, Integral) and 0 < int(cut) < 2**62 for cut in cuts):
        raise InputError(f"k must be a whole number of 1 or more, or a list of them, not {k!r}.")
    tables = []
    for cut in (pl.lit(cut, pl.Int64) for cut in sorted(set(map(int, cuts)))):
        hits = _cut_short(_hits(ranked).filter(pl.col("rank_before") < cut), cut)
        found = hits.group_by("curve").agg(_TP.max())
        table = _areas(ranked, hits, None).join(found, on="curve", how="left").with_columns(_TP.fill_null(0), k=cut)
        tables.append(table.with_columns(recall(_TP, _REFERENCES), precision=ratio(_TP, pl.col("k"))))
    return _named(pl.concat(tables).sort("curve", "k"), ranked, "k", "precision", "recall", "ap")


def mean_over_groups(table: pl.LazyFrame, keys: list[str], names: dict[str, str]) -> pl.LazyFrame:
    """Average some columns over the rows whose `ap` is defined, for each of the keys."""
    table = table.with_columns(pl.lit(0).alias("@all"))
    on = ["@all", *keys]
    means = table.select(on).unique() if keys else pl.LazyFrame().select(pl.lit(0).alias("@all"))
    for name in names:
        means = means.join(steady_mean(table.drop_nulls("ap"), on, name), on=on, how="left", nulls_equal=True)
    return means.sort(on, nulls_last=True).drop("@all").rename(names)


def _steps(ranked: Ranked) -> pl.LazyFrame:
    """One row a tie, in order, with the `rank`, `tp` and `fp` at its end and the first two before it."""
    over = ["curve"] if len(ranked.groups) > 1 else None
    ends = (
        ranked.items.lazy()
        .with_columns(tp=running("relevant", over), rank=_place(over))
        .filter("last")
        .cast({"tp": pl.Int64, "rank": pl.Int64})
    )
    before = (earlier_in_curve(name).alias(f"{name}_before") for name in ("tp", "rank"))
    return ends.with_columns(*before, fp=_RANK - _TP, references=pl.lit(ranked.references).gather(pl.col("curve")))


def _place(over: list[str] | None) -> pl.Expr:
    place = pl.int_range(1, pl.len() + 1, dtype=pl.UInt32)
    return place.over(over) if over else place


def _hits(ranked: Ranked) -> pl.LazyFrame:
    return _steps(ranked).filter(pl.col("tp_before") < _TP)


def _cut_short(steps: pl.LazyFrame, cut: pl.Expr) -> pl.LazyFrame:
    """End each step at a rank, with its share of the tie's relevant items."""
    end, start, tp_before = pl.min_horizontal(_RANK, cut), pl.col("rank_before"), pl.col("tp_before")
    tp = tp_before + divide((_TP - tp_before) * (end - start), _RANK - start)
    return steps.with_columns(rank=end, tp=tp, fp=end - tp)


def _areas(ranked: Ranked, hits: pl.LazyFrame, interpolation: Interpolation | None) -> pl.LazyFrame:
    """One row a curve, in order: `references` and `ap`."""
    if interpolation not in (None, *get_args(Interpolation)):
        raise InputError(f"interpolation must be None, {listing(get_args(Interpolation))}, not {interpolation!r}.")
    curves = ranked.references.to_frame("references").lazy().with_row_index("curve")
    areas = curves.join(ap_of_curves(hits, interpolation), on="curve", how="left", maintain_order="left")
    return areas.with_columns(ap=pl.when(_REFERENCES > 0).then(pl.col("ap").fill_null(0)))


def _named(table: pl.LazyFrame, ranked: Ranked, *columns: str) -> pl.LazyFrame:
    refuse_clash(ranked.groups.columns, columns)
    return table.select(*(pl.lit(column).gather(pl.col("curve")) for column in ranked.groups), *columns)

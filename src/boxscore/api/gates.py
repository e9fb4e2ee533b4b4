"""Gates for a build: floors under an evaluation's figures, and limits on how far a comparison's may drop."""

from collections.abc import Mapping
from numbers import Real

import polars as pl

from boxscore.errors import InputError, listing
from boxscore.protocols import RATES_AT_THRESHOLD, Protocol

Limits = float | Mapping[str, float]
_ROUNDING = 1e-12  # A figure that is on its limit passes, whatever its last bits.


def checked_limits(limits: Limits, protocol: Protocol, option: str, *, has_threshold: bool) -> dict[str, float]:
    """Return limits by metric, or by metric and class as in `recall/person`. A bare number is for the first metric."""
    rates = [metric.name for metric in RATES_AT_THRESHOLD]
    known = [*(metric.name for metric in protocol.metrics), *rates]
    named = dict(limits) if isinstance(limits, Mapping) else {known[0]: limits}
    if not named:
        raise InputError(f"{option} names no metric. Choose from {listing(known, 40)}.")
    for name, limit in named.items():
        if (metric := metric_and_class(str(name))[0]) not in known:
            raise InputError(f"{option}: protocol {protocol} has no metric {name!r}. Choose from {listing(known, 40)}.")
        if metric in rates and not has_threshold:
            raise InputError(f"{option}: {metric} depends on the threshold, so give threshold= (--threshold) too.")
        if not (isinstance(limit, Real) and 0 <= limit <= 1):
            raise InputError(f"{option}: the limit for {name} must be from 0 to 1, as the metrics are, not {limit!r}.")
    return {name: float(limit) for name, limit in named.items()}


def metric_and_class(name: str) -> tuple[str, str | None]:
    metric, slash, label = name.partition("/")
    return metric, label if slash else None


def floors(values: Mapping[str, float | None], limits: Mapping[str, float]) -> pl.DataFrame:
    """One row a gated metric: `metric`, `value`, `fail_under`, `passed` and `reason`. Undefined figures fail."""
    schema = {"metric": pl.String, "value": pl.Float64, "fail_under": pl.Float64}
    table = pl.DataFrame([(name, values[name], limit) for name, limit in limits.items()], schema, orient="row")
    passed = (pl.col("value") >= pl.col("fail_under") - _ROUNDING).fill_null(False)
    reason = pl.when(pl.col("value").is_null()).then(pl.lit("undefined")).when(~passed).then(pl.lit("too_low"))
    return table.with_columns(passed=passed, reason=reason)


def drops(summary: pl.DataFrame, baseline: str, limits: Mapping[str, float]) -> pl.DataFrame:
    """Judge figures that the user has named: one row a gated metric and model. Any drop beyond the limit fails."""
    undefined = pl.col("difference").is_null()
    reason = pl.when(undefined).then(pl.lit("undefined")).when(_too_far()).then(pl.lit("dropped"))
    return _gated(summary, baseline, limits).with_columns(overall=True, passed=~undefined & ~_too_far(), reason=reason)


def sure_drops(summary: pl.DataFrame, baseline: str, limits: Mapping[str, float], confidence: float) -> pl.DataFrame:
    """Judge figures of which some nearly always drop by chance: one row for each that drops beyond its limit.

    It fails only if its drop is also significant.
    """
    sure = pl.col("p_value") < 1 - confidence
    why = pl.when(sure).then(pl.lit("dropped")).when(~sure).then(pl.lit("within_noise")).otherwise(pl.lit("too_few"))
    beyond = _gated(summary, baseline, limits).filter(_too_far())
    return beyond.with_columns(overall=False, passed=(~sure).fill_null(True), reason=why)


def rate_drops(summary: pl.DataFrame, baseline: str, limits: Mapping[str, float]) -> pl.DataFrame:
    """Judge the overall rates under a bare limit: a larger drop is excused only if its interval reaches zero."""
    is_noise = (pl.col("high") >= 0).fill_null(False)
    undefined = pl.col("value").is_null() & pl.col("value").first().over("metric").is_not_null()
    why = pl.when("undefined").then(pl.lit("undefined")).when(is_noise).then(pl.lit("within_noise"))
    judged = summary.with_columns(undefined=undefined).with_columns(
        overall=True, passed=is_noise, reason=why.otherwise(pl.lit("dropped"))
    )
    return _gated(judged, baseline, limits).filter(pl.col("undefined") | _too_far()).drop("undefined")


def _too_far() -> pl.Expr:
    return pl.col("difference") < -pl.col("max_drop") - _ROUNDING


def _gated(summary: pl.DataFrame, baseline: str, limits: Mapping[str, float]) -> pl.DataFrame:
    rows = summary.filter(pl.col("model") != baseline, pl.col("metric").is_in(list(limits)))
    rows = rows.drop("value", "low", "high", "value_low", "value_high")
    return rows.with_columns(max_drop=pl.Series([limits[name] for name in rows["metric"]], dtype=pl.Float64))

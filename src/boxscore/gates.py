"""Gates for a build: floors under an evaluation's figures, and limits on how far a comparison's may drop."""

from collections.abc import Mapping
from numbers import Real

import polars as pl

from boxscore.errors import InputError, listing
from boxscore.protocols import Protocol

Limits = float | Mapping[str, float]
_ROUNDING = 1e-12  # A figure that is on its limit passes, whatever its last bits.


def checked_limits(limits: Limits, protocol: Protocol, option: str) -> dict[str, float]:
    """Return limits by metric. A bare number is for the protocol's first metric."""
    known = [metric.name for metric in protocol.metrics]
    named = dict(limits) if isinstance(limits, Mapping) else {known[0]: limits}
    if not named:
        raise InputError(f"{option} names no metric. Choose from {listing(known, 40)}.")
    for name, limit in named.items():
        if name not in known:
            raise InputError(f"{option}: protocol {protocol} has no metric {name!r}. Choose from {listing(known, 40)}.")
        if not (isinstance(limit, Real) and 0 <= limit <= 1):
            raise InputError(f"{option}: the limit for {name} must be from 0 to 1, as the metrics are, not {limit!r}.")
    return {name: float(limit) for name, limit in named.items()}


def floors(metrics: Mapping[str, float | None], protocol: Protocol, fail_under: Limits) -> pl.DataFrame:
    """One row a gated metric: `metric`, `value`, `fail_under`, `passed` and `reason`. Undefined figures fail."""
    limits = checked_limits(fail_under, protocol, "fail_under")
    schema = {"metric": pl.String, "value": pl.Float64, "fail_under": pl.Float64}
    table = pl.DataFrame([(name, metrics[name], limit) for name, limit in limits.items()], schema, orient="row")
    passed = (pl.col("value") >= pl.col("fail_under") - _ROUNDING).fill_null(False)
    reason = pl.when(pl.col("value").is_null()).then(pl.lit("undefined")).when(~passed).then(pl.lit("too_low"))
    return table.with_columns(passed=passed, reason=reason)


def drops(
    overall: pl.DataFrame, sliced: pl.DataFrame | None, baseline: str, limits: dict[str, float], confidence: float
) -> pl.DataFrame:
    """Judge the summaries of a comparison: one row a gated metric and model, and one a slice beyond its limit.

    Overall, any drop beyond the limit fails. Some slice nearly always drops that far by chance, so a slice
    fails only if its drop is also significant.
    """
    difference, p_value = pl.col("difference"), pl.col("p_value")
    too_far = difference < -pl.col("max_drop") - _ROUNDING

    def gated(summary: pl.DataFrame) -> pl.DataFrame:
        rows = summary.filter(pl.col("model") != baseline, pl.col("metric").is_in(list(limits)))
        rows = rows.drop("value", "low", "high", "value_low", "value_high")
        return rows.with_columns(max_drop=pl.col("metric").replace_strict(limits, return_dtype=pl.Float64))

    reason = pl.when(difference.is_null()).then(pl.lit("undefined")).when(too_far).then(pl.lit("dropped"))
    table = gated(overall).with_columns(overall=True, passed=(~too_far).fill_null(False), reason=reason)
    if sliced is None:
        return table
    sure = p_value < 1 - confidence
    why = pl.when(sure).then(pl.lit("dropped")).when(~sure).then(pl.lit("within_noise")).otherwise(pl.lit("too_few"))
    slices = gated(sliced).filter(too_far).with_columns(overall=False, passed=(~sure).fill_null(True), reason=why)
    return pl.concat([slices.clear(), table, slices], how="diagonal")

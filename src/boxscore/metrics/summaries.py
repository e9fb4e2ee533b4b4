"""AP by class and IoU limit, its means, and a protocol's summary."""

from collections.abc import Sequence

import polars as pl

from boxscore.arrays import divide
from boxscore.matching import Matcher, Scope, find_peaks
from boxscore.metrics import averaging
from boxscore.metrics.counting import steady_mean
from boxscore.metrics.slices import By, Slicing
from boxscore.protocols import Metric


def average_precision(matcher: Matcher, by: By) -> pl.LazyFrame:
    return _by_limit(matcher, Slicing.of(matcher, by, per_class=True), "ap")


def mean_average_precision(matcher: Matcher, by: By) -> pl.LazyFrame:
    return _by_limit(matcher, Slicing.of(matcher, by), "map")


def summary(matcher: Matcher, by: By) -> pl.LazyFrame:
    slicing, protocol = Slicing.of(matcher, by), matcher.protocol
    sizes, limits = _summary_settings(matcher)
    scopes = [
        (scope.within(size), [metric.cap for metric in protocol.metrics if metric.cap and metric.size == size])
        for scope in slicing.scopes
        for size in sizes
    ]
    classes, limit = matcher.dataset.classes, pl.col("limit")

    def figure(metric: Metric) -> pl.Expr:
        if metric.size not in sizes or (metric.frequency and "frequency" not in classes.columns):
            return pl.lit(None, pl.Float64)
        wanted = pl.col("size") == sizes.index(metric.size)
        if metric.iou is not None:
            wanted &= limit == limits.index(protocol.limit_near(metric.iou))
        elif len(limits) > len(protocol.iou_limits):
            wanted &= limit < len(protocol.iou_limits)
        if metric.frequency:
            initial = classes["frequency"].cast(pl.String).str.head(1).str.to_lowercase()
            wanted &= pl.lit(initial == metric.frequency).gather(pl.col("class_index"))
        found = pl.col(f"tp_{metric.cap}" if metric.cap else "tp")
        return pl.when(wanted).then("ap" if metric.kind == "AP" else divide(found, pl.col("references")))

    curves = _curves(matcher, slicing, scopes, limits).with_columns(
        size=pl.col("scope") % len(sizes), scope=pl.col("scope") // len(sizes)
    )
    figures = {metric.name: figure(metric) for metric in protocol.metrics}
    return slicing.finish(steady_mean(curves, figures, slicing.rows(), slicing.keys), list(figures))


def match_for_summary(matcher: Matcher) -> None:
    sizes, limits = _summary_settings(matcher)
    matcher.match([Scope().within(size) for size in sizes], limits)


def _summary_settings(matcher: Matcher) -> tuple[list[str | None], list[float]]:
    """The size ranges and IoU limits that the summary reads. AP50 is at 0.5 whatever the protocol's limits."""
    protocol = matcher.protocol
    sizes = [metric.size for metric in protocol.metrics if matcher.dataset.in_pixels]
    named = [protocol.limit_near(metric.iou) for metric in protocol.metrics if metric.iou is not None]
    return list(dict.fromkeys([None, *sizes])), list(dict.fromkeys([*protocol.iou_limits, *named]))


def _by_limit(matcher: Matcher, slicing: Slicing, name: str) -> pl.LazyFrame:
    limits = matcher.protocol.iou_limits
    shown = pl.LazyFrame({"iou": [round(limit, 12) for limit in limits]}).with_row_index("limit")
    curves = _curves(matcher, slicing, [(scope, []) for scope in slicing.scopes], limits)
    means = steady_mean(curves, {name: pl.col("ap")}, slicing.rows().join(shown, how="cross"), [*slicing.keys, "limit"])
    return slicing.finish(means, ["iou", name], then=[pl.col("limit")])


def _curves(
    matcher: Matcher, slicing: Slicing, scopes: Sequence[tuple[Scope, Sequence[int]]], limits: Sequence[float]
) -> pl.LazyFrame:
    """One row a curve that has references, with its keys, its totals and its `ap`."""
    curves, points = find_peaks(matcher, scopes or [(Scope(), [])], limits, slicing.image_slice)
    with_references = points.lazy().with_columns(pl.lit(curves["references"]).gather(pl.col("curve")))
    areas = averaging.average_precision(with_references, matcher.protocol.interpolation)
    return areas.with_columns(pl.lit(column).gather(pl.col("curve")) for column in curves)

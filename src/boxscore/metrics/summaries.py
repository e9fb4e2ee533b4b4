"""AP by class and IoU limit, its means, and a protocol's summary."""

from collections.abc import Sequence

import polars as pl

from boxscore.arrays import divide
from boxscore.matching import Matcher, Scope, find_peaks
from boxscore.metrics import averaging
from boxscore.metrics.counting import steady_mean
from boxscore.metrics.slices import Slicing
from boxscore.protocols import Metric
from boxscore.tables.groups import By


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
    readings = [
        (place, sizes.index(metric.size), limits.index(limit), _source(metric), metric.frequency)
        for place, metric in enumerate(protocol.metrics)
        for limit in (protocol.iou_limits if metric.iou is None else [protocol.limit_near(metric.iou)])
        if metric.size in sizes
    ]
    schema = dict.fromkeys(("metric", "size", "limit"), pl.UInt32) | dict.fromkeys(("source", "frequency"), pl.String)
    read = (
        _curves(matcher, slicing, scopes, limits)
        .with_columns(size=pl.col("scope") % len(sizes), scope=pl.col("scope") // len(sizes))
        .join(pl.LazyFrame(readings, schema, orient="row"), on=["size", "limit"])
    )
    if any(metric.frequency for metric in protocol.metrics):
        read = read.filter(pl.col("frequency").is_null() | (pl.col("frequency") == _class_frequency(matcher)))
    totals = dict.fromkeys(
        _source(metric) for metric in protocol.metrics if metric.kind == "AR" and metric.size in sizes
    )
    recalls = [pl.when(source=name).then(divide(pl.col(name), pl.col("references"))) for name in totals]
    means = steady_mean(read.with_columns(value=pl.coalesce(*recalls, "ap")), [*slicing.keys, "metric"], "value")
    figures = {
        metric.name: pl.col("value").filter(metric=place).first() for place, metric in enumerate(protocol.metrics)
    }
    table = slicing.rows().join(means.group_by(slicing.keys).agg(**figures), on=slicing.keys, how="left")
    return slicing.finish(table, list(figures))


def _source(metric: Metric) -> str:
    """The column of a curve that a metric averages: its AP, or a total that gives its recall."""
    return "ap" if metric.kind == "AP" else f"tp_{metric.cap}" if metric.cap else "tp"


def _class_frequency(matcher: Matcher) -> pl.Expr:
    """LVIS' r, c or f for each row's class, or null."""
    if "frequency" not in (classes := matcher.dataset.classes).columns:
        return pl.lit(None, pl.String)
    return pl.lit(classes["frequency"].cast(pl.String).str.head(1).str.to_lowercase()).gather(pl.col("class_index"))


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
    keys = [*slicing.keys, "limit"]
    table = slicing.rows().join(shown, how="cross").join(steady_mean(curves, keys, "ap"), on=keys, how="left")
    return slicing.finish(table.rename({"ap": name}), ["iou", name], then=[pl.col("limit")])


def _curves(
    matcher: Matcher, slicing: Slicing, scopes: Sequence[tuple[Scope, Sequence[int]]], limits: Sequence[float]
) -> pl.LazyFrame:
    """One row a curve that has references, with its keys, its totals and its `ap`."""
    curves, points = find_peaks(matcher, scopes, limits, slicing.image_slice)
    with_references = points.lazy().with_columns(pl.lit(curves["references"]).gather(pl.col("curve")))
    areas = averaging.average_precision(with_references, matcher.protocol.interpolation)
    return pl.concat([curves.lazy(), areas.sort("curve").select("ap")], how="horizontal")

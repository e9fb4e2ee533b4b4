"""AP by class and IoU limit, its means, and a protocol's summary.

Step 6 of docs/how-map-works.md does the same in a few plain lines.
"""

from functools import cache

import polars as pl

from boxscore.basics.arrays import collect, divide
from boxscore.engine.run import Run
from boxscore.matching import Matcher, Scope
from boxscore.metrics.curves import curves
from boxscore.metrics.rates import steady_mean
from boxscore.metrics.slices import Slicing
from boxscore.protocols import Metric, Protocol

OVERALL = "summary"


def overall(run: Run) -> pl.DataFrame:
    """The one-row summary behind `Evaluation.metrics`. It is computed once for each run."""
    return run.remembered(OVERALL, lambda: collect(len(run.lists.classes), summary(Slicing.of(run, None))))


def summary(slicing: Slicing) -> pl.LazyFrame:
    return slicing.finish(sliced_summary(slicing), [metric.name for metric in slicing.run.protocol.metrics])


def sliced_summary(slicing: Slicing) -> pl.LazyFrame:
    """Each slice's keys and metrics, in no set order."""
    run, protocol = slicing.run, slicing.run.protocol
    sizes, limits = _summary_settings(protocol, run.lists.in_pixels)
    readings = [
        (place, sizes.index(metric.size), limits.index(limit), _source(metric), metric.frequency)
        for place, metric in enumerate(protocol.metrics)
        for limit in (protocol.iou_limits if metric.iou is None else [protocol.limit_near(metric.iou)])
        if metric.size in sizes
    ]
    schema = dict.fromkeys(("metric", "size", "limit"), pl.UInt32) | dict.fromkeys(("source", "frequency"), pl.String)
    read = (
        slicing.keyed(_summary_curves(slicing))
        .with_columns(size=pl.col("scope") % len(sizes), scope=pl.col("scope") // len(sizes))
        .join(pl.LazyFrame(readings, schema, orient="row"), on=["size", "limit"], build_side="force_right")
    )
    if any(metric.frequency for metric in protocol.metrics):
        of_class = pl.lit(class_frequencies(run.lists.classes)).gather(pl.col("class_index"))
        read = read.filter(pl.col("frequency").is_null() | (pl.col("frequency") == of_class))
    totals = dict.fromkeys(
        _source(metric) for metric in protocol.metrics if metric.kind == "AR" and metric.size in sizes
    )
    recalls = [pl.when(source=name).then(divide(pl.col(name), pl.col("references"))) for name in totals]
    means = steady_mean(read.with_columns(value=pl.coalesce(*recalls, "ap")), [*slicing.keys, "metric"], "value")
    figures = {metric.name: _value_of(place) for place, metric in enumerate(protocol.metrics)}
    table = slicing.rows().join(means.group_by(slicing.keys).agg(**figures), on=slicing.keys, how="left")
    if slicing.by_size:  # APl of the medium objects would be about those that lie exactly on the border.
        own = pl.lit(slicing.scope_keys["size"].cast(pl.String)).gather(pl.col("scope"))
        table = table.with_columns(pl.when(own == each.size).then(each.name) for each in protocol.metrics if each.size)
    return table


@cache
def _value_of(metric: int) -> pl.Expr:
    return pl.col("value").filter(metric=metric).first()


def match_for_summary(matcher: Matcher) -> None:
    """Match at every size range and IoU limit that the protocol's summary reads, in one go."""
    sizes, limits = _summary_settings(matcher.protocol, matcher.dataset.in_pixels)
    matcher.match([Scope().within(size) for size in sizes], limits)


def _source(metric: Metric) -> str:
    """The column of a curve that a metric averages: its AP, or a total that gives its recall."""
    return "ap" if metric.kind == "AP" else f"tp_{metric.cap}" if metric.cap else "tp"


def class_frequencies(classes: pl.DataFrame) -> pl.Series:
    """LVIS' r, c or f for each class, or null."""
    given = classes.get_column("frequency", default=pl.repeat(None, len(classes), eager=True))
    return given.cast(pl.String).str.head(1).str.to_lowercase()


def _summary_settings(protocol: Protocol, in_pixels: bool) -> tuple[list[str | None], list[float]]:
    """The size ranges and IoU limits that the summary reads. AP50 is at 0.5 whatever the protocol's limits."""
    sizes = [metric.size for metric in protocol.metrics if in_pixels]
    named = [protocol.limit_near(metric.iou) for metric in protocol.metrics if metric.iou is not None]
    return list(dict.fromkeys([None, *sizes])), list(dict.fromkeys([*protocol.iou_limits, *named]))


def _summary_curves(slicing: Slicing) -> pl.LazyFrame:
    """The curves that the summary needs: each scope of the slicing, for all sizes and for each size range."""
    protocol = slicing.run.protocol
    sizes, limits = _summary_settings(protocol, slicing.run.lists.in_pixels)
    scopes = [
        (scope.within(size), tuple(metric.cap for metric in protocol.metrics if metric.cap and metric.size == size))
        for scope in slicing.scopes
        for size in sizes
    ]
    return curves(slicing.run, scopes, limits, slicing.image_slice)


def mean_ap_by_limit(slicing: Slicing, name: str) -> pl.LazyFrame:
    """One row a slice and IoU limit, with the mean AP of the slice's classes: for one class, simply its AP."""
    limits = slicing.run.protocol.iou_limits
    shown = pl.LazyFrame({"iou": [round(limit, 12) for limit in limits]}).with_row_index("limit")
    if set(slicing.by) <= {"label"}:  # The summary has these curves already.
        found = _summary_curves(slicing).filter(scope=0)
    else:
        found = curves(slicing.run, [(scope, ()) for scope in slicing.scopes], limits, slicing.image_slice)
    keys = [*slicing.keys, "limit"]
    table = (
        slicing.rows().join(shown, how="cross").join(steady_mean(slicing.keyed(found), keys, "ap"), on=keys, how="left")
    )
    return slicing.finish(table.rename({"ap": name}), ["iou", name], then=[pl.col("limit")])

"""Counts at one threshold, at many, and at every detection."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from boxscore.matching import Matcher, Scope
from boxscore.metrics.counting import envelope, running, with_rates
from boxscore.metrics.slices import Slicing
from boxscore.metrics.thresholds import Threshold, accepted, as_scores, checked
from boxscore.tables.groups import By

_RATES = ("tp", "fp", "fn", "precision", "recall", "f1")
_STEPS = (pl.col("tp").sum(), pl.col("fp").sum())


def counts(matcher: Matcher, threshold: Threshold, iou: float, by: By) -> pl.LazyFrame:
    slicing = Slicing.of(matcher, by)
    totals = (
        _verdicts(matcher, slicing, iou).filter(accepted(threshold, matcher.dataset)).group_by(slicing.keys).agg(_STEPS)
    )
    table = slicing.rows().join(totals, on=slicing.keys, how="left").fill_null(0)
    return slicing.finish(_rates(table, matcher, slicing), _RATES)


def sweep(matcher: Matcher, thresholds: Iterable[float] | float | None, iou: float, by: By) -> pl.LazyFrame:
    slicing = Slicing.of(matcher, by)
    keys, verdicts = slicing.keys, _verdicts(matcher, slicing, iou)
    if thresholds is None:
        steps = verdicts.group_by(*keys, threshold=pl.col("score").cast(pl.Float64)).agg(_STEPS)
    else:
        rising = checked(thresholds).unique().sort()
        passed = pl.lit(as_scores(rising, matcher.dataset)).search_sorted(pl.col("score"), side="right")
        totals = verdicts.with_columns(passed=passed).group_by(*keys, "passed").agg(_STEPS)
        grid = slicing.rows().join(rising.to_frame().lazy().with_row_index("passed", offset=1), how="cross")
        steps = grid.join(totals, on=[*keys, "passed"], how="left").fill_null(0)
    so_far = steps.sort("threshold", descending=True).with_columns(running(name, keys) for name in ("tp", "fp"))
    return slicing.finish(_rates(so_far, matcher, slicing), ("threshold", *_RATES), then=[-pl.col("threshold")])


def pr_curve(matcher: Matcher, iou: float, by: By) -> pl.LazyFrame:
    slicing = Slicing.of(matcher, by, per_class=True)
    keys, ranked = slicing.keys, pl.lit(pl.Series(matcher.ranking.detection))
    judged = _verdicts(matcher, slicing, iou, pl.all().gather(ranked)).filter(pl.col("tp") | pl.col("fp"))
    so_far = judged.with_row_index("place").with_columns(running(name, keys) for name in ("tp", "fp"))
    curve = _rates(so_far, matcher, slicing).with_columns(interpolated_precision=envelope().over(keys))
    return slicing.finish(curve, ("score", "recall", "precision", "interpolated_precision"), then=[pl.col("place")])


def _verdicts(matcher: Matcher, slicing: Slicing, iou: float, order: pl.Expr | None = None) -> pl.LazyFrame:
    """One row a scope and detection, with its keys and `score`, and whether it is a `tp` or an `fp`."""
    limit = matcher.protocol.limit_near(iou)
    matcher.match(slicing.scopes, [limit])
    detections = matcher.dataset.detections.select("image_index", "class_index", "score")

    def within(place: int, scope: Scope) -> pl.LazyFrame:
        matches = matcher.matches(scope, limit)
        made = matches.at(limit)
        tp, fp = np.zeros(len(detections), dtype=bool), matcher.liable(scope)
        tp[matches.detection[made]], fp[matches.detection[made]] = matches.hit[made], False
        table = detections.hstack([pl.Series("tp", tp), pl.Series("fp", fp)]).lazy()
        table = table if order is None else table.select(order)
        return table.with_columns(slicing.slice_of_image(), scope=pl.lit(place, pl.UInt32))

    return pl.concat([within(*each) for each in enumerate(slicing.scopes)])


def _rates(table: pl.LazyFrame, matcher: Matcher, slicing: Slicing) -> pl.LazyFrame:
    references = matcher.dataset.references.lazy().select("class_index", slicing.slice_of_image())
    counted = pl.concat(
        references.filter(pl.lit(pl.Series(matcher.counted(scope)))).with_columns(scope=pl.lit(place, pl.UInt32))
        for place, scope in enumerate(slicing.scopes)
    )
    totals = counted.group_by(slicing.keys).agg(references=pl.len())
    table = table.join(totals, on=slicing.keys, how="left", maintain_order="left")
    return with_rates(table.with_columns(pl.col("references").fill_null(0)))

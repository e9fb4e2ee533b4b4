"""The AP and the totals of every curve, from ranked detections that may come in many batches."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl

from boxscore.basics.arrays import Integers, collect
from boxscore.basics.sorting import KeyCounts, added_up
from boxscore.engine.curve_points import CurvePoints, continued, find_curve_points, only_curves
from boxscore.engine.ranked_detections import Caps, in_rank_order
from boxscore.engine.run import RankedDetections, Run
from boxscore.matching import Scope
from boxscore.metrics.average_precision import average_precision, with_reach
from boxscore.metrics.rates import envelope, precision, recall
from boxscore.metrics.shares import CurveShares, curve_shares
from boxscore.protocols import Interpolation

_SCOPES_AT_ONCE, _LIMITS_AT_ONCE = 12, 64


def curves(
    run: Run, scopes: Sequence[tuple[Scope, Caps]], limits: Sequence[float], image_slice: Integers | None
) -> pl.LazyFrame:
    """Return AP and totals for each scope, IoU limit, slice of images and class that has references."""
    interpolation = run.protocol.interpolation
    capped = list(dict.fromkeys(f"tp_{cap}" for _, caps in scopes for cap in caps))
    shares = curve_shares(run, [scope for scope, _ in scopes], image_slice)

    def tables() -> Iterator[pl.LazyFrame]:
        for scope in range(0, len(scopes), _SCOPES_AT_ONCE):
            for limit in range(0, len(limits), _LIMITS_AT_ONCE):
                some_scopes, some_limits = scopes[scope:][:_SCOPES_AT_ONCE], limits[limit:][:_LIMITS_AT_ONCE]
                ranked = run.ranked(
                    partial(in_rank_order, scopes=some_scopes, limits=some_limits, image_slice=image_slice)
                )
                for found in whole_curves(ranked, len(some_limits), [caps for _, caps in some_scopes], interpolation):
                    yield with_ap(found, interpolation, [shares.get(each) for each, _ in some_scopes]).select(
                        pl.col("scope") + scope,
                        pl.col("limit") + limit,
                        *slice_and_class(len(run.lists.classes)),
                        *("references", "tp", "ap"),
                        *(pl.col(name if name in found.curves else "tp").alias(name) for name in capped),
                    )

    if image_slice is not None:
        return run.streamed(tables)
    # These are few, and the summary, its classes and their APs all read them.
    key, size = ("curves", tuple(scopes), tuple(limits)), run.box_counts[1]
    return run.remembered(key, lambda: pl.concat(collect(size, table) for table in tables())).lazy()


def slice_and_class(classes: int) -> list[pl.Expr]:
    """Take a curve's `group` apart."""
    group, classes = pl.col("group"), max(classes, 1)
    return [
        (group // classes).cast(pl.UInt32).alias("image_slice"),
        (group % classes).cast(pl.UInt32).alias("class_index"),
    ]


def with_ap(found: CurvePoints, interpolation: Interpolation, shares: Sequence[CurveShares | None]) -> pl.LazyFrame:
    """Add each curve's `ap`. `shares` has each scope's weights for false positives, or None to count them fully."""
    points = _with_references(found)
    if any(shares):
        scope, group = (found.curves[name].to_numpy() for name in ("scope", "group"))
        share = np.ones(len(scope))
        for place, own in enumerate(shares):
            share[scope == place] = own.at(group[scope == place]) if own else 1
        points = points.with_columns(pl.col("fp") * pl.lit(pl.Series(share)).gather(pl.col("curve")))
    areas = average_precision(points, interpolation)
    return pl.concat([found.curves.lazy(), areas.sort("curve").select("ap")], how="horizontal")


def whole_curves(
    ranked: RankedDetections[list[KeyCounts]], limits: int, caps: Sequence[Caps], interpolation: Interpolation
) -> Iterator[CurvePoints]:
    """Yield every curve once. A group that may go on in the next batch waits until it has ended."""
    references = [added_up(scope) for scope in zip(*ranked.part_totals, strict=True)]
    waiting, first = None, 0
    for later, batch in zip(reversed(range(len(ranked.batches))), ranked.batches, strict=True):
        last = int(batch["group"][-1]) if later else None
        found = find_curve_points(batch, [scope.between(first, last) for scope in references], limits, caps)
        if waiting is not None:
            found = continued(waiting, found)
        if last is not None:
            is_open = pl.col("group") == last
            waiting = _thinned(only_curves(found, is_open), interpolation)
            found, first = only_curves(found, ~is_open), last
        yield found


def _with_references(found: CurvePoints) -> pl.LazyFrame:
    return found.points.lazy().with_columns(pl.lit(found.curves["references"]).gather(pl.col("curve")))


def _thinned(found: CurvePoints, interpolation: Interpolation) -> CurvePoints:
    """Keep the points that can still count: of those on the envelope, the first to reach each recall level."""
    tp, curve = pl.col("tp"), pl.col("curve")
    rates = _with_references(found).with_columns(
        precision(tp, pl.col("fp")).fill_null(0), recall(tp, pl.col("references"))
    )
    on_envelope = with_reach(rates, interpolation)[0].filter(pl.col("precision") == envelope().over(curve))
    is_new = curve.ne_missing(curve.shift()) | (pl.col("reached") != pl.col("reached").shift())
    return CurvePoints(found.curves, on_envelope.filter(is_new).select(found.points.columns).collect())

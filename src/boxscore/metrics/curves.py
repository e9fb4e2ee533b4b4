"""The AP and the totals of every curve, from a line-up that may come in many bands."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl

from boxscore.arrays import Integers, Tally, added_up, collect
from boxscore.matching import Run, Scope
from boxscore.matching.peaks import Peaks, find_peaks
from boxscore.matching.run import Lineup
from boxscore.matching.verdicts import Caps, line_up
from boxscore.metrics import averaging
from boxscore.metrics.counting import envelope, precision, recall
from boxscore.metrics.shares import CurveShares, curve_shares
from boxscore.protocols import Interpolation

_SCOPES_AT_ONCE, _LIMITS_AT_ONCE = 12, 64
_CURVE = ["scope", "limit", "group"]


def curves(
    run: Run, scopes: Sequence[tuple[Scope, Caps]], limits: Sequence[float], image_slice: Integers | None
) -> pl.LazyFrame:
    """One row a curve that has references, as in `Peaks`, with its `ap`, `image_slice` and `class_index`."""
    interpolation = run.protocol.interpolation
    capped = list(dict.fromkeys(f"tp_{cap}" for _, caps in scopes for cap in caps))
    shares = curve_shares(run, [scope for scope, _ in scopes], image_slice)

    def tables() -> Iterator[pl.LazyFrame]:
        for scope in range(0, len(scopes), _SCOPES_AT_ONCE):
            for limit in range(0, len(limits), _LIMITS_AT_ONCE):
                some_scopes, some_limits = scopes[scope:][:_SCOPES_AT_ONCE], limits[limit:][:_LIMITS_AT_ONCE]
                lineup = run.lined_up(partial(line_up, scopes=some_scopes, limits=some_limits, image_slice=image_slice))
                for peaks in whole_curves(lineup, len(some_limits), [caps for _, caps in some_scopes], interpolation):
                    yield with_ap(peaks, interpolation, [shares.get(each) for each, _ in some_scopes]).select(
                        pl.col("scope") + scope,
                        pl.col("limit") + limit,
                        *slice_and_class(len(run.lists.classes)),
                        *("references", "tp", "ap"),
                        *(pl.col(name if name in peaks.curves else "tp").alias(name) for name in capped),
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


def with_ap(peaks: Peaks, interpolation: Interpolation, shares: Sequence[CurveShares | None]) -> pl.LazyFrame:
    """`shares` has an entry a scope, which is None unless it bears only a share of the false positives."""
    points = _with_references(peaks)
    if any(shares):
        scope, group = (peaks.curves[name].to_numpy() for name in ("scope", "group"))
        share = np.ones(len(scope))
        for place, own in enumerate(shares):
            share[scope == place] = own.at(group[scope == place]) if own else 1
        points = points.with_columns(pl.col("fp") * pl.lit(pl.Series(share)).gather(pl.col("curve")))
    areas = averaging.average_precision(points, interpolation)
    return pl.concat([peaks.curves.lazy(), areas.sort("curve").select("ap")], how="horizontal")


def whole_curves(
    lineup: Lineup[list[Tally]], limits: int, caps: Sequence[Caps], interpolation: Interpolation
) -> Iterator[Peaks]:
    """Yield every curve once. A group that may go on in the next band waits until it has ended."""
    references = [added_up(scope) for scope in zip(*lineup.asides, strict=True)]
    waiting, first = None, 0
    for later, band in zip(reversed(range(len(lineup.bands))), lineup.bands, strict=True):
        last = int(band["group"][-1]) if later else None
        peaks = find_peaks(band, [scope.between(first, last) for scope in references], limits, caps)
        if waiting is not None:
            peaks = _continued(waiting, peaks)
        if last is not None:
            is_open = pl.col("group") == last
            waiting, peaks, first = _thinned(_only(peaks, is_open), interpolation), _only(peaks, ~is_open), last
        yield peaks


def _with_references(peaks: Peaks) -> pl.LazyFrame:
    return peaks.points.lazy().with_columns(pl.lit(peaks.curves["references"]).gather(pl.col("curve")))


def _only(peaks: Peaks, chosen: pl.Expr) -> Peaks:
    kept, curve = peaks.curves.select(chosen).to_series(), pl.col("curve")
    points = peaks.points.filter(pl.lit(kept).gather(curve))
    return Peaks(peaks.curves.filter(kept), points.with_columns(curve=pl.lit(kept.cum_sum()).gather(curve) - 1))


def _continued(earlier: Peaks, peaks: Peaks) -> Peaks:
    """Put the beginnings of some curves in front of their next stretches. Both list the curves in one order."""
    totals = [name for name in peaks.curves.columns if name not in (*_CURVE, "references")]
    before = peaks.curves.select(_CURVE).join(earlier.curves, on=_CURVE, how="left", maintain_order="left")
    places = before["references"].is_not_null().arg_true()
    before, curve = before.fill_null(0), pl.col("curve")
    beginnings = earlier.points.with_columns(curve=pl.lit(places).gather(curve))
    stretches = peaks.points.with_columns(pl.col(name) + pl.lit(before[name]).gather(curve) for name in ("tp", "fp"))
    return Peaks(
        peaks.curves.with_columns(peaks.curves[name] + before[name] for name in totals),
        pl.concat([beginnings, stretches]).sort("curve", maintain_order=True),
    )


def _thinned(peaks: Peaks, interpolation: Interpolation) -> Peaks:
    """Keep the points that can still count: of those on the envelope, the first to reach each recall level."""
    tp, curve = pl.col("tp"), pl.col("curve")
    rates = _with_references(peaks).with_columns(
        precision(tp, pl.col("fp")).fill_null(0), recall(tp, pl.col("references"))
    )
    on_envelope = averaging.with_reach(rates, interpolation)[0].filter(pl.col("precision") == envelope().over(curve))
    is_new = curve.ne_missing(curve.shift()) | (pl.col("reached") != pl.col("reached").shift())
    return Peaks(peaks.curves, on_envelope.filter(is_new).select(peaks.points.columns).collect())

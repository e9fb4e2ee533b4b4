"""True positives, false positives and misses at one threshold or at many, with the rates that follow.

Step 3 of docs/how-map-works.md does the same in a few plain lines.
"""

from collections.abc import Callable

import numpy as np
import polars as pl

from boxscore.basics.arrays import Integers, collect
from boxscore.matching import Matcher
from boxscore.metrics.rates import RATES, running, steady_sum, with_rates
from boxscore.metrics.running_counts import Steps
from boxscore.metrics.slices import Slicing
from boxscore.metrics.thresholds import Thresholds, as_scores


def counts(slicing: Slicing, thresholds: Thresholds, iou: float) -> pl.LazyFrame:
    return slicing.named(_slice_counts(slicing, thresholds, iou), RATES)


def _slice_counts(slicing: Slicing, thresholds: Thresholds, iou: float) -> pl.LazyFrame:
    """One row a `slice`, in order, with its `references` and `RATES`."""
    totals = _totals(slicing, iou, 1, lambda matcher, scope: thresholds.accept(matcher, scope).view(np.uint8))
    return with_rates(totals.with_columns(slicing.about_slice("references")))


def sweep(slicing: Slicing, thresholds: pl.Series | None, iou: float) -> pl.LazyFrame:
    if thresholds is None:
        steps = Steps(slicing, iou).table().with_columns(threshold=pl.col("score").cast(pl.Float64))
    else:
        rising = thresholds.unique().sort()
        edges = as_scores(rising, slicing.run.lists).to_numpy()

        def passed(matcher: Matcher, _: int) -> Integers:
            return np.searchsorted(edges, matcher.dataset.detections["score"].to_numpy(), side="right")

        steps = _totals(slicing, iou, len(rising), passed).with_columns(
            *(running(name, ["slice"]) for name in ("tp", "fp")), threshold=pl.lit(rising).gather(pl.col("level") - 1)
        )
    return slicing.named(with_rates(steps.with_columns(slicing.about_slice("references"))), ("threshold", *RATES))


def _totals(slicing: Slicing, iou: float, levels: int, level_of: Callable[[Matcher, int], Integers]) -> pl.LazyFrame:
    """One row a `slice` and `level`, the highest level first, with `tp` and `fp`.

    A detection's level is how many of the thresholds it passes, so those at level 0 are not counted.
    """
    limit, slices = slicing.run.protocol.limit_near(iou), slicing.counted().table.lazy().select("slice")
    keys, tp, fp = ["slice", "level"], pl.col("tp"), pl.col("fp")
    sums = [tp.sum().cast(pl.Int64), steady_sum(fp) if slicing.by_references else fp.sum().cast(pl.Int64)]

    def within(matcher: Matcher, place: int) -> pl.LazyFrame:
        judged = matcher.judged(slicing.scopes[place], limit)
        cells = {"slice": slicing.numbers(place, matcher.dataset.detections), "level": level_of(matcher, place)}
        weights = slicing.fp_weights(place, matcher.dataset.detections)
        outcomes = pl.LazyFrame(
            cells | {"tp": judged.tp, "fp": judged.fp if weights is None else judged.fp * weights}
        ).cast({"level": pl.UInt32})
        return collect(len(judged.tp), outcomes.filter(pl.col("level") > 0).group_by(keys).agg(sums)).lazy()

    def count(matcher: Matcher) -> pl.LazyFrame:
        matcher.match(slicing.scopes, [limit])
        return pl.concat(within(matcher, place) for place in range(len(slicing.scopes)))

    falling = pl.LazyFrame({"level": np.arange(levels, 0, -1, dtype=np.uint32)})
    cells = slices.join(falling, how="cross", maintain_order="left_right")
    totals = slicing.run.stacked(count).group_by(keys).agg(sums)
    return cells.join(totals, on=keys, how="left", maintain_order="left").fill_null(0)


def worst_images(slicing: Slicing, thresholds: Thresholds, iou: float) -> pl.LazyFrame:
    """The last of the `by` columns is the image."""
    table = _slice_counts(slicing, thresholds, iou).with_columns(
        *slicing.about_slice(*slicing.keys), errors=pl.col("fp") + pl.col("fn")
    )
    worst_first = [*slicing.order()[:-1], -pl.col("errors"), pl.col("tp"), pl.col("slice")]
    return slicing.named(table.sort(worst_first), ["errors", *RATES])

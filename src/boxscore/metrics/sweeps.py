"""Counts at one threshold, at many, and at every detection."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import polars as pl

from boxscore.arrays import Integers, collect
from boxscore.matching import Matcher, Run
from boxscore.metrics.counting import RATES, envelope, precision, running, steady_sum, with_rates
from boxscore.metrics.slices import Slicing
from boxscore.metrics.steps import Steps
from boxscore.metrics.thresholds import Threshold, Thresholds, as_scores, checked
from boxscore.tables.groups import By


def counts(run: Run, threshold: Threshold, iou: float, by: By) -> pl.LazyFrame:
    slicing = Slicing.of(run, by)
    return slicing.named(slice_counts(slicing, threshold, iou), RATES)


def slice_counts(slicing: Slicing, threshold: Threshold, iou: float) -> pl.LazyFrame:
    """One row a `slice`, in order, with its `references` and `RATES`."""
    thresholds = Thresholds(threshold, slicing)
    totals = _totals(slicing, iou, 1, lambda matcher, scope: thresholds.accept(matcher, scope).view(np.uint8))
    return with_rates(totals.with_columns(slicing.about_slice("references")))


def sweep(run: Run, thresholds: Iterable[float] | float | None, iou: float, by: By) -> pl.LazyFrame:
    slicing = Slicing.of(run, by)
    if thresholds is None:
        steps = Steps(slicing, iou).table().with_columns(threshold=pl.col("score").cast(pl.Float64))
    else:
        rising = checked(thresholds).unique().sort()
        edges = as_scores(rising, run.lists).to_numpy()

        def passed(matcher: Matcher, _: int) -> Integers:
            return np.searchsorted(edges, matcher.dataset.detections["score"].to_numpy(), side="right")

        steps = _totals(slicing, iou, len(rising), passed).with_columns(
            *(running(name, ["slice"]) for name in ("tp", "fp")), threshold=pl.lit(rising).gather(pl.col("level") - 1)
        )
    return slicing.named(with_rates(steps.with_columns(slicing.about_slice("references"))), ("threshold", *RATES))


def pr_curve(run: Run, iou: float, by: By) -> pl.LazyFrame:
    slicing = Slicing.of(run, by, per_class=True)
    steps, rate = Steps(slicing, iou, each_detection=True), precision(pl.col("tp"), pl.col("fp"))
    # A curve that goes on in later tables takes their highest precision into its envelope.
    openings = [
        table.filter(pl.col("slice") == pl.col("slice").first()).select(pl.col("slice").first(), rate.max()).collect()
        for table in (steps if len(steps) > 1 else ())
    ]

    def tables() -> Iterator[pl.LazyFrame]:
        for place, table in enumerate(steps, start=1):
            highest = envelope("highest").over("slice")
            if later := openings[place:]:
                ceilings = pl.concat(later).drop_nulls().group_by("slice").max()
                ceiling = pl.col("slice").replace_strict(ceilings["slice"], ceilings["precision"], default=None)
                highest = pl.max_horizontal(highest, ceiling)
            yield table.with_columns(highest=rate).with_columns(interpolated_precision=highest)

    curve = with_rates(run.streamed(tables).with_columns(slicing.about_slice("references")))
    return slicing.named(curve, ("score", "recall", "precision", "interpolated_precision"))


def _totals(slicing: Slicing, iou: float, levels: int, level_of: Callable[[Matcher, int], Integers]) -> pl.LazyFrame:
    """One row a `slice` and `level`, the highest level first, with `tp` and `fp`. Level 0 is not counted."""
    limit, slices = slicing.run.protocol.limit_near(iou), slicing.counted().table.lazy().select("slice")
    keys, tp, fp = ["slice", "level"], pl.col("tp"), pl.col("fp")
    sums = [tp.sum().cast(pl.Int64), steady_sum(fp) if slicing.by_references else fp.sum().cast(pl.Int64)]

    def within(matcher: Matcher, place: int) -> pl.LazyFrame:
        judged = matcher.judged(slicing.scopes[place], limit)
        cells = {"slice": slicing.numbers(place, matcher.dataset.detections), "level": level_of(matcher, place)}
        weights = slicing.fp_weights(place, matcher.dataset.detections)
        verdicts = pl.LazyFrame(
            cells | {"tp": judged.tp, "fp": judged.fp if weights is None else judged.fp * weights}
        ).cast({"level": pl.UInt32})
        return collect(len(judged.tp), verdicts.filter(pl.col("level") > 0).group_by(keys).agg(sums)).lazy()

    def count(matcher: Matcher) -> pl.LazyFrame:
        matcher.match(slicing.scopes, [limit])
        return pl.concat(within(matcher, place) for place in range(len(slicing.scopes)))

    falling = pl.LazyFrame({"level": np.arange(levels, 0, -1, dtype=np.uint32)})
    cells = slices.join(falling, how="cross", maintain_order="left_right")
    totals = slicing.run.stacked(count).group_by(keys).agg(sums)
    return cells.join(totals, on=keys, how="left", maintain_order="left").fill_null(0)

"""Choose a threshold for each slice: the best F-score, or the best that keeps a floor or a budget."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from boxscore.analysis.clusters import find_clusters
from boxscore.analysis.spread import measure_spreads
from boxscore.basics.arrays import divide, ratio
from boxscore.errors import checked_number
from boxscore.metrics.rates import RATES, precision, recall, with_rates
from boxscore.metrics.running_counts import Steps
from boxscore.metrics.slices import Slicing
from boxscore.tables.groups import Names

_TP, _FP, _REFERENCES, _IMAGES = map(pl.col, ("tp", "fp", "references", "images"))
_BOUNDS = ("precision_low", "recall_low", "fp_per_image_high")
COLUMNS = ("threshold", *RATES, "fp_per_image", "reason", *_BOUNDS, "assured")
# Precision may rise and fall, so each threshold is another chance to pass by luck, and its bound gets less of the risk.
# This figure comes from simulations of falling curves. Recall and false positives only grow, so they need none.
_CHANCES_OF_A_SEARCH = 1.25


@dataclass(frozen=True)
class Target:
    min_precision: float | None
    min_recall: float | None
    max_fp_per_image: float | None
    confidence: float | None
    beta: float

    def __post_init__(self) -> None:
        ranges = {"min_precision": (0, 1), "min_recall": (0, 1), "max_fp_per_image": (0, math.inf)}
        for name, (low, high) in (ranges | {"confidence": (0.5, 0.999999), "beta": (1e-6, 1e6)}).items():
            if getattr(self, name) is not None or name == "beta":
                object.__setattr__(self, name, checked_number(name, getattr(self, name), low, high))

    def goals(self) -> list[pl.Expr]:
        """What to make the most of, and what settles a tie."""
        limits_fp = self.min_precision is not None or self.max_fp_per_image is not None
        if limits_fp == (self.min_recall is not None):
            return [divide(_TP, _TP + _FP + self.beta**2 * _REFERENCES)]  # F-beta, but for a constant.
        return [_TP] if limits_fp else [precision(_TP, _FP), _TP]

    def is_met(self) -> list[pl.Expr]:
        met = [precision(_TP, _FP) >= self.min_precision] if self.min_precision else []
        met += [recall(_TP, _REFERENCES) >= self.min_recall] if self.min_recall else []
        return met + ([] if self.max_fp_per_image is None else [ratio(_FP, _IMAGES) <= self.max_fp_per_image])

    def bounds(self, spreads: pl.DataFrame, confidence: float) -> dict[str, pl.Expr]:
        """A confidence bound for each rate that the target limits. They share the risk. `spreads` has a row a slice."""
        risk, bounds = (1 - confidence) / len(self.is_met()), {}
        spread = {name: pl.lit(spreads[name]).gather(pl.col("slice")) for name in ("precision", "recall", "fp")}
        if self.min_precision:
            counts = (_TP / spread["precision"], (_TP + _FP) / spread["precision"])
            bounds["precision_low"] = share_at_least(*counts, risk / _CHANCES_OF_A_SEARCH)
        if self.min_recall:
            bounds["recall_low"] = share_at_least(_TP / spread["recall"], _REFERENCES / spread["recall"], risk)
        if self.max_fp_per_image is not None:
            bounds["fp_per_image_high"] = mean_at_most(_FP / spread["fp"], risk) * spread["fp"] / _IMAGES
        return bounds

    def shortfall(self) -> pl.Expr:
        """By what share the worst of the bounds misses its target. At 0, all are assured."""
        gaps = [pl.lit(0.0)]
        for name, floor in (("precision_low", self.min_precision), ("recall_low", self.min_recall)):
            if floor:
                gaps.append(1 - pl.col(name) / floor)
        if self.max_fp_per_image is not None:
            gaps.append(1 - max(self.max_fp_per_image, 1e-6) / pl.col("fp_per_image_high"))
        return pl.max_horizontal(gaps)


def operating_points(slicing: Slicing, target: Target, iou: float, cluster: Names) -> pl.LazyFrame:
    steps, sizes = Steps(slicing, iou), slicing.about_slice("references", "images")
    slices = slicing.table.lazy().select("slice", "references", "images")

    def best(goals: list[pl.Expr], bounds: dict[str, pl.Expr]) -> pl.LazyFrame:
        found = steps.best(goals, target.is_met(), sizes, bounds).select("slice", "tp", "fp", "score", *bounds)
        return slices.join(found, on="slice", how="left", maintain_order="left")

    chosen, bounds, assured = best(target.goals(), {}), {}, pl.lit(None, pl.Boolean)
    if target.confidence is not None and target.is_met():
        clusters = find_clusters(slicing, cluster).numbers
        spreads = measure_spreads(slicing, chosen.collect(), clusters, slicing.run.protocol.limit_near(iou))
        # The best of the assured thresholds or, if there is none, the one that comes closest to being so.
        bounds = target.bounds(spreads, target.confidence)
        chosen = best([-target.shortfall(), *target.goals()], bounds)
        assured = pl.col("score").is_not_null() & (target.shortfall() == 0)
    reason = (
        pl.when(pl.col("score").is_not_null())
        .then(pl.when(~assured).then(pl.lit("too_little_data")))
        .when(_REFERENCES == 0)
        .then(pl.lit("no_references"))
        .otherwise(pl.lit("never_reached"))
    )
    table = with_rates(chosen.with_columns(pl.col("tp", "fp").fill_null(0))).with_columns(
        *(pl.lit(None, pl.Float64).alias(name) for name in _BOUNDS if name not in bounds),
        threshold=pl.col("score").cast(pl.Float64),
        fp_per_image=ratio(_FP, _IMAGES),
        reason=reason,
        assured=assured,
    )
    return slicing.named(table, COLUMNS)


def share_at_least(successes: pl.Expr, trials: pl.Expr, risk: float) -> pl.Expr:
    """Clopper and Pearson's bound: were the share any lower, so many successes would be rarer than `risk`."""
    from scipy.special import betaincinv  # Slow to import.

    def bound(counts: Sequence[pl.Series]) -> pl.Series:
        good, all_ = (column.to_numpy() for column in counts)
        return pl.Series(np.where(good > 0, betaincinv(good, np.maximum(all_ - good, 0) + 1, risk), 0.0))

    return pl.map_batches([successes, trials], bound, pl.Float64, is_elementwise=True)


def mean_at_most(count: pl.Expr, risk: float) -> pl.Expr:
    """The like for a Poisson count: were its mean any higher, so few would be rarer than `risk`."""
    from scipy.special import gammainccinv

    def bound(counts: pl.Series) -> pl.Series:
        return pl.Series(gammainccinv(counts.to_numpy() + 1, risk))

    return count.map_batches(bound, pl.Float64, is_elementwise=True)

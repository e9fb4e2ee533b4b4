"""Choose a threshold for each slice: the best F-score, or the best that keeps a floor or a budget."""

import math
from dataclasses import dataclass

import polars as pl

from boxscore.analysis import evidence
from boxscore.analysis.spread import measure_spreads
from boxscore.arrays import Floats, divide, ratio
from boxscore.errors import checked_number
from boxscore.matching import Run
from boxscore.metrics.counting import precision, recall, with_rates
from boxscore.metrics.slices import Slicing
from boxscore.metrics.steps import Steps
from boxscore.metrics.thresholds import OPERATING_POINT
from boxscore.tables.groups import By, image_clusters

_TP, _FP, _REFERENCES, _IMAGES = map(pl.col, ("tp", "fp", "references", "images"))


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

    def is_shown(self, spreads: pl.DataFrame, confidence: float) -> list[pl.Expr]:
        """The bounds share the risk. `spreads` has a row a slice."""
        risk, shown = (1 - confidence) / len(self.is_met()), []

        def of_slice(values: pl.Series | Floats) -> pl.Expr:
            return pl.lit(pl.Series(values)).gather(pl.col("slice"))

        if floor := self.min_precision:
            # Precision may rise and fall, so each threshold is another chance. Recall and FP only grow.
            most = (spreads["references"] / floor / spreads["precision"]).to_numpy()
            critical = evidence.critical_value_of_search(risk, most / evidence.fewest_trials(floor, risk))
            spread = of_slice(spreads["precision"])
            shown.append(
                evidence.shows_share_above(_TP / spread, (_TP + _FP) / spread, floor, risk, of_slice(critical))
            )
        if floor := self.min_recall:
            spread = of_slice(spreads["recall"])
            shown.append(evidence.shows_share_above(_TP / spread, _REFERENCES / spread, floor, risk))
        if self.max_fp_per_image is not None:
            spread = of_slice(spreads["fp"])
            shown.append(evidence.shows_count_below(_FP / spread, self.max_fp_per_image * _IMAGES / spread, risk))
        return shown


def operating_points(run: Run, target: Target, iou: float, by: By, cluster: By) -> pl.LazyFrame:
    slicing, clusters = Slicing.of(run, by), image_clusters(run.lists.images, cluster)
    steps, sizes = Steps(slicing, iou), slicing.about_slice("references", "images")
    slices = slicing.table.lazy().select("slice", "references", "images")

    def best(conditions: list[pl.Expr]) -> pl.LazyFrame:
        found = steps.best(target.goals(), conditions, sizes).select("slice", "tp", "fp", "score")
        return slices.join(found, on="slice", how="left", maintain_order="left")

    chosen = best(target.is_met())
    reachable = pl.col("score").is_not_null()
    if target.confidence is not None and target.is_met():
        plain = chosen.collect()
        spreads = measure_spreads(slicing, plain, clusters, run.protocol.limit_near(iou))
        chosen = best([*target.is_met(), *target.is_shown(spreads, target.confidence)])
        reachable = pl.lit(plain["score"].is_not_null()).gather(pl.col("slice"))
    reason = (
        pl.when(pl.col("score").is_not_null())
        .then(None)
        .when(_REFERENCES == 0)
        .then(pl.lit("no_references"))
        .when(reachable)
        .then(pl.lit("too_little_data"))
        .otherwise(pl.lit("never_reached"))
    )
    table = with_rates(chosen.with_columns(pl.col("tp", "fp").fill_null(0))).with_columns(
        threshold=pl.col("score").cast(pl.Float64), fp_per_image=ratio(_FP, _IMAGES), reason=reason
    )
    return slicing.named(table, OPERATING_POINT)

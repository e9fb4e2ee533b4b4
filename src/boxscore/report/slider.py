"""The stops of the threshold slider, and each class's counts at each."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from boxscore.charts.shaping import Table, evenly
from boxscore.metrics.rates import with_rates
from boxscore.metrics.thresholds import Threshold, checked
from boxscore.report.results import Evaluation
from boxscore.report.words import written_threshold

_STEPS = 100
_NEARLY_BEST = 0.002  # A round stop may fall this far short of the best F1. Beyond that, the best is a stop too.


@dataclass(frozen=True)
class Slider:
    stops: list[float]  # Rising.
    by_class: pl.DataFrame  # `sweep` by label at the stops.
    threshold: Threshold  # Where the slider starts: a stop, or thresholds by class.
    start: pl.DataFrame  # `counts` by label there.

    @classmethod
    def of(cls, evaluation: Evaluation, scores: pl.Series, threshold: Threshold | None, iou: float) -> Self:
        """`scores` are spread over the detections' range. Without a threshold, start at the stop with the best F1."""
        is_by_class = isinstance(threshold, Mapping | Table)
        given = None if threshold is None or is_by_class else checked([threshold]).item()
        stops = sorted({*_stops(scores), *([] if given is None else [given])})
        by_class = evaluation.sweep(stops, iou, by="label").collect()
        if threshold is not None and is_by_class:
            return cls(stops, by_class, threshold, evaluation.counts(threshold, iou, by="label").collect())
        if given is None:
            best = _overall(by_class, ["threshold"]).sort("f1", "threshold", descending=True, nulls_last=True)
            given = best["threshold"][0] if len(best) and best["f1"][0] else stops[len(stops) // 2]
            exact = evaluation.operating_points(by=None, iou=iou).collect().row(0, named=True)
            if exact["threshold"] is not None and exact["f1"] > (best["f1"][0] or 0) + _NEARLY_BEST:
                return cls.of(evaluation, scores, float(written_threshold(exact["threshold"])), iou)
        return cls(stops, by_class, given, by_class.filter(threshold=given))

    @property
    def number(self) -> float | None:
        """The starting threshold, unless it is by class."""
        return self.threshold if isinstance(self.threshold, float) else None

    @property
    def overall(self) -> pl.DataFrame:
        return _overall(self.by_class, ["threshold"])

    @property
    def overall_start(self) -> dict[str, Any]:
        return _overall(self.start, []).row(0, named=True)

    def for_page(self) -> dict[str, Any]:
        """Counts by class and stop. Thresholds by class are one more stop, beyond the slider's reach."""
        steps = [self.by_class.sort("threshold", maintain_order=True), *([self.start] if self.number is None else [])]
        counts = pl.concat(step.select("label", "tp", "fp") for step in steps).group_by("label").agg("tp", "fp")
        classes = self.start.select("label", references=pl.col("tp") + pl.col("fn"))
        return {
            "stops": [repr(stop) for stop in self.stops],  # As text, since JSON has no infinity.
            "start": len(self.stops) if self.number is None else self.stops.index(self.number),
            "classes": classes.join(counts, on="label", maintain_order="left").drop("label").to_dicts(),
        }


def _overall(by_class: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    totals = {"tp": pl.col("tp").sum(), "fp": pl.col("fp").sum(), "references": (pl.col("tp") + pl.col("fn")).sum()}
    summed = by_class.group_by(keys).agg(**totals).sort(keys) if keys else by_class.select(**totals)
    return with_rates(summed.lazy()).drop("references").collect()


def _stops(scores: pl.Series) -> list[float]:
    """Hundredths, if the scores spread over 0 to 1. Otherwise round numbers that follow the scores themselves."""
    values: list[float] = scores.cast(pl.Float64).unique().sort().to_list()
    if not values or (values[0] >= 0 and values[-1] <= 1 and (len(values) < 5 or values[-1] - values[0] > 0.2)):
        return [step / _STEPS for step in range(_STEPS + 1)]
    picked = [values[place] for place in evenly(len(values), _STEPS)]
    # Each stop is the shortest number above the score before it, and so means the same as its own score.
    below = [picked[0] - (picked[1] - picked[0] if len(picked) > 1 else abs(picked[0]) or 1), *picked]
    return [_shortest_between(low, high) for low, high in zip(below, picked, strict=False)]


def _shortest_between(low: float, high: float) -> float:
    """A number with few digits, above `low` and at most `high`."""
    coarsest = -math.ceil(math.log10(max(abs(low), abs(high))))
    for digits in range(coarsest, coarsest + 15):
        for candidate in (round(high, digits), round((low + high) / 2, digits)):
            if low < candidate <= high:
                return candidate + 0.0  # Never minus zero.
    return high

"""Whether a score of 0.8 is right four times in five."""

import numpy as np
import polars as pl

from boxscore.basics.arrays import Floats, Integers, divide
from boxscore.engine.run import Run
from boxscore.errors import InputError, checked_count
from boxscore.matching import Matcher
from boxscore.metrics.rates import from_fixed_point, steady_sum, to_fixed_point
from boxscore.metrics.slices import Slicing, class_means
from boxscore.metrics.thresholds import Thresholds

_SUMS = ("detections", "score", "precision", "iou")
_MOST_BINS = 1000


def check_arguments(run: Run, bins: int) -> int:
    bins = checked_count("bins", bins, _MOST_BINS)
    _check_scores(run.lists.detections["score"].to_numpy())
    return bins


def calibration(slicing: Slicing, thresholds: Thresholds, iou: float, bins: int) -> pl.LazyFrame:
    sums = _sums(slicing.per_class(), thresholds, iou, bins)
    count, edge = pl.col("detections"), pl.lit(pl.Series(np.arange(bins + 1) / bins))
    table = _pooled(sums, slicing).with_columns(
        *(divide(pl.col(name), count) for name in _SUMS[1:]),
        count if slicing.by_references else count.cast(pl.Int64),
        low=edge.gather(pl.col("bin")),
        high=edge.gather(pl.col("bin") + 1),
    )
    return slicing.finish(table, ["low", "high", *_SUMS], then=[pl.col("bin")])


def calibration_error(slicing: Slicing, thresholds: Thresholds, iou: float, bins: int) -> pl.LazyFrame:
    sums = _sums(classes := slicing.per_class(), thresholds, iou, bins)

    def mean_gap(table: pl.LazyFrame, keys: list[str], target: str) -> pl.LazyFrame:
        gaps = to_fixed_point((pl.col(target) - pl.col("score")).abs()).sum()
        totals = table.group_by(keys).agg(steady_sum(pl.col("detections")), gap=gaps)
        return totals.select(*keys, gap=from_fixed_point(pl.col("gap"), pl.col("detections")))

    pooled = mean_gap(_pooled(sums, slicing), slicing.keys, "precision").rename({"gap": "d_ece"})
    by_class = class_means(slicing, mean_gap(sums, classes.keys, "iou"), {"laece": pl.col("gap")})
    return slicing.finish(by_class.join(pooled, on=slicing.keys, how="left"), ["d_ece", "laece"])


def _pooled(sums: pl.LazyFrame, slicing: Slicing) -> pl.LazyFrame:
    totals = slicing.keyed(sums).group_by(*slicing.keys, "bin").agg(to_fixed_point(pl.col(_SUMS)).sum())
    return totals.with_columns(from_fixed_point(pl.col(name), pl.lit(1)) for name in _SUMS)


def _sums(classes: Slicing, thresholds: Thresholds, iou: float, bins: int) -> pl.LazyFrame:
    """One row a filled bin of a class that has references, with its keys and the sums behind `_SUMS`."""
    limit = classes.run.protocol.limit_near(iou)
    size = len(classes.counted().table) * bins

    def add_up(matcher: Matcher) -> Floats:
        matcher.match(classes.scopes, [limit])
        score, sums = matcher.dataset.detections["score"].to_numpy(), np.zeros((len(_SUMS), size + 1))
        bin_ = _bins(score, bins)
        for place, scope in enumerate(classes.scopes):
            judged, cell = (
                matcher.judged(scope, limit),
                classes.numbers(place, matcher.dataset.detections) * np.intp(bins) + bin_,
            )
            cell[~((judged.tp | judged.fp) & thresholds.accept(matcher, place))] = size
            of_hits = cell.take(judged.hits.detection)
            weight = classes.fp_weights(place, matcher.dataset.detections)
            weight = None if weight is None else np.where(judged.fp, weight, 1)
            addends = (
                (cell, weight),
                (cell, score if weight is None else score * weight),
                (of_hits, None),
                (of_hits, judged.hits.iou),
            )
            sums += [np.bincount(cells, weights, size + 1) for cells, weights in addends]
        return sums[:, :-1]

    sums = np.sum(classes.run.each(add_up), axis=0)
    filled = np.flatnonzero(sums[0])
    cells = dict(zip(("slice", "bin", *_SUMS), (*np.divmod(filled, bins), *sums[:, filled]), strict=True))
    return (
        pl.LazyFrame(cells)
        .with_columns(classes.about_slice(*classes.keys, "references"))
        .filter(pl.col("references") > 0)
    )


def _check_scores(score: Floats) -> None:
    if len(score) and (score.min() < 0 or score.max() > 1):
        raise InputError(f"Calibration needs scores from 0 to 1, and these go from {score.min():g} to {score.max():g}.")


def _bins(score: Floats, bins: int) -> Integers:
    """Each bin holds its upper edge, which is rounded as the scores were. The first holds 0 too."""
    _check_scores(score)
    edges = (np.arange(bins + 1) / bins).astype(score.dtype)
    edges[0] = -1
    nearest = (np.multiply(score, bins, dtype=np.float64) + 0.5).astype(np.intp)
    nearest -= score <= edges.take(nearest)
    return nearest

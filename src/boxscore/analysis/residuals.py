"""How much better or worse each image went than its classes usually do.

Two questions rest on this: whether neighbouring images err alike, and whether a slice is weak beyond chance. AP does
not split into a part for each image, so they use its counterpart at the threshold with the best F1, which does.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from boxscore.basics.arrays import collect, divide
from boxscore.engine.run import Run
from boxscore.matching import Matcher, Scope
from boxscore.metrics.running_counts import Steps
from boxscore.metrics.slices import Slicing

_FOUND, _REFERENCES, _FP, _HITS = map(pl.col, ("found", "references", "fp", "hits"))


def image_counts(run: Run, scopes: Sequence[Scope] = (Scope(),)) -> pl.DataFrame:
    """One row a `scope`, `image_index` and `class_index` that has references or accepted detections.

    `hits` and `fp` are at the protocol's `counting_limit`. `found` counts a reference once for each IoU limit at which
    it is found. A scope divides the references alone, and is not matched afresh.
    """
    threshold = run.remembered("threshold with the best F1", partial(_best_threshold, run))
    job = partial(_counts, scopes=scopes, threshold=threshold)
    keys = ["scope", "image_index", "class_index"]
    return run.remembered(("image counts", *scopes), lambda: pl.concat(run.each(job)).sort(keys))


def finding_residual() -> pl.Expr:
    """What is found, less what the class's rate would give."""
    return _FOUND - _REFERENCES * _rate(_FOUND, _REFERENCES)


def f1_residual() -> pl.Expr:
    """The same for F1, whose denominator also counts the false positives."""
    return _FOUND - boxes() * _rate(_FOUND, boxes())


def boxes() -> pl.Expr:
    """The denominator of F1."""
    return _REFERENCES + _HITS + _FP


def _rate(part: pl.Expr, whole: pl.Expr) -> pl.Expr:
    return divide(part.sum().over("class_index"), whole.sum().over("class_index").clip(1))


def _best_threshold(run: Run) -> float:
    slicing, tp = Slicing.of(run, None), pl.col("tp")
    steps = Steps(slicing, run.protocol.counting_limit)
    best = steps.best([divide(tp, tp + _FP + _REFERENCES)], [], slicing.about_slice("references")).collect()
    return float(best["score"][0]) if len(best) else -math.inf


def _counts(matcher: Matcher, scopes: Sequence[Scope], threshold: float) -> pl.DataFrame:
    dataset, protocol, keys = matcher.dataset, matcher.protocol, ["image_index", "class_index"]
    matcher.match([Scope()], protocol.iou_limits)
    accepted = dataset.detections["score"].to_numpy() >= threshold
    found = np.zeros(len(dataset.references), dtype=np.int64)
    for limit in protocol.iou_limits:
        found += matcher.judged(Scope(), limit).found(accepted)
    judged = matcher.judged(Scope(), protocol.limit_near(protocol.counting_limit))
    references = dataset.references.select(*keys, references=1, found=found, hits=judged.found(accepted))
    tables = [references.filter(matcher.counted(scope)).with_columns(scope=place) for place, scope in enumerate(scopes)]
    if list(scopes) == [Scope()]:
        tables.append(dataset.detections.select(*keys, scope=0, fp=1).filter(judged.fp & accepted))
    table = pl.concat([*tables, pl.DataFrame(schema={"fp": pl.Int32})], how="diagonal")
    return collect(len(table), table.lazy().group_by("scope", *keys).agg(pl.all().sum().cast(pl.Int64)))

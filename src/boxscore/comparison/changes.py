"""What a model loses or gains against the baseline: references that it finds, and false positives."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.basics.arrays import Flags, Integers, flagged
from boxscore.comparison.alignment import EachThreshold, Model, Models
from boxscore.engine.lazy import deferred
from boxscore.formats.source import CORNERS
from boxscore.matching import Scope
from boxscore.matching.nearby import one_to_one, pairs_between
from boxscore.metrics.thresholds import Thresholds
from boxscore.tables.ids import UNKNOWN, pick

CHANGES = ("lost", "gained", "new_fp", "cured_fp")
_ROW_TYPES = {
    **dict.fromkeys(("model", "change"), pl.String),
    **dict.fromkeys(("place", "image_index", "class_index", "reference", "detection"), pl.UInt32),
    **dict.fromkeys((*CORNERS, "baseline_score", "score"), pl.Float64),
}
_SAME_MISTAKE = 0.5  # The IoU from which two models' false positives are one.


class _Outcomes(NamedTuple):
    """One model's, at its threshold."""

    # By reference, in the baseline's order:
    score: pl.Series  # That of the detection that matches it at any threshold.
    found: Flags
    # By detection:
    fp: Flags


def changes(models: Models, threshold: EachThreshold, iou: float) -> pl.LazyFrame:
    """By model: the references in the baseline's order, then the new false positives, and then the cured ones."""
    limit, given = models.baseline.run.protocol.limit_near(iou), models.each_threshold(threshold)
    thresholds = [Thresholds(own, model.slicing(None)) for model, own in zip(models.all, given, strict=True)]
    schema = _described(models, pl.DataFrame(schema=_ROW_TYPES)).schema
    return deferred(lambda: _described(models, _rows(models, thresholds, limit)).lazy(), schema)


def _rows(models: Models, thresholds: Sequence[Thresholds], limit: float) -> pl.DataFrame:
    baseline = models.baseline
    before, *others = (
        _outcomes(model, own, limit, models.reference_rows[model.name])
        for model, own in zip(models.all, thresholds, strict=True)
    )
    tables = [pl.DataFrame(schema=_ROW_TYPES)]
    for model, after in zip(models.others, others, strict=True):
        sides = [(each.placed(each.dataset.detections), own.fp) for each, own in ((model, after), (baseline, before))]
        near = pairs_between(baseline.matcher, sides[0], sides[1], _SAME_MISTAKE, any_class=False, images=models.images)
        lasting = one_to_one(near, model.dataset.detections["score"])
        new, cured = after.fp & ~flagged(lasting.detection, len(after.fp)), before.fp.copy()
        cured[lasting.reference] = False
        tables += [
            _of_references(baseline, model, before, after),
            _of_detections(model, new, model.name, "new_fp", "score"),
            _of_detections(baseline, cured, model.name, "cured_fp", "baseline_score"),
        ]
    return pl.concat(tables, how="diagonal_relaxed")


def _described(models: Models, table: pl.DataFrame) -> pl.DataFrame:
    """Swap row numbers for the user's ids and columns."""
    columns = {
        "model": table["model"],
        "change": table["change"],
        "image": models.images.gather(table["image_index"]),
        "label": models.labels.gather(table["class_index"]),
        **{name: table[name] for name in ("reference", *CORNERS, "baseline_score", "score", "detection")},
    }
    for column in models.baseline.dataset.reference_columns:
        name = "reference_id" if column.name == "id" else column.name
        while name in columns:
            name = f"reference_{name}"
        columns[name] = pick(column, table["place"].fill_null(UNKNOWN).to_numpy())
    return pl.DataFrame(columns)


def _outcomes(model: Model, thresholds: Thresholds, limit: float, rows: Integers) -> _Outcomes:
    judged, accepted = (
        model.matcher.judged(Scope(), limit),
        thresholds.accept(model.matcher),
    )
    finder = np.full(len(model.dataset.references), UNKNOWN)
    finder[judged.hits.reference] = judged.hits.detection
    score = pick(model.dataset.detections["score"], finder.take(rows)).cast(pl.Float64)
    return _Outcomes(score, judged.found(accepted).take(rows), judged.fp & accepted)


def _of_references(baseline: Model, model: Model, before: _Outcomes, after: _Outcomes) -> pl.DataFrame:
    return (
        baseline.placed(baseline.dataset.references)
        .with_row_index("place")
        .select(
            *("place", "image_index", "class_index", *CORNERS),
            model=pl.lit(model.name),
            change=pl.Series(CHANGES).gather(after.found.astype(np.uint32)),
            reference="row",
            detection=pl.lit(None, pl.UInt32),
            baseline_score=before.score,
            score=after.score,
        )
        .filter(before.found != after.found)
        .sort("reference", "place")
    )


def _of_detections(owner: Model, chosen: Flags, model: str, change: str, score: str) -> pl.DataFrame:
    boxes = owner.placed(owner.dataset.detections.filter(chosen)).sort("row")
    named = {"model": pl.lit(model), "change": pl.lit(change), score: pl.col("score").cast(pl.Float64)}
    return boxes.select("image_index", "class_index", *CORNERS, detection="row", **named)

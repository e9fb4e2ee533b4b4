"""The references that a model loses or gains against the baseline."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from boxscore.comparing.models import Model, Models
from boxscore.errors import InputError, listing
from boxscore.matching import Scope
from boxscore.metrics.thresholds import Threshold, Thresholds
from boxscore.tables.ids import UNKNOWN, pick, spelled

EachThreshold = Threshold | Mapping[str, Threshold] | Sequence[Threshold]


def changes(models: Models, threshold: EachThreshold, iou: float) -> pl.LazyFrame:
    """One row a model and changed reference, in the order of the models and of the baseline's references."""
    dataset = models.baseline.dataset
    finds = [
        _finds(model, own, iou)[models.reference_rows[model.name]]
        for model, own in zip(
            models.all, each_threshold([model.name for model in models.all], models.labels, threshold), strict=True
        )
    ]
    before = finds[0].select(was_found="found", baseline_score="score", row=dataset.references["row"])
    rows = pl.concat(
        before.hstack(after)
        .with_row_index("place")
        .filter(pl.col("found") != pl.col("was_found"))
        .sort("row", "place")
        .with_columns(model=pl.lit(model.name))
        for model, after in zip(models.all, finds, strict=True)
    )
    boxes = dataset.references[rows["place"]]
    columns = {
        "model": rows["model"],
        "change": pl.Series(["lost", "gained"]).gather(rows["found"].cast(pl.UInt32)),
        "image": dataset.images["image"].gather(boxes["image_index"]),
        "label": dataset.classes["label"].gather(boxes["class_index"]),
        "reference": boxes["row"],
        **{name: boxes[name] for name in ("x1", "y1", "x2", "y2")},
        **{name: rows[name] for name in ("baseline_score", "score")},
    }
    for column in dataset.reference_columns[rows["place"]] if dataset.reference_columns.width else ():
        name = "reference_id" if column.name == "id" else column.name
        while name in columns:
            name = f"reference_{name}"
        columns[name] = column
    return pl.LazyFrame(columns)


def _finds(model: Model, threshold: Threshold, iou: float) -> pl.DataFrame:
    """By reference: the `score` of the detection that matches it at any threshold, and whether it is `found`."""
    dataset, limit = model.dataset, model.matcher.protocol.limit_near(iou)
    hits = model.matcher.judged(Scope(), limit).hits
    finder = np.full(len(dataset.references), UNKNOWN)
    finder[hits.reference] = hits.detection
    accepted = pl.Series("found", Thresholds(threshold, model.slicing(None)).accept(model.matcher))
    score = pick(dataset.detections["score"], finder).cast(pl.Float64)
    return pl.DataFrame([score, pick(accepted, finder).fill_null(False)])


def each_threshold(names: Sequence[str], labels: pl.Series, threshold: Any) -> Sequence[Threshold]:
    if isinstance(threshold, Sequence) and not isinstance(threshold, str):
        if len(threshold) != len(names):
            raise InputError(f"A list of thresholds needs one for each of {listing(names)}, not {len(threshold)}.")
        return threshold
    if not isinstance(threshold, Mapping) or not (named := set(threshold) & set(names)):
        return [threshold] * len(names)
    if named <= set(spelled(labels)):
        if set(threshold) == set(names):
            raise InputError(f"{listing(names)} are both models and classes. Give a list of thresholds, one a model.")
        return [threshold] * len(names)
    if set(threshold) != set(names):
        raise InputError(f"Thresholds by model need exactly the keys {listing(names)}, not {listing(threshold)}.")
    return [threshold[name] for name in names]

"""Which detections a threshold accepts."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from boxscore.errors import InputError, listing, one_or_many
from boxscore.tables import Dataset
from boxscore.tables.ids import UNKNOWN, best_positions, pick

Threshold = float | Mapping[Any, float | None] | pl.DataFrame | pl.LazyFrame


def as_scores(thresholds: Iterable[Any], dataset: Dataset) -> pl.Series:
    """Round thresholds as the scores were rounded, so that a float32 score of 0.7 passes 0.7."""
    return checked(thresholds).cast(dataset.detections["score"].dtype, strict=False)


def checked(thresholds: Any) -> pl.Series:
    values = one_or_many(thresholds)
    for value in values:
        if not isinstance(value, Real) or math.isnan(value):
            raise InputError(f"A threshold must be a number, not {value!r}.")
    return pl.Series("threshold", [float(value) for value in values], pl.Float64)


def accepted(threshold: Threshold, dataset: Dataset) -> pl.Expr:
    """True for a detection whose score is at or above its threshold. A null threshold accepts none."""
    if isinstance(threshold, pl.DataFrame | pl.LazyFrame):
        table = threshold.lazy().collect()
        if not {"label", "threshold"} <= set(table.columns) or table["label"].is_duplicated().any():
            raise InputError("A table of thresholds needs the columns 'label' and 'threshold', and one row a label.")
        threshold = dict(table.select("label", "threshold").iter_rows())
    if not isinstance(threshold, Mapping):
        return pl.col("score") >= pl.lit(as_scores([threshold], dataset)).first()

    classes, labels = dataset.classes, pl.Series([str(label) for label in threshold], dtype=pl.String)
    found = best_positions((classes[name], labels) for name in ("label", "id"))
    detected = np.bincount(dataset.detections["class_index"].to_numpy(), minlength=len(classes)) > 0
    if (missing := detected & (found == UNKNOWN)).any():
        raise InputError(f"There is no threshold for the classes {listing(classes['label'].filter(missing))}.")
    values = as_scores((math.inf if value is None else value for value in threshold.values()), dataset)
    return pl.col("score") >= pl.lit(pick(values, found)).gather(pl.col("class_index"))

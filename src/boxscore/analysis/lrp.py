"""Optimal LRP: localisation, false positives and misses as one error, at each class's best threshold."""

import polars as pl

from boxscore.basics.arrays import divide, ratio
from boxscore.metrics.running_counts import Steps
from boxscore.metrics.slices import Slicing, class_means


def lrp(slicing: Slicing, iou: float) -> pl.LazyFrame:
    classes = slicing.per_class()
    tp, fp, references = map(pl.col, ("tp", "fp", "references"))
    looseness = tp - pl.col("overlap")
    error = divide(looseness / (1 - iou) + fp + references - tp, fp + references)
    best = Steps(classes, iou, overlap=True).best([-error], [], classes.about_slice("references"))
    table = (
        classes.table.lazy()
        .join(best.drop("references"), on="slice", how="left", maintain_order="left")
        .with_columns(pl.col("tp", "fp", "overlap").fill_null(0), threshold=pl.col("score").cast(pl.Float64))
    )
    figures = {
        "lrp": pl.when(references > 0).then(error),
        "lrp_location": ratio(looseness, tp),
        "lrp_fp": ratio(fp, tp + fp),
        "lrp_fn": ratio(references - tp, references),
    }
    if "label" in slicing.by:
        return classes.named(table.with_columns(**figures), [*figures, "threshold"])
    return slicing.finish(class_means(slicing, table, figures), list(figures))

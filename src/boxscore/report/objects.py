"""The objects that each model lost and gained, for the report on a comparison."""

import math
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import polars as pl

from boxscore.comparison.changes import CHANGES
from boxscore.metrics.thresholds import Threshold
from boxscore.report import gallery
from boxscore.report.columns import Column, class_names, count_columns, numbers
from boxscore.report.page import LeftOut
from boxscore.report.results import Comparison, Evaluation
from boxscore.report.words import written_threshold
from boxscore.text.numbers import DASH


def lost_and_gained(
    comparison: Comparison,
    models: dict[str, str],
    folder: Path | None,
    left_out: LeftOut,
) -> dict[str, Any]:
    """Each model's counts at its threshold, and the objects that it lost and gained."""
    evaluations = comparison.evaluations
    iou = comparison.iou
    thresholds = comparison.thresholds or {name: _best_threshold(each, iou) for name, each in evaluations.items()}
    counts = pl.concat(each.counts(thresholds[name], iou) for name, each in evaluations.items()).collect()
    columns = {"model": pl.String, "change": pl.String, "image": pl.String, "label": pl.String}
    changes = left_out.unless_crowded("changes", lambda: comparison.changes(list(thresholds.values()), iou))
    changes = pl.LazyFrame(schema=columns) if changes is None else changes.select(list(columns))
    tallies = {change: (pl.col("change") == change).sum() for change in CHANGES}
    by_class = changes.group_by("model", "label").agg(**tallies).collect()
    by_class = by_class.sort("lost", "gained", "model", "label", descending=[True, False, False, False])
    found = {
        "iou": iou,
        "is_chosen": comparison.thresholds is not None,
        "counts": [
            Column("Model", list(models.values()), "name"),
            Column("Threshold", list(map(_shown, thresholds.values()))),
            *count_columns(counts),
        ],
        "classes": [
            class_names(by_class["label"]),
            *([Column("Model", [models[name] for name in by_class["model"]], "text")] if len(models) > 2 else []),
            numbers("Lost", by_class["lost"], ","),
            numbers("Gained", by_class["gained"], ","),
            numbers("New FP", by_class["new_fp"], ",", is_minor=True),
            numbers("Cured FP", by_class["cured_fp"], ",", is_minor=True),
        ],
        "cards": [],
    }
    if folder:
        by_image = changes.group_by("model", "image").agg(**tallies).filter(pl.col("lost") > 0)
        worst = by_image.sort("lost", "gained", "model", "image", descending=[True, False, False, False])
        shown = worst.head(gallery.MOST_CARDS // 2).collect()
        cards = left_out.unless_crowded("pictures", lambda: _pairs(evaluations, models, shown, thresholds, iou, folder))
        found["cards"] = cards or []
    return found


def _shown(threshold: Threshold) -> str:
    if not isinstance(threshold, Real):
        return "by class" if isinstance(threshold, Mapping) else "from a table"
    return DASH if math.isinf(threshold) else written_threshold(float(threshold))


def _best_threshold(evaluation: Evaluation, iou: float) -> float:
    best = evaluation.operating_points(by=None, iou=iou).collect()["threshold"].item()
    return math.inf if best is None else float(best)


def _pairs(
    evaluations: Mapping[str, Evaluation],
    models: dict[str, str],
    worst: pl.DataFrame,
    thresholds: dict[str, Threshold],
    iou: float,
    folder: Path,
) -> list[gallery.Card]:
    """Each image twice: as the baseline sees it, and as the model that lost objects there does."""
    baseline, images = next(iter(evaluations)), worst["image"].unique()
    album = gallery.Album(evaluations[baseline], images, folder)
    boxes = {name: gallery.judged_boxes(each, images, thresholds[name], iou) for name, each in evaluations.items()}
    cards = []
    for model, image in worst.select("model", "image").rows():
        for name in (baseline, model):
            counts = {kind: sum(box.kind == kind for box in boxes[name][image]) for kind in ("tp", "fp", "fn")}
            cards.append(album.card(image, f"{models[name]}: {gallery.outcome_counts(counts)}", boxes[name][image]))
    return cards

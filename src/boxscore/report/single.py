"""The report on one evaluation: how good, where not, why, and at which threshold."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import altair as alt
import polars as pl

from boxscore import charts
from boxscore.basics.paths import Place
from boxscore.charts import theme
from boxscore.charts.pictures import picture_folder
from boxscore.charts.shaping import Keyed
from boxscore.charts.thinning import thin_pr_curve
from boxscore.errors import InputError
from boxscore.metrics.thresholds import Threshold
from boxscore.report import findings, gallery
from boxscore.report.columns import (
    COUNTS,
    Column,
    class_names,
    count_columns,
    error_columns,
    metric_columns,
    mix_up_columns,
    numbers,
    operating_point_columns,
)
from boxscore.report.page import LeftOut, checked_path, write_page
from boxscore.report.results import Evaluation
from boxscore.report.slices import Slices, by_telling_columns
from boxscore.report.slider import Slider
from boxscore.report.words import metric_meanings, without_folders
from boxscore.tables.groups import By, by_entries, slice_name
from boxscore.text.display import printable

_PRECISION_FLOOR = 0.9


def write_report(
    evaluation: Evaluation,
    path: Place,
    *,
    pictures: Place | None = None,
    threshold: Threshold | None = None,
    by: By = None,
    title: str | None = None,
) -> None:
    """Write one HTML file that opens offline.

    Args:
        evaluation: What to report on.
        path: The file to write.
        pictures: The folder of the images' pictures, for a gallery of the worst images and suspect labels.
        threshold: Where the slider starts, and what the confusion matrix and the gallery use. By default, the
            slider's stop with the best F1.
        by: Columns to slice by, each on its own. By default, those of the images that have few values.
        title: The page's heading.
    """
    file, folder, protocol = checked_path(path), picture_folder(pictures), evaluation.protocol
    iou, headline = protocol.counting_limit, protocol.metrics[0].name
    slices = [Slices.of(evaluation, column) for column in by_entries(by) if slice_name(column) != "label"]
    if by is None:
        slices = by_telling_columns(evaluation, lambda column: Slices.of(evaluation, column))
    if isinstance(threshold, pl.LazyFrame):
        threshold = threshold.collect()
    curves = _thin_curves(evaluation, iou)
    slider = Slider.of(evaluation, curves["score"], threshold, iou)
    references = slider.start.select("label", references=pl.col("tp") + pl.col("fn"))
    classes = references.join(evaluation.summary("label").collect(), on="label", how="left", maintain_order="left")
    scored = classes[headline].count()
    aps = evaluation.average_precision().collect()
    left_out = LeftOut()
    impact = left_out.unless_crowded(
        "error types", lambda: evaluation.error_impact(iou, background_iou=min(0.1, iou)).collect()
    )
    confusion = left_out.unless_crowded(
        "confusion matrix", lambda: evaluation.confusion(slider.threshold, iou).collect()
    )
    images = _images(evaluation, slider.threshold, iou, folder, left_out)
    has_references = pl.col("tp") + pl.col("fn") > 0
    points = [
        evaluation.operating_points(floor, iou=iou).filter(has_references).collect()
        for floor in (None, _PRECISION_FLOOR)
    ]

    drawn = {
        "pr_curve": charts.pr_curve(curves.with_columns(iou=iou), ap=aps),
        "sweep": _with_marker(charts.sweep(slider.overall)),
    }
    if impact is not None:
        drawn["error_impact"] = charts.error_impact(impact)
    if confusion is not None:
        drawn["confusion"] = charts.confusion(confusion, most=14)
    if len(protocol.iou_limits) > 1:
        drawn["mean_average_precision"] = charts.mean_average_precision(evaluation.mean_average_precision())
        drawn["average_precision"] = charts.average_precision(aps, most=12)
    calibration = None
    if curves["score"].is_between(0, 1).all():
        with suppress(InputError):  # The curves lack the scores of ignored detections, which may still lie outside.
            drawn["calibration"] = charts.calibration(evaluation.calibration(iou=iou))
            calibration = evaluation.calibration_error(iou=iou).collect().row(0, named=True)

    write_page(
        file,
        "evaluation.html",
        drawn,
        title=title or "Detection report",
        protocol=str(protocol),
        totals=evaluation.totals,
        metrics=evaluation.metrics,
        meanings=metric_meanings(protocol),
        notes=[*evaluation.notes, *left_out.notes, *([str(evaluation.reading)] if evaluation.reading else [])],
        ignored=evaluation.totals["references"] - classes["references"].sum(),
        iou=iou,
        findings=[
            *findings.nothing_to_judge(evaluation.totals),
            *findings.weakest_classes(classes, headline),
            *([*findings.weakest_slice(slices, headline, scored)] or _weakest_size(evaluation, headline, scored)),
            *([] if impact is None else findings.costliest_error(impact, iou)),
            *findings.at_threshold(slider, is_chosen=threshold is not None),
        ],
        slider=slider,
        live=count_columns(pl.DataFrame([slider.overall_start])),
        classes=[
            class_names(classes["label"]),
            numbers("References", classes["references"], ",", is_minor=True),
            *metric_columns(classes, protocol),
            *count_columns(slider.start),
        ],
        slices=slices,
        errors=None if impact is None else error_columns(impact),
        mix_ups=None if confusion is None else mix_up_columns(confusion),
        calibration=calibration,
        floor=_PRECISION_FLOOR,
        clusters=printable(evaluation.clusters),
        recommended=[
            class_names(points[0]["label"]),
            *(column for each in points for column in operating_point_columns(each)),
        ],
        **images,
    )


def _weakest_size(evaluation: Evaluation, metric: str, classes: int) -> list[findings.Finding]:
    if not any(each.size for each in evaluation.protocol.metrics):
        return []
    with suppress(InputError):  # The sizes may be unknown.
        return list(findings.weakest_size(evaluation.slice_gaps("size").collect(), metric, classes))
    return []


def _thin_curves(evaluation: Evaluation, iou: float) -> pl.DataFrame:
    """One pass over the detections gives both the curves and the range of their scores."""
    keyed = Keyed.of(evaluation.pr_curve(iou), ["score", "recall", "interpolated_precision"], ["precision"])
    return thin_pr_curve(keyed, "interpolated_precision").drop("curve").rename(keyed.titles)


def _with_marker(sweep: theme.Chart) -> Any:
    """Add a line that follows the slider."""
    marker = alt.param(name="marker", value=None)
    line = alt.Chart().transform_aggregate(rows="count()").transform_filter("isValid(marker)")
    line = line.mark_rule(color=theme.MUTED, strokeDash=[3, 3], aria=False)
    return (sweep + line.encode(x=alt.value(alt.ExprRef("scale('x', marker)")))).add_params(marker)


def _images(
    evaluation: Evaluation, threshold: Threshold, iou: float, folder: Path | None, left_out: LeftOut
) -> dict[str, Any]:
    """The worst images and the suspect labels: as cards if there are pictures, and otherwise as tables."""
    worst = evaluation.worst_images(threshold, iou).head(gallery.MOST_CARDS).collect().filter(pl.col("errors") > 0)
    suspects = left_out.unless_crowded(
        "suspect labels", lambda: evaluation.label_suspects(most=gallery.MOST_CARDS).collect()
    )
    shown: dict[str, Any] = {"worst": [], "suspects": None if suspects is None else [], "has_pictures": False}
    if folder:
        cards = left_out.unless_crowded(
            "pictures", lambda: gallery.worst_cards(evaluation, worst, threshold, iou, folder)
        )
        if cards is not None:
            of_suspects = None if suspects is None else gallery.suspect_cards(evaluation, suspects, folder)
            return {"worst": cards, "suspects": of_suspects, "has_pictures": True}
    if len(worst):
        shown["worst"] = [
            Column("Image", without_folders(worst["image"].to_list()), "name"),
            *(numbers(COUNTS[name], worst[name], ",") for name in ("tp", "fp", "fn")),
        ]
    if suspects is not None and len(suspects):
        shown["suspects"] = [
            Column("Image", without_folders(suspects["image"].to_list()), "name"),
            Column("Suspicion", [gallery.suspicion(row) for row in suspects.iter_rows(named=True)], "text"),
            numbers("Strength", suspects["strength"], ".2f"),
        ]
    return shown

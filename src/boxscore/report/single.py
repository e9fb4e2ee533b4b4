"""The report on one evaluation: how good, where not, why, and at which threshold."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import altair as alt
import polars as pl

from boxscore import charts
from boxscore.charts import theme
from boxscore.charts.pictures import Place, picture_folder
from boxscore.charts.shaping import Keyed, figure
from boxscore.charts.thinning import thin_pr_curve
from boxscore.metrics.thresholds import Threshold
from boxscore.protocols import Metric, Protocol
from boxscore.report import findings, gallery
from boxscore.report.columns import Column, class_names, metric_columns, numbers
from boxscore.report.page import checked_path, write_page
from boxscore.report.slices import Slices, telling_columns
from boxscore.report.slider import Slider
from boxscore.report.words import ERRORS, without_folders
from boxscore.tables.groups import By, by_names

if TYPE_CHECKING:
    from boxscore.evaluation import Evaluation

_PRECISION_FLOOR = 0.9
_LIVE = {"tp": "TP", "fp": "FP", "fn": "FN", "precision": "Precision", "recall": "Recall", "f1": "F1"}


def write_report(
    evaluation: "Evaluation",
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
    iou, headline = counting_limit(protocol), protocol.metrics[0].name
    columns = telling_columns(evaluation) if by is None else [name for name in by_names(by) if name != "label"]
    slices = [Slices.of(evaluation, column) for column in columns]
    if isinstance(threshold, pl.LazyFrame):
        threshold = threshold.collect()
    curves = _thin_curves(evaluation, iou)
    slider = Slider.of(evaluation, curves["score"], threshold, iou)
    references = slider.start.select("label", references=pl.col("tp") + pl.col("fn"))
    classes = references.join(evaluation.summary("label").collect(), on="label", how="left", maintain_order="left")
    aps = evaluation.average_precision().collect()
    impact = evaluation.error_impact(iou, background_iou=min(0.1, iou)).collect()
    confusion = evaluation.confusion(slider.threshold, iou).collect()

    drawn = {
        "pr_curve": charts.pr_curve(curves.with_columns(iou=iou), ap=aps),
        "sweep": _with_marker(charts.sweep(slider.overall)),
        "error_impact": charts.error_impact(impact),
        "confusion": charts.confusion(confusion, most=14),
    }
    if len(protocol.iou_limits) > 1:
        drawn["mean_average_precision"] = charts.mean_average_precision(evaluation.mean_average_precision())
        drawn["average_precision"] = charts.average_precision(aps, most=12)
    calibration = None
    if curves["score"].is_between(0, 1).all():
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
        notes=evaluation.notes,
        ignored=evaluation.totals["references"] - classes["references"].sum(),
        iou=iou,
        findings=[
            *findings.nothing_to_judge(evaluation.totals),
            *findings.weakest_classes(classes, headline),
            *([*findings.weakest_slice(slices, headline)] or findings.weakest_size(evaluation.metrics, protocol)),
            *findings.costliest_error(impact, iou),
            *findings.at_threshold(slider, is_chosen=threshold is not None),
        ],
        slider=slider,
        live=_live_columns(pl.DataFrame([slider.overall_start])),
        classes=[
            class_names(classes["label"]),
            numbers("References", classes["references"], ",", is_minor=True),
            *metric_columns(classes, protocol),
            *_live_columns(slider.start),
        ],
        slices=slices,
        errors=_error_columns(impact),
        mix_ups=_mix_ups(confusion),
        calibration=calibration,
        floor=_PRECISION_FLOOR,
        recommended=_recommended(evaluation, iou, slider.style),
        **_images(evaluation, slider.threshold, iou, folder),
    )


def counting_limit(protocol: Protocol) -> float:
    """The IoU limit of the counts and curves: 0.5, unless the protocol lacks it."""
    limits = [round(limit, 12) for limit in protocol.iou_limits if limit > 0]
    return 0.5 if 0.5 in limits or not limits else limits[0]


def metric_meanings(protocol: Protocol) -> dict[str, str]:
    first, last = protocol.iou_limits[0], protocol.iou_limits[-1]
    limits = f"IoU {first:g}" + (f"\N{EN DASH}{last:g}" if last > first else "")
    frequencies = {"r": "rare", "c": "common", "f": "frequent"}

    def meaning(metric: Metric) -> str:
        if metric.size or metric.frequency:
            return metric.size or frequencies[metric.frequency or ""]
        if metric.kind == "AR" and (cap := metric.cap or protocol.max_detections):
            return f"top {cap:,}"
        return limits if metric.iou is None else f"IoU {metric.iou:g}"

    return {metric.name: meaning(metric) for metric in protocol.metrics}


def _thin_curves(evaluation: "Evaluation", iou: float) -> pl.DataFrame:
    """One pass over the detections gives both the curves and the range of their scores."""
    keyed = Keyed.of(evaluation.pr_curve(iou), ["score", "recall", "interpolated_precision"], ["precision"])
    return thin_pr_curve(keyed, "interpolated_precision").drop("curve").rename(keyed.titles)


def _with_marker(sweep: theme.Chart) -> Any:
    """Add a line that follows the slider."""
    marker = alt.param(name="marker", value=None)
    line = alt.Chart().transform_aggregate(rows="count()").transform_filter("isValid(marker)")
    line = line.mark_rule(color=theme.MUTED, strokeDash=[3, 3], aria=False)
    return (sweep + line.encode(x=alt.value(alt.ExprRef("scale('x', marker)")))).add_params(marker)


def _live_columns(counts: pl.DataFrame) -> list[Column]:
    return [
        Column(
            title, [figure(value, "," if name in ("tp", "fp", "fn") else ".3f") for value in counts[name]], live=name
        )
        for name, title in _LIVE.items()
    ]


def _error_columns(impact: pl.DataFrame) -> list[Column]:
    rows = impact.sort("gain", descending=True, nulls_last=True, maintain_order=True)
    return [
        Column("Error", rows["error"].to_list(), "name"),
        Column("Meaning", [ERRORS[error] for error in rows["error"]], "text"),
        numbers("Count", rows["count"], ","),
    ]


def _mix_ups(confusion: pl.DataFrame) -> list[Column]:
    wrong = confusion.filter(pl.col("reference_label") != pl.col("detection_label"))
    rows = wrong.sort("count", descending=True, maintain_order=True).head(10)
    taken_for = Column("Detected as", class_names(rows["detection_label"]).cells, "text")
    return [class_names(rows["reference_label"], "Reference"), taken_for, numbers("Count", rows["count"], ",")]


def _recommended(evaluation: "Evaluation", iou: float, style: str) -> list[Column]:
    best = evaluation.operating_points(iou=iou).collect()
    safe = evaluation.operating_points(min_precision=_PRECISION_FLOOR, iou=iou).collect()
    return [
        class_names(best["label"]),
        *(
            column
            for points in (best, safe)
            for column in (
                Column(
                    "Threshold",
                    [_threshold(value, reason, style) for value, reason in points.select("threshold", "reason").rows()],
                ),
                numbers("Precision", points["precision"].scatter(points["threshold"].is_null().arg_true(), None)),
                numbers("Recall", points["recall"].scatter(points["threshold"].is_null().arg_true(), None)),
            )
        ),
    ]


def _threshold(value: float | None, reason: str | None, style: str) -> str:
    return (reason or "").replace("_", " ") if value is None else figure(value, style)


def _images(evaluation: "Evaluation", threshold: Threshold, iou: float, folder: Path | None) -> dict[str, Any]:
    """The worst images and the suspect labels: as cards if there are pictures, and otherwise as tables."""
    worst = evaluation.worst_images(threshold, iou).head(gallery.MOST_CARDS).collect().filter(pl.col("errors") > 0)
    suspects = evaluation.label_suspects().head(gallery.MOST_CARDS).collect()
    if folder:
        return {
            "has_pictures": True,
            "worst": gallery.worst_cards(evaluation, worst, threshold, iou, folder),
            "suspects": gallery.suspect_cards(evaluation, suspects, folder),
        }
    worst_table = [
        Column("Image", without_folders(worst["image"].to_list()), "name"),
        *(numbers(_LIVE[name], worst[name], ",") for name in ("tp", "fp", "fn")),
    ]
    suspect_table = [
        Column("Image", without_folders(suspects["image"].to_list()), "name"),
        Column("Suspicion", [gallery.suspicion(row) for row in suspects.iter_rows(named=True)], "text"),
        numbers("Strength", suspects["strength"], ".2f"),
    ]
    return {
        "has_pictures": False,
        "worst": worst_table * bool(len(worst)),
        "suspects": suspect_table * bool(len(suspects)),
    }

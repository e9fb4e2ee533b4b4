"""What stands out in an evaluation, in plain words."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from boxscore.charts.shaping import figure
from boxscore.protocols import Protocol
from boxscore.report.slices import Slices
from boxscore.report.slider import Slider
from boxscore.report.words import ERRORS, class_name, counted, joined

_ENOUGH = 10  # Fewer references or images than this are often weakest by chance.


class Finding(NamedTuple):
    lead: str
    text: str
    section: str


def weakest_classes(classes: pl.DataFrame, metric: str) -> Iterator[Finding]:
    """`classes` has `label`, `references` and the metric."""
    defined = classes.drop_nulls(metric).sort(metric, maintain_order=True)
    common = defined.filter(pl.col("references") >= _ENOUGH)
    ranked = common if len(common) > 1 else defined
    noun = "" if classes["label"].dtype == pl.String else "class "
    named = [f"{noun}{class_name(label)} ({figure(value)})" for label, value in ranked.select("label", metric).rows()]
    if len(named) < 2 or ranked[metric][0] == ranked[metric][-1]:
        return
    weakest = named[: min(3, max(1, len(named) // 3))]
    among = f", of those with {_ENOUGH} references or more" if len(ranked) < len(defined) else ""
    text = f"{metric} is lowest for {joined(weakest)}{among}. It is highest for {named[-1]}."
    yield Finding("Weakest class" if len(weakest) == 1 else "Weakest classes", text, "classes")


def weakest_slice(columns: Sequence[Slices], metric: str) -> Iterator[Finding]:
    """The slice that lies farthest below the best of its column."""
    gaps = []
    for slices in columns:
        sizes = slices.images or [0] * len(slices.names)
        rows = [row for row in zip(slices.values, slices.names, sizes, strict=True) if row[0] is not None]
        common = [row for row in rows if row[2] >= _ENOUGH]
        rows = sorted(common if len(common) > 1 else rows)
        if len(rows) > 1:
            (low, name, images), (high, best, _) = rows[0], rows[-1]
            size = f" ({counted(images, 'image')})" if images else ""
            text = f"{metric} is {figure(low)} where {slices.title} is {name}{size}, against {figure(high)} for {best}."
            gaps.append(((high or 0) - (low or 0), text))
    if gaps and max(gaps)[0] > 0:
        yield Finding("Weakest slice", max(gaps)[1], "slices")


def weakest_size(metrics: dict[str, float | None], protocol: Protocol) -> Iterator[Finding]:
    sized = [metric for metric in protocol.metrics if metric.size and metric.kind == "AP"]
    rows = sorted((value, metric.size) for metric in sized if (value := metrics[metric.name]) is not None)
    if len(rows) > 1 and rows[0][0] < rows[-1][0]:
        (low, weakest), (high, best) = rows[0], rows[-1]
        text = f"AP is {figure(low)} for {weakest} objects, against {figure(high)} for {best} ones."
        yield Finding("Weakest size", text, "overview")


def costliest_error(impact: pl.DataFrame, iou: float) -> Iterator[Finding]:
    worst = impact.filter(pl.col("gain") > 0).sort("gain", descending=True, maintain_order=True)
    for row in worst.head(1).iter_rows(named=True):
        which = "the one" if row["count"] == 1 else f"all {row['count']:,}"
        text = (
            f"{row['error'].capitalize()}: {ERRORS[row['error']]}. Fixing {which} "
            f"would lift mAP at IoU {iou:g} from {figure(row['ap'])} to {figure(row['ap'] + row['gain'])}."
        )
        yield Finding("Costliest error", text, "errors")


def at_threshold(slider: Slider, is_chosen: bool) -> Iterator[Finding]:
    counts: dict[str, Any] = slider.overall_start
    if not counts["tp"] + counts["fp"] or not counts["tp"] + counts["fn"]:
        return
    where = "each class's threshold" if slider.number is None else repr(slider.number)
    text = (
        f"At {where}, {counts['precision']:.1%} of the accepted detections are right, "
        f"and {counts['recall']:.1%} of the objects are found."
    )
    yield Finding("Your threshold" if is_chosen else "Best threshold for F1", text, "threshold")


def nothing_to_judge(totals: dict[str, int]) -> Iterator[Finding]:
    if not totals["references"]:
        yield Finding(
            "No references", "Recall and AP are undefined, and every detection is a false positive.", "classes"
        )
    if not totals["detections"]:
        yield Finding("No detections", "Nothing is found, and precision is undefined.", "classes")

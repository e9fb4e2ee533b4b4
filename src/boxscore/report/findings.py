"""What stands out in an evaluation, in plain words."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from boxscore.report.slices import Slices
from boxscore.report.slider import Slider
from boxscore.report.words import ERRORS, class_name, counted, joined
from boxscore.text.numbers import figure

_RISK = 0.05
_ENOUGH = 10  # Classes with fewer references than this are often weakest by chance.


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


def weakest_slice(columns: Sequence[Slices], metric: str, classes: int) -> Iterator[Finding]:
    """The lowest of the slices that lie below the others of their column by more than chance."""
    tested = [(slices.title, slices.gaps) for slices in columns if slices.gaps is not None]
    weak = [(title, gaps, row) for title, gaps in tested for row in _clearly_weak(gaps, len(tested))]
    if weak:
        title, gaps, row = min(weak, key=lambda each: each[2]["value"])
        size = f" ({counted(row['images'], 'image')})" if row["images"] else ""
        text = f"{metric} is {figure(row['value'])} where {title} is {row['name']}{size}"
        yield Finding("Weakest slice", f"{text}, {_against(row, gaps['name'], classes)}", "slices")


def weakest_size(gaps: pl.DataFrame, metric: str, classes: int) -> Iterator[Finding]:
    if weak := _clearly_weak(gaps, 1):
        row = min(weak, key=lambda each: each["value"])
        text = f"{metric} is {figure(row['value'])} for {row['size']} objects, {_against(row, gaps['size'], classes)}"
        yield Finding("Weakest size", text, "overview")


def _clearly_weak(gaps: pl.DataFrame, columns: int) -> list[dict[str, Any]]:
    """Each column that is looked at is another chance of a false alarm."""
    return gaps.filter(pl.col("difference") < 0, pl.col("p_value") * columns < _RISK).to_dicts()


def _against(row: dict[str, Any], names: pl.Series, classes: int) -> str:
    others = names.filter(names.ne_missing(row[names.name]))
    where = (
        f"for {others.item()}"
        if len(others) == 1 and others.item().isalpha() and others.item() not in ("True", "False")
        else "elsewhere"
    )
    shared = f", on the {counted(row['classes'], 'class')} that they share" if row["classes"] < classes else ""
    return f"against {figure(row['elsewhere'])} {where}{shared}."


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

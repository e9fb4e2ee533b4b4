"""The columns of a report's tables, as text."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import polars as pl

from boxscore.protocols import Protocol
from boxscore.report.words import ERRORS, class_name, written_threshold
from boxscore.text.numbers import figure

COUNTS = {"tp": "TP", "fp": "FP", "fn": "FN", "precision": "Precision", "recall": "Recall", "f1": "F1"}


@dataclass(frozen=True)
class Column:
    title: str
    cells: list[str]
    kind: Literal["name", "text", "number", "bar", "verdict"] = "number"
    live: str | None = None  # The count or rate that the slider writes here.
    is_minor: bool = False  # Left out on a phone.


def numbers(title: str, values: Iterable[float | None], style: str = ".3f", *, is_minor: bool = False) -> Column:
    return Column(title, [figure(value, style) for value in values], is_minor=is_minor)


def class_names(labels: Iterable[object], title: str = "Class") -> Column:
    return Column(title, [class_name(label) for label in labels], "name")


def metric_columns(summary: pl.DataFrame, protocol: Protocol) -> list[Column]:
    """The first metric with a bar, and the others but those by size, cap or frequency, which would crowd a row."""
    first, *others = protocol.metrics
    plain = [metric.name for metric in others if not (metric.size or metric.cap or metric.frequency)]
    bars = Column(first.name, [figure(value) for value in summary[first.name]], "bar")
    return [bars, *(numbers(name, summary[name], is_minor=True) for name in plain)]


def count_columns(counts: pl.DataFrame) -> list[Column]:
    styles = {name: "," if counts.schema[name].is_integer() else ".3f" for name in COUNTS}
    return [Column(COUNTS[name], [figure(n, style) for n in counts[name]], live=name) for name, style in styles.items()]


def error_columns(impact: pl.DataFrame) -> list[Column]:
    rows = impact.sort("gain", descending=True, nulls_last=True, maintain_order=True)
    return [
        Column("Error", rows["error"].to_list(), "name"),
        Column("Meaning", [ERRORS[error] for error in rows["error"]], "text"),
        numbers("Count", rows["count"], ","),
    ]


def mix_up_columns(confusion: pl.DataFrame) -> list[Column]:
    wrong = confusion.filter(pl.col("reference_label") != pl.col("detection_label"))
    rows = wrong.sort("count", descending=True, maintain_order=True).head(10)
    taken_for = Column("Detected as", class_names(rows["detection_label"]).cells, "text")
    return [class_names(rows["reference_label"], "Reference"), taken_for, numbers("Count", rows["count"], ",")]


def operating_point_columns(points: pl.DataFrame) -> list[Column]:
    """A class without a threshold shows the reason, and no rates. One that is not assured has a star."""
    thresholds = [
        reason.replace("_", " ") if threshold is None else written_threshold(threshold) + ("*" if reason else "")
        for threshold, reason in points.select("threshold", "reason").rows()
    ]
    rates = points.select(pl.when(pl.col("threshold").is_not_null()).then(pl.col("precision", "recall")))
    return [Column("Threshold", thresholds), *(numbers(COUNTS[rate.name], rate) for rate in rates)]

"""The columns of a report's tables, as text."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import polars as pl

from boxscore.charts.shaping import figure
from boxscore.protocols import Protocol
from boxscore.report.words import class_name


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

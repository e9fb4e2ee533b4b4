"""What a report reads of an evaluation or a comparison: public tables, and nothing that their users cannot get."""

import typing
from collections.abc import Callable, Mapping, Sequence

import polars as pl

from boxscore.metrics.thresholds import Threshold
from boxscore.protocols import Protocol

Table = Callable[..., pl.LazyFrame]


class Evaluation(typing.Protocol):
    @property
    def protocol(self) -> Protocol: ...
    @property
    def images(self) -> pl.DataFrame: ...
    @property
    def references(self) -> pl.LazyFrame: ...
    @property
    def detections(self) -> pl.LazyFrame: ...
    @property
    def totals(self) -> dict[str, int]: ...
    @property
    def metrics(self) -> dict[str, float | None]: ...
    @property
    def clusters(self) -> str: ...
    @property
    def notes(self) -> Sequence[str]: ...
    @property
    def reading(self) -> object: ...

    summary: Table
    counts: Table
    sweep: Table
    pr_curve: Table
    average_precision: Table
    mean_average_precision: Table
    outcomes: Table
    operating_points: Table
    error_impact: Table
    confusion: Table
    calibration: Table
    calibration_error: Table
    worst_images: Table
    label_suspects: Table
    slice_gaps: Table
    subset: Callable[..., "Evaluation"]


class Comparison(typing.Protocol):
    @property
    def evaluations(self) -> Mapping[str, Evaluation]: ...
    @property
    def thresholds(self) -> dict[str, Threshold] | None: ...
    @property
    def by(self) -> list[str]: ...
    @property
    def iou(self) -> float: ...
    @property
    def confidence(self) -> float: ...
    @property
    def drawn(self) -> str: ...
    @property
    def notes(self) -> Sequence[str]: ...
    @property
    def readings(self) -> Sequence[str]: ...

    summary: Table
    changes: Table

"""`evaluation.plot` and `comparison.plot`: fetch a table, and hand it to the chart of the same name."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeGuard

import altair as alt
import polars as pl

from boxscore.basics.paths import Place
from boxscore.charts import bars, curves, grids, intervals, reliability, scene
from boxscore.charts.pictures import find_picture, picture_folder, stated_size
from boxscore.charts.shaping import Table
from boxscore.charts.theme import Chart
from boxscore.errors import InputError, listing, one_or_many
from boxscore.metrics.thresholds import Threshold, checked
from boxscore.tables.groups import By, by_names, refuse_clash

if TYPE_CHECKING:
    from boxscore.api.comparison import Comparison
    from boxscore.api.evaluation import Evaluation


class Plots:
    """Altair charts of an evaluation. Each method takes its table's arguments, or that table after your filters."""

    def __init__(self, evaluation: "Evaluation") -> None:
        self._evaluation = evaluation

    def summary(self, by: By | Table = None, *, metric: str | None = None) -> Chart:
        """A heat map of each slice's metrics. One `metric` gives bars, or a heat map of two `by` columns."""
        return grids.summary(by if isinstance(by, Table) else self._evaluation.summary(by), metric)

    def counts(self, threshold: Threshold, iou: float = 0.5, by: By = None) -> Chart:
        """True positives, misses and false positives, stacked for each slice."""
        if not _has(threshold, "threshold") and _has(threshold, "tp"):
            return bars.counts(threshold)
        return bars.counts(self._evaluation.counts(threshold, iou, by))

    def sweep(self, thresholds: Iterable[float] | Table | None = None, iou: float = 0.5, by: By = None) -> Chart:
        """Precision, recall and F1 against the threshold."""
        return curves.sweep(
            thresholds if isinstance(thresholds, Table) else self._evaluation.sweep(thresholds, iou, by)
        )

    def pr_curve(self, iou: float | Iterable[float] | Table = 0.5, by: By = None) -> Chart:
        """Precision against recall, at one IoU limit or several, with AP in the legend."""
        if isinstance(iou, Table):
            return curves.pr_curve(iou)
        table = _pr_curves(self._evaluation, one_or_many(iou), by)
        return curves.pr_curve(table, ap=self._evaluation.average_precision(by))

    def average_precision(self, by: By | Table = None) -> Chart:
        """A heat map of AP by class and IoU limit. One limit gives bars."""
        return grids.average_precision(by if isinstance(by, Table) else self._evaluation.average_precision(by))

    def mean_average_precision(self, by: By | Table = None) -> Chart:
        """mAP against the IoU limit."""
        table = by if isinstance(by, Table) else self._evaluation.mean_average_precision(by)
        return curves.mean_average_precision(table)

    def operating_points(self, min_precision: float | Table | None = None, *others: Any, **options: Any) -> Chart:
        """The chosen threshold of each slice."""
        if isinstance(min_precision, Table):
            return bars.operating_points(min_precision)
        return bars.operating_points(self._evaluation.operating_points(min_precision, *others, **options))

    def confusion(self, threshold: Threshold, iou: float = 0.5, by: By = None) -> Chart:
        """Counts by reference and detected class."""
        return grids.confusion(
            threshold if _has(threshold, "count") else self._evaluation.confusion(threshold, iou, by)
        )

    def error_impact(self, iou: float | Table = 0.5, by: By = None) -> Chart:
        """The mAP that fixing each kind of error would gain."""
        return bars.error_impact(iou if isinstance(iou, Table) else self._evaluation.error_impact(iou, by))

    def calibration(
        self, threshold: Threshold | None = None, iou: float = 0.5, by: By = None, *, bins: int = 10
    ) -> Chart:
        """The reliability diagram."""
        if _has(threshold, "detections"):
            return reliability.calibration(threshold)
        return reliability.calibration(self._evaluation.calibration(threshold, iou, by, bins=bins))

    def miss_rate(self, iou: float | Table = 0.5, by: By = None) -> Chart:
        """The miss rate against false positives an image."""
        return curves.miss_rate(iou if isinstance(iou, Table) else self._evaluation.miss_rate(iou, by))

    def outcomes(
        self,
        threshold: float | Table | None = None,
        iou: float = 0.5,
        *,
        image: Any = None,
        pictures: Place | None = None,
    ) -> alt.LayerChart:
        """One image's boxes, with a slider that starts at `threshold`, over its picture from the folder `pictures`.

        `image` is its id. By default it is the first image, or that of the given table.
        """
        if _has(threshold, "outcome"):
            table, start = threshold.lazy(), None
            row = self._image(table.head(1).collect()["image"].first() if image is None else image)
            table = table if image is None else table.filter(image=row["image"])
        else:
            row, is_by_label = self._image(image), isinstance(threshold, Mapping | Table)
            start = None if threshold is None or is_by_label else checked([threshold]).item()
            table = self._evaluation.subset([row["image"]]).outcomes(threshold if is_by_label else None, iou)
        picture = find_picture(picture_folder(pictures), row)
        return scene.outcomes(table, threshold=start, picture=picture, size=stated_size(row))

    def _image(self, image: Any) -> dict[str, Any]:
        images: pl.DataFrame = self._evaluation.images
        found = images if image is None else images.filter(images["image"].cast(pl.String) == str(image))
        if found.is_empty():
            raise InputError(f"There is no image {image!r}. The images are {listing(images['image'], 5)}.")
        return found.row(0, named=True)


class ComparisonPlots:
    """Altair charts of a comparison. Each method takes its table's arguments, or that table after your filters."""

    def __init__(self, comparison: "Comparison") -> None:
        self._comparison = comparison

    def summary(self, by: By | Table = None, *, metric: str | None = None) -> Chart:
        """Each difference from the baseline, with its interval."""
        table = by if isinstance(by, Table) else self._comparison.summary(by)
        return intervals.differences(table, metric, confidence=self._comparison.confidence)

    def pr_curve(self, iou: float | Iterable[float] | Table = 0.5, by: By = None) -> Chart:
        """Each model's precision against recall, in a panel for each class."""
        if isinstance(iou, Table):
            return curves.pr_curve(iou)
        limits = one_or_many(iou)
        table = self._by_model(lambda each: _pr_curves(each, limits, by), by)
        return curves.pr_curve(table, ap=self._by_model(lambda each: each.average_precision(by), by))

    def sweep(self, thresholds: Iterable[float] | Table | None = None, iou: float = 0.5, by: By = None) -> Chart:
        """Precision, recall and F1 against the threshold, in a panel for each model."""
        if isinstance(thresholds, Table):
            return curves.sweep(thresholds)
        grid = None if thresholds is None else one_or_many(thresholds)
        return curves.sweep(self._by_model(lambda each: each.sweep(grid, iou, by), by))

    def mean_average_precision(self, by: By | Table = None) -> Chart:
        """Each model's mAP against the IoU limit."""
        table = by if isinstance(by, Table) else self._by_model(lambda each: each.mean_average_precision(by), by)
        return curves.mean_average_precision(table)

    def _by_model(self, query: Callable[["Evaluation"], pl.LazyFrame], by: By) -> pl.LazyFrame:
        refuse_clash(by_names(by), ["model"])
        tables = (query(each).with_columns(model=pl.lit(name)) for name, each in self._comparison.evaluations.items())
        return pl.concat(tables, how="vertical_relaxed")


def _has(table: object, column: str) -> TypeGuard[Table]:
    """Tell a result from a table of thresholds by one of its columns."""
    return isinstance(table, Table) and column in table.collect_schema()


def _pr_curves(evaluation: "Evaluation", ious: list[float], by: By) -> pl.LazyFrame:
    if not (limits := [evaluation.protocol.limit_near(limit) for limit in ious]):
        raise InputError("iou needs at least one IoU limit.")
    refuse_clash(by_names(by), ["iou"])
    tables = (evaluation.pr_curve(limit, by).with_columns(iou=round(limit, 12)) for limit in dict.fromkeys(limits))
    return pl.concat(tables)

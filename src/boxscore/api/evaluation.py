"""`Evaluation`: one data set, matched once, and every question that can be put to it."""

import os
from collections.abc import Iterable
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from boxscore.analysis import (
    calibration,
    confusion,
    error_impact,
    errors,
    lrp,
    miss_rate,
    slice_gaps,
    suspects,
    thresholds,
)
from boxscore.analysis.clusters import find_clusters
from boxscore.api import gates, variants
from boxscore.api.notes import notes
from boxscore.basics.forks import refuse_if_forked
from boxscore.basics.paths import local_path
from boxscore.engine.run import Run
from boxscore.matching import Matcher
from boxscore.metrics import counts, outcomes, pr_curve, summary
from boxscore.metrics.by_columns import tidy_boxes
from boxscore.metrics.slices import Slicing
from boxscore.metrics.thresholds import Threshold
from boxscore.protocols import Protocol
from boxscore.storage.partitioned.run import Parts
from boxscore.storage.partitioned.saved import copy_parts, open_parts
from boxscore.storage.saved import Saved, opened, save
from boxscore.tables.class_lists import class_row
from boxscore.tables.groups import By, Names
from boxscore.tables.reading import Reading
from boxscore.text import display

if TYPE_CHECKING:
    from boxscore.api.plots import Plots


class Evaluation:
    """The result of `boxscore.evaluate` or `boxscore.load`.

    Each table is a `polars.LazyFrame`. `by` is `label`, `size`, a column of the images, the classes or the
    references, a Polars expression over one of those tables, or a list of such.
    Its columns come first and order the rows: classes by
    id, sizes from the smallest, others rising. Whatever is undefined is null.
    """

    def __init__(self, run: Run) -> None:
        self._held = run

    @property
    def _run(self) -> Run:
        """The run, for anything that sets Polars to work."""
        refuse_if_forked()
        return self._held

    @property
    def protocol(self) -> Protocol:
        return self._held.protocol

    @property
    def images(self) -> pl.DataFrame:
        """One row an image, in rising order of id: `image` and any metadata."""
        return self._held.lists.images.clone()

    @property
    def classes(self) -> pl.DataFrame:
        """One row a class: `label`, `id` and any metadata."""
        return self._held.lists.classes.clone()

    @property
    def references(self) -> pl.LazyFrame:
        """One row a reference, in input order: `image`, `label`, the box, `area`, `crowd`, `ignore` and your columns.

        The box is `x1`, `y1`, `x2`, `y2` and `box_area`. `evaluate` and `with_references` take the table back.
        """
        return tidy_boxes(self._run, "references")

    @property
    def detections(self) -> pl.LazyFrame:
        """Like `references`: `image`, `label`, the box, `score` and your columns."""
        return tidy_boxes(self._run, "detections")

    @property
    def clusters(self) -> str:
        """What intervals and thresholds count as independent unless `cluster` is given: "60 clusters by video"."""
        return str(find_clusters(Slicing.of(self._run, None), None))

    @property
    def totals(self) -> dict[str, int]:
        """How many `images`, `classes`, `references` and `detections` were read."""
        lists, (references, detections) = self._held.as_read, self._held.box_counts
        return {
            "images": len(lists.images),
            "classes": len(lists.classes),
            "references": references,
            "detections": detections,
        }

    @property
    def metrics(self) -> dict[str, float | None]:
        """The protocol's summary as a plain dict, with None where a figure is undefined."""
        return self._summary.row(0, named=True)

    @property
    def reading(self) -> Reading | None:
        """How the inputs were read and joined. None for a run that was saved without that record."""
        return self._held.as_read.reading

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What to know about the summary: the effect of a cap, what was left out, and what is seldom meant."""
        return tuple(notes(self._run, next(iter(self.metrics.items()))))

    def summary(self, by: By = None) -> pl.LazyFrame:
        """One row a slice, one column a metric of the protocol."""
        return summary.summary(self._run, by)

    def counts(self, threshold: Threshold, iou: float = 0.5, by: By = None) -> pl.LazyFrame:
        """One row a slice: `tp`, `fp`, `fn`, `precision`, `recall` and `f1` where `score >= threshold`.

        `threshold` is a number, a mapping by label, or a table such as `operating_points` returns.
        """
        return counts.counts(self._run, threshold, iou, by)

    def sweep(self, thresholds: Iterable[float] | None = None, iou: float = 0.5, by: By = None) -> pl.LazyFrame:
        """`counts` at each `threshold`, from the highest down. By default, at each score in the slice."""
        return counts.sweep(self._run, thresholds, iou, by)

    def pr_curve(self, iou: float = 0.5, by: By = None) -> pl.LazyFrame:
        """One row a judged detection, by class and falling score.

        The columns are `label`, `score`, `recall`, `precision` and `interpolated_precision`, which is the
        highest precision at that row or any later one.
        """
        return pr_curve.pr_curve(self._run, iou, by)

    def average_precision(self, by: By = None) -> pl.LazyFrame:
        """One row a class and IoU limit: `label`, `iou` and `ap`, which is null without references."""
        return summary.average_precision(self._run, by)

    def mean_average_precision(self, by: By = None) -> pl.LazyFrame:
        """One row an IoU limit: `iou`, and `map`, the mean AP of the classes that have references."""
        return summary.mean_average_precision(self._run, by)

    def outcomes(self, threshold: Threshold | None = None, iou: float = 0.5) -> pl.LazyFrame:
        """One row a detection, in input order, and then one a missed reference.

        The columns are `image`, `label`, `outcome` (tp, fp, fn, ignored or rejected), `reason`, `score`,
        `iou`, the input rows `detection` and `reference`, both boxes, and the user's own columns. A false
        positive shows the reference of its class that it overlaps most.
        """
        return outcomes.outcomes(self._run, threshold, iou)

    def matches(self) -> pl.LazyFrame:
        """One row an IoU limit and matched pair: `iou_limit`, `detection`, `reference`, `iou`, `outcome`.

        Rows go by limit, class and falling score. The outcome is tp, or ignored.
        """
        return outcomes.matches(self._run)

    def operating_points(
        self,
        min_precision: float | None = None,
        min_recall: float | None = None,
        confidence: float | None = 0.95,
        by: By = "label",
        *,
        max_fp_per_image: float | None = None,
        beta: float = 1.0,
        iou: float = 0.5,
        cluster: Names = None,
    ) -> pl.LazyFrame:
        """One row a slice: the `threshold` to use, the `counts` there, and whether it is `assured`.

        By default it is the best F-beta. With `min_precision` or `max_fp_per_image` it is the most recall, with
        `min_recall` the most precision, and with both kinds the best F-beta that keeps them. An `assured` threshold
        keeps them on new data with the given `confidence`, going by `precision_low`, `recall_low` and
        `fp_per_image_high`. Where none is, the row has the one whose bounds come closest. `confidence=None` looks at
        this data alone. `cluster` is as for `compare`. The table goes back in as `threshold=`.
        """
        target = thresholds.Target(min_precision, min_recall, max_fp_per_image, confidence, beta)
        return thresholds.operating_points(self._run, target, iou, by, cluster)

    def errors(
        self,
        threshold: Threshold | None = None,
        iou: float = 0.5,
        by: By = None,
        *,
        background_iou: float = 0.1,
        tidecv: bool = False,
    ) -> pl.LazyFrame:
        """One row a false positive, in input order, and then one a miss that none of them explains.

        `error` is class, location, both, duplicate, background or missed. `reference_label`, `iou` and the
        reference's box are those that the type refers to; the other columns are as in `outcomes`. `tidecv`
        follows that package where it departs from the protocol.
        """
        return errors.errors(self._run, threshold, by, errors.ErrorRules(iou, background_iou, tidecv))

    def error_impact(
        self, iou: float = 0.5, by: By = None, *, background_iou: float = 0.1, tidecv: bool = False
    ) -> pl.LazyFrame:
        """One row a type of `error`: its `count`, the `ap` at this IoU limit, and the `gain` from fixing that type."""
        return error_impact.error_impact(self._run, by, errors.ErrorRules(iou, background_iou, tidecv))

    def confusion(self, threshold: Threshold, iou: float = 0.5, by: By = None) -> pl.LazyFrame:
        """One row a filled cell: `reference_label`, `detection_label` and `count`. A null label is the background."""
        return confusion.confusion(self._run, threshold, iou, by)

    def calibration(
        self, threshold: Threshold | None = None, iou: float = 0.5, by: By = None, *, bins: int = 10
    ) -> pl.LazyFrame:
        """One row a filled bin of scores: `low`, `high`, `detections`, and mean `score`, `precision` and `iou`."""
        return calibration.calibration(self._run, threshold, iou, by, bins)

    def calibration_error(
        self, threshold: Threshold | None = None, iou: float = 0.5, by: By = None, *, bins: int = 10
    ) -> pl.LazyFrame:
        """One row a slice: `d_ece`, how far scores lie from precision, and `laece`, how far from the IoU."""
        return calibration.calibration_error(self._run, threshold, iou, by, bins)

    def lrp(self, iou: float = 0.5, by: By = None) -> pl.LazyFrame:
        """One row a slice: the optimal `lrp`, `lrp_location`, `lrp_fp` and `lrp_fn`; by label, also its `threshold`."""
        return lrp.lrp(self._run, iou, by)

    def miss_rate(self, iou: float = 0.5, by: By = None) -> pl.LazyFrame:
        """One row a class and score, falling: `label`, `threshold`, `fp_per_image` and `miss_rate`."""
        return miss_rate.miss_rate(self._run, iou, by)

    def log_average_miss_rate(self, iou: float = 0.5, by: By = None) -> pl.LazyFrame:
        """One row a slice: `lamr`, over 0.01 to 1 false positives an image, averaged over the classes."""
        return miss_rate.log_average_miss_rate(self._run, iou, by)

    def worst_images(self, threshold: Threshold, iou: float = 0.5, by: By = None) -> pl.LazyFrame:
        """One row an `image`, the worst first: `errors`, which is `fp` + `fn`, and its `counts`."""
        return counts.worst_images(self._run, threshold, iou, by)

    def label_suspects(
        self, by: By = None, *, min_strength: float | None = None, most: int | None = None
    ) -> pl.LazyFrame:
        """One row where a sure detection disagrees with the references, the strongest first. Either may be wrong.

        `suspicion` is wrong_label, missing or repeated; there follow `suggested_label`, `strength` (from 0 to 1,
        not a probability), and the columns of `outcomes`. The list is short and varied, with up to `most` rows a
        slice. `min_strength` alone gives every suspect down to that strength.
        """
        return suspects.label_suspects(self._run, by, min_strength, most)

    def slice_gaps(self, by: By, *, cluster: Names = None) -> pl.LazyFrame:
        """One row a slice: the first metric's `value` there and `elsewhere`, on the `classes` that they share.

        `difference` is the one less the other. `p_value` says how often chance would set some slice so far apart.
        """
        return slice_gaps.slice_gaps(self._run, by, cluster)

    def intervals(
        self,
        by: By = None,
        cluster: Names = None,
        resamples: int = 1000,
        seed: int = 0,
        confidence: float = 0.95,
        *,
        threshold: Threshold | None = None,
        iou: float | None = None,
    ) -> pl.LazyFrame:
        """One row a slice and `metric`: its `value`, with the bounds `low` and `high`. Options are as for `compare`."""
        from boxscore.comparison import Bootstrap, intervals

        limit = self.protocol.counting_limit if iou is None else iou
        return intervals(self, by, Bootstrap(cluster, resamples, seed, confidence), threshold, limit)

    def gate(
        self, fail_under: gates.Limits, threshold: Threshold | None = None, iou: float | None = None
    ) -> pl.DataFrame:
        """One row a gated `metric`: `value`, `fail_under`, `passed` and `reason`. A bare number is for the first.

        With a `threshold`, precision, recall and f1 can be gated too. "recall/person" is the figure of one class.
        """
        limits = gates.checked_limits(fail_under, self.protocol, "fail_under", has_threshold=threshold is not None)

        @cache
        def figures(by: str | None) -> pl.DataFrame:
            table = self._summary if by is None else self.summary(by).collect()
            if threshold is None:
                return table
            counts = self.counts(threshold, self.protocol.counting_limit if iou is None else iou, by)
            return table.hstack(counts.select("precision", "recall", "f1").collect())

        def value(name: str) -> Any:
            metric, label = gates.metric_and_class(name)
            if label is None:
                return figures(None)[metric].item()
            labels = self.classes["label"]
            return figures("label").filter(label=labels[class_row(labels, label, "fail_under")])[metric].first()

        return gates.floors({name: value(name) for name in limits}, limits)

    @property
    def plot(self) -> "Plots":
        """An Altair chart for each table, under the table's name."""
        from boxscore.api.plots import Plots

        return Plots(self)

    def report(
        self,
        path: str | os.PathLike[str],
        pictures: str | os.PathLike[str] | None = None,
        *,
        threshold: Threshold | None = None,
        by: By = None,
        title: str | None = None,
    ) -> None:
        """Write one HTML file that opens offline. A folder of `pictures` adds galleries."""
        from boxscore.report import write_report

        write_report(self, path, pictures=pictures, threshold=threshold, by=by, title=title)

    def subset(self, images: Any = None, labels: Any = None) -> "Evaluation":
        """The evaluation of some images or classes alone.

        Each is a list of ids or labels, or a Polars expression over `images` or `classes`.
        """
        return Evaluation(variants.subset(self._run, images, labels))

    def with_references(self, references: Any, **options: Any) -> "Evaluation":
        """The same evaluation against other references, such as `references` after corrections.

        `options` say how to read them, as for `evaluate`: `box_format` or `subset`, for instance.
        """
        return Evaluation(variants.with_side(self._run, "references", references, options))

    def with_detections(self, detections: Any, **options: Any) -> "Evaluation":
        """The same evaluation of other detections, such as `detections` after `boxscore.nms`."""
        return Evaluation(variants.with_side(self._run, "detections", detections, options))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the run as Parquet files, to a new or empty folder or over an earlier run."""
        path = local_path(folder)
        if isinstance(self._run, Parts):
            return copy_parts(self._run, path)
        results = {
            "summary": self._summary,
            "average_precision": self.average_precision().collect(),
            "matches": self.matches().collect(),
        }
        return save(path, self._run.as_read, self.protocol, results)

    def __repr__(self) -> str:
        return "\n".join([self.title, display.text_table(self._summary), *map(display.printable, self._remarks)])

    def _repr_html_(self) -> str:
        return display.html_summary(self.title, self._summary, self._remarks)

    @property
    def _remarks(self) -> list[str]:
        """The lines under the summary in every printout."""
        return [*([str(self.reading)] if self.reading else []), *self.notes]

    @cached_property
    def _summary(self) -> pl.DataFrame:
        return summary.overall(self._run)

    @property
    def title(self) -> str:
        """The protocol and the `totals`, in a line."""
        singular = {"images": "image", "classes": "class", "references": "reference", "detections": "detection"}
        words = (f"{count:,} {singular[noun] if count == 1 else noun}" for noun, count in self.totals.items())
        return f"Protocol {display.printable(str(self.protocol))}: {', '.join(words)}"


def load(folder: str | os.PathLike[str]) -> Evaluation:
    """Open a run that `Evaluation.save` or `boxscore evaluate --save` wrote."""

    def run_of(saved: Saved) -> Run:
        return open_parts(saved) if saved.part_size else Run(Matcher(saved.dataset(), saved.protocol))

    refuse_if_forked()
    return Evaluation(opened(local_path(folder), run_of))

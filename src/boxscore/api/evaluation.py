"""`Evaluation`: one data set, matched once, and every question that can be put to it."""

import os
from collections.abc import Iterable
from functools import cache, cached_property, partial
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
from boxscore.analysis.clusters import find_clusters, images_with
from boxscore.api import gates, variants
from boxscore.api.notes import notes
from boxscore.api.tables import lazy_table
from boxscore.basics.forks import refuse_if_forked
from boxscore.basics.paths import local_path
from boxscore.comparison import Bootstrap, intervals
from boxscore.engine.run import Run
from boxscore.errors import InputError, checked_number
from boxscore.matching import Matcher
from boxscore.metrics import counts, outcomes, pr_curve, summary
from boxscore.metrics.by_columns import tidy_boxes
from boxscore.metrics.rates import RATES
from boxscore.metrics.slices import Slicing
from boxscore.metrics.thresholds import Threshold, Thresholds, checked
from boxscore.protocols import Protocol
from boxscore.storage.partitioned.run import Parts
from boxscore.storage.partitioned.saved import copy_parts, open_parts
from boxscore.storage.saved import Saved, opened, save
from boxscore.tables.class_lists import class_row
from boxscore.tables.groups import By, Names, by_entries, column_names, image_clusters, slice_name
from boxscore.tables.reading import Reading
from boxscore.text import display

if TYPE_CHECKING:
    from boxscore.api.plots import Plots


class Evaluation:
    """The result of `boxscore.evaluate` or `boxscore.load`.

    Each table is a `polars.LazyFrame`: calling its method checks the arguments, and collecting it does the work.
    `by` is `label`, `size`, a column of the images, the classes or the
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
        slicing = self._slicing(by)
        return lazy_table(slicing, (each.name for each in self.protocol.metrics), partial(summary.summary, slicing))

    def counts(self, threshold: Threshold, iou: float = 0.5, by: By = None) -> pl.LazyFrame:
        """One row a slice: `tp`, `fp`, `fn`, `precision`, `recall` and `f1` where `score >= threshold`.

        `threshold` is a number, a mapping by label, or a table such as `operating_points` returns.
        """
        slicing = self._slicing(by, iou)
        return lazy_table(slicing, RATES, partial(counts.counts, slicing, Thresholds(threshold, slicing), iou))

    def sweep(self, thresholds: Iterable[float] | None = None, iou: float = 0.5, by: By = None) -> pl.LazyFrame:
        """`counts` at each `threshold`, from the highest down. By default, at each score in the slice."""
        slicing, listed = self._slicing(by, iou), None if thresholds is None else checked(thresholds)
        return lazy_table(slicing, ("threshold", *RATES), partial(counts.sweep, slicing, listed, iou))

    def pr_curve(self, iou: float = 0.5, by: By = None) -> pl.LazyFrame:
        """One row a judged detection, by class and falling score.

        The columns are `label`, `score`, `recall`, `precision` and `interpolated_precision`, which is the
        highest precision at that row or any later one.
        """
        slicing, score = self._slicing(by, iou).per_class(), self._run.lists.detections["score"].dtype
        return lazy_table(slicing, pr_curve.COLUMNS, partial(pr_curve.pr_curve, slicing, iou), {"score": score})

    def average_precision(self, by: By = None) -> pl.LazyFrame:
        """One row a class and IoU limit: `label`, `iou` and `ap`, which is null without references."""
        slicing = self._slicing(by).per_class()
        return lazy_table(slicing, ("iou", "ap"), partial(summary.mean_ap_by_limit, slicing, "ap"))

    def mean_average_precision(self, by: By = None) -> pl.LazyFrame:
        """One row an IoU limit: `iou`, and `map`, the mean AP of the classes that have references."""
        slicing = self._slicing(by)
        return lazy_table(slicing, ("iou", "map"), partial(summary.mean_ap_by_limit, slicing, "map"))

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
        target, slicing = (
            thresholds.Target(min_precision, min_recall, max_fp_per_image, confidence, beta),
            self._slicing(by, iou, cluster),
        )
        return lazy_table(
            slicing, thresholds.COLUMNS, partial(thresholds.operating_points, slicing, target, iou, cluster)
        )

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
        rules = errors.ErrorRules(iou, background_iou, tidecv)
        slicing = Slicing.of(rules.run(self._run), by)
        return errors.errors(slicing, Thresholds(threshold, slicing), rules)

    def error_impact(
        self, iou: float = 0.5, by: By = None, *, background_iou: float = 0.1, tidecv: bool = False
    ) -> pl.LazyFrame:
        """One row a type of `error`: its `count`, the `ap` at this IoU limit, and the `gain` from fixing that type."""
        rules = errors.ErrorRules(iou, background_iou, tidecv)
        slicing = Slicing.of(rules.run(self._run), by)
        return lazy_table(slicing, ("error", "count", "ap", "gain"), partial(error_impact.error_impact, slicing, rules))

    def confusion(self, threshold: Threshold, iou: float = 0.5, by: By = None) -> pl.LazyFrame:
        """One row a filled cell: `reference_label`, `detection_label` and `count`. A null label is the background."""
        if "label" in (slicing := self._slicing(by, iou)).by:
            raise InputError("The confusion table has both labels already. Leave 'label' out of by.")
        types = dict.fromkeys(("reference_label", "detection_label"), self._run.lists.classes["label"].dtype)
        types["count"] = pl.Float64() if slicing.by_references else pl.Int64()
        return lazy_table(
            slicing, types, partial(confusion.confusion, slicing, Thresholds(threshold, slicing), iou), types
        )

    def calibration(
        self, threshold: Threshold | None = None, iou: float = 0.5, by: By = None, *, bins: int = 10
    ) -> pl.LazyFrame:
        """One row a filled bin of scores: `low`, `high`, `detections`, and mean `score`, `precision` and `iou`."""
        slicing, bins = self._slicing(by, iou), calibration.check_arguments(self._run, bins)
        make = partial(calibration.calibration, slicing, Thresholds(threshold, slicing), iou, bins)
        return lazy_table(slicing, ("low", "high", "detections", "score", "precision", "iou"), make)

    def calibration_error(
        self, threshold: Threshold | None = None, iou: float = 0.5, by: By = None, *, bins: int = 10
    ) -> pl.LazyFrame:
        """One row a slice: `d_ece`, how far scores lie from precision, and `laece`, how far from the IoU."""
        slicing, bins = self._slicing(by, iou), calibration.check_arguments(self._run, bins)
        make = partial(calibration.calibration_error, slicing, Thresholds(threshold, slicing), iou, bins)
        return lazy_table(slicing, ("d_ece", "laece"), make)

    def lrp(self, iou: float = 0.5, by: By = None) -> pl.LazyFrame:
        """One row a slice: the optimal `lrp`, `lrp_location`, `lrp_fp` and `lrp_fn`; by label, also its `threshold`."""
        slicing, limit = self._slicing(by), checked_number("For LRP, iou", iou, 0, 0.999)
        columns = ["lrp", "lrp_location", "lrp_fp", "lrp_fn", *(["threshold"] if "label" in slicing.by else [])]
        return lazy_table(slicing, columns, partial(lrp.lrp, slicing, limit))

    def miss_rate(self, iou: float = 0.5, by: By = None) -> pl.LazyFrame:
        """One row a class and score, falling: `label`, `threshold`, `fp_per_image` and `miss_rate`."""
        slicing = self._slicing(by, iou).per_class()
        return lazy_table(
            slicing, ("threshold", "fp_per_image", "miss_rate"), partial(miss_rate.miss_rate, slicing, iou)
        )

    def log_average_miss_rate(self, iou: float = 0.5, by: By = None) -> pl.LazyFrame:
        """One row a slice: `lamr`, over 0.01 to 1 false positives an image, averaged over the classes."""
        slicing = self._slicing(by, iou)
        return lazy_table(slicing, ["lamr"], partial(miss_rate.log_average_miss_rate, slicing, iou))

    def worst_images(self, threshold: Threshold, iou: float = 0.5, by: By = None) -> pl.LazyFrame:
        """One row an `image`, the worst first: `errors`, which is `fp` + `fn`, and its `counts`."""
        slicing = self._slicing([*(each for each in by_entries(by) if slice_name(each) != "image"), "image"], iou)
        return lazy_table(
            slicing, ("errors", *RATES), partial(counts.worst_images, slicing, Thresholds(threshold, slicing), iou)
        )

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
        slicing = self._slicing(by, cluster=cluster)
        if not slicing.by or slicing.class_keys.width:
            raise InputError(
                "slice_gaps compares slices class by class, so by must name columns of images or references."
            )
        return lazy_table(slicing, slice_gaps.COLUMNS, partial(slice_gaps.slice_gaps, slicing, cluster))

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
        slicing = self._slicing(by, limit := self.protocol.counting_limit if iou is None else iou, cluster)
        if threshold is not None:
            Thresholds(threshold, slicing)
        make = partial(intervals, self._run, by, Bootstrap(cluster, resamples, seed, confidence), threshold, limit)
        return lazy_table(slicing, ("metric", "value", "low", "high"), make)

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

        Each is a list of ids or labels, a table with such a column, or a Polars expression over `images` or `classes`.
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

    def _slicing(self, by: By, iou: float = 0.5, cluster: Names = None) -> Slicing:
        """Check the arguments that most tables share."""
        self.protocol.limit_near(iou)
        if names := column_names(cluster, "cluster"):
            image_clusters(images_with(self._run, names), names)
        return Slicing.of(self._run, by)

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
    """Open a run that `Evaluation.save` or `boxscore evaluate --save` wrote.

    Example:
        >>> bs.evaluate("data/watermelons/references.csv", "data/watermelons/detections.csv").save("run")
        >>> load("run").totals["detections"]
        7
    """

    def run_of(saved: Saved) -> Run:
        return open_parts(saved) if saved.part_size else Run(Matcher(saved.dataset(), saved.protocol))

    refuse_if_forked()
    return Evaluation(opened(local_path(folder), run_of))

"""A protocol's summary of one model, slice by slice, when each cluster of images has a weight."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from boxscore.basics.arrays import Flags, Floats, Integers, run_starts
from boxscore.basics.sorting import sort_rows
from boxscore.comparison.curves import TILE, Curves
from boxscore.comparison.rates import Rates
from boxscore.comparison.weights import Weights, count_matrix
from boxscore.engine.ranked_detections import curve_groups
from boxscore.matching import Matcher, Scope
from boxscore.metrics.slices import Slicing
from boxscore.metrics.summary import class_frequencies
from boxscore.protocols import Metric


class _Counted(NamedTuple):
    """The references that count in a scope, by curve. A curve is one class in one slice of images."""

    scope: Scope
    curves: Integers  # Rising.
    edges: Integers  # Where each curve's references begin.
    cluster: Integers  # By reference.
    row: Integers  # By curve: the row of the summary that it goes into.


class Figures:
    """The rows are those of `summary(by)`, in its order. `cluster` is by image.

    `rates` serves the metrics that need a threshold.
    """

    def __init__(
        self,
        matcher: Matcher,
        slicing: Slicing,
        cluster: Integers,
        metrics: Sequence[Metric],
        rates: Rates | None = None,
    ) -> None:
        self._metrics, self._rates = metrics, rates
        self._matcher, self._slicing, self._cluster = matcher, slicing, cluster.astype(np.int32)
        self._classes = max(len(matcher.dataset.classes), 1)
        self._rows = len(slicing.table)

        # The detections by curve, and then by rank.
        ranking = matcher.ranking
        ranks, self._curve = sort_rows(self._curve_of(ranking.image_index, ranking.class_index))
        self._detection = ranking.detection.take(ranks)
        self._ranked_cluster = self._cluster.take(ranking.image_index.take(ranks))

    @property
    def sizes(self) -> list[str | None]:
        """The size ranges that the metrics read. The work divides by these."""
        sizes = dict.fromkeys(metric.size for metric in self._metrics)
        return [size for size in sizes if size is None or self._matcher.dataset.in_pixels]

    def evidence(self) -> Floats:
        """By row and metric: how many clusters the figure rests on.

        Each class has the same share in a figure, which its references divide among their clusters. Clusters
        with unequal shares count for fewer: this is Kish's effective number.
        """
        found = np.zeros((self._rows, len(self._metrics)))
        for size in self.sizes:
            for counted in self._counted(size):
                references = np.diff(counted.edges)
                shares = count_matrix(counted.edges, counted.cluster, self._cluster.max(initial=0) + 1)
                shares.data /= np.repeat(references, references)
                for column, metric in self._metrics_of(size).items():
                    rows, members = self._members(metric, counted.curves, counted.row)
                    by_row = members @ shares
                    found[rows, column] = by_row.sum(axis=1) ** 2 / (by_row * by_row).sum(axis=1)
        for column, metric in enumerate(self._metrics):
            if self._rates and metric.kind == "rate":
                found[:, column] = self._rates.evidence(metric.name)
        return found

    def fill(self, out: Floats, wanted: Integers, size: str | None, weights: Weights) -> None:
        """Write one size range's metrics into `out`, by wanted row, metric and resample. NaN is undefined."""
        if self._rates and size is None:
            rates = self._rates.resampled(wanted, weights)
            for column, metric in enumerate(self._metrics):
                if metric.kind == "rate":
                    out[:, column] = rates[metric.name]
        slot = np.full(self._rows, -1)
        slot[wanted] = np.arange(len(wanted))
        metrics = self._metrics_of(size)
        totals, counts = np.zeros((2, len(metrics), len(wanted), weights.resamples))
        for counted in self._counted(size):
            slots = slot.take(counted.row)
            for place, some, figure, present in self._by_curve(counted, slots >= 0, [*metrics.values()], weights):
                rows, members = self._members([*metrics.values()][place], counted.curves.take(some), slots.take(some))
                totals[place, rows] += members @ figure
                counts[place, rows] += members @ present
        with np.errstate(invalid="ignore"):
            out[:, list(metrics)] = (totals / counts).swapaxes(0, 1)

    def _by_curve(
        self, counted: _Counted, needed: Flags, metrics: Sequence[Metric], weights: Weights
    ) -> Iterator[tuple[int, Integers, Floats, Flags]]:
        """For a few curves at a time, at each IoU limit of each metric: their figures, and which are defined."""
        matcher, protocol = self._matcher, self._matcher.protocol
        batches = min(np.count_nonzero(needed), 1 + np.count_nonzero(needed) * weights.resamples // (2 * TILE))
        if not batches or not metrics:
            return
        by_cluster = weights.members(counted.edges, counted.cluster)
        by_cluster.sum_duplicates()
        of_whole = self._whole_references(counted, weights) if counted.scope.values else None
        readers: dict[float, list[int]] = {}
        for place, metric in enumerate(metrics):
            for limit in protocol.iou_limits if metric.iou is None else [protocol.limit_near(metric.iou)]:
                readers.setdefault(limit, []).append(place)

        for limit, places in readers.items():
            outcomes = matcher.judged(counted.scope, limit)
            hit, judged = outcomes.tp.take(self._detection), (outcomes.tp | outcomes.fp).take(self._detection)
            curve, cluster = self._curve[judged], self._ranked_cluster[judged]
            curves = Curves(curve, cluster, hit[judged], weights, protocol.interpolation)
            hits = np.flatnonzero(hit)
            for some in np.array_split(np.flatnonzero(needed), batches):
                ids, references = counted.curves.take(some), by_cluster[some] @ weights.wide
                present, references = references > 0, np.maximum(references, 1, dtype=np.float64)
                share = None if of_whole is None else references / np.maximum(of_whole[some] @ weights.wide, 1)
                ap = curves.average_precision(ids, references, share)
                for place in places:
                    metric = metrics[place]
                    figure = ap if metric.kind == "AP" else self._found(hits, metric.cap, ids, weights) / references
                    yield place, some, figure, present

    def _whole_references(self, counted: _Counted, weights: Weights) -> Any:
        """By curve of a slice of the references, and by cluster: the references of all such slices together."""
        boxes = self._matcher.dataset.references.filter(self._matcher.counted(counted.scope.whole))
        image, label = (boxes[name].to_numpy() for name in ("image_index", "class_index"))
        order, curve = sort_rows(self._curve_of(image, label))
        curves, edges = _runs(curve)
        return weights.members(edges, self._cluster.take(image.take(order)))[curves.searchsorted(counted.curves)]

    def _found(self, hits: Integers, cap: int | None, curves: Integers, weights: Weights) -> Floats:
        """What the hits within a cap weigh, by curve and resample."""
        hits = hits[slice(*hits.searchsorted(self._curve.searchsorted([curves[0], curves[-1] + 1])))]
        if cap:
            hits = hits[self._matcher.ranking.rank_under_cap.take(self._detection.take(hits)) < cap]
        bounds = self._curve.take(hits).searchsorted(np.column_stack([curves, curves + 1]).ravel())
        found: Floats = weights.members(bounds, self._ranked_cluster.take(hits))[::2] @ weights.wide
        return found

    def _metrics_of(self, size: str | None) -> dict[int, Metric]:
        return {
            column: metric
            for column, metric in enumerate(self._metrics)
            if metric.size == size and metric.kind != "rate"
        }

    def _members(self, metric: Metric, curves: Integers, row: Integers) -> tuple[Integers, Any]:
        """The rows in which a metric has curves, and a matrix that adds up the curves of each."""
        included = np.arange(len(curves))
        if metric.frequency:
            own = class_frequencies(self._matcher.dataset.classes).eq_missing(metric.frequency).to_numpy()
            included = included[own.take(curves % self._classes)]
        included = included.take(np.argsort(row.take(included), kind="stable"))  # A slice's classes may lie apart.
        rows, edges = _runs(row.take(included))
        return rows, count_matrix(edges, included, len(curves))

    def _counted(self, size: str | None) -> Iterator[_Counted]:
        references = self._matcher.dataset.references.select("image_index", "class_index")
        for place, scope in enumerate(self._slicing.scopes):
            if size and scope.sizes - {size}:  # A slice of one size has no figures for another.
                continue
            boxes = references.filter(self._matcher.counted(scope.within(size)))
            image, label = (column.to_numpy() for column in boxes)
            order, curve = sort_rows(self._curve_of(image, label))
            curves, edges = _runs(curve)
            row = self._slicing.numbers(place, boxes[order.take(edges[:-1])])
            yield _Counted(scope.within(size), curves, edges, self._cluster.take(image.take(order)), row)

    def _curve_of(self, image: Integers, label: Integers) -> Integers:
        return curve_groups(image, label, self._slicing.image_slice, self._classes).astype(np.int64)


def _runs(values: Integers) -> tuple[Integers, Integers]:
    """The value of each run of equal values, and the edges of the runs."""
    starts = np.flatnonzero(run_starts(values))
    return values.take(starts), np.append(starts, len(values))

"""A protocol's summary of one model, slice by slice, when each cluster of images has a weight."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from boxscore.arrays import Flags, Floats, Integers, inverse, run_starts, sort_rows
from boxscore.comparing.curves import TILE, Curves, tally
from boxscore.matching import Matcher, Scope
from boxscore.metrics.slices import Slicing
from boxscore.protocols import Metric


class _Counted(NamedTuple):
    """The references that count in a scope, by curve. A curve is one class in one slice of images."""

    curves: Integers  # Rising.
    edges: Integers  # Where each curve's references begin.
    cluster: Integers  # By reference.
    row: Integers  # By curve: the row of the summary that it goes into.


class Figures:
    """The rows are those of `summary(by)`, in its order."""

    def __init__(self, matcher: Matcher, slicing: Slicing, cluster: Integers) -> None:
        self._matcher, self._slicing, self._cluster = matcher, slicing, cluster.astype(np.int32)
        self._classes = len(matcher.dataset.classes)
        self._by_label = "label" in slicing.by
        key = self._key(
            pl.col("scope").cast(pl.Int64), pl.col("image_slice"), pl.col("class_index") if self._by_label else 0
        )
        keys = slicing.finish(slicing.rows().with_columns(key.alias("@key")), ["@key"]).collect()["@key"].to_numpy()
        self._row_by_key = np.argsort(keys)
        self._keys = keys.take(self._row_by_key)

    def evidence(self) -> Floats:
        """By row and metric: how many clusters the figure rests on.

        Clusters with unequal shares of the references count for fewer: this is Kish's effective number.
        """
        metrics = self._matcher.protocol.metrics
        found = np.zeros((len(self._keys), len(metrics)))
        for place in range(len(self._slicing.scopes)):
            for size in self.sizes:
                counted = self._counted(place, size)
                references = np.diff(counted.edges)
                shares = tally(counted.edges, counted.cluster, self._cluster.max(initial=0) + 1, np.float64)
                shares.data /= np.repeat(references, references)
                for column, metric in self._metrics_of(size):
                    curves = np.flatnonzero(self._included(metric, counted.curves))
                    rows, edges = _runs(counted.row.take(curves))
                    by_row = tally(edges, curves, len(references), np.float64) @ shares
                    found[rows, column] = by_row.sum(axis=1) ** 2 / (by_row * by_row).sum(axis=1)
        return found

    @cached_property
    def sizes(self) -> list[str | None]:
        """The size ranges that the metrics read. The rest of the work divides by these."""
        sizes = dict.fromkeys(metric.size for metric in self._matcher.protocol.metrics)
        return [size for size in sizes if size is None or self._matcher.dataset.in_pixels]

    def fill(self, out: Floats, wanted: Integers, size: str | None, weights: Floats) -> None:
        """Write one size range's metrics into `out`, by wanted row, metric and resample. NaN is undefined.

        `weights` has a row for each cluster and a column for each resample.
        """
        slot = np.full(len(self._keys), -1)
        slot[wanted] = np.arange(len(wanted))
        metrics = self._metrics_of(size)
        totals = np.zeros((2, len(metrics), len(wanted), weights.shape[1]))
        for place, scope in enumerate(self._slicing.scopes):
            counted = self._counted(place, size)
            self._add(totals, scope.within(size), counted, slot.take(counted.row), [m for _, m in metrics], weights)
        with np.errstate(invalid="ignore"):
            for (column, _), total, count in zip(metrics, *totals, strict=True):
                out[:, column] = total / count

    def _add(
        self,
        totals: Floats,
        scope: Scope,
        counted: _Counted,
        slot: Integers,
        metrics: Sequence[Metric],
        weights: Floats,
    ) -> None:
        """Add each curve's figure at each IoU limit to its row's sum, and count the curves that have one."""
        matcher, protocol = self._matcher, self._matcher.protocol
        if not len(needed := np.flatnonzero(slot >= 0)):
            return
        by_cluster = tally(counted.edges, counted.cluster, len(weights), weights.dtype)
        by_cluster.sum_duplicates()
        detection, curve, cluster = self._lineup
        place, liable = self._place, matcher.liable(scope).take(detection)
        limits = [protocol.iou_limits if m.iou is None else [protocol.limit_near(m.iou)] for m in metrics]
        for limit in dict.fromkeys(limit for own in limits for limit in own):
            matches = matcher.matches(scope, limit)
            made = matches.at(limit)
            matched, judged, hit = place.take(matches.detection.take(made)), liable.copy(), np.zeros_like(liable)
            judged[matched] = hit[matched] = matches.hit.take(made)
            curves = Curves(curve[judged], cluster[judged], hit[judged], weights, protocol.interpolation)
            hits = np.flatnonzero(hit)
            depth = matcher.ranking.depth.take(detection.take(hits))

            for some in np.array_split(needed, min(len(needed), 1 + len(needed) * weights.shape[1] // (2 * TILE))):
                ids, references = counted.curves.take(some), by_cluster[some] @ weights
                present, references = references > 0, np.maximum(references, 1, dtype=np.float64)
                ap = None
                for own, metric, total, count in zip(limits, metrics, *totals, strict=True):
                    if limit not in own:
                        continue
                    if metric.kind == "AP":
                        figure = ap = curves.average_precision(ids, references) if ap is None else ap
                    else:
                        figure = (
                            self._found(hits[depth < metric.cap] if metric.cap else hits, ids, weights) / references
                        )
                    included = np.flatnonzero(self._included(metric, ids))
                    rows, edges = _runs(slot.take(some).take(included))
                    members = tally(edges, included, len(ids), np.float64)
                    total[rows] += members @ figure
                    count[rows] += members @ present

    def _found(self, hits: Integers, curves: Integers, weights: Floats) -> Floats:
        """The weight of these places in the line-up, by curve and resample."""
        _, curve, cluster = self._lineup
        hits = hits[slice(*hits.searchsorted(curve.searchsorted([curves[0], curves[-1] + 1])))]
        bounds = curve.take(hits).searchsorted(np.column_stack([curves, curves + 1]).ravel())
        found: Floats = tally(bounds, cluster.take(hits), len(weights), weights.dtype)[::2] @ weights
        return found

    def _metrics_of(self, size: str | None) -> list[tuple[int, Metric]]:
        return [(column, metric) for column, metric in enumerate(self._matcher.protocol.metrics) if metric.size == size]

    def _included(self, metric: Metric, curves: Integers) -> Flags:
        classes = self._matcher.dataset.classes
        if metric.frequency is None or "frequency" not in classes.columns:
            return np.full(len(curves), metric.frequency is None)
        own = classes["frequency"].cast(pl.String).str.head(1).str.to_lowercase().eq_missing(metric.frequency)
        return own.to_numpy().take(curves % self._classes)

    def _counted(self, scope: int, size: str | None) -> _Counted:
        matcher = self._matcher
        counted = matcher.counted(self._slicing.scopes[scope].within(size))
        image, label = (matcher.dataset.references[name].to_numpy()[counted] for name in ("image_index", "class_index"))
        order, curve = sort_rows(self._curve(image, label))
        curves, edges = _runs(curve)
        image_slice, label = np.divmod(curves, self._classes or 1)
        row = self._row_by_key.take(self._keys.searchsorted(self._key(scope, image_slice, label * self._by_label)))
        return _Counted(curves, edges, self._cluster.take(image.take(order)), row)

    @cached_property
    def _lineup(self) -> tuple[Integers, Integers, Integers]:
        """The detections by curve and then by rank, with the curve and the cluster of each."""
        ranking = self._matcher.ranking
        ranks, curve = sort_rows(self._curve(ranking.image_index, ranking.class_index))
        return ranking.detection.take(ranks), curve, self._cluster.take(ranking.image_index.take(ranks))

    @cached_property
    def _place(self) -> Integers:
        return inverse(self._lineup[0])

    def _curve(self, image: Integers, label: Integers) -> Integers:
        if self._slicing.image_slice is None:
            return label.astype(np.int64)
        return self._slicing.image_slice.astype(np.int64).take(image) * self._classes + label

    def _key(self, scope: Any, image_slice: Any, label: Any) -> Any:
        return (scope * len(self._slicing.image_keys) + image_slice) * max(self._classes, 1) + label


def _runs(values: Integers) -> tuple[Integers, Integers]:
    """The value of each run of equal values, and the edges of the runs."""
    starts = np.flatnonzero(run_starts(values))
    return values.take(starts), np.append(starts, len(values))

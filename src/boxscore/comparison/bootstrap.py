"""Draw clusters of images with replacement, and measure how much each figure moves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real

import numpy as np

from boxscore.analysis.clusters import Clusters, find_clusters, images_with
from boxscore.basics.arrays import Floats, Integers, table_of, together
from boxscore.comparison.alignment import Models
from boxscore.comparison.figures import Figures
from boxscore.comparison.weights import Weights
from boxscore.errors import InputError
from boxscore.tables.groups import By, Names, column_names, image_clusters
from boxscore.tables.ids import UNKNOWN, pick

FEWEST_RESAMPLES = 10
_NUMBERS_AT_ONCE = 2**25


@dataclass(frozen=True)
class Bootstrap:
    """What is drawn and how often, and how wide the intervals are."""

    cluster: Names
    resamples: int
    seed: int
    confidence: float

    def __post_init__(self) -> None:
        for name, least in (("resamples", FEWEST_RESAMPLES), ("seed", 0)):
            value = getattr(self, name)
            if not isinstance(value, Integral) or int(value) < least:
                raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")
        if not (isinstance(self.confidence, Real) and 0 < self.confidence < 1):
            raise InputError(f"confidence must lie between 0 and 1, such as 0.95, not {self.confidence!r}.")

    def clusters(self, models: Models, by: By = None) -> Clusters:
        """The cluster of each image in the list that the models share."""
        names = column_names(self.cluster, "cluster")
        if self.cluster is not None and (not names or "image" in names):
            return Clusters(np.arange(len(models.images)))
        if names:  # An image that only another model's detections name has no values, and is refused.
            rows = np.full(len(models.images), UNKNOWN)
            rows[models.baseline.image_place] = np.arange(len(models.baseline.image_place))
            numbers = image_clusters(
                table_of(pick(column, rows) for column in images_with(models.baseline.run, names)), names
            )
            models.check_columns(names)
            return Clusters(numbers.astype(np.intp), tuple(names))
        # The baseline alone decides, so that a stretch of new errors cannot excuse itself by widening the intervals.
        clusters = find_clusters((model := models.baseline).slicing(by), None)
        if clusters.unit == "image":
            return clusters._replace(numbers=np.arange(len(models.images)))
        numbers = np.full(len(models.images), -1)
        numbers[model.image_place] = clusters.numbers
        numbers[numbers < 0] = clusters.count + np.arange(len(numbers) - len(model.image_place))
        return clusters._replace(numbers=numbers)

    def draws(self, clusters: int, at_once: int) -> Iterator[Integers]:
        """Blocks of weights: how often each cluster (a row) is drawn in each resample (a column)."""
        generator = np.random.default_rng(self.seed)
        for block in np.array_split(np.arange(self.resamples), -(-self.resamples // at_once)):
            weights = np.empty((len(block), clusters), dtype=np.uint8)
            for row in weights:
                row[:] = np.bincount(generator.integers(clusters, size=clusters), minlength=clusters)
            yield weights.T


class Spread:
    """How the resamples of figures lie around them. They come in blocks, along the last axis. NaN is left out."""

    def __init__(self, centre: Floats) -> None:
        self._centre = centre
        self._count, self._sum, self._squares = np.zeros((3, *centre.shape))

    def add(self, block: Floats) -> None:
        offsets = block - self._centre[..., None]
        undefined = np.isnan(offsets)
        offsets[undefined] = 0
        self._count += block.shape[-1] - undefined.sum(axis=-1)
        self._sum += offsets.sum(axis=-1)
        self._squares += np.einsum("...k,...k->...", offsets, offsets)

    def shift(self) -> Floats:
        mean: Floats = self._sum / np.maximum(self._count, 1)
        return mean

    def deviation(self) -> Floats:
        count = np.where(self._count > 1, self._count, np.nan)
        variance: Floats = np.maximum(self._squares - self._sum**2 / count, 0) / (count - 1)
        return np.sqrt(variance)


def resampled(figures: Sequence[Figures], rows: Sequence[Integers], metrics: int, weights: Weights) -> Floats:
    """By model, row, metric and resample: the summary under these weights. `rows` are each model's own."""
    found = np.full((len(figures), len(rows[0]), metrics, weights.resamples), np.nan)
    jobs = [
        partial(model.fill, out, wanted, size, weights)
        for size in figures[0].sizes
        for model, out, wanted in zip(figures, found, rows, strict=True)
    ]
    together(weights.short.size // 10, *jobs)
    return found


def spreads(
    bootstrap: Bootstrap, figures: Sequence[Figures], rows: Sequence[Integers], values: Floats, boxes: Integers
) -> tuple[Spread, Spread]:
    """The spread of `values`, by model, row and metric, and that of their differences from the first model's.

    `boxes` is how many boxes each cluster holds.
    """
    own, paired = Spread(values), Spread(values - values[0])
    at_once = max(1, _NUMBERS_AT_ONCE // max(len(boxes), 4 * values.size, 1))
    for times in bootstrap.draws(len(boxes), at_once) if values.size else ():
        block = resampled(figures, rows, values.shape[-1], Weights(times, boxes))
        own.add(block)
        paired.add(block - block[0])
    return own, paired

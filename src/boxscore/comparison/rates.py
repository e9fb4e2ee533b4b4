"""Precision, recall and F1 of one model at its threshold, slice by slice, when each cluster of images has a weight."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from boxscore.basics.arrays import Flags, Floats, Integers
from boxscore.comparison.weights import Weights
from boxscore.matching import Matcher
from boxscore.metrics.slices import Slicing
from boxscore.metrics.thresholds import Thresholds

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Rates:
    """The rows are those of `counts(by=...)`, in its order. `cluster` is by image."""

    def __init__(
        self, matcher: Matcher, slicing: Slicing, cluster: Integers, thresholds: Thresholds, limit: float
    ) -> None:
        from scipy.sparse import csr_array

        dataset = matcher.dataset
        shape = (len(slicing.table), cluster.max(initial=0) + 1)

        def counted(place: int, boxes: pl.DataFrame, chosen: Flags, weights: Floats | None = None) -> "csr_array":
            cells = (slicing.numbers(place, boxes)[chosen], cluster.take(boxes["image_index"].to_numpy()[chosen]))
            return csr_array((np.ones(len(cells[0])) if weights is None else weights[chosen], cells), shape=shape)

        # By row and cluster. `whole` has the references of which a slice of the references is a part.
        self._counts: dict[str, Any] = {name: csr_array(shape) for name in ("tp", "fp", "references", "whole")}
        for place, scope in enumerate(slicing.scopes):
            judged, accepted = matcher.judged(scope, limit), thresholds.accept(matcher, place)
            shares = slicing.fp_weights(place, dataset.detections)
            self._counts["tp"] += counted(place, dataset.detections, judged.tp & accepted)
            self._counts["fp"] += counted(place, dataset.detections, judged.fp & accepted, shares)
            self._counts["references"] += counted(place, dataset.references, matcher.counted(scope))
            self._counts["whole"] += counted(place, dataset.references, matcher.counted(scope.whole))
        self._are_shared = slicing.by_references

    def evidence(self, name: str) -> Floats:
        """By row: how many clusters a rate rests on, as Kish's effective number."""
        behind = [self._counts["references"]]
        if name == "precision":
            behind.append(self._counts["tp"] + self._counts["fp"])
        fewest: Floats = np.min([each.sum(axis=1) ** 2 / (each * each).sum(axis=1).clip(1e-300) for each in behind], 0)
        return fewest

    def resampled(self, rows: Integers, weights: Weights) -> dict[str, Floats]:
        """Each rate by row and resample. NaN is undefined."""
        counts = {name: each[rows] for name, each in self._counts.items()}
        tp, fp, references = (
            counts[name] @ weights.wide[: counts[name].shape[1]] for name in ("tp", "fp", "references")
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            if self._are_shared:  # A resample with more of a slice's references gives it more of the false positives.
                share = counts["references"].sum(axis=1) / counts["whole"].sum(axis=1)
                fp = fp * references / (counts["whole"] @ weights.wide[: counts["whole"].shape[1]]) / share[:, None]
            return {"precision": tp / (tp + fp), "recall": tp / references, "f1": 2 * tp / (tp + fp + references)}

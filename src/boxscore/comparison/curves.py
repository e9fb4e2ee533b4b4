"""The AP of many curves under many weightings of their images, from one match result.

A curve is a sequence of steps: a streak of false positives, and then one of true positives. Whatever the weights, only
the end of a step can lie on the envelope. What each streak weighs in each resample is one sparse matrix product. All
curves are then walked together from their last step to their first, which is the direction of the envelope.

This is a second way of counting beside `metrics/curves.py`, kept for speed: on the `coco` benchmark a resample takes
about 6 ms for two models, where one summary takes about 50 ms. Both average by `metrics/average_precision.py`.
"""

from itertools import pairwise

import numpy as np

from boxscore.basics.arrays import Flags, Floats, Integers, run_starts
from boxscore.comparison.weights import Weights, count_matrix
from boxscore.metrics import average_precision
from boxscore.protocols import Interpolation

TILE = 65_536  # Numbers that are worked on at once: few enough for the cache.


class Curves:
    """Judged detections, by rising `curve` and then by rank, with the cluster of each and whether it is a hit."""

    def __init__(
        self, curve: Integers, cluster: Integers, hit: Flags, weights: Weights, interpolation: Interpolation
    ) -> None:
        self._weights, self._interpolation = weights, interpolation
        begins = run_starts(curve)
        begins[1:] |= hit[:-1] & ~hit[1:]
        begins[:: weights.longest_run] = True  # A further point on a curve does not change its area.
        starts = np.flatnonzero(begins)
        self._curve, self._hits = curve.take(starts), np.add.reduceat(hit, starts, dtype=np.intp)
        # Step i has its false positives in row 2i, and its true positives in the next. One empty step follows.
        edges = np.full(2 * len(starts) + 3, len(hit))
        edges[:-3:2] = starts
        edges[1:-3:2] = edges[2:-2:2] - self._hits
        self._runs = count_matrix(edges, cluster, weights.clusters, np.uint16)

    def average_precision(self, curves: Integers, references: Floats, share: Floats | None = None) -> Floats:
        """One row a curve, one column a resample. `references` has that shape too, and no zeros.

        So has `share`, which is what a false positive weighs in a slice of the references.
        """
        first, end = (np.searchsorted(self._curve, curves, side=side) for side in ("left", "right"))
        if not average_precision.has_tail(self._interpolation):  # False positives after the last hit change nothing.
            after_hit = np.r_[0, np.flatnonzero(self._hits) + 1]
            end = np.maximum(first, after_hit.take(after_hit.searchsorted(end, side="right") - 1))
        longest = np.argsort(first - end, kind="stable")
        area = np.empty(references.shape)
        area[longest] = self._walk(
            end.take(longest),
            (end - first).take(longest),
            references[longest],
            None if share is None else share[longest],
        )
        return area / average_precision.whole_axis(self._interpolation)

    def _walk(self, end: Integers, length: Integers, references: Floats, share: Floats | None) -> Floats:
        """The curves come longest first, so those with steps left are always the first few."""
        so_far = self._totals(end, length)
        envelope, area = np.zeros(references.shape), np.zeros(references.shape)
        if average_precision.has_tail(self._interpolation):
            area += average_precision.tail(
                _precision(so_far[0] if share is None else so_far[0] * share, so_far[1]), so_far[1] / references
            )
        done = 0
        while left := np.count_nonzero(length > done):
            count = min(1 + TILE // references[:left].size, int(length[left * 3 // 4]) - done)
            back = np.arange(done, done + count)[:, None]
            steps = np.where(back < length[:left], end[:left] - 1 - back, len(self._hits))
            rows = 2 * steps[:, None, :] + np.arange(2)[:, None]

            counts = np.empty((count + 1, 2, *references[:left].shape), so_far.dtype)
            counts[0] = so_far[:, :left]
            counts[1:] = (self._runs[rows.ravel()] @ self._weights.short).reshape(counts[1:].shape)
            for after, run in pairwise(counts):
                np.subtract(after, run, run)
            so_far, false, true = counts[-1], counts[:-1, 0], counts[:-1, 1]

            highest = np.empty((count + 1, *true.shape[1:]))
            highest[0] = envelope[:left]
            _precision(false if share is None else false * share[:left], true, out=highest[1:])
            for later, own in pairwise(highest):
                np.maximum(later, own, out=own)
            # Each rise of the envelope lifts all of the recall axis that its step has reached.
            envelope, reached = highest[-1], average_precision.reached(true / references[:left], self._interpolation)
            area[:left] += np.einsum("ijk,ijk->jk", highest[1:] - highest[:-1], reached)
            done += count
        return area

    def _totals(self, end: Integers, length: Integers) -> Floats:
        """The false and the true positives of each curve, in each resample."""
        edges = np.r_[0, np.cumsum(np.tile(length, 2))]
        steps = np.arange(edges[len(end)]) + np.repeat(end - edges[1 : len(end) + 1], length)
        members = count_matrix(edges, np.r_[2 * steps, 2 * steps + 1], self._runs.shape[0], self._weights.wide.dtype)
        totals: Floats = members @ self._runs @ self._weights.wide
        return totals.reshape(2, len(end), -1)


def _precision(false: Floats, true: Floats, out: Floats | None = None) -> Floats:
    """0 where nothing has been judged yet."""
    judged = false + true
    precision: Floats = np.divide(true, np.maximum(judged, 1, out=judged), out=out, dtype=np.float64)
    return precision

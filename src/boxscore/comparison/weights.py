"""How often each cluster is drawn in each resample, and what groups of boxes then weigh."""

from typing import TYPE_CHECKING

import numpy as np

from boxscore.basics.arrays import Floats, Integers

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_EXACT_IN_FLOAT32 = 2**24


class Weights:
    """One row a cluster, one column a resample. `boxes` is the most that each cluster adds to any count.

    Products with these take most of a comparison's time, in proportion to their bytes. So they are kept in the
    narrowest types that count exactly: `short` for runs of up to `longest_run` boxes, and `wide` for any number.
    """

    def __init__(self, times: Integers, boxes: Integers) -> None:
        self.clusters, self.resamples = times.shape
        self.short = times.astype(np.uint16, order="C")
        self.longest_run = np.iinfo(np.uint16).max // int(times.max(initial=1))
        most = np.einsum("i,ij->j", boxes, self.short, dtype=np.int64).max()
        self.wide: Floats = self.short.astype(np.float32 if most < _EXACT_IN_FLOAT32 else np.float64)

    def members(self, edges: Integers, cluster: Integers) -> "csr_array":
        """Groups of boxes, as a matrix to multiply with `wide`."""
        return count_matrix(edges, cluster, self.clusters, self.wide.dtype)


def count_matrix(
    edges: Integers, columns: Integers, width: int, dtype: np.typing.DTypeLike = np.float64
) -> "csr_array":
    """A matrix whose row i counts each of `columns[edges[i]:edges[i + 1]]`."""
    from scipy.sparse import csr_array

    entries = (np.ones(len(columns), dtype), columns.astype(np.int32), edges.astype(np.int32))
    return csr_array(entries, shape=(len(edges) - 1, width))

"""One-sided confidence bounds on a share and on a count.

The counts may be fractions, because they are first divided by their spread: how much more they vary between images
than independent boxes would.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl


def share_at_least(successes: pl.Expr, trials: pl.Expr, risk: float) -> pl.Expr:
    """Clopper and Pearson's bound: were the share any lower, so many successes would be rarer than `risk`."""
    from scipy.special import betaincinv  # Slow to import.

    def bound(counts: Sequence[pl.Series]) -> pl.Series:
        good, all_ = (column.to_numpy() for column in counts)
        return pl.Series(np.where(good > 0, betaincinv(good, np.maximum(all_ - good, 0) + 1, risk), 0.0))

    return pl.map_batches([successes, trials], bound, pl.Float64, is_elementwise=True)


def mean_at_most(count: pl.Expr, risk: float) -> pl.Expr:
    """The like for a Poisson count: were its mean any higher, so few would be rarer than `risk`."""
    from scipy.special import gammainccinv

    def bound(counts: pl.Series) -> pl.Series:
        return pl.Series(gammainccinv(counts.to_numpy() + 1, risk))

    return count.map_batches(bound, pl.Float64, is_elementwise=True)

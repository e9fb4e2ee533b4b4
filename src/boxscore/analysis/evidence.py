"""Whether counts show, at a stated confidence, that a rate is on the right side of its bound.

Each test is on the signed root of the likelihood ratio, with part of a count taken off for continuity. Counts are
first divided by their spread: how much more they vary between images than independent boxes would.
"""

import math
from statistics import NormalDist

import numpy as np
import polars as pl

from boxscore.arrays import Floats

_NORMAL = NormalDist()


def fewest_trials(floor: float, risk: float) -> float:
    """With fewer than this, even a faultless record could be luck."""
    return math.inf if floor == 1 else math.log(risk) / math.log(floor)


def critical_value(risk: float) -> float:
    return _NORMAL.inv_cdf(1 - risk)


def critical_value_of_search(risk: float, most_over_fewest: Floats) -> Floats:
    """The critical value for a test that is made at every sample size within a range.

    A standardised running sum passes z somewhere in that range with a chance of about
    1 - Φ(z) + z φ(z) / 2 * log(most / fewest).
    """
    values = np.linspace(max(critical_value(risk), 1e-3), 9, 2000)
    ranges = [(risk - _NORMAL.cdf(-z)) / (z * _NORMAL.pdf(z) / 2) for z in values]
    found: Floats = np.interp(np.log(np.maximum(most_over_fewest, 1)), ranges, values)
    return found


def shows_share_above(
    successes: pl.Expr, trials: pl.Expr, floor: float, risk: float, searched: pl.Expr | None = None
) -> pl.Expr:
    """`searched` is the critical value of a search. That is for a continuous sum, and so needs less taken off."""
    if floor == 1:
        return pl.lit(False)
    critical, continuity = (pl.lit(critical_value(risk)), 0.5) if searched is None else (searched, 0.25)
    share = (successes - continuity) / trials
    divergence = share * (share / floor).log() + (1 - share) * ((1 - share) / (1 - floor)).log()
    return (trials >= fewest_trials(floor, risk)) & (share > floor) & (2 * trials * divergence >= critical**2)


def shows_count_below(count: pl.Expr, budget: pl.Expr, risk: float) -> pl.Expr:
    count = count + 0.5
    deviance = 2 * (budget - count + count * (count / budget).log())
    return (budget >= -math.log(risk)) & (count < budget) & (deviance >= critical_value(risk) ** 2)

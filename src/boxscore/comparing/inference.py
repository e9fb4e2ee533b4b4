"""From standard errors to intervals and p-values.

The resamples give only the spread. Their quantiles would not do: a resampled AP is biased upwards, because
repeats make the curve more jagged under its envelope, and a thousand of them cannot give a p-value small enough
to survive the correction for a thousand classes. `clusters` is how many clusters each figure rests on.
"""

import numpy as np

from boxscore.arrays import Floats

FEWEST_CLUSTERS = 5
_STILL = 1e-9  # A standard error below this is rounding.


def value_interval(value: Floats, error: Floats, clusters: Floats, confidence: float) -> tuple[Floats, Floats]:
    """Wilson's interval, for the number of trials that would give a share this standard error.

    It stays within 0 and 1. A figure that no resample moved, such as a perfect score, has a trial a cluster.
    """
    trials = np.where(error < _STILL, clusters, value * (1 - value) / _variance(np.maximum(error, _STILL), clusters))
    trials = np.where((value < _STILL) | (value > 1 - _STILL), clusters, trials)
    pull = _quantile(clusters, confidence) ** 2 / trials
    middle, half = value + pull / 2, np.sqrt(pull * np.abs(value * (1 - value)) + pull**2 / 4)
    return np.clip((middle - half) / (1 + pull), 0, value), np.clip((middle + half) / (1 + pull), value, 1)


def difference_test(
    difference: Floats, error: Floats, own_error: Floats, clusters: Floats, confidence: float
) -> tuple[Floats, Floats, Floats]:
    """Return Student's interval, and the two-sided p-value for no difference.

    A difference that no resample moved is certain only if it is zero while the figures themselves move. Otherwise,
    as when both models are perfect on a few images, its error is what one cluster more could change.
    """
    from scipy.special import stdtr

    agree = (np.abs(difference) < _STILL) & (own_error >= _STILL)
    error = np.where(error < _STILL, np.where(agree, 0, 1 / clusters), np.sqrt(_variance(error, clusters)))
    half = _quantile(clusters, confidence) * error
    p_value = 2 * stdtr(clusters - 1, -np.abs(difference) / np.maximum(error, _STILL))
    # Between equal models, all the clusters lean the same way this often.
    p_value = np.clip(np.where(error == 0, 1, p_value), np.maximum(2 ** (1 - clusters), 1e-300), 1)
    return np.maximum(difference - half, -1), np.minimum(difference + half, 1), p_value


def holm(p_values: Floats) -> Floats:
    """Correct p-values so that any false alarm among them is as rare as one alone would be. NaN is no test."""
    tested = np.flatnonzero(~np.isnan(p_values))
    order = tested[np.argsort(p_values.flat[tested], kind="stable")]
    corrected = np.full(p_values.shape, np.nan)
    corrected.flat[order] = np.maximum.accumulate(p_values.flat[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected


def _variance(error: Floats, clusters: Floats) -> Floats:
    """Resamples of n clusters vary by (n - 1) / n of what fresh ones would."""
    return error**2 * clusters / (clusters - 1)


def _quantile(clusters: Floats, confidence: float) -> Floats:
    from scipy.special import stdtrit

    quantile: Floats = stdtrit(clusters - 1, (1 + confidence) / 2)
    return quantile

"""From the spread of the resamples to intervals and p-values.

The resamples' quantiles would not do. A resampled AP is biased upwards, because repeats make the curve more jagged
under its envelope, and a thousand resamples cannot give a p-value that survives the correction for 1,000 classes.
"""

import numpy as np

from boxscore.analysis.clusters import FEWEST_CLUSTERS
from boxscore.basics.arrays import Floats

_STILL = 1e-9  # A standard error below this is rounding.
# With its repeats, a resample is worth half as many images. If a bias falls with the root of their number, the
# resamples show only this share of it.
_BIAS_SHOWN = 2**0.5 - 1


class Inference:
    """`clusters` is how many clusters each figure rests on. Where they are too few, every answer is NaN."""

    def __init__(self, clusters: Floats, resamples: int, confidence: float) -> None:
        from scipy.special import stdtrit

        self._clusters = np.where(clusters < FEWEST_CLUSTERS, np.nan, clusters)
        # Few clusters make a standard error unsure, and so do few resamples.
        self._freedom = 1 / (1 / (self._clusters - 1) + 1 / (resamples - 1))
        self._quantile = stdtrit(self._freedom, (1 + confidence) / 2)

    def value_interval(self, value: Floats, deviation: Floats, shift: Floats) -> tuple[Floats, Floats]:
        """Wilson's interval, for the number of trials that would give a share this standard error.

        It stays within 0 and 1. A figure that no resample moved, such as a perfect score, has a trial a cluster.
        A class's AP is too high on few references, and in a mean of many classes that outweighs the noise. So the
        interval reaches further on one side, by the bias that the resamples' mean `shift` points to.
        """
        variance = np.abs(value * (1 - value))
        is_still = (deviation < _STILL) | (variance < _STILL)
        trials = np.where(is_still, self._clusters, variance / self._error(np.maximum(deviation, _STILL)) ** 2)
        pull, bias = self._quantile**2 / trials, shift / _BIAS_SHOWN
        middle, half = (value + pull / 2) / (1 + pull), np.sqrt(pull * variance + pull**2 / 4) / (1 + pull)
        return np.clip(middle - half - bias.clip(min=0), 0, value), np.clip(middle + half - bias.clip(max=0), value, 1)

    def test(self, difference: Floats, deviation: Floats, own_deviation: Floats) -> tuple[Floats, Floats, Floats]:
        """Return Student's interval, and the two-sided p-value for no difference, corrected within each metric.

        A difference that no resample moved is certain only if it is zero while the figures themselves move.
        Otherwise, as when both models are perfect on a few images, its error is what one more cluster could change.
        """
        from scipy.special import stdtr

        agree = (np.abs(difference) < _STILL) & (own_deviation >= _STILL)
        # A few clusters may agree closely by chance, so the error is no less than one more of them could change.
        moving = np.maximum(self._error(deviation), np.abs(difference) / self._clusters)
        error = np.where(deviation < _STILL, np.where(agree, 0, 1 / self._clusters), moving)
        p_value = np.where(error == 0, 1, 2 * stdtr(self._freedom, -np.abs(difference) / np.maximum(error, _STILL)))
        for metric in range(p_value.shape[-1]):
            p_value[..., metric] = holm(p_value[..., metric])
        least = np.maximum(2 ** (1 - self._clusters), 1e-300)  # How often all clusters lean one way by chance.
        p_value = np.clip(p_value, least, 1)
        half = self._quantile * error
        return np.maximum(difference - half, -1), np.minimum(difference + half, 1), p_value

    def _error(self, deviation: Floats) -> Floats:
        """Resamples of n clusters have (n - 1) / n of the variance that fresh ones would."""
        error: Floats = deviation * np.sqrt(self._clusters / (self._clusters - 1))
        return error


def holm(p_values: Floats) -> Floats:
    """Correct p-values so that any false alarm among them is as rare as one alone would be. NaN is no test."""
    tested = np.flatnonzero(~np.isnan(p_values))
    order = tested[np.argsort(p_values.flat[tested], kind="stable")]
    corrected = np.full(p_values.shape, np.nan)
    corrected.flat[order] = np.maximum.accumulate(p_values.flat[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected

"""Small versions of the simulations. Their bounds allow for the few trials."""

import runpy
from functools import partial

from support.common import ROOT

_SCRIPT = runpy.run_path(str(ROOT / "benchmarks" / "comparison_simulations.py"))
alarms, coverage = _SCRIPT["alarms"], _SCRIPT["coverage"]
world = partial(_SCRIPT["World"], protocol=_SCRIPT["ONLY_AP"].replace(iou_limits=(0.6, 0.8)))


def test_intervals_hold_the_true_figures():
    difference, value, given = coverage(world(gain=0.3), 30, population=30_000, by="camera", resamples=100)
    assert 0.92 <= difference <= 0.98
    assert 0.92 <= value <= 0.99
    assert given == 1


def test_a_planted_regression_is_found_without_false_alarms():
    false, found, _ = alarms(world(loss=1.2), 20, by="camera", resamples=100)
    assert found >= 0.95
    assert false <= 0.1


def test_equal_models_raise_few_alarms():
    assert alarms(world(160), 30, by="camera", resamples=100)[0] <= 0.1

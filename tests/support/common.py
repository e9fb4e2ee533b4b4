"""Paths and small helpers that most tests use."""

import subprocess
import sys
from pathlib import Path

import pytest

import boxscore as bs

ROOT = Path(__file__).parents[2]


WATERMELONS = [ROOT / "data" / "watermelons" / f"{name}.csv" for name in ("references", "detections")]


def exactly(expected):
    return pytest.approx(expected, abs=1e-12)


def ap_by_label(evaluation):
    return dict(evaluation.average_precision().drop_nulls().select("label", "ap").collect().iter_rows())


def refusal(*inputs, **options):
    with pytest.raises(bs.InputError) as caught:
        bs.evaluate(*inputs, **options)
    return str(caught.value)


def python(code, *arguments, status=0, **options):
    """Run a program in a process of its own. The timeout only ends one that hangs."""
    words = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(words, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, done.stderr
    return done

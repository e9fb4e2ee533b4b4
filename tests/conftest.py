import json
import subprocess
import sys
from pathlib import Path

import pytest

import boxscore as bs
from boxscore.cli import main

ROOT = Path(__file__).parent.parent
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


@pytest.fixture
def watermelons():
    return bs.evaluate(*WATERMELONS)


@pytest.fixture
def command(capsys):
    """Run `boxscore evaluate`, and return its exit status and what it printed."""

    def run(*arguments):
        status = main(["evaluate", *map(str, arguments)])
        out, error = capsys.readouterr()
        return status, json.loads(out) if "--json" in arguments and not status else out + error

    return run

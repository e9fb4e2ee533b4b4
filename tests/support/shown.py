"""Evaluations for the tests of charts and reports."""

import html
import re
from functools import cache

import numpy as np
import polars as pl

import boxscore as bs
from support.common import ROOT, WATERMELONS

SYNTHETIC = ROOT / "data" / "synthetic"
HOSTILE = [
    "<b>bold</b>",
    "{{ 7 * 7 }}",
    "\"'\\",
    "__proto__",
    "constructor",
    "a&amp;b",
    "</script><script>window.ran = 1</script>",
    "<img src=x onerror='window.ran = 1'>",
    "<!--<script>",
    '" onmouseover="window.ran = 1',
]


@cache
def demo(model="new"):
    return bs.evaluate(SYNTHETIC / "references.csv", SYNTHETIC / f"{model}.csv", SYNTHETIC / "images.csv")


def tables(labels, images, seed=0):
    """Each class has four references, and most of them a detection that may be misnamed."""
    random, count = np.random.default_rng(seed), 4 * len(labels)
    places = {"x": np.arange(count) // len(images) * 30.0 + 5, "y": 10.0, "w": 20.0, "h": 20.0}
    references = pl.DataFrame({"image": np.resize(images, count), "label": np.repeat(labels, 4), **places})
    named = np.where(random.random(count) < 0.2, random.choice(labels, count), references["label"].to_list())
    detections = references.with_columns(
        pl.col("x") + random.normal(0, 3, count), label=named, score=random.random(count)
    )
    return references, detections.filter(random.random(count) < 0.9)


@cache
def many_classes(count):
    return bs.evaluate(*tables([f"class {number}" for number in range(count)], range(200)))


@cache
def hostile(seed=0):
    """An evaluation whose classes, images and metadata have awkward names, and the metadata's columns."""
    columns = ["*", "^a$", 'a.b[0]"\\', "<i>row</i>"]
    images = pl.DataFrame({"image": HOSTILE[6:], "file": HOSTILE[6:]} | dict.fromkeys(columns, HOSTILE[6:8] * 2))
    return bs.evaluate(*tables(HOSTILE, HOSTILE[6:], seed), images), columns


def without(side):
    sides = dict(zip(("references", "detections"), map(pl.read_csv, WATERMELONS), strict=True))
    return bs.evaluate(**sides | {side: sides[side].clear()})


def every_chart(evaluation, by=None):
    plot = evaluation.plot
    plain = ("summary", "sweep", "mean_average_precision", "error_impact", "calibration")
    return {
        **{name: getattr(plot, name)(by=by) for name in plain},
        **{name: getattr(plot, name)() for name in ("pr_curve", "average_precision", "miss_rate", "operating_points")},
        "counts": plot.counts(0.5, by=by),
        "confusion": plot.confusion(0.0),
        "outcomes": plot.outcomes(0.5),
    }


def words(page):
    bare = re.sub(r"<(script|style).*?</\1>|</?span[^>]*>", "", page, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", bare)).split())

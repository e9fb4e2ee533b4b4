"""Evaluations for the tests of comparisons."""

import polars as pl

import boxscore as bs
from support.common import ROOT

STREETS = {
    name: pl.read_csv(ROOT / "data" / "synthetic" / f"{name}.csv") for name in ("references", "old", "new", "images")
}
QUICK = bs.Protocol(iou_limits=(0.5, 0.75), summary=("AP", "AR"))


def street(detections, references=STREETS["references"], images=STREETS["images"], protocol=QUICK, **options):
    return bs.evaluate(
        references, STREETS.get(detections) if isinstance(detections, str) else detections, images, protocol, **options
    )


def one_box_each(images, found, **columns):
    """An evaluation of images with one object each, of which the model finds those listed."""
    boxes = pl.DataFrame({"image": range(images), "label": "cat", "x1": 0, "y1": 0, "x2": 10, "y2": 10})
    detections = boxes.filter(pl.col("image").is_in(list(found))).with_columns(score=0.9)
    return bs.evaluate(boxes, detections, pl.DataFrame({"image": range(images), **columns}), QUICK)

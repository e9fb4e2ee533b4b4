"""Inputs and assertions for runs by parts."""

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

import boxscore as bs
from boxscore.protocols import PROTOCOLS
from support.common import exactly
from support.scenes import draw_scene

EVERY_PROTOCOL = [
    *PROTOCOLS.values(),
    bs.Protocol(name="agnostic", class_agnostic=True, score_ties="row", interpolation="all-point"),
    bs.Protocol(name="many", iou_limits=np.linspace(0.1, 0.9, 70), sizes={str(n): (n * 300, 1e4) for n in range(13)}),
]


def assert_same(parted, whole, queries, by=None):
    assert parted.metrics == exactly(whole.metrics)
    for query in queries.values():
        found, expected = (query(evaluation, by).collect() for evaluation in (parted, whole))
        assert_frame_equal(found, expected, abs_tol=1e-12, rel_tol=0)


def as_files(folder, seed=12, copies=3):
    """Copies of a scene under other image ids, shuffled, in several files. Scores tie across images and parts."""
    references, detections, images = (
        pl.concat(table.with_columns(pl.col("image") + 1000 * number) for number in range(copies))
        for table in draw_scene(seed).tables()
    )
    detections = detections.sample(fraction=1, shuffle=True, seed=seed).with_columns(
        note=pl.format("n{}", pl.row_index())
    )
    references.write_parquet(folder / "references.parquet")
    for number, rows in enumerate(detections.iter_slices(1 + len(detections) // 3)):
        rows.write_parquet(folder / f"found-{number}.parquet", row_group_size=50)
    return folder / "references.parquet", folder / "found-*.parquet", images


def extras(images, labels):
    """What LVIS and Open Images add."""
    return {
        "hierarchy": pl.DataFrame({"label": labels[:1], "parent": [100]}),
        "image_labels": images.select("image", label=labels[0], present=False),
    }

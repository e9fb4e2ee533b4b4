"""The join finds exactly the pairs that measuring every pair finds."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from support.common import exactly

from boxscore.overlap import ANY_OVERLAP, overlapping_pairs


def boxes(rng, count, groups):
    (x, y), (w, h) = rng.integers(0, 120, (2, count)) * 1.0, rng.integers(1, 40, (2, count)) * 1.0
    keys = {name: rng.integers(0, groups, count, dtype=np.uint32) for name in ("image_index", "class_index")}
    return pl.DataFrame(keys | {"x1": x, "y1": y, "x2": x + w, "y2": y + h, "box_area": w * h}).with_columns(
        crowd=False
    )


def plain_iou(found, true, edge):
    """`edge` is 1 where a box includes its last row and column of pixels."""
    across, down = (min(found[b], true[b]) - max(found[a], true[a]) + edge for a, b in (("x1", "x2"), ("y1", "y2")))
    areas = sum((box["x2"] - box["x1"] + edge) * (box["y2"] - box["y1"] + edge) for box in (found, true))
    shared = max(across, 0) * max(down, 0)
    return shared / (areas - shared)


@pytest.mark.parametrize(("geometry", "edge"), [("continuous", 0), ("inclusive", 1)])
@pytest.mark.parametrize("at_least", [ANY_OVERLAP, 0.1, 0.5])
@pytest.mark.parametrize("groups", [1, 3], ids=["one crowded image", "sparse"])
def test_pairs_against_a_plain_loop(groups, at_least, geometry, edge):
    rng = np.random.default_rng(groups)
    references, detections = boxes(rng, 250, groups), boxes(rng, 300, groups)
    expected = {
        (detection, reference): iou
        for (detection, found), (reference, true) in product(
            enumerate(detections.to_dicts()), enumerate(references.to_dicts())
        )
        if (found["image_index"], found["class_index"]) == (true["image_index"], true["class_index"])
        and (iou := plain_iou(found, true, edge)) >= at_least
    }
    rows = overlapping_pairs(references, detections, at_least, geometry).collect().rows()
    assert len(rows) == len(expected) > 0
    assert {(detection, reference): iou for detection, reference, iou in rows} == exactly(expected)


def test_overlap_with_a_crowd_is_the_share_of_the_detection_inside_it():
    crowd = pl.DataFrame({"x1": 0.0, "y1": 0.0, "x2": 100.0, "y2": 100.0, "box_area": 1e4, "crowd": True})
    found = pl.DataFrame({"x1": 94.0, "y1": 0.0, "x2": 102.0, "y2": 10.0, "box_area": 80.0})
    sides = (side.with_columns(image_index=0, class_index=0) for side in (crowd, found))
    assert overlapping_pairs(*sides, 0.5).collect().rows() == [(0, 0, 0.75)]

import itertools

import polars as pl
import pytest
from sklearn.metrics import average_precision_score
from support import plain
from support.common import exactly
from support.scenes import draw_scene

import boxscore as bs
from boxscore.ranking import anchors


def plain_roles(boxes, references, positive, negative, best_is_positive):
    overlaps = [
        [plain.overlap(box, true) * (box["image"] == true["image"]) for true in references if not true["crowd"]]
        for box in boxes
    ]
    best = [max(column) for column in zip(*overlaps, strict=True)]
    rows = []
    for row in overlaps:
        iou = max(row, default=0)
        is_best = best_is_positive and any(0 < ours == most for ours, most in zip(row, best, strict=True))
        rows.append((iou, "positive" if iou >= positive or is_best else "negative" if iou < negative else "neutral"))
    return rows


@pytest.mark.parametrize("seed", range(30))
def test_roles_agree_with_a_plain_loop(seed, monkeypatch):
    monkeypatch.setattr(anchors, "_ANCHORS_AT_ONCE", 64)
    scene, limits, best = draw_scene(seed), [(0.7, 0.3), (0.5, 0.25), (0.5, 0.5)][seed % 3], bool(seed % 4)
    references, boxes, _ = scene.tables()
    labelled = bs.label_anchors(boxes, references, *limits, best_is_positive=best).collect()
    assert labelled.drop("iou", "role").equals(boxes)
    assert labelled.select("iou", "role").rows() == plain_roles(scene.detections, scene.references, *limits, best)


def test_one_grid_of_anchors_serves_every_image():
    scene = draw_scene(1)
    grid = [
        {"x": x, "y": y, "w": side, "h": side} for x, y, side in itertools.product([0, 16, 32], [0, 16, 32], [32, 96])
    ]
    images = sorted({true["image"] for true in scene.references})
    boxes = [{"image": image} | box for image in images for box in grid]
    labelled = bs.label_anchors(grid, scene.tables()[0]).collect()
    assert labelled.drop("iou", "role").to_dicts() == boxes
    assert labelled.select("iou", "role").rows() == plain_roles(boxes, scene.references, 0.7, 0.3, True)


def test_objectness_counts_neutral_anchors_as_negative():
    references, boxes, _ = draw_scene(1).tables()
    labelled = bs.label_anchors(boxes, references).collect()
    assert set(labelled["role"]) == {"positive", "neutral", "negative"}
    expected = average_precision_score(labelled["role"] == "positive", labelled["score"])
    assert bs.ranking.average_precision(labelled).collect().item() == exactly(expected)


def test_one_nameless_image_and_list_columns():
    boxes, true = pl.DataFrame({"box": [[0, 0, 10, 10], [0, 0, 10, 4], [50, 50, 60, 60]]}), {"box": [[0, 0, 10, 10]]}
    assert bs.label_anchors(boxes, true, box_format="xyxy").collect()["role"].to_list() == [
        "positive",
        "neutral",
        "negative",
    ]


def test_bad_input(monkeypatch):
    monkeypatch.setattr(anchors, "_ANCHORS_AT_ONCE", 4)
    references, boxes, _ = draw_scene(1).tables()
    with pytest.raises(bs.InputError, match="negative <= positive"):
        bs.label_anchors(boxes, references, 0.3, 0.7)
    with pytest.raises(bs.InputError, match="row index 9: the box has a negative width"):
        bs.label_anchors(boxes.with_columns(w=pl.when(pl.row_index() == 9).then(-1).otherwise("w")), references)
    with pytest.raises(bs.InputError, match="No image of the anchors table"):
        bs.label_anchors(boxes.with_columns(pl.col("image") + 5000), references)

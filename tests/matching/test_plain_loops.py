"""Agreement with the plain-loop evaluators, on seeded inputs."""

import numpy as np
import polars as pl
import pytest
from support import plain
from support.common import ap_by_label, exactly
from support.scenes import Scene, draw_scene


@pytest.mark.parametrize("seed", range(40))
def test_every_match(seed):
    scene = draw_scene(seed)
    evaluation = scene.evaluate()
    for limit in (0.5, 0.75, [0, 0.1, 0.25, 1][seed % 4]):
        rows = evaluation.outcomes(iou=limit).drop_nulls("detection").collect().iter_rows(named=True)
        ours = {
            row["detection"]: (row["outcome"], None if row["outcome"] == "fp" else row["reference"]) for row in rows
        }
        assert ours == plain.match(scene.references, scene.detections, limit)


@pytest.mark.parametrize("seed", range(40, 60))
def test_ap_by_class(seed):
    scene, limit = draw_scene(seed), [0.3, 0.5, 0.75, 0.8][seed % 4]
    assert ap_by_label(scene.evaluate(iou=limit)) == exactly(
        plain.standard_ap(scene.references, scene.detections, limit)
    )


@pytest.mark.parametrize("seed", range(60, 70))
def test_false_positives_have_their_best_overlap_and_reason(seed):
    scene = draw_scene(seed)
    for row in scene.evaluate().outcomes().filter(outcome="fp").collect().iter_rows(named=True):
        rivals = [true for true in scene.references if (true["image"], true["label"]) == (row["image"], row["label"])]
        found = scene.detections[row["detection"]]
        best = max((plain.overlap(found, true) for true in rivals if not true["crowd"]), default=0)
        assert row["iou"] == best
        assert row["reason"] == ("duplicate" if best >= 0.5 else "low_iou" if best else "no_overlap")
        assert not best or plain.overlap(found, scene.references[row["reference"]]) == best


@pytest.mark.parametrize("seed", range(70, 80))
def test_a_slice_of_references_ignores_the_others_and_shares_the_false_positives(seed):
    scene = draw_scene(seed)
    table = scene.evaluate(iou=0.5).average_precision(by="occluded").drop_nulls().collect()
    for value in (False, True):
        expected = plain.standard_ap(scene.references, scene.detections, 0.5, lambda r, v=value: r["occluded"] == v)
        assert dict(table.filter(occluded=value).select("label", "ap").iter_rows()) == exactly(expected)


def crowded_scene(seed):
    """One image with enough boxes of one class, and of very different sizes, to be joined through the grid."""
    rng = np.random.default_rng(seed)
    sides = rng.choice([4, 8, 8, 12, 16, 120], (150, 2), p=[0.2, 0.25, 0.2, 0.2, 0.13, 0.02])
    boxes = np.hstack([rng.integers(-30, 30, (150, 2)) * 4, sides]).astype(float)
    guesses = boxes[rng.integers(150, size=300)]
    guesses = np.hstack(
        [guesses[:, :2] + rng.choice([-4, 0, 0, 2], (300, 2)), guesses[:, 2:] * rng.choice([1, 1, 2], (300, 2))]
    )
    place = {"image": 1, "label": 1}
    flags = {"id": 0, "area": 1.0, "ignore": False, "occluded": False}
    references = [
        place | flags | dict(zip("xywh", box, strict=True)) | {"crowd": bool(rng.random() < 0.05)} for box in boxes
    ]
    detections = [place | dict(zip("xywh", box, strict=True)) | {"score": rng.integers(20) / 20} for box in guesses]
    return Scene([{"image": 1}], [1], references, detections)


@pytest.mark.parametrize("limit", [0.01, 0.25, 0.5])
@pytest.mark.parametrize("seed", range(3))
def test_crowded_images_lose_no_pair(seed, limit):
    scene = crowded_scene(seed)
    assert ap_by_label(scene.evaluate(iou=limit)) == exactly(
        plain.standard_ap(scene.references, scene.detections, limit)
    )
    voc = plain.voc_ap(scene.references, scene.detections, limit, eleven_points=False)
    assert ap_by_label(scene.evaluate(protocol="voc2012", iou=limit)) == exactly(voc)


@pytest.mark.parametrize("protocol", ["voc2007", "voc2012"])
@pytest.mark.parametrize("seed", range(80, 110))
def test_voc(seed, protocol):
    scene, limit = draw_scene(seed), [0.5, 0.5, 0.3][seed % 3]
    expected = plain.voc_ap(scene.references, scene.detections, limit, eleven_points=protocol == "voc2007")
    assert ap_by_label(scene.evaluate(protocol=protocol, iou=limit)) == exactly(expected)


@pytest.mark.parametrize("seed", range(110, 150))
def test_open_images(seed):
    scene, rng = draw_scene(seed, tied_scores=False), np.random.default_rng(seed)
    # The first class has two parents, one of which is a class with boxes, if there is another.
    parents = {scene.labels[0]: [100, *scene.labels[1:2]], 100: [101]} if seed % 2 else {}
    pairs = [(image["image"], label) for image in scene.images for label in (*scene.labels, 100)]
    verified = [(*pair, bool(rng.random() < 0.5)) for pair in pairs if rng.random() < 0.3]
    edges = [(label, parent) for label in parents for parent in parents[label]]
    evaluation = scene.evaluate(
        protocol="openimages",
        image_labels=pl.DataFrame(verified, {"image": int, "label": int, "present": bool}, orient="row"),
        hierarchy=pl.DataFrame(edges, {"label": int, "parent": int}, orient="row"),
    )
    assert ap_by_label(evaluation) == exactly(
        plain.open_images_ap(scene.references, scene.detections, verified, parents)
    )

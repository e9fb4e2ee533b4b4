"""Calibration, LRP, miss rates, worst images and suspects, against plain loops."""

import math
from collections import defaultdict
from statistics import fmean

import decision_simulations as simulations
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import plain
from support.common import exactly
from support.queries import ANALYSES
from support.scenes import AS_WRITTEN, draw_scene
from support.yard import DETECTIONS, REFERENCES, table

import boxscore as bs
from boxscore.protocols import PROTOCOLS

SEEDS = [seed for seed in range(24) if any(map(plain.is_counted, draw_scene(seed).references))]


def judged_by_class(scene):
    """For each class with references: their number, and its judged detections as (score, IoU or None)."""
    classes = {true["label"]: [0, []] for true in scene.references if plain.is_counted(true)}
    for true in filter(plain.is_counted, scene.references):
        classes[true["label"]][0] += 1
    for row, (outcome, place) in plain.match(scene.references, scene.detections, 0.5).items():
        found = scene.detections[row]
        if outcome != "ignored" and found["label"] in classes:
            iou = plain.overlap(found, scene.references[place]) if outcome == "tp" else None
            classes[found["label"]][1].append((found["score"], iou))
    return dict(sorted(classes.items()))


def prefixes(judged):
    """For each distinct score, falling: it, the IoUs of the hits so far, and the false positives."""
    for threshold in sorted({score for score, _ in judged}, reverse=True):
        accepted = [iou for score, iou in judged if score >= threshold]
        yield threshold, [iou for iou in accepted if iou is not None], accepted.count(None)


@pytest.mark.parametrize("seed", SEEDS)
def test_calibration(seed):
    def binned(judged):
        bins = defaultdict(list)
        for score, iou in judged:
            bins[next(step for step in range(5) if score <= (step + 1) / 5)].append((score, iou is not None, iou or 0))
        return [
            (step / 5, (step + 1) / 5, len(rows), *map(fmean, zip(*rows, strict=True)))
            for step, rows in sorted(bins.items())
        ]

    def gap(judged, target):
        return sum(row[2] * abs(row[3] - row[target]) for row in binned(judged)) / len(judged) if judged else None

    scene = draw_scene(seed, tied_scores=seed % 2)
    evaluation, classes = scene.evaluate(), [judged for _, judged in judged_by_class(scene).values() if judged]
    pooled = [each for judged in classes for each in judged]
    assert evaluation.calibration(bins=5).collect().rows() == [exactly(row) for row in binned(pooled)]
    laece = fmean(gap(judged, 5) for judged in classes) if classes else None
    assert evaluation.calibration_error(bins=5).collect().row(0) == exactly((gap(pooled, 4), laece))


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_a_score_on_an_edge_is_in_the_lower_bin(dtype):
    scores = [step / 10 for step in range(11)]
    detections = pl.DataFrame({"score": scores}, {"score": dtype}).with_columns(image=1, label=1, x=0, y=0, w=5, h=5)
    evaluation = bs.evaluate(detections.head(1).drop("score"), detections)
    assert evaluation.calibration().collect()["detections"].to_list() == [2] + [1] * 9
    assert evaluation.calibration(0.9).collect()["high"].to_list() == [0.9, 1]


@pytest.mark.parametrize("factor", [100, -1])
def test_calibration_refuses_what_is_no_probability(factor):
    evaluation = bs.evaluate(table(REFERENCES), table(DETECTIONS).with_columns(pl.col("score") * factor))
    with pytest.raises(bs.InputError, match="needs scores from 0 to 1"):
        evaluation.calibration()
    with pytest.raises(bs.InputError, match="bins must be a whole number"):
        evaluation.calibration_error(bins=0)


@pytest.mark.parametrize("seed", SEEDS)
def test_optimal_lrp(seed):
    scene, expected = draw_scene(seed, tied_scores=seed % 2), []
    for label, (total, judged) in judged_by_class(scene).items():
        options = []
        for threshold, hits, fp in prefixes(judged):
            if hits:
                loose, fn = math.fsum(1 - iou for iou in hits), total - len(hits)
                parts = (loose / len(hits), fp / (fp + len(hits)), fn / total)
                options.append((label, (loose / 0.5 + fp + fn) / (fp + total), *parts, threshold))
        expected.append(min(options, key=lambda row: round(row[1], 12), default=(label, 1, None, None, 1, None)))
    evaluation = scene.evaluate()
    assert evaluation.lrp(by="label").drop_nulls("lrp").collect().rows() == [exactly(row) for row in expected]
    defined = [[row[place] for row in expected if row[place] is not None] for place in range(1, 5)]
    assert evaluation.lrp().collect().row(0) == exactly(tuple(fmean(own) if own else None for own in defined))


@pytest.mark.parametrize("seed", SEEDS)
def test_miss_rates(seed):
    scene, averages = draw_scene(seed, tied_scores=seed % 2), []
    evaluation = scene.evaluate()
    for label, (total, judged) in judged_by_class(scene).items():
        curve = [(score, fp / len(scene.images), 1 - len(hits) / total) for score, hits, fp in prefixes(judged)]
        ours = {row[0]: row for row in evaluation.miss_rate().filter(label=label).drop("label").collect().rows()}
        assert [ours[row[0]] for row in curve] == [exactly(row) for row in curve]
        rates = [min([1, *(rate for _, fppi, rate in curve if fppi <= 10 ** (-step / 4))]) for step in range(9)]
        averages.append(math.exp(fmean(math.log(max(rate, 1e-10)) for rate in rates)))
    assert evaluation.log_average_miss_rate(by="label").collect()["lamr"].drop_nulls().to_list() == exactly(averages)
    assert evaluation.log_average_miss_rate().collect().item() == exactly(fmean(averages))


@pytest.mark.parametrize("seed", SEEDS[:8])
def test_worst_images(seed):
    scene = draw_scene(seed)
    rows = []
    for image in scene.images:
        tp, fp, fn = scene.only({image["image"]}).evaluate().counts(0.4).collect().row(0)[:3]
        rows.append((image["image"], fp + fn, tp, fp, fn))
    found = scene.evaluate().worst_images(0.4).collect()[:, :5].rows()
    assert found == sorted(rows, key=lambda row: (-row[1], row[2], row[0]))


def test_one_suspect_of_each_kind():
    references = pl.DataFrame({"label": ["cat", "cat", "cat", "dog", "dog"], "x": [0, 100, 101, 200, 400]})
    detections = pl.DataFrame({"label": "cat", "x": [0, 100, 200, 300, 301, 500, 600], "score": [10, 9, 9, 7, 6, 1, 0]})
    sides = (side.with_columns(image=1, y=0, w=19, h=10) for side in (references, detections))
    suspects = bs.evaluate(*sides).label_suspects().collect()
    assert suspects.select("suspicion", "label", "suggested_label", "strength", "detection", "reference").rows() == [
        ("wrong_label", "dog", "cat", exactly(0.9), 2, 3),
        ("repeated", "cat", None, exactly(0.8), None, 2),
        ("missing", "cat", "cat", exactly(0.7), 3, None),
    ]


def test_the_top_suspects_are_the_planted_mistakes():
    trials = [simulations.suspect_trial(seed)[1] for seed in range(4)]
    assert fmean(shares["top half"] for shares in trials) >= 0.95
    assert fmean(shares["all"] for shares in trials) >= 0.8


@pytest.mark.parametrize("part_size", [None, 100])
def test_the_default_suspects_are_few_and_varied(part_size):
    """One image has forty sure detections without a label. Ten others have a wrong label each, less surely."""
    row = pl.row_index()
    references = pl.select(image=pl.int_range(1, 31)).with_columns(label=0, x=0, y=0, w=9, h=9)
    seen = references.with_columns(label=(row < 10).cast(int), score=0.8)
    strays = pl.select(x=pl.int_range(40) * 20).with_columns(image=0, label=0, y=0, w=9, h=9, score=1 - row / 1000)
    evaluation = bs.evaluate(
        references, pl.concat([seen, strays], how="diagonal_relaxed"), part_size=part_size, **AS_WRITTEN
    )
    every, few = (evaluation.label_suspects(**options).collect() for options in ({"min_strength": 0.2}, {}))
    assert (len(every), set(every["image"][:40])) == (50, {0})
    assert few["suspicion"].to_list() == ["missing"] + ["wrong_label"] * 9
    assert few["image"].n_unique() == 10
    assert evaluation.label_suspects(most=20).collect()["image"].to_list() == [0, 0, 0, *range(1, 11)]
    assert evaluation.label_suspects("size", most=2).collect()["suspicion"].to_list() == ["missing", "wrong_label"]


@pytest.mark.parametrize("name", [name for name in ANALYSES if name != "label_suspects"])
@pytest.mark.parametrize("seed", SEEDS[:4])
def test_a_slice_equals_its_images_alone(name, seed):
    evaluation = draw_scene(seed).evaluate()
    sliced = ANALYSES[name](evaluation, "camera").collect()
    for (camera,), images in evaluation.images.group_by("camera"):
        alone = ANALYSES[name](evaluation.subset(images["image"]), None).collect()
        assert_frame_equal(
            sliced.filter(pl.col("camera").eq_missing(camera)).drop("camera"), alone, abs_tol=1e-12, rel_tol=0
        )


def test_a_subset_is_those_images_evaluated_alone():
    scene = draw_scene(12)
    images = [image["image"] for image in scene.images[:2]]
    assert (
        scene.evaluate(protocol="coco").subset(images).metrics == scene.only(images).evaluate(protocol="coco").metrics
    )
    with pytest.raises(bs.InputError, match="has no images 'nowhere'"):
        scene.evaluate().subset(["nowhere"])


@pytest.mark.parametrize("name", ANALYSES)
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_empty_sides_give_the_usual_columns(name, protocol):
    references, detections = table(REFERENCES), table(DETECTIONS)
    usual = ANALYSES[name](bs.evaluate(references, detections, protocol=protocol), "size").collect()
    for sides in (
        (references.clear(), detections),
        (references, detections.clear()),
        (references.clear(), detections.clear()),
    ):
        found = ANALYSES[name](bs.evaluate(*sides, protocol=protocol), "size").collect()
        assert found.schema == usual.schema
        assert not any(column.is_nan().any() for column in found if column.dtype.is_float())


@pytest.mark.parametrize("name", ANALYSES)
@pytest.mark.parametrize("column", ["*", "^a$", "slice", "group", "images"])
def test_a_column_may_have_any_name(name, column):
    references, detections, images = draw_scene(12).tables()
    for before, after in (
        ("camera", [references, images.rename({"camera": column})]),
        ("occluded", [references.rename({"occluded": column}), images]),
    ):
        expected = ANALYSES[name](bs.evaluate(references, detections, images, **AS_WRITTEN), before).collect()
        found = ANALYSES[name](bs.evaluate(after[0], detections, after[1], **AS_WRITTEN), column).collect()
        assert found.columns[0] == column
        assert found.rows() == expected.rows()

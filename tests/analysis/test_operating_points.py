"""Chosen thresholds are the best of a plain search, keep their promise on new data, and go back in anywhere."""

import math

import decision_simulations as simulations
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import binomtest
from support.common import exactly
from support.scenes import AS_WRITTEN, draw_scene

import boxscore as bs

# The target, what it admits, and what it makes the most of.
TARGETS = [
    ({}, lambda row: True, lambda row: row["f1"]),
    ({"beta": 2}, lambda row: True, lambda row: 5 * row["tp"] / (5 * row["tp"] + 4 * row["fn"] + row["fp"])),
    ({"min_precision": 0.3}, lambda row: row["precision"] >= 0.3, lambda row: row["tp"]),
    ({"min_recall": np.float64(0.5)}, lambda row: row["recall"] >= 0.5, lambda row: (row["precision"], row["tp"])),
    ({"max_fp_per_image": 2}, lambda row: row["fp"] <= 2 * row["images"], lambda row: row["tp"]),
    (
        {"min_precision": 0.2, "min_recall": 0.3},
        lambda row: row["precision"] >= 0.2 and row["recall"] >= 0.3,
        lambda row: row["f1"],
    ),
]


def in_a_row(hits, per_image=1, **images):
    """Detections by falling score, each right or wrong as given."""
    boxes = pl.DataFrame({"hit": np.array(hits, dtype=bool)}).with_row_index("place")
    boxes = boxes.with_columns(image=pl.col("place") // per_image, label=1, x=pl.col("place") * 20, y=0, w=9, h=9)
    references = boxes.filter("hit").drop("hit", "place")
    listed = boxes.select(pl.col("image").unique(maintain_order=True)).with_columns(**images)
    return bs.evaluate(references, boxes.with_columns(score=1 - pl.col("place") / 10_000), listed, **AS_WRITTEN)


def point(evaluation, **target):
    return evaluation.operating_points(**target).collect().row(0, named=True)


@pytest.mark.parametrize(("target", "admits", "goal"), TARGETS)
@pytest.mark.parametrize("seed", range(8))
def test_the_plain_rule_finds_the_best_row_of_the_sweep(seed, target, admits, goal):
    scene = draw_scene(seed, tied_scores=seed % 2)
    evaluation, by = scene.evaluate(), [[], ["label"], ["camera", "label"], ["size"]][seed // 2]
    sweep = evaluation.sweep(by=by).collect().rows(named=True)
    for chosen in evaluation.operating_points(confidence=None, by=by, **target).collect().rows(named=True):
        images = sum("camera" not in by or image["camera"] == chosen["camera"] for image in scene.images)
        own = [row | {"images": images} for row in sweep if row["tp"] and all(row[key] == chosen[key] for key in by)]
        best = max(filter(admits, own), key=goal, default=None)
        assert chosen["threshold"] == (best and best["threshold"])
        assert chosen["fp_per_image"] == exactly(chosen["fp"] / images)
        assert chosen["reason"] == (None if best else "never_reached" if chosen["fn"] else "no_references")


@pytest.mark.parametrize("by", [[], ["label"], ["camera"], ["label", "camera"], ["size"], ["occluded", "label"]])
@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_the_table_goes_back_in(by, dtype):
    references, detections, images = draw_scene(12, tied_scores=False).tables()
    evaluation = bs.evaluate(references, detections.cast({"score": dtype}), images, **AS_WRITTEN)
    points = evaluation.operating_points(0.3, confidence=None, by=by)
    counts = evaluation.counts(points, by=by).collect()
    assert_frame_equal(counts, points.select(counts.columns).collect())
    if "occluded" in by:
        with pytest.raises(bs.InputError, match="go by 'occluded', which references have and detections do not"):
            evaluation.outcomes(points)
    elif "size" not in by:
        outcomes = evaluation.outcomes(points).collect()["outcome"].to_list()
        assert [outcomes.count(name) for name in ("tp", "fp", "fn")] == list(
            counts.select("tp", "fp", "fn").sum().row(0)
        )
        assert evaluation.worst_images(points).collect()["errors"].sum() == counts["fp"].sum() + counts["fn"].sum()


def test_a_detection_takes_the_threshold_of_its_own_size():
    boxes = pl.DataFrame({"w": [10, 50, 200]}).with_columns(image=1, label=1, x=0, y=0, h="w", score=0.5)
    thresholds = pl.DataFrame({"size": ["large", "small", "medium"], "threshold": [0.6, 0.4, None]})
    outcomes = bs.evaluate(boxes.drop("score"), boxes).outcomes(thresholds).collect()
    assert outcomes["outcome"].to_list() == ["tp", "rejected", "rejected", "fn", "fn"]


def test_a_table_that_leaves_detections_without_a_threshold_is_refused():
    evaluation = draw_scene(12).evaluate()
    points = evaluation.operating_points(by="camera").collect()
    with pytest.raises(bs.InputError, match="by 'camera' has no row for"):
        evaluation.counts(points.drop_nulls("camera").tail(1))
    with pytest.raises(bs.InputError, match="go by 'lens', which this evaluation's images lack"):
        evaluation.counts(points.rename({"camera": "lens"}).head(1))
    assert_frame_equal(evaluation.counts(points.to_pandas()), evaluation.counts(points))
    assert_frame_equal(evaluation.counts(points.rename(str.upper)), evaluation.counts(points))
    with pytest.raises(bs.InputError, match="one row for each value of its keys"):
        evaluation.counts(pl.concat([points, points]))


@pytest.mark.parametrize(
    ("keys", "fit"), [([0.0, 1.0], True), (["0", "1"], True), ([0.5, 1.5], False), ([False, True], False)]
)
def test_keys_of_another_type_must_be_spelled_alike(keys, fit):
    evaluation, table = in_a_row([1, 1], camera="image"), pl.DataFrame({"camera": keys, "threshold": [0, 2]})
    if fit:
        assert evaluation.counts(table).collect()["tp"].item() == 1
    else:
        with pytest.raises(bs.InputError, match="has no row for 2 detections"):
            evaluation.counts(table)


def test_a_faultless_record_must_be_long_enough():
    """0.9 ** 30 is above the 0.04 that a search may risk, so 30 hits in a row could be luck."""
    short, long = (point(in_a_row([1] * hits), min_precision=0.9) for hits in (30, 31))
    assert (short["recall"], short["assured"], short["reason"]) == (1, False, "too_little_data")
    assert (long["recall"], long["assured"], long["reason"]) == (1, True, None)
    assert [short["precision_low"], long["precision_low"]] == pytest.approx([0.04 ** (1 / 30), 0.04 ** (1 / 31)])
    assert point(in_a_row([1] * 28), min_precision=0.9, confidence=None)["assured"] is None
    assert point(in_a_row([1] * 500), min_precision=1)["reason"] == "too_little_data"
    never = point(in_a_row([0, 1] * 50), min_precision=0.9)
    assert (never["threshold"], never["assured"], never["reason"]) == (None, False, "never_reached")


@pytest.mark.parametrize("seed", range(12))
def test_the_best_assured_threshold_is_chosen_or_else_the_highest_bound(seed):
    """With a box an image, and no more spread than independent boxes have, the bound is Clopper and Pearson's own."""
    count = [40, 120, 400][seed % 3]
    hits = np.random.default_rng(seed).random(count) < np.linspace(1, 0.7, count)
    evaluation = in_a_row(hits)
    rows = evaluation.sweep().filter(pl.col("precision") >= 0.9).collect().rows(named=True)
    for row in rows:
        row["low"] = binomtest(row["tp"], row["tp"] + row["fp"], alternative="greater").proportion_ci(0.96).low
    chosen = point(evaluation, min_precision=0.9, cluster="image")
    own = next(row for row in rows if row["threshold"] == chosen["threshold"])
    assert chosen["precision_low"] == pytest.approx(own["low"], abs=0.01)
    assert chosen["assured"] == (chosen["precision_low"] >= 0.9)
    if chosen["assured"]:
        assert all(row["low"] < 0.905 for row in rows if row["tp"] > chosen["tp"])
    else:
        assert own["low"] == pytest.approx(max(row["low"] for row in rows), abs=0.002)


def test_a_table_of_an_earlier_release_goes_back_in():
    evaluation = draw_scene(12).evaluate()
    points = evaluation.operating_points(0.3, by=["camera", "label"]).collect()
    assert_frame_equal(evaluation.counts(points[:, : points.columns.index("reason") + 1]), evaluation.counts(points))


def test_a_recall_floor_and_a_budget_are_close_to_their_exact_tests():
    def at_least(k, n, p):
        return sum(math.comb(n, each) * p**each * (1 - p) ** (n - each) for each in range(k, n + 1))

    evaluation = in_a_row([1] * 60 + [0, 1] * 140)
    needed = next(k for k in range(201) if at_least(k, 200, 0.8) <= 0.05)
    assert needed <= point(evaluation, min_recall=0.8)["tp"] <= needed + 1
    mean = 0.2 * 340
    chances = np.cumsum([math.exp(k * math.log(mean) - mean - math.lgamma(k + 1)) for k in range(100)])
    allowed = np.flatnonzero(chances <= 0.05)[-1]
    assert allowed - 1 <= point(evaluation, max_fp_per_image=0.2)["fp"] <= allowed


def test_errors_that_come_together_count_as_fewer():
    hits = ([1] * 90 + [0] * 10 + [1] * 100) * 3
    assert point(in_a_row(hits), min_precision=0.9, cluster="image")["assured"]
    assert not point(in_a_row(hits), min_precision=0.9)["assured"]  # Its errors come in runs of neighbours.
    assert not point(in_a_row(hits, per_image=10), min_precision=0.9)["assured"]
    as_video = in_a_row(hits, video=pl.col("image") // 10)
    by_video, by_image = (
        point(as_video, min_precision=0.9, cluster="video"),
        point(in_a_row(hits, 10), min_precision=0.9),
    )
    assert by_video["threshold"] == by_image["threshold"]


def test_a_faultless_record_counts_by_clusters():
    """Eight videos of identical frames, all right, could well come from a model that fails on one in five."""
    evaluation = in_a_row([1] * 400 + [0] * 100, video=pl.col("image") // 50)
    assert point(evaluation, min_precision=0.9, cluster="image")["assured"]
    assert point(evaluation, min_precision=0.9, cluster="video")["reason"] == "too_little_data"
    assert point(in_a_row([1] * 299 + [0, 1], 301), min_precision=0.9)["reason"] == "too_little_data"


@pytest.mark.parametrize("model", simulations.MODELS)
def test_floors_hold_on_new_data(model):
    sure, plain = simulations.threshold_trials(model, 1000, 400, population=100_000)
    assert plain.any_kept < 0.7
    if model == "just short everywhere":
        assert sure.broken < 0.2
    else:
        assert 0.92 <= sure.kept <= 0.99
        assert sure.assured > 0.8
    if model == "steep":
        assert sure.recall > plain.recall - 0.04


@pytest.mark.parametrize(
    "target", [{"min_precision": 90}, {"min_recall": "0.9"}, {"confidence": 95}, {"beta": 0}, {"max_fp_per_image": -1}]
)
def test_a_target_out_of_range_is_refused(watermelons, target):
    with pytest.raises(bs.InputError, match=f"{next(iter(target))} must be a number"):
        watermelons.operating_points(**target)

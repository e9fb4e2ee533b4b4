"""Heaps of boxes and hundreds of slices: inside a limit the work stays in proportion, and beyond it is refused."""

import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import plain
from support.common import python, refusal
from support.queries import ANALYSES
from support.scenes import AS_WRITTEN, draw_scene

import boxscore as bs
from boxscore.analysis import suspects
from boxscore.matching import candidates, greedy, matcher
from boxscore.metrics import running_counts
from boxscore.overlap import pairs
from boxscore.protocols import PROTOCOLS


def heap(count, x=0.0, side=50, spread=0.0, seed=0):
    corners = np.random.default_rng(seed).normal(0, spread, (2, count))
    return pl.DataFrame({"x": x + corners[0], "y": corners[1]}).with_columns(
        image=pl.lit("a"), label=pl.lit("goat"), w=side, h=side
    )


def scored(boxes):
    return boxes.with_columns(score=np.linspace(1, 0.3, len(boxes)))


def steps_of_python(call):
    """How many functions are called. Unlike time, that is the same on every machine."""
    count = 0

    def counting(*_):
        nonlocal count
        count += 1

    sys.setprofile(counting)
    try:
        call()
    finally:
        sys.setprofile(None)
    return count // 2


@pytest.mark.parametrize("shape", ["heap", "chain"])
def test_boxes_that_wait_for_each_other_take_a_few_steps_a_pair(shape):
    """A round of the matcher is a dozen calls into NumPy, which is too many to spend on each pair."""
    references = heap(200) if shape == "heap" else heap(10_000, x=np.arange(10_000) * 10.0)
    detections, pairs = scored(references.with_columns(pl.col("x") + 4)), 40_000
    assert bs.evaluate(references, detections, **AS_WRITTEN).metrics["AP50"] == 1
    assert steps_of_python(lambda: bs.evaluate(references, detections, **AS_WRITTEN)) < 4 * pairs


@pytest.mark.parametrize("seed", range(8))
def test_a_heap_is_matched_as_the_plain_loops_do(seed):
    references = heap(60, spread=6, seed=seed).with_columns(crowd=pl.row_index() == 7, ignore=pl.row_index() % 9 == 0)
    detections = scored(heap(80, spread=6, seed=seed + 100))
    expected = plain.match(references.to_dicts(), detections.to_dicts(), 0.75)
    found = bs.evaluate(references, detections, **AS_WRITTEN).outcomes(iou=0.75).head(80).collect()
    assert {row: each[0] for row, each in expected.items()} == dict(enumerate(found["outcome"]))


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("way", ["one by one", "in batches"])
def test_both_walks_and_any_batches_make_the_same_matches(way, protocol, monkeypatch):
    scenes = [draw_scene(seed) for seed in range(6)]
    expected = [scene.evaluate(protocol=protocol) for scene in scenes]
    expected = [(each.metrics, each.matches().collect()) for each in expected]
    if way == "one by one":
        monkeypatch.setattr(greedy, "_in_rounds", lambda *_, **__: None)
    else:
        monkeypatch.setattr(candidates, "_MOST_PAIRS_AT_ONCE", 7)
    for scene, (metrics, matches) in zip(scenes, expected, strict=True):
        evaluation = scene.evaluate(protocol=protocol)
        assert evaluation.metrics == metrics
        assert_frame_equal(evaluation.matches().collect(), matches)


def test_just_inside_and_just_beyond_the_limit_on_overlapping_pairs(monkeypatch):
    monkeypatch.setattr(matcher, "SPARE_PAIRS", 9200)
    assert bs.evaluate(heap(100), scored(heap(100))).metrics["AP"] == 1
    assert "More than 10,004 pairs of boxes overlap, many of them in image 'a'" in refusal(heap(101), scored(heap(100)))


def test_just_inside_and_just_beyond_the_limit_on_measured_pairs(monkeypatch):
    monkeypatch.setattr(pairs, "SPARE_TESTS", 30_000)
    specks = scored(heap(300, x=20, side=5).with_columns(y=20.0))
    assert bs.evaluate(heap(300), specks, **AS_WRITTEN).metrics["AP"] == 0
    assert "90,100 pairs of boxes would have to be measured, many of them in image 'a'" in refusal(heap(301), specks)


@pytest.mark.parametrize("spread", [0, 4])
def test_a_report_on_thousands_of_false_positives_in_one_place(spread, tmp_path):
    evaluation = bs.evaluate(heap(1), scored(pl.concat([heap(1), heap(5000, x=500, spread=spread)])))
    evaluation.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "but not labelled" in page
    assert "leaves out" not in page


def test_samples_of_rivals_find_the_suspects_that_all_at_once_do(monkeypatch):
    evaluation = bs.evaluate(heap(1), scored(pl.concat([heap(1), heap(1500, x=900, spread=150)])), **AS_WRITTEN)
    found = evaluation.label_suspects(min_strength=0).collect()
    monkeypatch.setattr(suspects, "_FEW_RIVALS", 10**6)
    assert len(found) > 5
    assert_frame_equal(found, evaluation.label_suspects(min_strength=0).collect())


@pytest.mark.parametrize("has_pictures", [False, True])
def test_a_report_leaves_out_only_what_is_too_crowded(has_pictures, tmp_path, monkeypatch):
    """The boxes overlap too little to match, and so evaluate, but enough for the analyses to need every pair."""
    monkeypatch.setattr(matcher, "SPARE_PAIRS", 1000)
    evaluation = bs.evaluate(heap(100), scored(heap(100, x=30)), **AS_WRITTEN)
    evaluation.report(tmp_path / "report.html", tmp_path if has_pictures else None)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "leaves out the error types" in page
    assert "leaves out the suspect labels" in page
    assert ("leaves out the pictures" in page) == has_pictures
    assert "What is taken for what" in page


MANY_SLICES = """
import re, sys, numpy as np, polars as pl, boxscore as bs
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) >> 10
rng, count = np.random.default_rng(0), 10_000
references = pl.DataFrame({"image": rng.integers(0, 1000, count), "x": rng.random(count) * 500}).with_columns(
    label=1, y=0, w=40, h=40, kind=rng.integers(0, 250, count)
)
detections = references[rng.integers(0, count, 10 * count)].drop("kind").with_columns(score=rng.random(10 * count))
ev = bs.evaluate(references, detections)
before = peak()
print(len(eval(sys.argv[1]).collect()), peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the peak of memory from /proc.")
@pytest.mark.parametrize(
    "query", ["ev.operating_points(0.9, by='kind')", "ev.errors(by='kind').group_by('kind').len()"]
)
def test_memory_does_not_grow_with_slices_times_detections(query):
    rows, megabytes = map(int, python(MANY_SLICES, query).stdout.split())
    assert rows == 250
    assert megabytes < 800


@pytest.mark.parametrize("part_size", [None, 100])
@pytest.mark.parametrize("name", ["operating_points", "lrp", "log_average_miss_rate"])
def test_a_few_scopes_at_a_time_give_the_same_table(name, part_size, monkeypatch):
    evaluation, by = draw_scene(12).evaluate(part_size=part_size), ["camera", "occluded", "size"]
    expected = ANALYSES[name](evaluation, by).collect()
    monkeypatch.setattr(running_counts, "_ROWS_AT_ONCE", 1)
    assert_frame_equal(ANALYSES[name](evaluation, by).collect(), expected)

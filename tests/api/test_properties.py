"""What must hold for any input."""

import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import plain
from support.common import ROOT, exactly
from support.queries import QUERIES
from support.scenes import AS_WRITTEN, draw_scene

import boxscore as bs
from boxscore.basics.sorting import sort_rows
from boxscore.protocols import PROTOCOLS


@pytest.mark.parametrize("seed", range(24))
def test_counts_add_up(seed):
    scene, threshold = draw_scene(seed), (seed % 11) / 10
    evaluation = scene.evaluate(protocol=["standard", "coco"][seed % 2])
    counts = evaluation.counts(threshold).collect().row(0, named=True)
    outcomes = evaluation.outcomes(threshold).collect()["outcome"].to_list()
    assert [outcomes.count(name) for name in ("tp", "fp", "fn")] == [counts[name] for name in ("tp", "fp", "fn")]
    accepted = sum(found["score"] >= threshold for found in scene.detections)
    assert counts["tp"] + counts["fp"] + outcomes.count("ignored") == accepted
    counted = plain.is_counted if evaluation.protocol.name == "standard" else lambda true: not true["crowd"]
    assert counts["tp"] + counts["fn"] == sum(map(counted, scene.references))


@pytest.mark.parametrize("seed", range(6))
def test_a_sweep_is_counts_at_each_threshold(seed):
    evaluation = draw_scene(seed).evaluate()
    by = ["size", "label"]
    swept = evaluation.sweep([0.3, 0.35, 0.8], by=by).collect()
    for threshold in (0.3, 0.35, 0.8):
        assert_frame_equal(
            swept.filter(threshold=threshold).drop("threshold"), evaluation.counts(threshold, by=by).collect()
        )
    every_score = evaluation.sweep().collect()
    assert_frame_equal(every_score, evaluation.sweep(every_score["threshold"]).collect(), check_exact=True)


@pytest.mark.parametrize("seed", range(16))
def test_a_slice_equals_its_subset_evaluated_alone(seed):
    scene, protocol = draw_scene(seed), list(PROTOCOLS)[seed % len(PROTOCOLS)]
    whole = scene.evaluate(protocol=protocol)
    for camera in {image["camera"] for image in scene.images}:
        part = scene.only({image["image"] for image in scene.images if image["camera"] == camera}).evaluate(
            protocol=protocol
        )
        for query in QUERIES.values():
            sliced = query(whole, "camera").filter(pl.col("camera").eq_missing(camera)).drop("camera")
            assert_frame_equal(sliced.collect(), query(part, None).collect(), check_exact=True)


@pytest.mark.parametrize("seed", range(6))
def test_slices_by_size_and_class_agree_with_the_summary(seed):
    evaluation = draw_scene(seed).evaluate(protocol="coco")
    by_size = evaluation.summary("size").collect()
    assert by_size["size"].to_list() == ["small", "medium", "large"]
    assert by_size["AP"].to_list() == [evaluation.metrics[name] for name in ("APs", "APm", "APl")]
    assert evaluation.summary("label").collect()["AP"].mean() == exactly(evaluation.metrics["AP"])


@pytest.mark.parametrize("seed", range(6))
def test_row_order_and_names_change_nothing_without_ties(seed):
    scene = draw_scene(seed, tied_scores=False)
    references, detections, _ = scene.tables()
    renamed = [pl.format("name {}", 1000 - pl.col(name)).alias(name) for name in ("image", "label")]
    shuffled = detections.sample(fraction=1, shuffle=True, seed=seed).with_columns(renamed)
    assert bs.evaluate(references.with_columns(renamed), shuffled, **AS_WRITTEN).metrics == scene.evaluate().metrics


@pytest.mark.parametrize("name", QUERIES)
def test_either_engine_gives_the_same_table(name):
    query = QUERIES[name](draw_scene(1).evaluate(), ["camera", "occluded"])
    assert_frame_equal(query.collect(engine="streaming"), query.collect(engine="in-memory"), check_exact=True)


def test_the_same_output_on_every_run_and_thread_count():
    runs = [
        subprocess.run(
            [sys.executable, "-m", "support.fingerprint"],
            cwd=ROOT / "tests",
            env=os.environ | {"POLARS_MAX_THREADS": threads},
            capture_output=True,
            check=True,
        )
        for threads in ("1", "2", "2", "7")
    ]
    assert runs[0].stdout.count(b"\n") == len(QUERIES) + 2
    assert len({run.stdout for run in runs}) == 1


def test_many_copies_of_a_scene_give_its_counts_many_times():
    """Enough pairs to be matched in several parts and threads."""
    scene, copies = draw_scene(7), 1500
    numbers = pl.DataFrame({"copy": range(copies)})
    image = pl.col("image") + 1000 * pl.col("copy")
    tables = [
        table.join(numbers, how="cross", maintain_order="right_left").with_columns(image) for table in scene.tables()
    ]
    many, one = bs.evaluate(*tables), scene.evaluate()
    assert many.matches().select(pl.len()).collect().item() > 200_000
    for limit in (0.5, 0.8):
        counts = pl.col("tp", "fp", "fn")
        expected = one.sweep(iou=limit, by="size").with_columns(counts * copies)
        assert_frame_equal(many.sweep(iou=limit, by="size").collect(), expected.collect())


@pytest.mark.parametrize("seed", range(12))
def test_the_packed_sort_is_a_stable_sort(seed):
    rng = np.random.default_rng(seed)
    groups, ties = rng.integers(0, [1, 5, 2**40][seed % 3], 3000), rng.integers(0, 4, 3000)
    # Values that a coarse key cannot tell apart, beside ones that stretch its range.
    values = rng.choice([0.5, 0.5 + 1e-16, 0.5 + 3e-16, 0.0, -0.0, 1e-300, 5e-324, 1, -(1e308 ** (seed % 2))], 3000)
    assert np.array_equal(sort_rows(groups, values, ties).rows, np.lexsort((ties, -values, groups)))

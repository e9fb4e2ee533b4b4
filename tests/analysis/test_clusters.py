"""Images that are alike count together, without being asked."""

import numpy as np
import polars as pl
import pytest
from comparison_simulations import ONLY_AP, World, coverage
from polars.testing import assert_frame_equal
from support.compared import QUICK, STREETS, one_box_each, street

import boxscore as bs

PROTOCOL = ONLY_AP.replace(iou_limits=(0.6, 0.8))


def with_frames(table, name="video"):
    parts = pl.col("image").str.split("_")
    return table.with_columns(parts.list.first().alias(name), frame=parts.list.last().cast(int)).drop("image")


def test_a_column_of_videos_is_used_and_named():
    models = {name: street(name) for name in ("old", "new")}
    unasked, asked, alone = (bs.compare(models, cluster=each, resamples=50) for each in (None, "video", "image"))
    assert_frame_equal(unasked.summary(), asked.summary())
    assert (unasked.cluster, unasked.drawn, alone.drawn) == ("video", "60 clusters by video", "300 images")
    assert "Images that share their video are resampled together" in str(unasked)
    for table in (
        lambda **given: models["new"].intervals(resamples=50, **given),
        lambda **given: models["new"].operating_points(0.9, **given),
    ):
        assert_frame_equal(table(), table(cluster="video"))
        assert not table().collect().equals(table(cluster="image").collect())


@pytest.mark.parametrize("part_size", [None, 1000])
def test_the_input_shows_videos_in_other_ways(part_size, tmp_path):
    sides = [STREETS["references"], STREETS["new"]]

    def clusters(*inputs, **options):
        return bs.evaluate(*inputs, protocol=QUICK, part_size=part_size, **options).clusters

    assert clusters(*map(with_frames, sides)) == "60 clusters by video"
    takes = [with_frames(side, "take") for side in sides]
    assert clusters(*takes, image_columns=["frame", "take"]) == "60 clusters by take"
    named = sides[0].with_columns(sequence_id=pl.col("image").str.head(3))
    assert clusters(named, sides[1]) == "60 clusters by sequence_id"
    evaluation = bs.evaluate(named, sides[1], protocol=QUICK, part_size=part_size)
    assert_frame_equal(*(evaluation.intervals(cluster=each, resamples=20) for each in (None, "sequence_id")))
    for (video,), rows in named.group_by("sequence_id"):
        rows.drop("sequence_id").write_parquet(tmp_path / f"{video}.parquet")
    assert clusters(tmp_path, sides[1]) == "60 clusters by source_file"


def test_a_few_videos_or_a_slice_for_each_still_get_intervals():
    rng = np.random.default_rng(0)
    found = np.flatnonzero(rng.random(600) < 0.7)
    assert (three := one_box_each(600, found, video=np.arange(600) // 200)).clusters == "600 images"
    assert "under 5 values of 'video'" in str(bs.compare({"a": three}, resamples=10))
    evaluation = one_box_each(600, found, video=np.arange(600) // 60)
    assert evaluation.clusters == "10 clusters by video"
    assert evaluation.intervals("video", resamples=20).collect()["low"].null_count() == 0


def test_runs_of_neighbours_make_intervals_hold_on_unnamed_videos():
    world = World(frames=10, gain=0.3, protocol=PROTOCOL, shows_videos=False)
    difference, value, given = coverage(world, 40, population=30_000, resamples=100)
    assert min(difference, value) >= 0.85  # Of 40 trials. The full simulation holds them to 0.9.
    assert given == 1
    assert coverage(world, 40, population=30_000, resamples=100, cluster="image")[0] < 0.8
    assert "Neighbouring images err alike" in str(bs.compare(world.evaluations(0), resamples=20))


def test_neighbours_go_by_names_as_people_count_and_alike_by_parts():
    evaluation = World(frames=10, protocol=PROTOCOL, shows_videos=False).evaluations(0)["new"]
    sides = [
        side.with_columns(image=pl.format("f{}", "image")) for side in (evaluation.references, evaluation.detections)
    ]
    numbered = bs.evaluate(evaluation.references, evaluation.detections, protocol=PROTOCOL)
    assert "neighbouring images" in numbered.clusters
    assert {bs.evaluate(*sides, protocol=PROTOCOL, part_size=size).clusters for size in (None, 900)} == {
        numbered.clusters
    }


def test_independent_images_stay_apart_even_if_the_night_follows_the_day():
    assert {World(protocol=PROTOCOL).evaluations(seed)["new"].clusters for seed in range(20)} == {"400 images"}
    is_night = np.arange(600) >= 300
    found = np.flatnonzero(np.random.default_rng(0).random(600) < np.where(is_night, 0.3, 0.9))
    assert one_box_each(600, found, is_night=is_night).clusters == "600 images"

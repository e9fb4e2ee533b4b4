"""Corners of the official tools' behaviour that random scenes seldom reach."""

import polars as pl
import pytest
from support.common import exactly
from support.ponds import saved
from support.yard import table

import boxscore as bs


@pytest.mark.parametrize("part_size", [None, 100])
def test_ultralytics_raises_its_cap_to_the_densest_image(part_size):
    true = table([("shelf", "tin", 10 * n, 0, 9, 9) for n in range(400)] + [("till", "tin", 0, 0, 9, 9)])
    inputs = pl.concat([true, true.head(7)]), true.with_columns(score=0.9), None, "ultralytics"
    raised = bs.evaluate(*inputs, part_size=part_size)
    assert (raised.protocol.max_detections, raised.metrics["AP"]) == (400, exactly(0.995))
    assert bs.evaluate(*inputs, max_detections=300, part_size=part_size).counts(0).collect()["tp"].item() == 301


def test_a_cap_that_the_command_is_given_stays(command, tmp_path):
    true = table([("shelf", "tin", 10 * n, 0, 9, 9) for n in range(400)])
    paths = saved(tmp_path / "true.csv", true), saved(tmp_path / "found.csv", true.with_columns(score=0.9))
    options = "--protocol", "ultralytics", "--threshold", 0, "--json"
    assert [command(*paths, *options, *cap)[1]["counts"]["tp"] for cap in ([], ["--max-detections", 300])] == [400, 300]


def test_ties_at_a_cap_per_class_go_by_row():
    found = table([(2, "goat", 0, 0, 9, 9, 0.5), (1, "goat", 50, 50, 9, 9, 0.5)])
    true = table([(1, "goat", 0, 0, 9, 9), (2, "goat", 0, 0, 9, 9)])
    fixed = bs.Protocol.named("lvis").replace(max_detections=1, cap_per="class")
    assert bs.evaluate(true, found, protocol=fixed).counts(0).collect().row(0)[:3] == (1, 0, 1)


def test_open_images_boxes_that_are_expanded_already():
    hierarchy = pl.DataFrame({"label": ["goat", "animal"], "parent": ["animal", "being"]})
    plain = table([("a", "goat", 0, 0, 9, 9), ("b", "goat", 0, 0, 9, 9), ("b", "animal", 20, 0, 9, 9)])
    copies = [plain.with_columns(label=pl.lit("being")), plain.head(2).with_columns(label=pl.lit("animal"))]
    expanded = pl.concat([plain, *copies])
    for true in (plain, expanded):
        evaluation = bs.evaluate(true, expanded.with_columns(score=0.9), protocol="openimages", hierarchy=hierarchy)
        assert evaluation.counts(0).collect().row(0)[:3] == (8, 0, 0)

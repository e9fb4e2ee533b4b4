"""A class map gives the figures of tables in which the classes were renamed, merged and dropped beforehand."""

import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.common import exactly, refusal
from support.compared import STREETS
from support.scenes import AS_WRITTEN, draw_scene, write_json

import boxscore as bs
from boxscore.cli import main

REFERENCES, DETECTIONS = STREETS["references"], STREETS["new"]


def relabelled(table, class_map):
    return table.with_columns(pl.col("label").replace(class_map)).drop_nulls("label")


def by_label(evaluation):
    return evaluation.summary("label").sort("label").collect()


@pytest.mark.parametrize("part_size", [None, 1000])
@pytest.mark.parametrize(
    "class_map",
    [
        {"truck": "lorry"},
        {"truck": "car", "cone": None},
        {"car": "vehicle", "truck": "vehicle"},
        {"car": "truck", "truck": "car"},
        {"car": "truck", "truck": None},
    ],
    ids=str,
)
def test_both_sides_are_mapped(class_map, part_size, tmp_path):
    DETECTIONS.write_parquet(path := tmp_path / "found.parquet")
    mapped = bs.evaluate(REFERENCES, path, class_map=class_map, part_size=part_size, save=tmp_path / "run")
    expected = bs.evaluate(relabelled(REFERENCES, class_map), relabelled(DETECTIONS, class_map), mapped.images)
    for evaluation in (mapped, bs.load(tmp_path / "run")):
        assert_frame_equal(by_label(evaluation), by_label(expected))
        assert evaluation.totals == expected.totals
        assert "The class map renamed" in str(evaluation)
        assert evaluation.with_detections(DETECTIONS).metrics == exactly(expected.metrics)


@pytest.mark.parametrize(
    "theirs",
    [
        {"car": "automobile", "sign": "Stop Sign"},
        {name: f"their {name}" for name in DETECTIONS["label"].unique()},
        {name: number for number, name in enumerate(DETECTIONS["label"].unique().sort(), start=7)},
    ],
    ids=["some names", "all names", "ids"],
)
def test_a_model_with_other_names_gets_its_score(theirs):
    found = DETECTIONS.with_columns(pl.Series("label", [theirs.get(name, name) for name in DETECTIONS["label"]]))
    evaluation = bs.evaluate(REFERENCES, found, class_map={new: old for old, new in theirs.items()})
    assert_frame_equal(by_label(evaluation), by_label(bs.evaluate(REFERENCES, DETECTIONS)))


def test_listed_classes_go_by_name_or_id_and_keep_what_they_agree_on(tmp_path):
    scene = next(scene for scene in map(draw_scene, range(12, 40)) if len(scene.labels) == 3)
    dataset, results = scene.as_coco()
    for category in dataset["categories"]:
        category |= {"supercategory": "animal", "legs": category["id"]}
    first, second, third = scene.labels
    class_map = {first: "pet", f"Class_{second}": "pet", third: None}
    evaluation = bs.evaluate(*write_json(tmp_path, a=dataset, b=results), class_map=class_map, **AS_WRITTEN)
    assert evaluation.classes.to_dicts() == [{"label": "pet", "id": first, "supercategory": "animal", "legs": None}]
    kept = [
        [box | {"label": first} for box in side if box["label"] != third]
        for side in (scene.references, scene.detections)
    ]
    assert evaluation.metrics == type(scene)(scene.images, [first], *kept).evaluate().metrics


NAMES = ["car", "cone", "cyclist", "person", "sign", "truck"]


@pytest.mark.parametrize("part_size", [None, 2000])
@pytest.mark.parametrize("classes", [None, NAMES], ids=["bare ids", "named ids"])
@pytest.mark.parametrize(
    "class_map",
    [{5: 0, 1: None}, {0: 0, 5: 0, 2: 1, 3: 1, 1: 2, 4: 2}, {5: 0, 0: "vehicle"}, {0: 5, 5: 0}, None],
    ids=str,
)
def test_a_replaced_side_is_read_as_the_first_was(class_map, classes, part_size, tmp_path):
    references, new, old = (
        STREETS[name].with_columns(pl.col("label").replace_strict(NAMES, range(6)))
        for name in ("references", "new", "old")
    )
    options = {"classes": classes, "class_map": class_map}
    bs.evaluate(references, new, part_size=part_size, save=tmp_path, **options)
    first, expected = bs.load(tmp_path), bs.evaluate(references, old, **options)
    if class_map is None:
        first, expected = (each.subset(labels=[2, 3]) for each in (first, expected))
    once = first.with_detections(old)
    for found in (once, once.with_references(references), first.with_detections(expected.detections)):
        assert_frame_equal(by_label(found), by_label(expected))
        assert_frame_equal(found.classes, expected.classes)


def test_a_further_map_serves_a_model_with_other_names(capsys, tmp_path):
    lorries = relabelled(DETECTIONS, {"truck": "lorry"})
    first = bs.evaluate(REFERENCES, STREETS["old"], class_map={"cone": None})
    expected = bs.evaluate(REFERENCES, DETECTIONS, class_map={"cone": None, "sign": "post"})
    assert_frame_equal(
        by_label(first.with_detections(lorries, class_map={"lorry": "truck", "sign": "post"})), by_label(expected)
    )
    for name, table in {"a": REFERENCES, "b": DETECTIONS, "c": lorries}.items():
        table.write_csv(tmp_path / f"{name}.csv")
    words = ["compare", *map(str, sorted(tmp_path.iterdir())), "--resamples", "10", "--max-drop", "0", "--class-map"]
    assert [main([*words, entry]) for entry in ("lorry=truck", "boat=ship")] == [0, 2]


def test_a_merged_class_is_absent_only_where_all_its_members_are():
    box = {"x": 0, "y": 0, "w": 9, "h": 9}
    references = pl.DataFrame({"image": 1, "label": ["cat", "dog"], **box})
    detections = pl.DataFrame({"image": [2, 3], "label": "dog", "score": 0.5, **box})
    absent = pl.DataFrame({"image": [2, 2, 3], "label": ["cat", "dog", "cat"], "present": False})
    evaluation = bs.evaluate(references, detections, [1, 2, 3], "lvis", image_labels=absent, class_map={"dog": "cat"})
    assert evaluation.outcomes().head(2).collect()["outcome"].to_list() == ["fp", "ignored"]


def test_a_slip_is_refused_and_a_class_that_is_not_here_is_noted():
    assert "Did you mean 'truck'" in refusal(REFERENCES, DETECTIONS, class_map={"truk": "car", "cone": None})
    assert "names no class" in refusal(REFERENCES, DETECTIONS, class_map={"couch": "sofa"})
    assert "two entries" in refusal(REFERENCES, DETECTIONS, class_map={"car": "a", "Car": "b"})
    for wrong in (["car"], {"car": ["truck"]}, {"car": ""}):
        assert "class_map must map" in refusal(REFERENCES, DETECTIONS, class_map=wrong)
    notes = bs.evaluate(REFERENCES, DETECTIONS, class_map={"couch": "sofa", "cone": None}).notes
    assert "The class map names classes that are not here: 'couch'." in notes


def test_the_command_takes_entries_or_a_file(command, tmp_path):
    REFERENCES.write_csv(references := tmp_path / "a.csv")
    DETECTIONS.write_csv(detections := tmp_path / "b.csv")
    (tmp_path / "map.json").write_text(json.dumps(class_map := {"truck": "car", "cone": None}))
    (tmp_path / "map.yaml").write_text("truck: car\ncone:\n")
    expected = bs.evaluate(REFERENCES, DETECTIONS, class_map=class_map).metrics
    for given in ("truck=car, cone=", tmp_path / "map.json", tmp_path / "map.yaml"):
        assert command(references, detections, "--class-map", given, "--json")[1]["summary"] == expected
    assert command(references, detections, "--class-map", "truck")[0] == 2

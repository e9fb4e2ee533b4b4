"""Each box gets the right class, or the input is refused with the cause."""

import polars as pl
import pytest
from support.common import exactly, refusal
from support.ponds import CLASS_ID, CLASSES, LABEL, as_coco, as_yolo, draw_pair, plain_ap, saved

import boxscore as bs

TRUE, FOUND, IMAGES, AP = draw_pair()
RIGHT = exactly(AP)


def ap(*inputs, **options):
    return bs.evaluate(*inputs, **options).metrics["AP"]


@pytest.mark.parametrize("part_size", [None, 20])
@pytest.mark.parametrize(
    ("id", "name"),
    [("class", "name"), ("category_id", "category_name"), ("label", "class_name"), ("class_id", "label")],
)
def test_names_beside_ids_win(id, name, part_size, tmp_path):
    def with_ids(table, ids):
        return table.with_columns(**{id: ids, name: LABEL}).drop({"label"} - {id, name})

    found = saved(tmp_path / "found.parquet", with_ids(FOUND, CLASS_ID.replace({0: 1, 1: 0}) + 1))
    as_table = saved(tmp_path / "true.parquet", with_ids(TRUE, CLASS_ID + 1))
    for truth in (saved(tmp_path / "true.json", as_coco(TRUE, IMAGES)), as_table):
        evaluation = bs.evaluate(truth, found, part_size=part_size)
        assert (evaluation.metrics["AP"], evaluation.reading.classes.by) == (RIGHT, "name")


@pytest.mark.parametrize("field", ["category_name", "label"])
def test_names_in_coco_results(field, tmp_path):
    results = as_coco(FOUND, classes=CLASSES[::-1])
    results = [record | {field: name} for record, name in zip(results, FOUND["label"], strict=True)]
    assert ap(saved(tmp_path / "true.json", as_coco(TRUE, IMAGES)), saved(tmp_path / "found.json", results)) == RIGHT


def test_a_name_for_each_object_is_no_class_name():
    found = FOUND.with_columns(label=CLASS_ID, name=pl.format("object {}", pl.row_index()))
    assert ap(TRUE.with_columns(label=CLASS_ID), found) == RIGHT


def test_ids_that_agree_where_no_name_does():
    true, found = (table.with_columns(class_id=CLASS_ID) for table in (TRUE, FOUND))
    found = found.with_columns(label=pl.format("LABEL_{}", "class_id"))
    assert "class_offset=0" in refusal(true, found)
    assert ap(true, found, class_offset=0) == RIGHT


@pytest.mark.parametrize("columns", [{}, {"class_id": CLASS_ID}])
def test_the_placeholder_class_of_roboflow(columns, tmp_path):
    truth = as_coco(TRUE, IMAGES)
    truth["categories"].insert(0, {"id": 0, "name": CLASSES[0]})
    assert ap(saved(tmp_path / "true.json", truth), FOUND.with_columns(**columns)) == RIGHT


@pytest.mark.parametrize("as_written", [["1", "2", "4", "3"], ["1", "2", "3", "4"]], ids=["names", "ids"])
def test_the_boxes_tell_digits_that_are_names_from_ids(as_written, tmp_path):
    def digits(table, names):
        return table.with_columns(LABEL.replace(CLASSES, names))

    names = ["1", "2", "4", "3"]
    truth = saved(tmp_path / "true.json", as_coco(digits(TRUE, names), IMAGES, classes=names))
    assert ap(truth, saved(tmp_path / "found.csv", digits(FOUND, as_written))) == RIGHT
    assert ap(truth, digits(FOUND, as_written)) == RIGHT
    torn = pl.concat([digits(FOUND, names), digits(FOUND, ["1", "2", "3", "4"])])
    assert "named by digits" in refusal(truth, torn)
    assert ap(truth, torn, class_offset=0) < AP
    assert ap(truth, digits(FOUND, names).rename({"label": "class_name"})) == RIGHT


def test_digits_as_names_beside_ids(tmp_path):
    names = ["3", "2", "1", "0"]
    true, found = (table.with_columns(LABEL.replace(CLASSES, names)) for table in (TRUE, FOUND))
    truth = saved(tmp_path / "true.json", as_coco(true, IMAGES, classes=names, first_class=0))
    assert (
        ap(truth, saved(tmp_path / "found.json", as_coco(found, IMAGES, classes=names[::-1], first_class=0))) == RIGHT
    )


def test_ids_in_some_rows_and_names_in_others():
    mixed = pl.when(pl.row_index() < 3).then(CLASS_ID.cast(str)).otherwise(LABEL).alias("label")
    assert "some by id" in refusal(TRUE, FOUND.with_columns(mixed))
    assert "some by id" in refusal(TRUE.with_columns(mixed), FOUND)
    assert "some by id" in refusal(TRUE, FOUND.with_columns(mixed), classes=CLASSES)


@pytest.mark.parametrize("names", [None, [f"class {number}" for number in range(80)]], ids=["unnamed", "named"])
@pytest.mark.parametrize(
    ("ids", "by"), [([0, 2, 15, 40], "id"), ([1, 3, 16, 41], "id -1"), ([1, 3, 17, 46], "COCO's id")]
)
def test_each_numbering_of_ultralytics(ids, by, names, tmp_path):
    labels = as_yolo(tmp_path / "labels", TRUE, LABEL.replace_strict(CLASSES, [0, 2, 15, 40]))
    results = [
        record | {"image_id": image.removesuffix(".jpg"), "category_id": ids[record["category_id"] - 1]}
        for record, image in zip(as_coco(FOUND), FOUND["image"], strict=True)
    ]
    evaluation = bs.evaluate(labels, saved(tmp_path / "predictions.json", results), IMAGES, classes=names)
    assert (evaluation.metrics["AP"], evaluation.reading.classes.by) == (RIGHT, by)


def test_cocos_ids_in_a_table_even_when_most_match():
    true = TRUE.with_columns(LABEL.replace_strict(CLASSES, [1, 2, 3, 12]))
    found = FOUND.with_columns(LABEL.replace_strict(CLASSES, [1, 2, 3, 13]))
    assert "coco_ids=True, class_offset=1" in refusal(true, found)
    assert ap(true, found, coco_ids=True, class_offset=1) == RIGHT


@pytest.mark.parametrize("part_size", [None, 20])
def test_class_agnostic_needs_no_classes(part_size, tmp_path):
    right = exactly(plain_ap(*(table.with_columns(label=0).to_dicts() for table in (TRUE, FOUND))))
    for true in (TRUE, TRUE.drop("label")):
        for found in (FOUND.drop("label"), FOUND.with_columns(label=CLASS_ID)):
            paths = saved(tmp_path / "true.parquet", true), saved(tmp_path / "found.parquet", found)
            assert ap(*paths, class_agnostic=True, part_size=part_size) == right


def test_synonyms_under_one_id(tmp_path):
    truth = saved(tmp_path / "true.json", as_coco(TRUE, IMAGES))
    found = FOUND.with_columns(LABEL.replace("newt", "eft"), category_id=CLASS_ID + 1)
    assert "Set class_offset=0" in refusal(truth, found)
    assert ap(truth, found, class_offset=0) == RIGHT


def test_a_coco_files_categories_name_its_ids(tmp_path):
    truth = as_coco(TRUE.with_columns(category_name=pl.lit("heron")), IMAGES)
    assert ap(saved(tmp_path / "true.json", truth), FOUND, protocol="coco") == RIGHT


def test_a_coarser_name_does_not_merge_classes():
    coarse = {"label": CLASS_ID, "category_name": pl.format("group {}", CLASS_ID // 2)}
    assert ap(TRUE.with_columns(**coarse), FOUND.with_columns(**coarse)) == RIGHT

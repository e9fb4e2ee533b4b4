"""By parts, input is read and refused as it is in memory."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.common import refusal
from support.parts import as_files, assert_same
from support.queries import BOX_TABLES
from support.scenes import AS_WRITTEN, draw_scene, write_json

import boxscore as bs


def renamed(table):
    return table.with_columns(
        image=pl.format("shot {}.jpg", "image"), label=pl.format("class {}", "label").cast(pl.Categorical)
    )


def as_shares(table):
    return table.with_columns(pl.col("x", "y", "w", "h") / 200).drop("area", strict=False)


def with_empty_images(table):
    return pl.concat([pl.DataFrame({"image": [5000, table["image"][0]]}), table], how="diagonal")


UNTIDY = {
    "text ids": lambda references, detections, _: (renamed(references), renamed(detections), {}),
    "ids spelled otherwise": lambda references, detections, _: (
        references,
        detections.cast({"image": pl.String, "label": pl.Float64}),
        {},
    ),
    "normalised": lambda references, detections, _: (as_shares(references), as_shares(detections), {}),
    "normalised, with sizes": lambda references, detections, images: (
        as_shares(references),
        as_shares(detections),
        {"images": images.with_columns(width=200, height=100)},
    ),
    "one box in pixels": lambda references, detections, _: (
        as_shares(references),
        pl.concat([as_shares(detections), detections.tail(1).with_columns(w=50.0)]),
        {"detection_units": "normalised"},
    ),
    "empty images": lambda references, detections, _: (
        with_empty_images(references),
        with_empty_images(detections),
        {},
    ),
    "a subset": lambda references, detections, images: (
        references,
        detections,
        {"images": images.head(2), "subset": True},
    ),
    "file names": lambda references, detections, images: (
        references,
        detections.with_columns(pl.col("image") + 5, file_name=pl.format("{}.jpg", "image")),
        {"images": images.with_columns(file=pl.format("{}.jpg", "image"))},
    ),
    "odd columns": lambda references, detections, _: (
        references.with_columns(row=1, **{"*": pl.lit([1, 2])}),
        detections.with_columns(box_area=pl.lit("mine"), index=pl.struct("x"), **{"^a$": pl.date(2020, 1, 1)}),
        {},
    ),
    "no detections": lambda references, detections, _: (references, detections.clear(), {}),
    "nothing": lambda references, detections, _: (references.clear(), detections.clear(), {}),
}


@pytest.mark.parametrize("name", UNTIDY)
def test_inputs_are_read_by_the_same_rules(name, tmp_path):
    *tables, options = UNTIDY[name](*draw_scene(12).tables())
    paths = [tmp_path / f"{side}.parquet" for side in ("references", "detections")]
    for table, path in zip(tables, paths, strict=True):
        table.write_parquet(path)
    options |= {"class_offset": 0, "reference_box_format": "xywh", "detection_box_format": "xywh"}
    parted, whole = (bs.evaluate(*paths, part_size=size, **options) for size in (60, None))
    assert str(parted) == str(whole)
    assert_frame_equal(parted.images, whole.images)
    assert parted.outcomes().collect().rows() == whole.outcomes().collect().rows()


def test_coco_json_beside_parquet(tmp_path):
    truth, results = draw_scene(12).as_coco()
    references, _ = write_json(tmp_path, references=truth, detections=results)
    pl.DataFrame(results).write_parquet(detections := tmp_path / "detections.parquet")
    parted, whole = (bs.evaluate(references, detections, part_size=size, **AS_WRITTEN) for size in (60, None))
    assert_same(parted, whole, BOX_TABLES)


@pytest.mark.parametrize("harm", [{"score": None}, {"w": -1}, {"image": 77}], ids=str)
def test_bad_rows_are_refused_with_their_file_and_row(harm, tmp_path):
    references, found, images = as_files(tmp_path)
    changes = (pl.when(pl.row_index() == 150).then(value).otherwise(name).alias(name) for name, value in harm.items())
    pl.read_parquet(tmp_path / "found-2.parquet").with_columns(changes).write_parquet(tmp_path / "found-2.parquet")
    parted, whole = (refusal(references, found, images, part_size=size, **AS_WRITTEN) for size in (100, None))
    assert "found-2.parquet, row index" in parted
    assert parted.partition(" The same in")[0] == whole.partition(" The same in")[0]


def test_a_misreading_is_refused_and_leaves_nothing(tmp_path):
    boxes = pl.DataFrame({"image": range(300)}).with_columns(label=1, x=100 + pl.col("image"), y=200, w=20, h=30)
    corners = boxes.with_columns(w=pl.col("x") + 20, h=230, score=0.5)
    assert "detection_box_format='xyxy'" in refusal(boxes, corners, part_size=200, save=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_misreading_is_looked_for_all_through_the_run():
    boxes = pl.DataFrame({"image": range(600)}).with_columns(label=pl.col("image") % 7, x=9, y=200, w=20, h=30)
    shifted = boxes.with_columns(pl.col("label") - (pl.col("image") > 70), score=0.5)
    assert "class_offset=1" in refusal(boxes, shifted, part_size=120)


@pytest.mark.parametrize("part_size", [None, 4])
def test_files_that_differ(part_size, tmp_path):
    boxes = pl.DataFrame({"image": range(5)}).with_columns(label=1, x=0, y=0, w=9, h=9)
    for camera, kind in (("3", pl.Float32), ("__HIVE_DEFAULT_PARTITION__", pl.Float64)):
        (tmp_path / f"camera={camera}").mkdir()
        boxes.with_columns(score=pl.lit(0.7, kind)).write_parquet(tmp_path / f"camera={camera}" / "0.parquet")
    outcomes = bs.evaluate(boxes, tmp_path, part_size=part_size).outcomes(0.7).collect()
    assert outcomes.select("outcome", "camera").rows() == [("tp", 3)] * 5 + [("fp", None)] * 5


def test_what_cannot_go_by_parts_is_refused():
    references, detections, _ = draw_scene(12).tables()
    assert "cap per class" in refusal(
        references, detections, None, bs.Protocol(max_detections=9, cap_per="class"), part_size=50
    )
    assert "part_size must be a whole number" in refusal(references, detections, part_size=0)
    assert "needs save=" in refusal(references, detections, client=object())

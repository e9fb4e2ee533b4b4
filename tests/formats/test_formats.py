"""Every format gives the same numbers, alone or paired with any other."""

import json

import pandas as pd
import polars as pl
import pytest
from PIL import Image
from support import yard
from support.common import exactly, refusal
from support.yard import DETECTIONS, REFERENCES, table, write

import boxscore as bs

RIGHT = exactly(yard.expected_ap())


def ap(references=None, detections=None, *more, **options):
    references = table(REFERENCES) if references is None else references
    detections = table(DETECTIONS) if detections is None else detections
    return bs.evaluate(references, detections, *more, **options).metrics["AP"]


@pytest.mark.parametrize("detections", yard.DETECTION_WRITERS)
@pytest.mark.parametrize("references", yard.REFERENCE_WRITERS)
def test_any_references_pair_with_any_detections(references, detections, tmp_path):
    paths = references(tmp_path / "true", REFERENCES), detections(tmp_path / "found", DETECTIONS)
    evaluation = bs.evaluate(*paths, yard.sizes())
    assert evaluation.metrics["AP"] == RIGHT
    assert evaluation.metrics == exactly(bs.evaluate(table(REFERENCES), table(DETECTIONS)).metrics)
    assert sorted(evaluation.classes["label"]) == yard.CLASSES


@pytest.mark.parametrize(
    "convert", [pl.DataFrame.lazy, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow, pl.DataFrame.to_dicts]
)
def test_tables_in_memory(convert):
    assert ap(convert(table(REFERENCES)), convert(table(DETECTIONS)), convert(yard.sizes())) == RIGHT


def test_a_pandas_index_and_categories():
    frame = table(DETECTIONS).to_pandas().astype({"label": "category"}).set_index("image")
    assert isinstance(frame["label"].dtype, pd.CategoricalDtype)
    assert ap(detections=frame) == RIGHT


X, Y, W, H = map(pl.col, "xywh")
LAYOUTS = {"xyxy": [X, Y, X + W, Y + H], "xywh": [X, Y, W, H], "cxcywh": [X + W / 2, Y + H / 2, W, H]}


def with_box(names, layout):
    parts = dict(zip(names.split(), LAYOUTS[layout], strict=True))
    return table(DETECTIONS).select(ImageID="image", Class="label", Confidence="score", **parts)


@pytest.mark.parametrize(
    ("names", "layout"),
    [
        ("x1 y1 x2 y2", "xyxy"),
        ("X_MIN Y_MIN X_MAX Y_MAX", "xyxy"),
        ("x0 y0 x1 y1", "xyxy"),
        ("left top right bottom", "xyxy"),
        ("Left Top Width Height", "xywh"),
        ("cx cy w h", "cxcywh"),
        ("x_center y_center width height", "cxcywh"),
    ],
)
def test_column_names_say_how_a_box_is_written(names, layout):
    assert ap(detections=with_box(names, layout)) == RIGHT


def test_width_and_height_beside_corners_are_the_pictures():
    assert ap(detections=with_box("xmin ymin xmax ymax", "xyxy").with_columns(width=640, height=320)) == RIGHT


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [pl.List(pl.Float64), pl.Array(pl.Float32, 4)])
def test_one_list_column_needs_its_format(layout, dtype):
    detections = table(DETECTIONS).select("image", "label", "score", bbox=pl.concat_list(LAYOUTS[layout]).cast(dtype))
    assert ap(detections=detections, box_format=layout) == RIGHT
    assert "box_format" in refusal(table(REFERENCES), detections)


def test_box_format_leaves_coco_references_alone(tmp_path):
    detections = table(DETECTIONS).select("image", "label", "score", bbox=pl.concat_list(LAYOUTS["xyxy"]))
    assert ap(yard.coco(tmp_path, REFERENCES), detections, box_format="xyxy") == RIGHT


def test_references_read_once_serve_many_evaluations(tmp_path):
    references = bs.read_references(yard.voc(tmp_path / "true", REFERENCES))
    found = yard.voc_results(tmp_path / "found", DETECTIONS)
    for name in yard.CLASSES:  # Named after the class alone, which only the references can tell.
        (found / f"comp4_det_test_{name}.txt").rename(found / f"{name}.txt")
    assert (len(references.boxes), len(references.images)) == (6, 4)
    assert ap(references, bs.read_detections(found, references)) == RIGHT


def test_text_folders_with_named_fields(tmp_path):
    true = yard.files_by_image(tmp_path / "true", REFERENCES, lambda label, x, y, w, h: (label, x, y, x + w, y + h))
    found = yard.files_by_image(tmp_path / "found", DETECTIONS, lambda label, *box: (box[4], label, "?", *box[:4]))
    with (true / "pen_1.txt").open("a") as file:
        file.write("goat 0 0 9 9 difficult\n")
    assert ap(true, found, reference_columns="label,x1,y1,x2,y2", detection_columns="score,label,_,x,y,w,h") == RIGHT


def test_a_csv_without_a_header(tmp_path):
    path = write(tmp_path / "found.csv", table(DETECTIONS).write_csv(include_header=False))
    assert ap(detections=path, detection_columns=yard.FIELDS) == RIGHT
    assert "no header row" in refusal(table(REFERENCES), path)


def test_the_challenges_prediction_strings(tmp_path):
    lines = ["ImageId,PredictionString", "pen_5,"]
    for name in yard.IMAGES:
        rows = [row for row in DETECTIONS if row[0] == name]
        cells = [
            f"{label[0]} {s} {x / 640} {y / 320} {(x + w) / 640} {(y + h) / 320}" for _, label, x, y, w, h, s in rows
        ]
        lines.append(f"{name},{' '.join(cells)}")
    references = table(REFERENCES).with_columns(pl.col("label").str.head(1))
    assert ap(references, write(tmp_path / "found.csv", "\n".join(lines)), yard.sizes()) == RIGHT


def test_without_image_sizes_the_size_metrics_are_undefined(tmp_path):
    paths = yard.yolo(tmp_path / "true", REFERENCES), yard.yolo(tmp_path / "found", DETECTIONS)
    evaluation = bs.evaluate(*paths)
    assert evaluation.metrics["AP"] == RIGHT
    assert [evaluation.metrics[name] for name in ("APs", "APm", "APl", "ARs")] == [None] * 4
    assert "size metrics are undefined" in str(evaluation)
    assert "--images" in refusal(paths[0], table(DETECTIONS))
    assert "whole pixels" in refusal(*paths, protocol="voc2012")


def pictures(folder):
    folder.mkdir(parents=True)
    for name in yard.IMAGES[1:]:
        Image.new("L", (yard.WIDTH, yard.HEIGHT)).save(folder / f"{name}.png")
    on_its_side = Image.Exif()
    on_its_side[0x0112] = 6
    Image.new("L", (yard.HEIGHT, yard.WIDTH)).save(folder / "pen_1.JPG", exif=on_its_side)
    return folder


def test_sizes_from_a_folder_of_pictures(tmp_path):
    assert ap(yard.yolo(tmp_path / "true", REFERENCES), None, pictures(tmp_path / "pictures")) == RIGHT


@pytest.mark.parametrize("names", ["[goat, hay bale]", "{'1': hay bale, 0: goat}"])
def test_data_yaml_as_classes_or_as_references(names, tmp_path):
    labels = yard.yolo(tmp_path / "labels" / "val", REFERENCES)
    (labels / "classes.txt").unlink()
    settings = write(tmp_path / "data.yaml", f"val: ../images/val\nnames: {names}\n")
    assert ap(labels, None, yard.sizes(), classes=settings) == RIGHT
    assert "--classes" in refusal(labels, table(DETECTIONS), yard.sizes())
    pictures(tmp_path / "images" / "val")
    assert ap(settings) == RIGHT


@pytest.mark.parametrize("first_class", [0, 1])
@pytest.mark.parametrize("unused_classes", [[], ["crate"]])
def test_ultralytics_predictions_of_either_numbering(first_class, unused_classes, tmp_path):
    """With an unused first class, the ids alone fit both numberings. Numeric file names lose their zeros."""
    classes = [*unused_classes, *yard.CLASSES, *unused_classes]

    def line(label, x, y, w, h):
        return classes.index(label), (x + w / 2) / 640, (y + h / 2) / 320, w / 640, h / 320

    labels = yard.files_by_image(tmp_path / "true", [(f"00{row[0][-1]}", *row[1:]) for row in REFERENCES], line)
    records = [
        {"image_id": int(image[-1]), "category_id": classes.index(label) + first_class, "bbox": box, "score": score}
        for image, label, *box, score in DETECTIONS
    ]
    sizes = yard.sizes().with_columns(pl.col("image").str.replace("pen_", "00"))
    assert ap(labels, write(tmp_path / "predictions.json", json.dumps(records)), sizes, classes=classes) == RIGHT


def test_yolo_predictions_with_track_ids(tmp_path):
    for path in yard.yolo(tmp_path, DETECTIONS).glob("pen*"):
        path.write_text(path.read_text().replace("\n", " 12\n"))
    evaluation = bs.evaluate(table(REFERENCES), tmp_path, yard.sizes())
    assert evaluation.metrics["AP"] == RIGHT
    assert evaluation.outcomes().collect()["track"][0] == 12


def test_an_empty_folder_of_predictions_scores_zero(tmp_path):
    assert ap(detections=tmp_path) == 0


def test_two_classes_with_one_name_stay_apart(tmp_path):
    paths = []
    for name, rows in (("true", REFERENCES), ("found", DETECTIONS)):
        document = yard.coco_document(rows)
        document["categories"][1]["name"] = "goat"
        paths.append(write(tmp_path / f"{name}.json", json.dumps(document)))
    evaluation = bs.evaluate(*paths)
    assert evaluation.metrics["AP"] == RIGHT
    assert evaluation.classes["label"].to_list() == ["goat (1)", "goat (2)"]
    assert "two classes are named 'goat'" in refusal(paths[0], table(DETECTIONS))


def test_open_images_hierarchy_and_labels_from_files(tmp_path):
    nested = {"LabelName": "thing", "Subcategory": [{"LabelName": "animal", "Subcategory": [{"LabelName": "goat"}]}]}
    evaluation = bs.evaluate(
        yard.open_images(tmp_path / "true", REFERENCES),
        yard.open_images(tmp_path / "found", DETECTIONS),
        protocol="openimages",
        hierarchy=write(tmp_path / "tree.json", json.dumps(nested)),
        image_labels=write(
            tmp_path / "labels.csv", "ImageID,Source,LabelName,Confidence\npen_4,verification,animal,0\n"
        ),
    )
    counts = evaluation.counts(0, by="label").select("label", "tp", "fp", "fn").collect()
    assert counts.rows() == [("animal", 0, 0, 4), ("goat", 3, 1, 1), ("hay bale", 2, 0, 0)]


def test_attributes_can_be_sliced_by(tmp_path):
    document = yard.coco_document(REFERENCES)
    document["annotations"][-1]["attributes"] = {"colour": "brown"}
    from_json = bs.evaluate(write(tmp_path / "true.json", json.dumps(document)), table(DETECTIONS[:2]))
    assert from_json.counts(0, by="colour").select("colour", "tp", "fn").collect().rows() == [
        ("brown", 0, 1),
        (None, 2, 3),
    ]
    from_xml = bs.evaluate(yard.cvat(tmp_path, REFERENCES), table(DETECTIONS))
    assert from_xml.counts(0, by="colour").select("colour", "tp", "fn").collect().rows() == [("brown", 5, 1)]


def test_parts_and_partitions_as_spark_writes_them(tmp_path):
    write(tmp_path / "lines" / "part-0.json", table(DETECTIONS).write_ndjson())
    for name in ("part-1.json", "_SUCCESS"):
        write(tmp_path / "lines" / name, "")
    assert ap(detections=tmp_path / "lines", detection_format="jsonl") == RIGHT
    table(DETECTIONS).to_pandas().to_parquet(tmp_path / "hive", partition_cols=["label"])
    assert ap(detections=tmp_path / "hive") == RIGHT


def test_a_file_name_beside_the_id_settles_which_image_is_meant(tmp_path):
    document = yard.coco_document(REFERENCES)
    for image in document["images"]:
        image["file_name"] = f"{5 - image['id']}.jpg"
    stem = 5 - pl.col("image").str.tail(1).cast(pl.Int64)
    references = write(tmp_path / "true.json", json.dumps(document))
    assert ap(references, table(DETECTIONS).with_columns(image=stem, file_name=pl.format("{}.jpg", stem))) == RIGHT
    assert ap(references, table(DETECTIONS).with_columns(file_name=stem).drop("image")) == RIGHT


def test_a_voc_files_own_name_beats_the_name_inside_it(tmp_path):
    for number, path in enumerate(sorted(yard.voc(tmp_path, REFERENCES).iterdir())):
        path.write_text(path.read_text().replace(f"{path.stem}.jpg", f"{yard.IMAGES[number - 1]}.jpg"))
    assert ap(tmp_path) == ap(tmp_path, table(DETECTIONS).with_columns(pl.col("image") + ".jpg")) == RIGHT


def test_each_side_may_have_its_own_numbering(tmp_path):
    detections = table(DETECTIONS).with_columns(pl.col("label").replace_strict(yard.CLASSES, [1, 0]))
    labels = yard.yolo(tmp_path / "true", REFERENCES)
    assert ap(labels, detections, yard.sizes(), classes=yard.CLASSES[::-1]) == RIGHT
    assert (
        ap(labels, detections.rename({"label": "class"}).with_columns(name=table(DETECTIONS)["label"]), yard.sizes())
        == RIGHT
    )


def test_class_names_that_are_digits(tmp_path):
    def as_digits(rows):
        return [(row[0], str(1 - yard.CLASSES.index(row[1])), *row[2:]) for row in rows]

    found = yard.yolo(tmp_path / "found", DETECTIONS)
    (found / "classes.txt").unlink()
    assert ap(yard.voc(tmp_path / "true", as_digits(REFERENCES)), found, classes=["1", "0"]) == RIGHT


def test_keypoints_between_the_box_and_the_score(tmp_path):
    found = yard.files_by_image(tmp_path, DETECTIONS, lambda label, *box: (label[0], *box[:4], *[0.1] * 12, box[4]))
    references = table(REFERENCES).with_columns(pl.col("label").str.head(1))
    assert ap(references, found, detection_columns="label,x,y,w,h,...,score") == RIGHT


def test_a_box_as_a_struct_and_what_a_left_join_leaves(tmp_path):
    detections = table(DETECTIONS).select("image", "label", "score", box=pl.struct("x", "y", "w", "h"))
    assert ap(detections=detections) == ap(detections=write(tmp_path / "found.json", detections.write_json())) == RIGHT
    references = pl.DataFrame({"image": ["pen_0", *yard.IMAGES]}).join(
        table(REFERENCES), on="image", how="left", maintain_order="left_right"
    )
    evaluation = bs.evaluate(references.to_pandas().assign(note=[1, "a"] * 4), detections)
    assert (evaluation.metrics["AP"], len(evaluation.images)) == (RIGHT, 5)
    assert evaluation.outcomes().collect()["reference"][0] == 1


def test_a_licence_is_passed_over_but_not_an_image_named_like_one(tmp_path):
    def renamed(rows):
        return [(row[0].replace("pen_1", "LICENSE_PLATE_1"), *row[1:]) for row in rows]

    write(tmp_path / "true" / "LICENSE.txt", "All rights reserved")
    assert (
        ap(yard.yolo(tmp_path / "true", renamed(REFERENCES)), yard.yolo(tmp_path / "found", renamed(DETECTIONS)))
        == RIGHT
    )


def test_a_name_inside_a_voc_file_does_not_win_by_finding_more(tmp_path):
    for number, path in enumerate(sorted(yard.voc(tmp_path, REFERENCES).iterdir())):
        path.write_text(path.read_text().replace(f"{path.stem}.jpg", f"{yard.IMAGES[number - 1]}.jpg"))
    (tmp_path / "pen_4.xml").rename(tmp_path / "pen_5.xml")
    assert "'pen_4' is not among the images" in refusal(tmp_path, table(DETECTIONS))

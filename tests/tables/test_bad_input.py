"""Bad input is refused with the file, the row and the cause."""

import json

import numpy as np
import polars as pl
import pytest
from support import yard
from support.common import exactly, refusal
from support.yard import DETECTIONS, REFERENCES, table, write

import boxscore as bs
from boxscore.analysis.misreadings import sample
from boxscore.matching import matcher

RIGHT = exactly(yard.expected_ap())


def spoilt(rows, **values):
    """The table with its third row changed."""
    frame = table(rows).with_columns(pl.col(pl.Int64).cast(pl.Float64))
    return frame.with_columns(
        pl.when(pl.row_index() == 2).then(pl.lit(v)).otherwise(n).alias(n) for n, v in values.items()
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"score": None}, "the score is missing or not a finite number: None"),
        ({"score": np.nan}, "the score is missing or not a finite number: nan"),
        ({"score": np.inf}, "the score is missing or not a finite number: inf"),
        ({"x": np.nan}, "the box is not four finite numbers below 1e18: [nan, 20.0, 80.0, 80.0]"),
        ({"h": None}, "the box is not four finite numbers"),
        ({"y": -np.inf}, "the box is not four finite numbers"),
        ({"w": -1.0}, "the box has a negative width or height"),
        ({"image": None}, "the image is missing"),
        ({"label": None}, "the label is missing"),
    ],
)
def test_bad_values(change, cause, tmp_path):
    detections = spoilt(DETECTIONS, **change)
    assert f"the detections table, row index 2: {cause}" in refusal(table(REFERENCES), detections)
    path = write(tmp_path / "found.csv", detections.write_csv())
    assert f"{path}, line 4: {cause}" in refusal(table(REFERENCES), path)


def test_all_broken_rules_are_reported_together():
    message = refusal(table(REFERENCES), spoilt(DETECTIONS, score=None).with_columns(w=-pl.col("w")))
    assert message.splitlines() == [
        "the detections table, row index 2: the score is missing or not a finite number: None.",
        "the detections table, row index 0: the box has a negative width or height: [40.0, 60.0, -100.0, 75.0]. "
        "The same in 5 more, next at the detections table, row index 1.",
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"bbox": [1, 2, 3]}, "record 3: bbox must be four finite numbers, not [1, 2, 3]"),
        ({"bbox": [1, 2, 3, 4, 5]}, "record 3: bbox must be four finite numbers"),
        ({"bbox": [1, 2, 3, float("nan")]}, "record 3: bbox must be four finite numbers"),
        ({"score": float("nan")}, "record 3: the score is missing"),
        ({"score": "high"}, "record 3: the score is missing or not a finite number: 'high'"),
        ({"image_id": 1.5}, "record 3: the image id is missing, fractional"),
        ({"image_id": 77}, "record 3: image 77 is not among the images of"),
    ],
)
def test_bad_json_records(change, cause, tmp_path):
    records = yard.coco_document(DETECTIONS)["annotations"]
    records[2] |= change
    path = write(tmp_path / "found.json", json.dumps(records))
    assert f"{path}, {cause}" in refusal(yard.coco(tmp_path, REFERENCES), path)


@pytest.mark.parametrize("field", ["image_id", "category_id", "bbox", "score"])
def test_a_record_without_a_field(field, tmp_path):
    records = yard.coco_document(DETECTIONS)["annotations"]
    del records[2][field]
    assert "record 3" in refusal(yard.coco(tmp_path, REFERENCES), write(tmp_path / "found.json", json.dumps(records)))


@pytest.mark.parametrize(
    "writer", [yard.coco, yard.json_lines, yard.csv, yard.parquet_parts, yard.yolo, yard.voc, yard.cvat]
)
def test_cut_off_files(writer, tmp_path):
    path = writer(tmp_path, REFERENCES)
    last = max(tmp_path.iterdir())
    last.write_bytes(last.read_bytes()[:-16])
    assert last.name in refusal(path, table(DETECTIONS), yard.sizes())


@pytest.mark.parametrize("writer", [yard.coco, yard.csv, yard.yolo])
def test_swapped_arguments(writer, tmp_path):
    message = refusal(writer(tmp_path / "found", DETECTIONS), writer(tmp_path / "true", REFERENCES))
    assert "swapped" in message


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", "", "empty or cut off"),
        ("a.json", "[{},]", "line 1, column"),
        ("a.json", "[1]", "record 1: expected an object"),
        ("a.json", '{"images": []}', "no 'annotations'"),
        ("a.json", "[]\n[]", "name it .jsonl"),
        ("a.json", '{"annotations": [], "images": [{"id": 1}', "cut off"),
        ("a.json", '{"annotations": []]}', "line 1, column 19"),
        ("a.json", '{"annotations": [], "annotations": []}', "two lists"),
        ("a.json", "3", "neither a COCO data set"),
        ("a.csv", "image,label,x,x,y,w,h,score\n", "the column 'x' appears twice"),
        ("a.csv", "image,label,x,y,w,h,score\na,b,1,2,3,4,0,5\n", "line 2: more fields"),
        ("a.csv", 'image,label,x,y,w,h,score\na,b,"1,234",2,3,4,1\n', "'1,234'"),
        ("a.csv", "image,label,x,y,score\n", "no box"),
        ("a.xlsx", "", "save the sheet as CSV"),
        ("a/pen_1.txt", "0 0.5 0.5 0.1 0.1\n", "save_conf=True"),
        ("a/pen_1.txt", "\ngoat 320 160 64 32 0.9\n", "line 2: the box lies far outside 0 to 1"),
        ("a/val/pen_1.txt", "", "sub-folders"),
    ],
)
def test_bad_files(name, text, cause, tmp_path):
    write(tmp_path / name, text)
    assert cause in refusal(table(REFERENCES), tmp_path / name.split("/")[0], yard.sizes())


def test_a_missing_file_and_an_unknown_encoding(tmp_path):
    assert "no such file or folder" in refusal(tmp_path / "absent.json", table(DETECTIONS))
    (path := tmp_path / "true.csv").write_bytes("image,label,x,y,w,h\na,chèvre,1,2,3,4\n".encode("cp1252"))
    assert "line 2: the text is not UTF-8" in refusal(path, table(DETECTIONS))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_xml_entities_are_never_expanded(encoding, tmp_path):
    text = '<!DOCTYPE a [<!ENTITY name "goat">]><annotation><object><name>&name;</name></object></annotation>'
    (tmp_path / "pen_1.xml").write_text(text, encoding=encoding)
    assert "declares XML entities" in refusal(tmp_path, table(DETECTIONS))


def test_yaml_tags_are_never_run(tmp_path):
    settings = write(
        tmp_path / "data.yaml", f"names: [no, '007']\nx: !!python/object/apply:os.mkdir ['{tmp_path}/ran']\n"
    )
    evaluation = bs.evaluate(table([("a", 0, 1, 1, 5, 5)]), table([("a", 0, 1, 1, 5, 5, 1)]), classes=settings)
    assert evaluation.classes["label"].to_list() == ["no", "007"]
    assert not (tmp_path / "ran").exists()


def test_a_subset_of_the_images(tmp_path):
    listed = pl.DataFrame({"image": ["pen_1", "pen_4"]})
    expected = bs.evaluate(table(REFERENCES[:2]), table(DETECTIONS[:3])).metrics
    for references in (table(REFERENCES), yard.coco(tmp_path, REFERENCES)):
        assert "subset=True" in refusal(references, table(DETECTIONS), listed)
        evaluation = bs.evaluate(references, table(DETECTIONS), listed, subset=True)
        assert evaluation.metrics == expected
        assert evaluation.outcomes().collect()["detection"].to_list() == [0, 1, 2]


X, Y, W, H = map(pl.col, "xywh")
MISREADINGS = [
    ({"w": X + W, "h": Y + H}, {"detection_box_format": "xyxy"}),
    ({"x": X / 640, "w": W / 640, "y": Y / 320, "h": H / 320}, {"detection_units": "normalised"}),
    ({"label": pl.col("label") - 1}, {"class_offset": 1}),
    ({"label": pl.col("label") + 1}, {"class_offset": -1}),
]


def numbered(rows):
    return table(rows).with_columns(pl.col("label").replace_strict(yard.CLASSES, [1, 2]))


@pytest.mark.parametrize(("change", "remedy"), MISREADINGS)
def test_the_classic_silent_zeros_name_their_remedy(change, remedy):
    inputs = numbered(REFERENCES), numbered(DETECTIONS).with_columns(**change), yard.sizes()
    ((option, value),) = remedy.items()
    assert f"Set {option}={value!r}" in refusal(*inputs).replace("their box format: ", "")
    assert bs.evaluate(*inputs, **remedy).metrics["AP"] == RIGHT


def test_references_can_be_misread_too():
    assert "reference_box_format='xyxy'" in refusal(table(REFERENCES).with_columns(w=X + W, h=Y + H), table(DETECTIONS))


def test_a_score_before_a_normalised_box(tmp_path):
    def line(label, x, y, w, h, score):
        return label[0], score, (x + w / 2) / 640, (y + h / 2) / 320, w / 640, h / 320

    inputs = (
        table(REFERENCES).with_columns(pl.col("label").str.head(1)),
        yard.files_by_image(tmp_path, DETECTIONS, line),
        yard.sizes(),
    )
    assert "'label,score,cx,cy,w,h'" in refusal(*inputs)
    assert (
        bs.evaluate(*inputs, detection_columns="label,score,cx,cy,w,h", detection_units="normalised").metrics["AP"]
        == RIGHT
    )


def test_positions_given_for_ids_with_gaps_even_when_most_match():
    ids = [1, 2, 3, 4, 5, 6, 8, 10, 12]
    references = table([(image, label, 20 * label, 0, 15, 15) for image in range(3) for label in ids])
    detections = references.with_columns(pl.col("label").rank("dense"), score=0.9)
    classes = {label: f"class {label}" for label in ids}
    assert "class_positions=True, class_offset=-1" in refusal(references, detections, classes=classes)
    assert (
        bs.evaluate(references, detections, classes=classes, class_positions=True, class_offset=-1).metrics["AP"] == 1
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_model_that_is_merely_bad_gets_its_low_score(seed):
    rng = np.random.default_rng(seed)

    def boxes(count):
        keys = {"image": rng.integers(0, 30, count), "label": rng.integers(0, 3, count)}
        return pl.DataFrame(keys | {part: rng.uniform(10, 300, count) for part in "xywh"})

    assert bs.evaluate(boxes(200), boxes(1000).with_columns(score=rng.random(1000))).metrics["AP"] < 0.05


def test_too_many_overlapping_pairs(monkeypatch):
    monkeypatch.setattr(matcher, "SPARE_PAIRS", 1000)
    message = refusal(table([("a", "goat", 0, 0, 5, 5)] * 100), table([("a", "goat", 0, 0, 5, 5, 1)] * 100))
    assert "More than 1,800 pairs" in message
    assert "image 'a'" in message


@pytest.mark.parametrize(
    "options",
    [
        {"protocol": "imagenet"},
        {"iou": 50},
        {"iou": []},
        {"iou": "high"},
        {"max_detections": 0},
        {"sizes": {"tiny": 4}},
        {"box_format": "yxyx"},
        {"detection_units": "inches"},
        {"images": 3},
    ],
)
def test_bad_options(options):
    with pytest.raises(bs.InputError):
        bs.evaluate(table(REFERENCES), table(DETECTIONS), **options)


def grid_of_objects(classes=3):
    return table([(image, label, 40 * label, 30 * image, 30, 25) for image in range(12) for label in range(classes)])


def test_a_shift_is_found_beneath_low_scored_guesses_of_every_class():
    references = grid_of_objects()
    guesses = references.drop("label").join(pl.DataFrame({"label": [0, 1, 2]}), how="cross").with_columns(score=0.01)
    detections = pl.concat([references.with_columns(score=0.9), guesses], how="diagonal")
    assert "class_offset=-1" in refusal(references, detections.with_columns(pl.col("label") + 1))


def test_classes_numbered_by_another_list():
    references = grid_of_objects(4)
    detections = references.with_columns(label=3 - pl.col("label"), score=0.9)
    assert "number their classes differently" in refusal(references, detections)
    assert bs.evaluate(references, detections, class_offset=0).metrics["AP"] == 0


def test_a_model_that_confuses_two_classes_or_draws_too_large_is_not_refused():
    references = grid_of_objects(2)
    assert (
        bs.evaluate(references, references.with_columns(label=1, score=0.9 - pl.col("label") / 2), iou=0.5).metrics[
            "AP"
        ]
        == 0.25
    )
    true = pl.DataFrame({"image": [0, 1, 2], "label": 1, "x1": 100, "y1": 100, "x2": 400, "y2": 400})
    assert bs.evaluate(true, true.with_columns(score=0.9, x1=30, y1=30, x2=470, y2=470)).metrics["AP"] == 0


@pytest.mark.parametrize("columns", [{"video": "image", "frame": "h"}, {"path": "image", "frame": "h"}])
def test_a_frame_number_alone_names_no_image(columns):
    references = table([*REFERENCES, ("pen_9", "goat", 0, 0, 9, 80)]).with_columns(**columns).drop("image")
    assert "name an image only together" in refusal(references, table(DETECTIONS))


def test_a_folder_of_two_formats_and_an_id_that_a_spreadsheet_rounded(tmp_path):
    yard.yolo(yard.voc(tmp_path / "true", REFERENCES), REFERENCES)
    assert "mixes the formats" in refusal(tmp_path / "true", table(DETECTIONS))
    path = write(tmp_path / "found.csv", table(DETECTIONS).write_csv().replace("pen_4", "2.018E+13"))
    assert "line 4: a spreadsheet has rounded the image id" in refusal(table(REFERENCES), path)


@pytest.mark.parametrize("each", [50, 100, 125])
def test_good_input_pays_for_no_other_reading(each, monkeypatch):
    references = pl.DataFrame({"image": range(2000)}).join(pl.DataFrame({"x": [0, 20, 40, 60]}), how="cross")
    references = references.with_columns(label=1, y=0, w=9, h=9)
    guesses = pl.DataFrame({"image": range(2000)}).join(pl.DataFrame({"x": range(0, 20 * each, 20)}), how="cross")
    detections = guesses.with_columns(label=1, y=0, w=9, h=9, score=1 / (1 + pl.col("x"))).sort("image", "x")
    monkeypatch.delattr(sample, "overlapping_pairs")
    assert bs.evaluate(references, detections).metrics["AP"] == 1

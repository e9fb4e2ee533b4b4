"""Files as people, Windows and spreadsheets save them give the clean file's result."""

import itertools
import json
import re

import polars as pl
import pytest
from support import yard
from support.common import exactly
from support.yard import DETECTIONS, REFERENCES, table, write

import boxscore as bs

RIGHT = exactly(yard.expected_ap())
SAVINGS = {
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n") + "\n \n").encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "no final line end": lambda text: text.rstrip().encode(),
}
SPREADSHEETS = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', text),
    "title": lambda text: "Detections, second run,,,,,\n,,,,,,\n" + text,
    "separator hint": lambda text: "sep=|\n" + text.replace(",", "|"),
    "capitals": lambda text: text.split("\n")[0].upper() + text[text.index("\n") :],
    "capitalised classes": lambda text: text.replace("goat", "Goat"),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "empty rows and columns": lambda text: text.replace("\n", ",,\n,,,,,,,,\n"),
    "index column": lambda text: "".join(f"{n or ''},{line}\n" for n, line in enumerate(text.splitlines())),
    "all quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "repeated header": lambda text: text.replace("pen_4", text.split("\n")[0] + "\npen_4"),
    "percentages": lambda text: re.sub(r",0\.(\d+)\n", lambda found: f",{found[1]:0<2}%\n", text),
    "file names": lambda text: re.sub(r"pen_\d", r"C:\\pictures\\\g<0>.JPG", text),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("writer", [yard.renumbered_coco, yard.json_lines, yard.csv, yard.yolo, yard.voc, yard.cvat])
def test_encodings_and_line_ends(writer, saving, tmp_path):
    path = writer(tmp_path, REFERENCES)
    for file in tmp_path.iterdir():
        file.write_bytes(SAVINGS[saving](file.read_text()))
    assert bs.evaluate(path, table(DETECTIONS), yard.sizes()).metrics["AP"] == RIGHT


@pytest.mark.parametrize("change", SPREADSHEETS)
def test_spreadsheets(change, tmp_path):
    path = write(tmp_path / "found.csv", SPREADSHEETS[change](table(DETECTIONS).write_csv()))
    evaluation = bs.evaluate(table(REFERENCES), path)
    assert evaluation.metrics["AP"] == RIGHT
    assert evaluation.counts(0.7).collect().row(0)[:3] == (3, 1, 3)


@pytest.mark.parametrize(
    ("line", "x"),
    [
        ('a,b,"1,234",0,5,5,0.5', 1234),
        ("a;b;1.234;0;5;5;0,5", 1234),
        ("a;b;1.234,5;0;5;5;0,5", 1234.5),
        ("a;b;1,234;0;5;5;1", 1.234),
        ("a;b;1.234;0;5;5;0.5", 1.234),
        ("a;b;1.234;0;5;5;95%", 1.234),
        ('a,b,1.234,0,5,5,"0,5"', 1.234),
    ],
)
def test_the_files_other_numbers_settle_a_thousands_separator(line, x, tmp_path):
    path = write(tmp_path / "found.csv", line[1].join(yard.FIELDS) + "\n" + line)
    assert bs.read_detections(path).boxes["x"].to_list() == [x]


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.replace(" ", "\t"),
        lambda t: t.replace(" ", ","),
        lambda t: t.replace(".", ","),
        lambda t: "# run 2\n" + t.replace(" ", "   "),
    ],
)
def test_separators_in_yolo_files(change, tmp_path):
    for path in yard.yolo(tmp_path, DETECTIONS).glob("pen*"):
        path.write_text(change(path.read_text()))
    write(tmp_path / "._pen_1.txt", "\0\5")
    assert bs.evaluate(table(REFERENCES), tmp_path, yard.sizes()).metrics["AP"] == RIGHT


NUMBER = pl.col("image").str.tail(1).cast(pl.Int64)
SPELLINGS = [NUMBER, NUMBER.cast(pl.UInt8), NUMBER.cast(pl.Float32), NUMBER.cast(pl.String), pl.format("{}.0", NUMBER)]


@pytest.mark.parametrize("theirs", SPELLINGS)
@pytest.mark.parametrize("ours", SPELLINGS)
def test_spellings_of_one_id_agree(ours, theirs):
    evaluation = bs.evaluate(table(REFERENCES).with_columns(image=ours), table(DETECTIONS).with_columns(image=theirs))
    assert (evaluation.metrics["AP"], len(evaluation.images)) == (RIGHT, 4)


@pytest.mark.parametrize(
    "ids",
    [["007", "07", "7", "0007"], [2**53 + n for n in range(4)], [10**40 + n for n in range(4)], [-2, 0, "x", 2**63]],
)
@pytest.mark.parametrize("writer", [yard.csv, "json"])
def test_different_ids_stay_apart(ids, writer, tmp_path):
    def save(folder, rows):
        if writer == "json":
            records = [dict(zip(yard.FIELDS, (ids[int(row[0][-1]) - 1], *row[1:]), strict=False)) for row in rows]
            return write(folder / "boxes.json", json.dumps(records))
        return writer(folder, [(str(ids[int(row[0][-1]) - 1]), *row[1:]) for row in rows])

    evaluation = bs.evaluate(save(tmp_path / "true", REFERENCES), save(tmp_path / "found", DETECTIONS))
    assert evaluation.metrics["AP"] == RIGHT
    assert set(map(str, evaluation.images["image"])) == set(map(str, ids))


def test_folders_tell_images_apart():
    box = {"label": "goat", "x": 0, "y": 0, "w": 9, "h": 9}
    references = [box | {"image": "front/1.jpg"}, box | {"image": "front/2.jpg"}]
    detections = [box | {"image": "front/1.jpg", "score": 1}, box | {"image": "rear/2.jpg", "score": 1}]
    assert bs.evaluate(references, detections).counts(0).collect().row(0)[:3] == (1, 1, 1)


def test_unused_and_absent_fields_of_any_shape(tmp_path):
    document = yard.coco_document(REFERENCES)
    shapes = [[[1, 2, 3, 4]], [], {"counts": "},{", "size": [1, 1]}, None, "text", [{"a": 1}, {"a": 2}]]
    for annotation, shape in zip(document["annotations"], shapes, strict=True):
        annotation |= {"segmentation": shape, "note": shape, "id": 0, 'odd"name': 1}
    document["annotations"][0] |= {"area": float("nan"), "iscrowd": False, "label": "mine"}
    document["annotations"][1] |= {"area": None, "iscrowd": "0", "image_id": "1", "category_id": 2.0}
    document["images"].append(document["images"][0])
    evaluation = bs.evaluate(write(tmp_path / "true.json", json.dumps(document)), table(DETECTIONS))
    assert evaluation.metrics == exactly(bs.evaluate(table(REFERENCES), table(DETECTIONS)).metrics)


@pytest.mark.parametrize("indent", [None, 1])
def test_a_long_json_list_whose_late_records_differ(indent, tmp_path):
    """Longer than a batch, with text and nested lists that look like the gap between records."""
    records = [
        {"image_id": n, "category_id": 1, "bbox": [n, 0, 1, 1], "score": 1, "parts": [{}, {}] * 4} for n in range(6000)
    ]
    records[3000]["score"] = 0.25
    records[4000]["note"] = "}, {" * 50_000
    records[5999]["image_id"] = 2**60 + 1
    boxes = bs.read_detections(write(tmp_path / "found.json", json.dumps(records, indent=indent))).boxes
    for ours, theirs in (("image", "image_id"), ("score", "score"), ("note", "note")):
        assert boxes[ours].to_list() == [record.get(theirs) for record in records]
    assert boxes["bbox.0"].to_list() == list(range(6000))


def test_a_row_without_a_box_marks_an_empty_image(tmp_path):
    path = write(tmp_path / "true.csv", table(REFERENCES).write_csv() + "pen_9,,,,,\n")
    evaluation = bs.evaluate(path, table(DETECTIONS))
    assert (evaluation.metrics["AP"], evaluation.images["image"].to_list()) == (RIGHT, [*yard.IMAGES, "pen_9"])


def test_empty_boxes_and_negative_coordinates_are_ordinary():
    references = table([("a", "goat", -20, -20, 40, 40), ("a", "goat", 5, 5, 0, 0)])
    detections = table([("a", "goat", -20, -20, 40, 40, 0.9), ("a", "goat", 5, 5, 0, 0, -3.0)])
    assert bs.evaluate(references, detections).counts(-9).collect().row(0)[:3] == (1, 1, 1)


def test_a_class_found_only_in_the_detections(tmp_path):
    detections = table([*DETECTIONS, ("pen_1", "fox", 40, 60, 100, 80, 0.99)])
    evaluation = bs.evaluate(yard.coco(tmp_path, REFERENCES), detections)
    assert evaluation.metrics["AP"] == RIGHT
    assert evaluation.counts(0, by="label").collect().row(-1) == ("fox", 0, 1, 0, 0, None, 0)
    assert evaluation.average_precision().filter(label="fox").collect()["ap"].to_list() == [None] * 10
    assert "1 ('fox')" in str(evaluation)


@pytest.mark.parametrize(
    "typed", ["Hay Bale", "hay bale.", "hay_bale", "hay-bale", "haybale", "hay\u00a0bale", "\uff48ay bale", " hay bale"]
)
def test_a_class_name_typed_another_way(typed):
    def retyped(rows):
        return table([rows[0], (rows[1][0], typed, *rows[1][2:]), *rows[2:]])

    for inputs in ((retyped(REFERENCES), table(DETECTIONS)), (table(REFERENCES), retyped(DETECTIONS))):
        evaluation = bs.evaluate(*inputs)
        assert (evaluation.metrics["AP"], evaluation.classes["label"].to_list()) == (RIGHT, yard.CLASSES)


def test_single_letters_and_listed_classes_keep_their_case():
    boxes = table([("page", label, 0, 0, 9, 9, 1) for label in ("a", "A", "Co", "CO")])
    references, some = boxes.drop("score"), boxes[[0, 2]]
    assert bs.evaluate(references, some).classes["label"].to_list() == ["A", "Co", "a"]
    assert bs.evaluate(references, boxes).classes["label"].to_list() == ["A", "CO", "Co", "a"]
    listed = bs.evaluate(references, some, classes=["a", "A", "Co", "CO"])
    assert listed.counts(0, by="label").collect()["tp"].to_list() == [1, 0, 1, 0]


def test_accents_as_macos_stores_them():
    references, detections = table([("caf\u00e9", "a", 0, 0, 9, 9)]), table([("cafe\u0301", "a", 0, 0, 9, 9, 1)])
    assert bs.evaluate(references, detections).metrics["AP"] == 1


@pytest.mark.parametrize("parts", list(itertools.permutations(["images", "annotations", "categories", "info"]))[::3])
def test_the_parts_of_a_data_set_in_any_order(parts, tmp_path):
    document = yard.coco_document(REFERENCES) | {"info": {"annotations": [{}, {}], "note": '"annotations": ['}}
    path = write(tmp_path / "true.json", json.dumps({part: document[part] for part in parts}))
    assert bs.evaluate(path, table(DETECTIONS)).metrics["AP"] == RIGHT


def test_the_names_beside_labels_in_any_letter_case(tmp_path):
    (yard.yolo(tmp_path, REFERENCES) / "classes.txt").rename(tmp_path / "Classes.TXT")
    assert bs.evaluate(tmp_path, table(DETECTIONS), yard.sizes()).metrics["AP"] == RIGHT

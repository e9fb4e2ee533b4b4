"""The files that are meant are all read, and no others."""

import bz2
import gzip
import lzma
import zlib

import polars as pl
import pytest
from PIL import Image
from support.common import exactly, refusal
from support.ponds import CLASSES, HEIGHT, IMAGE, LABEL, NUMBER, WIDTH, H, W, X, Y, as_coco, as_yolo, draw_pair, saved

import boxscore as bs
from boxscore.formats import text

TRUE, FOUND, IMAGES, AP = draw_pair()
RIGHT = exactly(AP)


def ap(*inputs, **options):
    return bs.evaluate(*inputs, **options).metrics["AP"]


def pictures(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (WIDTH, HEIGHT)).save(folder / name, "JPEG")
    return folder


def data_yaml(folder, split):
    return saved(folder / "data.yaml", f"{split}\nnames: {CLASSES}")


def test_data_yaml_skips_what_is_hidden_or_no_picture_and_follows_links(tmp_path):
    labels = as_yolo(tmp_path / "labels", TRUE)
    pictures(tmp_path / "images", [*IMAGES["image"][:6], ".ipynb_checkpoints/copy.jpg", "._copy.jpg", "copy.gif"])
    for name in (".ipynb_checkpoints/copy.txt", "copy.txt", "._copy.txt"):
        saved(labels / name, "0 0.5 0.5 0.1 0.1")
    (tmp_path / "images" / "more").symlink_to(pictures(tmp_path / "elsewhere", IMAGES["image"][6:]))
    (tmp_path / "images" / "pond_01.jpg").rename(tmp_path / "images" / "pond_01.MPO")
    as_yolo(labels / "more", TRUE)
    evaluation = bs.evaluate(data_yaml(tmp_path, "validation: images"), FOUND)
    assert (evaluation.metrics["AP"], len(evaluation.images)) == (RIGHT, 13)


@pytest.mark.parametrize("with_pictures", [True, False])
def test_several_folders_and_flattened_names(with_pictures, tmp_path):
    folder, name = pl.when(NUMBER < 7).then(pl.lit("day")).otherwise(pl.lit("night")), NUMBER % 7
    if with_pictures:
        pictures(tmp_path, IMAGES.select(pl.format("{}/images/{}.jpg", folder, name)).to_series())
    as_yolo(tmp_path, TRUE.with_columns(image=pl.format("{}/labels/{}", folder, name)))
    found = as_yolo(tmp_path / "found", FOUND.with_columns(image=pl.format("{}_images_{}", folder, name)))
    assert ap(data_yaml(tmp_path, "val: [day/images, night/images]"), found) == RIGHT


@pytest.mark.parametrize("ending", ["jpg", "png", "webp", "tif", "late.png"])
def test_pictures_stored_on_their_side(ending, tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    (tmp_path / "images").mkdir()
    for name in IMAGES["image"]:
        path = tmp_path / "images" / name.replace("jpg", ending.removeprefix("late."))
        Image.new("L", (HEIGHT, WIDTH)).save(path, exif=b"" if ending == "late.png" else exif)
        if ending == "late.png":  # The EXIF chunk may follow the pixels.
            data, chunk = path.read_bytes(), b"eXIf" + exif.tobytes()[6:]
            chunk = (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
            path.write_bytes(data[:-12] + chunk + data[-12:])
    assert ap(as_yolo(tmp_path / "labels", TRUE), FOUND, tmp_path / "images", classes=CLASSES) == RIGHT


def test_the_pattern_that_a_refusal_gives_for_sub_folders_finds_everything(tmp_path):
    nested = {"image": pl.when(NUMBER < 7).then("day/" + IMAGE).otherwise(IMAGE)}
    labels = as_yolo(tmp_path / "labels", TRUE.with_columns(**nested))
    images = pictures(tmp_path / "images", IMAGES.with_columns(**nested)["image"])
    images = refusal(TRUE, FOUND, images).rpartition(": ")[2]
    assert ap(refusal(labels, FOUND).rpartition(": ")[2], FOUND, images, classes=CLASSES) == RIGHT


@pytest.mark.parametrize(("ending", "module"), [("gz", gzip), ("gzip", gzip), ("bz2", bz2), ("xz", lzma)])
def test_a_compressed_part(ending, module, tmp_path):
    saved(tmp_path / "a.csv", FOUND[:20])
    (part := tmp_path / f"b.csv.{ending}").write_bytes(module.compress(FOUND[20:].write_csv().encode()))
    assert ap(TRUE, tmp_path) == RIGHT
    part.write_bytes(part.read_bytes()[:-9])
    assert f"{part} is cut off" in refusal(TRUE, tmp_path)
    saved(tmp_path / "b.csv", FOUND[20:])
    assert "both packed and unpacked" in refusal(TRUE, tmp_path)


def test_compressed_json_and_the_limit_on_unpacking(tmp_path, monkeypatch):
    (path := tmp_path / "true.json.gz").write_bytes(
        gzip.compress(saved(tmp_path / "a", as_coco(TRUE, IMAGES)).read_bytes())
    )
    assert ap(path, FOUND) == RIGHT
    monkeypatch.setattr(text, "MOST_UNPACKED_BYTES", 1000)
    assert "unpacks to more than 1,000 bytes" in refusal(path, FOUND)


@pytest.mark.parametrize(("name", "cause"), [("d.csv.zip", "archive"), ("d.csv.zst", "archive"), ("d.jsonl", "mixes")])
def test_no_part_is_passed_over(name, cause, tmp_path):
    for part, own in zip("abc", FOUND.iter_slices(13), strict=True):
        saved(tmp_path / f"{part}.csv", own)
    saved(tmp_path / name, "")
    assert cause in refusal(TRUE, tmp_path)


def test_windows_1252_beside_utf_8(tmp_path, command):
    true, found = (table.with_columns(LABEL.replace("heron", "héron")) for table in (TRUE, FOUND))
    (path := tmp_path / "true.csv").write_bytes(true.write_csv().encode("cp1252"))
    paths = path, saved(tmp_path / "found.csv", found)
    assert "encoding= (--encoding)" in refusal(*paths)
    assert command(*paths, "--encoding", "cp1252", "--json")[1]["summary"]["AP"] == RIGHT
    assert "Unknown encoding" in refusal(*paths, encoding="excel")


def voc_results(folder, table, first_pixel):
    corners = [part + first_pixel for part in (X, Y, X + W, Y + H)]
    lines = table.select("label", line=pl.concat_str(IMAGE.str.strip_suffix(".jpg"), "score", *corners, separator=" "))
    for (label,), own in lines.group_by("label"):
        saved(folder / f"comp4_det_test_{label}.txt", "\n".join(own["line"]))
    return folder


def test_voc_results_count_pixels_from_1(tmp_path):
    truth = saved(tmp_path / "true.json", as_coco(TRUE, IMAGES))
    from_one = voc_results(tmp_path / "darknet", FOUND, 1)
    evaluation = bs.evaluate(truth, from_one)
    assert evaluation.metrics["AP"] == RIGHT
    assert "counted from 1" in str(evaluation)
    assert ap(truth, from_one, detection_origin=0) != RIGHT
    assert ap(truth, voc_results(tmp_path / "from_0", FOUND, 0), detection_origin=0) == RIGHT


def test_boxes_at_the_edge_tell_where_pixels_are_counted_from(tmp_path):
    true, found = (pl.concat([table, table.head(1).with_columns(x=0.0, y=0.0)]) for table in (TRUE, FOUND))
    clean = exactly(ap(true, found))
    assert ap(true, voc_results(tmp_path / "from_0", found, 0)) == clean
    assert ap(true.with_columns(X + 1, Y + 1), voc_results(tmp_path / "from_1", found, 1)) == clean

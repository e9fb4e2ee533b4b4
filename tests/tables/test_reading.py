"""An evaluation says how it read its inputs, and what about them is seldom meant."""

import polars as pl
import pytest
from support.ponds import CLASSES, NUMBER, as_coco, as_yolo, draw_pair, saved

import boxscore as bs

TRUE, FOUND, IMAGES, _ = draw_pair()
LINE = (
    "Read references as coco (xywh, pixels) and detections as yolo (cxcywh, normalised); joined images by file name "
    "(11 on both sides, 1 with references only, 1 with detections only) and classes by name (4 on both sides)."
)


@pytest.fixture
def paths(tmp_path):
    saved(tmp_path / "found" / "classes.txt", "\n".join(CLASSES))
    return saved(tmp_path / "true.json", as_coco(TRUE, IMAGES)), as_yolo(tmp_path / "found", FOUND)


@pytest.mark.parametrize("part_size", [None, 20])
def test_the_reading_is_saved_with_the_run(part_size, paths, tmp_path):
    reading = bs.evaluate(*paths, part_size=part_size, save=tmp_path / "run").reading
    assert str(reading) == LINE
    assert (reading.detections.units, reading.images.both) == ("normalised", 11)
    assert bs.load(tmp_path / "run").reading == reading


def test_every_printout_has_the_line(paths, command, tmp_path):
    evaluation = bs.evaluate(*paths)
    comparison = bs.compare({"old": evaluation, "new": evaluation}, resamples=50)
    evaluation.report(tmp_path / "one.html")
    comparison.report(tmp_path / "two.html")
    printouts = [
        *(show(result) for result in (evaluation, comparison) for show in (repr, lambda each: each._repr_html_())),
        *(command(*paths, *style)[1] for style in ([], ["--markdown"])),
        *((tmp_path / name).read_text(encoding="utf-8") for name in ("one.html", "two.html")),
    ]
    assert [text.count(LINE) for text in printouts] == [1] * 8
    images = {"by": "file name", "both": 11, "references_only": 1, "detections_only": 1, "left_out": 0}
    assert command(*paths, "--json")[1]["reading"]["images"] == images


@pytest.mark.parametrize("part_size", [None, 20])
@pytest.mark.parametrize(
    ("found", "note"),
    [
        (FOUND.filter(NUMBER < 3), "10 of the 12 images with references have no detections"),
        (pl.concat([FOUND, FOUND.head(5)]), "repeat another exactly, in image, class, box and score: 5."),
        (FOUND.with_columns(pl.col("score").clip(0.5)), "No score is below 0.5."),
        (TRUE.with_columns(score=1), "36 of the 36 detections are equal to a reference."),
    ],
    ids=["few images", "repeats", "cut scores", "copies"],
)
def test_what_is_seldom_meant(found, note, part_size):
    (only,) = bs.evaluate(TRUE, found, part_size=part_size).notes
    assert note in only


def test_ordinary_input_has_no_notes():
    assert bs.evaluate(TRUE, FOUND.with_columns(pl.col("score") - 0.2)).notes == ()

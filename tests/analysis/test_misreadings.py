"""Boxes that fit under another reading are refused with that cause, and a model that is merely bad is not."""

import numpy as np
import polars as pl
import pytest
from support.common import exactly, refusal
from support.ponds import (
    CLASS_ID,
    CLASSES,
    HEIGHT,
    IMAGE,
    NUMBER,
    WIDTH,
    H,
    W,
    X,
    Y,
    as_coco,
    draw_pair,
    in_shares,
    saved,
)

import boxscore as bs

TRUE, FOUND, IMAGES, AP = draw_pair()
RIGHT = exactly(AP)
# Each picture has its own size, so no one scale fits them all.
OWN_WIDTH, OWN_HEIGHT = WIDTH + NUMBER * 90, HEIGHT + NUMBER % 4 * 250
LONGER, SHORTER = pl.max_horizontal(OWN_WIDTH, OWN_HEIGHT), pl.min_horizontal(OWN_WIDTH, OWN_HEIGHT)
FRAMES = {
    "stretched": (320 / OWN_WIDTH, 320 / OWN_HEIGHT, 0, 0),
    "thousandths": (1000 / OWN_WIDTH, 1000 / OWN_HEIGHT, 0, 0),
    "halved": (0.5, 0.5, 0, 0),
    "longer side": (512 / LONGER, 512 / LONGER, 0, 0),
    "shorter side": (1600 / SHORTER, 1600 / SHORTER, 0, 0),
    "letterboxed": (640 / LONGER, 640 / LONGER, 320 * (1 - OWN_WIDTH / LONGER), 320 * (1 - OWN_HEIGHT / LONGER)),
}


@pytest.mark.parametrize("frame", FRAMES)
def test_detections_in_a_resized_frame(frame):
    across, down, left, top = FRAMES[frame]
    found = FOUND.with_columns(x=X * across + left, w=W * across, y=Y * down + top, h=H * down)
    images = IMAGES.with_columns(width=OWN_WIDTH, height=OWN_HEIGHT)
    assert "resized" in refusal(TRUE, found, images)
    assert bs.evaluate(TRUE, found, images, detection_units="pixels", detection_box_format="xywh").metrics["AP"] < 0.2


@pytest.mark.parametrize("shares", [False, True])
@pytest.mark.parametrize(("box", "layout"), [((Y, X, H, W), "yxhw"), ((Y, X, Y + H, X + W), "yxyx")])
def test_swapped_axes(box, layout, shares):
    found = (in_shares(FOUND) if shares else FOUND).select("image", "label", "score", bbox=pl.concat_list(box))
    found = found.select(pl.exclude("bbox"), pl.col("bbox").list.to_struct(list("xywh")).struct.unnest())
    units = {"detection_units": "normalised"} if shares else {}
    assert f"detection_box_format={layout!r}" in refusal(TRUE, found, IMAGES, **units)
    assert bs.evaluate(TRUE, found, IMAGES, detection_box_format=layout, **units).metrics["AP"] == RIGHT


@pytest.mark.parametrize("part_size", [None, 20])
@pytest.mark.parametrize("objects", [1, 3])
def test_images_numbered_by_their_place_in_the_list(objects, part_size, tmp_path):
    true, found, images, _ = draw_pair(objects=objects)
    truth, ids = as_coco(true, images), [4, 7, 1, 12, 9, 2, 13, 5, 11, 3, 8, 6, 10]
    for entries, key in ((truth["images"], "id"), (truth["annotations"], "image_id")):
        for entry in entries:
            entry[key] = ids[entry[key] - 1]
    paths = saved(tmp_path / "true.json", truth), saved(tmp_path / "found.json", as_coco(found))
    assert "count from 1 in the order of the references' list" in refusal(*paths, part_size=part_size)


def test_images_numbered_in_no_known_order():
    assert "fit other images" in refusal(TRUE.with_columns(image=NUMBER), FOUND.with_columns(image=NUMBER * 5 % 13 + 1))


def test_some_images_under_names_that_no_rule_knows():
    found = FOUND.with_columns(image=pl.when(NUMBER < 3).then(IMAGE.str.replace("pond", "lake")).otherwise(IMAGE))
    assert "'lake_01.jpg' lie on the references of 'pond_01.jpg'" in refusal(TRUE, found)


def test_classes_numbered_by_a_list_that_the_advice_asks_for(tmp_path):
    truth, found = (
        saved(tmp_path / "true.json", as_coco(TRUE, IMAGES)),
        FOUND.with_columns(label=(CLASS_ID + 2) % 4 + 1),
    )
    assert "classes= (--classes)" in refusal(truth, found)
    assert bs.evaluate(truth, found, classes=["", *CLASSES[2:], *CLASSES[:2]]).metrics["AP"] == RIGHT


@pytest.mark.parametrize("reach", [0.6, 30])
def test_one_box_past_the_edge(reach):
    wide = {"w": pl.when(pl.row_index() == len(FOUND) - 1).then(reach).otherwise(W)}
    found = in_shares(FOUND).with_columns(**wide)
    clean = bs.evaluate(TRUE, found.with_columns(X * WIDTH, W * WIDTH, Y * HEIGHT, H * HEIGHT)).metrics
    for true in (TRUE, in_shares(TRUE)):
        if true is TRUE or reach > 2:
            assert "detection_units='normalised'" in refusal(true, found, IMAGES)
        else:
            assert bs.evaluate(true, found, IMAGES).metrics == exactly(clean)
        assert bs.evaluate(true, found, IMAGES, detection_units="normalised").metrics == exactly(clean)


def test_two_units_in_one_table():
    assert "in one unit" in refusal(TRUE, pl.concat([in_shares(FOUND[:9]), FOUND[9:]]))


def test_kitti_is_not_told_to_say_pixels(tmp_path):
    saved(tmp_path / "pond_01.txt", "Car 0.00 0 1.58 587.01 173.33 614.12 200.12 1.65 1.67 3.64 0.65 1.71 46.70 1.59")
    message = refusal(tmp_path, FOUND)
    assert "--reference-columns" in message
    assert "units" not in message


def test_a_box_format_that_was_set_is_not_questioned():
    found = FOUND.select("image", "label", "score", bbox=pl.concat_list(X, Y, X + W, Y + H))
    assert bs.evaluate(TRUE, found, box_format="xywh").metrics["AP"] < 0.05


def noise(rng, table, scale):
    return pl.Series(rng.normal(0, scale, len(table)))


HARMS = {
    "thinned": lambda t, rng: t.filter(rng.random(len(t)) < 0.15),
    "jittered": lambda t, rng: t.with_columns(X + W * noise(rng, t, 0.5), Y + H * noise(rng, t, 0.5)),
    "all to one side": lambda t, _: t.with_columns(X + 35, Y + 30),
    "all too large": lambda t, _: t.with_columns(X - W / 2, Y - H / 2, W * 2, H * 2),
    "shuffled images": lambda t, rng: t.with_columns(IMAGE.gather(rng.permutation(len(t)))),
    "shuffled classes": lambda t, rng: t.with_columns(pl.col("label").gather(rng.permutation(len(t)))),
    "absent classes": lambda t, _: t.filter(label=2),
}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("seed", range(6))
def test_a_model_that_is_merely_bad_is_not_refused(seed, harm):
    true, found, images, clean = draw_pair(seed, objects=1 + 2 * seed)
    true, found = (table.with_columns(label=CLASS_ID) for table in (true, found))
    found = HARMS[harm](found, np.random.default_rng(seed))
    assert bs.evaluate(true, found, images if seed % 2 else None).metrics["AP"] < clean

"""What could be read in two ways is read as the data shows, or refused with the way to settle it."""

import numpy as np
import polars as pl
import pytest
from support import yard
from support.common import exactly, refusal
from support.yard import DETECTIONS, REFERENCES, table, write

import boxscore as bs

RIGHT = exactly(yard.expected_ap())


@pytest.mark.parametrize("count", [1, 6])
@pytest.mark.parametrize("shares", [(0.1, 0.4, 0.6, 0.9), (-0.8, 0.4, 1.9, 1.5)], ids=["inside", "outside"])
@pytest.mark.parametrize(
    ("rows", "third"), [(REFERENCES, []), (REFERENCES, [2]), (DETECTIONS, []), (DETECTIONS, [0.8])]
)
def test_keypoints_are_not_read_as_polygons(rows, third, shares, count, tmp_path):
    def line(label, x, y, w, h, *score):
        points = [[(x + w * share) / 640, (y + h * share) / 320, *third] for share in shares]
        box = (x + w / 2) / 640, (y + h / 2) / 320, w / 640, h / 320
        return 0, *box, *(part for point in points for part in point), *score

    poses, read = yard.files_by_image(tmp_path, rows[:count], line), bs.read_references
    sides = [poses, table(DETECTIONS[:count]).with_columns(label=0)]
    if rows is DETECTIONS:
        sides, read = [table(REFERENCES[:count]).with_columns(label=0), poses], bs.read_detections
    assert "_format='yolo-pose'" in refusal(*sides, yard.sizes())
    assert read(tmp_path, format="yolo-pose").boxes["w"].sort().to_list() == sorted(r[4] / 640 for r in rows[:count])


@pytest.mark.parametrize("keypoints", [1, 2, 3, 5, 17])
def test_a_single_pose_never_scores_a_silent_zero(keypoints, tmp_path):
    rng = np.random.default_rng(keypoints)
    for _ in range(15):
        size = rng.uniform(0.05, 0.8, 2)
        centre = size / 2 + rng.random(2) * (1 - size)
        points = (centre + size * rng.uniform(-1.5, 1.5, (keypoints, 2))).clip(0, 1)
        write(tmp_path / "true" / "a.txt", " ".join(map(str, [0, *centre, *size, *points.ravel()])))
        write(tmp_path / "found" / "a.txt", " ".join(map(str, [0, *centre, *size, 0.9])))
        try:
            outcome = bs.evaluate(tmp_path / "true", tmp_path / "found").metrics["AP50"]
        except bs.InputError as error:
            outcome = "reference_format='yolo-pose'" in str(error)
        assert outcome == 1


def test_poses_on_both_sides_by_format_or_by_data_yaml(tmp_path):
    true, found = yard.yolo_poses(tmp_path / "labels", REFERENCES), yard.yolo_poses(tmp_path / "found", DETECTIONS)
    settings = write(tmp_path / "data.yaml", "val: images\nkpt_shape: [3, 2]\nnames: [goat, hay bale]")
    assert "yolo-pose" in refusal(true, found)
    assert bs.evaluate(true, found, reference_format="yolo-pose", detection_format="yolo-pose").metrics["AP"] == RIGHT
    assert bs.evaluate(settings, found, detection_format="yolo-pose").metrics["AP"] == RIGHT
    for path in found.glob("pen*"):
        write(path, path.read_text().replace("\n", " 1\n"))
    assert "does not end in a score" in refusal(settings, found, detection_format="yolo-pose")


def test_a_polygon_that_could_be_a_pose_is_borne_out_by_matching_or_by_the_format(tmp_path):
    write(tmp_path / "a.txt", "0 0.3 0.3 0.5 0.3 0.4 0.5")
    box = {"image": "a", "label": 0, "x1": 0.3, "y1": 0.3, "x2": 0.5, "y2": 0.5, "score": 1}
    assert bs.evaluate(tmp_path, [box]).metrics["AP"] == 1
    assert "may be keypoints" in refusal(tmp_path, [box | {"x2": 0.31}])
    assert bs.evaluate(tmp_path, [box | {"x2": 0.31}], reference_format="yolo-polygons").metrics["AP"] == 0


@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize("corners", [4, 5, 8, 20])
def test_polygons_of_one_length_are_not_taken_for_keypoints(corners, count, tmp_path):
    rng = np.random.default_rng(corners)

    def polygon():
        angles = rng.uniform(0, 7) + np.arange(corners) * 2 * np.pi / corners
        return rng.uniform(0.3, 0.7, 2) + rng.uniform(0.01, 0.3, 2) * np.c_[np.cos(angles), np.sin(angles)]

    for _ in range(40):
        polygons = [polygon() for _ in range(count)]
        write(tmp_path / "a.txt", "\n".join("0 " + " ".join(map(str, points.ravel())) for points in polygons))
        widths = [np.ptp(points[:, 0]) for points in polygons]
        assert bs.read_references(tmp_path).boxes["w"].to_list() == exactly(widths)


def with_ids(ids):
    return table([("a", id, 20 * id, 0, 9, 9, 1) for id in ids])


@pytest.mark.parametrize(
    ("names", "true", "found", "labels"),
    [
        ("ant\n\nbee\ncat\n", [0, 3], [0], {0: "ant", 2: "bee", 3: "cat"}),
        ("ant\n\nbee\ncat\n", [0, 1], [0, 3], {0: "ant", 1: "bee", 2: "cat", 3: "3"}),
        ("ant\n\nbee\ncat\n", [2], [2, 3], {0: "ant", 2: "bee", 3: "cat"}),
        ("ant\n\nbee\ncat\n", [0], [0], {0: "ant", 1: "bee", 2: "cat"}),
        ("\nant\nbee\n", [1, 2], [1], {1: "ant", 2: "bee"}),
        ("\nant\nbee\n", [0, 1], [1], {0: "ant", 1: "bee"}),
        ("ant\r\r\nbee\r\r\ncat\r\r\n", [2], [2], {0: "ant", 1: "bee", 2: "cat"}),
        ("ant\nbee\n\n\n", [1], [1], {0: "ant", 1: "bee"}),
    ],
)
def test_the_ids_in_use_settle_blank_lines_among_names(names, true, found, labels, tmp_path):
    (path := tmp_path / "classes.txt").write_bytes(names.encode())
    classes = bs.evaluate(with_ids(true).drop("score"), with_ids(found), classes=path).classes
    assert dict(classes.select("id", "label").iter_rows()) == labels
    assert not [name for name in classes.columns if name.startswith("@")]


@pytest.mark.parametrize("ids", [[0, 2], [1, 3]])
def test_blank_lines_that_nothing_settles(ids, tmp_path):
    path = write(tmp_path / "classes.txt", "ant\n\nbee\ncat\n")
    message = refusal(with_ids(ids).drop("score"), with_ids(ids), classes=path)
    assert f"{path}, line 2 is blank" in message
    assert "'bee' is class 1 or 2" in message


@pytest.mark.parametrize("rows", [REFERENCES, DETECTIONS])
def test_a_placeholder_in_the_names_beside_labels(rows, tmp_path):
    for path in yard.yolo(tmp_path, rows).glob("pen*"):
        write(path, ("\n" + path.read_text()).replace("\n1 ", "\n2 "))
    write(tmp_path / "classes.txt", "goat\n\nhay bale\n")
    sides = (tmp_path, table(DETECTIONS)) if rows is REFERENCES else (table(REFERENCES), tmp_path)
    assert bs.evaluate(*sides, yard.sizes()).metrics["AP"] == RIGHT


def on_images(true, found):
    return table([(each, "goat", 0, 0, 5, 5) for each in true]), table(
        [(each, "goat", 0, 0, 5, 5, 1) for each in found]
    )


@pytest.mark.parametrize(
    ("true", "found"),
    [
        (["a.jpg"], [1]),
        ([7], ["barn"]),
        (["frame_2.png"], [2]),
        (["img_001"], ["shot_1"]),
        (["img_1", "img_2"], ["frame_7", "frame_8"]),
        ([f"img_{number}" for number in range(50)], ["barn"]),
        (range(5), range(5, 10)),
    ],
)
def test_no_image_in_common_and_named_otherwise(true, found):
    assert "No image of the detections table" in refusal(*on_images(true, found))
    assert "No image of the detections table" in refusal(*on_images(true, found), subset=True)
    listed = [*map(str, true), *map(str, found)]
    assert bs.evaluate(*on_images(true, found), listed).metrics["AP"] == 0


@pytest.mark.parametrize(
    ("true", "found"),
    [
        ([1], [2]),
        (["a.jpg"], ["b.jpg"]),
        (["a", "b"], ["c", "d"]),
        (["img1", "img2"], ["empty"]),
        ([f"img_{number}" for number in range(50)], ["img_77"]),
    ],
)
def test_a_few_misses_and_strays_are_a_result(true, found):
    assert bs.evaluate(*on_images(true, found)).counts(0).collect().row(0)[:3] == (0, len(found), len(true))


def test_a_subset_does_not_hide_that_no_image_fits(tmp_path):
    references = yard.coco(tmp_path, REFERENCES)
    renamed = table(DETECTIONS).with_columns(pl.col("image").str.replace("pen", "frame"))
    assert "No image of" in refusal(references, renamed, subset=True)
    assert bs.evaluate(references, table(DETECTIONS[:2]), ["pen_3"], subset=True).metrics["AP"] == 0

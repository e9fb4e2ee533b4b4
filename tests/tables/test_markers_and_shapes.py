"""What is no upright box is not counted as one: markers, placeholders, angles and other shapes."""

import numpy as np
import polars as pl
import pytest
from support.common import exactly, refusal
from support.ponds import IMAGE, as_coco, draw_pair, saved

import boxscore as bs

TRUE, FOUND, IMAGES, AP = draw_pair()
CLEAN = bs.evaluate(TRUE, FOUND).metrics
VOC_BOX = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>30</xmax><ymax>40</ymax></bndbox>"


@pytest.mark.parametrize("part_size", [None, 20])
@pytest.mark.parametrize("number", [0.0, -1.0])
def test_a_row_of_zeros_marks_an_empty_image(number, part_size, tmp_path):
    marker = pl.DataFrame({"image": ["pond_14.jpg"], "label": "none"} | dict.fromkeys("xywh", number))
    true = saved(tmp_path / "true.parquet", pl.concat([marker, TRUE]))
    found = saved(tmp_path / "found.parquet", pl.concat([FOUND, marker.with_columns(label=pl.lit("newt"), score=0.0)]))
    evaluation = bs.evaluate(true, found, part_size=part_size)
    assert evaluation.metrics["AP"] == exactly(AP)
    assert evaluation.totals == {"images": 14, "classes": 4, "references": len(TRUE), "detections": len(FOUND)}
    assert evaluation.reading.images.references_only == 1


def test_in_a_coco_file_it_counts_only_as_pycocotools_counts_it(tmp_path):
    marker = TRUE.head(1).with_columns(x=0.0, y=0.0, w=0.0, h=0.0)
    truth = saved(tmp_path / "true.json", as_coco(pl.concat([TRUE, marker]), IMAGES))
    assert bs.evaluate(truth, FOUND).metrics == exactly(CLEAN)
    assert bs.evaluate(truth, FOUND, protocol="coco").totals["references"] == len(TRUE) + 1


def test_an_empty_detection_with_a_score_is_a_false_positive():
    empty = FOUND.head(1).with_columns(x=0.0, y=0.0, w=0.0, h=0.0, score=1.0)
    assert bs.evaluate(TRUE, pl.concat([empty, FOUND])).outcomes().collect()["outcome"][0] == "fp"


@pytest.mark.parametrize("area", [0, 1])
def test_placeholder_areas(area, tmp_path):
    true = TRUE.with_columns(area=area)
    truth = saved(tmp_path / "true.json", as_coco(true, IMAGES))
    assert bs.evaluate(true, FOUND).metrics == bs.evaluate(truth, FOUND).metrics == exactly(CLEAN)
    assert bs.evaluate(true, FOUND, protocol="coco").metrics["APl"] == exactly(CLEAN["APl"])
    as_pycocotools = bs.evaluate(truth, FOUND, protocol="coco")
    assert (as_pycocotools.metrics["APm"], as_pycocotools.metrics["APl"]) == (None, None)
    assert "count as small because their area is 0 or 1" in str(as_pycocotools)


@pytest.mark.parametrize("flag", ["iscrowd", "IsGroupOf", "difficult", "ignore"])
@pytest.mark.parametrize("unknown", [-1, "-1", "Unspecified", "unknown"])
def test_a_flag_that_is_not_known_is_not_set(flag, unknown):
    assert bs.evaluate(TRUE.with_columns(pl.lit(unknown).alias(flag)), FOUND).metrics == CLEAN


def test_pycocotools_would_take_minus_one_for_a_crowd(tmp_path):
    truth = saved(tmp_path / "true.json", as_coco(TRUE.with_columns(iscrowd=-1), IMAGES))
    assert "iscrowd must be 0 or 1" in refusal(truth, FOUND, protocol="coco")


@pytest.mark.parametrize("name", ["angle", "Rotation", "theta", "angle_deg", "rot_angle"])
@pytest.mark.parametrize("part_size", [None, 20])
def test_an_angle_in_a_table(name, part_size, tmp_path):
    found = saved(tmp_path / "found.parquet", FOUND.with_columns(((pl.row_index() == 30) * 0.7).alias(name)))
    assert "row index 30: the box is rotated" in refusal(TRUE, found, part_size=part_size)
    assert bs.evaluate(TRUE.with_columns(pl.lit(0).alias(name)), FOUND).metrics == CLEAN


@pytest.mark.parametrize(
    "fields",
    [
        {"attributes": {"rotation": 48.5}},
        {"obb": [50, 50, 80, 4, 0.7]},
        {"rbox": [50, 50, 80, 4, 0.7]},
        {"bbox": [50, 50, 80, 4, 0.7]},
    ],
    ids=str,
)
def test_an_angle_in_json(fields, tmp_path):
    truth = as_coco(TRUE, IMAGES)
    truth["annotations"][2] |= fields
    message = refusal(saved(tmp_path / "true.json", truth), FOUND)
    assert "annotation 3" in message
    assert "rotated" in message.lower()


@pytest.mark.parametrize(
    "inside",
    [
        "<robndbox><cx>5</cx><cy>5</cy><w>9</w><h>1</h><angle>0.7</angle></robndbox>",
        f"{VOC_BOX}<attributes><attribute><name>rotation</name><value>30.0</value></attribute></attributes>",
        f"{VOC_BOX}<angle>30</angle>",
    ],
)
def test_an_angle_in_voc(inside, tmp_path):
    saved(tmp_path / "pond_01.xml", f"<annotation><object><name>newt</name>{inside}</object></annotation>")
    assert "the box is rotated" in refusal(tmp_path, FOUND)


def test_two_thin_bars_that_cross(tmp_path):
    bars = [0.21, 0.2, 0.8, 0.79, 0.79, 0.8, 0.2, 0.21], [0.79, 0.2, 0.2, 0.79, 0.21, 0.8, 0.8, 0.21]
    true = saved(tmp_path / "true" / "a.txt", " ".join(map(str, [0, *bars[0]]))).parent
    found = saved(tmp_path / "found" / "a.txt", " ".join(map(str, [0, *bars[1], 0.9]))).parent
    assert "rotated" in refusal(true, found)
    assert (
        bs.evaluate(true, found, reference_format="yolo-polygons", detection_format="yolo-polygons").metrics["AP"] == 1
    )
    corners = {f"{axis}{n // 2 + 1}": [value] for n, (axis, value) in enumerate(zip("xyxyxyxy", bars[0], strict=True))}
    assert "rotated" in refusal(pl.DataFrame({"image": "a", "label": 0} | corners), FOUND)
    with pytest.raises(bs.InputError, match="Rotated"):
        bs.Accumulator().update(
            [{"boxes": np.ones((1, 5)), "scores": [1], "labels": [0]}], [{"boxes": [], "labels": []}]
        )


@pytest.mark.parametrize("shape", ["points", "polyline", "skeleton"])
def test_no_cvat_shape_vanishes(shape, tmp_path):
    text = f'<annotations><image name="a.jpg"><{shape} label="newt" points="1,2;3,4"/></image></annotations>'
    assert f"has a {shape} shape" in refusal(saved(tmp_path / "task.xml", text), FOUND.with_columns(IMAGE.str.head(1)))

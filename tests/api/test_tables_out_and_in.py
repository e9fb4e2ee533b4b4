"""An evaluation's boxes come out as tables and go back in, whole or changed."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import plain, yard
from support.common import exactly
from support.compared import STREETS, street
from support.parts import as_files, extras
from support.scenes import AS_WRITTEN, draw_scene, write_json

import boxscore as bs
from boxscore.analysis import suppression
from boxscore.api import variants
from boxscore.protocols import PROTOCOLS
from boxscore.storage.partitioned.run import Parts


def assert_alike(found, expected):
    assert found.metrics == exactly(expected.metrics)
    assert found.totals == expected.totals
    assert_frame_equal(found.images, expected.images)
    assert_frame_equal(found.outcomes(0.3), expected.outcomes(0.3))


@pytest.mark.parametrize("part_size", [None, 300])
@pytest.mark.parametrize("protocol", [*PROTOCOLS, bs.Protocol(class_agnostic=True)], ids=str)
def test_a_side_goes_back_in_unchanged(protocol, part_size, tmp_path):
    inputs = as_files(tmp_path)
    options = AS_WRITTEN | extras(inputs[2], draw_scene(12).labels)
    evaluation = bs.evaluate(*inputs, protocol, part_size=part_size, **options)
    for again in (
        evaluation.with_references(evaluation.references),
        evaluation.with_detections(evaluation.detections.collect()),
    ):
        assert isinstance(again._run, Parts) == bool(part_size)
        assert_alike(again, evaluation)


@pytest.mark.parametrize("seed", range(0, 36, 3))
def test_evaluate_takes_the_tables_back_to_the_last_bit(seed, tmp_path):
    """In these scenes IoUs and areas lie on their limits but for rounding, and some boxes are empty."""
    dataset, results = draw_scene(seed).as_coco()
    evaluation = bs.evaluate(*write_json(tmp_path, a=dataset, b=results), protocol="coco", **AS_WRITTEN)
    again = bs.evaluate(
        evaluation.references, evaluation.detections, evaluation.images, "coco", detection_box_format="xyxy"
    )
    assert again.metrics == evaluation.metrics
    assert_frame_equal(again.references, evaluation.references)
    assert_frame_equal(again.detections, evaluation.detections)


def test_changed_corners_change_the_areas():
    evaluation = street("new", protocol="coco")
    doubled = [
        side.with_columns(pl.col("x1", "y1", "x2", "y2") * 2) for side in (evaluation.references, evaluation.detections)
    ]
    plainly = [side.drop("box_area", "area", strict=False) for side in doubled]
    assert (
        bs.evaluate(*doubled, protocol="coco").metrics
        == bs.evaluate(*plainly, protocol="coco").metrics
        != evaluation.metrics
    )


def test_corrected_labels_and_another_model():
    evaluation = street("new")
    label = pl.when(pl.row_index() < 50).then(pl.lit("van")).otherwise("label").alias("label")
    corrected = evaluation.with_references(evaluation.references.with_columns(label).slice(10))
    assert corrected.metrics == street("new", STREETS["references"].with_columns(label).slice(10)).metrics
    assert_alike(evaluation.with_detections(STREETS["old"]), street("old"))
    both = pl.concat([evaluation.detections, street("old").detections])
    assert (
        evaluation.with_detections(both).metrics == street(pl.concat([STREETS["new"], STREETS["old"]]).lazy()).metrics
    )


def test_a_listed_class_list_grows(tmp_path):
    evaluation = bs.evaluate(yard.coco(tmp_path, yard.REFERENCES), yard.table(yard.DETECTIONS))
    renamed = evaluation.with_references(evaluation.references.with_columns(pl.col("label").replace("goat", "sheep")))
    assert renamed.classes["label"].to_list() == ["goat", "hay bale", "sheep"]


def test_an_unknown_image_is_refused_only_if_the_images_were_listed():
    stray = STREETS["new"].with_columns(image=pl.when(pl.row_index() == 0).then(pl.lit("v99_9")).otherwise("image"))
    with pytest.raises(bs.InputError, match=r"v99_9.*subset=True"):
        street("new").with_detections(stray)
    assert street("new").with_detections(stray, subset=True).totals["detections"] == len(stray) - 1
    assert street("new", images=None).with_detections(stray).metrics == street(stray.lazy(), images=None).metrics
    with pytest.raises(bs.InputError, match="no option 'sub_set'"):
        street("new").with_detections(stray, sub_set=True)


def test_a_subset_of_images_is_not_undone_on_one_side():
    some = (evaluation := street("new", images=None)).subset(evaluation.images.head(50))
    with pytest.raises(bs.InputError, match="subset=True"):
        some.with_detections(STREETS["new"])
    assert some.with_detections(STREETS["new"], subset=True).metrics == some.metrics


@pytest.mark.parametrize(("name", "options"), [("site", {}), ("take", {"image_columns": ["take", "frame"]})])
def test_images_that_several_columns_name(name, options):
    parts = pl.col("image").str.split("_")
    references, detections = (
        STREETS[side].with_columns(parts.list.first().alias(name), frame=parts.list.last().cast(int)).drop("image")
        for side in ("references", "new")
    )
    evaluation = bs.evaluate(references, detections, **options)
    for again in (evaluation.with_detections(detections), evaluation.with_detections(evaluation.detections)):
        assert (again.metrics, again.clusters) == (evaluation.metrics, f"60 clusters by {name}")
    assert len(bs.nms(detections, **options).collect()) == len(bs.nms(STREETS["new"]).collect())


def test_difficult_objects_can_be_made_to_count():
    evaluation = street("new", STREETS["references"].with_columns(difficult="occluded"))
    counted = evaluation.with_references(evaluation.references.with_columns(ignore=False))
    assert counted.metrics == street("new").metrics != evaluation.metrics


def test_a_side_is_read_with_the_options_that_its_refusal_names(tmp_path):
    folder = yard.files_by_image(tmp_path, yard.DETECTIONS, lambda *fields: (fields[0].replace(" ", "_"), *fields[1:]))
    evaluation, fields = bs.evaluate(yard.table(yard.REFERENCES), yard.table(yard.DETECTIONS)), "label,x,y,w,h,score"
    assert evaluation.with_detections(folder, detection_columns=fields).metrics == exactly(evaluation.metrics)
    assert len(bs.nms(folder, 1, detection_columns=fields).collect()) == len(yard.DETECTIONS)


def test_a_misread_side_is_refused_as_by_evaluate():
    sizes = STREETS["new"].with_columns(x2=pl.col("x2") + pl.col("x1"), y2=pl.col("y2") + pl.col("y1"))
    listed = sizes.select(
        "image", "label", "score", x="x1", y="y1", w=pl.col("x2") - pl.col("x1"), h=pl.col("y2") - pl.col("y1")
    )
    with pytest.raises(bs.InputError, match="detection_box_format='xyxy'"):
        street("new").with_detections(listed)
    assert street("new").with_detections(listed, detection_box_format="xyxy").metrics == exactly(street("new").metrics)


@pytest.mark.parametrize(
    "true", [yard.coco, yard.voc, yard.cvat, yard.yolo, yard.open_images, yard.csv], ids=lambda each: each.__name__
)
@pytest.mark.parametrize(
    "found", [yard.renumbered_coco, yard.yolo, yard.voc_results, yard.open_images], ids=lambda each: each.__name__
)
def test_the_boxes_of_a_source_go_back_in(true, found, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    references = bs.read_references(true(tmp_path / "a", yard.REFERENCES))
    detections = bs.read_detections(found(tmp_path / "b", yard.DETECTIONS), references)
    expected = bs.evaluate(references, detections, yard.sizes()).metrics
    for sides in ((references.boxes, detections.boxes), (references.boxes, detections), (references, detections.boxes)):
        assert bs.evaluate(*sides, yard.sizes()).metrics == exactly(expected)


@pytest.mark.parametrize("way", ["in memory", "from parts", "in parts"])
@pytest.mark.parametrize("protocol", ["coco", "openimages"])
def test_a_subset_of_classes_and_images(protocol, way, tmp_path, monkeypatch):
    scene = next(seed for seed in range(12, 40) if len(draw_scene(seed).labels) == 3)
    inputs, labels = as_files(tmp_path, scene), draw_scene(scene).labels
    monkeypatch.setattr(variants, "_MOST_BOXES_IN_A_SUBSET", 0 if way == "in parts" else 10**9)
    options = AS_WRITTEN | extras(inputs[2], labels) | {"part_size": None if way == "in memory" else 100}
    evaluation, chosen = bs.evaluate(*inputs, protocol, **options), [labels[1], 100]
    subset = evaluation.subset(pl.col("camera") == "front", chosen)
    assert isinstance(subset._run, Parts) == (way == "in parts")
    expected = evaluation.summary(["camera", "label"]).filter(pl.col("label").is_in(chosen), camera="front")
    assert_frame_equal(subset.summary(["camera", "label"]), expected)
    assert subset.classes["label"].to_list() == chosen
    subset.save(tmp_path / "run")
    assert_alike(bs.load(tmp_path / "run"), evaluation.subset(subset.images["image"], pl.col("label").is_in(chosen)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"labels": ["car", "boat"]}, "has no classes 'boat'"),
        ({"images": pl.col("light")}, "true or false"),
        ({"images": pl.col("weather") == 1}, "Cannot evaluate"),
        ({"labels": pl.len() > 1}, "a value for each"),
    ],
)
def test_a_subset_that_cannot_be_made(options, cause):
    with pytest.raises(bs.InputError, match=cause):
        street("new").subset(**options)


def plain_nms(detections, limit, keys):
    kept = []
    for row in sorted(range(len(detections)), key=lambda row: -detections[row]["score"]):
        box = detections[row]
        rivals = (detections[other] for other in kept if all(detections[other][key] == box[key] for key in keys))
        if all(plain.overlap(box, rival) <= limit for rival in rivals):
            kept.append(row)
    return sorted(kept)


@pytest.mark.parametrize("seed", range(24))
def test_nms_is_the_plain_loop(seed, monkeypatch):
    monkeypatch.setattr(suppression, "_PAIRS_AT_ONCE", [2_000_000, 2000, 40][seed % 3])
    monkeypatch.setattr(suppression, "_BOXES_OF_A_HEAP", 10)
    scene, limit, is_agnostic = draw_scene(seed), [0.5, 0.25, 0, 0.8][seed % 4], seed % 5 == 0
    boxes = [box | {"crowd": False} for box in scene.detections]
    table = scene.tables()[1].with_row_index("mine")
    kept = plain_nms(boxes, limit, ["image"] if is_agnostic else ["image", "label"])
    assert_frame_equal(bs.nms(table, limit, class_agnostic=is_agnostic).collect(), table[kept])


def test_nms_on_a_heap_on_cameras_and_on_a_file(tmp_path):
    heap = pl.DataFrame({"score": np.linspace(0, 1, 20_000)}).with_columns(frame=1, label=1, x=0, y=0, w=9, h=9)
    assert bs.nms(heap).collect()["score"].to_list() == [1]
    assert len(bs.nms(heap.head(10).with_columns(camera=pl.row_index() % 2)).collect()) == 2
    dataset, results = (scene := draw_scene(12)).as_coco()
    references, detections = write_json(tmp_path, a=dataset, b=results)
    expected = scene.evaluate().with_detections(bs.nms(scene.tables()[1]), detection_box_format="xywh").metrics
    assert bs.evaluate(references, bs.nms(detections), class_offset=0).metrics == expected

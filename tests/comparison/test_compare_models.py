"""Which evaluations can be compared."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.common import exactly
from support.compared import QUICK, STREETS, one_box_each, street

import boxscore as bs


@pytest.fixture(scope="module")
def pair():
    return {name: street(name) for name in ("old", "new")}


def refusal(*arguments, **options):
    with pytest.raises(bs.InputError) as caught:
        bs.compare(*arguments, **options).summary()
    return str(caught.value)


def test_the_order_of_the_rows_changes_nothing(pair):
    references, images = (STREETS[name].sample(fraction=1, shuffle=True, seed=0) for name in ("references", "images"))
    first, second = (
        bs.compare({"old": pair["old"], "new": new}, "occluded", "video", 20)
        for new in (pair["new"], street("new", references, images))
    )
    assert_frame_equal(first.summary(), second.summary())
    assert_frame_equal(first.changes(0.5), second.changes(0.5))


@pytest.mark.parametrize(("image", "label"), [(-1, -1), ("extra", "dog")])
def test_an_image_and_a_class_that_only_one_model_names(image, label):
    boxes = pl.DataFrame({"image": range(20), "label": [1, 2] * 10, "x1": 0, "y1": 0, "x2": 10, "y2": 10, "score": 0.5})
    strays = boxes.head(2).with_columns(image=pl.lit(image), label=pl.Series([label, type(label)(1)]), score=0.9)
    found = {"old": boxes.head(15), "new": pl.concat([boxes.tail(17), strays], how="vertical_relaxed")}
    references = boxes.drop("score")
    for names in (["old", "new"], ["new", "old"]):
        unlisted = bs.compare({name: bs.evaluate(references, found[name]) for name in names}, "label", resamples=20)
        lists = {"images": unlisted.evaluations["new"].images}
        listed = bs.compare({name: bs.evaluate(references, found[name], **lists) for name in names}, "label", None, 20)
        assert_frame_equal(unlisted.summary(), listed.summary())
        summary = unlisted.summary().filter(metric="AR").collect()
        figures = {(str(label), model): value for label, model, value in summary["label", "model", "value"].rows()}
        assert [figures[each, model] for each in ("1", "2", str(label)) for model in ("old", "new")] == [
            *map(exactly, (0.8, 0.8, 0.7, 0.9)),
            None,
            None,
        ]
        assert len(unlisted.summary("image").collect()) == 21 * 2 * 10
        assert len(unlisted.changes(0.5).drop_nulls("reference").collect()) == 8
        assert len(unlisted.changes(0.5).drop_nulls("detection").collect()) == 2
        assert "only from some models' detections" in str(unlisted)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"protocol": QUICK.replace(max_detections=5)}, "differ in 'max_detections'"),
        ({"references": STREETS["references"][1:]}, "one has 1,781 and the other 1,780"),
        ({"references": STREETS["references"].with_columns(pl.col("x2") + 1)}, "references differ in x2"),
        ({"references": STREETS["references"].with_columns(crowd=True)}, "references differ in crowd"),
        ({"references": STREETS["references"].with_columns(pl.col("label").replace("car", "van"))}, "differ in label"),
        ({"images": STREETS["images"][1:], "subset": True}, "'new' lacks 1 of the images of 'old' ('v01_1')"),
        ({"images": STREETS["images"].with_columns(pl.col("light").reverse())}, "column 'light' differs"),
        ({"images": STREETS["images"].drop("video")}, "'new' has no column 'video'"),
        ({"references": STREETS["references"].with_columns(pl.col("occluded").reverse())}, "'occluded' differs"),
    ],
)
def test_other_references_images_or_protocols_are_refused(pair, other, cause):
    message = refusal({"old": pair["old"], "new": street("new", **other)}, ["light", "occluded"], "video")
    assert message.startswith("Cannot compare")
    assert cause in message


def test_other_verified_classes_are_refused():
    absent = STREETS["images"].select("image", label=pl.lit("car"), present=False)
    models = {
        name: street(name, protocol="openimages", image_labels=absent[:n]) for name, n in (("old", 9), ("new", 8))
    }
    assert "classes verified in each image differ" in refusal(models)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"by": "colour"}, "Cannot slice by 'colour'"),
        ({"cluster": "occluded"}, "must be a column of the images"),
        ({"resamples": 1}, "resamples must be a whole number of 10 or more"),
        ({"seed": -1}, "seed must be"),
        ({"confidence": 95}, "between 0 and 1"),
    ],
)
def test_bad_options_are_refused(pair, options, cause):
    assert cause in refusal(pair, **options)


def test_what_is_no_evaluation_or_no_cluster_is_refused(pair):
    assert "by name" in refusal(list(pair.values()))
    assert "not a dict" in refusal({"old": pair["old"].metrics})
    assert "1 images have none" in refusal({"old": one_box_each(3, [], video=[1, 1, None])}, cluster="video")
    assert "Rename yours" in refusal({"old": one_box_each(3, [], model=[1, 1, 2])}, by="model")

"""Error types and their gains agree with tidecv, and the confusion table with the counts."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
import tidecv
from polars.testing import assert_frame_equal
from support import plain
from support.common import exactly
from support.scenes import AS_WRITTEN, Scene, draw_scene, without_ties

import boxscore as bs
from boxscore.protocols import PROTOCOLS

NAMES = {"Cls": "class", "Loc": "location", "Both": "both", "Dupe": "duplicate", "Bkg": "background", "Miss": "missed"}


def muddled(seed, crowds=True):
    """A scene in which a quarter of the detections have a class drawn at random."""
    scene, rng = without_ties(draw_scene(seed, tied_scores=False), seed), np.random.default_rng(seed)
    labels = [*scene.labels, 99] if seed % 4 == 0 else scene.labels
    detections = [box | {"label": int(rng.choice(labels))} if rng.random() < 0.25 else box for box in scene.detections]
    references = [box | {"ignore": False, "crowd": crowds and box["crowd"]} for box in scene.references]
    return Scene(scene.images, labels, references, detections)


def by_tidecv(scene):
    truth, found = tidecv.Data("truth"), tidecv.Data("found")
    for image in scene.images:
        truth.add_image(image["image"], "")
    for box in scene.references:
        add = truth.add_ignore_region if box["crowd"] else truth.add_ground_truth
        add(box["image"], box["label"], [box[part] for part in "xywh"])
    for box in scene.detections:
        found.add_detection(box["image"], box["label"], box["score"], [box[part] for part in "xywh"])
    return tidecv.TIDE().evaluate(truth, found, mode=tidecv.TIDE.BOX)


def types_of(run):
    return {error.pred["_id"]: NAMES[error.short_name] for error in run.errors if hasattr(error, "pred")}


SCENES = [seed for seed in range(70) if any(not box["crowd"] for box in muddled(seed).references)]


@pytest.mark.parametrize("seed", [seed for seed in SCENES if muddled(seed).detections])
def test_types_and_gains_equal_tidecvs(seed):
    scene = muddled(seed)
    run, evaluation = by_tidecv(scene), scene.evaluate()
    errors = evaluation.errors(tidecv=True).collect()
    assert dict(errors.drop_nulls("detection").select("detection", "error").rows()) == types_of(run)
    missed = {error.gt["_id"] for error in run.errors if error.short_name == "Miss"}
    assert set(errors.filter(error="missed")["reference"]) == missed

    impact = evaluation.error_impact(tidecv=True).collect()
    gains, counts = run.fix_main_errors(), run.count_errors()
    assert impact.rows() == [
        (NAMES[kind.short_name], counts[kind], exactly(run.ap / 100), exactly(gains[kind] / 100)) for kind in gains
    ]


@pytest.mark.parametrize("seed", SCENES[:15])
def test_without_crowds_or_a_cap_the_default_types_are_tidecvs(seed):
    scene = muddled(seed, crowds=False)
    scene = Scene(scene.images, scene.labels, scene.references, scene.detections[:100])
    errors = scene.evaluate().errors().drop_nulls("detection").collect()
    assert dict(errors.select("detection", "error").rows()) == types_of(by_tidecv(scene))


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("threshold", [None, 0.5])
def test_every_false_positive_and_miss_is_accounted_for(protocol, threshold):
    evaluation = draw_scene(12).evaluate(protocol=protocol)
    errors, outcomes = evaluation.errors(threshold).collect(), evaluation.outcomes(threshold).collect()
    assert errors["detection"].drop_nulls().to_list() == outcomes.filter(outcome="fp")["detection"].to_list()
    explained = errors.filter(pl.col("error").is_in(["class", "location", "missed"]))["reference"]
    misses = set(outcomes.filter(outcome="fn")["reference"])
    assert set(errors.filter(error="missed")["reference"]) <= misses <= set(explained)
    assert misses


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("by", [[], ["label"], ["camera", "size"], ["occluded"]])
def test_impact_starts_from_the_map_and_counts_the_errors(protocol, by):
    evaluation = draw_scene(12).evaluate(protocol=protocol, iou=0.6)
    impact = evaluation.error_impact(0.6, by).collect()
    expected = evaluation.mean_average_precision(by).select(*by, ap="map").collect()
    assert_frame_equal(impact.filter(error="both").select(*by, "ap"), expected)
    counts = Counter(evaluation.errors(iou=0.6, by=by).select(*by, "error").collect().rows())
    assert {row[:-1]: row[-1] for row in impact.select(*by, "error", "count").rows() if row[-1]} == counts


@pytest.mark.parametrize("seed", SCENES[:12])
def test_a_fix_gains_what_editing_the_detections_gains(seed):
    scene = muddled(seed)
    evaluation = scene.evaluate(iou=0.5)
    errors, impact = evaluation.errors().collect(), evaluation.error_impact().collect()
    for error in ("both", "duplicate", "background"):
        gone = set(errors.filter(error=error)["detection"])
        kept = [box for row, box in enumerate(scene.detections) if row not in gone]
        fixed = np.mean(list(plain.standard_ap(scene.references, kept, 0.5).values()))
        assert impact.filter(error=error)["gain"].item() == exactly(fixed - evaluation.metrics["AP"])


@pytest.mark.parametrize("seed", SCENES[:8])
def test_a_slice_of_images_has_the_impact_of_those_images_alone(seed):
    scene = muddled(seed)
    sliced = scene.evaluate().error_impact(by="camera").collect()
    for (camera,), rows in sliced.partition_by("camera", as_dict=True, include_key=False).items():
        alone = scene.only({image["image"] for image in scene.images if image["camera"] == camera})
        assert_frame_equal(rows, alone.evaluate().error_impact().collect())


def test_one_error_of_each_type():
    references = pl.DataFrame({"label": ["cat", "cat", "dog", "dog", "dog"], "x": [0, 100, 200, 300, 400]})
    detections = pl.DataFrame(
        {"label": "cat", "x": [0, 1, 106, 200, 306, 900], "score": [0.9, 0.8, 0.7, 0.6, 0.5, 0.4]}
    )
    sides = (side.with_columns(image=1, y=0, w=10, h=10) for side in (references, detections))
    evaluation = bs.evaluate(*sides, **AS_WRITTEN)
    assert evaluation.errors().select("error", "reference_label", "reference", "iou").collect().rows() == [
        ("duplicate", "cat", 0, 9 / 11),
        ("location", "cat", 1, 1 / 4),
        ("class", "dog", 2, 1),
        ("both", "dog", 3, 1 / 4),
        ("background", None, None, None),
        ("missed", "dog", 3, None),
        ("missed", "dog", 4, None),
    ]
    assert evaluation.confusion(0.45).collect().rows() == [
        ("cat", "cat", 1),
        ("cat", None, 1),
        ("dog", "cat", 1),
        ("dog", None, 2),
        (None, "cat", 3),
    ]
    with pytest.raises(bs.InputError, match="iou must not be below background_iou"):
        evaluation.errors(background_iou=0.6)
    with pytest.raises(bs.InputError, match="both labels already"):
        evaluation.confusion(0.5, by="label")


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(("seed", "by"), [(12, []), (16, ["camera"]), (28, ["size"])])
def test_the_diagonal_and_margins_of_the_confusion_table_are_the_counts(protocol, seed, by):
    evaluation = muddled(seed).evaluate(protocol=protocol)
    cells, margins = evaluation.confusion(0.3, by=by).collect().rows(), Counter()
    for *keys, true, found, count in cells:
        for label, kind in [(true, "tp")] if true == found else [(true, "fn"), (found, "fp")]:
            margins[*keys, label, kind] += count * (label is not None)
    counts = evaluation.counts(0.3, by=[*by, "label"]).collect().rows(named=True)
    expected = {
        (*(row[name] for name in by), row["label"], kind): row[kind] for row in counts for kind in ("tp", "fp", "fn")
    }
    assert margins == Counter(expected)


@pytest.mark.parametrize("seed", SCENES[:20])
def test_confusion_matches_what_is_left_by_score(seed):
    scene = muddled(seed)
    references, detections = scene.references, scene.detections
    verdicts, expected = plain.match(references, detections, 0.5), Counter()
    free = {row for row, box in enumerate(references) if plain.is_counted(box)} - {
        place for _, place in verdicts.values()
    }
    for row in plain.by_score(detections, [row for row, (outcome, _) in verdicts.items() if outcome == "fp"]):
        found = detections[row]
        options = {
            place: plain.overlap(found, references[place])
            for place in free
            if references[place]["image"] == found["image"]
        }
        if options and options[best := max(options, key=options.get)] >= 0.5:
            free.remove(best)
            expected[references[best]["label"], found["label"]] += 1
    cells = scene.evaluate().confusion(0).filter(pl.col("reference_label") != pl.col("detection_label")).collect()
    assert {(true, found): count for true, found, count in cells.rows()} == expected

"""A weighted resample must equal evaluating a data set in which the images really are repeated."""

import numpy as np
import polars as pl
import pytest
from support.scenes import AS_WRITTEN, draw_scene

import boxscore as bs
from boxscore.comparison import Models, bootstrap, curves, figures
from boxscore.comparison.weights import Weights
from boxscore.protocols import PROTOCOLS

SLICINGS = [[], ["label"], ["camera"], ["size"], ["occluded", "camera", "label"]]


def tables_of(seed, protocol):
    """Scores tie across images. Within an image they tie only if the protocol can put a box's copies side by side."""
    references, detections, images = draw_scene(seed).tables()
    if bs.Protocol.named(protocol).score_ties == "image":
        place = pl.int_range(pl.len()).over("image", "label", "score")
        detections = detections.with_columns(pl.col("score") - place / 10_000)
    return references, detections, images.cast({"camera": pl.String})


def evaluated(tables, protocol, labels):
    classes = pl.DataFrame({"id": labels, "label": labels, "frequency": list("rcf")[: len(labels)]})
    absent = tables[2].select("image").join(classes.select("label"), how="cross").with_columns(present=False)
    return bs.evaluate(*tables, protocol, classes=classes, image_labels=absent, **AS_WRITTEN)


def repeated(table, times):
    copies = pl.int_ranges(pl.col("image").replace_strict(times, return_dtype=pl.Int64))
    return (
        table.with_columns(copy=copies).explode("copy").with_columns(pl.col("image") * 10 + pl.col("copy")).drop("copy")
    )


def weighted(evaluation, by, weights):
    model = Models({"model": evaluation._run}).baseline
    summary = evaluation.summary(by).collect()
    own = figures.Figures(model.matcher, model.slicing(by), np.arange(len(weights)), model.matcher.protocol.metrics)
    drawn = Weights(weights, boxes=np.full(len(weights), 1000))
    found = bootstrap.resampled([own], [np.arange(len(summary))], len(evaluation.metrics), drawn)[0]
    return [defined(summary[:, : len(by)], found[..., resample]) for resample in range(weights.shape[1])]


def defined(keys, values):
    rows = keys.rows() or [()]
    return {(*rows[row], column): value for (row, column), value in np.ndenumerate(values) if not np.isnan(value)}


def check(seed, protocol, by):
    tables, labels = tables_of(seed, protocol), draw_scene(seed).labels
    evaluation = evaluated(tables, protocol, labels)
    ids = evaluation.images["image"]
    weights = np.random.default_rng(seed).integers(0, 5, (len(ids), 2))
    weights[0] += 1
    for times, ours in zip(weights.T, weighted(evaluation, by, weights), strict=True):
        copies = [repeated(table, dict(zip(ids, times.tolist(), strict=True))) for table in tables]
        summary = evaluated(copies, protocol, labels).summary(by).collect()
        assert ours == pytest.approx(defined(summary[:, : len(by)], summary[:, len(by) :].to_numpy()), abs=1e-12)


@pytest.mark.parametrize("by", SLICINGS, ids=",".join)
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_weights_equal_repeated_images(protocol, by):
    check(5 * list(PROTOCOLS).index(protocol) + SLICINGS.index(by), protocol, by)


@pytest.mark.parametrize("protocol", ["coco", "voc2012", "ultralytics-8.3"])
def test_the_size_of_the_tiles_changes_nothing(protocol, monkeypatch):
    for module in (curves, figures):
        monkeypatch.setattr(module, "TILE", 3)
    check(4, protocol, ["camera"])


@pytest.mark.parametrize("protocol", ["standard", "ultralytics-8.3"])
def test_counts_stay_exact_beyond_short_integers_and_single_precision(protocol):
    """Scaling all the weights changes no figure."""
    evaluation = evaluated(tables_of(4, protocol), protocol, draw_scene(4).labels)
    weights = np.arange(1, len(evaluation.images) + 1)[:, None]
    assert weighted(evaluation, [], weights * 9001)[0] == pytest.approx(weighted(evaluation, [], weights)[0], abs=1e-12)

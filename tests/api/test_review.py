"""Gates and comparisons at the deployed thresholds, and why AP moved."""

import json

import numpy as np
import polars as pl
import pytest
from comparison_simulations import World
from support import plain
from support.common import ROOT, exactly
from support.compared import STREETS, street
from support.shown import words

import boxscore as bs
from boxscore.cli import main
from boxscore.comparison import Models
from boxscore.comparison.rates import Rates
from boxscore.comparison.weights import Weights
from boxscore.metrics.thresholds import Thresholds

DATA = ROOT / "data" / "synthetic"
SHRUNK = STREETS["new"].with_columns(pl.col("score") * 0.6)


def run(capsys, *words):
    status = main([str(word) for word in words])
    return status, "".join(capsys.readouterr())


@pytest.mark.parametrize("by", [[], ["label"], ["light", "occluded"]])
def test_a_comparison_has_the_rates_of_each_model_at_its_thresholds(by):
    models = {name: street(name) for name in ("old", "new")}
    thresholds = {"old": 0.4, "new": models["new"].operating_points(0.9)}
    summary = bs.compare(models, by, resamples=50, threshold=thresholds, iou=0.75).summary().collect()
    for name, evaluation in models.items():
        counts = evaluation.counts(thresholds[name], 0.75, by).collect()
        for metric in ("precision", "recall", "f1"):
            rows = summary.filter(model=name, metric=metric)
            assert rows["value"].to_list() == counts[metric].to_list()
            assert rows.select(pl.col("value").is_between("value_low", "value_high")).to_series().all()


@pytest.mark.parametrize("by", [None, "label", "light"])
def test_weighted_rates_equal_those_of_repeated_images(by):
    evaluation, times = street("new"), np.random.default_rng(0).integers(0, 3, 300)
    model = Models({"model": evaluation._run}).baseline
    rates = Rates(model.matcher, slicing := model.slicing(by), np.arange(300), Thresholds(0.5, slicing), 0.5)
    found = rates.resampled(np.arange(len(slicing.table)), Weights(times[:, None], np.full(300, 100)))
    copies = evaluation.images.select("image", copy=pl.int_ranges(pl.Series(times))).explode("copy").drop_nulls()
    tables = (STREETS[name].join(copies, on="image") for name in ("references", "new", "images"))
    repeated = bs.evaluate(
        *(table.with_columns(image=pl.format("{}-{}", "image", "copy")).drop("copy") for table in tables)
    )
    for name, values in found.items():
        assert values[:, 0].tolist() == exactly(repeated.counts(0.5, by=by).collect()[name].to_list())


def test_intervals_of_the_rates_hold_the_true_ones():
    world = World(200, gain=0.3, protocol=bs.Protocol(iou_limits=[0.5], summary=("AP",)))
    old, new = (each.counts(0.5).collect() for each in World(40_000, gain=0.3).evaluations(10**9).values())
    truth = (new - old).select("precision", "recall", "f1").unpivot(variable_name="metric", value_name="true")
    rows = pl.concat(bs.compare(world.evaluations(seed), resamples=100, threshold=0.5).summary() for seed in range(40))
    rows = rows.filter(model="new").collect().join(truth, on="metric")
    assert 0.89 <= rows.select(pl.col("true").is_between("low", "high").mean()).item() < 1


def test_shrunken_scores_keep_ap_and_fail_at_the_threshold(tmp_path):
    models = {"old": street("new"), "new": street(SHRUNK.lazy())}
    assert bs.compare(models, resamples=50).gate(0.01)["passed"].all()
    comparison = bs.compare(models, resamples=50, threshold=0.5)
    checks = comparison.gate({"AP": 0.01, "recall": 0.05, "recall/Person": 0.05, "precision": 0.05})
    assert dict(checks["metric", "passed"].rows()) == {
        "AP": True,
        "precision": True,
        "recall": False,
        "recall/Person": False,
    }
    assert comparison.gate(0.01).filter(~pl.col("passed"))["metric"].to_list() == ["recall", "f1"]
    assert [each.gate({"recall": 0.6, "recall/person": 0.6}, 0.5)["passed"].to_list() for each in models.values()] == [
        [True] * 2,
        [False] * 2,
    ]
    for given, threshold in ((comparison, None), (bs.compare(models, resamples=50), 0.5)):
        given.report(tmp_path / "report.html", threshold=threshold)
        assert "At your threshold it is worse in recall" in words(
            (tmp_path / "report.html").read_text(encoding="utf-8")
        )


def test_a_collapse_fails_the_gate_even_on_too_few_videos_to_judge():
    early = pl.col("video") <= "v05"
    models = {
        "old": street("new").subset(early),
        "new": street(SHRUNK.with_columns(pl.col("score") / 6).lazy()).subset(early),
    }
    checks = bs.compare(models, resamples=50, threshold=0.5).gate(0.01).filter(~pl.col("passed"))
    assert checks["metric", "reason"].rows() == [("precision", "undefined"), ("recall", "dropped"), ("f1", "dropped")]


def test_a_flag_that_one_model_read_from_csv_slices_both():
    models = {"old": street("old"), "new": street("new", DATA / "references.csv")}
    for names in (["old", "new"], ["new", "old"]):
        summary = bs.compare({name: models[name] for name in names}, "occluded", resamples=10).summary().collect()
        assert (
            summary.filter(model="new", metric="AP")["value"].to_list()
            == models["new"].summary("occluded").collect()["AP"].to_list()
        )


def test_a_gate_reads_each_figure_from_its_table():
    evaluation = street("new", part_size=1000)
    checks = evaluation.gate(
        {"AP/cone": 0.9, "f1": 0.1, "precision/car": 0.1},
        {"car": 2} | dict.fromkeys(["cone", "cyclist", "person", "sign", "truck"], 0.3),
        0.75,
    )
    assert checks["value"][0] == evaluation.summary("label").filter(label="cone").collect()["AP"].item()
    assert checks["reason"].to_list() == ["too_low", None, "undefined"]
    for gated in (evaluation, bs.compare({"a": evaluation, "b": evaluation}, resamples=10)):
        with pytest.raises(bs.InputError, match="give threshold="):
            gated.gate({"recall": 0.5})
        with pytest.raises(bs.InputError, match="there is no class 'boat'"):
            gated.gate({"AP/boat": 0.5})


@pytest.mark.parametrize("ending", ["csv", "parquet", "json"])
def test_the_commands_take_a_file_of_thresholds(ending, capsys, tmp_path):
    evaluation = street("new", protocol="standard")
    points = evaluation.operating_points(0.9, by=["label", "light"]).collect()
    getattr(points, f"write_{ending}")(file := tmp_path / f"points.{ending}")
    SHRUNK.write_csv(shrunk := tmp_path / "shrunk.csv")
    common = ["--images", DATA / "images.csv", "--threshold", file]
    status, printed = run(
        capsys, "evaluate", DATA / "references.csv", DATA / "new.csv", *common, "--json", "--fail-under", "recall=0.5"
    )
    assert (status, json.loads(printed)["counts"]["tp"]) == (0, points["tp"].sum())
    status, printed = run(
        capsys, "evaluate", DATA / "references.csv", shrunk, *common, "--fail-under", "recall/car=0.8"
    )
    assert (status, "recall/car is 0." in printed) == (1, True)
    status, printed = run(
        capsys,
        "compare",
        DATA / "references.csv",
        DATA / "new.csv",
        shrunk,
        *common,
        "--resamples",
        50,
        "--max-drop",
        0.01,
    )
    assert (status, "recall of shrunk fell by" in printed) == (1, True)
    assert run(capsys, "evaluate", DATA / "references.csv", shrunk, "--threshold", "high")[0] == 2


def test_injected_duplicates_are_named_as_the_cause(tmp_path):
    before = street("new")
    copies = before.detections.collect().gather_every(3).with_columns(pl.col("score") * 0.999, pl.col("x1") + 0.1)
    models = {"old": before, "new": before.with_detections(pl.concat([before.detections.collect(), copies]))}
    comparison = bs.compare(models, resamples=20)
    impact = comparison.error_impact().collect()
    gains = [each.error_impact().collect()["gain"] for each in models.values()]
    assert impact["gain"].to_list() == [*gains[0], *gains[1]]
    assert impact["difference"].to_list() == [None] * 6 + (gains[1] - gains[0]).to_list()
    assert impact["error"][impact["difference"].arg_max()] == "duplicate"
    comparison.report(tmp_path / "report.html")
    for text in (str(comparison), (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert "The largest change is in duplicate errors" in text
    changes = comparison.changes(0.5).collect()
    # A copy is a new false positive, unless it finds a neighbouring object that had been missed.
    new_fps = models["new"].outcomes(0.5).filter(pl.col("detection") >= len(STREETS["new"]), outcome="fp").collect()
    assert len(changes.filter(change="new_fp")) == len(new_fps) > 400
    assert set(changes["change"]) == {"new_fp", "gained"}


def test_new_and_cured_false_positives_are_those_without_a_counterpart():
    models = {name: street(name) for name in ("old", "new")}
    old, new = (
        STREETS[name]
        .with_row_index()
        .with_columns(x="x1", y="y1", w=pl.col("x2") - pl.col("x1"), h=pl.col("y2") - pl.col("y1"), crowd=False)[
            each.outcomes(0.3).filter(outcome="fp").collect()["detection"]
        ]
        .to_dicts()
        for name, each in models.items()
    )
    unpaired = []
    for box in sorted(new, key=lambda box: -box["score"]):
        alike = [each for each in old if (each["image"], each["label"]) == (box["image"], box["label"])]
        best = max(alike, key=lambda each: plain.overlap(box, each), default=None)
        old.remove(best) if best and plain.overlap(box, best) >= 0.5 else unpaired.append(box)
    changes = bs.compare(models, threshold=0.3).changes().collect()
    for change, boxes, score in (("new_fp", unpaired, "score"), ("cured_fp", old, "baseline_score")):
        expected = sorted((box["index"], box["image"], box["label"], box["x1"], box["score"]) for box in boxes)
        assert changes.filter(change=change)["detection", "image", "label", "x1", score].rows() == expected
    assert 0 < len(unpaired) < len(new)

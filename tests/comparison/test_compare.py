import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from support.common import exactly
from support.compared import QUICK, one_box_each, street
from support.scenes import AS_WRITTEN, draw_scene

import boxscore as bs
from boxscore.comparison import bootstrap
from boxscore.comparison.intervals import holm
from boxscore.protocols import PROTOCOLS

ESTIMATES = ["low", "high", "p_value", "value_low", "value_high"]


@pytest.fixture(scope="module")
def pair():
    return {name: street(name) for name in ("old", "new")}


def row_of(comparison, **where):
    return comparison.summary().filter(**{"model": "new", "metric": "AR"} | where).collect().row(0, named=True)


@pytest.mark.parametrize("by", [[], ["label"], ["size"], ["light", "occluded"], ["label", "camera"]], ids=",".join)
def test_values_are_the_evaluations_own_in_their_order(pair, by):
    summary = bs.compare(pair, resamples=20).summary(by).collect()
    assert summary.columns == [*by, "model", "metric", "value", "difference", *ESTIMATES]
    own = {name: evaluation.summary(by).collect().rows() for name, evaluation in pair.items()}
    assert summary.drop(ESTIMATES).rows() == [
        (*old[:-2], name, metric, row[place], None if name == "old" or old[place] is None else row[place] - old[place])
        for old, new in zip(*own.values(), strict=True)
        for name, row in {"old": old, "new": new}.items()
        for place, metric in {-2: "AP", -1: "AR"}.items()
    ]
    assert summary.filter(model="old").select("low", "high", "p_value").count().row(0) == (0, 0, 0)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_protocol_has_intervals(protocol):
    comparison = bs.compare(
        {name: street(name, protocol=protocol) for name in ("old", "new")}, cluster="image", resamples=20
    )
    row = row_of(comparison, metric="AP")
    assert 0 < row["low"] < row["difference"] < row["high"]
    assert 0 < row["value_low"] < row["value"] < row["value_high"] < 1


def test_recall_on_single_objects_gives_the_paired_t_test_and_wilsons_interval():
    old, new = np.random.default_rng(0).random((2, 200)) < [[0.6], [0.72]]
    models = {"old": one_box_each(200, np.flatnonzero(old)), "new": one_box_each(200, np.flatnonzero(new))}
    row = row_of(bs.compare(models, resamples=10_000, confidence=0.9))
    test, share = stats.ttest_rel(new * 1.0, old * 1.0), stats.binomtest(int(new.sum()), 200)
    assert (row["low"], row["high"]) == pytest.approx(test.confidence_interval(0.9), abs=0.002)
    assert row["p_value"] == pytest.approx(test.pvalue, rel=0.2)
    assert (row["value_low"], row["value_high"]) == pytest.approx(share.proportion_ci(0.9, "wilson"), abs=0.003)


def test_a_small_slice_that_collapses_among_many_fails_the_gate():
    boxes = pl.DataFrame({"image": range(160)}).with_columns(label=1, x=0, y=0, w=20, h=20)
    found = boxes.with_columns(x=pl.col("image") % 3, score=0.5)
    images = boxes.select("image", camera=pl.col("image") // 8)
    models = {name: bs.evaluate(boxes, found.slice(lost), images) for name, lost in (("old", 0), ("new", 8))}
    checks = bs.compare(models, by="camera", resamples=200).gate(0.1).filter(~pl.col("passed"))
    assert checks.select("camera", "reason").rows() == [(0, "dropped")]


def test_some_metrics_are_those_rows_of_all(pair):
    some, every = (bs.compare(pair, resamples=30).summary("label", names).collect() for names in ("AR", None))
    assert_frame_equal(some, every.filter(metric="AR"), abs_tol=1e-12)
    with pytest.raises(bs.InputError, match="metrics must be among"):
        bs.compare(pair).summary(metrics="mAP")


def test_copies_of_an_image_in_one_cluster_add_no_certainty():
    def compared(copies, **options):
        video = np.arange(30 * copies) // copies
        found = {"old": np.flatnonzero(video % 2), "new": np.flatnonzero(video % 3)}
        return row_of(bs.compare({k: one_box_each(len(video), v, video=video) for k, v in found.items()}, **options))

    assert compared(9, cluster="video") == compared(9) == pytest.approx(compared(1))
    alone = compared(9, cluster="image")
    assert alone["high"] - alone["low"] < (compared(1)["high"] - compared(1)["low"]) / 2.5


def test_the_regression_at_night_is_found_under_an_overall_gain(pair):
    comparison = bs.compare(pair, by="light", cluster="video")
    assert (comparison.by, comparison.cluster, comparison.resamples) == (["light"], "video", 1000)
    assert comparison.summary([]).filter(model="new", metric="AP").collect()["low"].item() > 0
    night = row_of(comparison, metric="AP", light="night")
    assert night["high"] < 0
    assert night["p_value"] < 0.01


def test_holm_by_hand():
    assert holm(np.array([0.04, np.nan, 0.01, 0.03, 0.6])) == pytest.approx(
        [0.09, np.nan, 0.04, 0.09, 0.6], nan_ok=True
    )


def test_p_values_allow_for_the_number_of_models():
    old, new = one_box_each(60, range(30)), one_box_each(60, range(2, 40))
    alone, among = (row_of(bs.compare({"old": old, "new": new} | more)) for more in ({}, {"twin": new}))
    assert among == alone | {"p_value": exactly(2 * alone["p_value"])}


def test_the_seed_alone_decides_the_result(pair, monkeypatch):
    def summary(seed):
        return bs.compare(pair, "camera", resamples=30, seed=seed).summary().collect()

    first = summary(1)
    assert first.equals(summary(1))
    assert not first.equals(summary(2))
    monkeypatch.setattr(bootstrap, "_NUMBERS_AT_ONCE", 300 * 7)
    assert_frame_equal(first, summary(1), rel_tol=1e-9, abs_tol=1e-12)


def test_a_model_does_not_differ_from_itself(pair):
    row = row_of(bs.compare({"old": pair["old"], "new": pair["old"]}, resamples=20))
    assert (row["difference"], row["low"], row["high"], row["p_value"]) == (0, 0, 0, 1)


@pytest.mark.parametrize(("images", "video"), [(4, range(4)), (40, [0, 1] * 20), (40, [0] * 30 + [*range(1, 11)])])
def test_too_few_clusters_give_no_interval(images, video):
    models = {"old": one_box_each(images, [], video=video), "new": one_box_each(images, range(images), video=video)}
    comparison = bs.compare(models, cluster="video")
    assert [row_of(comparison)[name] for name in ("difference", *ESTIMATES)] == [1, *[None] * 5]
    assert "fewer than 5 clusters" in str(comparison)


def test_figures_that_no_resample_moves_are_not_certain():
    none, every = one_box_each(6, []), one_box_each(6, range(6))
    swept, perfect = (row_of(bs.compare({"old": old, "new": every})) for old in (none, every))
    assert swept["p_value"] == stats.binomtest(6, 6).pvalue
    assert swept["low"] < 0.6
    assert perfect["low"] < -0.4 < 0.4 < perfect["high"]
    assert perfect["value_low"] < 0.6 < perfect["value_high"] == 1


def test_one_model_has_the_same_interval_alone(pair):
    among = bs.compare(pair, "light", "video", 50).summary().filter(model="new")
    alone = pair["new"].intervals("light", "video", 50).collect()
    assert_frame_equal(alone, among.select("light", "metric", "value", low="value_low", high="value_high").collect())
    assert f"{alone['low'][0]:.3f}" in str(bs.compare({"new": pair["new"]}, "light", "video", 50))


@pytest.mark.parametrize("name", ["*", "^a$", "scope", "baseline", "slice"])
def test_a_column_may_have_any_name(name):
    columns = {name: np.arange(20) // 10, f"{name}$": np.arange(20) // 2}
    models = {"old": one_box_each(20, range(20), **columns), "new": one_box_each(20, range(10), **columns)}
    comparison = bs.compare(models, name, f"{name}$", 20)
    assert comparison.summary().filter(model="new", metric="AR").collect()["difference"].to_list() == [0, -1]
    assert name in str(comparison)
    assert comparison.gate(0.9)[name].to_list() == [None, 1]


@pytest.mark.parametrize("by", [None, "label", "size"])
def test_without_boxes_everything_is_undefined(by):
    references, detections, images = draw_scene(0).tables()
    for listed in (images, None):
        empty = bs.evaluate(references.clear(), detections.clear(), listed, **AS_WRITTEN)
        comparison = bs.compare({"old": empty, "new": empty}, by)
        assert comparison.summary().select("value", *ESTIMATES).count().collect().row(0) == (0,) * 6
        assert comparison.changes(0.5).collect().is_empty()
        assert comparison.gate(1)["passed", "reason"].rows() == [(False, "undefined")]


def test_display_keeps_names_as_text():
    comparison = bs.compare({"old": one_box_each(9, [1]), "<b>\x1b": one_box_each(9, [1, 2])})
    assert str(comparison).splitlines()[:4] == [
        f"Protocol {QUICK}: 95% intervals from 1,000 resamples of 9 images",
        "",
        r"<b>\x1b against old",
        "metric  baseline  value  difference      low     high  p_value",
    ]
    assert "<b>" not in comparison._repr_html_()


def test_the_gate_fails_any_drop_overall_and_only_a_sure_one_in_a_slice():
    site = ["a"] * 40 + ["b"] * 40 + ["c"] * 2 + ["d"] * 18
    lost = {*range(20), *range(40, 46), 80}
    old, new = (
        one_box_each(100, set(range(100)) - {50, 51}, site=site),
        one_box_each(100, set(range(100)) - lost, site=site),
    )
    comparison = bs.compare({"old": old, "new": new}, "site")
    assert comparison.gate({"AR": 0.05})["site", "overall", "passed", "reason"].rows() == [
        (None, True, False, "dropped"),
        ("a", False, False, "dropped"),
        ("b", False, True, "within_noise"),
        ("c", False, True, "too_few"),
    ]
    assert [comparison.gate({"AR": limit})["passed"][0] for limit in (0.2499, 0.25)] == [False, True]
    for limit in ({"mAP": 0.1}, {}, -0.1, 5, float("nan")):
        with pytest.raises(bs.InputError, match="max_drop"):
            comparison.gate(limit)

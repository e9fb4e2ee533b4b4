import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.compared import STREETS, street

import boxscore as bs


@pytest.fixture(scope="module")
def pair():
    return {name: street(name) for name in ("old", "new")}


@pytest.mark.parametrize("protocol", ["standard", "voc2007", "ultralytics"])
def test_changes_agree_with_each_models_outcomes(protocol):
    models, thresholds = {name: street(name, protocol=protocol) for name in ("old", "new")}, {"old": 0.5, "new": 0.4}
    old, new = (
        dict(models[name].outcomes(score, 0.6).filter(outcome="tp").select("reference", "score").collect().rows())
        for name, score in thresholds.items()
    )
    changes = bs.compare(models).changes(thresholds, 0.6).filter(pl.col("change").is_in(["lost", "gained"])).collect()
    assert changes["reference"].to_list() == sorted(old.keys() ^ new.keys())
    assert dict(changes.filter(change="lost")["reference", "baseline_score"].rows()).items() <= old.items()
    assert dict(changes.filter(change="gained")["reference", "score"].rows()).items() <= new.items()
    assert 0 < changes.filter(change="lost")["score"].max() < 0.4
    columns = ["image", "label", "x1", "y1", "x2", "y2", "occluded"]
    assert changes[columns].rows() == STREETS["references"][changes["reference"], columns].rows()


def test_thresholds_for_all_by_class_or_by_model(pair):
    comparison, by_class = bs.compare(pair), dict.fromkeys(pair["old"].classes["label"], 0.5)
    table = pl.DataFrame({"label": list(by_class), "threshold": 0.5})
    for threshold in (by_class, table, [0.5, by_class], {"new": table, "old": 0.5}):
        assert_frame_equal(comparison.changes(threshold), comparison.changes(0.5))
    for threshold in ({"old": 0.5}, [0.5], "high"):
        with pytest.raises(bs.InputError, match=r"[Tt]hreshold"):
            comparison.changes(threshold)


def test_changes_keep_the_users_columns_beside_ours():
    theirs = {"id": [7, 8], "change": ["a", "b"], "^a$": [1, 2], "*": [3, 4]}
    boxes = {"image": [1, 2], "label": "cat", "x1": 0, "y1": 0, "x2": 9, "y2": 9}
    found = pl.DataFrame(boxes | {"score": 0.5})
    models = {name: bs.evaluate(pl.DataFrame(boxes | theirs), found[:n]) for name, n in (("old", 2), ("new", 1))}
    assert bs.compare(models).changes(0.5).collect().to_dicts() == [
        {"model": "new", "change": "lost", **boxes, "image": 2, "reference": 1, "baseline_score": 0.5, "score": None}
        | {"detection": None, "reference_id": 8, "reference_change": "b", "^a$": 2, "*": 4}
    ]

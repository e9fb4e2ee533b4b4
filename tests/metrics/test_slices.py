"""Slices by classes, by expressions and by columns of the references, and which differences are beyond chance."""

import re

import numpy as np
import polars as pl
import pytest
from comparison_simulations import World
from polars.testing import assert_frame_equal
from support.compared import QUICK, STREETS, street
from support.queries import ANALYSES, QUERIES
from support.scenes import draw_scene

import boxscore as bs
from boxscore.report import findings
from boxscore.report.slices import Slices

TABLES = QUERIES | ANALYSES | {"intervals": lambda evaluation, by: evaluation.intervals(by, "image", resamples=20)}
KINDS = pl.DataFrame({"label": ["car", "cone", "cyclist", "person", "sign", "truck"], "kind": list("vfhhfv")})


@pytest.mark.parametrize("part_size", [None, 1500])
def test_a_slice_of_classes_equals_those_classes_alone(part_size):
    evaluation = street("new", classes=KINDS, part_size=part_size)
    alone = evaluation.subset(labels=pl.col("kind") == "v")
    assert alone.classes["label"].to_list() == ["car", "truck"]
    for name in [
        *QUERIES,
        "calibration",
        "calibration_error",
        "lrp",
        "miss_rate",
        "log_average_miss_rate",
        "intervals",
    ]:
        sliced = TABLES[name](evaluation, ["kind", "light"]).filter(kind="v").drop("kind")
        assert_frame_equal(sliced, TABLES[name](alone, "light"), abs_tol=1e-9)
    for name in ("errors", "error_impact", "confusion", "worst_images", "operating_points", "label_suspects"):
        assert set(TABLES[name](evaluation, "kind").collect()["kind"]) == set("vfh")
    points = evaluation.operating_points(by="kind").collect()
    assert evaluation.counts(points).collect()["tp"].item() == points["tp"].sum()


@pytest.mark.parametrize("part_size", [None, 1500])
@pytest.mark.parametrize(
    ("home", "expression"),
    [
        ("images", (pl.col("video") > "v20").alias("mine")),
        ("classes", pl.col("label").str.starts_with("c").alias("mine")),
        ("references", (pl.col("x2") - pl.col("x1")).bin_quantiles(3, labels=False).alias("mine")),
        ("references", (pl.col("occluded").cast(pl.Boolean) & (pl.col("light") == "day")).alias("mine")),
    ],
    ids=["images", "classes", "quantiles of references", "references and images"],
)
def test_an_expression_slices_as_its_column_does(home, expression, part_size):
    tables = {"images": STREETS["images"], "classes": KINDS, "references": STREETS["references"]}
    wide = (
        tables[home].join(STREETS["images"], on="image", maintain_order="left")
        if home == "references"
        else tables[home]
    )
    with_column = street("new", **tables | {home: tables[home].hstack(wide.select(expression))})
    evaluation = street("new", **tables, part_size=part_size)
    for query in TABLES.values():
        found = query(evaluation, expression).collect()
        assert_frame_equal(found, query(with_column, "mine").collect().select(found.columns), abs_tol=1e-9)
    points = evaluation.operating_points(by=expression).collect()
    assert_frame_equal(evaluation.counts(points, by=expression).select("tp").collect(), points.select("tp"))


def test_two_expressions_of_one_name_are_told_apart(tmp_path):
    evaluation = street("new")
    comparison = bs.compare({"old": street("old"), "new": evaluation}, pl.col("video") > "v20", resamples=20)
    for video in ("v20", "v40"):
        later = pl.col("video") > video
        expected = evaluation.subset(later).metrics["AP"]
        assert evaluation.summary(later).collect()["AP"][1] == expected
        assert (
            comparison.summary(later).filter(video=True, model="new", metric="AP").collect()["value"].item() == expected
        )
    assert evaluation.summary(["label", pl.col("label") == "car"]).collect_schema().names()[:2] == [
        "label",
        "label_group",
    ]
    comparison.report(tmp_path / "a.html")
    evaluation.report(tmp_path / "b.html", by=pl.col("area") > 1000)
    assert "new against old, by video" in str(comparison)


@pytest.mark.parametrize(
    ("by", "cause"),
    [
        (pl.col("score") > 0.5, "expression of 'score'"),
        (pl.col("x1").mean(), "a value for each"),
        (pl.col("light") + 1, "Cannot evaluate"),
        (pl.col("x1", "y1") > 5, "expression for one column"),
        ([pl.col("x1") > 5, pl.col("x1") > 9], "two columns named 'x1'"),
        (pl.lit(1), "must name a column"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_expression_that_cannot_slice(by, cause):
    with pytest.raises(bs.InputError, match=cause):
        street("new").summary(by)


@pytest.mark.parametrize("home", [0, 2])
def test_a_column_of_measurements_is_refused_with_advice_that_works(home):
    boxes = pl.DataFrame({"image": range(2000)}).with_columns(label=1, x=0, y=0, w=9, h=9)
    tables = [boxes, boxes.with_columns(score=1), boxes.select("image")]
    tables[home] = tables[home].with_columns(blur=np.linspace(0, 1, 2000))
    with pytest.raises(bs.InputError, match="2,000 slices") as caught:
        (evaluation := bs.evaluate(*tables)).summary("blur")
    advice = re.search(r"by=(pl.*)", str(caught.value))[1]
    assert evaluation.counts(0.5, by=eval(advice)).collect()["tp"].to_list() == pytest.approx([500] * 4, abs=1)


def test_a_slice_of_one_size_has_no_figures_for_another():
    """Some of this scene's areas lie exactly on the borders."""
    for row in draw_scene(12).evaluate(protocol="coco").summary("size").collect().rows(named=True):
        assert {name: row[name] for name in ("APs", "APm", "APl") if row[name] is not None} == {
            f"AP{row['size'][0]}": row["AP"]
        }


@pytest.fixture(scope="module")
def large():
    return World(3000, protocol=QUICK).evaluations(0)["new"]


def test_a_random_tenth_of_the_references_gets_the_figures_of_the_rest(large):
    marked = large.with_references(large.references.collect().with_columns(rare=pl.row_index().shuffle(0) % 10 == 0))
    for table, columns in (
        (marked.summary("rare"), ["AP", "AR"]),
        (marked.counts(0, by="rare"), ["precision", "recall", "f1"]),
        (marked.operating_points(by="rare"), ["f1"]),
        (marked.lrp(by="rare"), ["lrp"]),
        (marked.log_average_miss_rate(by="rare"), ["lamr"]),
        (marked.error_impact(by="rare").filter(error="background"), ["ap", "gain"]),
    ):
        common, rare = table.select(columns).collect().rows()
        assert rare == pytest.approx(common, abs=0.03)
    whole = marked.counts(0).select("tp", "fp", "fn").collect().row(0)
    assert marked.counts(0, by="rare").select("tp", "fp", "fn").sum().collect().row(0) == pytest.approx(
        whole, rel=0.002
    )


def test_shares_by_hand():
    """Three cats and a hidden one are found. Two false cats, a false dog and a hidden bird are left."""
    references = pl.DataFrame(
        {"label": ["cat"] * 4 + ["bird"], "x": [0, 20, 40, 60, 80], "hidden": [False] * 3 + [True] * 2}
    )
    detections = pl.DataFrame({"label": ["cat"] * 6 + ["dog"], "x": [200, 0, 20, 40, 60, 220, 240]})
    sides = (
        side.with_columns(image=1, y=0, w=9, h=9)
        for side in (references, detections.with_columns(score=0.9 - pl.row_index() / 10))
    )
    evaluation = bs.evaluate(*sides, iou=0.5)
    assert evaluation.counts(0, by=["hidden", "label"]).select("label", "fp", "precision").collect().rows() == [
        *[("bird", 0, None), ("cat", 1.5, 2 / 3), ("dog", pytest.approx(0.6), 0)],
        *[("bird", 0, None), ("cat", 0.5, 2 / 3), ("dog", pytest.approx(0.4), 0)],
    ]
    assert evaluation.average_precision("hidden").filter(label="cat").collect()["ap"].to_list() == pytest.approx(
        [0.8, 0.8]
    )
    background = evaluation.confusion(0, by="hidden").filter(pl.col("reference_label").is_null(), detection_label="cat")
    assert background.collect()["count"].to_list() == [1.5, 0.5]
    assert evaluation.calibration(by="hidden", bins=1).collect()["precision"].to_list() == pytest.approx([2 / 3, 2 / 3])


def finding(evaluation, *columns):
    found = findings.weakest_slice([Slices.of(evaluation, column) for column in columns], "AP", 0)
    return next((each.text for each in found), None)


@pytest.mark.parametrize("home", ["images", "references"])
@pytest.mark.parametrize("share", [0.5, 0.1])
def test_a_coin_toss_is_seldom_a_finding(home, share):
    alarms = 0
    for seed in range(40):
        tossed = STREETS[home].with_columns(coin=np.random.default_rng(seed).random(len(STREETS[home])) < share)
        alarms += finding(street("new", **{home: tossed}), "coin") is not None
    assert alarms <= 2


def scene_with(found_share, images=600, **columns):
    """Five objects an image, each found with the chance that an expression gives."""
    rng = np.random.default_rng(0)
    listed = pl.DataFrame({"image": rng.permutation(images)}).with_columns(**columns)
    boxes = listed.join(pl.DataFrame({"x": range(0, 100, 20)}), how="cross").with_columns(y=0, w=9, h=9)
    boxes = boxes.with_columns(label=pl.col("kind") if "kind" in columns else 0, luck=rng.random(len(boxes)))
    sides = (boxes, boxes.filter(pl.col("luck") < found_share).with_columns(score=pl.col("luck")))
    return bs.evaluate(*(side.drop(list(columns)) for side in sides), listed, QUICK)


def test_a_slice_that_only_has_harder_classes_is_no_finding():
    row = pl.row_index()
    evaluation = scene_with(
        pl.when(kind=1).then(0.4).otherwise(0.9), place=row < 300, kind=((row < 300) ^ (row % 10 == 0)).cast(int)
    )
    counts = evaluation.counts(0, by="place").collect()
    assert counts["recall"][1] < counts["recall"][0] - 0.3
    assert finding(evaluation, "place") is None


def test_the_weakest_slice_is_named_and_not_the_widest_gap():
    row = pl.row_index()
    share = pl.when(lens=0).then(1.0).when(light=0).then(0.35).otherwise(0.55)
    evaluation = scene_with(share, lens=(row % 10).clip(0, 1), light=row // 10 % 2)
    assert "where light is 0" in finding(evaluation, "lens", "light")
    gaps = evaluation.slice_gaps("lens").collect()
    aps = evaluation.summary("lens").collect()["AP"].to_list()
    assert [*gaps["value"], *gaps["elsewhere"].reverse()] == pytest.approx(aps * 2)


def test_a_few_videos_that_fail_altogether_are_the_weakest_slice():
    fog = pl.col("image").str.head(3).is_in(["v03", "v17", "v40"])
    evaluation = street(STREETS["new"].filter(~fog).lazy(), images=STREETS["images"].with_columns(fog=fog))
    assert "AP is 0.000 where fog is True" in finding(evaluation, "camera", "light", "fog")


def test_a_few_videos_drawn_at_random_are_seldom_a_finding():
    evaluation, videos = street("new"), STREETS["images"]["video"].unique().sort()
    chosen = (pl.col("video").is_in(videos.sample(3 + seed % 9, seed=seed).implode()) for seed in range(80))
    assert sum(finding(evaluation, expression) is not None for expression in chosen) <= 4


def test_a_planted_weakness_of_some_references_is_found_by_parts_too():
    rng = np.random.default_rng(0)
    references = STREETS["references"].with_columns(dim=rng.random(len(STREETS["references"])) < 0.1)
    outcomes = street("new", references).outcomes().collect().head(len(STREETS["new"]))
    detections = (
        STREETS["new"].filter(~outcomes["dim"].fill_null(False) | pl.Series(rng.random(len(outcomes)) < 0.6)).lazy()
    )
    whole, parted = (street(detections, references, part_size=size) for size in (None, 1000))
    assert "where dim is True" in finding(whole, "dim")
    assert_frame_equal(parted.slice_gaps(["dim", "light"]), whole.slice_gaps(["dim", "light"]))

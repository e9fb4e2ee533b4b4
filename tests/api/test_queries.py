"""The conventions of the result tables."""

import pickle
import subprocess
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import yard
from support.common import exactly
from support.queries import QUERIES
from support.yard import DETECTIONS, REFERENCES, table

import boxscore as bs
from boxscore.protocols import PROTOCOLS


@pytest.fixture
def evaluation():
    return bs.evaluate(
        table(REFERENCES), table(DETECTIONS), yard.sizes().with_columns(night=pl.Series([True, False, True, None]))
    )


@pytest.mark.parametrize("dtype", [pl.Float16, pl.Float32, pl.Float64])
def test_a_score_exactly_on_the_threshold_is_accepted(dtype):
    evaluation = bs.evaluate(table(REFERENCES), table(DETECTIONS).cast({"score": dtype}))
    for threshold in (0.7, {"goat": 0.7, "hay bale": 0.9}):
        assert evaluation.counts(threshold).collect()["tp"].item() == 3
        assert evaluation.outcomes(threshold).collect()["outcome"][3] == "tp"
    assert evaluation.sweep([0.7, 0.71]).collect()["tp"].to_list() == [2, 3]


def test_thresholds_by_label(evaluation):
    thresholds = pl.DataFrame({"label": ["hay bale", "goat"], "threshold": [None, 0.8]})
    assert evaluation.counts(thresholds.lazy(), by="label").collect().rows() == [
        ("goat", 1, 1, 3, 1 / 2, 1 / 4, 1 / 3),
        ("hay bale", 0, 0, 2, None, 0, 0),
    ]
    with pytest.raises(bs.InputError, match="no threshold for the classes 'hay bale'"):
        evaluation.counts({"goat": 0.5})
    with pytest.raises(bs.InputError, match="must be a number"):
        evaluation.counts(float("nan"))


def test_slices_come_in_order_with_nulls_last(evaluation):
    assert evaluation.counts(0, by=["night", "label"]).collect()[:, :5].rows() == [
        (False, "goat", 2, 0, 0),
        (True, "goat", 1, 0, 1),
        (True, "hay bale", 2, 0, 0),
        (None, "goat", 0, 1, 0),
    ]
    with pytest.raises(bs.InputError, match=r"Cannot slice by 'day'\. Choose from 'label', 'size', 'image'"):
        evaluation.summary("day")


def test_a_name_in_two_tables_is_not_guessed():
    evaluation = bs.evaluate(
        table(REFERENCES).with_columns(night=True), table(DETECTIONS), yard.sizes().with_columns(night=True)
    )
    with pytest.raises(bs.InputError, match="could mean the images or the references"):
        evaluation.summary("night")


def test_the_users_own_size_ranges():
    evaluation = bs.evaluate(table(REFERENCES), table(DETECTIONS), sizes={"tiny": (0, 600), "rest": (600, 1e9)})
    assert evaluation.counts(0, by="size").collect()[:, :4].rows() == [("tiny", 1, 0, 0), ("rest", 4, 1, 1)]
    assert evaluation.metrics["AP_tiny"] == exactly(0.6)


def test_limits_show_as_their_decimals(evaluation):
    assert evaluation.mean_average_precision().collect()["iou"].to_list() == [step / 20 for step in range(10, 20)]


def test_seven_of_ten_does_not_reach_the_recall_point_just_above():
    references = table([(image, "goat", 0, 0, 9, 9) for image in range(10)])
    evaluation = bs.evaluate(references, references.head(7).with_columns(score=1))
    assert evaluation.metrics["AP"] == exactly(70 / 101)
    assert evaluation.pr_curve().collect()["recall"].to_list() == [hits / 10 for hits in range(1, 8)]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_no_detections_give_zero_and_no_references_undefined(protocol):
    references, detections = table(REFERENCES).with_columns(kind=1), table(DETECTIONS)
    for true, found, expected in (
        (references, [], 0),
        (references.clear(), detections, None),
        (references.clear(), [], None),
    ):
        evaluation = bs.evaluate(true, found, protocol=protocol)
        assert evaluation.metrics["AP"] == expected
        assert len(evaluation.outcomes(0.5).collect()) == len(true) + len(found)
        assert protocol in str(evaluation)
        for query in QUERIES.values():
            assert query(evaluation, ["image", "size", "kind"]).collect().columns[:3] == ["image", "size", "kind"]


def test_outcomes_keep_the_users_columns():
    references = table(REFERENCES).with_columns(id=pl.row_index() + 10, source=pl.lit("drawn"), outcome=1, tags=["a"])
    detections = table(DETECTIONS).with_columns(source=pl.lit("model"), **{"^odd.*$": 5})
    assert bs.evaluate(references, detections).outcomes().collect().row(1, named=True) == {
        "image": "pen_1", "label": "hay bale", "outcome": "tp", "reason": None, "score": 0.9, "iou": 110 / 130,
        "detection": 1, "reference": 1,
        "detection_x1": 410, "detection_y1": 200, "detection_x2": 530, "detection_y2": 300,
        "reference_x1": 400, "reference_y1": 200, "reference_x2": 520, "reference_y2": 300,
        "detection_source": "model", "^odd.*$": 5,
        "reference_id": 11, "reference_source": "drawn", "reference_outcome": 1, "tags": ["a"],
    }  # fmt: skip


def test_every_reason():
    references = table([("a", "goat", x, 0, 10, 10) for x in (0, 1, 100, 200, 300, 400)])
    references = references.with_columns(crowd=pl.col("x") == 100, ignore=pl.col("x") == 200)
    detections = table([("a", "goat", x, 0, 10, 10, 1 - x / 1000) for x in (0, 100, 200, 201, 308, 400)])
    outcomes = bs.evaluate(references, detections, max_detections=5).outcomes().collect()
    assert outcomes.select("outcome", "reason").rows() == [
        ("tp", None),
        ("ignored", "crowd"),
        ("ignored", "ignored_reference"),
        ("fp", "duplicate"),
        ("fp", "low_iou"),
        ("ignored", "over_cap"),
        ("fn", "detection_taken"),
        ("fn", "low_iou"),
        ("fn", "no_overlap"),
    ]


def test_the_summary_says_when_a_cap_changes_the_figure():
    references = table([("a", "goat", 0, 0, 9, 9)])
    misses, hit = [("a", "goat", 50 + x, 50, 9, 9, 0.9) for x in range(100)], ("a", "goat", 0, 0, 9, 9, 0.1)
    assert bs.evaluate(references, table([*misses, hit])).notes == (
        "COCO's cap of 100 detections per image and class would leave out 1 and make AP 0.000.",
    )
    assert "without it, AP would be 0.010" in str(bs.evaluate(references, table([*misses, hit]), protocol="coco"))
    assert bs.evaluate(references, table([*misses, (*hit[:6], 1.5)])).notes == ()


def test_a_changed_protocol_names_its_changes():
    protocol = bs.Protocol.named("coco").replace(max_detections=300)
    evaluation = bs.evaluate(table(REFERENCES), table(DETECTIONS), protocol=protocol)
    assert str(evaluation).startswith(
        "Protocol coco (max_detections=300): 4 images, 2 classes, 6 references, 6 detections"
    )
    assert "AR300" in evaluation.metrics


def test_users_text_stays_text():
    evaluation = bs.evaluate(table(REFERENCES), table([*DETECTIONS, ("pen_1", "<script>\x1b[2J", 0, 0, 1, 1, 1)]))
    assert "&lt;script&gt;" in evaluation._repr_html_()
    assert "<script>" not in evaluation._repr_html_()
    assert "\x1b" not in str(evaluation)


def test_an_evaluation_pickles(evaluation):
    assert_frame_equal(
        pickle.loads(pickle.dumps(evaluation)).summary("night").collect(), evaluation.summary("night").collect()
    )


def test_importing_loads_no_charting_library():
    code = "import sys, boxscore; boxscore.evaluate; print(sorted({'altair', 'pandas', 'PIL'} & set(sys.modules)))"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.strip() == "[]"
    )


def test_results_do_not_follow_later_changes_to_the_inputs():
    frame, scores = table(DETECTIONS).to_pandas().assign(track=7), table(DETECTIONS)["score"].to_numpy().copy()
    runs = [bs.evaluate(table(REFERENCES), each) for each in (frame, table(DETECTIONS).with_columns(score=scores))]
    frame.loc[0, ["score", "track"]], scores[0] = 0, 0
    assert [run.counts(0.95).collect()["tp"].item() for run in runs] == [1, 1]
    assert runs[0].outcomes().collect()["track"][0] == 7


def test_a_sweep_takes_no_mapping(evaluation):
    with pytest.raises(bs.InputError, match="must be a number"):
        evaluation.sweep({1: 0.5})


def test_slices_by_values_that_python_would_round():
    references = table(REFERENCES).with_columns(time=(pl.row_index() % 2 + 1).cast(pl.Datetime("ns")))
    assert bs.evaluate(references, table(DETECTIONS)).counts(0, by="time").collect()["tp"].to_list() == [3, 2]


def test_class_agnostic_outcomes_keep_the_input_order_and_the_labels():
    outcomes = bs.evaluate(table(REFERENCES), table(DETECTIONS), class_agnostic=True).outcomes().collect()
    assert outcomes["detection_own_label"].to_list() == [*table(DETECTIONS)["label"], None]

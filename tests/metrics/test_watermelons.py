import polars as pl
import pytest
from support.common import WATERMELONS, exactly

TABLE = [
    (0.95, 0, 0, 3, None, 0),
    (0.85, 1, 0, 2, 1, 1 / 3),
    (0.60, 2, 3, 1, 2 / 5, 2 / 3),
    (0.30, 3, 4, 0, 3 / 7, 1),
]
COLUMNS = ["threshold", "tp", "fp", "fn", "precision", "recall"]


def test_sweep(watermelons):
    assert watermelons.sweep([0.3, 0.95, 0.6, 0.85]).select(COLUMNS).collect().rows() == TABLE


@pytest.mark.parametrize("row", TABLE)
def test_counts(watermelons, row):
    assert watermelons.counts(row[0]).select(COLUMNS[1:]).collect().row(0) == row[1:]


@pytest.mark.parametrize("row", TABLE)
def test_command_line(command, row):
    _, printed = command(*WATERMELONS, "--threshold", row[0], "--json")
    assert tuple(printed["counts"][name] for name in COLUMNS) == row


def test_undefined_precision_shows_as_a_dash(command):
    _, printed = command(*WATERMELONS, "--threshold", 0.95)
    assert "tp  fp  fn  precision  recall     f1\n 0   0   3          -   0.000  0.000" in printed


def test_outcomes(watermelons):
    assert watermelons.outcomes(0.6).select("letter", "outcome", "reason", "melon", "iou").collect().rows() == [
        ("A", "tp", None, "large", 2754 / 3190),
        ("B", "tp", None, "slice", 0.82),
        ("C", "fp", "no_overlap", None, 0),
        ("D", "fp", "low_iou", "small", 672 / 1882),
        ("E", "fp", "no_overlap", None, 0),
        ("F", "rejected", "below_threshold", None, None),
        ("G", "rejected", "below_threshold", None, None),
        (None, "fn", "below_threshold", "small", 672 / 1882),
    ]


def test_curve_and_its_area(watermelons):
    curve = watermelons.pr_curve().collect()
    assert curve["precision"].to_list() == [1, 1, 2 / 3, 2 / 4, 2 / 5, 3 / 6, 3 / 7]
    assert curve["interpolated_precision"].to_list() == [1, 1, 2 / 3, 1 / 2, 1 / 2, 1 / 2, 3 / 7]
    assert watermelons.metrics["AP50"] == exactly((67 + 34 / 2) / 101)


def test_another_limit_is_matched_on_demand(watermelons):
    assert watermelons.outcomes(iou=0.3).filter(pl.col("outcome") == "tp").collect()["letter"].to_list() == list("ABD")

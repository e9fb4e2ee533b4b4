"""Thresholds and names stay true when a report shortens them."""

import numpy as np
import polars as pl
import pytest
from support.common import ROOT

import boxscore as bs
from boxscore.report.slider import Slider
from boxscore.report.words import without_folders, written_threshold

DEMO = ROOT / "data" / "synthetic"


@pytest.mark.parametrize(
    ("threshold", "written"),
    [
        (0.4479, "0.447"),
        (float(np.float32(0.7)), "0.7"),
        (0.99989012, "0.99989"),
        (0.00012345, "0.000123"),
        (-3.14159, "-3.142"),
        (1.0, "1.0"),
        (0.0, "0.0"),
        (1e300, "1e+300"),
    ],
)
def test_a_written_threshold_accepts_its_score(threshold, written):
    assert written_threshold(threshold) == written


def test_the_slider_starts_at_the_best_f1_of_saturated_scores():
    found = pl.read_csv(DEMO / "new.csv").with_columns(score=1 / (1 + (5 - 30 * pl.col("score")).exp()))
    evaluation = bs.evaluate(DEMO / "references.csv", found)
    start = Slider.of(evaluation, found["score"], None, 0.5).overall_start
    assert start["f1"] == pytest.approx(evaluation.operating_points(by=None).collect()["f1"].item(), abs=0.002)


@pytest.mark.parametrize(
    ("names", "shown"),
    [
        (["/home/me/runs/best", "best"], ["runs/best", "best"]),
        (["/best", "best"], ["best (1)", "best"]),
        (["file:///home/me/a.png", "../../me/b", "~/c", "~me\\d", "cats/e"], ["a.png", "b", "c", "d", "cats/e"]),
        ([None, "none"], ["(none)", "none"]),
    ],
)
def test_names_lose_their_folders_and_stay_apart(names, shown):
    assert without_folders(names) == shown


def test_a_comparison_too_small_to_test_says_so_and_takes_any_threshold(tmp_path):
    found = pl.read_csv(DEMO / "new.csv")
    old, new = (bs.evaluate(DEMO / "references.csv", side, DEMO / "images.csv") for side in (found, found.clear()))
    comparison = bs.compare({"old": old, "new": new}, cluster="camera", resamples=20)
    comparison.report(path := tmp_path / "report.html", threshold={"old": old.operating_points(), "new": 0.5})
    page = path.read_text(encoding="utf-8")
    assert "differs from old by \N{MINUS SIGN}0.669 overall, on too few images or clusters to test" in page
    assert "could be chance" not in page


def test_a_report_that_cannot_be_written_is_refused_before_the_work(command, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    assert "is not an HTML file" in command("no such references", "no such detections", "--report", notes)[1]

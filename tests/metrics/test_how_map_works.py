"""Each step of docs/how-map-works.md gives what the engine gives, and the figures that the page prints."""

import re

import pytest
from support.common import ROOT

PAGE = (ROOT / "docs" / "how-map-works.md").read_text(encoding="utf-8")


def same(expected):
    return pytest.approx(expected, abs=1e-15, rel=0)


@pytest.fixture
def page(monkeypatch):
    monkeypatch.chdir(ROOT)
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), names := {})
    return names


def test_iou_and_matching(page, watermelons):
    ious = {(found, true): iou for found, true, _, iou in page["pairs"].iter_rows()}
    for limit in (percent / 100 for percent in range(50, 100, 5)):
        made = watermelons.matches().filter(iou_limit=limit).collect()
        assert page["match"](limit) == dict(zip(made["detection"], made["reference"], strict=True))
        assert [ious[pair] for pair in made.select("detection", "reference").rows()] == same(made["iou"].to_list())


def test_precision_and_recall(page, watermelons):
    counts = watermelons.counts(0.6).select("precision", "recall").collect().row(0)
    assert (page["precision"], page["recall"]) == counts == (2 / 5, 2 / 3)


@pytest.mark.parametrize(
    ("ours", "theirs"), [("recall", "recall"), ("precision", "precision"), ("envelope", "interpolated_precision")]
)
def test_the_curve(ours, theirs, page, watermelons):
    values = watermelons.pr_curve().collect()[theirs].to_list()
    assert page["curve"][ours].to_list() == same(values)
    assert " | ".join([ours.capitalize(), *(f"{value:.2f}" for value in values)]) in PAGE


def test_ap_and_its_means(page, watermelons):
    assert [page["ap"], watermelons.metrics["AP50"]] == same([84 / 101] * 2)
    assert page["by_limit"] == same(page["ev"].mean_average_precision().collect()["map"].to_list())
    assert page["overall"] == same(page["ev"].metrics["AP"])

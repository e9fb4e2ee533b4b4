"""The reports in a real browser. BOXSCORE_BROWSER names it, and then these tests fail rather than skip without it."""

import os
import shutil

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright
from support.shown import HOSTILE, SYNTHETIC, demo, hostile, many_classes, tables, without

import boxscore as bs

COUNTS = ("tp", "fp", "fn", "precision", "recall", "f1")
AT_EVERY_STOP = """(slider) => Array.from({length: Number(slider.max) + 1}, (_, stop) => {
    slider.value = stop;
    slider.dispatchEvent(new Event("input"));
    const texts = (cells) => [...cells].map((cell) => cell.textContent);
    const classes = [...document.querySelectorAll("#class-table tbody tr")].map((row) => texts(row.cells).slice(-6));
    return [document.querySelector("output").textContent, texts(document.querySelectorAll("#counts dd")), classes];
})"""
CUT_OFF = """[...document.querySelectorAll(".chart text")].filter((text) => {
    const [own, chart] = [text, text.ownerSVGElement].map((each) => each.getBoundingClientRect());
    return own.left < chart.left - 2 || own.right > chart.right + 2 || own.bottom > chart.bottom + 2;
}).map((text) => text.textContent)"""


@pytest.fixture(scope="module")
def browser():
    named = os.environ.get("BOXSCORE_BROWSER")
    found = next(filter(None, map(shutil.which, [named] if named else ["chromium", "google-chrome"])), None)
    if not found:
        (pytest.fail if named else pytest.skip)("The reports were not opened in a browser: Chromium was not found.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


@pytest.fixture
def opened(browser, tmp_path):
    """Write a report and open it. Every chart must draw, with no complaint and no request."""
    context, trouble = browser.new_context(offline=True), []

    def write_and_open(subject, **options):
        path = tmp_path / "report.html"
        subject.report(path, **options)
        page = context.new_page()
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_function("() => !document.querySelector('[aria-busy=true]')")
        assert not trouble
        assert page.locator(".chart svg").count() == page.locator(".chart").count() > 0
        return page

    yield write_and_open
    context.close()
    assert not trouble


def as_shown(counts):
    rows = counts.select(COUNTS).collect().rows()
    return [
        ["\N{EN DASH}" if n is None else f"{n:,}" if isinstance(n, int) else f"{n:.3f}" for n in row] for row in rows
    ]


def column(page, place):
    return page.locator(f"#class-table tbody tr:visible td:nth-child({place})").all_inner_texts()


def rescored(score):
    references, detections = tables(list("abcdefgh"), [1, 2, 3])
    return bs.evaluate(references, detections.with_columns(score=score))


def test_every_chart_draws_and_the_page_fits_a_phone(opened):
    old, new = demo("old"), demo()
    for subject, charts in [(new, 7), (bs.compare({"old": old, "new": new}, by="light", resamples=200), 4)]:
        page = opened(subject, pictures=SYNTHETIC / "pictures")
        assert page.locator(".chart:has(.role-mark :is(path, line))").count() == charts
        assert page.evaluate("document.images.length && [...document.images].every((image) => image.naturalWidth)")
        page.set_viewport_size({"width": 360, "height": 740})
        page.wait_for_function(
            "() => [...document.querySelectorAll('.chart svg')].every((svg) => svg.clientWidth < 360)"
        )
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate(CUT_OFF) == []


@pytest.mark.parametrize(
    "score",
    [
        None,
        pl.col("score").round(1).cast(pl.Float32),
        pl.col("score") * 2000 - 900,
        pl.col("score") / 1e4 + 0.9999,
    ],
    ids=["demo", "float32 on the stops", "not probabilities", "bunched"],
)
def test_the_slider_equals_counts(opened, score):
    evaluation = demo() if score is None else rescored(score)
    stops = opened(evaluation).locator("#slider").evaluate(AT_EVERY_STOP)
    for threshold, overall, classes in stops[:: 1 if score is None else 3]:
        assert [overall] == as_shown(evaluation.counts(float(threshold)))
        assert classes == as_shown(evaluation.counts(float(threshold), by="label"))
    assert stops[0][1] == as_shown(evaluation.counts(float("-inf")))[0]
    assert len({tuple(overall) for _, overall, _ in stops}) > 8


def test_a_rate_between_two_thousandths_rounds_as_in_python(opened):
    references, _ = tables(list("abcd"), [1])
    page = opened(bs.evaluate(references, references.head(1).with_columns(score=0.5)))
    assert page.locator("#counts [data-live=recall]").inner_text() == f"{1 / 16:.3f}" == "0.062"


def test_the_keyboard_the_class_menu_and_thresholds_by_class(opened):
    evaluation = demo()
    points = evaluation.operating_points(min_precision=0.9)
    page = opened(evaluation, threshold=points)
    counts = page.locator("#counts dd")
    assert [counts.all_inner_texts()] == as_shown(evaluation.counts(points))
    page.locator("#slider").press("End")
    page.locator("#slider").press("PageDown")
    page.select_option("#scope", label="cone")
    assert [counts.all_inner_texts()] == as_shown(evaluation.counts(0.9, by="label").filter(label="cone"))
    page.wait_for_selector("[data-chart=sweep] line[stroke-dasharray='3,3']", state="attached")
    page.click("#reset")
    assert [counts.all_inner_texts()] == as_shown(evaluation.counts(points, by="label").filter(label="cone"))


def test_the_class_table_sorts_and_filters(opened):
    evaluation = many_classes(40)
    page = opened(evaluation, threshold=0.8)
    precisions = evaluation.counts(0.8, by="label").collect()["precision"]
    assert precisions.has_nulls()
    for descending in (False, True):
        page.click("#class-table th[data-live=precision]")
        wanted = precisions.sort(descending=descending, nulls_last=True)
        assert column(page, 10) == ["\N{EN DASH}" if value is None else f"{value:.3f}" for value in wanted]
    page.click("#class-table th.name")
    page.fill("#classes input", "SS 3")
    assert column(page, 1) == ["class 3", *(f"class {number}" for number in range(30, 40))]
    page.locator("#slider").press("Home")  # Sorted rows must still get their own counts.
    assert column(page, 7)[0] == as_shown(evaluation.counts(0, by="label").filter(label="class 3"))[0][0]


def test_hostile_names_show_as_text(opened, tmp_path):
    (evaluation, columns), title = hostile(), "</title></script><h1>mine"
    comparison = bs.compare({HOSTILE[6]: evaluation, HOSTILE[7]: hostile(1)[0]}, resamples=100)
    for subject in (evaluation, comparison):
        page = opened(subject, pictures=tmp_path, title=title)
        assert page.title() == page.inner_text("h1") == title
        assert set(HOSTILE) <= set(page.locator("td.name").all_text_contents())
        assert set(columns) <= set(page.locator("th button").all_text_contents())
        assert set(HOSTILE[:5]) <= set(page.locator(".chart text").all_text_contents())
        assert set(page.locator("figcaption b").all_text_contents()) & set(HOSTILE[6:])
        page.locator(".chart .role-mark [aria-label*='onerror']").last.hover(force=True)
        assert "<img src=x" in page.inner_text("#vg-tooltip-element")
        assert page.evaluate("[window.ran, document.images.length]") == [None, 0]


@pytest.mark.parametrize(
    ("side", "counts"), [("references", "0 5 0 0.000 - 0.000"), ("detections", "0 0 3 - 0.000 0.000")]
)
def test_a_report_on_nothing_says_so(opened, side, counts):
    page = opened(without(side), threshold=0.6)
    assert f"No {side}" in page.inner_text(".findings")
    assert page.locator("#counts dd").all_inner_texts() == counts.replace("-", "\N{EN DASH}").split()


def test_the_slider_of_one_image_equals_counts(browser, watermelons, tmp_path):
    watermelons.plot.outcomes().save(tmp_path / "image.html", inline=True, embed_options={"renderer": "svg"})
    page = browser.new_page(offline=True)
    page.goto((tmp_path / "image.html").as_uri())
    for threshold in ("0.93", "0.61", "0.6", "0.42"):
        page.fill("input[type=range]", threshold)
        tp, fp, fn, *_ = watermelons.counts(float(threshold)).collect().row(0)
        expect(page.locator("svg text", has_text="precision")).to_contain_text(f"TP {tp} FP {fp} FN {fn} ")

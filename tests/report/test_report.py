"""What the reports say, and what they keep out of the page."""

import re
import shutil

import altair as alt
import polars as pl
import pytest
from PIL import Image
from support.common import ROOT
from support.shown import SYNTHETIC, demo, many_classes, tables, words

import boxscore as bs
from boxscore.report.words import without_folders


@pytest.fixture
def written(tmp_path):
    """Write a report, and return its page without Vega's own code."""

    def write(subject, **options):
        subject.report(tmp_path / "r.html", **options)
        page = (tmp_path / "r.html").read_text(encoding="utf-8")
        return re.sub(r'<script type="module">.*?</script>', "", page, count=1, flags=re.DOTALL)

    return write


def test_the_first_screen_has_the_figures_and_the_findings(written):
    evaluation = demo()
    first = words(written(evaluation).split('<section id="threshold">')[0])
    assert "Protocol standard 300 images 6 classes 1,781 references" in first
    assert all(f"{name} {value:.3f}" in first for name, value in evaluation.metrics.items())
    label, ap = evaluation.summary("label").sort("AP").select("label", "AP").collect().row(0)
    assert f"AP is lowest for {label} ({ap:.3f})" in first
    day, night = evaluation.summary("light").collect()["AP"]
    assert f"AP is {night:.3f} where light is night (75 images), against {day:.3f} for day." in first
    error = evaluation.error_impact().sort("gain").collect().row(-1, named=True)
    assert f"Costliest error {error['error'].capitalize()}" in first
    assert f"from {error['ap']:.3f} to {error['ap'] + error['gain']:.3f}" in first
    best = evaluation.sweep([step / 100 for step in range(101)]).sort("f1").collect().row(-1, named=True)
    assert f"At {best['threshold']}, {best['precision']:.1%} of the accepted detections are right" in first


def test_the_page_is_the_same_on_every_run_whatever_altair_is_set_to(written, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = written(demo(), by=["occluded", "size"], title="Nightly")
    with alt.theme.enable("dark"), alt.data_transformers.enable("json"):
        assert written(demo(), by=["occluded", "size"], title="Nightly") == first
        assert (alt.theme.active, alt.data_transformers.active) == ("dark", "json")
    assert [path.name for path in tmp_path.iterdir()] == ["r.html"]
    assert "<h1>Nightly</h1>" in first
    assert re.search(r"occluded AP .* size AP .* small", words(first))


def test_the_gallery_shows_the_worst_images_and_the_planted_mistakes(written):
    page = written(demo(), pictures=SYNTHETIC / "pictures", threshold=0.5)
    worst, suspects = (re.findall(r"<b>(\w+)\.png</b>", part) for part in page.split('id="suspects"'))
    assert worst == demo().worst_images(0.5).head(12).collect()["image"].to_list()
    assert len(set(suspects) & set(pl.read_csv(SYNTHETIC / "mistakes.csv")["image"])) >= 6
    assert page.count('<img src="data:image/jpeg') == len(worst) + len(suspects)
    assert str(ROOT) not in page


@pytest.mark.parametrize("unit", [1, 200], ids=["pixels", "normalised"])
def test_boxes_lie_where_they_belong_on_a_picture(written, tmp_path, unit):
    Image.new("RGB", (200, 100)).save(tmp_path / "7.png")
    sides = (1, 1) if unit == 1 else (200, 100)
    corners = {"x1": 20 / sides[0], "y1": 20 / sides[1], "x2": 100 / sides[0], "y2": 90 / sides[1]}
    references = pl.DataFrame({"image": [7], "label": "a", **corners})
    page = written(bs.evaluate(references, references.with_columns(score=0.5).clear()), pictures=tmp_path)
    assert re.search(r'class="box fn" style="inset:20.0% 50.0% 10.0% 10.0%"', page)
    assert 'class="frame" style="aspect-ratio:2.0;' in page


def test_no_path_is_written_and_no_picture_comes_from_outside_the_folder(written, tmp_path):
    (folder := tmp_path / "pictures").mkdir()
    shutil.copy(SYNTHETIC / "pictures" / "v01_1.png", tmp_path / "private.png")
    Image.new("RGB", (99, 40)).save(folder / "inside.jpg", comment=str(tmp_path))
    names = [str(folder / "inside.jpg"), str(tmp_path / "private.png"), "../private.png", "absent.png"]
    images = pl.DataFrame({"image": names, "folder": [str(tmp_path / name) for name in "aabb"]})
    references, detections = tables(["a", "b"], names)
    blind = bs.evaluate(references, detections.clear(), images)
    page = written(blind, pictures=folder)
    assert (page.count('class="frame"'), page.count("<img")) == (4, 1)
    models = {str(tmp_path / "old.csv"): bs.evaluate(references, detections, images), str(tmp_path / "new.csv"): blind}
    for each in (page, written(blind), written(bs.compare(models, resamples=100), pictures=folder)):
        assert tmp_path.name not in each


def test_paths_keep_what_tells_them_apart():
    assert without_folders(["/home/me/a/x.json", "/data/b/x.json", "val/1.jpg"]) == [
        "a/x.json",
        "b/x.json",
        "val/1.jpg",
    ]
    assert without_folders(["C:\\Users\\me\\1.jpg", 7, None]) == ["1.jpg", "7", "(none)"]


@pytest.mark.parametrize("protocol", ["coco", "lvis", "voc2007", "openimages", "ultralytics"])
def test_each_protocol_shows_its_own_metrics(written, protocol):
    orchard = ROOT / "data" / "orchard"
    evaluation = bs.evaluate(orchard / "references.csv", orchard / "detections.csv", protocol=protocol)
    text = words(written(evaluation, pictures=orchard))
    assert f"Protocol {protocol}" in text
    for name, value in evaluation.metrics.items():
        assert f"{name} " + ("\N{EN DASH}" if value is None else f"{value:.3f}") in text


@pytest.mark.parametrize("iou", [0.05, 0.75])
def test_counts_are_at_an_iou_limit_that_was_evaluated(written, iou):
    evaluation = bs.evaluate(*tables(["a", "b"], [1, 2]), iou=iou)
    tp = evaluation.counts(0, iou).collect()["tp"].item()
    assert f"True positives {tp} " in words(written(evaluation, threshold=0))


def test_a_column_that_cannot_be_sliced_by_is_passed_over_unless_asked_for(written):
    references, detections = tables(["a", "b"], [1, 2, 3, 4])
    images = pl.DataFrame(
        {"image": [1, 2, 3, 4]} | {name: [0, 0, 1, 1] for name in ("site", "size", "AP", "value", "rain")}
    )
    evaluation = bs.evaluate(references.with_columns(site=1), detections, images)
    assert re.findall(r"<button>(\w+)</button></th>\s*<th[^>]*><button>Images", written(evaluation)) == [
        "value",
        "rain",
    ]
    assert "AP by rain" in written(bs.compare({"a": evaluation, "b": evaluation}, resamples=100))
    with pytest.raises(bs.InputError, match="'site' could mean"):
        written(evaluation, by="site")


def test_a_report_on_1200_classes_is_small(written):
    assert len(written(many_classes(1200))) < 2_500_000


def test_a_comparison_leads_with_what_got_better_and_worse(written):
    comparison = bs.compare({"old": demo("old"), "new": demo()}, resamples=400)
    page = written(comparison, pictures=SYNTHETIC / "pictures", threshold=0.5)
    first = words(page.split('<section id="by0">')[0]).replace("\N{MINUS SIGN}", "-")
    assert "new is better than old overall, but worse where light is night." in first
    night = comparison.summary("light").filter(light="night", model="new", metric="AP").collect().row(0, named=True)
    assert f"Worse light night {night['difference']:+.3f}" in first
    assert f"{night['low']:+.3f} to {night['high']:+.3f}" in first
    lost, gained = (
        len(comparison.changes(0.5).filter(label="cone", change=way).collect()) for way in ("lost", "gained")
    )
    assert f" cone {lost} {gained} " in words(page.split('id="change-table"')[1])
    assert page.count("<img") == 12


def test_a_comparison_of_a_model_with_itself_or_with_nothing_claims_nothing(written):
    same = words(written(bs.compare({"a": demo(), "b": demo()}, by="light", resamples=100)))
    assert "b is not clearly better or worse than a overall." in same
    assert "No slice or class is clearly worse." in same
    alone = words(written(bs.compare({"a": demo()}, by="light", resamples=100)))
    assert f"AP is {demo().metrics['AP']:.3f}. Its 95% interval is" in alone


def test_bad_options_are_named_and_nothing_is_overwritten(watermelons, tmp_path):
    (data := tmp_path / "detections.csv").write_text("mine")
    for path, options, message in [
        (tmp_path, {}, "is a folder"),
        (data, {}, "is not an HTML file"),
        (data / "report.html", {}, "Cannot write the report"),
        (tmp_path / "r.html", {"pictures": tmp_path / "absent"}, "must be a folder"),
        (tmp_path / "r.html", {"by": "weather"}, "Cannot slice by 'weather'"),
        (tmp_path / "r.html", {"threshold": "high"}, "must be a number"),
    ]:
        with pytest.raises(bs.InputError, match=message):
            watermelons.report(path, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]

"""Charts show their table's figures, stay small, and leave Altair as they found it."""

import base64
import io
import re
import subprocess
import sys

import altair as alt
import numpy as np
import polars as pl
import pytest
import vl_convert
from PIL import Image
from support.common import exactly
from support.shown import HOSTILE, SYNTHETIC, demo, every_chart, hostile, many_classes, without

import boxscore as bs
from boxscore.charts.pictures import find_picture


def drawn_text(chart):
    """Every piece of text in the chart as Vega lays it out."""

    def walk(node):
        if "text" in node and node.get("opacity") != 0:
            yield from node["text"] if isinstance(node["text"], list) else [node["text"]]
        for item in node.get("items", []):
            yield from walk(item)

    return [str(text) for text in walk(vl_convert.vegalite_to_scenegraph(chart.to_dict())["scenegraph"])]


def test_evaluating_loads_no_charting_library():
    code = (
        f"import sys, boxscore; print(boxscore.evaluate({str(SYNTHETIC / 'references.csv')!r}, "
        f"{str(SYNTHETIC / 'new.csv')!r})); sys.exit(bool({{'altair', 'jinja2', 'vl_convert'}} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_the_steps_give_back_each_ap_however_long_the_curve():
    chart = demo().plot.pr_curve(iou=0.75)
    assert len(chart.data) < len(demo().pr_curve(0.75).collect()) / 3
    for label, ap in demo().average_precision().filter(iou=0.75).select("label", "ap").collect().rows():
        curve = chart.data.filter(series=f"{label} ({ap:.3f})")
        # A step that ends at a point has that point's height.
        steps = curve.select("recall", "interpolated_precision").rows()
        heights = [next((top for end, top in steps if end >= recall), 0) for recall in np.linspace(0, 1, 101)]
        assert np.mean(heights) == exactly(ap)
    assert chart.layer[0].mark.interpolate == "step-before"
    assert "score:Q" in [tip.shorthand for tip in chart.layer[-1].encoding.tooltip]


def test_a_rankings_steps_have_its_uninterpolated_ap_as_their_area():
    samples = pl.DataFrame({"score": [0.9, 0.8, 0.6, 0.6, 0.3], "relevant": [True, False, True, True, False]})
    ap = bs.ranking.average_precision(samples)
    chart = bs.charts.pr_curve(bs.ranking.pr_curve(samples), ap=ap, interpolated=False)
    assert (chart.data["recall"].diff() * chart.data["precision"]).sum() == exactly((1 + 2 * 3 / 4) / 3)
    assert "AP 0.833" in drawn_text(chart)
    by_query = bs.ranking.average_precision(samples.with_columns(query=pl.Series(list("aabbc"))), by="query")
    assert bs.charts.average_precision(by_query).data.select("row", "value").rows() == [("a", 1), ("b", 1), ("c", None)]


def test_a_thinned_sweep_has_only_rows_of_the_table_and_stays_close_to_all():
    table, points = demo().sweep().collect(), demo().plot.sweep().data
    figures = ["threshold", "precision", "recall", "f1"]
    assert len(points) < len(table) / 2
    assert set(points.select(figures).rows()) <= set(table.select(figures).rows())
    read = table.sort("threshold").join_asof(points.sort("threshold"), on="threshold", strategy="forward")
    assert all((read[name] - read[f"{name}_right"]).abs().max() <= 0.01 for name in ("precision", "recall"))


def test_the_order_of_a_tables_rows_changes_no_curve():
    table = demo().pr_curve().filter(label="person").collect()
    assert bs.charts.pr_curve(table.sample(fraction=1, shuffle=True, seed=0)).data.equals(
        bs.charts.pr_curve(table).data
    )


def test_methods_take_a_filtered_table_or_a_table_of_thresholds():
    evaluation, plot = demo(), demo().plot
    assert set(plot.pr_curve(evaluation.pr_curve().filter(pl.col("label") < "d")).data["series"]) == {
        "car",
        "cone",
        "cyclist",
    }
    assert set(plot.confusion(evaluation.confusion(0.5).filter(reference_label="car")).data["row"]) == {"car"}
    points = evaluation.operating_points()
    assert plot.confusion(points).data["count"].sum() == evaluation.confusion(points).collect()["count"].sum()
    assert plot.counts(points).data["boxes"].to_list() == list(
        evaluation.counts(points).collect()["tp", "fn", "fp"].row(0)
    )
    assert plot.counts(evaluation.counts(0.5, by="light").head(1)).data["row"].unique().to_list() == ["day"]


def test_undefined_is_a_dash_or_a_gap(watermelons):
    assert drawn_text(watermelons.plot.summary()).count("\N{EN DASH}") == 2  # APl and ARl.
    above_all = watermelons.plot.sweep([0.5, 0.99]).data.row(-1, named=True)
    assert (above_all["precision"], above_all["precision_text"], above_all["recall"]) == (None, "\N{EN DASH}", 0)


@pytest.mark.parametrize(
    ("threshold", "tally"),
    [
        (0.95, "TP 0 FP 0 FN 3 precision \N{EN DASH} recall 0/3"),
        (0.6, "TP 2 FP 3 FN 1 precision 2/5 recall 2/3"),
        (0.3, "TP 3 FP 4 FN 0 precision 3/7 recall 3/3"),
    ],
)
def test_the_watermelons_teach_the_rules(watermelons, threshold, tally):
    text = [" ".join(line.split()) for line in drawn_text(watermelons.plot.outcomes(threshold))]
    assert f"Threshold {threshold} {tally}" in text
    assert ("0.66 · IoU 0.36 is too low" in text) == (threshold <= 0.66)


def test_a_float32_score_passes_its_own_threshold_in_the_picture():
    box = {"image": [1], "label": "a", "x1": 0, "y1": 0, "x2": 9, "y2": 9}
    evaluation = bs.evaluate(pl.DataFrame(box), pl.DataFrame(box).with_columns(score=pl.lit(0.7, pl.Float32)))
    assert any("TP 1" in line for line in drawn_text(evaluation.plot.outcomes(0.7)))


def test_one_image_lies_over_its_picture():
    chart = demo().plot.outcomes(image="v02_3", pictures=SYNTHETIC / "pictures")
    encoded = chart.layer[0].data["url"].item().removeprefix("data:image/jpeg;base64,")
    assert Image.open(io.BytesIO(base64.b64decode(encoded))).size == (640, 360)
    scales = chart.to_dict()["layer"][1]["encoding"]
    assert (scales["x"]["scale"]["domain"], scales["y"]["scale"]["domain"]) == ([0, 640], [360, 0])


def test_pictures_are_found_by_any_fitting_name_but_only_inside_their_folder(tmp_path):
    (folder := tmp_path.resolve() / "pictures").mkdir()
    for path in (folder / "a.b.JPG", folder / "7.png", tmp_path / "private.png"):
        Image.new("RGB", (8, 6)).save(path)
    (folder / "broken.png").write_text("no picture")
    (folder / "link.png").symlink_to(tmp_path / "private.png")
    Image.fromarray(np.array([[1000, 3000]], np.uint16)).save(folder / "thermal.png")

    for name in ("a.b", "a.b.JPG", "val/a.b.JPG", "C:\\data\\a.b.JPG", "/elsewhere/7.png", 7):
        assert find_picture(folder, {"image": name}).size == (8, 6)
    for name in (
        "../private.png",
        "..\\private",
        str(tmp_path / "private.png"),
        "link",
        "broken",
        "",
        "a\0",
        "x" * 999,
    ):
        assert find_picture(folder, {"image": 0, "file": name}) is None
    assert np.asarray(find_picture(folder, {"image": "thermal"}))[0, :, 0].tolist() == [0, 255]


def test_charts_of_1200_classes_are_small_and_say_what_they_leave_out():
    charts = every_chart(many_classes(1200), by="label")
    for name, chart in charts.items():
        assert len(chart.data) < 5000, name
        assert chart.to_dict(validate=False).get("height", 0) <= 1100, name
    for name in ("pr_curve", "sweep", "summary", "average_precision", "confusion", "counts", "operating_points"):
        assert re.search(r"of 1,(199|200)", " ".join(charts[name].title.subtitle)), name  # One has no detection.


def test_few_confused_classes_keep_their_counts_and_the_rest_are_merged():
    evaluation = many_classes(40)
    table, cells = evaluation.confusion(0.1).collect(), evaluation.plot.confusion(0.1).data
    for label in set(cells["row"]) - {"(others)", "(background)"}:
        assert cells.filter(row=label)["count"].sum() == table.filter(reference_label=label)["count"].sum()
    mix_ups = table.filter(pl.col("reference_label") != pl.col("detection_label"))
    largest = mix_ups.sort("count", descending=True, maintain_order=True).row(0)
    assert largest in cells.select("row", "column", "count").rows()


@pytest.mark.parametrize("side", ["references", "detections"])
def test_charts_of_nothing_draw(side):
    for name, chart in every_chart(without(side)).items():
        assert chart.title.text in drawn_text(chart), name


def test_names_and_column_names_stay_text():
    evaluation, columns = hostile()
    assert set(HOSTILE[:6]) <= set(map(str.strip, drawn_text(evaluation.plot.summary("label"))))
    for column in columns:
        assert any(column in line for line in drawn_text(evaluation.plot.summary(column, metric="AP")))
        table = evaluation.pr_curve(by=column).collect()
        assert set(bs.charts.pr_curve(table).data["name"].str.strip_chars()) == {
            f"{key} · {label}" for key, label, *_ in table.rows()
        }


def test_charts_layer_concatenate_restyle_and_save_without_touching_altair(tmp_path):
    def settings():
        return alt.theme.active, alt.data_transformers.active, alt.data_transformers.options, alt.renderers.active

    before, plot = settings(), demo().plot
    floor = alt.Chart().mark_rule().encode(y=alt.datum(0.9))
    both = ((plot.pr_curve() + floor).properties(title="Mine") | plot.confusion(0.5)).configure_axis(grid=False)
    both.save(tmp_path / "both.svg")
    assert "Mine" in (tmp_path / "both.svg").read_text(encoding="utf-8")
    assert str(demo().counts(0.5, by="label").collect()["tp"][0]) in drawn_text(both)
    assert settings() == before


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda plot: plot.pr_curve(demo().counts(0.5)), "needs the columns 'score'"),
        (lambda plot: bs.charts.sweep([1, 2]), "takes a Polars table, not list"),
        (lambda plot: plot.summary(metric="F1"), "no metric 'F1'"),
        (lambda plot: plot.outcomes(image="nowhere"), "no image 'nowhere'"),
        (lambda plot: plot.outcomes(demo().outcomes()), "draws one image"),
        (lambda plot: plot.outcomes(pictures=SYNTHETIC / "new.csv"), "must be a folder"),
        (lambda plot: bs.charts.pr_curve(demo().pr_curve(), ap=demo().average_precision()), "one row a curve"),
    ],
)
def test_bad_input_is_named(draw, message):
    with pytest.raises(bs.InputError, match=message):
        draw(demo().plot)


def test_a_comparisons_charts_show_each_model_and_each_verdict():
    comparison = bs.compare({"old": demo("old"), "new": demo()}, by="light", resamples=200)
    rows, wanted = comparison.plot.summary().data, comparison.summary().filter(model="new", metric="AP").collect()
    assert rows.select("row", "verdict").rows() == [("day", "better"), ("night", "worse")]
    assert rows.select("difference", "low", "high").equals(wanted.select("difference", "low", "high"))
    assert comparison.plot.summary([]).data["row"].to_list() == list(demo().metrics)
    for chart in (comparison.plot.pr_curve(), comparison.plot.sweep(), comparison.plot.mean_average_precision()):
        assert {"old", "new"} <= set(drawn_text(chart))

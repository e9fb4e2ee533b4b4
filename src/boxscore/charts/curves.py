"""Curves: precision against recall, rates against the threshold, mAP against the IoU limit, and miss rates."""

import dataclasses
from typing import Any

import altair as alt
import polars as pl

from boxscore.charts import theme, thinning
from boxscore.charts.lines import draw_lines
from boxscore.charts.shaping import MOST_PANELS, MOST_POINTS, RATES, Keyed, Table, checked, figures, first_names
from boxscore.errors import InputError

_SWEPT = {"Precision": "precision", "Recall": "recall", "F1": "f1"}


def pr_curve(table: Table, *, ap: Table | None = None, interpolated: bool = True) -> theme.Chart:
    """Precision against recall in steps, a curve for each class, slice, model or IoU limit of the table.

    `ap` is a table with the same keys and `ap`, for the legend. With `interpolated=False` the steps follow
    precision itself, and their area is the uninterpolated AP of `boxscore.ranking`.
    """
    precision, name = (
        ("interpolated_precision", "Interpolated precision") if interpolated else ("precision", "Precision")
    )
    keyed = Keyed.of(table, ["score", "recall", precision], ["precision", "interpolated_precision"])
    # A class without references has no recall, and so no curve.
    points = thinning.thin_pr_curve(dataclasses.replace(keyed, rows=keyed.rows.drop_nulls("recall")), precision)
    starts = points.unique("curve", keep="first", maintain_order=True).with_columns(recall=0.0)
    points = pl.concat([starts, points]).sort("curve", maintain_order=True)
    area = (pl.col("recall").diff() * pl.col(precision)).sum()
    return draw_lines(
        keyed,
        points if ap is None else _with_ap(keyed, points, ap),
        x=alt.X("recall:Q", scale=theme.unit_scale(), axis=theme.axis("Recall")),
        y=alt.Y(f"{precision}:Q", scale=theme.unit_scale(), axis=theme.axis(name)),
        shown={"Score": "score", "Recall": "recall", name: precision},
        merit=area if ap is None else pl.coalesce(pl.col("ap").first(), area),
        title="Precision against recall",
        steps="step-before",
    )


def sweep(table: Table) -> theme.Chart:
    """Precision, recall and F1 against the threshold, in a panel for each slice."""
    keyed = Keyed.of(table, ["threshold", *_SWEPT.values()], RATES)
    points = thinning.thin_sweep(dataclasses.replace(keyed, rows=keyed.rows.filter(pl.col("threshold").is_finite())))
    shared = keyed.shared(points)
    points = points.with_columns(panel=keyed.names(points, keyed.varying(points))).drop(keyed.titles)
    points, note = first_names(points, "panel", MOST_PANELS, "slices")
    points = thinning.within_budget(points, MOST_POINTS)
    points = points.with_columns(**{f"{rate}_text": figures(points[rate]) for rate in _SWEPT.values()})

    x = alt.X("threshold:Q", scale=alt.Scale(zero=False), axis=theme.axis("Threshold"))
    # A row's counts hold from its threshold down to the next score. Many small steps would only look ragged.
    is_dense = len(points) > 50 * points["curve"].n_unique()
    lines = (
        alt.Chart()
        .transform_calculate(**{name: f"datum.{rate}" for name, rate in _SWEPT.items()})
        .transform_fold(list(_SWEPT), ["rate", "value"])
        .mark_line(interpolate="linear" if is_dense else "step-before", strokeWidth=2, strokeJoin="round")
        .encode(
            x=x,
            y=alt.Y("value:Q", scale=theme.unit_scale(), axis=theme.axis(None)),
            color=theme.colour_by("rate", list(_SWEPT), (theme.BLUE, theme.AMBER, theme.INK), symbolType="stroke"),
        )
    )
    tips = theme.tooltips(**{name: f"{rate}_text" for name, rate in _SWEPT.items()})
    threshold = alt.Tooltip("threshold:Q", title="Threshold", format=".4~g")
    targets = alt.Chart().mark_rule(strokeWidth=8, opacity=0, aria=False).encode(x=x, tooltip=[threshold, *tips])
    title = "Precision, recall and F1 against the threshold"
    return theme.in_panels(theme.framed([lines, targets], points, title, [shared, note]))


def mean_average_precision(table: Table) -> theme.Chart:
    """mAP against the IoU limit, a line for each slice or model."""
    keyed = Keyed.of(table, ["iou", "map"])
    points = keyed.rows.with_row_index("curve").with_columns(
        pl.col("curve").min().over(list(keyed.titles) or pl.lit(0))
    )
    return draw_lines(
        keyed,
        points.drop_nulls("map").sort("curve", "iou").collect(),
        x=alt.X("iou:Q", scale=alt.Scale(zero=False, nice=False, padding=12), axis=theme.axis("IoU limit")),
        y=alt.Y("map:Q", scale=theme.unit_scale(), axis=theme.axis("mAP")),
        shown={"IoU limit": "iou", "mAP": "map"},
        merit=pl.col("map").mean(),
        title="mAP against the IoU limit",
        steps=None,
    )


def miss_rate(table: Table) -> theme.Chart:
    """The miss rate against false positives an image, which are on a log scale and so leave out zero."""
    keyed = Keyed.of(table, ["threshold", "fp_per_image", "miss_rate"])
    rows = keyed.rows.filter(pl.col("fp_per_image") > 0, pl.col("miss_rate").is_not_null())
    decades: dict[str, Any] = {"format": "~g", "values": [10.0**power for power in range(-8, 6)]}
    return draw_lines(
        keyed,
        thinning.thin_miss_rate(dataclasses.replace(keyed, rows=rows)),
        x=alt.X("fp_per_image:Q", scale=alt.Scale(type="log"), axis=theme.axis("False positives an image", **decades)),
        y=alt.Y("miss_rate:Q", scale=theme.unit_scale(), axis=theme.axis("Miss rate")),
        shown={"Threshold": "threshold", "False positives an image": "fp_per_image", "Miss rate": "miss_rate"},
        merit=-pl.col("miss_rate").mean(),
        title="Miss rate against false positives",
        steps="step-after",
    )


def _with_ap(keyed: Keyed, points: pl.DataFrame, ap: Table) -> pl.DataFrame:
    table = checked(ap, [*keyed.titles.values(), "ap"]).collect()
    aps = pl.DataFrame({key: table[name] for key, name in keyed.titles.items()} | {"ap": table["ap"]})
    if len(aps) > (aps.drop("ap").n_unique() if keyed.titles else 1):
        raise InputError("ap= needs one row a curve. Filter it to one IoU limit first.")
    if not keyed.titles:
        return points.with_columns(ap=pl.lit(aps["ap"].first(), pl.Float64))
    return points.join(aps, on=list(keyed.titles), how="left", nulls_equal=True, maintain_order="left")

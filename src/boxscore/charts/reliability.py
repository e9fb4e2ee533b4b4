"""The reliability diagram: how often detections of each score are right."""

import altair as alt
import polars as pl

from boxscore.charts import theme
from boxscore.charts.shaping import MOST_PANELS, MOST_POINTS, Keyed, Table, figures, first_names
from boxscore.charts.thinning import within_budget

_DRAWN = {"Precision": "precision", "Mean IoU": "iou"}


def calibration(table: Table) -> theme.Chart:
    """Each bin's precision and mean IoU against its mean score, in a panel for each slice."""
    keyed = Keyed.of(table, ["detections", "score", *_DRAWN.values()], ["low", "high"])
    bins = keyed.rows.collect()
    shared = keyed.shared(bins)
    bins = bins.with_columns(panel=keyed.names(bins, keyed.varying(bins))).drop(keyed.titles)
    bins, note = first_names(bins, "panel", MOST_PANELS, "slices")
    bins = within_budget(bins.with_columns(curve=pl.col("panel")), MOST_POINTS)

    x = alt.X("score:Q", scale=theme.unit_scale(), axis=theme.axis("Mean score"))
    y = alt.Y("value:Q", scale=theme.unit_scale(), axis=theme.axis(None))
    ideal = alt.Chart(pl.DataFrame({"score": [0, 1], "value": [0, 1]})).encode(x=x, y=y)
    ideal = ideal.mark_line(color=theme.MUTED, strokeWidth=1, strokeDash=[4, 4], aria=False)
    rates = (
        alt.Chart()
        .transform_calculate(**{name: f"datum.{column}" for name, column in _DRAWN.items()})
        .transform_fold(list(_DRAWN), ["rate", "value"])
        .encode(x=x, y=y, color=theme.colour_by("rate", list(_DRAWN)))
    )
    dots = rates.mark_circle(opacity=1, stroke="white").encode(
        size=alt.Size("detections:Q", scale=alt.Scale(type="sqrt", range=[20, 220]), legend=None),
        tooltip=theme.tooltips(
            Detections="detections_text", Mean_score="score_text", Precision="precision_text", Mean_IoU="iou_text"
        ),
    )
    bins = bins.with_columns(
        detections_text=figures(bins["detections"], ","),
        **{f"{name}_text": figures(bins[name]) for name in ("score", *_DRAWN.values())},
    )
    notes = [shared, "Below the diagonal, scores promise too much", note]
    return theme.in_panels(theme.framed([ideal, rates.mark_line(strokeWidth=2), dots], bins, "Reliability", notes))

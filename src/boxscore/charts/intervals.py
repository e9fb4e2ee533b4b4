"""Differences between models, with their intervals."""

import altair as alt
import polars as pl

from boxscore.charts import theme
from boxscore.charts.bars import row_axis, rows_height
from boxscore.charts.shaping import MOST_ROWS, Keyed, Table, distinct, extremes, figures
from boxscore.errors import InputError, listing
from boxscore.text.numbers import DASH, figure, p_text

_VERDICTS = {"better": theme.BLUE, "worse": theme.VERMILION, "unclear": "#8a94a1", "untested": "#c3c9d1"}


def verdict(confidence: float) -> pl.Expr:
    """Better or worse where the p-value, which allows for the number of slices, is small enough."""
    is_clear, difference = pl.col("p_value") <= round(1 - confidence, 12), pl.col("difference")
    return (
        pl.when(is_clear & (difference > 0))
        .then(pl.lit("better"))
        .when(is_clear & (difference < 0))
        .then(pl.lit("worse"))
        .when(pl.col("p_value").is_not_null())
        .then(pl.lit("unclear"))
        .when(difference.is_not_null())
        .then(pl.lit("untested"))
        .alias("verdict")
    )


def difference_style(rows: pl.DataFrame) -> str:
    """A format with one more digit if all differences are small."""
    return "+.4f" if rows["difference"].abs().lt(0.01).all() else "+.3f"


def interval(low: float | None, high: float | None, style: str) -> str:
    return DASH if low is None or high is None else f"{figure(low, style)} to {figure(high, style)}"


def differences(
    table: Table, metric: str | None = None, *, confidence: float = 0.95, most: int = MOST_ROWS
) -> theme.Chart:
    """Each difference from the baseline in a comparison's summary, with its interval.

    Without slices it shows every metric, and with slices the first, unless `metric` names one.
    """
    needs = ["model", "metric", "difference", "low", "high", "p_value"]
    keyed = Keyed.of(table, needs, ["value", "value_low", "value_high"])
    rows = keyed.rows.collect()
    rows = rows.filter(pl.col("difference").is_not_null().any().over("model"))  # The baseline has none.
    metrics = distinct(rows["metric"])
    if metric is not None and metric not in metrics and len(rows):
        raise InputError(f"The table has no metric {metric!r}. Choose from {listing(metrics)}.")
    if metric := metric or (metrics[0] if keyed.titles and metrics else None):
        rows = rows.filter(metric=metric)
    titles = keyed.titles | ({} if keyed.titles else {"metric": "metric"})
    titles |= {"model": "model"} if rows["model"].n_unique() > 1 else {}
    rows = rows.with_columns(verdict(confidence), row=Keyed(keyed.rows, titles).row_names(rows)).drop(keyed.titles)
    rows, note = extremes(rows, "row", "difference", most)
    if note or "label" in titles.values():
        rows = rows.sort("difference", descending=True, nulls_last=True, maintain_order=True)
    style = difference_style(rows)
    rows = rows.with_columns(
        text=figures(rows["difference"], style),
        interval=pl.Series(
            [interval(low, high, style) for low, high in rows.select("low", "high").rows()], dtype=pl.String
        ),
        p_text=pl.Series(list(map(p_text, rows["p_value"])), dtype=pl.String),
    )

    base = alt.Chart().encode(
        y=row_axis(rows, grid=True),
        tooltip=theme.tooltips(Row="row", Difference="text", Interval="interval", p="p_text"),
    )
    coloured = base.encode(color=theme.colour_by("verdict", list(_VERDICTS), list(_VERDICTS.values())))
    axis = theme.axis(f"Difference in {metric}" if metric else "Difference", format="~f", grid=False)
    ends = [0, *pl.concat([rows["low"], rows["high"], rows["difference"]]).drop_nulls()]
    scale = alt.Scale(domain=[min(ends), max(ends)] if any(ends) else [-0.01, 0.01], padding=8)
    layers = [
        alt.Chart().transform_aggregate(rows="count()").mark_rule(color=theme.MUTED).encode(x=alt.datum(0)),
        coloured.mark_rule(strokeWidth=2.5, strokeCap="round").encode(x="low:Q", x2="high:Q"),
        coloured.mark_circle(size=80, opacity=1).encode(x=alt.X("difference:Q", scale=scale, axis=axis)),
        base.mark_text(align="left", x="width", dx=8, color=theme.INK).encode(text="text:N"),
    ]
    return theme.framed(layers, rows, "Difference from the baseline", [note], height=rows_height(rows))

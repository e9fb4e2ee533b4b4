"""Charts with a row for each class, slice or kind of error."""

from collections.abc import Sequence

import altair as alt
import polars as pl

from boxscore.charts import theme
from boxscore.charts.shaping import (
    MOST_PANELS,
    MOST_ROWS,
    RATES,
    Keyed,
    Table,
    distinct,
    extremes,
    figures,
    first_names,
)

_COUNTED = {"tp": "True positives", "fn": "Misses", "fp": "False positives"}


def counts(table: Table) -> theme.Chart:
    """True positives, misses and false positives, stacked for each slice."""
    keyed = Keyed.of(table, list(_COUNTED), RATES)
    rows = keyed.rows.collect()
    rows = rows.select(*_COUNTED, row=keyed.row_names(rows), total=pl.sum_horizontal(list(_COUNTED)))
    note = f"The {MOST_ROWS} with the most boxes, of {len(rows):,}" if len(rows) > MOST_ROWS else None
    rows = rows.sort("total", descending=True, maintain_order=True).head(MOST_ROWS) if note else rows
    parts = rows.unpivot(list(_COUNTED), index="row", variable_name="kind", value_name="boxes")
    parts = parts.with_columns(pl.col("kind").replace(_COUNTED)).with_row_index("place")
    colours = (theme.BLUE, theme.AMBER, theme.VERMILION)
    bars = (
        alt.Chart()
        .mark_bar(height=14, stroke="white", strokeWidth=0.5)
        .encode(
            x=alt.X("boxes:Q", axis=theme.axis("Boxes", format=",d", tickMinStep=1)),
            y=row_axis(rows),
            color=theme.colour_by("kind", list(_COUNTED.values()), colours),
            order="place:Q",
            tooltip=[*theme.tooltips(Row="row", Kind="kind"), alt.Tooltip("boxes:Q", title="Boxes", format=",")],
        )
    )
    return theme.framed([bars], parts, "What became of the boxes", [note], height=rows_height(rows))


def error_impact(table: Table) -> theme.Chart:
    """The mAP that fixing each kind of error would gain, in a panel for each slice."""
    keyed = Keyed.of(table, ["error", "count", "gain"], ["ap"])
    rows = keyed.rows.collect()
    shared = keyed.shared(rows)
    rows = rows.select("count", row="error", value="gain", panel=keyed.names(rows, keyed.varying(rows)))
    rows, note = first_names(rows, "panel", MOST_PANELS, "slices")
    rows = rows.sort(pl.col("value").sum().over("row"), descending=True, maintain_order=True)
    rows = rows.with_columns(text=figures(rows["value"], "+.3f"), count=figures(rows["count"], ",.0f"))
    reach = max([0.001, *rows["value"].drop_nulls()]) * 1.25  # With room for the labels.
    layers = _bars(rows, "Gain in mAP", reach, theme.tooltips(Error="row", Count="count", Gain="text"))
    title = "What fixing each kind of error would gain"
    return theme.in_panels(theme.framed(layers, rows, title, [shared, note], height=rows_height(rows) * 1.3))


def operating_points(table: Table) -> theme.Chart:
    """The chosen threshold of each slice, or the reason why it has none."""
    keyed = Keyed.of(table, ["threshold", "precision", "recall", "reason"], [*RATES, "fp_per_image", "assured"])
    rows = keyed.rows.collect()
    rows, note = extremes(rows.with_columns(row=keyed.row_names(rows)).drop(keyed.titles), "row", "threshold")
    rows = rows.sort("threshold", descending=True, maintain_order=True) if note else rows
    rows = rows.with_columns(
        pl.col("reason").cast(pl.String).str.replace_all("_", " "),
        text=pl.lit(figures(rows["threshold"], ".3g"))
        + pl.when(pl.col("reason").is_null()).then(pl.lit("")).otherwise(pl.lit(", not assured")),
        precision=figures(rows["precision"]),
        recall=figures(rows["recall"]),
    )
    ends = [0, 1, *rows["threshold"].drop_nulls()]
    base = alt.Chart().encode(y=row_axis(rows, grid=True))
    dots = base.encode(
        x=alt.X("threshold:Q", scale=alt.Scale(domain=[min(ends), max(ends)]), axis=theme.axis("Threshold")),
        tooltip=theme.tooltips(Row="row", Threshold="text", Precision="precision", Recall="recall"),
    )
    layers = [
        dots.mark_circle(color=theme.BLUE, size=80, opacity=1),
        dots.mark_text(align="left", dx=8, color=theme.INK).encode(text="text:N"),
        base.transform_filter("!isValid(datum.threshold)")
        .mark_text(align="left", x=4, color=theme.MUTED, fontStyle="italic")
        .encode(text="reason:N"),
    ]
    return theme.framed(layers, rows, "Chosen thresholds", [note], height=rows_height(rows))


def unit_bars(rows: pl.DataFrame, name: str, title: str, notes: Sequence[str], most: int) -> theme.Chart:
    """A bar from 0 to 1 for each `row` and `value`, the highest first."""
    rows = rows.sort("value", descending=True, nulls_last=True, maintain_order=True)
    rows, note = extremes(rows, "row", "value", most)
    rows = rows.with_columns(text=figures(rows["value"]))
    layers = _bars(rows, name, 1, theme.tooltips(Row="row", Value="text"))
    return theme.framed(layers, rows, title, [*notes, note], height=rows_height(rows))


def row_axis(rows: pl.DataFrame, *, grid: bool = False) -> alt.Y:
    return alt.Y("row:N", scale=alt.Scale(domain=distinct(rows["row"])), axis=theme.name_axis(grid=grid))


def rows_height(rows: pl.DataFrame) -> int:
    return theme.ROW_HEIGHT * max(rows["row"].n_unique(), 1)


def _bars(rows: pl.DataFrame, name: str, reach: float, tips: list[alt.Tooltip]) -> list[alt.Chart]:
    scale = alt.Scale(domain=[min([0, *rows["value"].drop_nulls()]), reach], nice=False)
    base = alt.Chart().encode(y=row_axis(rows), tooltip=tips)
    bars = base.mark_bar(color=theme.BLUE, height=14).encode(x=alt.X("value:Q", scale=scale, axis=theme.axis(name)))
    labels = base.transform_calculate(end="max(datum.value, 0)").mark_text(align="left", dx=5, color=theme.INK)
    return [bars, labels.encode(x="end:Q", text="text:N")]

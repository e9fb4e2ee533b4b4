"""Heat maps: metrics by slice, AP by class and IoU limit, and confusion."""

import re
from collections.abc import Sequence

import altair as alt
import polars as pl

from boxscore.charts import theme
from boxscore.charts.bars import row_axis, unit_bars
from boxscore.charts.shaping import (
    MOST_PANELS,
    MOST_POINTS,
    MOST_ROWS,
    Keyed,
    Table,
    checked,
    checked_most,
    distinct,
    extremes,
    figures,
    first_names,
    key_name,
)
from boxscore.errors import InputError, listing

_MOST_COLUMNS = 16
_BACKGROUND, _OTHERS = "(background)", "(others)"


def summary(table: Table, metric: str | None = None, *, most: int = MOST_ROWS) -> theme.Chart:
    """A heat map of each slice's metrics. One `metric` gives bars, or a heat map of two `by` columns."""
    schema = checked(table, []).collect_schema()
    metrics = [name for name in schema if re.fullmatch(r"A[PR](\d*|[smlrcf]|_.*)", name) and schema[name].is_float()]
    if not metrics or metric not in (None, *metrics):
        raise InputError(f"The table has no metric {metric or 'such as AP'!r}. Its columns are {listing(schema)}.")
    keyed = Keyed.of(table, [metric] if metric else metrics, metrics)
    rows = keyed.rows.collect()
    if metric:
        return _one_figure(keyed, rows.rename({metric: "value"}), metric, most)
    cells = rows.select(*metrics, row=keyed.row_names(rows)).unpivot(index="row", variable_name="column")
    return _unit_map(cells, f"Metrics{_by(keyed, list(keyed.titles))}", most)


def average_precision(table: Table, *, most: int = MOST_ROWS) -> theme.Chart:
    """A heat map of AP by class and IoU limit. One limit, or a ranking's table, gives bars."""
    keyed = Keyed.of(table, ["ap"])
    return _one_figure(keyed, keyed.rows.collect().rename({"ap": "value"}), "AP", most)


def confusion(table: Table, *, most: int = 24) -> theme.Chart:
    """Counts by reference and detected class, shaded by their share of the row, in a panel for each slice."""
    sides = {"reference_label": "row", "detection_label": "column"}
    keyed = Keyed.of(table, [*sides, "count"])
    cells = keyed.rows.collect().rename(sides)
    shared = keyed.shared(cells)
    names = {value: key_name("label", value) for side in sides.values() for value in distinct(cells[side].drop_nulls())}
    cells = cells.select(
        pl.col("row", "column").replace_strict(names, default=_BACKGROUND, return_dtype=pl.String),
        "count",
        panel=keyed.names(cells, keyed.varying(cells)),
    )
    cells_a_panel = (min(len(names), checked_most(most)) + 2) ** 2
    cells, panel_note = first_names(cells, "panel", min(MOST_PANELS, MOST_POINTS // cells_a_panel or 1), "slices")
    order, note = list(names.values()), None
    if len(order) > most:
        order, note = _most_confused(cells, order, most), f"The {most} most confused of {len(order):,} classes"
        named = pl.col("row", "column")
        cells = cells.with_columns(pl.when(named.is_in([*order, _BACKGROUND])).then(named).otherwise(pl.lit(_OTHERS)))
        order.append(_OTHERS)
    order.append(_BACKGROUND)
    cells = cells.group_by("panel", "row", "column", maintain_order=True).agg(pl.col("count").sum())
    cells = cells.with_columns(
        value=pl.col("count") / pl.col("count").sum().over("panel", "row"),
        text=pl.Series([_short(count) for count in cells["count"]], dtype=pl.String),
        exact=figures(cells["count"], ","),
    )
    # Among the others, right and wrong cannot be told apart.
    cells = cells.filter((pl.col("row") != _OTHERS) | (pl.col("column") != _OTHERS))
    scale = alt.Scale(domain=order)
    x = alt.X("column:N", scale=scale, axis=theme.name_axis("Detected as", labelAngle=-45, labelLimit=90))
    y = alt.Y("row:N", scale=scale, axis=theme.name_axis("Reference", labelLimit=90))
    layers = _cells(x, y, theme.tooltips(Reference="row", Detected_as="column", Count="exact"))
    side = max(min(44 * len(order), 460), 28 * len(order))
    chart = theme.framed(layers, cells, "Confusion", [shared, note, panel_note], width=side, height=side * 0.75)
    return theme.in_panels(
        chart.properties(view=alt.ViewBackground(fill="#fafbfc", stroke=None)), max(200, 22 * len(order))
    )


def _most_confused(cells: pl.DataFrame, order: list[str], most: int) -> list[str]:
    """The classes of the largest mix-ups, and then those with the most other errors."""
    wrong = cells.filter(pl.col("row") != pl.col("column"))
    between_classes = (pl.col("row") != _BACKGROUND) & (pl.col("column") != _BACKGROUND)
    pairs = wrong.sort(between_classes, "count", descending=True, maintain_order=True).select("row", "column").rows()
    ranked = dict.fromkeys([*(name for pair in pairs for name in pair if name != _BACKGROUND), *order])
    return sorted(list(ranked)[:most], key=order.index)


def _short(count: int) -> str:
    rounded = float(f"{count:.2g}")
    return str(count) if count < 1000 else f"{rounded / 1e3:g}k" if rounded < 1e6 else f"{rounded / 1e6:g}M"


def _by(keyed: Keyed, keys: Sequence[str]) -> str:
    words = [{"label": "class", "iou": "IoU limit"}.get(keyed.titles[key], keyed.titles[key]) for key in keys]
    return f" by {' and '.join(words)}" if words else ""


def _one_figure(keyed: Keyed, rows: pl.DataFrame, name: str, most: int) -> theme.Chart:
    """Bars of each row's `value`. If the IoU limit or two keys vary, a heat map with the shortest key across."""
    keys = keyed.varying(rows)
    limits = [key for key in keys if keyed.titles[key] == "iou"]
    if len(keys) < 2 and not limits:
        keys = keys or [key for key, title in keyed.titles.items() if title != "iou"]
        bars = rows.select("value", row=keyed.names(rows, keys).replace("", "all"))
        others = keyed.names(rows.head(1), [key for key in keyed.titles if key not in keys])
        return unit_bars(bars, name, name + _by(keyed, keys), others.to_list(), most)
    across = min(limits or keys, key=lambda key: rows[key].n_unique())
    down = [key for key in keyed.titles if key != across]
    columns = keyed.names(rows, [across]).str.strip_prefix("IoU " if limits else "")
    cells = rows.select("value", row=keyed.names(rows, down).replace("", "all"), column=columns)
    return _unit_map(cells, name + _by(keyed, [*down, across]), most)


def _unit_map(cells: pl.DataFrame, title: str, most: int) -> theme.Chart:
    """A cell from 0 to 1 for each `row`, `column` and `value`. Many rows go from the highest to the lowest."""
    cells, column_note = first_names(cells, "column", _MOST_COLUMNS, "columns")
    columns = distinct(cells["column"])
    cells, note = extremes(cells, "row", "value", most)
    if note:
        cells = cells.sort(pl.col("value").mean().over("row"), descending=True, maintain_order=True)
    rows = distinct(cells["row"])
    grid = pl.DataFrame(
        [(row, column) for row in rows for column in columns], {"row": str, "column": str}, orient="row"
    )
    cells = grid.join(cells, on=["row", "column"], how="left", maintain_order="left")
    cells = cells.with_columns(text=figures(cells["value"], ".2f"), exact=figures(cells["value"]))
    slant = -40 if max(map(len, columns), default=0) > 6 else 0
    x = alt.X(
        "column:N",
        scale=alt.Scale(domain=columns),
        axis=theme.name_axis(orient="top", labelAngle=slant, labelFontSize=11),
    )
    layers = _cells(x, row_axis(cells), theme.tooltips(Row="row", Column="column", Value="exact"))
    width, height = 46 * max(len(columns), 1), 26 * max(len(rows), 1)
    return theme.framed(layers, cells, title, [note, column_note], width=width, height=height)


def _cells(x: alt.X, y: alt.Y, tips: list[alt.Tooltip]) -> list[alt.Chart]:
    """Shade by `value`, and write the `text` where cells are wide enough. An undefined cell stays blank."""
    base = alt.Chart().encode(x=x, y=y, tooltip=tips)
    shade = alt.Color("value:Q", scale=alt.Scale(domain=[0, 0.5, 1], range=list(theme.SHADES)), legend=None)
    # Beside another chart the scale has another name, and so a bandwidth of 0.
    text = base.mark_text(
        color=alt.ExprRef(f"datum.value > 0.73 ? 'white' : '{theme.INK}'"),
        fontSize=alt.ExprRef("inrange(bandwidth('x'), [1, 30]) ? 9 : 11"),
        opacity=alt.ExprRef("inrange(bandwidth('x'), [1, 19]) ? 0 : 1"),
    )
    return [base.mark_rect(stroke="white", strokeWidth=1.5).encode(color=shade), text.encode(text="text:N")]

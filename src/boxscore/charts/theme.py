"""The look of the charts.

It is set on each chart's own parts. A theme would change Altair for everyone, and Altair refuses to layer or
concatenate a chart that has a `config`.
"""

from collections.abc import Sequence
from typing import Any

import altair as alt
import polars as pl

Chart = alt.LayerChart | alt.FacetChart

INK, MUTED, FAINT, GRID = "#1f2933", "#5f6b7a", "#c3cad3", "#e9ecf0"
# After Okabe and Ito, whose colours stay apart for colour-blind readers.
BLUE, VERMILION, AMBER = "#0072b2", "#d55e00", "#e69f00"
PALETTE = (BLUE, AMBER, "#009e73", "#cc79a7", "#56b4e9", VERMILION, INK, "#94884a")
SHADES = ("#f1f6fb", "#8fbbdb", "#0a4f83")

WIDTH, HEIGHT, ROW_HEIGHT = 420, 280, 22


def axis(title: str | None, **changes: Any) -> alt.Axis:
    style: dict[str, Any] = {"domain": False, "ticks": False, "gridColor": GRID, "labelPadding": 6, "tickCount": 5}
    style |= {"labelColor": MUTED, "labelFontSize": 11, "titleColor": MUTED, "titleFontSize": 12, "titlePadding": 8}
    return alt.Axis(title=title, titleFontWeight="normal", **style | changes)


def name_axis(title: str | None = None, **changes: Any) -> alt.Axis:
    return axis(title, **{"labelColor": INK, "labelFontSize": 12, "labelLimit": 130, "grid": False} | changes)


def unit_scale() -> alt.Scale:
    return alt.Scale(domain=[0, 1])


def colour_by(field: str, names: Sequence[str], colours: Sequence[str] = PALETTE, **changes: Any) -> alt.Color:
    """Colour some named things, with a legend below that is no wider than the chart."""
    longest = min(max(map(len, names), default=0), 28)
    legend: dict[str, Any] = {
        "title": None,
        "orient": "bottom",
        "labelColor": INK,
        "labelFontSize": 12,
        "labelLimit": 190,
        "offset": 12,
        "symbolOpacity": 1,
        "columns": int(WIDTH // (26 + 6.2 * longest)),
    }
    scale = alt.Scale(domain=list(names), range=list(colours[: len(names)]))
    return alt.Color(f"{field}:N", scale=scale, legend=alt.Legend(**legend | changes) if names else None)


def tooltips(**fields: str) -> list[alt.Tooltip]:
    """Tooltips by title. They show text fields, so that an undefined figure is a dash."""
    return [alt.Tooltip(f"{field}:N", title=title.replace("_", " ")) for title, field in fields.items()]


def heading(title: str | alt.ExprRef, notes: Sequence[str | None] = ()) -> alt.TitleParams:
    return alt.TitleParams(
        title,
        subtitle=[note for note in notes if note] or alt.Undefined,
        anchor="start",
        color=INK,
        fontSize=14,
        offset=12,
        subtitleColor=MUTED,
        subtitleFontSize=12,
        subtitlePadding=4,
    )


def framed(
    layers: Sequence[Any],
    data: pl.DataFrame,
    title: str,
    notes: Sequence[str | None] = (),
    *,
    width: float = WIDTH,
    height: float = HEIGHT,
) -> alt.LayerChart:
    if data.is_empty():
        blank = alt.Chart(pl.DataFrame({"text": ["Nothing to draw"]})).encode(text="text:N")
        layers, width, height = [blank.mark_text(x=0, align="left", color=MUTED, fontSize=12)], WIDTH, ROW_HEIGHT
    return alt.LayerChart(
        data=data,
        layer=list(layers),
        title=heading(title, notes),
        width=width,
        height=height,
        view=alt.ViewBackground(stroke=None),
    )


def in_panels(chart: alt.LayerChart, width: float = 200) -> Chart:
    """Draw a chart once for each `panel` of its data, if there are several."""
    data: Any = chart.data
    if data["panel"].n_unique() < 2:
        return chart
    header = alt.Header(title=None, labelColor=INK, labelFontSize=12, labelFontWeight="bold", labelLimit=200)
    panel = alt.Facet("panel:N", header=header, sort=data["panel"].unique(maintain_order=True).to_list())
    small = chart.properties(width=width, height=min(chart.height, 0.8 * width))
    small.title = alt.Undefined
    return small.facet(facet=panel, columns=3, title=chart.title)

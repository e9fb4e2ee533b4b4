"""Draw any number of curves so that they can be told apart."""

from typing import Any, Literal

import altair as alt
import polars as pl

from boxscore.charts import theme
from boxscore.charts.shaping import MOST_PANELS, MOST_POINTS, Keyed, distinct, evenly, first_names
from boxscore.charts.thinning import within_budget
from boxscore.text.numbers import figure

MOST_CURVES = 40


def draw_lines(
    keyed: Keyed,
    points: pl.DataFrame,
    *,
    x: alt.X,
    y: alt.Y,
    shown: dict[str, str],
    merit: pl.Expr,
    title: str,
    steps: Literal["step-before", "step-after"] | None,
) -> theme.Chart:
    """`points` has `curve`, the keys and the figures, in drawing order, and perhaps an `ap` to put in the legend.

    `shown` gives the tooltip's columns by title. `merit` ranks the curves when there are too many to colour.
    """
    shared = keyed.shared(points)
    points, note = _named(keyed, points)
    subtitle = " · ".join(filter(None, [shared, _about_ap(points)]))
    is_crowd = points["series"].n_unique() > len(theme.PALETTE)
    if is_crowd:
        points, coloured, note = _spread(points, merit)
    else:
        coloured = [name for name in distinct(points["series"]) if name]
    points = within_budget(points, MOST_POINTS).drop(keyed.titles).with_row_index("place")

    curve = alt.Chart().encode(x=x, y=y, detail="curve:N", order="place:Q")
    shape: dict[str, Any] = {"interpolate": steps or "linear", "strokeJoin": "round"}
    front = curve.encode(color=theme.colour_by("series", coloured, symbolType="stroke")) if coloured else curve
    layers = []
    if is_crowd:
        layers.append(curve.mark_line(color=theme.FAINT, strokeWidth=1, **shape))
        front = front.transform_filter(alt.FieldOneOfPredicate(field="series", oneOf=coloured))
    layers.append(front.mark_line(color=theme.BLUE, strokeWidth=2, **shape))
    if not steps:
        layers.append(front.mark_circle(color=theme.BLUE, size=36, opacity=1))
    named = theme.tooltips(Curve="name") if keyed.titles else []
    tips = [alt.Tooltip(f"{column}:Q", title=name, format=".4~g") for name, column in shown.items()]
    layers.append(curve.mark_circle(size=120, opacity=0, aria=False).encode(tooltip=[*named, *tips]))
    return theme.in_panels(theme.framed(layers, points, title, [subtitle, note]))


def _named(keyed: Keyed, points: pl.DataFrame) -> tuple[pl.DataFrame, str | None]:
    """Add each curve's `name`, its `series` and its `panel`: classes get a panel each if something else varies."""
    curves = points.unique("curve", keep="first", maintain_order=True)
    keys = keyed.varying(curves)
    classes = [key for key in keys if keyed.titles[key] == "label"]
    others = [key for key in keys if key not in classes]
    if not (classes and others and (series := curves[:, others].n_unique()) <= len(theme.PALETTE)):
        classes, others, series = [], keys, 1
    names = pl.DataFrame(
        {"name": keyed.row_names(curves), "series": keyed.names(curves, others), "panel": keyed.names(curves, classes)}
    )
    if "ap" in curves.columns:
        aps = pl.Series(["" if ap is None else f"({figure(ap)})" for ap in curves["ap"]], dtype=pl.String)
        noted = ["name", "series"] if others and not classes else ["name"]
        names = names.with_columns((pl.col(noted) + " " + aps).str.strip_chars(" "))
    points = points.join(names.with_columns(curves["curve"]), on="curve", maintain_order="left")
    return first_names(points, "panel", min(MOST_PANELS, MOST_CURVES // series), "classes")


def _about_ap(points: pl.DataFrame) -> str | None:
    if "ap" not in points.columns or not points["ap"].count() or points["panel"].n_unique() > 1:
        return None
    return "AP of each curve in brackets" if points["curve"].n_unique() > 1 else f"AP {figure(points['ap'][0])}"


def _spread(points: pl.DataFrame, merit: pl.Expr) -> tuple[pl.DataFrame, list[str], str]:
    """Keep curves evenly from the best to the worst, and name the best, the middle one and the worst."""
    merits = points.group_by("series", maintain_order=True).agg(merit=merit)
    ranked = merits.sort("merit", descending=True, maintain_order=True)["series"]
    kept = ranked.gather(evenly(len(ranked), MOST_CURVES))
    count = f"{len(kept)} of {len(ranked):,}" if len(kept) < len(ranked) else len(kept)
    note = f"{count} curves: best, middle and worst in colour"
    return points.filter(pl.col("series").is_in(kept.implode())), kept.gather(evenly(len(kept), 3)).to_list(), note

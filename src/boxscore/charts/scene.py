"""One image with its boxes, coloured by what a threshold makes of them."""

import math
from typing import Any

import altair as alt
import polars as pl
from PIL import Image

from boxscore.basics.arrays import widened
from boxscore.basics.paths import Place
from boxscore.charts import theme
from boxscore.charts.pictures import Size, data_url, extent, open_picture
from boxscore.charts.shaping import Table, checked, figures, key_name
from boxscore.errors import InputError
from boxscore.formats.source import CORNERS
from boxscore.text.display import printable
from boxscore.text.numbers import DASH

_MOST_BOXES = 1_500
_MOST_CAPTIONS, _MOST_EXPLAINED = 30, 10
_STATES = {
    "true positive": theme.BLUE,
    "false positive": theme.VERMILION,
    "found reference": theme.INK,
    "missed reference": theme.AMBER,
    "below threshold": theme.FAINT,
    "ignored": theme.PALETTE[3],
}
# A lower-scored box never changes a higher-scored one's match, so the slider only has to hide boxes.
_STATE = """
    datum.side == 'reference'
        ? (isValid(datum.score) && datum.score >= threshold ? 'found reference' : 'missed reference')
    : datum.score < threshold || datum.outcome == 'rejected' ? 'below threshold'
    : datum.outcome == 'tp' ? 'true positive' : datum.outcome == 'fp' ? 'false positive' : 'ignored'
"""
_TALLY = f"""
    'Threshold ' + threshold + '\u2003TP ' + datum.tp + '\u2003FP ' + datum.fp + '\u2003FN ' + datum.fn
    + '\u2003precision ' + (datum.tp + datum.fp ? datum.tp + '/' + (datum.tp + datum.fp) : '{DASH}')
    + '\u2003recall ' + (datum.tp + datum.fn ? datum.tp + '/' + (datum.tp + datum.fn) : '{DASH}')
"""


def outcomes(
    table: Table,
    *,
    threshold: float | None = None,
    picture: Place | Image.Image | None = None,
    size: Size | None = None,
) -> alt.LayerChart:
    """The boxes of one image's outcomes, with a slider that starts at `threshold`.

    Take the table without a threshold, or the slider cannot bring back what that rejected. `size` is the image's
    width and height in the boxes' units, if the picture does not give them.
    """
    boxes, name, note = _boxes(table)
    if picture is not None and not isinstance(picture, Image.Image):
        picture = open_picture(picture)
    right, bottom = extent(boxes.select(CORNERS).rows(), size or (picture.size if picture else None))
    across, down = picture.size if picture else size or (right, bottom)
    zoom = min(600 / across, 480 / down)

    def position(side: str) -> dict[str, Any]:
        return {"scale": alt.Scale(domain=[0, right] if side == "x" else [bottom, 0], nice=False), "axis": None}

    states = [state for state in _STATES if state != "ignored" or "ignored" in boxes["outcome"]]
    judged = alt.Chart().transform_calculate(state=_STATE.strip())
    placed = judged.encode(x=alt.X("x1:Q", **position("x")), y=alt.Y("y1:Q", **position("y")))
    outlines = placed.encode(x2="x2:Q", y2="y2:Q")
    colour = theme.colour_by("state", states, [_STATES[state] for state in states], symbolType="square")
    is_judged, is_reference = "datum.state != 'below threshold'", "datum.side == 'reference'"
    layers: list[Any] = [
        outlines.transform_filter(is_judged).mark_rect(
            filled=False, color="white", strokeWidth=4, opacity=0.7, clip=True
        ),
        outlines.mark_rect(
            filled=False,
            fill="transparent",
            clip=True,
            strokeWidth=alt.ExprRef("datum.state == 'found reference' || datum.state == 'below threshold' ? 1.2 : 2.2"),
            strokeOpacity=alt.ExprRef(f"{is_judged} || datum.why ? 1 : 0.4"),
            strokeDash=alt.ExprRef(f"{is_reference} ? [6, 4] : [1, 0]"),
        ).encode(
            color=colour, tooltip=theme.tooltips(Class="label", Outcome="state", Score="score_text", IoU="iou_text")
        ),
    ]
    layers += _captions(placed, (right, bottom))
    if not note:
        layers.append(_tally(judged))
    if picture:
        backdrop = alt.Chart(pl.DataFrame({"url": [data_url(picture, 1200)]})).encode(url="url:N")
        layers.insert(0, backdrop.mark_image(x=0, x2="width", y=0, y2="height", aspect=False, aria=False))
    notes = ["Dashed boxes are references, and solid ones detections", note]
    return alt.LayerChart(
        data=boxes,
        layer=layers,
        title=theme.heading(name, notes),
        width=round(across * zoom),
        height=round(down * zoom),
        view=alt.ViewBackground(fill="#f7f8fa", stroke=theme.FAINT),
    ).add_params(_slider(boxes["score"].drop_nulls(), threshold))


def _boxes(table: Table) -> tuple[pl.DataFrame, str, str | None]:
    """One row a box, the image's name, and a note if some boxes are left out. A reference has its match's score."""
    sides = {side: [f"{side}_{corner}" for corner in CORNERS] for side in ("reference", "detection")}
    needs = ["image", "label", "outcome", "reason", "score", "iou", *sides["reference"], *sides["detection"]]
    rows = checked(table, needs).select(needs).collect()
    if rows["image"].n_unique() > 1:
        raise InputError(
            f"This chart draws one image, and the table has {rows['image'].n_unique():,}. Filter it first."
        )
    name = f"Image {printable(str(rows['image'][0]))}" if len(rows) else "An image without boxes"
    note = None
    if len(rows) > _MOST_BOXES:
        note = f"The {_MOST_BOXES:,} highest-scored of {len(rows):,} outcomes"
        rows = rows.sort("score", descending=True, nulls_last=True, maintain_order=True).head(_MOST_BOXES)
    labels = pl.Series([key_name("label", label) for label in rows["label"]], dtype=pl.String)
    rows = rows.with_columns(
        widened(pl.col("score")),
        label=labels,
        score_text=figures(rows["score"], ".3g"),
        iou_text=figures(rows["iou"], ".2f"),
        prefix=labels + " " if labels.n_unique() > 1 else pl.lit(""),
    )
    reason, overlap = pl.col("reason").cast(pl.String), "IoU " + pl.col("iou_text")
    why = pl.when(reason == "low_iou").then(overlap + " is too low").otherwise(reason.str.replace_all("_", " "))
    is_simple = rows["score"].count() <= _MOST_EXPLAINED and labels.n_unique() == 1
    rows = rows.with_columns(
        why=" · " + pl.coalesce(why, overlap) if is_simple else pl.lit(""),
        top=pl.min_horizontal("detection_y1", pl.when(outcome="tp").then("reference_y1")),
    )
    is_high = pl.col("score").rank("ordinal", descending=True) <= _MOST_CAPTIONS
    parts = {
        "reference": rows.filter(pl.col("outcome").is_in(["tp", "fn"])).with_columns(
            caption=pl.when(pl.len() <= _MOST_EXPLAINED).then(pl.col("prefix") + "missed")
        ),
        "detection": rows.filter(pl.col("outcome") != "fn").with_columns(
            caption=pl.when(is_high).then(
                pl.when(outcome="tp").then(pl.lit("")).otherwise("prefix") + pl.col("score_text")
            )
        ),
    }
    shown = ("label", "outcome", "score", "score_text", "iou_text", "why", "top", "caption")
    boxes = pl.concat(
        part.select(*shown, side=pl.lit(side), **dict(zip(CORNERS, map(pl.col, sides[side]), strict=True))).cast(
            dict.fromkeys(CORNERS, pl.Float64)
        )
        for side, part in parts.items()
    )
    return boxes, name, note


def _captions(placed: alt.Chart, size: Size) -> list[alt.Chart]:
    """A detection's caption goes above it and a miss's below, unless the picture ends there. Each has a halo."""
    right, bottom = size
    is_shown = "datum.state != 'found reference' && (datum.state != 'below threshold' || datum.why)"
    captions = (
        placed.transform_filter(f"isValid(datum.caption) && {is_shown}")
        .transform_calculate(
            across=f"datum.x1 > {0.85 * right} ? min(datum.x2, {right}) : max(datum.x1, 0)",
            down=f"clamp(datum.side == 'reference' ? datum.y2 : datum.top, 0, {bottom})",
            hangs=f"datum.side == 'reference' ? datum.y2 < {0.95 * bottom} : datum.top < {0.05 * bottom}",
            text="datum.caption + (datum.side == 'reference' || datum.state == 'below threshold' ? '' : datum.why)",
        )
        .encode(x="across:Q", y="down:Q", text="text:N")
    )
    style: dict[str, Any] = {
        "align": alt.ExprRef("datum.across > max(datum.x1, 0) ? 'right' : 'left'"),
        "baseline": alt.ExprRef("datum.hangs ? 'top' : 'bottom'"),
        "dy": alt.ExprRef("datum.hangs ? 4 : -3"),
        "fontSize": 12,
    }
    colour = alt.ExprRef(f"datum.state == 'below threshold' ? '#8a94a1' : '{theme.INK}'")
    halo = captions.mark_text(color="white", stroke="white", strokeWidth=4, strokeJoin="round", aria=False, **style)
    return [halo, captions.mark_text(color=colour, **style)]


def _tally(judged: alt.Chart) -> Any:
    counted = {"tp": "true positive", "fp": "false positive", "fn": "missed reference"}
    return (
        judged.transform_calculate(**{name: f"datum.state == '{state}' ? 1 : 0" for name, state in counted.items()})
        .transform_aggregate(tp="sum(tp)", fp="sum(fp)", fn="sum(fn)")
        .transform_calculate(tally=_TALLY.strip())
        .mark_text(x=0, y=0, dy=-8, align="left", baseline="bottom", color=theme.INK, fontSize=13, fontWeight="bold")
        .encode(text="tally:N")
    )


def _slider(scores: pl.Series, start: float | None) -> alt.Parameter:
    values = [*scores, *([] if start is None else [start])]
    low, high = math.floor(min([0, *values])), math.ceil(max([1, *values]))
    step = 10.0 ** math.floor(math.log10((high - low) / 100))
    control = alt.binding_range(min=low, max=high, step=step, name="Threshold ")
    return alt.param(name="threshold", value=low if start is None else start, bind=control)

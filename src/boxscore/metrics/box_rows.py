"""Results that have a row a box: their order, and the user's own ids, boxes and columns in them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.basics.arrays import Flags, Integers, is_rising
from boxscore.basics.sorting import sort_rows
from boxscore.engine.lazy import deferred
from boxscore.formats.source import CORNERS, OURS
from boxscore.matching import Matcher
from boxscore.metrics.slices import Slicing
from boxscore.tables import Dataset
from boxscore.tables.groups import refuse_clash
from boxscore.tables.ids import UNKNOWN

SIDES = ("detection", "reference")
_SLICE, _SIDE, _ROW, _PLACE = (OURS + name for name in ("slice", "side", "input_row", "place"))
_ROW_TYPES = {  # What the shown columns may be made from.
    **dict.fromkeys((*SIDES, "image_index", "class_index", "case", "other_class"), pl.UInt32),
    **dict.fromkeys(("iou", "strength"), pl.Float64),
}


class BoxRows(NamedTuple):
    """One part's rows. Each is there once, however many scopes show it."""

    # `detection` and `reference`, one of which may be `UNKNOWN`, and `of_reference` if it is about the reference.
    table: pl.DataFrame
    in_scope: Callable[[int], Flags] | None = None  # By row. None if there is one scope, which has them all.


def box_rows(
    slicing: Slicing,
    prepare: Callable[[], Callable[[Matcher], BoxRows]],
    shown: Mapping[str, pl.Expr],
    first: Sequence[pl.Expr] = (),
) -> pl.LazyFrame:
    """Order and describe the rows that a job gives. `prepare` gives that job, once the table is read.

    A row shows the `by` columns, `image`, `label`, the `shown` ones, `score`, `iou`, and both boxes. Rows go
    by slice, then by `first`, and then as in the input, the detections before the references.
    """
    leading = {f"{OURS}order_{place}": order for place, order in enumerate(first)}
    keys = [_SLICE, *leading, _SIDE, _ROW]
    about_lists = _columns(slicing.run.lists, shown, slicing.by)
    refuse_clash(slicing.by, about_lists)

    def described(matcher: Matcher, job: Callable[[Matcher], BoxRows]) -> pl.LazyFrame:
        found = job(matcher)
        rows = _keyed(found.table, matcher.dataset).with_columns(**leading)
        if first or matcher.protocol.class_agnostic:  # Such a protocol has put the boxes in order of class.
            rows = rows.sort(keys[1:], maintain_order=True)
        table = _in_slices(rows, found.in_scope, slicing)
        columns = _columns(matcher.dataset, shown, slicing.by)
        by = (
            [pl.lit(column).gather(pl.col(_SLICE)).alias(column.name) for column in slicing.names()]
            if slicing.by
            else []
        )
        return table.select(*by, *columns.values(), *keys)

    def make() -> pl.LazyFrame:
        run = (slicing.counted() if slicing.by else slicing).run
        return run.merged(partial(described, job=prepare()), keys)

    types = pl.LazyFrame(schema=_ROW_TYPES).select(about_lists.values()).collect_schema()
    return deferred(make, pl.Schema({**slicing.schema, **types}))


def _in_slices(rows: pl.DataFrame, in_scope: Callable[[int], Flags] | None, slicing: Slicing) -> pl.LazyFrame:
    """Repeat each row for every scope that shows it. Only two numbers a repeat are held until the table is read."""
    if in_scope is None:
        return rows.lazy().with_columns(pl.lit(0).alias(_SLICE))
    places, slices = [], []
    for scope in range(len(slicing.scopes)):
        places.append(own := np.flatnonzero(in_scope(scope).take(rows[_PLACE].to_numpy())).astype(np.uint32))
        slices.append(slicing.numbers(scope, rows).take(own) if slicing.by else np.zeros_like(own))
    place, slice_ = np.concatenate(places), np.concatenate(slices)
    if not is_rising(slice_):
        order, slice_ = sort_rows(slice_)
        place = place.take(order)
    repeats = pl.LazyFrame({_SLICE: slice_, _PLACE: place})
    return repeats.select(_SLICE, *(pl.lit(column).gather(pl.col(_PLACE)) for column in rows))


def first_that_holds(cases: Sequence[Flags]) -> Integers:
    """For each row, the place of the first case that holds, or else their number."""
    case, open_ = np.zeros(len(cases[0]), dtype=np.uint8), np.ones(len(cases[0]), dtype=bool)
    for holds in cases:
        open_ &= ~holds
        case += open_.view(np.uint8)
    return case


def word(words: Sequence[str | None]) -> pl.Expr:
    return pl.lit(pl.Series(words, dtype=pl.String)).gather(pl.col("case"))


def _keyed(rows: pl.DataFrame, dataset: Dataset) -> pl.DataFrame:
    """Add the keys of the box that each row is about, and make `UNKNOWN` null."""
    of_reference = rows["of_reference"].to_numpy()
    keys = {name: np.empty(len(rows), dtype=np.uint32) for name in ("image_index", "class_index", "row")}
    for side, table, own in zip(
        SIDES, (dataset.detections, dataset.references), (~of_reference, of_reference), strict=True
    ):
        places = rows[side].to_numpy().compress(own)
        for name, column in keys.items():
            column[own] = table[name].to_numpy().take(places)
    keys[_ROW] = keys.pop("row")
    return rows.with_row_index(_PLACE).with_columns(
        *(pl.when(pl.col(side) != UNKNOWN).then(side) for side in SIDES),
        *(pl.Series(name, column) for name, column in keys.items()),
        pl.col("of_reference").cast(pl.UInt8).alias(_SIDE),
    )


def _columns(dataset: Dataset, shown: Mapping[str, pl.Expr], by: Sequence[str]) -> dict[str, pl.Expr]:
    """Swap row numbers for the user's ids, boxes and columns. Only the columns asked for are fetched."""

    def fetch(column: pl.Series, index: str) -> pl.Expr:
        return pl.lit(column).gather(pl.col(index))

    tables = dict(zip(SIDES, (dataset.detections, dataset.references), strict=True))
    extras = dict(zip(SIDES, (dataset.detection_columns, dataset.reference_columns), strict=True))
    columns = {
        "image": fetch(dataset.images["image"], "image_index"),
        "label": fetch(dataset.classes["label"], "class_index"),
    }
    columns = {name: column for name, column in columns.items() if name not in by}
    columns |= {**shown, "score": fetch(dataset.detections["score"], "detection"), "iou": pl.col("iou")}
    columns |= {side: fetch(table["row"], side) for side, table in tables.items()}
    for side, table in tables.items():
        columns |= {f"{side}_{name}": fetch(table[name], side) for name in CORNERS}
    shared = set(extras["detection"].columns) & set(extras["reference"].columns) | {"id", *columns, *by}
    for side, table in extras.items():
        for column in table:
            name = f"{side}_{column.name}" if column.name in shared else column.name
            while name in columns or name in by:
                name = f"{side}_{name}"
            columns[name] = fetch(column, side)
    return {name: column.alias(name) for name, column in columns.items()}

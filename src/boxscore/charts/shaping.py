"""From a result table to the few named rows that a chart can show."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from boxscore.errors import InputError, listing
from boxscore.text.display import printable
from boxscore.text.numbers import figure

Table = pl.DataFrame | pl.LazyFrame
MOST_POINTS = 4_800  # Altair refuses more than 5,000 rows, unless told otherwise for everyone.
MOST_ROWS = 40
MOST_PANELS = 12
RATES = ("tp", "fp", "fn", "precision", "recall", "f1")
# Vega keeps names as keys of plain objects, where these are taken. A space after them does not show.
_JAVASCRIPT_MEMBER = re.compile(
    r"__\w+__|constructor|hasOwnProperty|isPrototypeOf|propertyIsEnumerable|toLocaleString|toString|valueOf"
)


@dataclass(frozen=True)
class Keyed:
    """A table's figures, and the key columns that tell its curves or rows apart.

    The keys go by plain names of our own, since Polars and Vega both read `*`, dots and brackets as syntax.
    """

    rows: pl.LazyFrame
    titles: dict[str, str]  # The user's name for each key.

    @classmethod
    def of(cls, table: Table, needs: Sequence[str], others: Iterable[str] = ()) -> Self:
        """`others` are figures that the table may have, and that the chart does not need."""
        schema = checked(table, needs).collect_schema()
        figures = {*needs, *others}
        first_figure = min(schema.names().index(name) for name in needs)
        places = {
            place: name
            for place, (name, dtype) in enumerate(schema.items())
            # Floats that a user has added are figures too.
            if name not in figures and (place < first_figure or name == "iou" or not dtype.is_float())
        }
        keys = (pl.nth(place).alias(f"key{place}") for place in places)
        return cls(table.lazy().select(*keys, *needs), {f"key{place}": name for place, name in places.items()})

    def varying(self, rows: pl.DataFrame) -> list[str]:
        return [key for key in self.titles if rows[key].n_unique() > 1]

    def names(self, rows: pl.DataFrame, keys: Sequence[str]) -> pl.Series:
        """Name each row by some of its keys."""
        columns = [[key_name(self.titles[key], value) for value in rows[key]] for key in keys]
        return pl.Series(
            [" · ".join(parts) for parts in zip(*columns, strict=True)] or [""] * len(rows), dtype=pl.String
        )

    def row_names(self, rows: pl.DataFrame) -> pl.Series:
        return self.names(rows, list(self.titles)).replace("", "all")

    def shared(self, rows: pl.DataFrame) -> str:
        """Name the keys that all rows have in common."""
        return "".join(self.names(rows.head(1), [key for key in self.titles if key not in self.varying(rows)]))


def checked(table: Table, needs: Sequence[str]) -> pl.LazyFrame:
    if not isinstance(table, Table):
        raise InputError(f"A chart takes a Polars table, not {type(table).__name__}.")
    names = table.collect_schema().names()
    if missing := [name for name in needs if name not in names]:
        raise InputError(f"This chart needs the columns {listing(missing)}. The table has {listing(names)}.")
    return table.lazy()


def checked_most(most: int) -> int:
    if not isinstance(most, int) or most < 2:
        raise InputError(f"most must be a whole number of 2 or more, not {most!r}.")
    return most


def key_name(column: str, value: object) -> str:
    """A key's value as a name. One that says nothing alone, such as True, brings its column."""
    if column == "iou":
        return f"IoU {value}"
    speaks = isinstance(value, str) or column in ("label", "model")
    name = printable(str(value) if speaks else f"{column}: {'none' if value is None else value}") or '""'
    return f"{name} " if _JAVASCRIPT_MEMBER.fullmatch(name) else name


def figures(values: pl.Series, style: str = ".3f") -> pl.Series:
    return pl.Series([figure(value, style) for value in values], dtype=pl.String)


def distinct(values: pl.Series) -> list[Any]:
    return values.unique(maintain_order=True).to_list()


def evenly(count: int, most: int) -> list[int]:
    """At most so many places out of `count`, from the first to the last."""
    return [int(place) for place in np.linspace(0, count - 1, min(count, most)).round()]


def first_names(rows: pl.DataFrame, column: str, most: int, noun: str) -> tuple[pl.DataFrame, str | None]:
    """Keep the rows of a column's first values, with a note if that leaves some out."""
    names = distinct(rows[column])
    note = f"The first {most} of {len(names):,} {noun}" if len(names) > most else None
    return rows.filter(pl.col(column).is_in(names[:most])), note


def extremes(rows: pl.DataFrame, column: str, value: str, most: int = MOST_ROWS) -> tuple[pl.DataFrame, str | None]:
    """Keep the rows of the names with the highest and the lowest values, with a note if that leaves some out."""
    ranked = rows.group_by(column, maintain_order=True).agg(pl.col(value).mean())
    if len(ranked) <= checked_most(most):
        return rows, None
    names = ranked.drop_nulls(value).sort(value, descending=True, maintain_order=True)[column].to_list()
    if len(names) <= most:
        return rows.filter(pl.col(column).is_in(names)), f"Without {len(ranked) - len(names):,} that are undefined"
    kept = rows.filter(pl.col(column).is_in(names[: most // 2] + names[-(most // 2) :]))
    return kept, f"The {most // 2} highest and {most // 2} lowest of {len(ranked):,}"

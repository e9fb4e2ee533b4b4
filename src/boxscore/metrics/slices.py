"""Slices: what `by=` means, and the keys and order of a result's rows."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from boxscore.arrays import Integers, collect, table_of, tally
from boxscore.errors import InputError, listing
from boxscore.matching import Run, Scope
from boxscore.matching.scopes import comparable
from boxscore.metrics.census import Census
from boxscore.metrics.counting import steady_mean
from boxscore.tables import Dataset
from boxscore.tables.groups import By, by_names, columns_of, group_numbers, refuse_clash
from boxscore.tables.ids import Coded

MOST_SCOPES = 256


@dataclass(frozen=True)
class Slicing:
    """Results are computed by three row numbers, `scope`, `image_slice` and `class_index`, and named last."""

    by: tuple[str, ...]
    run: Run
    scopes: list[Scope]
    scope_keys: pl.DataFrame  # One row a scope: its size and reference columns.
    image_keys: pl.DataFrame  # One row a slice of images: its image columns.
    image_slice: Integers | None  # By image. None when all images are one slice.

    @classmethod
    def of(cls, run: Run, by: By, *, per_class: bool = False) -> Self:
        lists = run.lists
        names = by_names([*by_names(by), *["label"] * per_class])
        homes = {name: _home(lists, name) for name in names}
        scopes, scope_keys = _scopes(run, homes)
        image_keys, image_slice = pl.DataFrame(height=1), None
        if columns := [name for name in names if homes[name] == "images"]:
            image_keys, image_slice = group_numbers(columns_of(lists.images, columns), len(lists.images))
        return cls(tuple(names), run, scopes, scope_keys, image_keys, image_slice)

    @property
    def keys(self) -> list[str]:
        return ["scope", "image_slice", *["class_index"] * ("label" in self.by)]

    def rows(self) -> pl.LazyFrame:
        """The keys of every slice. A class has a row wherever it has a reference or a detection."""
        if "label" in self.by:
            return self.table.lazy().select(self.keys)
        return self._crossed(np.arange(len(self.image_keys)))

    @cached_property
    def table(self) -> pl.DataFrame:
        """One row a slice, in the order of `by`: `slice` (its row), the keys, and its `images` and `references`."""
        return self.run.remembered(("slices", self.by), self._census)

    def counted(self) -> Self:
        """With `table` made, so that no part's job has to make it."""
        _ = self.table
        return self

    def numbers(self, scope: int, boxes: pl.DataFrame) -> Integers:
        """The `slice` of each box in one scope."""
        groups, slices = (self.table[name].to_numpy() for name in ("group", "slice"))
        own = np.flatnonzero(self.table["scope"].to_numpy() == scope)
        own = own.take(np.argsort(groups.take(own), kind="stable"))
        wanted = self._job.groups(boxes, len(self.run.lists.classes))
        if len(own) and groups[own[-1]] == len(own) - 1:  # No group is missing, so each is its own place.
            return slices.take(own).take(wanted)
        coded = Coded.of(pl.Series(wanted))
        return coded.spread(slices.take(own).take(np.searchsorted(groups.take(own), coded.distinct.to_numpy())))

    def names(self) -> pl.DataFrame:
        """The `by` columns of each slice."""
        return self.table.select(self._values())

    def about_slice(self, *names: str) -> list[pl.Expr]:
        """Columns of `table`, for rows that have a `slice`."""
        return [pl.lit(self.table[name]).gather(pl.col("slice")) for name in names]

    def finish(self, table: pl.LazyFrame, columns: Sequence[str], then: Sequence[pl.Expr] = ()) -> pl.LazyFrame:
        """Return the `by` columns and the given ones, in the order of `by` and then of `then`."""
        refuse_clash(self.by, columns)
        order = [*self.order(), *then]
        return (table.sort(order) if order else table).select(*self._values(), *columns)

    def named(self, table: pl.LazyFrame, columns: Sequence[str]) -> pl.LazyFrame:
        """Like `finish`, for rows that have a `slice` and are in order already."""
        refuse_clash(self.by, columns)
        names = (pl.lit(column).gather(pl.col("slice")).alias(column.name) for column in self.names())
        return table.select(*names, *columns)

    def _values(self) -> list[pl.Expr]:
        return [
            pl.lit(key.cast(pl.String) if key.name == "size" else key).gather(row).alias(key.name)
            for key, row in self._by_keys()
        ]

    def order(self) -> list[pl.Expr]:
        """What to sort by, for each `by` column."""
        return [
            row if key.name == "label" else pl.lit(key.alias("").rank("dense").fill_null(len(key) + 1)).gather(row)
            for key, row in self._by_keys()
        ]

    def _by_keys(self) -> list[tuple[pl.Series, pl.Expr]]:
        """For each `by` column, its values and the row among them."""
        homes: dict[str, Iterable[pl.Series]] = {
            "scope": self.scope_keys,
            "image_slice": self.image_keys,
            "class_index": [self.run.lists.classes["label"]],
        }
        keys = {column.name: (column, pl.col(index)) for index, table in homes.items() for column in table}
        return [keys[name] for name in self.by]

    def _crossed(self, groups: Integers) -> pl.LazyFrame:
        keys = np.divmod(groups, max(len(self.run.lists.classes), 1)) if "label" in self.by else (groups,)
        columns = [
            np.repeat(np.arange(len(self.scopes)), len(groups)),
            *(np.tile(key, len(self.scopes)) for key in keys),
        ]
        return pl.LazyFrame({name: column.astype(np.uint32) for name, column in zip(self.keys, columns, strict=True)})

    @property
    def _job(self) -> Census:
        return Census(self.by, self.scopes, self.image_slice)

    def _census(self) -> pl.DataFrame:
        scope, group, count = (column.to_numpy() for column in self.run.counted(self._job))
        groups = tally(group).keys if "label" in self.by else np.arange(len(self.image_keys))
        references = np.zeros((len(self.scopes), len(groups)), dtype=np.int64)
        np.add.at(references, (scope, np.searchsorted(groups, group)), count)
        images = [len(self.run.lists.images)] if self.image_slice is None else np.bincount(self.image_slice)
        table = self._crossed(groups).with_columns(
            group=pl.Series(np.tile(groups, len(self.scopes))),
            references=pl.Series(references.ravel()),
            images=pl.lit(pl.Series(images, dtype=pl.Int64)).gather(pl.col("image_slice")),
        )
        return collect(references.size, (table.sort(self.order()) if self.by else table).with_row_index("slice"))


def class_means(slicing: Slicing, by_class: pl.LazyFrame, figures: Mapping[str, pl.Expr]) -> pl.LazyFrame:
    """Each slice's keys, and the mean of each figure over the classes that have it."""
    table, by_class = slicing.rows(), by_class.select(*slicing.keys, **figures).cache()
    for name in figures:
        table = table.join(steady_mean(by_class.drop_nulls(name), slicing.keys, name), on=slicing.keys, how="left")
    return table


def _home(lists: Dataset, name: object) -> str:
    """Say which table a `by` column belongs to."""
    if name == "label":
        return "classes"
    tables = {"images": lists.images, "references": lists.reference_columns}
    homes = [home for home, table in tables.items() if name in table.columns] + ["size ranges"] * (name == "size")
    if not homes:
        known = ["label", "size", *lists.images.columns, *lists.reference_columns.columns]
        raise InputError(f"Cannot slice by {name!r}. Choose from {listing(dict.fromkeys(known), 40)}.")
    if len(homes) > 1:
        raise InputError(f"{name!r} could mean the {' or the '.join(homes)}. Rename that column of the {homes[0]}.")
    return homes[0]


def _scopes(run: Run, homes: dict[str, str]) -> tuple[list[Scope], pl.DataFrame]:
    columns = [name for name, home in homes.items() if home == "references"]
    keys = pl.DataFrame(height=1)
    values: list[tuple[tuple[str, object], ...]] = [()]
    if columns:

        def distinct(table: pl.DataFrame) -> pl.DataFrame:
            return group_numbers(columns_of(table, columns), len(table))[0]

        keys = distinct(pl.concat(run.each(lambda matcher: distinct(matcher.dataset.reference_columns))))
        keys = keys if len(keys) else keys.clear(1)  # Without references, all detections fall in a null slice.
        if len(keys) > MOST_SCOPES:
            raise InputError(
                f"Slicing by {listing(columns)} gives {len(keys):,} slices of the references. Each is matched "
                f"afresh, so the limit is {MOST_SCOPES}: group the values first."
            )
        values = [tuple(zip(columns, row, strict=True)) for row in zip(*map(comparable, keys), strict=True)]
    sizes: list[str | None] = [None]
    if "size" in homes:
        if not run.lists.in_pixels:
            raise InputError("Slicing by size needs pixels. Give images= (--images) with width and height.")
        if not (sizes := list(run.protocol.sizes)):
            raise InputError("Slicing by size needs size ranges, and the protocol has none. Give sizes=.")
        named = pl.Series("size", sizes, pl.Enum(list(run.protocol.sizes)))
        of_values, of_sizes = np.divmod(np.arange(len(values) * len(sizes)), len(sizes))
        keys = table_of([*(column.gather(of_values) for column in keys), named.gather(of_sizes)])
    return [Scope(values=value).within(size) for value, size in itertools.product(values, sizes)], keys

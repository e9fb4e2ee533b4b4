"""Slices: what `by=` means, and the keys and order of a result's rows."""

import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from boxscore.basics.arrays import Floats, Integers, collect, table_of
from boxscore.basics.sorting import count_keys
from boxscore.engine.ranked_detections import curve_groups
from boxscore.engine.run import Run
from boxscore.errors import InputError, listing
from boxscore.matching import Matcher, Scope
from boxscore.matching.scopes import Computed, comparable, reference_column
from boxscore.metrics.by_columns import ByColumn, by_column
from boxscore.metrics.rates import steady_mean
from boxscore.metrics.shares import shares
from boxscore.tables.groups import By, by_entries, group_numbers
from boxscore.tables.ids import Coded


@dataclass(frozen=True)
class ReferenceCounts:
    """A job that gives one row a `scope` and `group` that has boxes, with its counted `references`."""

    by: tuple[Hashable, ...]  # This settles the other fields.
    scopes: list[Scope] = field(compare=False)
    image_slice: Integers | None = field(compare=False)
    by_class: bool = field(compare=False)  # Classes are told apart: each on its own, or by `class_slice`.
    class_slice: Integers | None = field(compare=False, default=None)

    def groups(self, boxes: pl.DataFrame, classes: int) -> Integers:
        """One number for a box's slice of images and, if classes are told apart, its class or slice of classes."""
        image, label = (boxes[name].to_numpy() for name in ("image_index", "class_index"))
        if self.by_class:
            label = label if self.class_slice is None else self.class_slice.take(label)
            return curve_groups(image, label, self.image_slice, classes)
        return np.zeros_like(image) if self.image_slice is None else self.image_slice.take(image)

    def __call__(self, matcher: Matcher) -> pl.DataFrame:
        dataset = matcher.dataset
        of_references = self.groups(dataset.references, len(dataset.classes))
        sides = [of_references]
        if self.by_class:
            sides.append(self.groups(dataset.detections, len(dataset.classes)))
        groups = count_keys(np.concatenate([Coded.of(pl.Series(side)).distinct.to_numpy() for side in sides])).keys
        references = np.zeros((len(self.scopes), len(groups)), dtype=np.int64)
        for own, scope in zip(references, self.scopes, strict=True):
            keys, counts = count_keys(of_references.compress(matcher.counted(scope)))
            own[np.searchsorted(groups, keys)] = counts
        scopes = np.arange(len(self.scopes)).repeat(len(groups))
        return pl.DataFrame(
            {
                "scope": scopes,
                "group": np.tile(groups.astype(np.int64), len(self.scopes)),
                "references": references.ravel(),
            }
        )


MOST_SCOPES = 256
_MOST_FLOATS = 1000  # More distinct fractions than this are measurements, and no groups.


BY_LABEL = ReferenceCounts(("label",), [Scope()], None, by_class=True)


@dataclass(frozen=True)
class Slicing:
    """Results are computed by row numbers, then named: `scope`, `image_slice`, `class_index` or `class_slice`."""

    columns: tuple[ByColumn, ...]
    run: Run
    scopes: list[Scope]
    scope_keys: pl.DataFrame  # One row a scope: its size and reference columns.
    image_keys: pl.DataFrame  # One row a slice of images: its image columns.
    image_slice: Integers | None  # By image. None when all images are one slice.
    class_keys: pl.DataFrame  # One row a class or, unless `by` has the label, a slice of classes.
    class_slice: Integers | None  # By class. None when each class is a slice, or all are one.

    @classmethod
    def of(cls, run: Run, by: By, *, per_class: bool = False) -> Self:
        slicing = cls._of_columns(run, [by_column(run, entry) for entry in by_entries(by)])
        return slicing.per_class() if per_class else slicing

    @classmethod
    def _of_columns(cls, run: Run, columns: Sequence[ByColumn]) -> Self:
        def slices_of(home: str) -> tuple[pl.DataFrame, Integers | None]:
            table = table_of(each.values for each in columns if each.home == home and each.values is not None)
            if not table.width:
                return pl.DataFrame(height=1), None
            for column in table:
                _refuse_measurements(column, _MOST_FLOATS)
            return (table, None) if home == "classes" and "label" in table else group_numbers(table, len(table))

        return cls(tuple(columns), run, *_scopes(run, columns), *slices_of("images"), *slices_of("classes"))

    def per_class(self) -> Self:
        """These slices, each divided by class."""
        return self if "label" in self.by else self._of_columns(self.run, [*self.columns, by_column(self.run, "label")])

    @property
    def by(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def keys(self) -> list[str]:
        return ["scope", "image_slice", *([self._class_key] if self.class_keys.width else [])]

    @property
    def by_size(self) -> bool:
        return any(column.home == "size ranges" for column in self.columns)

    @property
    def by_references(self) -> bool:
        """Whether a column of the references divides the slices, so that they share the false positives."""
        return bool(self.scopes[0].values)

    @property
    def schema(self) -> dict[str, pl.DataType]:
        """The types of the `by` columns in a result."""
        return {key.name: key.dtype for key, _ in self._by_keys()} | ({"size": pl.String()} if self.by_size else {})

    def keyed(self, table: pl.LazyFrame) -> pl.LazyFrame:
        """Give a table that has `class_index` all of `keys`."""
        if self.class_slice is None:
            return table
        return table.with_columns(class_slice=pl.lit(pl.Series(self.class_slice)).gather(pl.col("class_index")))

    def rows(self) -> pl.LazyFrame:
        """The keys of every slice. A class has a row wherever it has a reference or a detection."""
        if self.class_keys.width:
            return self.table.lazy().select(self.keys)
        return self._crossed(np.arange(len(self.image_keys)))

    @cached_property
    def table(self) -> pl.DataFrame:
        """One row a slice, in the order of `by`: `slice` (its row), the keys, and its `images` and `references`."""
        return self.run.remembered(("slices", self._job), self._slice_table)

    def counted(self) -> Self:
        """With `table` and the shares made, so that no part's job has to make them."""
        _ = self.table, self._shares
        return self

    def fp_weights(self, scope: int, boxes: pl.DataFrame) -> Floats | None:
        """What each box weighs in one scope if it is a false positive. None where each weighs 1. See `shares`."""
        if self._shares is None:
            return None
        curves, by_scope = self._shares
        image, label = (boxes[name].to_numpy() for name in ("image_index", "class_index"))
        own = curve_groups(image, label, self.image_slice, len(self.run.lists.classes))
        weights: Floats = by_scope[scope].take(np.searchsorted(curves, own))
        return weights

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
        order = [*self.order(), *then]
        return (table.sort(order) if order else table).select(*self._values(), *columns)

    def named(self, table: pl.LazyFrame, columns: Sequence[str]) -> pl.LazyFrame:
        """Like `finish`, for rows that have a `slice` and are in order already."""
        names = (pl.lit(column).gather(pl.col("slice")).alias(column.name) for column in self.names())
        return table.select(*names, *columns)

    def _values(self) -> list[pl.Expr]:
        types = self.schema
        return [pl.lit(key).cast(types[key.name]).gather(row).alias(key.name) for key, row in self._by_keys()]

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
            self._class_key: self.class_keys,
        }
        keys = {column.name: (column, pl.col(index)) for index, table in homes.items() for column in table}
        return [keys[name] for name in self.by]

    def _crossed(self, groups: Integers) -> pl.LazyFrame:
        keys = np.divmod(groups, max(len(self.run.lists.classes), 1)) if self.class_keys.width else (groups,)
        columns = [
            np.repeat(np.arange(len(self.scopes)), len(groups)),
            *(np.tile(key, len(self.scopes)) for key in keys),
        ]
        return pl.LazyFrame({name: column.astype(np.uint32) for name, column in zip(self.keys, columns, strict=True)})

    @property
    def _class_key(self) -> str:
        return "class_index" if self.class_slice is None else "class_slice"

    @property
    def _job(self) -> ReferenceCounts:
        by = tuple(column.key for column in self.columns)
        return ReferenceCounts(by, self.scopes, self.image_slice, bool(self.class_keys.width), self.class_slice)

    @cached_property
    def _shares(self) -> tuple[Integers, Floats] | None:
        """The curves that have boxes, and by scope and curve what a false positive weighs."""
        if not self.by_references:
            return None
        curves, references = self.per_class()._references()
        sizes = len(self.run.protocol.sizes) if self.by_size else 1
        by_value = references.reshape(len(self.scopes) // sizes, sizes, len(curves))
        return curves, shares(by_value, curves // max(len(self.run.lists.classes), 1)).reshape(references.shape)

    def _references(self) -> tuple[Integers, Integers]:
        """The groups, and the references by scope and group."""
        scope, group, count = (column.to_numpy() for column in self.run.counted(self._job))
        groups = count_keys(group).keys if self.class_keys.width else np.arange(len(self.image_keys))
        references = np.zeros((len(self.scopes), len(groups)), dtype=np.int64)
        np.add.at(references, (scope, np.searchsorted(groups, group)), count)
        return groups, references

    def _slice_table(self) -> pl.DataFrame:
        groups, references = self._references()
        images = [len(self.run.lists.images)] if self.image_slice is None else np.bincount(self.image_slice)
        table = self._crossed(groups).with_columns(
            group=pl.Series(np.tile(groups, len(self.scopes))),
            references=pl.Series(references.ravel()),
            images=pl.lit(pl.Series(images, dtype=pl.Int64)).gather(pl.col("image_slice")),
        )
        return collect(references.size, (table.sort(self.order()) if self.by else table).with_row_index("slice"))


def class_means(slicing: Slicing, by_class: pl.LazyFrame, figures: Mapping[str, pl.Expr]) -> pl.LazyFrame:
    """Each slice's keys, and the mean of each figure over the classes that have it."""
    table, by_class = slicing.rows(), slicing.keyed(by_class).select(*slicing.keys, **figures).cache()
    for name in figures:
        table = table.join(steady_mean(by_class.drop_nulls(name), slicing.keys, name), on=slicing.keys, how="left")
    return table


def _refuse_measurements(column: pl.Series, most: int) -> None:
    if column.dtype.is_float() and (values := column.alias("").n_unique()) > most:
        raise InputError(
            f"Slicing by {column.name!r} gives {values:,} slices, one for each of its numbers. {_binning(column.name)}"
        )


def _binning(name: str) -> str:
    return f"Bin them, in Python with by=pl.col({name!r}).bin_quantiles(4, labels=False)"


def _scopes(run: Run, columns: Sequence[ByColumn]) -> tuple[list[Scope], pl.DataFrame]:
    sources = {column.name: column.of_references for column in columns if column.home == "references"}
    keys = pl.DataFrame(height=1)
    values: list[tuple[tuple[str | Computed, object], ...]] = [()]
    if sources:

        def distinct(table: pl.DataFrame) -> pl.DataFrame:
            return group_numbers(table, len(table))[0]

        def in_part(matcher: Matcher) -> pl.DataFrame:
            return distinct(table_of(reference_column(matcher.dataset, source) for source in sources.values()))

        keys = distinct(pl.concat(run.each(in_part)))
        keys = keys if len(keys) else keys.clear(1)  # Without references, all detections fall in a null slice.
        if len(keys) > MOST_SCOPES:
            numeric = [column.name for column in keys if column.dtype.is_numeric()]
            raise InputError(
                f"Slicing by {listing(sources)} gives {len(keys):,} slices of the references. Each is matched afresh, "
                f"so the limit is {MOST_SCOPES}. {_binning(numeric[0]) if numeric else 'Group the values first.'}"
            )
        values = [tuple(zip(sources.values(), row, strict=True)) for row in zip(*map(comparable, keys), strict=True)]
    sizes: list[str | None] = [None]
    if any(column.home == "size ranges" for column in columns):
        if not run.lists.in_pixels:
            raise InputError("Slicing by size needs pixels. Give images= (--images) with width and height.")
        if not (sizes := list(run.protocol.sizes)):
            raise InputError("Slicing by size needs size ranges, and the protocol has none. Give sizes=.")
        named = pl.Series("size", sizes, pl.Enum(list(run.protocol.sizes)))
        of_values, of_sizes = np.divmod(np.arange(len(values) * len(sizes)), len(sizes))
        keys = table_of([*(column.gather(of_values) for column in keys), named.gather(of_sizes)])
    return [Scope(values=value).within(size) for value, size in itertools.product(values, sizes)], keys

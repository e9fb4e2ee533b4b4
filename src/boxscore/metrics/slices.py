"""Slices: what `by=` means, and the keys and order of a result's rows."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from boxscore.arrays import Integers
from boxscore.errors import InputError, listing
from boxscore.matching import Matcher, Scope
from boxscore.tables import Dataset
from boxscore.tables.groups import By, by_names, group_numbers, refuse_clash

MOST_SCOPES = 256


@dataclass(frozen=True)
class Slicing:
    """Results are computed by three row numbers, `scope`, `image_slice` and `class_index`, and named last."""

    by: tuple[str, ...]
    dataset: Dataset
    scopes: list[Scope]
    scope_keys: pl.DataFrame  # One row a scope: its size and reference columns.
    image_keys: pl.DataFrame  # One row a slice of images: its image columns.
    image_slice: Integers | None  # By image. None when all images are one slice.

    @classmethod
    def of(cls, matcher: Matcher, by: By, *, per_class: bool = False) -> Self:
        dataset = matcher.dataset
        names = by_names([*by_names(by), *["label"] * per_class])
        homes = {name: _home(dataset, name) for name in names}
        scopes, scope_keys = _scopes(matcher, homes)
        image_keys, image_slice = pl.DataFrame(height=1), None
        if columns := [name for name in names if homes[name] == "images"]:
            image_keys, image_slice = group_numbers(dataset.images[:, columns], len(dataset.images))
        return cls(tuple(names), dataset, scopes, scope_keys, image_keys, image_slice)

    @property
    def keys(self) -> list[str]:
        return ["scope", "image_slice", *["class_index"] * ("label" in self.by)]

    def slice_of_image(self) -> pl.Expr:
        if self.image_slice is None:
            return pl.lit(0, pl.UInt32).alias("image_slice")
        return pl.lit(pl.Series("image_slice", self.image_slice)).gather(pl.col("image_index"))

    def rows(self) -> pl.LazyFrame:
        """The keys of every slice. A class has a row wherever it has a reference or a detection."""
        scopes = pl.LazyFrame({"scope": range(len(self.scopes))}, {"scope": pl.UInt32})
        if "label" not in self.by:
            groups = pl.LazyFrame({"image_slice": range(len(self.image_keys))}, {"image_slice": pl.UInt32})
        else:
            sides = (self.dataset.references, self.dataset.detections)
            groups = pl.concat(side.lazy().select(self.slice_of_image(), "class_index") for side in sides).unique()
        return scopes.join(groups, how="cross")

    def finish(self, table: pl.LazyFrame, columns: Sequence[str], then: Sequence[pl.Expr] = ()) -> pl.LazyFrame:
        """Return the `by` columns and the given ones, in the order of `by` and then of `then`."""
        refuse_clash(self.by, columns)
        values, order = [], []
        for name in self.by:
            if name == "label":
                values.append(pl.lit(self.dataset.classes["label"]).gather(pl.col("class_index")))
                order.append(pl.col("class_index"))
                continue
            keys, index = (self.image_keys, "image_slice") if name in self.image_keys else (self.scope_keys, "scope")
            shown = keys[name].cast(pl.String) if name == "size" else keys[name]
            values.append(pl.lit(shown).gather(pl.col(index)))
            order.append(pl.lit(keys[name].rank("dense").fill_null(len(keys) + 1)).gather(pl.col(index)))
        if order or then:
            table = table.sort([*order, *then])
        return table.select(*values, *columns)


def _home(dataset: Dataset, name: object) -> str:
    """Say which table a `by` column belongs to."""
    if name == "label":
        return "classes"
    tables = {"images": dataset.images, "references": dataset.reference_columns}
    homes = [home for home, table in tables.items() if name in table.columns] + ["size ranges"] * (name == "size")
    if not homes:
        known = ["label", "size", *dataset.images.columns, *dataset.reference_columns.columns]
        raise InputError(f"Cannot slice by {name!r}. Choose from {listing(dict.fromkeys(known), 40)}.")
    if len(homes) > 1:
        raise InputError(f"{name!r} could mean the {' or the '.join(homes)}. Rename that column of the {homes[0]}.")
    return homes[0]


def _scopes(matcher: Matcher, homes: dict[str, str]) -> tuple[list[Scope], pl.DataFrame]:
    if not {"references", "size ranges"} & set(homes.values()):
        return [Scope()], pl.DataFrame(height=1)
    columns = [name for name, home in homes.items() if home == "references"]
    keys = pl.DataFrame(height=1)
    values: list[tuple[tuple[str, int], ...]] = [()]
    if columns:
        keys, numbers = group_numbers(matcher.dataset.reference_columns[:, columns], len(matcher.dataset.references))
        keys = keys if len(keys) else keys.clear(1)  # Without references, all detections fall in a null slice.
        if len(keys) > MOST_SCOPES:
            raise InputError(
                f"Slicing by {listing(columns)} gives {len(keys):,} slices of the references. Each is matched "
                f"afresh, so the limit is {MOST_SCOPES}: group the values first."
            )
        examples = np.unique(numbers, return_index=True)[1]
        values = [tuple((name, int(row)) for name in columns) for row in examples] or values
    sizes: list[str | None] = [None]
    if "size" in homes:
        if not matcher.dataset.in_pixels:
            raise InputError("Slicing by size needs pixels. Give images= (--images) with width and height.")
        if not (sizes := list(matcher.protocol.sizes)):
            raise InputError("Slicing by size needs size ranges, and the protocol has none. Give sizes=.")
        named = pl.Series("size", sizes, pl.Enum(list(matcher.protocol.sizes))).to_frame()
        keys = keys.join(named, how="cross", maintain_order="left_right") if columns else named
    return [Scope(values=value).within(size) for value, size in itertools.product(values, sizes)], keys

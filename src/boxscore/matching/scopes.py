"""Scopes: which boxes count. Each size range or slice of references is a scope, matched afresh."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import polars as pl

from boxscore.basics.arrays import Flags, Floats
from boxscore.protocols import Protocol
from boxscore.tables import Dataset
from boxscore.tables.ids import pick


@dataclass(frozen=True)
class Computed:
    """A column of the references that an expression gave."""

    key: Hashable
    by_input_row: pl.Series = field(compare=False)


@dataclass(frozen=True)
class Scope:
    """References outside the scope are ignored; detections outside it are ignored if unmatched."""

    sizes: frozenset[str] = frozenset()  # A box must lie in each of these ranges.
    values: tuple[tuple[str | Computed, object], ...] = ()  # In each column, a reference must have this value.

    @property
    def whole(self) -> "Scope":
        """The same sizes, with the references of every value."""
        return Scope(self.sizes)

    def within(self, size: str | None) -> "Scope":
        return self if size is None else Scope(self.sizes | {size}, self.values)

    def counted(self, dataset: Dataset, protocol: Protocol) -> Flags:
        references = dataset.references
        counted: Flags = self.holds(references["area"].to_numpy(), protocol) & ~references["ignore"].to_numpy()
        if protocol.crowd == "absorb":
            counted &= ~references["crowd"].to_numpy()
        for name, value in self.values:
            column = comparable(reference_column(dataset, name))
            counted &= column.eq_missing(pl.Series([value], dtype=column.dtype)).to_numpy()
        return counted

    def holds(self, area: Floats, protocol: Protocol) -> Flags:
        ranges = [(0.0, protocol.max_area), *(protocol.sizes[size] for size in self.sizes)]
        return (area >= max(low for low, _ in ranges)) & (area <= min(high for _, high in ranges))


def reference_column(dataset: Dataset, column: str | Computed) -> pl.Series:
    if isinstance(column, str):
        return dataset.reference_columns[column]
    return pick(column.by_input_row, dataset.references["row"].to_numpy())


def comparable(column: pl.Series) -> pl.Series:
    """The column as values that Python holds exactly, and that mean the same in another process."""
    column = column.alias("value")  # Polars would read a name such as "^a$" as a pattern.
    return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column.to_physical()

"""Scopes: which boxes count. Each size range or slice of references is a scope, matched afresh."""

from dataclasses import dataclass

import polars as pl

from boxscore.arrays import Flags, Floats
from boxscore.protocols import Protocol
from boxscore.tables import Dataset


@dataclass(frozen=True)
class Scope:
    """References outside the scope are ignored; detections outside it are ignored if unmatched."""

    sizes: frozenset[str] = frozenset()  # A box must lie in each of these ranges.
    values: tuple[tuple[str, object], ...] = ()  # In each of these columns, a reference must have this value.

    def within(self, size: str | None) -> "Scope":
        return self if size is None else Scope(self.sizes | {size}, self.values)

    def counted(self, dataset: Dataset, protocol: Protocol) -> Flags:
        references = dataset.references
        counted: Flags = self.holds(references["area"].to_numpy(), protocol) & ~references["ignore"].to_numpy()
        if protocol.crowd == "absorb":
            counted &= ~references["crowd"].to_numpy()
        for name, value in self.values:
            column = comparable(dataset.reference_columns[name])
            counted &= column.eq_missing(pl.Series([value], dtype=column.dtype)).to_numpy()
        return counted

    def holds(self, area: Floats, protocol: Protocol) -> Flags:
        ranges = [(0.0, protocol.max_area), *(protocol.sizes[size] for size in self.sizes)]
        return (area >= max(low for low, _ in ranges)) & (area <= min(high for _, high in ranges))


def comparable(column: pl.Series) -> pl.Series:
    """The column as values that Python holds exactly, and that mean the same in another process."""
    column = column.alias("value")  # Polars would read a name such as "^a$" as a pattern.
    return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column.to_physical()

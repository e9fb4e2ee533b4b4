"""Number the distinct values of the columns that a user groups by."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from boxscore.arrays import Integers
from boxscore.errors import InputError, listing, one_or_many

By = str | Sequence[str] | None


def by_names(by: By) -> list[str]:
    names = [] if by is None else one_or_many(by)
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"by must be a column name or a list of them, not {by!r}.")
    return list(dict.fromkeys(names))


def group_numbers(keys: pl.DataFrame, rows: int, also: pl.DataFrame | None = None) -> tuple[pl.DataFrame, Integers]:
    """Return the distinct rows of `keys` and `also`, rising with nulls last, and each key's place among them."""
    if not keys.width:
        return pl.DataFrame(height=1), np.zeros(rows, dtype=np.uint32)
    for name, dtype in keys.schema.items():
        if dtype.is_nested() or dtype == pl.Object:
            raise InputError(f"Cannot group by {name!r}, which holds {dtype}.")
    every_key = keys.lazy() if also is None else pl.concat([keys.lazy(), also.lazy()])
    groups = every_key.unique().sort(pl.all(), nulls_last=True).collect()
    numbered = groups.lazy().with_row_index("@group")
    found = keys.lazy().join(numbered, on=keys.columns, nulls_equal=True, how="left", maintain_order="left")
    return groups, found.select("@group").collect().to_series().to_numpy()


def refuse_clash(by: Sequence[str], columns: Sequence[str]) -> None:
    if clash := sorted(set(by) & set(columns)):
        raise InputError(f"Cannot group by {listing(clash)}: the result has such a column. Rename yours.")

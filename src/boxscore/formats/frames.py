"""Tables that are already typed: Polars, pandas and Arrow in memory."""

import sys
from collections.abc import Sequence
from typing import Any

import polars as pl

from boxscore.basics.arrays import widened
from boxscore.errors import InputError
from boxscore.formats.columns import SPELLINGS, find_column


def end_to_end(tables: Sequence[pl.DataFrame], origin: str) -> pl.DataFrame:
    """Join tables whose columns may differ in type and order."""
    score = find_column(tables[0], SPELLINGS["score"], origin) or ""
    if len({table.schema.get(score) for table in tables}) > 1:
        narrow = pl.selectors.by_name(score, require_all=False) & pl.selectors.by_dtype(pl.Float16, pl.Float32)
        tables = [table.with_columns(widened(narrow)) for table in tables]
    try:
        return pl.concat(tables, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"The files of {origin} do not fit together: {str(error).splitlines()[0]}") from None


def _from_pandas(table: Any) -> pl.DataFrame:
    """A column of mixed or foreign objects, such as paths, becomes text."""
    named_index = [name for name in table.index.names if name is not None and name not in table.columns]
    table = table.reset_index(named_index).copy() if named_index else table.copy()  # Polars would share its memory.
    try:
        return pl.from_pandas(table)
    except (TypeError, ValueError, OverflowError):
        if table.shape[1] == 1:
            return pl.from_pandas(table.map(str, na_action="ignore"))
        return pl.concat(
            (_from_pandas(table.iloc[:, [place]].reset_index(drop=True)) for place in range(table.shape[1])),
            how="horizontal",
        )


def as_frame(table: Any, origin: str) -> pl.DataFrame:
    """Return any kind of table as a Polars DataFrame."""
    pandas = sys.modules.get("pandas")
    try:
        if isinstance(table, pl.DataFrame | pl.LazyFrame):
            return table.collect() if isinstance(table, pl.LazyFrame) else table
        if pandas and isinstance(table, pandas.DataFrame):
            return _from_pandas(table)
        if hasattr(table, "__arrow_c_stream__") or isinstance(table, dict | list):
            return pl.DataFrame(table, infer_schema_length=None)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Cannot read {origin}: {error}") from error
    raise InputError(f"Expected a path or a Polars, pandas or Arrow table as {origin}, not {type(table).__name__}.")

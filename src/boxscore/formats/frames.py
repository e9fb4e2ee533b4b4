"""Tables that are already typed: Polars, pandas and Arrow in memory, and Parquet on disk."""

import sys
from collections.abc import Sequence
from typing import Any

import polars as pl

from boxscore.errors import InputError
from boxscore.formats.source import FILE, LINE, Source


def read_parquet(paths: Sequence[str], origin: str) -> Source:
    tables = []
    for path in paths:
        try:
            with open(path, "rb") as file:  # noqa: PTH123 (given a name, Polars would treat it as a pattern or a URL)
                tables.append(pl.read_parquet(file))
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{path} is damaged, cut off or not Parquet: {str(error).splitlines()[0]}") from None
    if len(tables) == 1:
        return Source(tables[0], origin)
    placed = [
        table.with_row_index(LINE).with_columns(pl.lit(path).alias(FILE))
        for table, path in zip(tables, paths, strict=True)
    ]
    try:
        return Source(
            pl.concat([table for table in placed if len(table)] or placed, how="diagonal_relaxed"),
            origin,
            row_name="row index",
        )
    except pl.exceptions.PolarsError as error:
        raise InputError(f"The files of {origin} do not fit together: {str(error).splitlines()[0]}") from None


def as_frame(table: Any, origin: str) -> pl.DataFrame:
    """Return any kind of table as a Polars DataFrame."""
    pandas = sys.modules.get("pandas")
    try:
        if isinstance(table, pl.DataFrame | pl.LazyFrame):
            return table.collect() if isinstance(table, pl.LazyFrame) else table
        if pandas and isinstance(table, pandas.DataFrame):
            named_index = [name for name in table.index.names if name is not None and name not in table.columns]
            return pl.from_pandas(table.reset_index(named_index) if named_index else table)
        if hasattr(table, "__arrow_c_stream__") or isinstance(table, dict | list):
            return pl.DataFrame(table, infer_schema_length=None)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Cannot read {origin}: {error}") from error
    raise InputError(f"Expected a path or a Polars, pandas or Arrow table as {origin}, not {type(table).__name__}.")

"""Tables that are already typed: Polars, pandas and Arrow in memory, and Parquet on disk."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import polars as pl

from boxscore.errors import InputError
from boxscore.formats.columns import SPELLINGS, find_column
from boxscore.formats.source import FILE, LINE, Source
from boxscore.formats.text import as_integers

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Span(NamedTuple):
    path: str
    start: int = 0
    length: int | None = None
    columns: Sequence[str] | None = None


def read_parquet(paths: Sequence[str], origin: str) -> Source:
    if len(paths) > 1:
        return read_parquet_spans([Span(path) for path in paths], origin)
    return Source(_read_span(Span(paths[0]), origin), origin, file_format="parquet")


def read_parquet_spans(spans: Sequence[Span], origin: str) -> Source:
    """Each row says which file it came from, and where."""
    tables = [
        _read_span(span, origin).with_row_index(LINE, span.start).with_columns(pl.lit(span.path).alias(FILE))
        for span in spans
    ]
    boxes = end_to_end([table for table in tables if len(table)] or tables, origin)
    return Source(boxes, origin, row_name="row index", file_format="parquet")


def end_to_end(tables: Sequence[pl.DataFrame], origin: str) -> pl.DataFrame:
    """Join tables whose columns may differ in type and order."""
    score = find_column(tables[0], SPELLINGS["score"], origin) or ""
    if len({table.schema.get(score) for table in tables}) > 1:
        # Widened as a number, a float32 0.7 would fall below the threshold 0.7.
        narrow = pl.selectors.by_name(score, require_all=False) & pl.selectors.by_dtype(pl.Float16, pl.Float32)
        tables = [table.with_columns(narrow.cast(pl.String).cast(pl.Float64)) for table in tables]
    try:
        return pl.concat(tables, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"The files of {origin} do not fit together: {str(error).splitlines()[0]}") from None


def parquet_rows(path: str) -> int:
    with _parquet(path) as scan:
        return int(scan.select(pl.len()).collect(engine="in-memory").item())


def _read_span(span: Span, origin: str) -> pl.DataFrame:
    with _parquet(span.path) as scan:
        wanted = pl.all() if span.columns is None else pl.selectors.by_name(span.columns, require_all=False)
        return _with_partition(scan.slice(span.start, span.length).select(wanted).collect(), span.path, origin)


@contextmanager
def _parquet(path: str) -> Iterator[pl.LazyFrame]:
    try:
        with open(path, "rb") as file:  # noqa: PTH123 (given a name, Polars would treat it as a pattern or a URL)
            yield pl.scan_parquet(file)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"{path} is damaged, cut off or not Parquet: {str(error).splitlines()[0]}") from None


def _with_partition(table: pl.DataFrame, path: str, origin: str) -> pl.DataFrame:
    """A folder such as `label=cat` stands for a column."""
    folders = [part for part in Path(path).parent.parts if part not in Path(origin).parts]
    values = {name: unquote(value) for name, equals, value in (part.partition("=") for part in folders) if equals}
    missing = {name: value for name, value in values.items() if name not in table.columns}
    return table.with_columns(
        pl.lit(None).alias(name) if value == _NULL_PARTITION else pl.lit(as_integers(pl.Series(name, [value]))).first()
        for name, value in missing.items()
    )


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

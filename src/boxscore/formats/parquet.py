"""Parquet files, whole or a few row groups at a time.

Arrow decodes them, though Polars is faster: a damaged header makes Polars end the process, where Arrow raises an
error. Arrow also checks the pages' checksums, if the file has them.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import polars as pl

from boxscore.errors import InputError
from boxscore.formats.frames import end_to_end
from boxscore.formats.source import FILE, LINE, Source
from boxscore.formats.text import as_integers

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_BUFFER_BYTES = 2**20  # Without a buffer, Arrow reads a row group's whole column before it decodes any.


class Span(NamedTuple):
    """Consecutive row groups of one file."""

    path: str
    row_groups: range
    first_row: int
    rows: int


def read_parquet(paths: Sequence[str], origin: str) -> Source:
    if len(paths) == 1:
        return Source(_with_partition(read_file(paths[0]), paths[0], origin), origin, file_format="parquet")
    return as_source([_placed(read_file(path), path, 0, origin) for path in paths], origin)


def read_file(path: str) -> pl.DataFrame:
    with _opened(path) as file:
        return file.collect() if isinstance(file, pl.LazyFrame) else _checked(file.read(), file.metadata.num_rows)


def read_columns(path: str, origin: str) -> pl.DataFrame:
    """The table that `read_span` gives, without any rows."""
    with _opened(path) as file:
        table = file.clear().collect() if isinstance(file, pl.LazyFrame) else _checked(file.read_row_groups([]), 0)
    return _placed(table, path, 0, origin)


def row_groups(path: str) -> list[Span]:
    with _opened(path) as file:
        if isinstance(file, pl.LazyFrame):
            sizes = [file.select(pl.len()).collect().item()]
        else:
            sizes = [file.metadata.row_group(number).num_rows for number in range(file.num_row_groups)]
            _check_rows(sum(map(abs, sizes)), file.metadata.num_rows)
    spans, first_row = [], 0
    for number, rows in enumerate(sizes):
        spans.append(Span(path, range(number, number + 1), first_row, rows))
        first_row += rows
    return spans


def read_span(span: Span, origin: str, most_rows: int, columns: Sequence[str] | None) -> Iterator[pl.DataFrame]:
    """The span's rows in batches. Each row says which file it came from, and where."""
    wanted, done = pl.all() if columns is None else pl.selectors.by_name(columns, require_all=False), 0
    with _opened(span.path) as file:
        if isinstance(file, pl.LazyFrame):
            batches = (file.slice(start, most_rows).collect() for start in range(0, span.rows, most_rows))
        else:
            names = None if columns is None else [name for name in file.schema_arrow.names if name in columns]
            batches = (_checked(each, len(each)) for each in file.iter_batches(most_rows, span.row_groups, names))
        for batch in batches:
            yield _placed(batch.select(wanted), span.path, span.first_row + done, origin)
            done += len(batch)
        _check_rows(done, span.rows)


def as_source(tables: Sequence[pl.DataFrame], origin: str) -> Source:
    boxes = end_to_end([table for table in tables if len(table)] or tables, origin)
    return Source(boxes, origin, row_name="row index", file_format="parquet")


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    """Arrow's `ParquetFile`. For a file with 128-bit integers, which only Polars writes and reads, a `LazyFrame`."""
    import pyarrow as pa  # Slow to import, and other formats do without it.
    import pyarrow.parquet as pq

    options = {"buffer_size": _BUFFER_BYTES, "pre_buffer": False, "arrow_extensions_enabled": False}
    with Path(path).open("rb") as for_polars, pa.OSFile(os.fsencode(path)) as for_arrow:
        try:
            try:
                file = pq.ParquetFile(for_arrow, page_checksum_verification=True, **options)
            except pa.ArrowNotImplementedError:
                file = pl.scan_parquet(for_polars)  # Given a name, Polars would treat it as a pattern.
            yield file
        except (
            OSError,
            ValueError,
            pa.ArrowException,
            pl.exceptions.PolarsError,
            pl.exceptions.PanicException,
        ) as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"{path} is damaged, cut off or not Parquet: {cause}") from None


def _checked(table: Any, stated_rows: int) -> pl.DataFrame:
    """Polars trusts what Arrow hands it, down to text being UTF-8."""
    table.validate(full=True)
    _check_rows(len(table), stated_rows)
    frame = pl.DataFrame(table)
    frame.columns = table.column_names  # Polars has renamed a column whose name is empty.
    return frame


def _check_rows(found: int, stated: int) -> None:
    if found != stated:
        raise ValueError(f"it states {stated:,} rows, and holds {found:,}.")


def _placed(table: pl.DataFrame, path: str, first_row: int, origin: str) -> pl.DataFrame:
    return _with_partition(table, path, origin).with_row_index(LINE, first_row).with_columns(pl.lit(path).alias(FILE))


def _with_partition(table: pl.DataFrame, path: str, origin: str) -> pl.DataFrame:
    """A folder such as `label=cat` stands for a column."""
    folders = [part for part in Path(path).parent.parts if part not in Path(origin).parts]
    values = {name: unquote(value) for name, equals, value in (part.partition("=") for part in folders) if equals}
    missing = {name: value for name, value in values.items() if name not in table.columns}
    return table.with_columns(
        pl.lit(None).alias(name) if value == _NULL_PARTITION else pl.lit(as_integers(pl.Series(name, [value]))).first()
        for name, value in missing.items()
    )

"""Each side's Parquet input as chunks, one for a task, which are read in batches that fit in memory."""

import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from boxscore.basics.paths import local_path
from boxscore.errors import InputError
from boxscore.formats import parquet
from boxscore.formats.files import find_files, is_path, reading
from boxscore.formats.frames import end_to_end
from boxscore.formats.parquet import Span
from boxscore.formats.source import Source
from boxscore.formats.text import short_names

MOST_BOXES_IN_MEMORY, MOST_BYTES_IN_MEMORY = 16_000_000, 1_000_000_000
_PART_BOXES, _PART_BYTES = 1_000_000, 100_000_000


MOST_ROWS = 2**32 - 1


class Chunk(NamedTuple):
    """Whole row groups that together are one batch, or a single row group that is larger."""

    first_row: int  # Among all the side's rows.
    spans: Sequence[Span]
    stamps: Sequence[tuple[int, int]]  # Each file's size and time, when the run began.
    columns: Source  # Without rows: the columns that all the files have between them.
    batch_rows: int

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Source]:
        """Columns that are not asked for are null."""
        tables = self._tables(self.batch_rows, columns)
        if sum(span.rows for span in self.spans) <= self.batch_rows:
            yield self._as_source(list(tables))
        else:
            yield from (self._as_source([table]) for table in tables)

    def head(self, rows: int) -> Source:
        return self._as_source([next(self._tables(rows, None))])

    def digest(self) -> str:
        """Tells this chunk from any other. A file's bytes count in the chunk where it begins."""
        digests = []
        for span in self.spans:
            with reading(span.path), Path(span.path).open("rb") as file:
                digests.append((span, "" if span.first_row else hashlib.file_digest(file, "sha256").hexdigest()))
        return repr(digests)

    def _tables(self, most_rows: int, columns: Sequence[str] | None) -> Iterator[pl.DataFrame]:
        for span, stamp in zip(self.spans, self.stamps, strict=True):
            with reading(span.path):
                _check_unchanged(span.path, stamp)
                yield from parquet.read_span(span, self.columns.origin, most_rows, columns)
                _check_unchanged(span.path, stamp)

    def _as_source(self, tables: Sequence[pl.DataFrame]) -> Source:
        return dataclasses.replace(self.columns, boxes=end_to_end([self.columns.boxes, *tables], self.columns.origin))


@dataclass(frozen=True)
class ParquetFiles:
    origin: str
    row_groups: list[Span]  # Without the empty ones.
    size: int  # In bytes on disk.

    @classmethod
    def at(cls, given: Any, named_format: str | None) -> "ParquetFiles | None":
        """None for any other input, and for files without rows."""
        if not is_path(given):
            return None
        origin = local_path(given)
        with reading(given):
            paths, kind = find_files(origin, named_format)
            paths = [str(Path(path).absolute()) for path in paths] if kind == "parquet" else []
            groups = [group for path in paths for group in parquet.row_groups(path) if group.rows]
            return cls(str(origin.absolute()), groups, sum(_stamp(path)[0] for path in paths)) if groups else None

    def __len__(self) -> int:
        return sum(group.rows for group in self.row_groups)

    def chunks(self, batch_rows: int) -> list[Chunk]:
        if len(self) > MOST_ROWS:
            raise InputError(f"{self.origin} has {len(self):,} rows, and the limit is {MOST_ROWS:,} a side.")
        paths = list(dict.fromkeys(group.path for group in self.row_groups))
        with reading(self.origin):
            stamps = {path: _stamp(path) for path in paths}
            columns = parquet.as_source([parquet.read_columns(path, self.origin) for path in paths], self.origin)
        columns = dataclasses.replace(columns, file_names=short_names(paths))
        chunks, first_row = [], 0
        for spans in _packed(self.row_groups, batch_rows):
            chunks.append(Chunk(first_row, spans, [stamps[span.path] for span in spans], columns, batch_rows))
            first_row += sum(span.rows for span in spans)
        return chunks


def _packed(row_groups: Sequence[Span], most_rows: int) -> Iterator[list[Span]]:
    """As many row groups at a time as fit, and at least one. Those of one file become one span."""
    spans: list[Span] = []
    rows = 0
    for group in row_groups:
        if spans and rows + group.rows > most_rows:
            yield spans
            spans, rows = [], 0
        rows += group.rows
        if spans and (last := spans[-1]).path == group.path:
            together = range(last.row_groups.start, group.row_groups.stop)
            spans[-1] = last._replace(row_groups=together, rows=last.rows + group.rows)
        else:
            spans.append(group)
    yield spans


def _stamp(path: str) -> tuple[int, int]:
    status = Path(path).stat()
    return status.st_size, status.st_mtime_ns


def _check_unchanged(path: str, stamp: tuple[int, int]) -> None:
    if _stamp(path) != stamp:
        raise InputError(f"{path} has changed since the evaluation began. Start it again.")


def is_too_large(sides: Sequence[ParquetFiles | None]) -> bool:
    files = [side for side in sides if side]
    return sum(map(len, files)) > MOST_BOXES_IN_MEMORY or sum(side.size for side in files) > MOST_BYTES_IN_MEMORY


def usual_part_size(sides: Sequence[ParquetFiles | None]) -> int:
    """Fewer boxes where each has wide columns."""
    return min([_PART_BOXES, *(1 + _PART_BYTES * len(side) // side.size for side in sides if side)])

"""Each side's input as stretches of rows that fit in memory."""

import dataclasses
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from boxscore.errors import InputError
from boxscore.formats.files import find_files, is_path, reading
from boxscore.formats.frames import Span, end_to_end, parquet_rows, read_parquet_spans
from boxscore.formats.source import Source
from boxscore.formats.text import short_names

MOST_ROWS = 2**32 - 1


class Chunk(NamedTuple):
    first_row: int  # Among all the side's rows.
    spans: Sequence[Span]
    stamps: Sequence[tuple[int, int]]  # Each file's size and time, when the run began.
    columns: Source  # Without rows: the columns that all the files have between them.

    def read(self, columns: Sequence[str] | None = None) -> Source:
        """Columns that are not asked for are null."""
        with reading(self.columns.origin):
            source = read_parquet_spans([span._replace(columns=columns) for span in self.spans], self.columns.origin)
            for span, stamp in zip(self.spans, self.stamps, strict=True):
                if _stamp(span.path) != stamp:
                    raise InputError(f"{span.path} has changed since the evaluation began. Start it again.")
        return dataclasses.replace(self.columns, boxes=end_to_end([self.columns.boxes, source.boxes], source.origin))

    def head(self, rows: int) -> "Chunk":
        first = self.spans[0]
        return self._replace(spans=[first._replace(length=min(rows, first.length or 0))], stamps=self.stamps[:1])

    def digest(self) -> str:
        """Tells this chunk from any other. A file's bytes count in the chunk where it begins."""
        digests = []
        for span in self.spans:
            with reading(span.path), Path(span.path).open("rb") as file:
                digests.append((span, "" if span.start else hashlib.file_digest(file, "sha256").hexdigest()))
        return repr(digests)


@dataclass(frozen=True)
class ParquetFiles:
    origin: str
    rows: dict[str, int]  # By path, without the empty files.
    size: int  # In bytes on disk.

    @classmethod
    def at(cls, given: Any, named_format: str | None) -> "ParquetFiles | None":
        """None for any other input, and for files without rows."""
        if not is_path(given):
            return None
        origin = Path(given).expanduser()
        with reading(given):
            paths, kind = find_files(origin, named_format)
            counts = {str(Path(path).absolute()): parquet_rows(path) for path in paths if kind == "parquet"}
            rows = {path: count for path, count in counts.items() if count}
            return cls(str(origin.absolute()), rows, sum(_stamp(path)[0] for path in rows)) if rows else None

    def __len__(self) -> int:
        return sum(self.rows.values())

    def chunks(self, most_rows: int) -> list[Chunk]:
        if len(self) > MOST_ROWS:
            raise InputError(f"{self.origin} has {len(self):,} rows, and the limit is {MOST_ROWS:,} a side.")
        with reading(self.origin):
            stamps = {path: _stamp(path) for path in self.rows}
            columns = read_parquet_spans([Span(path, 0, 0) for path in self.rows], self.origin)
        columns = dataclasses.replace(columns, file_names=short_names(list(self.rows)))
        spans: list[list[Span]] = [[] for _ in range(0, len(self), most_rows)]
        row = 0
        for path, rows in self.rows.items():
            start = 0
            while start < rows:
                length = min(rows - start, most_rows - row % most_rows)
                spans[row // most_rows].append(Span(path, start, length))
                start, row = start + length, row + length
        return [
            Chunk(place * most_rows, own, [stamps[span.path] for span in own], columns)
            for place, own in enumerate(spans)
        ]


def _stamp(path: str) -> tuple[int, int]:
    status = Path(path).stat()
    return status.st_size, status.st_mtime_ns

"""Tables on disk with a checksum, so that a damaged one is refused rather than counted."""

import io
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import polars as pl

from boxscore.basics.paths import replacing
from boxscore.errors import InputError


class Piece(NamedTuple):
    """A Parquet file, or one of several Arrow tables in a scratch file."""

    path: str
    start: int
    size: int
    checksum: int

    @classmethod
    def of(cls, path: Path) -> "Piece":
        """A file as it is now."""
        return cls(str(path), 0, len(data := path.read_bytes()), zlib.crc32(data))

    def read(self) -> pl.DataFrame:
        return (pl.read_parquet if self.path.endswith(".parquet") else pl.read_ipc)(self._checked())

    def copy(self, path: Path) -> None:
        with written(path) as file:
            file.write(self._checked())

    def _checked(self) -> bytes:
        if (data := self._data()) is None:
            raise InputError(
                f"{self.path} is missing or damaged, or a later run has replaced it. Evaluate again. "
                "On a cluster, every worker must see the run's folder under the same path."
            )
        return data

    def is_intact(self) -> bool:
        return self._data() is not None

    def is_whole_file(self) -> bool:
        return self.is_intact() and Path(self.path).stat().st_size == self.size

    def _data(self) -> bytes | None:
        try:
            with Path(self.path).open("rb") as file:
                file.seek(self.start)
                data = file.read(self.size)
        except OSError:
            return None
        return data if zlib.crc32(data) == self.checksum and len(data) == self.size else None


def write_scratch(folder: Path, tables: Iterable[pl.DataFrame]) -> list[Piece]:
    """Write the tables to one new file. Its name is never used again, so a task may run twice."""
    with written(path := folder / f"{uuid.uuid4().hex}.arrows") as file:
        return [_appended(file, path, table.write_ipc) for table in tables]


def write_parquet(path: Path, table: pl.DataFrame, metadata: dict[str, str] | None = None) -> Piece:
    with written(path) as file:
        return _appended(file, path, partial(table.write_parquet, compression="lz4", metadata=metadata))


def _appended(file: BinaryIO, path: Path, write: Callable[[Any], object]) -> Piece:
    start, summing = file.tell(), _Summing(file)
    write(summing)
    return Piece(str(path), start, file.tell() - start, summing.checksum)


class _Summing(io.RawIOBase):
    """Takes the checksum as the bytes pass, which spares a copy of them all."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.checksum = file, 0

    def write(self, data: Any) -> int:
        self.checksum = zlib.crc32(data, self.checksum)
        return self._file.write(data)


@contextmanager
def written(path: Path) -> Iterator[BinaryIO]:
    try:
        with replacing(path) as file:
            yield file
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Cannot write in {path.parent}: {getattr(error, 'strerror', None) or error}.") from error

"""Tables on disk with a checksum, so that a damaged one is refused rather than counted."""

import io
import os
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import polars as pl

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
        return (pl.read_parquet if self.path.endswith(".parquet") else pl.read_ipc)(self._checked()).rechunk()

    def copy(self, path: Path) -> None:
        _write_durably(path, self._checked())

    def _checked(self) -> bytes:
        if (data := self._data()) is None:
            raise InputError(
                f"{self.path} is missing or damaged, or a later run has replaced it. Evaluate again. "
                "On a cluster, every worker must see the run's folder under the same path."
            )
        return data

    def is_intact(self) -> bool:
        return self._data() is not None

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
    path, pieces = folder / f"{uuid.uuid4().hex}.arrows", []
    with written(path) as file:
        for table in tables:
            data = table.write_ipc(None).getbuffer()
            pieces.append(Piece(str(path), file.tell(), len(data), zlib.crc32(data)))
            file.write(data)
    return pieces


def write_parquet(path: Path, table: pl.DataFrame) -> Piece:
    table.write_parquet(buffer := io.BytesIO(), compression="lz4")
    _write_durably(path, data := buffer.getbuffer())
    return Piece(str(path), 0, len(data), zlib.crc32(data))


def _write_durably(path: Path, data: bytes | memoryview) -> None:
    with written(path) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def written(path: Path) -> Iterator[BinaryIO]:
    """The file appears whole or not at all."""
    unfinished = path.with_name(f".{uuid.uuid4().hex}")
    try:
        with unfinished.open("wb") as file:
            yield file
        unfinished.replace(path)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Cannot write in {path.parent}: {getattr(error, 'strerror', None) or error}.") from error
    finally:
        unfinished.unlink(missing_ok=True)

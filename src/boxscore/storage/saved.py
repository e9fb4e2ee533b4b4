"""Write a run's tables with a manifest of their checksums, and read them back only if those hold."""

import dataclasses
import io
import json
import re
import uuid
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import polars as pl

from boxscore.errors import InputError
from boxscore.formats.parquet import read_file
from boxscore.protocols import Protocol
from boxscore.storage.folder import RUN_ID, UNFINISHED, new_run, progress_of_saves, run_id, table_path
from boxscore.storage.layout import LISTS, MANIFEST, SIDES, dataset_of, ill_formed, tables_of
from boxscore.storage.pieces import Piece, write_parquet
from boxscore.tables import Dataset
from boxscore.tables.reading import Reading

FORMAT_VERSION = 3
_FIRST_WITH_CHECKSUMS = 3
# The manifest holds the other files' checksums. Its own is in its metadata, and was taken with zeros in that place.
_OWN_CHECKSUM = re.compile(rb"(?<=boxscore-crc32:)[0-9a-f]{8}")

Opened = TypeVar("Opened")


def save(folder: Path, dataset: Dataset, protocol: Protocol, results: Mapping[str, pl.DataFrame]) -> None:
    """Write the data set, which `load` reads back, and the results, which are for other tools."""
    with new_run(folder) as writing:
        write_tables(writing, tables_of(dataset) | dict(results), protocol, dataset)


def write_tables(
    writing: Path,
    tables: Mapping[str, pl.DataFrame],
    protocol: Protocol,
    dataset: Dataset,
    part_size: int | None = None,
) -> None:
    metadata = {RUN_ID: uuid.uuid4().hex}
    files = {name: write_parquet(writing / f"{name}.parquet", table, metadata) for name, table in tables.items()}
    manifest = {
        "format_version": FORMAT_VERSION,
        "protocol": json.dumps(dataclasses.asdict(protocol)),
        "in_pixels": dataset.in_pixels,
        "reading": msgspec.json.encode(dataset.reading).decode(),
        "files": json.dumps({name: {"size": file.size, "checksum": file.checksum} for name, file in files.items()}),
    }
    manifest |= {"part_size": part_size} if part_size else {}
    buffer, metadata = io.BytesIO(), metadata | {"boxscore.checksum": "boxscore-crc32:00000000"}
    pl.DataFrame([manifest]).write_parquet(buffer, metadata=metadata, compression="lz4")
    (writing / f"{MANIFEST}.parquet").write_bytes(_with_own_checksum(buffer.getvalue()))


def is_saved_run(folder: Path) -> bool:
    return table_path(folder, MANIFEST).is_file()


class Saved:
    """A run's manifest, and its tables. One that is damaged or from another run is refused."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.id = folder, run_id(table_path(folder, MANIFEST))
        if self.id is None and any(folder.glob(f"{UNFINISHED}*")):
            raise InputError(f"The run in {folder} is unfinished. Evaluate again in the same way, and it resumes.")
        if self.id is None and run_id(self.path("summary")) is None:
            raise InputError(f"{folder} holds no saved run: it has no readable {MANIFEST}.parquet from boxscore.")
        try:
            manifest, has_checksum = self._manifest()
            version = int(manifest["format_version"])
        except (OSError, LookupError, TypeError, ValueError):
            raise self.damaged(MANIFEST) from None
        if version > FORMAT_VERSION:
            raise InputError(
                f"The run in {folder} has format version {version}, and this boxscore reads up to {FORMAT_VERSION}. "
                "Upgrade boxscore."
            )
        if has_checksum != (version >= _FIRST_WITH_CHECKSUMS):
            raise self.damaged(MANIFEST)
        try:
            self.protocol = Protocol(**json.loads(manifest["protocol"]))
            self.in_pixels: bool = manifest["in_pixels"]
            self.part_size: int | None = manifest.get("part_size")
            self.reading: Reading | None = msgspec.json.decode(manifest.get("reading", "null"), type=Reading | None)
        except (LookupError, TypeError, ValueError, msgspec.DecodeError):
            raise self.damaged(MANIFEST) from None
        self._files: dict[str, Piece] = {}
        for name, stated in json.loads(manifest.get("files", "{}")).items():
            self._files[name] = Piece(str(self.path(name).absolute()), 0, **stated)
            if not self._files[name].is_whole_file():
                raise self.damaged(name)

    def path(self, name: str) -> Path:
        return table_path(self.folder, name)

    def piece(self, name: str) -> Piece:
        """A table to read later, if it is still the same then."""
        if name not in self._files:
            self.read(name)
        return self._files.get(name) or Piece.of(self.path(name).absolute())

    def read(self, name: str) -> pl.DataFrame:
        """Formats 1 and 2 have no checksums, so their files are read as warily as any input."""
        try:
            if name in self._files:
                return self._files[name].read()
            if run_id(self.path(name)) == self.id:
                return read_file(str(self.path(name)))
        except (OSError, InputError):
            pass
        raise self.damaged(name)

    def dataset(self) -> Dataset:
        tables = {name: self.read(name) for name in (*LISTS, *SIDES)}
        if not self._files and (name := ill_formed(tables)):
            raise self.damaged(name)
        return dataset_of(tables, self.in_pixels, self.reading)

    def damaged(self, name: str) -> InputError:
        return InputError(
            f"The run in {self.folder} is damaged: {name}.parquet is missing, broken or from another run."
        )

    def _manifest(self) -> tuple[dict[str, Any], bool]:
        """The manifest's one row, and whether a checksum vouches for it."""
        data = self.path(MANIFEST).read_bytes()
        if not _OWN_CHECKSUM.search(data):
            return read_file(str(self.path(MANIFEST))).to_dicts()[0], False
        if data != _with_own_checksum(data):
            raise self.damaged(MANIFEST)
        return pl.read_parquet(data).to_dicts()[0], True


def opened(folder: Path, read: Callable[[Saved], Opened]) -> Opened:
    """Read the folder's run. A reader takes no lock, so it starts again if a save overtakes it."""
    while True:
        before = progress_of_saves(folder)
        try:
            return read(Saved(folder))
        except (OSError, InputError):
            if progress_of_saves(folder) == before:
                raise


def _with_own_checksum(data: bytes) -> bytes:
    checksum = zlib.crc32(_OWN_CHECKSUM.sub(b"00000000", data))
    return _OWN_CHECKSUM.sub(b"%08x" % checksum, data)

"""The folder of an unfinished run, with a receipt for each finished task."""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import polars as pl

from boxscore.storage.folder import UNFINISHED
from boxscore.storage.layout import IN_PARTS
from boxscore.storage.pieces import Piece, written

Receipt = TypeVar("Receipt")


def fingerprint(settings: object, tables: Iterable[pl.DataFrame]) -> str:
    digest = hashlib.sha256(repr((pl.__version__, version("boxscore"), settings)).encode())
    for table in tables:
        digest.update(repr((table.schema, len(table))).encode())
        if table.width:
            digest.update(table.hash_rows().to_numpy().tobytes())
    return digest.hexdigest()[:32]


def work_folder(folder: Path, fingerprint: str) -> Path:
    """Named after the inputs and settings, so that only the same job resumes. Another job's is removed."""
    work = folder / f"{UNFINISHED}{fingerprint}"
    for other in set(folder.glob(f"{UNFINISHED}*")) - {work}:
        shutil.rmtree(other)
    for name in IN_PARTS:
        (work / "run" / f"{name}.parquet").mkdir(parents=True, exist_ok=True)
    return work


def once(receipt: Path, kind: type[Receipt], task: Callable[[], Receipt]) -> Receipt:
    """Run a task, unless it has a receipt and all that it wrote is still intact."""
    try:
        result = msgspec.json.decode(receipt.read_bytes(), type=kind)
        if all(piece.is_intact() for piece in _pieces(result)):
            return result
    except (OSError, msgspec.DecodeError):
        pass
    result = task()
    with written(receipt) as file:
        file.write(msgspec.json.encode(result))
    return result


def _pieces(value: Any) -> Iterator[Piece]:
    if isinstance(value, Piece):
        yield value
    elif isinstance(value, tuple | list | dict):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _pieces(member)

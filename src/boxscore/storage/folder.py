"""A run's folder, in which one process at a time replaces the run, in one step or not at all.

New files are written to a hidden folder inside the run's. Renaming that folder to `.boxscore-ready` is the
moment at which the new run exists: from then on a reader prefers its files, while they move into place.
"""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl

from boxscore.errors import InputError, listing
from boxscore.storage.layout import MANIFEST, TABLES

RUN_ID = "boxscore.run"  # The key, in each file's metadata, of the run that it belongs to.
SECONDS_TO_WAIT = 60
_OURS = ".boxscore-"
_LOCK, _READY, _WRITING = _OURS + "lock", _OURS + "ready", _OURS + "writing-"
UNFINISHED, SCRATCH = _OURS + "unfinished-", _OURS + "scratch-"


@contextmanager
def saving(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Cannot save the run to {folder}: {error}") from error


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Be the folder's only writer, and tidy up after an interrupted one. A folder of other files is refused."""
    from filelock import FileLock, Timeout  # Slow to import, and only saving needs it.

    lock = FileLock(folder / _LOCK, timeout=SECONDS_TO_WAIT)  # The system releases it if its holder is killed.
    with saving(folder):
        if folder.exists() and not folder.is_dir():
            raise InputError(f"Cannot save the run to {folder}: it is a file, and a run is a folder.")
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another job has been saving a run to {folder} for over {SECONDS_TO_WAIT:g} seconds. "
                "Let it finish, or save to another folder."
            ) from None
    try:
        with saving(folder):
            _tidy_up(folder)
        yield
    finally:
        with suppress(OSError):  # Whoever waits for the lock notices that its file is gone, and makes a new one.
            (folder / _LOCK).unlink()
        lock.release()


def check_folder(folder: Path) -> None:
    """Refuse a folder that will not do, before any work is done."""
    with claimed(folder):
        pass


@contextmanager
def new_run(folder: Path) -> Iterator[Path]:
    """Gives a place for the files, which become the folder's run if all goes well."""
    writing = folder / f"{_WRITING}{uuid.uuid4().hex}"
    with claimed(folder), saving(folder):
        try:
            writing.mkdir()
            yield writing
            put_in_place(writing, folder)
        finally:
            shutil.rmtree(writing, ignore_errors=True)


def put_in_place(writing: Path, folder: Path) -> None:
    """Make the written files the run of a folder that is `claimed`."""
    for path in filter(Path.is_file, writing.rglob("*")):  # On disk, before the earlier run is given up.
        with path.open("r+b") as file:
            os.fsync(file.fileno())
    writing.rename(folder / _READY)
    _move_into_place(folder)
    for of_earlier_run in folder.glob(f"{SCRATCH}*"):
        shutil.rmtree(of_earlier_run, ignore_errors=True)
    if not (folder / "detections.parquet").is_dir():
        (folder / "parts.parquet").unlink(missing_ok=True)


def table_path(folder: Path, name: str) -> Path:
    ready = folder / _READY / f"{name}.parquet"
    return ready if ready.exists() else folder / ready.name


def progress_of_saves(folder: Path) -> tuple[str | None, list[str]]:
    """Changes with every file that a save moves into place, so a reader can tell that it was overtaken."""
    # The id comes first. Otherwise a save that begins between the two would look as if it had ended.
    latest = run_id(table_path(folder, MANIFEST))
    try:
        return latest, sorted(path.name for path in (folder / _READY).iterdir())
    except OSError:
        return latest, []


def run_id(path: Path) -> str | None:
    """The run that a file belongs to. Its footer is searched and not decoded, because it may be damaged."""
    try:
        with path.open("rb") as file:
            file.seek(-8, os.SEEK_END)  # Parquet ends with its footer, the footer's length, and "PAR1".
            length = int.from_bytes(file.read(4), "little")
            file.seek(-8 - length, os.SEEK_END)
            found = re.search(re.escape(RUN_ID.encode()) + rb"..([0-9a-f]{32})", file.read(length), re.DOTALL)
    except OSError:
        return None
    return found[1].decode() if found else None


def _tidy_up(folder: Path) -> None:
    others = sorted(path.name for path in folder.iterdir() if not path.name.startswith((_OURS, ".DS_Store", ".nfs")))
    if others and run_id(table_path(folder, MANIFEST)) is None:
        raise InputError(f"{folder} holds other files ({listing(others, 3)}). Save to a new or empty folder.")
    if (folder / _READY).exists():
        _move_into_place(folder)
    for leftover in folder.glob(f"{_WRITING}*"):
        shutil.rmtree(leftover)
    for path in (folder / f"{name}.parquet" for name in TABLES):
        if path.exists() and run_id(folder / "parts.parquet" if path.is_dir() else path) is None:
            raise InputError(f"{path} is damaged or not from boxscore, and saving would replace it. Move it first.")


def _move_into_place(folder: Path) -> None:
    for path in list((folder / _READY).iterdir()):
        # A table is a file, or a folder of parts. Renaming replaces only a file, and only with a file.
        if (old := folder / path.name).is_dir():
            shutil.rmtree(old)
        elif path.is_dir():
            old.unlink(missing_ok=True)
        path.replace(old)
    (folder / _READY).rmdir()

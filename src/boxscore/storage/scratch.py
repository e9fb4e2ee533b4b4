"""Folders that are removed once nothing needs them, or when the process is told to end."""

import os
import shutil
import signal
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from boxscore.errors import InputError

# By default these end a process without Python's clean-up. Schedulers send the first, and a closed terminal the other.
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_folders: set[Path] = set()  # Those that this process has made, and not yet removed.
_runs: weakref.WeakSet[object] = weakref.WeakSet()  # Those whose queries may make more.


def expect_folders_from(run: object) -> None:
    """A query runs on one of Polars' threads, which may not set a signal's handler. So the run sets it beforehand."""
    _runs.add(run)
    weakref.finalize(run, _watch_signals)
    _watch_signals()


class Scratch:
    """A folder that lasts as long as this object."""

    def __init__(self, within: Path | None, prefix: str) -> None:
        try:
            self.path = Path(tempfile.mkdtemp(prefix=prefix, dir=within))
        except OSError as error:
            raise InputError(
                f"Cannot make a scratch folder in {within or tempfile.gettempdir()}: {error.strerror}."
            ) from error
        _folders.add(self.path)
        _watch_signals()
        self.remove = weakref.finalize(self, _remove, self.path)

    def __deepcopy__(self, _: object) -> "Scratch":
        return self

    def __reduce__(self) -> NoReturn:
        raise InputError("This evaluation lives in a temporary folder, and cannot be pickled. Evaluate with save=.")


def _remove(folder: Path) -> None:
    if folder not in _folders:  # It belongs to the process from which this one was forked.
        return
    removed = folder
    with suppress(OSError):  # Under another name, tasks that are still running cannot add files to it.
        removed = folder.rename(f"{folder}-removed")
    shutil.rmtree(removed, ignore_errors=True)
    _folders.discard(folder)
    _watch_signals()


def _watch_signals() -> None:
    """Handle the signals while there are folders to remove, unless the program has its own use for them."""
    for number in _ENDING_SIGNALS:
        if signal.getsignal(number) in (signal.SIG_DFL, _remove_all_and_end):
            with suppress(ValueError):  # Only the main thread may set a handler.
                signal.signal(number, _remove_all_and_end if _folders or list(_runs) else signal.SIG_DFL)


def _remove_all_and_end(number: int, _: object) -> None:
    if signal.getsignal(number) is not _remove_all_and_end:  # A later handler calls this one, and will itself decide.
        return
    for folder in list(_folders):
        _remove(folder)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    raise SystemExit(128 + number)  # The first process of a container is not ended by its own signal.


def _disown_folders() -> None:
    _folders.clear()
    _runs.clear()
    _watch_signals()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_folders)

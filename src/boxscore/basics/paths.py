"""The paths that users give, and the one way in which a file is written."""

import errno
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from boxscore.errors import InputError

Place = str | os.PathLike[str]
# One slash is enough, because `Path` turns "s3://bucket" into "s3:/bucket". A drive such as "C:" has one letter.
_URL = re.compile(r"\s*(?:\w+::)*([A-Za-z][A-Za-z0-9+.-]+):[/\\]")


def local_path(given: Place) -> Path:
    """Expand `~`, and refuse a URL, which would otherwise pass for a folder with a colon in its name."""
    if url := _URL.match(str(given)):  # The message leaves out the rest, which may hold a password or a token.
        raise InputError(
            f"{url[1]}://... is a URL, and boxscore reads and writes only local paths. Use a local copy or a mounted "
            "folder. For an input, a table that you have read yourself will do too."
        )
    return Path(given).expanduser()


@contextmanager
def replacing(path: Path, *, durably: bool = False) -> Iterator[BinaryIO]:
    """Give a new file, which takes the path's place once it is whole. Until then, an earlier file stays.

    `durably` also waits until it is on the disk, so that not even a power cut leaves a stump.
    """
    if path.exists() and not path.is_file():  # A pipe or a device, such as /dev/stdout, must not be replaced.
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()  # A link stays a link.
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    unfinished = path.with_name(f".{uuid.uuid4().hex}")
    try:
        with unfinished.open("wb") as file:
            with suppress(OSError):  # There may be no earlier file, or no permissions on this file system.
                shutil.copymode(path, unfinished)
            yield file
            if durably:
                file.flush()
                os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        with suppress(OSError):
            unfinished.unlink()

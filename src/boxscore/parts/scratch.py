"""Folders that are removed once nothing needs them."""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import NoReturn

from boxscore.errors import InputError


class Scratch:
    """A folder that lasts as long as this object."""

    def __init__(self, within: Path | None, prefix: str) -> None:
        try:
            self.path = Path(tempfile.mkdtemp(prefix=prefix, dir=within))
        except OSError as error:
            raise InputError(
                f"Cannot make a scratch folder in {within or tempfile.gettempdir()}: {error.strerror}."
            ) from error
        self.remove = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def __deepcopy__(self, _: object) -> "Scratch":
        return self

    def __reduce__(self) -> NoReturn:
        raise InputError("This evaluation lives in a temporary folder, and cannot be pickled. Evaluate with save=.")

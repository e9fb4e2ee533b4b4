"""The options that say what to print and write. They are checked before any slow work."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import Parameter

from boxscore.basics.paths import local_path
from boxscore.errors import InputError

if TYPE_CHECKING:
    from boxscore.cli.printout import Style

OUTPUT = Parameter(group="Output")


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class Outputs:
    """What to print and write.

    Parameters
    ----------
    json
        Print one JSON object and nothing else.
    markdown
        Print Markdown, for a pull request.
    report
        Also write an HTML report to this file.
    pictures
        The folder of pictures to show in the report. By default --images, if that is a folder.
    """

    json: bool = False
    markdown: bool = False
    report: Path | None = None
    pictures: Path | None = None

    @property
    def style(self) -> "Style":
        return "json" if self.json else "markdown" if self.markdown else "text"

    def check(self, inputs: Iterable[object]) -> None:
        if self.json and self.markdown:
            raise InputError("Choose one of --json and --markdown.")
        if self.report:
            check_report(self.report, self.pictures, inputs)
        elif self.pictures:
            raise InputError("--pictures is for the report. Give --report FILE too.")

    def picture_folder(self, images: Path | None) -> Path | None:
        return self.pictures or (images if images and local_path(images).is_dir() else None)


PLAIN_OUTPUTS = Outputs()


def check_report(file: Path, pictures: Path | None, inputs: Iterable[object] = ()) -> None:
    from boxscore.report.page import checked_path

    file, action = checked_path(file), f"Cannot write the report to {file}"
    if file.resolve() in (local_path(path).resolve() for path in inputs if isinstance(path, Path)):
        raise InputError(f"{action}: the command also uses that path for something else.")
    _check_writable(file.parent, action)
    if pictures and not local_path(pictures).is_dir():
        raise InputError(f"--pictures needs a folder, and {pictures} is none.")


def _check_writable(folder: Path, action: str) -> None:
    """Folders that are missing will be made, so the nearest one that exists decides."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"{action}: {nearest} is a file, not a folder.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{action}: {nearest} is read-only.")

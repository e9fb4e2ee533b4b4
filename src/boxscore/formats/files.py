"""From a path, which may be a file, a folder or a pattern, to the files that it means and their format."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import filterfalse
from pathlib import Path

from boxscore.errors import InputError, listing
from boxscore.formats.poses import POLYGONS, POSES

SUFFIXES = {
    "coco": (".json",),
    "jsonl": (".jsonl", ".ndjson"),
    "parquet": (".parquet", ".pq"),
    "csv": (".csv", ".tsv"),
    "xml": (".xml",),
    "yolo": (".txt",),
    "data-yaml": (".yaml", ".yml"),
}
_IN_TEXT_FILES = (POLYGONS, POSES, "voc-results")
FORMATS = (*SUFFIXES, *_IN_TEXT_FILES)
NAMES_FILES = ("classes.txt", "obj.names", "_darknet.labels")
_NOT_BOXES = re.compile(
    r"\.|(?:(?i:(?:readme(?:\..*)?|classes|labelmap)\.txt)|LICENSE(?:\.txt|\.md)?|notes\.json|.*\.names|_darknet\.labels|_SUCCESS)$"
)
_FORMAT_OF = {suffix: name for name, suffixes in SUFFIXES.items() for suffix in suffixes}


def format_of(name: str) -> str | None:
    return _FORMAT_OF.get(name[name.rfind(".") :].lower())


def is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


@contextmanager
def reading(given: object) -> Iterator[None]:
    """Report a file that cannot be opened as bad input."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or given}: {error.strerror or error}.") from None


def find_files(path: Path, named_format: str | None) -> tuple[list[str], str]:
    """Return the files in order of name, and their format. An empty folder is a YOLO folder without files."""
    if named_format not in (None, *FORMATS):
        raise InputError(f"Unknown format {named_format!r}. Choose from {listing(FORMATS)}.")
    if path.is_file():
        if path.suffix.lower() in (".gz", ".zip", ".bz2", ".xz", ".zst", ".xlsx", ".xls", ".ods"):
            raise InputError(f"{path} is an archive or a workbook. Unpack it, or save the sheet as CSV.")
        if (found := named_format or format_of(path.name)) is None:
            raise InputError(f"The ending of {path} is none of {listing(_FORMAT_OF, 20)}. Name its format.")
        return [str(path)], found
    if path.is_dir():
        files = files_in(path, _FORMAT_OF) or [file for file in files_in(path, None) if format_of(file) is None]
    elif matching := glob.glob(str(path), recursive=True):  # noqa: PTH207 (the pattern may be absolute)
        files = sorted(file for file in matching if not _NOT_BOXES.match(file.rpartition(os.sep)[2]))
    else:
        raise InputError(f"{path}: there is no such file or folder.")
    by_format = defaultdict(list)
    for file in files:
        by_format[format_of(file)].append(file)
    if named_format:  # Where no file has the format's usual ending, all are meant.
        return by_format.get("yolo" if named_format in _IN_TEXT_FILES else named_format, files), named_format
    ranked = sorted(
        (name for name in by_format if name not in (None, "data-yaml")), key=lambda name: -len(by_format[name])
    )
    if files and not ranked:
        raise InputError(f"{path} holds no files that end in {listing(_FORMAT_OF, 20)}. Name their format.")
    # One stray file, such as a list of the images, is no second format.
    if len(ranked) > 1 and (len(by_format[ranked[1]]) > 1 or len(by_format[ranked[0]]) < 3):
        raise InputError(f"{path} mixes the formats {listing(ranked)}. Name one, or give a pattern such as *.xml.")
    return (by_format[ranked[0]], str(ranked[0])) if ranked else ([], "yolo")


def files_in(folder: Path, suffixes: Collection[str] | None) -> list[str]:
    """The files of a folder and its partitions. Other sub-folders may be splits: neither read nor passed over."""
    files: list[str] = []
    nested, endings = [], tuple(suffixes or ())
    for root, folders, names in os.walk(folder, onerror=_raise):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        found = list(filterfalse(_NOT_BOXES.match, names))
        found = found if suffixes is None else [name for name in found if name.lower().endswith(endings)]
        is_partition = all("=" in part for part in Path(root).relative_to(folder).parts)
        if root == str(folder) or (is_partition and all(format_of(name) == "parquet" for name in found)):
            files += map((root + os.sep).__add__, sorted(found))
        elif found and (not files or Path(found[0]).suffix == Path(files[0]).suffix):
            nested.append(Path(root) / f"*{Path(found[0]).suffix}")
    if nested:
        raise InputError(
            f"{folder} has files in sub-folders ({listing((str(each.parent) for each in nested), 4)}). Give one "
            f"of those, or a pattern for all: {folder / '*' / nested[0].name}"
        )
    return files


def _raise(error: OSError) -> None:
    raise error

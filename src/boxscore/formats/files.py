"""From a path, which may be a file, a folder or a pattern, to the files that it means and their format."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import filterfalse
from pathlib import Path

from boxscore.errors import InputError, listing
from boxscore.formats.text import is_compressed

POLYGONS, POSES = "yolo-polygons", "yolo-pose"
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
_ARCHIVES = (".zip", ".zst", ".zstd", ".lz4", ".snappy", ".br", ".rar", ".7z", ".tar", ".tgz", ".xlsx", ".xls", ".ods")
_FILE_AN_IMAGE = ("xml", "yolo")
_FORMAT_OF = {suffix: name for name, suffixes in SUFFIXES.items() for suffix in suffixes}


def format_of(name: str) -> str | None:
    return _FORMAT_OF.get(_ending(name))


def _ending(name: str) -> str:
    name = _unpacked_name(name)
    return name[name.rfind(".") :].lower()


def _unpacked_name(name: str) -> str:
    return name.rpartition(".")[0] if is_compressed(name) else name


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
        _refuse_archives([str(path)])
        if (found := named_format or format_of(path.name)) is None:
            raise InputError(f"The ending of {path} is none of {listing(_FORMAT_OF, 20)}. Name its format.")
        return [str(path)], found
    if path.is_dir():
        files = files_in(path, (*_FORMAT_OF, *_ARCHIVES)) or files_in(path, None)
    elif matching := files_matching(str(path)):
        files = [file for file in matching if not _NOT_BOXES.match(file.rpartition(os.sep)[2])]
    else:
        raise InputError(f"{path}: there is no such file or folder.")
    by_format = defaultdict(list)
    for file in files:
        by_format[format_of(file)].append(file)
    if named_format:  # Where no file has the format's usual ending, all are meant.
        kind = "yolo" if named_format in _IN_TEXT_FILES else named_format
    else:
        kind = _main_format(path, by_format) if files else "yolo"
    chosen = by_format.get(kind, files)
    _refuse_archives([file for file in by_format[None] if format_of(file.rpartition(".")[0]) == kind])
    if twice := {_unpacked_name(file) for file in chosen if is_compressed(file)}.intersection(chosen):
        raise InputError(f"{min(twice)} is there both packed and unpacked. Give a pattern that fits one of them.")
    return chosen, named_format or kind


def _main_format(path: Path, by_format: Mapping[str | None, list[str]]) -> str:
    """One table among files of one image each, or the reverse, is a list or a log. Any other mix would lose boxes."""
    ranked = sorted((name for name in by_format if name and name != "data-yaml"), key=lambda n: -len(by_format[n]))
    if not ranked:
        _refuse_archives(by_format.get(None, []))
        raise InputError(f"{path} holds no files that end in {listing(_FORMAT_OF, 20)}. Name their format.")
    main = ranked[0]
    for other in ranked[1:]:
        is_alike = (other in _FILE_AN_IMAGE) == (main in _FILE_AN_IMAGE)
        if is_alike or len(by_format[other]) > 1 or len(by_format[main]) < 3:
            raise InputError(
                f"{path} mixes the formats {listing(ranked)}, as in {by_format[other][0]}. Convert the files to one "
                f"format or, if the others hold no boxes, give a pattern such as *{SUFFIXES[main][0]}."
            )
    return main


def _refuse_archives(files: list[str]) -> None:
    if archives := [file for file in files if _ending(file) in _ARCHIVES]:
        raise InputError(f"{archives[0]} is an archive or a workbook. Unpack it, or save the sheet as CSV.")


def files_matching(pattern: str) -> list[str]:
    """As in a shell, hidden files and folders are skipped, and links are followed."""
    return sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207 (Path.glob does neither)


def files_in(folder: Path, suffixes: Collection[str] | None) -> list[str]:
    """The files of a folder and its partitions. Other sub-folders may be splits: neither read nor passed over."""
    files: list[str] = []
    nested, seen = [], set()
    for root, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        if (real := os.path.realpath(root)) in seen:  # Links may lead in a circle.
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        found = list(filterfalse(_NOT_BOXES.match, names))
        found = found if suffixes is None else [name for name in found if _ending(name) in suffixes]
        is_partition = all("=" in part for part in Path(root).relative_to(folder).parts)
        if root == str(folder) or (is_partition and all(format_of(name) == "parquet" for name in found)):
            files += map((root + os.sep).__add__, sorted(found))
        elif alike := [name for name in found if not files or _ending(name) == _ending(files[0])]:
            nested.append(Path(root) / f"*{Path(alike[0]).suffix}")
    if nested:
        raise InputError(
            f"{folder} has files in sub-folders ({listing((str(each.parent) for each in nested), 4)}). Give one "
            f"of those, or a pattern for all: {folder / '**' / nested[0].name}"
        )
    return files


def _raise(error: OSError) -> None:
    raise error

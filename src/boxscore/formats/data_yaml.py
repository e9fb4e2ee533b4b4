"""YOLO's data.yaml: the class names, and where the validation labels are."""

import glob
import os
import re
from pathlib import Path
from typing import Any

import polars as pl

from boxscore.errors import InputError
from boxscore.formats.files import files_matching
from boxscore.formats.pictures import YOLO_SUFFIXES
from boxscore.formats.text import read_text


def load_yaml(path: Path) -> dict[str, Any]:
    import yaml  # Only this format needs it, and it is slow to import.

    try:  # This loader builds only text, lists and mappings: no tag is run, and the class "no" stays "no".
        settings = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{path} is not a data.yaml or a class map: it holds no mapping, such as 'names'.")
    return settings


def class_names(settings: dict[str, Any], path: Path) -> pl.DataFrame:
    names, count = settings.get("names"), settings.get("nc")
    if not names and isinstance(count, str) and re.fullmatch(r"[0-9]{1,6}", count):
        return pl.DataFrame({"id": range(int(count)), "label": range(int(count))})
    if isinstance(names, list):
        names = {str(place): name for place, name in enumerate(names)}
    if not isinstance(names, dict) or not all(
        re.fullmatch(r"[0-9]{1,9}", key) and isinstance(name, str) for key, name in names.items()
    ):
        raise InputError(f"{path}: 'names' must be a list of class names, or map each class id to its name.")
    return pl.DataFrame(
        {"id": list(map(int, names)), "label": list(names.values())}, {"id": pl.Int64, "label": pl.String}
    )


def validation_pictures(settings: dict[str, Any], path: Path) -> list[str]:
    """Return the pictures of the `val` split, as Ultralytics finds them. Where only labels are here, those tell."""
    split, root = settings.get("val") or settings.get("validation"), settings.get("path")
    entries: list[Any] = split if isinstance(split, list) else [split]
    if not all(isinstance(entry, str) and entry for entry in entries):
        raise InputError(f"{path} has no 'val' split. Give the folder of labels instead, with classes= (--classes).")
    roots = [path.parent / root, path.parent] if isinstance(root, str) else [path.parent]
    pictures: list[Path] = []
    for entry in entries:
        places = [base / name for name in (entry, entry.removeprefix("../")) for base in roots]
        if (place := next((place for place in places if place.exists() or _labels_of(place).exists()), None)) is None:
            raise InputError(f"{path}: the 'val' split {entry!r} is not there. Give the folder of labels instead.")
        if place.is_file():
            listed = [_listed(place.parent, line.strip()) for line in read_text(place).splitlines()]
            pictures += [file for file in listed if file.suffix.lower() in YOLO_SUFFIXES]
        elif found := _files_under(place, YOLO_SUFFIXES):
            pictures += found
        else:
            labels = [file for file in _files_under(_labels_of(place), (".txt",)) if file.name != "classes.txt"]
            pictures += [place / file.relative_to(_labels_of(place)).with_suffix(".jpg") for file in labels]
    return sorted({os.path.abspath(picture) for picture in pictures})  # noqa: PTH100 (links must stay unresolved)


def label_file(picture: str) -> Path:
    return _labels_of(Path(picture).parent) / Path(picture).with_suffix(".txt").name


def _files_under(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    files = files_matching(f"{glob.escape(str(folder))}/**/*.*")
    return [Path(file) for file in files if file.lower().endswith(suffixes)]


def _listed(folder: Path, line: str) -> Path:
    """CVAT starts each line with a folder, `data`, that its export does not have."""
    return folder / (line if (folder / "data").exists() else line.removeprefix("data/"))


def _labels_of(path: Path) -> Path:
    """The last folder named `images` becomes `labels`."""
    parts = list(path.absolute().parts)
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return Path(*parts)

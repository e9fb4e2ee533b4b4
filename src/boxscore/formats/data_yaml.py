"""YOLO's data.yaml: the class names, and where the validation labels are."""

import re
from pathlib import Path
from typing import Any

import polars as pl

from boxscore.errors import InputError
from boxscore.formats.pictures import PICTURE_SUFFIXES
from boxscore.formats.text import read_text


def load_yaml(path: Path) -> dict[str, Any]:
    import yaml  # Only this format needs it, and it is slow to import.

    try:  # This loader builds only text, lists and mappings: no tag is run, and the class "no" stays "no".
        settings = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{path} is not a data.yaml: it has no 'names'.")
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


def validation_files(settings: dict[str, Any], path: Path) -> tuple[list[str], list[str]]:
    """Return the label files of the `val` split, and those of its pictures that are here."""
    split, root = settings.get("val"), settings.get("path")
    entries: list[Any] = split if isinstance(split, list) else [split]
    if not all(isinstance(entry, str) and entry for entry in entries):
        raise InputError(f"{path} has no 'val' split. Give the folder of labels instead, with classes= (--classes).")
    roots = [path.parent / root, path.parent] if isinstance(root, str) else [path.parent]
    labels: list[Path] = []
    pictures: list[Path] = []
    for entry in entries:
        places = [base / name for name in (entry, entry.removeprefix("../")) for base in roots]
        if (place := next((place for place in places if place.exists() or _labels_of(place).exists()), None)) is None:
            raise InputError(f"{path}: the 'val' split {entry!r} is not there. Give the folder of labels instead.")
        if place.is_file():
            listed = [_listed(place.parent, line.strip()) for line in read_text(place).splitlines() if line.strip()]
            labels += [_labels_of(picture).with_suffix(".txt") for picture in listed]
        else:
            listed = [file for file in place.rglob("*") if file.suffix.lower() in PICTURE_SUFFIXES]
            labels += [_labels_of(picture).with_suffix(".txt") for picture in listed] or _labels_of(place).rglob(
                "*.txt"
            )
        pictures += listed
    if not (labels := [file for file in labels if file.is_file() and file.name != "classes.txt"]):
        raise InputError(f"{path}: the 'val' split has no label files.")
    return sorted(map(str, labels)), sorted(map(str, pictures)) if all(map(Path.is_file, pictures)) else []


def _listed(folder: Path, line: str) -> Path:
    """CVAT starts each line with a folder, `data`, that its export does not have."""
    return folder / (line if (folder / "data").exists() else line.removeprefix("data/"))


def _labels_of(path: Path) -> Path:
    """The last folder named `images` becomes `labels`."""
    parts = list(path.absolute().parts)
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return Path(*parts)

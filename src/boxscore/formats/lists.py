"""The tables that go with the boxes: images, classes, verified labels and the class hierarchy."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from boxscore.basics.paths import local_path
from boxscore.errors import InputError, listing
from boxscore.formats.columns import CLASS_IDS, CLASS_NAMES, find_column
from boxscore.formats.data_yaml import class_names, load_yaml
from boxscore.formats.delimited import read_cells
from boxscore.formats.files import files_in, files_matching, find_files, is_path, reading
from boxscore.formats.frames import as_frame
from boxscore.formats.json_files import parse_json
from boxscore.formats.json_records import read_records
from boxscore.formats.parquet import read_parquet
from boxscore.formats.pictures import PICTURE_SUFFIXES, read_pictures
from boxscore.formats.source import FILE, LINE, Source
from boxscore.formats.text import as_integers, read_text, trimmed


def read_table(given: Any, what: str) -> Source:
    if not is_path(given):
        return Source(as_frame(given, f"the {what} table"), f"the {what} table")
    with reading(given):
        paths, kind = find_files(path := local_path(given), None)
        if kind == "parquet":
            return read_parquet(paths, str(path))
        if kind == "csv":
            return Source(read_cells(paths), str(path))
        if kind == "coco" and len(paths) == 1:
            return Source(parse_json(Path(paths[0]), lambda text: _records(text, path, what)), str(path))
    raise InputError(f"{path}: the {what} must be a table in CSV, Parquet or a JSON list.")


def _records(text: memoryview, path: Path, what: str) -> pl.DataFrame:
    """A list of records, or the images or classes of a COCO data set."""
    if re.match(rb"\s*\{", text):
        part = {"images": "images", "classes": "categories"}.get(what, "")
        text = memoryview(msgspec.json.decode(text, type=dict[str, msgspec.Raw]).get(part, text))
    return read_records(text, f"{path}, record")


def read_images(given: Any) -> Source:
    """A table, a folder or a pattern of pictures, or ids: a list, or a text file of one a line."""
    if is_path(given):
        path = local_path(given)
        with reading(path):
            files = files_in(path, PICTURE_SUFFIXES) if path.is_dir() else files_matching(str(path))
            if pictures := [file for file in files if file.lower().endswith(PICTURE_SUFFIXES)]:
                return Source(read_pictures(pictures, str(path)), str(path))
            if path.suffix.lower() == ".txt":
                return Source(as_integers(_lines(path)).to_frame("image"), str(path))
    elif isinstance(given, list | tuple | range) and not any(isinstance(each, Mapping) for each in given):
        given = {"image": list(given)}
    source = read_table(given, "images")
    return Source(source.boxes.drop(FILE, LINE, strict=False), source.origin)


def read_classes(given: Any) -> pl.DataFrame:
    """Return `label`, with `id` where one is known, and any other columns."""
    if isinstance(given, Mapping):
        return as_frame({"id": list(given), "label": list(given.values())}, "the classes")
    if isinstance(given, list | tuple | pl.Series) or getattr(given, "ndim", 0) == 1:
        return as_frame({"id": range(len(given)), "label": list(given)}, "the classes")
    if is_path(given):
        path = local_path(given)
        with reading(path):
            if path.suffix.lower() in (".yaml", ".yml"):
                return class_names(load_yaml(path), path)
            if path.suffix.lower() in (".txt", ".names", ".labels", ""):
                return _names_file(path)
    source = read_table(given, "classes")
    table = source.boxes.drop(FILE, LINE, strict=False)
    if not (label := find_column(table, ("display_name", *CLASS_NAMES, "name"), source.origin)):
        raise InputError(f"{source.origin}: no 'label' column; the columns are {listing(table.columns)}.")
    key = find_column(table.drop(label), ("id", *CLASS_IDS, "label_name", "index"), source.origin)
    return pl.DataFrame(
        table.drop(label, key or label).to_dict() | {"label": table[label]} | ({"id": table[key]} if key else {})
    )


def _names_file(path: Path) -> pl.DataFrame:
    """One name a line. If a blank line comes before any, `FILE` and `LINE` are given: it may stand for an id."""
    lines = trimmed(pl.Series("label", read_text(path).split("\n")))
    names = lines.to_frame().with_row_index(LINE, 1).drop_nulls()
    classes = pl.DataFrame({"id": range(len(names)), "label": names["label"]})
    has_gaps = len(names) and names[LINE][-1] > len(names)
    return classes.with_columns(names[LINE], pl.lit(str(path)).alias(FILE)) if has_gaps else classes


def read_hierarchy(given: Any) -> pl.DataFrame:
    """Return `label` and `parent`, from such a table or from Open Images' nested JSON."""
    if is_path(given) and (path := local_path(given)).suffix.lower() == ".json":
        with reading(path):
            given = parse_json(path, msgspec.json.decode)
    if isinstance(given, dict) and "LabelName" in given:
        # The root stands for "anything", and is no class.
        edges = [edge for child in _children(given) for edge in _edges(child)]
        return pl.DataFrame(edges, {"label": pl.String, "parent": pl.String}, orient="row")
    source = read_table(given, "hierarchy")
    if not {"label", "parent"} <= set(source.boxes.columns):
        raise InputError(f"{source.origin} needs the columns 'label' and 'parent'.")
    return source.boxes.select("label", "parent").drop_nulls()


def _edges(node: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for child in _children(node):
        yield str(child["LabelName"]), str(node["LabelName"])
        yield from _edges(child)


def _children(node: dict[str, Any]) -> list[dict[str, Any]]:
    children = node.get("Subcategory", [])
    if not isinstance(children, list) or not all(
        isinstance(child, dict) and "LabelName" in child for child in children
    ):
        raise InputError(f"In the hierarchy, each Subcategory of {node['LabelName']!r} needs a LabelName.")
    return children


def _lines(path: Path) -> pl.Series:
    return pl.Series([line.strip() for line in read_text(path).splitlines() if line.strip()], dtype=pl.String)

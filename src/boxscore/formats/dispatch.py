"""Choose the reader for a table or a path."""

import dataclasses
import os
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import polars as pl

from boxscore.basics.forks import refuse_if_forked
from boxscore.basics.paths import local_path
from boxscore.errors import InputError
from boxscore.formats.coco import read_coco, read_json_lines
from boxscore.formats.cvat import read_cvat
from boxscore.formats.data_yaml import class_names, label_file, load_yaml, validation_pictures
from boxscore.formats.delimited import read_delimited
from boxscore.formats.fields import read_fields
from boxscore.formats.files import NAMES_FILES, POLYGONS, POSES, find_files, format_of, is_path, reading
from boxscore.formats.frames import as_frame
from boxscore.formats.layouts import normalise_layout
from boxscore.formats.lists import read_classes
from boxscore.formats.parquet import read_parquet
from boxscore.formats.pictures import read_pictures
from boxscore.formats.source import FILE, FORMAT, LINE, NAMES, Role, Source, no_boxes
from boxscore.formats.text import short_names, stems
from boxscore.formats.voc import read_voc
from boxscore.formats.voc_results import are_voc_results, read_voc_results
from boxscore.formats.xml_files import read_xml
from boxscore.formats.yolo import read_yolo


def read_boxes(
    given: Any,
    role: Role,
    named_format: str | None = None,
    columns: str | Sequence[str] | None = None,
    references: Source | None = None,
) -> Source:
    """Read one side from a path or a table, with the reader that its format needs. Nothing is checked yet."""
    refuse_if_forked()
    if isinstance(given, Source):
        return dataclasses.replace(given, boxes=given.boxes.drop(FORMAT, *NAMES.values(), strict=False))
    if not is_path(given):
        return normalise_layout(Source(as_frame(given, origin := f"the {role} table"), origin), role)
    if isinstance(columns, str):
        columns = [name.strip() for name in columns.split(",")]
    with reading(given):
        paths, kind = find_files(path := local_path(given), named_format)
        if len(paths) > 1 and kind in ("csv", "jsonl"):  # Spark writes an empty file for an empty partition.
            paths = [each for each in paths if Path(each).stat().st_size]
        source = _read_files(path, paths, kind, role, named_format, columns, references)
    if len(paths) > 1 and source.images is None and source.format != "voc-results":
        source = dataclasses.replace(source, file_names=short_names(paths))
    return normalise_layout(source, role) if source.format == "table" else source


def _read_files(
    path: Path,
    paths: list[str],
    kind: str,
    role: Role,
    named_format: str | None,
    columns: Sequence[str] | None,
    references: Source | None,
) -> Source:
    origin = str(path)
    if not paths:
        if role == "references":
            raise InputError(f"{path} holds no files of boxes.")
        return Source(no_boxes(role), origin)
    if columns and kind not in ("csv", "yolo"):
        raise InputError(f"{role[:-1]}_columns is for text without a header, and {path} names its own fields.")
    match kind:
        case "coco" | "jsonl":
            reader = read_coco if kind == "coco" else read_json_lines
            source = _joined([reader(Path(each), role) for each in paths], origin)
            return source if source.format == "coco" else dataclasses.replace(source, file_format="json")
        case "parquet":
            return read_parquet(paths, origin)
        case "csv":
            return read_delimited(paths, origin, columns)
        case "xml":
            is_cvat = len(paths) == 1 and (root := read_xml(paths[0])).tag == "annotations"
            return read_cvat(root, paths[0]) if is_cvat else read_voc(paths, origin)
    if kind == "data-yaml" or (kind in (POLYGONS, POSES) and format_of(path.name) == "data-yaml"):
        return _read_data_yaml(path, role, "yolo" if kind == "data-yaml" else kind)
    if columns:
        return dataclasses.replace(read_fields(paths, origin, columns), classes=_names_beside(path))
    if kind == "voc-results" or (named_format is None and role == "detections" and are_voc_results(paths, references)):
        return read_voc_results(paths, origin)
    if path.is_file() and named_format is None:
        raise InputError(
            f"{path} is one text file. Give its folder if it is one image's; else name its format (csv), or "
            f"list its fields with {role[:-1]}_columns (--{role[:-1]}-columns), the image among them."
        )
    return read_yolo(paths, stems(paths, origin), origin, role, _names_beside(path), kind)


def _names_beside(folder: Path) -> pl.DataFrame | None:
    """Labelling tools leave the class names among the label files, and CVAT just above them."""
    names = {name.lower(): name for name in os.listdir(folder)} if folder.is_dir() else {}  # noqa: PTH208 (slow)
    places = [*(folder / names[name] for name in NAMES_FILES if name in names), folder.absolute().parent / "obj.names"]
    return next((read_classes(place) for place in places if place.is_file()), None)


def _read_data_yaml(path: Path, role: Role, kind: str) -> Source:
    settings = load_yaml(path)
    pictures = validation_pictures(settings, path)
    are_here = bool(pictures) and all(Path(picture).is_file() for picture in pictures)
    images = read_pictures(pictures) if are_here else stems(pictures).to_frame()
    labels = [label_file(picture) for picture in pictures]
    if not any(is_labelled := [file.is_file() for file in labels]):
        raise InputError(f"{path}: the 'val' split has no label files.")
    files, names = list(map(str, compress(labels, is_labelled))), images["image"].filter(is_labelled)
    kind = POSES if "kpt_shape" in settings else kind
    source = read_yolo(files, names, str(path), role, class_names(settings, path), kind)
    return dataclasses.replace(source, images=images, lists_every_image=are_here)


def _joined(sources: list[Source], origin: str) -> Source:
    """Join the parts of one list of results. Data sets number their images apart, so they cannot be joined."""
    if len(sources) == 1:
        return sources[0]
    if any(source.images is not None or source.classes is not None for source in sources):
        raise InputError(f"{origin} holds several COCO data sets. Give one of them.")
    sources = [source for source in sources if len(source.boxes)] or sources[:1]
    parts = [
        (source.boxes if LINE in source.boxes.columns else source.boxes.with_row_index(LINE, 1)).with_columns(
            pl.lit(source.origin).alias(FILE)
        )
        for source in sources
    ]
    return dataclasses.replace(sources[0], boxes=pl.concat(parts, how="diagonal_relaxed"), origin=origin)

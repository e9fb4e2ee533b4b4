"""Choose the reader for a table or a path."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from boxscore.errors import InputError
from boxscore.formats.coco import read_coco, read_json_lines
from boxscore.formats.cvat import read_cvat
from boxscore.formats.data_yaml import class_names, load_yaml, validation_files
from boxscore.formats.delimited import read_delimited
from boxscore.formats.fields import read_fields
from boxscore.formats.files import NAMES_FILES, find_files, format_of, is_path, reading
from boxscore.formats.frames import as_frame, read_parquet
from boxscore.formats.layouts import evened_out
from boxscore.formats.lists import read_classes
from boxscore.formats.pictures import read_pictures
from boxscore.formats.poses import POLYGONS, POSES
from boxscore.formats.source import FILE, LINE, Role, Source, no_boxes
from boxscore.formats.voc import read_voc
from boxscore.formats.voc_results import are_voc_results, read_voc_results
from boxscore.formats.xml_files import read_document
from boxscore.formats.yolo import read_yolo


def read_boxes(
    given: Any,
    role: Role,
    named_format: str | None = None,
    columns: str | Sequence[str] | None = None,
    references: Source | None = None,
) -> Source:
    if isinstance(given, Source):
        return given
    if not is_path(given):
        return evened_out(Source(as_frame(given, origin := f"the {role} table"), origin), role)
    if isinstance(columns, str):
        columns = [name.strip() for name in columns.split(",")]
    with reading(given):
        source = _read_path(Path(given).expanduser(), role, named_format, columns, references)
    return evened_out(source, role) if source.format == "table" else source


def _read_path(
    path: Path, role: Role, named_format: str | None, columns: Sequence[str] | None, references: Source | None
) -> Source:
    (paths, kind), origin = find_files(path, named_format), str(path)
    if len(paths) > 1 and kind in ("csv", "jsonl"):  # Spark writes an empty file for an empty partition.
        paths = [each for each in paths if Path(each).stat().st_size]
    if not paths:
        if role == "references":
            raise InputError(f"{path} holds no files of boxes.")
        return Source(no_boxes(role), origin)
    if columns and kind not in ("csv", "yolo"):
        raise InputError(f"{role[:-1]}_columns is for text without a header, and {path} names its own fields.")
    match kind:
        case "coco" | "jsonl":
            reader = read_coco if kind == "coco" else read_json_lines
            return _joined([reader(Path(each), role) for each in paths], origin)
        case "parquet":
            return read_parquet(paths, origin)
        case "csv":
            return read_delimited(paths, origin, columns)
        case "xml":
            is_cvat = len(paths) == 1 and (document := read_document(paths[0])).root == b"annotations"
            return read_cvat(document) if is_cvat else read_voc(paths, origin)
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
    return read_yolo(paths, origin, role, _names_beside(path), kind)


def _names_beside(folder: Path) -> pl.DataFrame | None:
    """Labelling tools leave the class names among the label files, and CVAT just above them."""
    names = {name.lower(): name for name in os.listdir(folder)} if folder.is_dir() else {}  # noqa: PTH208 (slow)
    places = [*(folder / names[name] for name in NAMES_FILES if name in names), folder.absolute().parent / "obj.names"]
    return next((read_classes(place) for place in places if place.is_file()), None)


def _read_data_yaml(path: Path, role: Role, kind: str) -> Source:
    settings = load_yaml(path)
    labels, pictures = validation_files(settings, path)
    source = read_yolo(labels, str(path), role, class_names(settings, path), POSES if "kpt_shape" in settings else kind)
    return dataclasses.replace(source, images=read_pictures(pictures), lists_every_image=True) if pictures else source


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

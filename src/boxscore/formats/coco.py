"""COCO and LVIS JSON: a data set, or a list of results. Also JSON Lines."""

import dataclasses
import re
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from boxscore.errors import InputError, listing
from boxscore.formats.json_files import parse_json
from boxscore.formats.json_records import BOX_COLUMNS, read_leading_records, read_records
from boxscore.formats.rotation import ROTATED_BOXES
from boxscore.formats.source import LINE, Role, Source, no_boxes
from boxscore.formats.text import read_utf8

_KEYS = {"image_id": "image", "category_id": "label"}
_ALWAYS_READ = (*_KEYS, "score", "area", "iscrowd", *ROTATED_BOXES)
_LVIS_LISTS = {"neg_category_ids": "absent", "not_exhaustive_category_ids": "incomplete"}
_decode_parts = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def read_coco(path: Path, role: Role) -> Source:
    return parse_json(path, lambda text: _read(text, path, role))


def read_json_lines(path: Path, role: Role) -> Source:
    """One record a line. With COCO's field names, the box is COCO's unless the user says otherwise."""
    text = bytearray().join((b"[\n", read_utf8(path), b"\n]"))
    if re.match(rb"\[\s*\[", text):
        raise InputError(f"{path} must hold one JSON object a line. If it is one list, name it .json.")
    letters = np.frombuffer(text, np.uint8)
    breaks = np.flatnonzero(letters == ord("\n"))
    filled = np.flatnonzero(np.maximum.reduceat(letters, breaks)[:-1] > ord(" "))
    letters[breaks[filled[1:]]] = ord(",")  # The lines are now a list.
    source = parse_json(path, lambda text: _results(text, path, role), text, breaks + 1)
    if len(source.boxes) != len(filled):
        raise InputError(f"{path} must hold one JSON object a line.")
    boxes = source.boxes.with_columns(pl.Series(LINE, filled + 1, pl.UInt32))
    return dataclasses.replace(source, boxes=boxes, format="table", row_name=None)


def _read(text: memoryview, path: Path, role: Role) -> Source:
    if re.match(rb"\s*\[", text):
        return _results(text, path, role)
    # The annotations are most of the file, so the rest is parsed around them and they are scanned only once.
    parts, annotations = _up_to_annotations(text, path, role)
    boxes, rest = read_leading_records(annotations, f"{path}, annotation", _ALWAYS_READ)
    if "annotations" in (later := _decode_parts(b'{"":0' + rest)):
        raise InputError(f"{path} has two lists of annotations.")
    parts |= later
    images = _catalogue(parts.get("images"), f"{path}, image", {"id": "image", "file_name": "file"})
    return dataclasses.replace(
        _source(boxes, path, role, "annotation"),
        images=None if images is None else images.drop(_LVIS_LISTS, strict=False),
        classes=_catalogue(parts.get("categories"), f"{path}, category", {"name": "label"}),
        image_labels=None if images is None else _image_labels(images),
    )


def _up_to_annotations(text: memoryview, path: Path, role: Role) -> tuple[dict[str, msgspec.Raw], memoryview]:
    """Return the parts of a data set that come before its annotations, and the text from those on."""
    if key := re.search(rb'"annotations"\s*:', text):
        with suppress(msgspec.DecodeError):  # Closing the object here parses only if the key is its own.
            return _decode_parts(b"".join((text[: key.end()], b"0}"))), text[key.end() :]
    try:
        parts = _decode_parts(text)
    except msgspec.ValidationError:
        raise InputError(f"{path} is neither a COCO data set (an object) nor results (a list).") from None
    if "annotations" not in parts:
        raise InputError(f"{path} has no 'annotations', so it holds no COCO {role}. It has {listing(parts)}.")
    return parts, memoryview(b"".join((memoryview(parts["annotations"]), b"}")))


def _results(text: memoryview, path: Path, role: Role) -> Source:
    return _source(read_records(text, f"{path}, record", _ALWAYS_READ), path, role, "record")


def _source(boxes: pl.DataFrame, path: Path, role: Role, row_name: str) -> Source:
    if not len(boxes):
        return Source(no_boxes(role), str(path), "coco", units="pixels")
    if not {*BOX_COLUMNS, *_KEYS} <= set(boxes.columns):
        # Not COCO's fields, so perhaps a table written as JSON records. Its columns' names will tell.
        return Source(boxes, str(path), row_name=row_name)
    return Source(_renamed(boxes, _KEYS), str(path), "coco", box_format="xywh", units="pixels", row_name=row_name)


def _image_labels(images: pl.DataFrame) -> pl.DataFrame | None:
    lists = [
        images.select("image", label=name, status=pl.lit(status)).explode("label").drop_nulls()
        for name, status in _LVIS_LISTS.items()
        if isinstance(images.schema.get(name), pl.List)
    ]
    return pl.concat(lists, how="vertical_relaxed") if lists else None


def _catalogue(text: msgspec.Raw | None, place: str, names: dict[str, str]) -> pl.DataFrame | None:
    if text is None or bytes(text) == b"null":
        return None
    entries = read_records(memoryview(text), place, ("id", *_LVIS_LISTS))
    if len(entries) and "id" not in entries.columns:
        raise InputError(f"{place} 1: there is no 'id'.")
    return _renamed(entries, names) if len(entries) else None


def _renamed(table: pl.DataFrame, names: dict[str, str]) -> pl.DataFrame:
    """Give COCO's fields our names. A field of the user's that has such a name is renamed."""
    names = {theirs: ours for theirs, ours in names.items() if theirs in table.columns}
    return table.rename({ours: f"source_{ours}" for ours in names.values()} | names, strict=False)

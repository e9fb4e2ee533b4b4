"""The tables of a saved run, and how a data set is laid out in them."""

from collections.abc import Mapping

import polars as pl

from boxscore.basics.arrays import table_of
from boxscore.tables import Dataset
from boxscore.tables.boxes import GEOMETRY
from boxscore.tables.dataset import HIERARCHY, IMAGE_LABELS
from boxscore.tables.reading import Reading

MANIFEST = "run"
SIDES = {"references": ("area", "crowd", "ignore"), "detections": ("score",)}
LISTS = ("images", "classes", "image_labels", "hierarchy")
IN_PARTS = (*SIDES, "matches")
TABLES = (MANIFEST, *LISTS, *IN_PARTS, "parts", "summary", "average_precision")
_USER = "user."  # Goes before the name of a user's column that would clash with one of ours.


def tables_of(dataset: Dataset) -> dict[str, pl.DataFrame]:
    tables = {name: getattr(dataset, name) for name in LISTS}
    for side in SIDES:
        boxes = getattr(dataset, side)
        ids = {
            "image": dataset.images["image"].gather(boxes["image_index"]),
            "label": dataset.classes["label"].gather(boxes["class_index"]),
        }
        ours = boxes.with_columns(**ids).select(_our_columns(side))
        tables[side] = side_by_side(ours, getattr(dataset, f"{side[:-1]}_columns"))
    return tables


def side_by_side(boxes: pl.DataFrame, user_columns: pl.DataFrame) -> pl.DataFrame:
    ours = _our_columns("detections" if "score" in boxes.columns else "references")
    return boxes.hstack(
        [
            column.alias(_USER + column.name)
            if column.name.lower() in ours or column.name.startswith(_USER)
            else column
            for column in user_columns
        ]
    )


def dataset_of(tables: Mapping[str, pl.DataFrame], in_pixels: bool, reading: Reading | None) -> Dataset:
    return Dataset(**{name: tables[name] for name in LISTS}, **_boxes(tables), in_pixels=in_pixels, reading=reading)


def ill_formed(tables: Mapping[str, pl.DataFrame]) -> str | None:
    """The first table that lacks a column or a value, or that points at no image or class."""
    needed = {"images": ["image"], "classes": ["label", "id"], "image_labels": IMAGE_LABELS, "hierarchy": HIERARCHY}
    sizes = {"image_index": len(tables["images"])} | dict.fromkeys(
        ("class_index", "parent_index"), len(tables["classes"])
    )
    for name, table in tables.items():
        for column in needed.get(name) or _our_columns(name):
            if column not in table or (column != "id" and table[column].has_nulls()):
                return name
            if column in sizes and (table[column].dtype != pl.UInt32 or (table[column] >= sizes[column]).any()):
                return name
    return None


def with_boxes(dataset: Dataset, tables: Mapping[str, pl.DataFrame]) -> Dataset:
    return dataset.replace(**_boxes(tables))


def _boxes(tables: Mapping[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    boxes = {}
    for side in SIDES.keys() & tables.keys():
        table, ours = tables[side], _our_columns(side)
        boxes[side] = pl.DataFrame([table[column] for column in ours[2:]]).rechunk()
        boxes[f"{side[:-1]}_columns"] = table_of(
            [column.alias(column.name.removeprefix(_USER)) for column in table if column.name not in ours]
        )
    return boxes


def _our_columns(side: str) -> list[str]:
    return ["image", "label", *SIDES[side], *GEOMETRY, "row", "image_index", "class_index"]

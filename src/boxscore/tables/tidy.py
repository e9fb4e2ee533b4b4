"""A data set's boxes as tables for users, which `evaluate` takes back unchanged."""

import polars as pl

from boxscore.formats.columns import plain
from boxscore.formats.source import ROW, Role
from boxscore.tables.boxes import GEOMETRY
from boxscore.tables.dataset import Dataset

OWN_FIELDS: dict[Role, tuple[str, ...]] = {"references": ("area", "crowd", "ignore"), "detections": ("score",)}


def tidy(dataset: Dataset, role: Role) -> pl.LazyFrame:
    """One row a box, in input order: `image`, `label`, the box, its `OWN_FIELDS`, the user's columns and `ROW`."""
    boxes: pl.DataFrame = getattr(dataset, role)
    columns = {
        "image": pl.lit(dataset.images["image"]).gather(pl.col("image_index")),
        "label": pl.lit(dataset.classes["label"]).gather(pl.col("class_index")),
        **{name: pl.col(name) for name in (*GEOMETRY, *OWN_FIELDS[role])},
    }
    ours = {plain(name): name for name in columns}
    for column in user_columns(dataset, role):
        if (name := ours.get(plain(column.name))) in OWN_FIELDS[role]:  # Ours was read from it, and takes its place.
            columns[name] = columns.pop(name)
        else:  # Any other column with such a name is renamed.
            columns[f"user.{column.name}" if name else column.name] = pl.lit(column)
    return boxes.lazy().select(*(column.alias(name) for name, column in columns.items()), pl.col("row").alias(ROW))


def user_columns(dataset: Dataset, role: Role) -> pl.DataFrame:
    return dataset.reference_columns if role == "references" else dataset.detection_columns

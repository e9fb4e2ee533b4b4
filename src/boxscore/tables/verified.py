"""What LVIS and Open Images add to the boxes: classes verified per image, and a class hierarchy."""

import numpy as np
import polars as pl

from boxscore.basics.arrays import Integers
from boxscore.errors import InputError, listing
from boxscore.formats.columns import find_column, require_column
from boxscore.formats.source import Source
from boxscore.tables.dataset import HIERARCHY, IMAGE_LABELS
from boxscore.tables.ids import UNKNOWN, index_rows, spelled
from boxscore.tables.options import Options
from boxscore.tables.values import Inspection


def read_image_labels(references: Source, options: Options) -> pl.DataFrame | None:
    """Return `image`, `label` and `status`, from the user's table or else from the references' file."""
    if (given := options.image_labels) is None:
        return (
            options.continues.image_labels
            if references.image_labels is None and options.continues
            else references.image_labels
        )
    table, inspection = given.boxes, Inspection(given)
    if not (flag := find_column(table, ("present", "confidence"), given.origin)):
        raise InputError(f"{given.origin}: no column 'present' or 'Confidence'; it has {listing(table.columns)}.")
    keys = {name: inspection.ids(require_column(table, name, given.origin), name) for name in ("image", "label")}
    present = pl.Series(inspection.flags(flag))
    inspection.close()
    return pl.DataFrame(keys).with_columns(status=pl.when(present).then(pl.lit("present")).otherwise(pl.lit("absent")))


def labels_mentioned(image_labels: pl.DataFrame | None, options: Options) -> list[pl.Series]:
    """Classes that belong in the list even if no box has them."""
    mentioned = [] if image_labels is None or image_labels.is_empty() else [image_labels["label"].unique()]
    return mentioned + ([] if options.hierarchy is None else [column.unique() for column in options.hierarchy])


def index_image_labels(labels: pl.DataFrame | None, images: pl.DataFrame, classes: pl.DataFrame) -> pl.DataFrame:
    """Labels of other images are left out: Open Images ships them for far more images than have boxes."""
    if labels is None or labels.is_empty():
        return pl.DataFrame(schema=IMAGE_LABELS)
    image, label = _index(labels["image"], images["image"]), _index(labels["label"], classes["id"], classes["label"])
    indexed = pl.DataFrame([image, label, labels["status"]], schema=IMAGE_LABELS)
    return indexed.filter((image != UNKNOWN) & (label != UNKNOWN))


def index_hierarchy(hierarchy: pl.DataFrame | None, classes: pl.DataFrame) -> pl.DataFrame:
    if hierarchy is None:
        return pl.DataFrame(schema=HIERARCHY)
    both = _index(pl.concat([spelled(column).alias("id") for column in hierarchy]), classes["id"], classes["label"])
    label, parent = both[: len(hierarchy)], both[len(hierarchy) :]
    return pl.DataFrame([label, parent], schema=HIERARCHY).filter((label != UNKNOWN) & (parent != UNKNOWN))


def labels_after_map(labels: pl.DataFrame, moves: Integers) -> pl.DataFrame:
    """A merged class is absent from an image only if each of its members that is verified anywhere is."""
    if np.array_equal(moves, np.arange(len(moves))):
        return labels
    old, new = pl.col("class_index"), pl.lit(pl.Series(moves)).gather(pl.col("class_index"))
    is_everywhere = old.n_unique().over("new", "image_index", "status") == old.n_unique().over("new")
    kept = labels.with_columns(new=new).filter(pl.col("new") != UNKNOWN, (pl.col("status") != "absent") | is_everywhere)
    return kept.select("image_index", pl.col("new").alias("class_index"), "status").unique(maintain_order=True)


def hierarchy_after_map(hierarchy: pl.DataFrame, moves: Integers) -> pl.DataFrame:
    if np.array_equal(moves, np.arange(len(moves))):
        return hierarchy
    child, parent = (moves.take(column.to_numpy()) for column in hierarchy)
    is_kept = (child != UNKNOWN) & (parent != UNKNOWN) & (child != parent)
    return pl.DataFrame([child, parent], schema=HIERARCHY, orient="col").filter(is_kept)


def _index(ids: pl.Series, *known: pl.Series) -> pl.Series:
    return pl.Series(index_rows(ids, *known))

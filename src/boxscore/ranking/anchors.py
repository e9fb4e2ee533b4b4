"""Label a detector's anchors by their overlap with the references."""

import dataclasses
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from boxscore import formats
from boxscore.basics.forks import refuse_if_forked
from boxscore.errors import InputError, listing
from boxscore.formats.columns import SPELLINGS, find_column
from boxscore.formats.source import FILE, LINE, BoxFormat, Source
from boxscore.overlap import ANY_OVERLAP, overlapping_pairs
from boxscore.tables import Side
from boxscore.tables.boxes import check_geometry, check_real_boxes, reference_fields
from boxscore.tables.ids import UNKNOWN, index_rows, positions, union
from boxscore.tables.values import Inspection

ROLES = pl.Enum(["negative", "neutral", "positive"])
_ANCHORS_AT_ONCE, _PAIRS_AT_ONCE = 400_000, 2_000_000


def label_anchors(
    anchors: Any,
    references: Any,
    positive: float = 0.7,
    negative: float = 0.3,
    *,
    best_is_positive: bool = True,
    box_format: BoxFormat | None = None,
) -> pl.LazyFrame:
    """Return the anchors, in their order, with `iou` and `role`.

    `iou` is the largest with any reference of the image, whatever its class; crowds are no targets. The role
    is positive at or above `positive`, negative below `negative`, and neutral between. Anchors without an
    `image` column are laid over every image of the references.

    Args:
        best_is_positive: The anchors that overlap a reference most, if at all, are positive too.
        box_format: How a list column is written.
    """
    refuse_if_forked()
    if not (isinstance(positive, Real) and isinstance(negative, Real) and 0 <= negative <= positive <= 1):
        raise InputError(f"The limits must satisfy 0 <= negative <= positive <= 1, not {negative!r} and {positive!r}.")
    box_format = Side(box_format).box_format
    source, truth = formats.read_table(anchors, "anchors"), formats.read_boxes(references, "references")
    if clash := [name for name in ("iou", "role") if name in source.boxes.columns]:
        raise InputError(f"{source.origin} already has {listing(clash)}. Drop or rename that first.")
    if truth.units == "normalised":
        raise InputError(f"{truth.origin} is normalised. Give a table of references in the anchors' units.")
    images, targets = _targets(truth, box_format)
    source, anchor_images = _placed(source, images, truth)

    iou, nearest = np.zeros(len(source.boxes)), []
    for start in range(0, max(len(iou), 1), _ANCHORS_AT_ONCE):
        boxes = _batch(source, anchor_images, images, start, box_format)
        for pairs in overlapping_pairs(targets, boxes, ANY_OVERLAP).collect_batches(chunk_size=_PAIRS_AT_ONCE):
            pairs = pairs.with_columns(anchor=boxes["row"].gather(pairs["detection"]))
            np.maximum.at(iou, pairs["anchor"].to_numpy(), pairs["iou"].to_numpy())
            nearest.append(_best_for_each_reference(pairs, len(targets)))
    is_best = np.zeros(len(iou), dtype=bool)
    if nearest:
        is_best[_best_for_each_reference(pl.concat(nearest), len(targets))["anchor"].to_numpy()] = best_is_positive

    is_positive = (pl.col("iou") >= positive) | pl.lit(pl.Series(is_best))
    role = pl.when(is_positive).then(2).when(pl.col("iou") >= negative).then(1).otherwise(0)
    table = source.boxes.drop(FILE, LINE, strict=False).hstack([pl.Series("iou", iou)])
    return table.lazy().with_columns(role=pl.lit(ROLES.categories.cast(ROLES)).gather(role))


def _image_ids(inspection: Inspection) -> pl.Series | None:
    name = find_column(inspection.source.boxes, SPELLINGS["image"], inspection.source.origin)
    return inspection.ids(name, "image") if name else None


def _targets(truth: Source, box_format: BoxFormat | None) -> tuple[pl.Series | None, pl.DataFrame]:
    """Return the references' images, unless they name none, and their boxes."""
    inspection, checked, markers = check_real_boxes(
        truth, "references", box_format if truth.format == "table" else None, None
    )
    ids, geometry = _image_ids(inspection), checked.values
    crowd = reference_fields(inspection, geometry["box_area"])["crowd"]
    inspection.close()
    images = None
    if ids is not None:
        empty = None if markers is None else _image_ids(Inspection(markers))
        empty = empty if truth.images is None else truth.images["image"]
        images = union(ids.unique(), ids.clear() if empty is None else empty.drop_nulls())
    return images, _keyed(geometry | {"crowd": crowd}, ids, images).filter(~pl.col("crowd")).unique()


def _placed(source: Source, images: pl.Series | None, truth: Source) -> tuple[Source, pl.Series | None]:
    """Return the anchors with the image of each, unless there is only one nameless image."""
    inspection = Inspection(source)
    ids = _image_ids(inspection)
    inspection.close()
    if LINE not in source.boxes.columns:
        source = dataclasses.replace(source, boxes=source.boxes.with_row_index(LINE), row_name="row index")
    if ids is None and images is not None:
        table = images.to_frame("image").join(source.boxes, how="cross", maintain_order="left_right")
        return dataclasses.replace(source, boxes=table), table["image"]
    if ids is not None and images is None:
        raise InputError(f"{source.origin} names images and {truth.origin} does not. Give it an image column.")
    if ids is not None and images is not None:
        used = ids.unique().sort()
        if min(len(images), len(used)) > 1 and (positions(used, images) == UNKNOWN).all():
            raise InputError(
                f"No image of {source.origin} ({listing(used, 3)}) is an image of "
                f"{truth.origin} ({listing(images, 3)})."
            )
    return source, ids


def _batch(
    source: Source, ids: pl.Series | None, images: pl.Series | None, start: int, box_format: BoxFormat | None
) -> pl.DataFrame:
    """Check some anchors, and return those whose image the references have."""
    rows = slice(start, start + _ANCHORS_AT_ONCE)
    inspection = Inspection(dataclasses.replace(source, boxes=source.boxes[rows]))
    geometry = check_geometry(inspection, box_format, None).values
    inspection.close()
    row = np.arange(start, start + len(geometry["x1"]))
    return _keyed(geometry | {"row": row}, None if ids is None else ids[rows], images)


def _keyed(columns: dict[str, Any], ids: pl.Series | None, images: pl.Series | None) -> pl.DataFrame:
    """Key boxes for the overlap join, all in one class, and leave out those of other images."""
    nameless = np.zeros(len(columns["x1"]), dtype=np.uint32)
    index = nameless if ids is None or images is None else index_rows(ids, images)
    return pl.DataFrame(columns | {"image_index": index, "class_index": nameless}).filter(index != UNKNOWN)


def _best_for_each_reference(pairs: pl.DataFrame, references: int) -> pl.DataFrame:
    reference, iou, best = pairs["reference"].to_numpy(), pairs["iou"].to_numpy(), np.zeros(references)
    np.maximum.at(best, reference, iou)
    return pairs.filter(iou == best.take(reference))

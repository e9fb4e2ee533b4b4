"""From two sources to one data set."""

from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.arrays import Integers
from boxscore.errors import InputError
from boxscore.formats.columns import SPELLINGS, find_column
from boxscore.formats.source import ROW, BoxFormat, Source
from boxscore.tables.boxes import Boxes, check_boxes
from boxscore.tables.classes import Numbering, link_classes
from boxscore.tables.dataset import Dataset
from boxscore.tables.ids import UNKNOWN
from boxscore.tables.images import link_images
from boxscore.tables.options import Options
from boxscore.tables.units import in_pixels, sides_to_scale
from boxscore.tables.verified import index_hierarchy, index_image_labels, labels_mentioned, read_image_labels


class Linked(NamedTuple):
    """One side's checked boxes, with each one's image and class."""

    boxes: Boxes
    image_index: Integers
    class_index: Integers
    is_scaled: bool

    def table(self, images: pl.DataFrame) -> pl.DataFrame:
        values = in_pixels(self.boxes.values, images, self.image_index) if self.is_scaled else self.boxes.values
        keys = {"row": input_rows(self.boxes.source), "image_index": self.image_index, "class_index": self.class_index}
        return pl.DataFrame(keys | values)


class Built(NamedTuple):
    dataset: Dataset
    box_formats: tuple[BoxFormat, BoxFormat]  # How the references and the detections were read.
    formats: tuple[str, str]
    numbering: Numbering
    linked: list[Linked]


def build_dataset(references: Source, detections: Source, options: Options) -> Built:
    _refuse_swapped(references, detections)
    sides = _check_sides(references, detections, options)
    image_labels = read_image_labels(references, options)
    images, image_indices = link_images(*sides, options)
    classes, class_indices, numbering = link_classes(*sides, options, labels_mentioned(image_labels, options))
    scaled, are_pixels = sides_to_scale(sides, images, image_indices, options)
    linked = list(map(Linked, sides, image_indices, class_indices, scaled))
    tables = [side.table(images) for side in linked]
    dataset = Dataset(
        images=images,
        classes=classes,
        references=tables[0],
        detections=tables[1],
        reference_columns=sides[0].user_columns,
        detection_columns=sides[1].user_columns,
        image_labels=index_image_labels(image_labels, images, classes),
        hierarchy=index_hierarchy(options.hierarchy, classes),
        in_pixels=are_pixels,
    )
    if options.subset:
        kept = [pl.Series(np.flatnonzero(index != UNKNOWN)) for index in image_indices]
        dataset = dataset.with_references(kept[0]).with_detections(kept[1])
    return Built(
        dataset, (sides[0].box_format, sides[1].box_format), (references.format, detections.format), numbering, linked
    )


def input_rows(source: Source) -> pl.Series:
    return (
        source.boxes[ROW]
        if ROW in source.boxes.columns
        else pl.int_range(len(source.boxes), dtype=pl.UInt32, eager=True)
    )


def _check_sides(references: Source, detections: Source, options: Options) -> tuple[Boxes, Boxes]:
    """`box_format` is for the list columns of tables. Failing those, it is for the detections' JSON."""
    listed = options.lists.box_format
    first = check_boxes(
        references, "references", listed if references.format == "table" else None, options.references.box_format
    )
    is_spent = first.from_list and references.format == "table" and detections.format != "table"
    second = check_boxes(detections, "detections", None if is_spent else listed, options.detections.box_format)
    if listed not in (None, first.box_format, second.box_format):
        raise InputError(
            "box_format is for a list column, and these inputs state their own format. To override one, "
            "set detection_box_format (--detection-box-format) or reference_box_format."
        )
    return first, second


def _refuse_swapped(references: Source, detections: Source) -> None:
    scored = [find_column(side.boxes, SPELLINGS["score"], side.origin) for side in (references, detections)]
    results_first = references.format == "coco" and references.images is None and detections.images is not None
    if not scored[1] and (scored[0] or results_first):
        raise InputError(
            f"The arguments look swapped: {references.origin} looks like detections, and {detections.origin} "
            "has no scores. Give the references first."
        )

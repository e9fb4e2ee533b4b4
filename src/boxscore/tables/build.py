"""From two sources to one data set."""

import dataclasses
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from boxscore.basics.arrays import Integers, table_of
from boxscore.errors import InputError
from boxscore.formats.columns import SPELLINGS, find_column
from boxscore.formats.source import ROW, Source
from boxscore.tables.boxes import Boxes, check_boxes
from boxscore.tables.class_map import refuse_slips
from boxscore.tables.classes import ClassJoin, join_classes
from boxscore.tables.dataset import Dataset
from boxscore.tables.ids import UNKNOWN, inverted, pick
from boxscore.tables.images import ImageJoin, join_images
from boxscore.tables.keys import SOURCE_FILE
from boxscore.tables.options import Options, Side
from boxscore.tables.reading import JoinReading, Reading, Renamings, SideReading
from boxscore.tables.units import Conversion, conversions
from boxscore.tables.verified import (
    hierarchy_after_map,
    index_hierarchy,
    index_image_labels,
    labels_after_map,
    labels_mentioned,
    read_image_labels,
)


class Linked(NamedTuple):
    """One side's checked boxes, with each one's image and class."""

    boxes: Boxes
    image_index: Integers
    class_index: Integers
    conversion: Conversion

    def table(self, images: pl.DataFrame) -> pl.DataFrame:
        keys: dict[str, Any] = {
            "row": input_rows(self.boxes.source),
            "image_index": self.image_index,
            "class_index": self.class_index,
        }
        values = self.conversion.applied(self.boxes.values, images, self.image_index)
        return pl.DataFrame([pl.Series(name, column) for name, column in (keys | values).items()])

    def user_columns(self, of_images: Collection[str]) -> pl.DataFrame:
        return table_of([column for column in self.boxes.user_columns if column.name not in of_images])

    def reading(self) -> SideReading:
        source, units = self.boxes.source, "normalised" if self.conversion.is_normalised else "pixels"
        return SideReading(source.file_format or source.format, self.boxes.box_format, units, self.conversion.origin)


class Built(NamedTuple):
    """A data set, with the intermediate joins that `analysis.misreadings` needs to try other readings."""

    dataset: Dataset
    linked: list[Linked]
    images: ImageJoin
    classes: ClassJoin
    join_classes: Callable[[Options], ClassJoin]


def build_dataset(references: Source, detections: Source, options: Options) -> Built:
    """Check both sides, join their images and classes, and key every box by those."""
    _refuse_swapped(references, detections)
    sides = _check_sides(references, detections, options)
    image_labels = read_image_labels(references, options)
    images = join_images(*sides, options)
    image_indices = [side.images.spread(places) for side, places in zip(sides, images.places, strict=True)]
    join = partial(join_classes, *sides, mentioned=labels_mentioned(image_labels, options))
    classes = join(options)
    class_map, unused = _map_as_recorded(classes, options, has_detections=len(sides[1].source.boxes) > 0)
    class_indices = [side.labels.spread(places) for side, places in zip(sides, classes.places, strict=True)]
    try:
        converted, are_pixels = conversions(sides, images.images, image_indices, options)
    except InputError as error:  # An image that is not listed has no size either.
        raise InputError(images.refusal or str(error)) from None
    linked = list(map(Linked, sides, image_indices, class_indices, converted))
    earlier = options.continues and options.continues.reading
    reading = Reading(
        references=linked[0].reading(),
        detections=linked[1].reading(),
        images=JoinReading.of(
            images.by, *map(Boxes.of_images_with_boxes, sides, images.places), left_out=images.left_out
        ),
        classes=JoinReading.of(classes.by, *classes.places),
        images_are_listed=images.are_listed,
        image_columns=tuple(dict.fromkeys(images.columns)) or (earlier.image_columns if earlier else ()),
        original_classes=_original_classes(classes) if options.class_map else (),
        is_subset=bool(earlier and earlier.is_subset),
        class_map=class_map,
        unused_in_class_map=unused,
    )
    dataset = Dataset(
        images=_with_source_files(images, sides[0]),
        classes=classes.classes,
        references=linked[0].table(images.images),
        detections=linked[1].table(images.images),
        reference_columns=linked[0].user_columns(images.columns),
        detection_columns=linked[1].user_columns(images.columns),
        image_labels=labels_after_map(
            index_image_labels(image_labels, images.images, classes.unmapped), classes.mapping.moves
        ),
        hierarchy=hierarchy_after_map(index_hierarchy(options.hierarchy, classes.unmapped), classes.mapping.moves),
        in_pixels=are_pixels,
        reading=reading,
    )
    if options.subset or options.class_map:
        kept = [
            pl.Series(np.flatnonzero((side.image_index != UNKNOWN) & (side.class_index != UNKNOWN))) for side in linked
        ]
        dataset = dataset.with_references(kept[0]).with_detections(kept[1])
    return Built(dataset, linked, images, classes, join)


def _map_as_recorded(join: ClassJoin, options: Options, has_detections: bool) -> tuple[Renamings, tuple[str, ...]]:
    """The class map and its keys that named no class. An earlier evaluation's entries come first."""
    earlier = options.continues and options.continues.reading
    entries = options.continues.new_entries if options.continues else options.class_map
    unused = [old for old, _ in entries if old in join.mapping.unused]
    if has_detections:
        refuse_slips(join.unmapped, entries, unused)
    return (*(earlier.class_map if earlier else ()), *entries), (
        *(earlier.unused_in_class_map if earlier else ()),
        *unused,
    )


def _original_classes(join: ClassJoin) -> tuple[Any, ...]:
    now = pick(join.classes["label"], join.mapping.moves)
    return tuple(zip(join.unmapped["id"], join.unmapped["label"], now, strict=True))


def _with_source_files(join: ImageJoin, references: Boxes) -> pl.DataFrame:
    """Where each file of the references holds its own images, as with a file for each video, the images say which."""
    keys, images, places = references.images.distinct, join.images, join.places[0]
    if SOURCE_FILE not in keys or SOURCE_FILE in images or SOURCE_FILE in references.user_columns:
        return images
    files = pl.DataFrame({"place": places, "file": keys[SOURCE_FILE]}).filter(places != UNKNOWN).unique()
    if files["place"].is_duplicated().any() or files["file"].n_unique() > len(files) / 2:
        return images
    return images.with_columns(pick(files["file"], inverted(files["place"].to_numpy(), len(images))).alias(SOURCE_FILE))


def input_rows(source: Source) -> pl.Series:
    return (
        source.boxes[ROW]
        if ROW in source.boxes.columns
        else pl.int_range(len(source.boxes), dtype=pl.UInt32, eager=True)
    )


def _check_sides(references: Source, detections: Source, options: Options) -> tuple[Boxes, Boxes]:
    """`box_format` is for the list columns of tables. Failing those, it is for the detections' JSON."""
    listed = options.lists.box_format
    without = dataclasses.replace(options, lists=Side())
    are_tables = ["table" in (side.format, side.file_format) for side in (references, detections)]
    first = check_boxes(references, "references", options if are_tables[0] else without)
    is_spent = first.from_list and are_tables[0] and not are_tables[1]
    second = check_boxes(detections, "detections", without if is_spent else options)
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

"""New runs from one that is there: with some of its images or classes, or with one side replaced."""

from functools import partial
from typing import Any

import polars as pl

from boxscore.api.pipeline import Given, run_of
from boxscore.basics.arrays import flagged
from boxscore.engine.run import Run
from boxscore.errors import InputError, listing, one_or_many
from boxscore.formats.files import is_path
from boxscore.formats.frames import as_frame
from boxscore.formats.source import Role, Source
from boxscore.metrics.by_columns import tidy_boxes
from boxscore.protocols import Protocol
from boxscore.storage.folder import saving
from boxscore.storage.partitioned.run import Parts
from boxscore.storage.partitioned.workers import Workers
from boxscore.storage.scratch import Scratch
from boxscore.tables import Dataset, Options, Side
from boxscore.tables.adapt import with_ancestors
from boxscore.tables.boxes import is_tidy
from boxscore.tables.class_map import rows_named
from boxscore.tables.groups import column_from
from boxscore.tables.ids import UNKNOWN, positions, spelled
from boxscore.tables.options import Continuation
from boxscore.tables.tidy import OWN_FIELDS, user_columns

_MOST_BOXES_IN_A_SUBSET = 4_000_000  # A larger subset of a run by parts is written in parts of its own.
_ROLES: tuple[Role, Role] = ("references", "detections")


def subset(run: Run, images: Any, labels: Any) -> Run:
    lists = run.as_read
    kept_images = _chosen(lists.images, images, "images")
    kept_classes = None if labels is None else _chosen(lists.classes, labels, "classes")
    change = partial(_subset_of, images=kept_images, classes=kept_classes, protocol=run.protocol)
    if isinstance(run, Parts) and sum(run.box_counts) * kept_images.sum() > _MOST_BOXES_IN_A_SUBSET * len(kept_images):
        from boxscore.storage.partitioned.writing import subset_in_parts

        return subset_in_parts(run, kept_images, change)
    return run.in_memory(kept_images, change)


def _chosen(listed: pl.DataFrame, wanted: Any, what: str) -> pl.Series:
    """Flag the rows of the images or classes that a list names, or for which an expression is true."""
    if wanted is None:
        return pl.repeat(True, len(listed), eager=True)
    if isinstance(wanted, pl.Expr):
        if (flags := column_from(listed.lazy(), wanted)).dtype != pl.Boolean:
            raise InputError(f"An expression that chooses {what} must be true or false for each, not {flags.dtype}.")
        return flags.fill_null(False)
    names = pl.Series(one_or_many(wanted), strict=False)
    places = positions(names, listed["image"]) if what == "images" else rows_named(listed, spelled(names).to_list())
    if (unknown := places == UNKNOWN).any():
        raise InputError(f"The evaluation has no {what} {listing(names.filter(unknown), 5)}.")
    return pl.Series(flagged(places, len(listed)))


def _subset_of(dataset: Dataset, images: pl.Series, classes: pl.Series | None, protocol: Protocol) -> Dataset:
    dataset = dataset.of_images(images)
    if classes is None:
        return dataset
    if protocol.hierarchy and len(dataset.hierarchy) and not protocol.class_agnostic:
        # A class keeps the boxes of its descendants, though those go.
        dataset = with_ancestors(dataset).replace(hierarchy=dataset.hierarchy.clear())
    return dataset.of_classes(classes)


def with_side(run: Run, role: Role, boxes: Any, keywords: dict[str, Any]) -> Run:
    """Evaluate again, as `evaluate` would with this run's lists. Its other side goes in as `tidy` gives it."""
    if not (is_path(boxes) or isinstance(boxes, Source | pl.LazyFrame)):
        boxes = as_frame(boxes, f"the {role} table")
    is_table = isinstance(boxes, pl.DataFrame | pl.LazyFrame)
    options = _options(run, role, boxes.lazy().collect_schema() if is_table else None).with_keywords(**keywords)
    sides = [boxes if each == role else tidy_boxes(run, each) for each in _ROLES]
    if not isinstance(run, Parts):
        return run_of(list(map(Given, sides)), run.protocol, options, Workers())
    scratch = Scratch(None, "boxscore-")
    try:
        for place, side in enumerate(sides):
            if isinstance(side, pl.LazyFrame):  # It may be larger than memory.
                sides[place] = path = scratch.path / f"{_ROLES[place]}.parquet"
                with saving(scratch.path):
                    side.sink_parquet(path)
        return run_of(
            list(map(Given, sides)), run.protocol, options, Workers(None, run.workers.progress), run.part_size
        )
    finally:
        scratch.remove()


def _options(run: Run, role: Role, schema: pl.Schema | None) -> Options:
    """`schema` is that of the new side, if it is a table."""
    lists, reading = run.as_read, run.as_read.reading
    settled = Side("xyxy", "pixels" if lists.in_pixels else "normalised")
    is_ours = schema is not None and is_tidy(schema)
    own = Side(units=settled.units) if is_ours else Side()
    labels = lists.classes["label"]
    classes = lists.classes.drop("id") if labels.equals(lists.classes["id"]) else lists.classes.drop_nulls("id")
    keys = [pl.lit(lists.images["image"]).gather(pl.col("image_index")), pl.lit(labels).gather(pl.col("class_index"))]
    family = {
        "label": labels.gather(lists.hierarchy["class_index"]),
        "parent": labels.gather(lists.hierarchy["parent_index"]),
    }
    # A name that the evaluation shows means that class. Any other is mapped as it was the first time.
    present = set(spelled(labels))
    class_map = tuple(entry for entry in (reading.class_map if reading else ()) if entry[0] not in present)
    are_named = labels.dtype == pl.String and (
        role == "references" or (is_ours and schema and schema["label"] == pl.String)
    )
    return Options(
        images=Source(lists.images, "the evaluation's images"),
        classes=classes,
        hierarchy=pl.DataFrame(family) if len(lists.hierarchy) else None,
        references=own if role == "references" else settled,
        detections=own if role == "detections" else settled,
        image_columns=("image",) if is_ours else None,
        classes_by="name" if are_named else None,
        class_map=class_map,
        cap_grows=run.protocol.has_growing_cap,
        continues=Continuation(
            reading=reading,
            class_map=class_map,
            image_labels=lists.image_labels.select(*keys, "status"),
            added_columns={
                each: [name for name in OWN_FIELDS[each] if name not in user_columns(lists, each).columns]
                for each in _ROLES
                if each != role or is_ours
            },
        ),
    )

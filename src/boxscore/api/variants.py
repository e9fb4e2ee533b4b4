"""New runs from one that is there: with some of its images or classes, or with one side replaced."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any

import polars as pl

from boxscore import formats
from boxscore.api.pipeline import Given, run_of
from boxscore.basics.arrays import flagged, table_of
from boxscore.engine.run import Run
from boxscore.errors import InputError, listing, one_or_many
from boxscore.formats.columns import named_column
from boxscore.formats.frames import as_frame
from boxscore.formats.parquet import read_columns
from boxscore.formats.source import Role, Source
from boxscore.formats.text import other_encoding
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
from boxscore.tables.ids import UNKNOWN, pick, positions, spelled
from boxscore.tables.options import Continuation, as_renamings
from boxscore.tables.reading import Reading, Renamings
from boxscore.tables.tidy import OWN_FIELDS, user_columns

_MOST_BOXES_IN_A_SUBSET = 4_000_000  # A larger subset of a run by parts is written in parts of its own.
_ROLES: tuple[Role, Role] = ("references", "detections")


def subset(run: Run, images: Any, labels: Any) -> Run:
    lists = run.as_read
    kept_images = _chosen(lists.images, images, "images")
    kept_classes = None if labels is None else _chosen(lists.classes, labels, "classes")
    if reading := lists.reading:
        reading = dataclasses.replace(reading, is_subset=reading.is_subset or not kept_images.all())
        if kept_classes is not None:
            left = set(lists.classes["label"].filter(kept_classes))
            originals = tuple(
                (id_, label, now if now in left else None) for id_, label, now in _original_classes(lists)
            )
            reading = dataclasses.replace(reading, original_classes=originals)
    change = partial(_subset_of, images=kept_images, classes=kept_classes, protocol=run.protocol, reading=reading)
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
    if hasattr(type(wanted), "columns"):
        table = as_frame(wanted, f"the {what} to keep")
        wanted = table[named_column(table, "label" if what == "classes" else "image", (), f"The table of {what}")]
    names = pl.Series(one_or_many(wanted), strict=False)
    if names.dtype.is_nested() or names.dtype == pl.Object:
        raise InputError(f"The {what} to keep must be ids or labels, not {wanted!r:.60}.")
    places = positions(names, listed["image"]) if what == "images" else rows_named(listed, spelled(names).to_list())
    if (unknown := places == UNKNOWN).any():
        raise InputError(f"The evaluation has no {what} {listing(names.filter(unknown), 5)}.")
    return pl.Series(flagged(places, len(listed)))


def _subset_of(
    dataset: Dataset, images: pl.Series, classes: pl.Series | None, protocol: Protocol, reading: Reading | None
) -> Dataset:
    dataset = dataset.of_images(images).replace(reading=reading)
    if classes is None:
        return dataset
    if protocol.hierarchy and len(dataset.hierarchy) and not protocol.class_agnostic:
        # A class keeps the boxes of its descendants, though those go.
        dataset = with_ancestors(dataset).replace(hierarchy=dataset.hierarchy.clear())
    return dataset.of_classes(classes)


def with_side(run: Run, role: Role, boxes: Any, keywords: dict[str, Any]) -> Run:
    """Evaluate again, as `evaluate` would with this run's lists.

    The new side may name its classes as the first input did. So the side that stays is put back into those terms, and
    both pass through the class map.
    """
    keywords, prefix = dict(keywords), role[:-1]
    given = Given(boxes, keywords.pop(f"{prefix}_format", None), keywords.pop(f"{prefix}_columns", None))
    with other_encoding(keywords.pop("encoding", None)):
        new, schema = _opened(given, role, stays_on_disk=isinstance(run, Parts))
        images = None if (listed := keywords.pop("images", None)) is None else formats.read_images(listed)
    options = _options(run, role, schema, as_renamings(keywords.pop("class_map", None) or {})).with_keywords(**keywords)
    options = dataclasses.replace(options, images=images or options.images)
    sides = [new if each == role else tidy_boxes(run, each) for each in _ROLES]
    sides = [_in_original_terms(side, run.as_read) if side is not new or is_tidy(schema) else side for side in sides]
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


def _opened(given: Given, role: Role, stays_on_disk: bool) -> tuple[Any, pl.Schema]:
    """The new side and its columns. One that is tidy comes as a `LazyFrame`."""
    if stays_on_disk and isinstance(given.boxes, pl.LazyFrame):
        return given.boxes, given.boxes.collect_schema()
    if stays_on_disk and (files := given.as_parquet()):
        paths = list(dict.fromkeys(group.path for group in files.row_groups))
        schema = read_columns(paths[0], files.origin).schema
        return pl.scan_parquet(paths, glob=False) if is_tidy(schema) else given.boxes, schema
    source = formats.read_boxes(given.boxes, role, given.format, given.columns)
    return source.boxes.lazy() if is_tidy(source.boxes.schema) else source, source.boxes.schema


def _original_classes(lists: Dataset) -> Sequence[tuple[Any, Any, Any]]:
    """Each class that was read: its id, its label, and the label that it has now or None."""
    recorded = lists.reading.original_classes if lists.reading else ()
    return recorded or list(zip(lists.classes["id"], lists.classes["label"], lists.classes["label"], strict=True))


def _in_original_terms(table: pl.LazyFrame, lists: Dataset, *columns: str) -> pl.LazyFrame:
    """Give each class the label of one of those that were mapped to it."""
    originals = _original_classes(lists)
    if all(label == now for _, label, now in originals):
        return table
    back = {str(now): str(label) for _, label, now in reversed(originals) if now is not None}
    labels = pl.col(columns or ["label"]).cast(pl.String).replace(back)
    if all(isinstance(label, int) for _, label, _ in originals):
        as_numbers = labels.cast(pl.Int64, strict=False)
        if not table.select(pl.any_horizontal(as_numbers.is_null()).any()).collect().item():
            labels = as_numbers
    return table.with_columns(labels)


def _options(run: Run, role: Role, schema: pl.Schema, new_entries: Renamings) -> Options:
    """`schema` is that of the new side."""
    lists, reading, is_ours = run.as_read, run.as_read.reading, is_tidy(schema)
    settled = Side("xyxy", "pixels" if lists.in_pixels else "normalised")
    own = Side(units=settled.units) if is_ours else Side()
    labels, originals = lists.classes["label"], _original_classes(lists)

    ids, names, now = (pl.Series([each[place] for each in originals], strict=False) for place in range(3))
    ids, names = (ids, names) if originals else (lists.classes["id"], labels)
    rows = positions(now.cast(pl.String), labels)
    classes = table_of([names.alias("label"), *(pick(each, rows) for each in lists.classes.drop("label", "id"))])
    classes = classes if names.equals(ids) else classes.with_columns(id=ids).drop_nulls("id")
    further, shown = dict(new_entries), set(spelled(labels))
    class_map = {str(label): None if to is None else further.get(str(to), str(to)) for _, label, to in originals}
    class_map |= {old: new for old, new in new_entries if old not in shown}

    image = pl.lit(lists.images["image"]).gather(pl.col("image_index"))
    verified = lists.image_labels.lazy().select(image, pl.lit(labels).gather(pl.col("class_index")), "status")
    family = pl.LazyFrame(
        {
            "label": labels.gather(lists.hierarchy["class_index"]),
            "parent": labels.gather(lists.hierarchy["parent_index"]),
        }
    )
    naming = reading.image_columns if reading and all(name in schema for name in reading.image_columns) else ()
    are_named = names.dtype == pl.String and (role == "references" or is_ours)
    return Options(
        images=Source(lists.images, "the evaluation's images"),
        classes=classes,
        hierarchy=_in_original_terms(family, lists, "label", "parent").collect() if len(lists.hierarchy) else None,
        references=own if role == "references" else settled,
        detections=own if role == "detections" else settled,
        image_columns=("image",) if is_ours else naming or None,
        classes_by="name" if are_named else None,
        class_map=tuple((old, new) for old, new in class_map.items() if old != new),
        cap_grows=run.protocol.has_growing_cap,
        continues=Continuation(
            reading=reading,
            new_entries=new_entries,
            image_labels=_in_original_terms(verified, lists).collect(),
            added_columns={
                each: [name for name in OWN_FIELDS[each] if name not in user_columns(lists, each).columns]
                for each in _ROLES
                if each != role or is_ours
            },
        ),
    )

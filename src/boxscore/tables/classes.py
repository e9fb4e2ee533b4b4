"""Build the one list of classes, and find each box's class in it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.arrays import Flags, Integers
from boxscore.errors import InputError, listing
from boxscore.formats.source import FILE, LINE
from boxscore.formats.text import as_integers
from boxscore.tables.blank_lines import settle_blank_lines
from boxscore.tables.boxes import Boxes
from boxscore.tables.class_lists import by_name, class_lists, from_ultralytics, look_up, one_spelling_each
from boxscore.tables.ids import UNKNOWN, pick, positions, spelled, union
from boxscore.tables.options import Options

# The ids of COCO's 80 classes, which Ultralytics writes in place of its own for that data set.
_COCO_IDS = pl.Series([id for id in range(1, 91) if id not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)])


class Numbering(NamedTuple):
    """How the detections' classes were found."""

    offset: int | None  # What was added to their ids. None if they went by name.
    listed: Integers  # The classes that the references have or declare.
    strays: bool  # The detections have classes that a declared list lacks.


def link_classes(
    references: Boxes, detections: Boxes, options: Options, mentioned: Sequence[pl.Series]
) -> tuple[pl.DataFrame, list[Integers], Numbering]:
    """Return the classes (`label`, `id`, metadata), each side's `class_index`, and the numbering.

    A class that only the detections have joins the list.
    """
    lists = class_lists(references, detections, options.classes)
    declared, theirs = settle_blank_lines(*lists, references, detections, options)
    if declared is None:
        ids = references.labels.distinct
        for more in mentioned:
            ids = union(ids, more)
        ids = one_spelling_each(union(ids, ids.clear()), detections.labels.distinct)
        classes = pl.DataFrame({"label": ids, "id": ids})
    else:
        classes = declared
    own = look_up(references.labels.distinct, classes, references.source.format)
    if UNKNOWN in own:
        row = int(np.argmax(references.labels.spread(own) == UNKNOWN))
        raise InputError(
            f"{references.source.place(row)}: class {references.labels.at(row)!r} is not in the list of classes "
            f"({listing(zip(classes['id'], classes['label'], strict=True), 4)})."
        )

    wanted, found, offset = _detected(references, detections, classes, theirs, options)
    moved: Integers = np.arange(len(classes))
    if (is_new := found == UNKNOWN).any():
        _refuse_unrelated(wanted, is_new, classes, detections)
        classes, moved, found[is_new] = _extended(classes, wanted.filter(is_new), keep_order=declared is not None)
        own, found[~is_new] = moved.take(own), moved.take(found[~is_new])
    indices = [references.labels.spread(own), detections.labels.spread(found)]
    return (
        _with_metadata(_told_apart(classes), options.classes),
        indices,
        Numbering(offset, moved, declared is not None and bool(is_new.any())),
    )


def _detected(
    references: Boxes, detections: Boxes, classes: pl.DataFrame, own: pl.DataFrame | None, options: Options
) -> tuple[pl.Series, Integers, int | None]:
    """Return the detections' distinct classes, where each stands in the list, and the offset applied."""
    ids, source = detections.labels.distinct, detections.source
    named = classes["label"].dtype == pl.String
    if own is not None and own["label"].dtype == pl.String and named and not options.class_positions:
        shifted = _shifted(ids, options.class_offset or 0, source.origin)
        names = spelled(pick(own["label"], look_up(shifted, own, source.format))).fill_null(spelled(shifted))
        found = by_name(names, classes)
        by_id = positions(shifted, classes["id"])
        same_name = (spelled(pick(classes["label"], by_id)) == names).fill_null(False).to_numpy()
        if (found != UNKNOWN).any() or same_name.any() or not classes["id"].dtype.is_integer():
            return names, np.where(same_name, by_id, found), None  # Two classes with one name go by id.
    if own is not None and ids.dtype == pl.String and not named:  # Names here, and only ids to join them to.
        ids = spelled(pick(own["id"], look_up(ids, own, source.format))).fill_null(ids)

    offset = options.class_offset
    if offset is None and from_ultralytics(references, detections) and own is None:
        ids, offset = _from_ultralytics(ids, len(classes))
    ids = _shifted(ids, offset or 0, source.origin)
    if options.class_positions:
        found = positions(ids, pl.Series(np.arange(len(classes))))
        return pl.select(pl.format("position {}", pl.lit(ids))).to_series(), found, offset or 0
    found = look_up(ids, classes, source.format)
    numbered = classes["id"].dtype.is_integer() and _are_numbers(ids)
    return ids, found, (offset or 0) if numbered else None


def _from_ultralytics(ids: pl.Series, class_count: int) -> tuple[pl.Series, int]:
    """Its predictions.json counts classes from 1, or from 0 in earlier releases, or by COCO's ids."""
    ids = as_integers(spelled(ids))
    if not ids.dtype.is_integer() or 0 in ids:
        return ids, 0
    if (
        class_count == len(_COCO_IDS)
        and (ids > class_count).any()
        and UNKNOWN not in (found := positions(ids, _COCO_IDS))
    ):
        return pl.Series(found), 0
    return ids, -1


def _shifted(ids: pl.Series, offset: int, origin: str) -> pl.Series:
    if not offset or ids.is_empty():
        return ids
    if not (numbers := as_integers(spelled(ids))).dtype.is_integer():
        raise InputError(f"class_offset needs integer class ids, and {origin} has {listing(ids, 4)}.")
    return numbers + offset


def _are_numbers(ids: pl.Series) -> bool:
    return ids.dtype.is_integer() or as_integers(spelled(ids)).dtype.is_integer()


def _refuse_unrelated(wanted: pl.Series, is_new: Flags, classes: pl.DataFrame, detections: Boxes) -> None:
    origin = detections.source.origin
    if (names := classes["label"]).n_unique() < len(names):
        new, repeated = spelled(wanted).filter(is_new), spelled(names).filter(names.is_duplicated())
        if len(twice := new.filter(new.is_in(repeated.implode()))):
            raise InputError(f"{origin}: two classes are named {twice[0]!r}. Give the detections' classes by id.")
    if is_new.all() and len(classes) and _are_numbers(wanted) not in map(_are_numbers, (classes["id"], names)):
        raise InputError(
            f"{origin} has the classes {listing(wanted, 4)} and the references have {listing(classes['label'], 4)}. "
            "Give classes= (--classes) to say which name each id has."
        )


def _extended(classes: pl.DataFrame, new: pl.Series, keep_order: bool) -> tuple[pl.DataFrame, Integers, Integers]:
    """Return the list with new classes, where the old ones now stand, and where the new ones do."""
    if not keep_order:
        ids = union(classes["id"], new)
        return pl.DataFrame({"label": ids, "id": ids}), positions(classes["id"], ids), positions(new, ids)
    names = union(new, new.clear())
    added = pl.DataFrame({"label": spelled(names), "id": names if names.dtype.is_integer() else None})
    extended = pl.concat([classes.with_columns(spelled(classes["label"])), added], how="diagonal_relaxed")
    return extended, np.arange(len(classes)), positions(new, names) + len(classes)


def _told_apart(classes: pl.DataFrame) -> pl.DataFrame:
    """Two classes with one name show as "name (id)"."""
    if classes["label"].n_unique() == len(classes):
        return classes
    with_id = pl.format("{} ({})", "label", pl.col("id").cast(pl.String).fill_null("detected"))
    return classes.with_columns(label=pl.when(pl.col("label").is_duplicated()).then(with_id).otherwise("label"))


def _with_metadata(classes: pl.DataFrame, given: pl.DataFrame | None) -> pl.DataFrame:
    if given is None:
        return classes
    found = positions(classes["label"], given["label"])
    return classes.with_columns(
        pick(column, found) for column in given if column.name not in (*classes.columns, FILE, LINE)
    )

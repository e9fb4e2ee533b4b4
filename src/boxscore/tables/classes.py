"""Join the classes of the two sides into one list."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from boxscore.basics.arrays import Flags, Integers
from boxscore.errors import InputError, listing
from boxscore.formats.columns import CLASS_IDS, holds_names
from boxscore.formats.source import FILE, LINE
from boxscore.formats.text import as_integers
from boxscore.tables.blank_lines import settle_blank_lines
from boxscore.tables.boxes import Boxes
from boxscore.tables.class_lists import (
    Labels,
    are_numbers,
    class_lists,
    find,
    folded,
    from_ultralytics,
    has_names,
    has_one_name_each,
    labels_of,
    look_up,
    one_spelling_each,
)
from boxscore.tables.class_map import Mapped, mapped
from boxscore.tables.ids import UNKNOWN, listed_once, most_found, pick, positions, spelled, union
from boxscore.tables.keys import is_among
from boxscore.tables.options import Options

# The ids that COCO gives its 80 classes. Ultralytics writes them in place of its own for that data set.
COCO_IDS = pl.Series([id for id in range(1, 91) if id not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)])


class Dialect(NamedTuple):
    """Another ordinary way to read the detections' classes."""

    changes: dict[str, Any]  # To the options.
    is_as_likely: bool  # Nothing but the boxes speaks against it.


class ClassJoin(NamedTuple):
    classes: pl.DataFrame  # `label`, `id` and any metadata. A class that only the detections have is among them.
    places: tuple[Integers, Integers]  # For each side's distinct keys.
    by: str
    strays: int  # How many of the detections' classes the references neither have nor list.
    is_declared: bool  # The references list their classes, so a stray one is odd.
    dialects: list[Dialect]
    unmapped: pl.DataFrame  # The list before the class map, by which other tables name their classes.
    mapping: Mapped


class _Found(NamedTuple):
    """One reading of the detections' distinct classes."""

    by: str
    shown: pl.Series  # What to call each if it is new.
    places: Integers

    @property
    def strays(self) -> int:
        return int(np.count_nonzero(self.places == UNKNOWN))

    def where(self, chosen: Flags) -> "_Found":
        return self if chosen.all() else self._replace(shown=self.shown.filter(chosen), places=self.places[chosen])


class _Known(NamedTuple):
    """The references' classes."""

    classes: pl.DataFrame
    is_declared: bool
    places: Integers


def join_classes(references: Boxes, detections: Boxes, options: Options, mentioned: Sequence[pl.Series]) -> ClassJoin:
    """`mentioned` are classes that belong in the list even if no box has them."""
    lists = class_lists(references, detections, options.classes)
    declared, theirs = settle_blank_lines(*lists, references, detections, options)
    known = _known(references, declared, detections, mentioned, may_grow=options.continues is not None)
    labels = labels_of(detections, known.classes)
    numberings = _ordinary_numberings(references, detections, labels, options)
    readings = [
        (changes, found)
        for changes in numberings
        for found in _readings(detections, labels, theirs, known, dataclasses.replace(options, **changes))
    ]
    # Without a list, a class that the references lack is no sign of a wrong numbering.
    strays_tell = known.is_declared or len(numberings) == 1
    (_, best), *others = sorted(readings, key=lambda each: each[1].strays * strays_tell)
    is_id = detections.source.format in ("coco", "yolo") or is_among(
        detections.labels.columns.get("label", ""), CLASS_IDS
    )
    dialects = [
        Dialect(
            changes or {"classes_by": other.by},
            (other.strays == best.strays or not strays_tell) and bool(changes or not is_id),
        )
        for changes, other in others
        if ((other.places != best.places) & (other.places != UNKNOWN)).any() and are_numbers(labels.ids)
    ]

    classes, own, places = known.classes, known.places, best.places.copy()
    moved: Integers = np.arange(len(classes))
    # The user's map settles the classes that it names, whatever they look like.
    unsettled = best.where(~_is_mapped(best.shown, options) | (places != UNKNOWN))
    if not (known.is_declared or options.class_agnostic or options.class_map):
        _refuse_ids_among_names(classes["label"], best.shown, references.source.origin)
        _refuse_ids_among_names(best.shown, classes["label"], detections.source.origin)
    if (is_new := places == UNKNOWN).any():
        if unsettled.strays and not options.class_agnostic and not _is_mapped(classes["label"], options).any():
            _refuse_unrelated(unsettled, classes, detections.source.origin)
        classes, moved, places[is_new] = _extended(classes, best.shown.filter(is_new), keep_order=known.is_declared)
        own, places[~is_new] = moved.take(own), moved.take(places[~is_new])
    unmapped = _with_metadata(_told_apart(classes), options.classes)
    mapping = mapped(unmapped, options.class_map)
    own, places = mapping.moves.take(own), mapping.moves.take(places)
    is_stray = is_new & (places != UNKNOWN) & ~np.isin(places, mapping.moves.take(moved))
    return ClassJoin(
        mapping.classes, (own, places), best.by, int(is_stray.sum()), known.is_declared, dialects, unmapped, mapping
    )


def _is_mapped(names: pl.Series, options: Options) -> Flags:
    keys = pl.Series([old for old, _ in options.class_map], dtype=pl.String)
    return find(names, keys) != UNKNOWN if len(keys) else np.zeros(len(names), dtype=bool)


def _known(
    references: Boxes, declared: pl.DataFrame | None, detections: Boxes, mentioned: Sequence[pl.Series], may_grow: bool
) -> _Known:
    ids, names = labels_of(references, None)
    if declared is None and names is not None and has_one_name_each(ids, names):
        beside = pl.DataFrame({"label": names, "id": ids}).unique("id", keep="first", maintain_order=True)
        declared = listed_once(beside, "id", "class", references.source.origin)
    if (classes := declared) is None:
        values = ids if names is None else names
        for more in (values.clear(), *mentioned):
            values = union(values, more)
        values = one_spelling_each(values, detections.labels.distinct["label"])
        classes = pl.DataFrame({"label": values, "id": values})

    readings = [look_up(ids, classes, references.source.format)] if declared is not None or names is None else []
    if names is not None:
        readings.insert(0, find(names, classes["label"]))
    places = most_found(readings)
    if may_grow and (is_new := places == UNKNOWN).any():
        classes, _, places[is_new] = _extended(
            classes, (ids if names is None else names).filter(is_new), keep_order=True
        )
    if UNKNOWN in places:
        row = int(np.argmax(references.labels.spread(places) == UNKNOWN))
        raise InputError(
            f"{references.source.place(row)}: class {ids[int(references.labels.rows()[row])]!r} is not in the list "
            f"of classes ({listing(zip(classes['id'], classes['label'], strict=True), 4)})."
        )
    return _Known(classes, declared is not None, places)


def _ordinary_numberings(
    references: Boxes, detections: Boxes, labels: Labels, options: Options
) -> list[dict[str, Any]]:
    """Ultralytics' predictions.json counts classes from 1, or by COCO's ids, or from 0 in earlier releases."""
    if options.numbering_is_set or labels.names is not None or not from_ultralytics(references, detections):
        return [{}]
    if not are_numbers(labels.ids) or 0 in (ids := as_integers(spelled(labels.ids))):
        return [{}]
    by_coco = [{"coco_ids": True}] if ids.is_in(COCO_IDS.implode()).all() else []
    return [{"class_offset": -1}, *by_coco, {"class_offset": 0}]


def _readings(
    detections: Boxes, labels: Labels, own_list: pl.DataFrame | None, known: _Known, options: Options
) -> list[_Found]:
    """The ways in which the detections' classes may be the references', the likeliest first."""
    classes, source = known.classes, detections.source
    (ids, how), names = _renumbered(labels.ids, options, source.origin), labels.names
    if options.class_positions:
        shown = pl.select(pl.format("position {}", pl.lit(ids))).to_series()
        return [_Found(how.replace("id", "position", 1), shown, positions(ids, pl.Series(np.arange(len(classes)))))]
    if names is None and own_list is not None and has_names(own_list):
        rows = look_up(ids, own_list, source.format)
        names, ids = (spelled(pick(own_list[name], rows)).fill_null(spelled(ids)) for name in ("label", "id"))
        ids = as_integers(ids)
    by_id = _Found(how, ids, find(ids, classes["id"]))

    if names is None:  # One column, which may hold either.
        if ids.dtype.is_integer() and not _has_digits_as_names(classes):
            return [by_id]
        by_name = _Found("name", ids, _by_name(ids, None, own_list, known, source.origin, options))
        if holds_names(detections.labels.columns.get("label", "")) and by_name.strays < len(ids):
            return [by_name]
        is_text = ids.dtype == pl.String and source.format != "coco"
    else:
        by_name = _Found("name", names, _by_name(names, by_id.places, own_list, known, source.origin, options))
        if has_names(classes):
            return [_names_on_both_sides(by_name, by_id, own_list, classes, options, source.origin)]
        is_text = classes["label"].dtype == pl.String
    if options.classes_by == "name":
        return [by_name]
    if options.classes_by or (options.numbering_is_set and are_numbers(ids)):
        return [by_id]
    return [by_name, by_id] if is_text else [by_id, by_name]


def _names_on_both_sides(
    by_name: _Found, by_id: _Found, own_list: pl.DataFrame | None, classes: pl.DataFrame, options: Options, origin: str
) -> _Found:
    """Names win. With `class_offset`, ids that agree wherever the names do also join the rest, as sofa to couch."""
    is_named = by_name.places != UNKNOWN
    if by_id.strays == len(is_named) or (by_name.places != by_id.places)[is_named].any():
        return by_name
    if options.class_offset is not None or options.coco_ids or options.class_agnostic:
        return by_name if is_named.all() else by_id._replace(shown=by_name.shown)
    if _is_mapped(by_name.shown, options).any() or _is_mapped(classes["label"], options).any():
        return by_name
    if is_named.any() or (own_list is not None and (find(own_list["label"], classes["label"]) != UNKNOWN).any()):
        return by_name
    raise InputError(
        f"No class name of {origin} ({listing(by_name.shown, 4)}) is one of the references' "
        f"({listing(classes['label'], 4)}). If the same ids mean the same classes, set class_offset=0 "
        "(--class-offset 0) to join by id."
    )


def _has_digits_as_names(classes: pl.DataFrame) -> bool:
    return not classes["label"].equals(classes["id"]) and any(
        str(name).isdigit() for name in classes["label"].to_list()
    )


def _renumbered(ids: pl.Series, options: Options, origin: str) -> tuple[pl.Series, str]:
    """Return the ids as the options count them, and words for that."""
    if not (options.class_offset or options.coco_ids) or ids.is_empty():
        return ids, "id"
    if not are_numbers(ids):
        raise InputError(f"class_offset and coco_ids need integer class ids, and {origin} has {listing(ids, 4)}.")
    ids, how = spelled(ids).cast(pl.Int64), "id"
    if options.coco_ids:
        if UNKNOWN in (places := positions(ids, COCO_IDS)):
            raise InputError(
                f"{origin} has class ids that are not COCO's: {listing(ids.filter(places == UNKNOWN), 4)}."
            )
        ids, how = pl.Series(places, dtype=pl.Int64), "COCO's id"
    offset = options.class_offset or 0
    return ids + offset, f"{how} {offset:+}" if offset else how


def _by_name(
    names: pl.Series,
    by_id: Integers | None,
    own_list: pl.DataFrame | None,
    known: _Known,
    origin: str,
    options: Options,
) -> Integers:
    """Where two classes have one name, the one with references is meant, or else the id must tell."""
    places = find(names, known.classes["label"])
    if UNKNOWN not in places or not (listed := folded(known.classes["label"])).is_duplicated().any():
        return places
    own = listed.clear() if own_list is None else folded(own_list["label"])
    for row, name in enumerate(folded(names)):
        if places[row] != UNKNOWN or not len(namesakes := (listed == name).arg_true().to_numpy()):
            continue
        boxed = np.intersect1d(namesakes, known.places)
        if by_id is not None and by_id[row] in namesakes and (len(boxed) != 1 or (own == name).sum() > 1):
            places[row] = by_id[row]
        elif len(boxed) < 2 or options.class_agnostic:
            places[row] = (*boxed, *namesakes)[0]
        else:
            raise InputError(f"{origin}: two classes are named {names[row]!r}. Give the detections' classes by id.")
    return places


def _refuse_unrelated(found: _Found, classes: pl.DataFrame, origin: str) -> None:
    """Names against ids, in all rows or in some."""
    if found.shown.dtype.is_integer() and classes["id"].dtype.is_integer():
        return
    new = found.shown.filter(found.places == UNKNOWN)
    is_number = [set(spelled(each).str.contains("^-?[0-9]+$")) for each in (new, classes["id"], classes["label"])]
    if len(new) == len(found.shown) and len(classes) and is_number[0] not in is_number[1:]:
        raise InputError(
            f"{origin} has the classes {listing(new, 4)} and the references have {listing(classes['label'], 4)}. "
            "Give classes= (--classes) to say which name each id has."
        )
    if set(spelled(found.shown).str.contains("^-?[0-9]+$")) == {True, False}:
        other = classes["id" if found.by == "name" else "label"]
        if len(mixed := new.filter(positions(new, other) != UNKNOWN)):
            raise InputError(f"{origin} gives some classes by name and some by id, such as {mixed[0]!r}. Use one way.")


def _refuse_ids_among_names(ours: pl.Series, theirs: pl.Series, origin: str) -> None:
    """Small numbers among words, where the other side has only words. Among single letters, digits are glyphs."""
    if not ours.dtype == theirs.dtype == pl.String or theirs.str.contains("^[0-9]+$").any():
        return
    ids = ours.filter(ours.cast(pl.Int64, strict=False).is_between(0, len(theirs)))
    if 0 < len(ids) < len(ours) and (theirs.str.len_chars() > 1).any():
        raise InputError(
            f"{origin} gives some classes by name and some by id, such as {ids[0]!r}. Use one way. If that is a "
            "name, give all the names as classes=."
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

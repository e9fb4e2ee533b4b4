"""Join the images of the two sides and of the user's list into one list."""

from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.basics.arrays import Flags, Integers, flagged, table_of
from boxscore.errors import InputError, listing
from boxscore.formats.text import as_integers
from boxscore.tables.boxes import Boxes
from boxscore.tables.file_names import last_parts, loosely
from boxscore.tables.ids import (
    UNKNOWN,
    codes_of,
    inverted,
    named_alike,
    pick,
    pick_places,
    positions,
    rising_order,
    spelled,
)
from boxscore.tables.image_lists import ImageList, id_with_file, image_lists
from boxscore.tables.image_pairings import Rival, about_columns, find_rivals, pair_lists, settled_places
from boxscore.tables.options import Options
from boxscore.tables.units import SIZES, refuse_other_sizes

_ADD_OR_SUBSET = "Add them to the list, or set subset=True (--subset) to evaluate only the listed images."
_OTHERWISE_NAMED = "If the images are only named otherwise, give images= (--images): a table of `image` and `file`."


class ImageJoin(NamedTuple):
    images: pl.DataFrame  # In rising order of id.
    places: tuple[Integers, Integers]  # For each side's distinct keys. `UNKNOWN` where `subset` leaves one out.
    by: str
    columns: tuple[str, ...]  # Those of the boxes that name an image together, and now belong to the images.
    are_listed: bool
    is_new: Flags  # By image: only the detections know it.
    left_out: int
    rivals: list[Rival]
    refusal: str | None  # The detections have unlisted images. It waits, because the boxes may tell why.


def join_images(references: Boxes, detections: Boxes, options: Options) -> ImageJoin:
    true, found, given = image_lists(references, detections, options.images, options.image_columns)
    is_complete = _lists_every_image(references)
    is_used = flagged(found.rows, len(found.table))
    known, is_kept = true, np.ones(len(true.table), dtype=bool)
    if given is not None:
        known, is_kept = _with_users_list(references, true, given, found, options)

    best, *others = pair_lists(found, known)
    if best.pairing.doubt and not is_kept.all():  # The images that the user has chosen may settle it.
        chosen = [
            each._replace(names=each.names.clone().scatter(np.flatnonzero(~is_kept), None)) for each in known.namings
        ]
        best, *others = pair_lists(found, known._replace(namings=chosen))
    places = settled_places(best, found, known)
    is_listed = is_complete or (given is not None and not _may_grow(options))
    if (places == UNKNOWN).all() and is_used.any() and (options.subset or not is_listed):
        _refuse_named_otherwise(found, known)
    known = _with_sizes_of(found, places, known, options)

    is_unknown, refusal = is_used & (places == UNKNOWN), None
    if given is not None and is_complete and not options.subset:
        # An export that has pictures without boxes has not left any out, unless the model was run on more.
        is_added = np.arange(len(is_kept)) >= len(true.table)
        if _has_empty_images(true) and not is_added[places[is_used & ~is_unknown]].any():
            is_kept = ~is_added
    if is_unknown.any() and not options.subset:
        is_spare = ~flagged(places[places != UNKNOWN], len(known.table))[len(true.table) :]
        may_be_listed = is_complete and best.by == "id" and bool(is_spare.any())
        refusal = _about_unlisted(detections, found, is_unknown, true, given, may_be_listed) if is_listed else None
        places[is_unknown] = len(known.table) + np.arange(np.count_nonzero(is_unknown))
        known = known._replace(table=_extended(known.table, found.take(np.flatnonzero(is_unknown))))
    is_new = np.arange(len(known.table)) >= len(is_kept)

    kept = np.flatnonzero(np.append(is_kept, is_new[len(is_kept) :]))
    rows = kept.take(rising_order(known.table["image"][kept]).to_numpy())
    index = inverted(rows, len(known.table))
    ours, theirs = index.take(true.rows), pick_places(index, places)
    left_out = {*true.rows[ours == UNKNOWN].tolist(), *places[is_used & (theirs == UNKNOWN)].tolist()} - {UNKNOWN}
    return ImageJoin(
        images=known.table[rows],
        places=(ours, theirs.take(found.rows)),
        by=best.by,
        columns=tuple(name for side in (true, found) for name in side.namings[0].columns if name in known.table),
        are_listed=is_listed,
        is_new=is_new.take(rows),
        left_out=len(left_out) + int(np.count_nonzero(is_used & (places == UNKNOWN))),
        rivals=find_rivals(best, others, theirs, index, len(rows)) if options.image_columns is None else [],
        refusal=refusal,
    )


def _may_grow(options: Options) -> bool:
    """An evaluation hands on its images, but they are complete only if they were listed for it."""
    reading = options.continues and options.continues.reading
    return bool(reading and not (reading.images_are_listed or reading.is_subset or options.subset))


def _lists_every_image(side: Boxes) -> bool:
    return side.source.images is not None and side.source.lists_every_image


def _with_users_list(
    references: Boxes, true: ImageList, given: ImageList, found: ImageList, options: Options
) -> tuple[ImageList, Flags]:
    """Return the references' images and then the list's others, with the names and columns of both.

    The flags say which are evaluated. The rest stay, so that a subset cannot change how a name is read.
    """
    are_apart = np.full(len(true.table), true.is_declared)
    if options.subset:  # A name that both sides spell alike is no slip, though the list leaves it out.
        are_apart |= np.isin(*codes_of(true.namings[0].names, found.namings[0].names))
    attempt = pair_lists(given, true, are_apart)[0]
    places = settled_places(attempt, given, true)
    if len(added := np.flatnonzero(places == UNKNOWN)) == len(places) and options.subset:
        _refuse_named_otherwise(given, true)
    places[added] = len(true.table) + np.arange(len(added))
    # For each image, its row among the references' and its row in the list.
    own, listed = (inverted(rows, len(true.table) + len(added)) for rows in (np.arange(len(true.table)), places))

    is_complete, is_kept = _lists_every_image(references), listed != UNKNOWN
    if _may_grow(options):
        is_kept[:] = True
    is_needed = is_complete | flagged(references.of_images_with_boxes(true.rows), len(true.table))
    if len(missing := np.flatnonzero(is_needed & ~is_kept[: len(true.table)])) and not options.subset:
        is_selection = len(added) < min(len(missing), len(places))
        raise InputError(
            f"{given.origin} lacks {len(missing):,} of the references' {len(true.table):,} images: "
            f"{listing(attempt.known.names.gather(missing), 3)}. "
            + (
                _ADD_OR_SUBSET
                if is_selection or not len(added)
                else f"It has others: {listing(attempt.wanted.names.gather(added), 3)}."
            )
        )
    if is_complete and options.subset and not len(missing):
        is_kept &= own != UNKNOWN  # The list leaves nothing out, so the references' own images are the subset.
    if options.references.units != "pixels":
        refuse_other_sizes(true.table, true.origin, given.table, given.origin, listed[: len(true.table)])

    namings = [naming._replace(names=pick(naming.names, own)) for naming in true.namings]
    matched = next(place for place, naming in enumerate(true.namings) if naming is attempt.known)
    namings[matched] = attempt.known._replace(names=_either(namings[matched].names, pick(attempt.wanted.names, listed)))
    namings += [naming._replace(names=pick(naming.names, listed)) for naming in given.namings]
    table = _extended(true.table, given.take(added)).to_dict()
    for column in given.table:
        if column.name in SIZES and column.name in table:
            table[column.name] = _either(pick(column, listed), table[column.name])
        elif column.name != "image" or not is_complete:  # A file's own ids stay: they order equal scores.
            table[column.name] = pick(column, listed)
    return ImageList(given.origin, pl.DataFrame(table), namings, True, true.rows), is_kept


def _either(first: pl.Series, second: pl.Series) -> pl.Series:
    """Fill the first's nulls from the second."""
    if not first.has_nulls():
        return first
    if first.dtype != second.dtype and not (first.dtype.is_numeric() and second.dtype.is_numeric()):
        first, second = spelled(first), spelled(second)
    return first.fill_null(second)


def _extended(images: pl.DataFrame, new: ImageList) -> pl.DataFrame:
    """Add images under their own ids. Where those are taken, they get the next numbers, or their file names."""
    if not len(new.table):
        return images
    ids, names = images["image"], next((each.names for each in new.namings if each.kind == "file name"), None)
    more, rows = new.table["image"], table_of([column for column in new.table if column.name in images])
    is_taken = bool((positions(more, ids) != UNKNOWN).any())
    if ids.dtype.is_integer() and (is_taken or ("file" in images and not as_integers(more).dtype.is_integer())):
        rows = rows.with_columns(file=spelled(more if names is None else names))
        more = pl.Series(range(first := max(ids.drop_nulls(), default=0) + 1, first + len(more)))
    elif names is not None and (is_taken or (new.is_declared and ids.dtype == pl.String)):
        are_free = not (names.has_nulls() or names.is_duplicated().any() or (positions(names, ids) != UNKNOWN).any())
        if are_free:
            more = names
        elif is_taken:
            more = id_with_file(more, names)
    if images.is_empty():
        images = images.with_columns(image=more.clear())
    elif ids.dtype != more.dtype:
        both = pl.concat([spelled(ids), spelled(more).alias("image")])
        both = as_integers(both) if ids.dtype.is_integer() else both
        images, more = images.with_columns(image=both[: len(ids)]), both[len(ids) :]
    rows = pl.DataFrame(rows.to_dict() | {"image": more})
    return images.vstack(rows) if rows.schema == images.schema else pl.concat([images, rows], how="diagonal_relaxed")


def _with_sizes_of(found: ImageList, places: Integers, known: ImageList, options: Options) -> ImageList:
    """The sizes that the detections' file states must be the references', and serve where those have none."""
    if not set(SIZES) <= set(found.table.columns):
        return known
    theirs = inverted(places, len(known.table))
    if options.detections.units != "pixels":
        refuse_other_sizes(known.table, known.origin, found.table, found.origin, theirs)
    if "width" in known.table:
        return known
    return known._replace(table=known.table.with_columns(pick(found.table[name], theirs) for name in SIZES))


def _has_empty_images(listed: ImageList) -> bool:
    return not flagged(listed.rows, len(listed.table)).all()


def _refuse_named_otherwise(wanted: ImageList, known: ImageList) -> None:
    """With no image in common, only a few that are named alike can be misses and stray detections."""
    ours, theirs = (side.namings[0].names.drop_nulls() for side in (wanted, known))
    if len(ours) and len(theirs) and not named_alike(*(last_parts(loosely(names), 1) for names in (theirs, ours))):
        advice = f"{_OTHERWISE_NAMED} If they are other images, list those of both sides in it."
        raise InputError(
            f"No image of {wanted.origin} ({listing(ours, 3)}) is an image of {known.origin} ({listing(theirs, 3)}). "
            + (about_columns(wanted.namings[0], known.namings[0]) or advice)
        )


def _about_unlisted(
    detections: Boxes,
    found: ImageList,
    is_unknown: Flags,
    true: ImageList,
    given: ImageList | None,
    may_be_listed: bool,
) -> str:
    entries = detections.images.spread(found.rows)
    name = found.namings[0].names[int(entries[row := int(is_unknown.take(entries).argmax())])]
    ids = as_integers(found.namings[0].names.gather(np.unique(found.rows)))
    lister, unknown, used = given or true, np.count_nonzero(is_unknown), len(ids)
    ids = ids.cast(pl.Int64, strict=False) if ids.dtype.is_integer() else ids
    if unknown == used:
        advice = _OTHERWISE_NAMED
    elif ids.dtype.is_integer() and any(
        UNKNOWN not in positions(ids + step, lister.table["image"]) for step in (1, -1)
    ):
        advice = "All would be listed if they were counted from another number: see that the image ids line up."
    elif may_be_listed:
        advice = (
            "The list has pictures that the references lack. Give it the id of each, as `image`, beside its `file`."
        )
    elif given is not None:
        advice = _ADD_OR_SUBSET
    elif _has_empty_images(true):
        advice = "If those were never labelled, set subset=True (--subset) to evaluate only the listed images."
    else:
        advice = (
            "Every listed image has boxes, so the export may have left out the pictures without any. Give images= "
            "(--images) with all the pictures that were labelled, empty ones too, and detect on no others."
        )
    return (
        f"{detections.source.place(row)}: image {name!r} is not among the images of {lister.origin} "
        f"({listing(lister.table['image'], 3)}). Unknown images: {unknown:,} of {used:,}. {advice}"
    )

"""Build the one list of images, and find each box's image in it."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from boxscore.arrays import Integers
from boxscore.errors import InputError, listing
from boxscore.formats.columns import FILE_NAMES, SPELLINGS, find_column, plain, require_column
from boxscore.formats.pictures import PICTURE_SUFFIXES
from boxscore.formats.poses import UNSETTLED
from boxscore.formats.source import Source
from boxscore.tables.boxes import Boxes
from boxscore.tables.ids import UNKNOWN, best_positions, listed_once, named_alike, pick, positions, spelled, union
from boxscore.tables.options import Options

_NAMED_BY_FILE = ("yolo", UNSETTLED, "text", "voc", "cvat")
_OTHERWISE_NAMED = "If the images are only named otherwise, give images= (--images): a table of `image` and `file`."


def link_images(references: Boxes, detections: Boxes, options: Options) -> tuple[pl.DataFrame, list[Integers]]:
    """Return the images in rising order of id, and each side's `image_index`.

    With `subset`, the index is `UNKNOWN` for a box on an image that is not evaluated.
    """
    own, given, lister = references.source.images, options.images, references.source.origin
    found: list[Integers | None] = [None, None]
    if own is not None and references.source.lists_every_image:
        images = listed_once(own, "image", "image", lister)
        if given is not None:
            # Names are settled against the whole list, so that a subset cannot change how they are read.
            everywhere = [positions(references.images.distinct, images["image"]), _find(detections, images)]
            whole, images = images["image"], _with_metadata(images, references.source, given, options.subset)
            place = np.append(positions(whole, images["image"]), UNKNOWN)
            found = [place.take(places, mode="clip") for places in everywhere]
        else:
            found[0] = positions(references.images.distinct, images["image"])
    elif given is not None:
        images, lister = _user_list(given), given.origin
    else:
        images, found = _from_boxes(references, detections, options.subset)

    indices = []
    for side, places in zip((references, detections), found, strict=True):
        places = _find(side, images) if places is None else places
        indices.append(index := side.images.spread(places))
        if (unknown := np.count_nonzero(places == UNKNOWN)) and not options.subset:
            row = int(np.argmax(index == UNKNOWN))
            raise InputError(
                f"{side.source.place(row)}: image {side.images.at(row)!r} is not among the images of {lister} "
                f"({listing(images['image'], 3)}). Unknown images: {unknown:,} of {len(places):,}. "
                + (
                    "To evaluate only the listed images, set subset=True (--subset)."
                    if unknown < len(places)
                    else _OTHERWISE_NAMED
                )
            )
    if options.subset and (indices[1] == UNKNOWN).all():
        theirs = references.images.distinct.to_frame("image") if own is None else own
        if (_find(detections, theirs) == UNKNOWN).all():
            _refuse_named_otherwise(references, theirs["image"], detections)
    return _with_sizes_from(detections.source, images), indices


def _from_boxes(references: Boxes, detections: Boxes, subset: bool) -> tuple[pl.DataFrame, list[Integers | None]]:
    """With no full list, an image that only the detections name is one without references."""
    listed = references.source.images
    known = references.images.distinct if listed is None else listed["image"]
    places = _find(detections, known.to_frame("image"))
    is_new = places == UNKNOWN
    if is_new.all():
        _refuse_named_otherwise(references, known, detections)
    new = _names(detections).filter(is_new & (not subset)) if is_new.any() else known.clear()
    ids = union(known, new)
    place_of_known = positions(known, ids)
    found = np.append(place_of_known, UNKNOWN).take(places, mode="clip")
    if len(new):
        found[is_new] = positions(new, ids)
    return ids.to_frame("image"), [
        place_of_known if listed is None else positions(references.images.distinct, ids),
        found,
    ]


def _refuse_named_otherwise(references: Boxes, known: pl.Series, detections: Boxes) -> None:
    """With no image in common, only a few that are named alike can be misses and stray detections."""
    if len(known) and len(named := detections.images.distinct) and not named_alike(_stem(known), _stem(named)):
        raise InputError(
            f"No image of {detections.source.origin} ({listing(named, 3)}) is an image of "
            f"{references.source.origin} ({listing(known, 3)}). {_OTHERWISE_NAMED} If they are other images, "
            "list those of both sides in it."
        )


def _user_list(given: Source) -> pl.DataFrame:
    table, origin = given.boxes, given.origin
    key = find_column(table, ("image", "image_id", "img_id", "id", *SPELLINGS["image"], "name"), origin)
    names = {key or require_column(table, "image", origin): "image"}
    sizes = {side: (side, f"image_{side}", f"img_{side}", side[0]) for side in ("width", "height")}
    for ours, spellings in {"file": FILE_NAMES, **sizes}.items():
        if (name := find_column(table, spellings, origin)) and name not in names:
            names[name] = ours
    return listed_once(table.rename(names), "image", "image", origin)


def _with_metadata(images: pl.DataFrame, source: Source, given: Source, subset: bool) -> pl.DataFrame:
    """Add the user's columns to the references' own list of images."""
    metadata = _user_list(given)
    found = _match(images, metadata, by_file=source.format in _NAMED_BY_FILE)
    if (missing := found == UNKNOWN).any() and not subset:
        raise InputError(
            f"{given.origin} lacks {missing.sum():,} of the references' {len(images):,} images: "
            f"{listing(images['image'].filter(missing), 3)}. Add them, or set subset=True (--subset) to "
            "evaluate only the listed images."
        )
    return images.with_columns(pick(column, found) for column in metadata.drop("image")).filter(~missing)


def _with_sizes_from(source: Source, images: pl.DataFrame) -> pl.DataFrame:
    if "width" in images.columns or source.images is None or not {"width", "height"} <= set(source.images.columns):
        return images
    own = listed_once(source.images, "image", "image", source.origin)
    found = _match(images, own, by_file=True)
    return images.with_columns(pick(own[name], found) for name in ("width", "height"))


def _own_entries(side: Boxes) -> pl.DataFrame:
    """The side's distinct images, with their `file` if it lists them or has a column of them."""
    entries, listed = side.images.distinct.to_frame("image"), side.source.images
    if listed is None and (name := find_column(side.user_columns, FILE_NAMES, side.source.origin)):
        files = side.images.partners(side.user_columns[name]) if side.user_columns[name].dtype == pl.String else None
        return entries if files is None else entries.with_columns(file=files)
    if listed is None or "file" not in listed.columns:
        return entries
    listed = listed_once(listed, "image", "image", side.source.origin)
    return entries.with_columns(pick(listed["file"], positions(entries["image"], listed["image"])))


def _names(side: Boxes) -> pl.Series:
    entries = _own_entries(side)
    return _stem(entries["file"]) if _has_files(entries) and side.source.images is not None else entries["image"]


def _find(side: Boxes, images: pl.DataFrame) -> Integers:
    kind, entries = side.source.format, _own_entries(side)
    by_file = kind in _NAMED_BY_FILE or plain(side.image_column) in map(plain, FILE_NAMES)
    tries = [entries, *[entries.select("image")] * (side.source.images is None and entries.width > 1)]
    found = (_match(each, images, by_file=by_file, zeros_lost=kind == "coco") for each in tries)
    return min(found, key=lambda places: np.count_nonzero(places == UNKNOWN))


def _match(wanted: pl.DataFrame, known: pl.DataFrame, *, by_file: bool, zeros_lost: bool = False) -> Integers:
    """Return where each wanted image stands among the known ones. Both have `image`, and perhaps `file`."""
    found = best_positions(_readings(wanted, known, by_file, zeros_lost))
    if len(found) and (found == UNKNOWN).all():  # Only now ignore folders, which may tell images apart.
        ours = _stem(wanted["file" if _has_files(wanted) else "image"]).str.to_lowercase()
        theirs = [_stem(names).str.to_lowercase() for names in _namings(known) or [known["image"]]]
        return best_positions((ours, names) for names in theirs) if ours.is_unique().all() else found
    return found


def _readings(
    wanted: pl.DataFrame, known: pl.DataFrame, by_file: bool, zeros_lost: bool
) -> Iterator[tuple[pl.Series, pl.Series]]:
    """The ways in which one list's images may be another's, the surest first."""
    theirs = _namings(known)
    if _has_files(wanted) and theirs:  # Two lists of files join on the names, whatever their numbering.
        ours = wanted["file"]
        yield ours, theirs[-1]
        if known["image"].dtype == pl.String:
            yield _stem(ours), known["image"]
            if wanted["image"].dtype == pl.String:
                yield wanted["image"], known["image"]
    else:
        ours = wanted["image"]
        if by_file and known["image"].dtype != pl.String and theirs:
            yield ours, _stem(known["file"])
        yield ours, known["image"]
        if _has_files(wanted):
            yield _stem(wanted["file"]), known["image"]
        if _has_files(known):
            if len(theirs) > 1:  # A VOC file's own name is surer than the file name inside it.
                yield _bare(ours), known["image"]
            yield ours, known["file"]
            yield ours, _stem(known["file"])
        if zeros_lost and theirs:  # Ultralytics writes a numeric file name as a number, and loses its zeros.
            yield ours, _stem(theirs[-1]).str.replace(r"^0+(\d+)$", "$1")
    if theirs and (loose := _bare(ours).str.to_lowercase()).is_unique().all():
        yield from ((loose, _bare(names).str.to_lowercase()) for names in theirs)


def _namings(images: pl.DataFrame) -> list[pl.Series]:
    """The columns that may be file names: ids that are text, and then `file`."""
    return [images["image"]] * (images["image"].dtype == pl.String) + ([images["file"]] if _has_files(images) else [])


def _has_files(images: pl.DataFrame) -> bool:
    """Whether file names tell all the images apart."""
    return "file" in images.columns and not images["file"].has_nulls() and images["file"].n_unique() == len(images)


def _bare(names: pl.Series) -> pl.Series:
    endings = "|".join(suffix[1:] for suffix in PICTURE_SUFFIXES)
    return spelled(names).str.replace_all("\\", "/", literal=True).str.replace(rf"(?i)\.(?:{endings})$", "")


def _stem(names: pl.Series) -> pl.Series:
    return _bare(names).str.replace(r"^.*/", "")

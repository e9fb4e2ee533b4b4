"""Make a list of the images that each input names, with every way in which it names them."""

import dataclasses
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from boxscore.basics.arrays import Integers, table_of
from boxscore.errors import InputError, as_options, listing
from boxscore.formats.columns import FILE_NAMES, FRAMES, SPELLINGS, column_names, find_column, require_column
from boxscore.formats.source import FILE, OURS, Source
from boxscore.formats.text import as_integers
from boxscore.tables.boxes import Boxes
from boxscore.tables.file_names import loosely, without_case
from boxscore.tables.ids import UNKNOWN, Coded, as_shown, first_rows, listed_once, positions, spelled
from boxscore.tables.keys import (
    GROUPS,
    LIKELY_GROUPS,
    SOURCE_FILE,
    Columns,
    Keys,
    chosen_columns,
    image_values,
    is_among,
    naming_columns,
)
from boxscore.tables.markers import is_total
from boxscore.tables.values import Inspection

_NAMED_BY_FILE = ("yolo", "text", "voc", "cvat")
_ROW = OURS + "key"
_ALL_GROUPS = (*LIKELY_GROUPS, *GROUPS, "frame")
_AFTER_THE_NAME = ("frame", "page", "slice")  # These are parts of a file. The other groups hold files.


class Naming(NamedTuple):
    """One way in which an input names its images. Several columns are joined as a path: north/12."""

    kind: Literal["id", "file name", "frame"]
    names: pl.Series
    columns: tuple[str, ...] = ()  # Set where there are several.
    is_fallback: bool = False  # Often out of date, so it counts only where the others find nothing.


class ImageList(NamedTuple):
    origin: str
    table: pl.DataFrame  # One row an image: `image`, which results show, and any metadata.
    namings: list[Naming]  # Row for row, the surest first.
    is_declared: bool  # Its rows are different images. In a table of boxes, two may be spellings of one.
    rows: Integers  # For each distinct key of the side's boxes, its row here.

    def take(self, rows: Integers | pl.Series) -> "ImageList":
        namings = [naming._replace(names=naming.names[rows]) for naming in self.namings]
        return self._replace(table=self.table[rows], namings=namings)


def image_lists(
    references: Boxes, detections: Boxes, given: Source | None, chosen: Sequence[str] | None
) -> tuple[ImageList, ImageList, ImageList | None]:
    """Return the lists of the references, of the detections, and of the user's `images`."""
    sides = (references, detections)
    groups = []
    if chosen is None:
        groups = _groups_that_count([side.images for side in sides])
        _refuse_file_for_each_video(references, detections, groups)
    elif not any(chosen_columns(side.source, chosen) for side in sides):
        columns = column_names(
            references.source.boxes if references.source.images is None else references.source.images
        )
        raise InputError(f"Neither side has the image_columns {listing(chosen)}. The references have {columns}.")
    true, found = (
        _from_boxes(side, groups) if side.source.images is None else _from_own_list(side, chosen) for side in sides
    )
    if (
        chosen is None
        and "frame" not in groups
        and any(is_among(side.images.columns["image"], FRAMES) for side in sides)
    ):
        true, found = _with_frames(sides, (true, found))
    users = None if given is None else _from_user(given, chosen, groups, true)
    return _in_one_case(true, [found, users]), _in_one_case(found, [true, users]), users


def _with_frames(sides: Sequence[Boxes], lists: Sequence[ImageList]) -> Sequence[ImageList]:
    """Frame numbers are no image ids. If one side has only those, and the other has them too, they are compared."""
    tables = []
    for side, listed in zip(sides, lists, strict=True):
        if side.source.images is None:
            columns, keys = side.images.columns, side.images.distinct[np.unique(listed.rows, return_index=True)[1]]
        else:
            columns = naming_columns(listed.table, listed.origin, "image")
            keys = pl.DataFrame({meaning: listed.table[name] for meaning, name in columns.items()})
        tables.append((columns, keys))
    have_only_frames = [is_among(columns["image"], FRAMES) for columns, _ in tables]
    have_frames_beside_ids = ["frame" in columns for columns, _ in tables]
    if not (any(have_only_frames) and any(have_frames_beside_ids)):
        return lists
    groups = [group for group in _ALL_GROUPS if all(group in columns for columns, _ in tables)]
    named = []
    for listed, (columns, keys) in zip(lists, tables, strict=True):
        parts = [*groups, "frame" if "frame" in columns else "image"]
        naming = Naming("frame", _path(keys, parts), tuple(columns[part] for part in parts) if groups else ())
        named.append(listed._replace(namings=[*listed.namings, naming]))
    return named


def _groups_that_count(tables: Sequence[Keys]) -> list[str]:
    """The columns, such as a camera, without which one name would stand for two images."""
    groups = []
    for group in _ALL_GROUPS:
        having = [keys for keys in tables if group in keys.columns]
        if group in LIKELY_GROUPS and not (len(having) == 2 and _share_a_value(group, having)):
            continue
        if having and _tells_apart(group, having, []):
            groups.append(group)
    return groups


def _share_a_value(group: str, tables: Sequence[Keys]) -> bool:
    ours, theirs = (loosely(keys.distinct[group].drop_nulls().unique()) for keys in tables)
    return ours.is_in(theirs.implode()).any()


def _tells_apart(group: str, tables: Sequence[Keys], known_groups: Sequence[str]) -> bool:
    """Whether one name comes with two values of a column: on one side, or on the two sides."""
    pairs = []
    for keys in (each.distinct for each in tables):
        parts = [each for each in ("file" if "file" in keys else "image", *known_groups) if each in keys]
        pairs.append(pl.DataFrame({"name": spelled(_path(keys, parts)), "value": loosely(keys[group])}))
    # The sides may have other words for the same groups, unless only the group can say whose frame it is.
    are_frames = group != SOURCE_FILE and all(is_among(keys.columns["image"], FRAMES) for keys in tables)
    if len(pairs) == 2 and (are_frames or _share_a_value(group, tables)):
        pairs = [pl.concat(pairs)]
    return any(each.drop_nulls().unique()["name"].is_duplicated().any() for each in pairs)


def _refuse_file_for_each_video(references: Boxes, detections: Boxes, groups: Sequence[str]) -> None:
    """Files may be videos, whose numbers start again, or just pieces of one table. Only the user knows."""
    sides = [side for side in (references, detections) if SOURCE_FILE in side.images.columns]
    both_have_files = bool(references.source.file_names and detections.source.file_names)
    sides = [side for side in sides if both_have_files or is_among(side.images.columns["image"], FRAMES)]
    sides = [side for side in sides if not _has_a_file_for_each_class(side)]
    if sides and _tells_apart(SOURCE_FILE, [side.images for side in sides], groups):
        column, files = sides[0].images.columns["image"], listing(sides[0].source.file_names.values(), 3)
        with_file, alone = (as_options({"image_columns": each}) for each in ([SOURCE_FILE, column], [column]))
        raise InputError(
            f"The same {column!r} comes in several files ({files}). If each file is a video or a folder with "
            f"frames of its own, set {with_file}. If the files are pieces of one table, set {alone}."
        )


def _has_a_file_for_each_class(side: Boxes) -> bool:
    pairs = pl.DataFrame({"file": side.source.boxes[FILE], "class": side.labels.rows()}).unique()
    return len(pairs) == pairs["file"].n_unique() == pairs["class"].n_unique()


def _from_boxes(side: Boxes, groups: Sequence[str]) -> ImageList:
    keys = side.images.distinct
    columns = side.images.columns
    if "file" in keys:  # A row that lacks its file name has that of its id.
        keys = keys.with_columns(pl.col("file").fill_null(pl.col("file").drop_nulls().first().over("image")))
        if not keys["file"].count() or keys["file"].n_unique() == 1 < keys["image"].n_unique():  # It names nothing.
            columns = {meaning: name for meaning, name in columns.items() if meaning != "file"}
    table, namings = _named(keys, columns, groups)
    listed = ImageList(side.source.origin, table, namings, False, np.arange(len(keys)))
    if keys.width == 1 and table["image"].equals(keys[:, 0]):  # They were distinct, and still are.
        return listed
    listed = _merged(listed, [namings[0].names, *(loosely(each.names) for each in namings[1:])])
    if not listed.table["image"].is_duplicated().any():
        return listed._replace(is_declared=len(namings) > 1)  # An id for each file name sets them apart.
    return listed._replace(
        table=listed.table.with_columns(image=id_with_file(listed.table["image"], listed.namings[1].names))
    )


def id_with_file(ids: pl.Series, files: pl.Series) -> pl.Series:
    """A name for images whose ids alone do not tell them apart."""
    return spelled(ids) + "/" + spelled(files).fill_null("")


def _in_one_case(own: ImageList, others: Sequence[ImageList | None]) -> ImageList:
    """a.jpg and a.JPG are one image, unless another input tells names apart by their letter case too."""

    def minds_case(names: pl.Series) -> bool:
        return names.dtype == pl.String and without_case(names).n_unique() < names.n_unique()

    if own.is_declared or not minds_case(own.namings[0].names):
        return own
    if any(minds_case(naming.names) for other in others if other for naming in other.namings):
        return own
    return _merged(own, [without_case(naming.names) for naming in own.namings])


def _merged(listed: ImageList, keys: Sequence[pl.Series]) -> ImageList:
    """Make one row of those that agree in these keys."""
    coded = Coded.of(pl.Series(first_rows(pl.DataFrame({str(place): key for place, key in enumerate(keys)}))))
    return listed.take(coded.distinct)._replace(rows=coded.spread(np.arange(len(coded.distinct))).take(listed.rows))


def _named(keys: pl.DataFrame, columns: Columns, groups: Sequence[str]) -> tuple[pl.DataFrame, list[Naming]]:
    """Return `image`, with the columns that it is made of if they are several, and the namings."""
    if "image" in columns:
        mains: list[str] = [meaning for meaning in ("image", "file", "number") if meaning in columns]
        used = [group for group in groups if group in columns]
        paths = [sorted([*used, main], key=lambda part: part in _AFTER_THE_NAME) for main in mains]
    else:  # The user has chosen the columns.
        mains, paths = [list(columns)[-1]], [list(columns)]
    names = {meaning: SOURCE_FILE if name == FILE else name for meaning, name in columns.items()}
    namings = []
    for main, parts in zip(mains, paths, strict=True):
        is_name_beside_id = main == "image" and "number" in columns and keys[main].dtype == pl.String
        is_file = is_name_beside_id or is_among(columns[main], FILE_NAMES)
        own = tuple(names[part] for part in parts) if len(parts) > 1 else ()
        namings.append(Naming("file name" if is_file else "id", _path(keys, parts), own))
    shown = {names[part]: keys[part] for part in paths[0] if len(paths[0]) > 1 and names[part] != "image"}
    return pl.DataFrame({"image": namings[0].names} | shown), namings


def _path(keys: pl.DataFrame, parts: Sequence[str]) -> pl.Series:
    if len(parts) == 1:
        return as_shown(keys[parts[0]])
    texts = pl.DataFrame([spelled(keys[part]) for part in parts])
    return texts.select(pl.concat_str(pl.all(), separator="/", ignore_nulls=True)).to_series()


def _from_own_list(side: Boxes, chosen: Sequence[str] | None) -> ImageList:
    source = side.source
    assert source.images is not None
    table = listed_once(source.images, "image", "image", source.origin)
    rows = positions(side.images.distinct["image"], table["image"])
    if UNKNOWN in rows:
        row = int(np.argmax(side.images.spread(rows) == UNKNOWN))
        raise InputError(
            f"{source.place(row)}: image {side.images.coded.at(row)!r} is not among the images of {source.origin} "
            f"({listing(table['image'], 3)}). Add it to them, or remove its boxes."
        )
    namings = [Naming("file name" if source.format in _NAMED_BY_FILE else "id", table["image"])]
    if "file" in table and not table["file"].dtype.is_nested() and table["file"].count():
        namings.append(Naming("file name", table["file"], is_fallback=source.format == "voc"))
    if chosen and (columns := chosen_columns(dataclasses.replace(source, images=table), chosen)):
        namings = _named(pl.DataFrame({part: table[name] for part, name in columns.items()}), columns, [])[1]
    return ImageList(source.origin, table, namings, True, rows)


def _from_user(given: Source, chosen: Sequence[str] | None, groups: Sequence[str], references: ImageList) -> ImageList:
    table, origin = given.boxes, given.origin
    if not (chosen and (columns := chosen_columns(given, chosen))):
        main = find_column(table, ("image", "image_id", "img_id", "id", *SPELLINGS["image"], "name"), origin)
        columns = naming_columns(table, origin, main or require_column(table, "image", origin))
    first = next(iter(columns.values()))
    if table[first].dtype == pl.String and not is_total(references.table["image"]).any():
        table = table.filter(~(totals := is_total(table[first])))
        table = table.with_columns(as_integers(table[first])) if totals.any() else table

    inspection = Inspection(dataclasses.replace(given, boxes=table))
    keys = Keys.of(columns, image_values(inspection, columns))
    inspection.close()
    if "image" in columns and spelled(keys.distinct["image"]).str.contains("/", literal=True).any():
        groups = []  # The names hold them already.
    groups = sorted({*groups, *_groups_that_count([keys])}, key=_ALL_GROUPS.index)
    shown, namings = _named(keys.distinct, columns, groups)

    sizes = {side: (side, f"image_{side}", f"img_{side}", side[0]) for side in ("width", "height")}
    metadata = table.drop(first) if shown.width == 1 else table.drop("image", strict=False)
    for ours, spellings in {"file": FILE_NAMES, **sizes}.items():
        if (name := find_column(metadata, spellings, origin)) and name not in shown:
            metadata = metadata.rename({name: ours})
    rows = pl.Series(_ROW, keys.rows())
    table = listed_once(table_of([shown["image"].gather(rows), rows, *metadata]), "image", "image", origin)
    listed = ImageList(origin, shown, namings, True, np.arange(0)).take(table[_ROW])
    return listed._replace(table=table.drop(_ROW))

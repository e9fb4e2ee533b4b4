"""Find what each of a user's columns holds, from its name."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import polars as pl

from boxscore.errors import InputError, listing
from boxscore.formats.json_records import BOX_COLUMNS
from boxscore.formats.source import OURS, BoxFormat

# The first spelling that a table has wins. Letter case, spaces, hyphens and underscores do not matter.
IMAGE_IDS = ("image", "image_id", "img_id", "img")
FRAMES = ("frame", "frame_id", "frame_index", "frame_idx", "frame_number", "frame_num", "frame_no")
FILE_NAMES = ("file", "file_name", "image_name", "image_file", "image_path", "file_path", "path")
CLASS_NAMES = ("label", "label_name", "class_name", "category_name", "class", "category", "cls")
CLASS_IDS = ("category_id", "class_id", "label_id")
QUERY = ("query", "query_id", "qid", "topic")
DOCUMENT = ("document", "document_id", "doc", "doc_id", "docno", "item", "item_id")
SPELLINGS = {
    "image": (*IMAGE_IDS, *FILE_NAMES, *FRAMES),
    "label": (*CLASS_NAMES, *CLASS_IDS, "name"),
    "score": ("score", "confidence", "conf", "probability", "prob"),
    "crowd": ("crowd", "is_crowd", "is_group_of"),
    "ignore": ("ignore",),
    "difficult": ("difficult",),
    "area": ("area",),
    "box": ("bbox", "box"),
}
_WIDTHS = (("w", "h"), ("width", "height"))
_CENTRES = (("cx", "cy"), ("xc", "yc"), ("x_center", "y_center"), ("center_x", "center_y"), ("x_centre", "y_centre"))
_TOP_LEFTS = (("x", "y"), ("left", "top"), ("xmin", "ymin"), ("x1", "y1"), ("x0", "y0"))
# Corners come first: beside them, `width` and `height` are usually the picture's.
_BOX_SPELLINGS: dict[BoxFormat, list[tuple[str, ...]]] = {
    "xyxy": [
        ("x1", "y1", "x2", "y2"),
        ("xmin", "ymin", "xmax", "ymax"),
        ("left", "top", "right", "bottom"),
        ("x0", "y0", "x1", "y1"),
        ("xtl", "ytl", "xbr", "ybr"),
    ],
    "xywh": [(*corner, *size) for size in _WIDTHS for corner in _TOP_LEFTS],
    "cxcywh": [(*centre, *size) for size in _WIDTHS for centre in _CENTRES],
}


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()


_IDS = {
    plain(name)
    for name in (*SPELLINGS["image"], *SPELLINGS["label"], *SPELLINGS["box"], *QUERY, *DOCUMENT, "id", "parent")
}
_KNOWN = _IDS | {
    plain(name)
    for spellings in (SPELLINGS.values(), *_BOX_SPELLINGS.values())
    for spelling in spellings
    for name in spelling
}


def is_known(name: str) -> bool:
    """Whether a word could be the name of a column that boxscore reads."""
    return plain(name) in _KNOWN


def holds_names(name: str) -> bool:
    """Whether a column holds class names, which stay text even if they are digits."""
    return plain(name) in ("labelname", "classname", "categoryname", "name")


def holds_ids(name: str) -> bool:
    return plain(name) in _IDS


def find_column(table: pl.DataFrame | Sequence[str], spellings: Iterable[str], origin: str) -> str | None:
    """Return the table's column under the first of these spellings that it has. Its names alone will do."""
    names = table.columns if isinstance(table, pl.DataFrame) else table
    plain_names = [plain(name) for name in names]
    for spelling in spellings:
        if spelling in names:
            return spelling
        if (wanted := plain(spelling)) not in plain_names:
            continue
        found = [name for name, plain_name in zip(names, plain_names, strict=True) if plain_name == wanted]
        if len(found) > 1:
            raise InputError(f"{origin}: the columns {listing(found)} could each be {spelling!r}. Keep one.")
        return found[0]
    return None


def require_column(table: pl.DataFrame, meaning: str, origin: str) -> str:
    return named_column(table, None, SPELLINGS[meaning], origin)


def named_column(table: pl.DataFrame, name: str | None, spellings: Sequence[str], origin: str) -> str:
    """Return the column that the user named, or else the one with a usual spelling."""
    if found := find_column(table, spellings if name is None else [name], origin):
        return found
    missing = f"no column {name!r}" if name else f"no {spellings[0]} column. Name it one of {listing(spellings, 5)}"
    raise InputError(f"{origin}: {missing}; the columns are {column_names(table)}.")


def column_names(table: pl.DataFrame) -> str:
    return listing(name for name in table.columns if not name.startswith(OURS))


def find_box(table: pl.DataFrame, origin: str) -> tuple[tuple[str, ...], BoxFormat | None]:
    """Return the four columns of the box and the format that they spell, or the one list column."""
    if set(BOX_COLUMNS) <= set(table.columns):
        return BOX_COLUMNS, None
    present = set(map(plain, table.columns))
    complete = [
        (spelling, box_format)
        for box_format, spellings in _BOX_SPELLINGS.items()
        for spelling in spellings
        if present.issuperset(map(plain, spelling))
    ]
    if complete:
        spelling, box_format = complete[0]
        return tuple(str(find_column(table, [part], origin)) for part in spelling), box_format
    if name := find_column(table, SPELLINGS["box"], origin):
        return (name,), None
    raise InputError(
        f"{origin}: no box. Name its columns x1,y1,x2,y2 or x,y,w,h or cx,cy,w,h, or give one list "
        f"column named bbox; the columns are {column_names(table)}."
    )

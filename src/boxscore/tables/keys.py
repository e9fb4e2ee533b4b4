"""Find the columns that say which image and which class a box has, and reduce them to their distinct rows.

The joins see only those rows. So they cost little, and a run by parts decides exactly as one in memory does.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from boxscore.basics.arrays import Integers
from boxscore.formats.columns import (
    CLASS_IDS,
    CLASS_NAMES,
    FILE_NAMES,
    FRAMES,
    IMAGE_IDS,
    SPELLINGS,
    find_column,
    plain,
    require_column,
)
from boxscore.formats.source import FILE, Role, Source
from boxscore.tables.ids import Coded, first_rows
from boxscore.tables.values import Inspection

SOURCE_FILE = "source_file"  # What `image_columns` calls the file that a row came from.
# Columns such as `camera_id` or `video_name`, within whose values an image's name or number may start again.
GROUPS = {
    "subset": "subset|split",
    "folder": "folder|directory",
    "video": "video|vid|clip|sequence",
    "camera": "camera|cam",
}
# These may as well describe one box, so they count only where both sides have them.
LIKELY_GROUPS = (
    *("dataset", "task", "site", "scene", "session", "recording", "drive", "flight", "stream", "sensor"),
    *("seq", "dir", "patient", "study", "series", "page", "slice"),
)
_GROUP = re.compile(
    "(?:image|img)?(?:{})(?:id|name|path|file|index|idx|number|num|no)?".format(
        "|".join(f"(?P<{group}>{words})" for group, words in (GROUPS | {each: each for each in LIKELY_GROUPS}).items())
    )
)
_SHARD = re.compile(r"(?i)(?:^|/)(?:part|shard|chunk|rank)[\W_]?\d|\d-of-\d|=")  # Pieces and partitions.

Columns = dict[str, str]  # The name of a table's column, by what it holds.


@dataclass(frozen=True, eq=False)
class Keys:
    """Some columns as their distinct rows, and for each box a code that stands for one of those."""

    columns: Columns
    distinct: pl.DataFrame  # Its columns are named by what they hold.
    coded: Coded

    @classmethod
    def of(cls, columns: Columns, values: Mapping[str, pl.Series]) -> Self:
        if len(values) == 1:
            ((meaning, column),) = values.items()
            return cls(columns, (coded := Coded.of(column)).distinct.to_frame(meaning), coded)
        table = pl.DataFrame(dict(values))
        coded = Coded.of(pl.Series(first_rows(table)))
        return cls(columns, table[coded.distinct].cast({~pl.selectors.numeric(): pl.String}), coded)

    def spread(self, values: Integers) -> Integers:
        """Give each box the value of its row of `distinct`."""
        return self.coded.spread(values)

    def rows(self) -> Integers:
        return self.spread(np.arange(len(self.distinct)))


def image_columns(source: Source, role: Role, chosen: Sequence[str] | None) -> Columns:
    """`image` is the main one, unless the user has chosen the columns. A file that lists its images has no more."""
    table, origin = source.boxes, source.origin
    if source.images is not None:
        return {"image": require_column(table, "image", origin)}
    if chosen and (columns := chosen_columns(source, chosen)):
        return columns
    columns = naming_columns(table, origin, require_column(table, "image", origin))
    may_be_videos = len(source.file_names) > 1 and not any(map(_SHARD.search, source.file_names.values()))
    # Detections may be spread over many files at random, so their files count only beside frame numbers.
    if may_be_videos and (role == "references" or is_among(columns["image"], FRAMES)):
        columns[SOURCE_FILE] = FILE
    return columns


def naming_columns(table: pl.DataFrame, origin: str, main: str) -> Columns:
    """The main column, and whichever others may tell two images apart."""
    others = list(_simple_columns(table, main))
    found = {"image": main}
    for meaning, spellings in (("file", FILE_NAMES), ("number", IMAGE_IDS), ("frame", FRAMES)):
        is_new = meaning == "number" or not is_among(main, spellings)
        if is_new and (name := find_column(others, spellings, origin)):
            found[meaning] = name
    for name in others:
        if group := _GROUP.fullmatch(plain(name)):
            found.setdefault(str(group.lastgroup), name)
    return found


def chosen_columns(source: Source, chosen: Sequence[str]) -> Columns:
    """The user's `image_columns`, if the input has them all. Any spelling of an id, a file or a frame will do."""
    table, found = source.boxes if source.images is None else source.images, {}
    for place, name in enumerate(chosen):
        spellings = [name, *next((each for each in (IMAGE_IDS, FILE_NAMES, FRAMES) if is_among(name, each)), ())]
        if name == SOURCE_FILE and len(source.file_names) > 1:
            spellings.append(FILE)
        if (column := find_column(table, spellings, source.origin)) is None:
            return {}
        found[f"part {place}"] = column
    return found


def image_values(inspection: Inspection, columns: Columns) -> dict[str, pl.Series]:
    """The main column and the user's chosen ones must be filled."""
    source, values = inspection.source, {}
    for meaning, name in columns.items():
        if name == FILE:
            values[meaning] = source.boxes[FILE].replace_strict(source.file_names, return_dtype=pl.String)
        elif meaning == "image" or "image" not in columns:
            values[meaning] = inspection.ids(name, "image" if meaning == "image" else name)
        else:
            values[meaning] = source.boxes[name]
    return values


def class_columns(source: Source, are_optional: bool) -> Columns:
    """`label` is the main one, and may hold ids or names. A `name` or an `id` may stand beside it."""
    table, origin = source.boxes, source.origin
    if are_optional and not find_column(table, SPELLINGS["label"], origin):
        return {}
    others = _simple_columns(table, main := require_column(table, "label", origin))
    texts, numbers = (
        [name for name, kind in others.items() if kind.is_numeric() == wanted] for wanted in (False, True)
    )
    names = find_column(texts, (*CLASS_NAMES, "source_label", "name"), origin)
    names = find_column(list(others), ("label_name", "class_name", "category_name"), origin) or names
    ids = find_column(numbers, (*CLASS_IDS, "class", "cls", "category"), origin)
    return {meaning: name for meaning, name in (("label", main), ("name", names), ("id", ids)) if name}


def is_among(name: str, spellings: Sequence[str]) -> bool:
    return plain(name) in map(plain, spellings)


def _simple_columns(table: pl.DataFrame, but: str) -> dict[str, pl.DataType]:
    """The other columns that can hold an id or a name."""
    unfit = (pl.Object, pl.Binary, pl.Boolean, pl.Null, pl.Duration)
    columns = zip(table.columns, table.dtypes, strict=True)
    return {name: kind for name, kind in columns if name != but and not kind.is_nested() and type(kind) not in unfit}

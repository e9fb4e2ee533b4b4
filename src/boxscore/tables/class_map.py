"""Rename, merge and drop classes, as `class_map=` asks."""

from difflib import get_close_matches
from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.basics.arrays import Integers, table_of
from boxscore.errors import InputError, UnusedClassMapError, listing
from boxscore.formats.text import as_integers
from boxscore.tables.class_lists import find
from boxscore.tables.ids import UNKNOWN, spelled
from boxscore.tables.reading import Renamings


class Mapped(NamedTuple):
    classes: pl.DataFrame
    moves: Integers  # By class of the earlier list: its row in this one, or `UNKNOWN` if it is dropped.
    unused: list[str]  # The map's keys that name no class.


def rows_named(classes: pl.DataFrame, names: list[str]) -> Integers:
    """The row of each class that a user has typed, by its label or else by its id, or `UNKNOWN`."""
    wanted = pl.Series(names, dtype=pl.String)
    by_label = find(wanted, classes["label"])
    return np.where(by_label == UNKNOWN, find(wanted, classes["id"]), by_label)


def mapped(classes: pl.DataFrame, renamings: Renamings) -> Mapped:
    """All entries apply at once, so two classes can swap. A class stands where the first of its members stood."""
    if not renamings:
        return Mapped(classes, np.arange(len(classes), dtype=np.uint32), [])
    labels: list[str] = spelled(classes["label"]).to_list()
    olds, news = (rows_named(classes, [name or "" for name in side]) for side in zip(*renamings, strict=True))
    targets: dict[int, str | None] = {}
    for (old, new), row, new_row in zip(renamings, olds.tolist(), news.tolist(), strict=True):
        target = new if new is None or new_row == UNKNOWN else labels[new_row]
        if row != UNKNOWN and targets.setdefault(row, target) != target:
            raise InputError(f"class_map has two entries for the class {old!r}.")
    members: dict[str, list[int]] = {}
    for row, label in enumerate(labels):
        if (target := targets.get(row, label)) is not None:
            members.setdefault(target, []).append(row)

    # A name that was there keeps its metadata, and a new one has what its members agree on. An id is a member's.
    own_row = {label: row for row, label in enumerate(labels)}
    sources = {name: [own_row[name]] if name in own_row else rows for name, rows in members.items()}
    names = sorted(members, key=lambda name: sources[name][0])
    moves = np.full(len(classes), UNKNOWN)
    for place, name in enumerate(names):
        moves[members[name]] = place
    shown = pl.Series("label", names, pl.String)
    shown = as_integers(shown) if classes["label"].dtype.is_integer() else shown
    donors = [sources[name][0] if sources[name][0] in members[name] else members[name][0] for name in names]
    id_ = classes["id"].gather(pl.Series(donors, dtype=pl.UInt32))
    if classes["label"].equals(classes["id"]) and classes["id"].dtype == shown.dtype:  # There is no list of classes.
        id_ = shown.alias("id")
    metadata = (_agreed(column, [sources[name] for name in names]) for column in classes.drop("label", "id"))
    unused = [old for (old, _), row in zip(renamings, olds, strict=True) if row == UNKNOWN]
    return Mapped(table_of([shown, id_, *metadata]), moves, unused)


def _agreed(column: pl.Series, groups: list[list[int]]) -> pl.Series:
    values = column.alias("value")
    rows = [own[0] if len(own) == 1 or values.gather(own).n_unique() == 1 else None for own in groups]
    return values.gather(pl.Series(rows, dtype=pl.UInt32)).alias(column.name)


def refuse_slips(classes: pl.DataFrame, renamings: Renamings, unused: list[str]) -> None:
    """A map may serve many data sets, and so name classes that are not here. One that is nearly here is a slip."""
    labels = spelled(classes["label"]).to_list()
    if unused and len(unused) == len(renamings):
        raise UnusedClassMapError(
            f"class_map names no class of these inputs: {listing(unused, 5)}. They have {listing(labels)}."
        )
    untouched = set(labels) - {name for entry in renamings for name in entry}
    for name in unused:
        if not name.isdigit() and (close := get_close_matches(name, untouched, 1, 0.8)):
            raise InputError(f"class_map names {name!r}, which is no class here. Did you mean {close[0]!r}?")

"""Sort rows by group and score, and count keys. These are NumPy's `lexsort` and `unique`, several times faster."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from boxscore.basics.arrays import MANY_ROWS, Columns, Floats, Integers, expand, is_rising, run_starts


class Sorted(NamedTuple):
    rows: Integers
    groups: Integers  # In the order of `rows`.


def sort_rows(groups: Integers, values: Floats | None = None, ties: Integers | None = None) -> Sorted:
    """Order rows by rising group, falling value, rising tie key, then position.

    NumPy sorts plain integers several times faster than it finds any order, so the group, a coarse
    value and the row number are packed into one word. Rows that the coarse value confuses are mended.
    """
    if ties is not None and not is_rising(ties):
        tied = sort_rows(ties).rows
        rows, groups = sort_rows(groups.take(tied), None if values is None else values.take(tied))
        return Sorted(tied.take(rows), groups)
    if len(groups) < 2 or (values is None and is_rising(groups)):
        return Sorted(np.arange(len(groups)), groups)
    row_bits, group_bits = (len(groups) - 1).bit_length(), int(groups.max()).bit_length()
    value_bits = 0 if values is None else min(63 - row_bits - group_bits, 50)
    keys: Integers
    if values is None:
        word = np.uint32 if row_bits + group_bits <= 32 else np.int64
        keys = np.left_shift(groups, row_bits, dtype=word, casting="unsafe")
    else:
        keys = _coarse_drop(values, value_bits)
        keys |= np.left_shift(groups, value_bits, dtype=np.int64)
        keys <<= row_bits
    keys |= np.arange(len(groups), dtype=np.uint32)
    keys.sort()
    rows = np.bitwise_and(keys, (1 << row_bits) - 1, dtype=np.intp)
    keys >>= row_bits
    if values is not None:
        _mend(rows, keys, values)
        keys >>= value_bits
    return Sorted(rows, keys.astype(groups.dtype, copy=False))


def _coarse_drop(values: Floats, bits: int) -> Integers:
    """How far each value lies below the highest, in 2**bits steps. Halving avoids overflow."""
    drop = np.multiply(values, -0.5, dtype=np.float64)
    drop -= drop.min()
    drop *= (2**bits - 1) / max(drop.max(), 1e-200)
    steps = drop.view(np.int64)
    np.copyto(steps, drop, casting="unsafe")
    return steps


def _mend(rows: Integers, keys: Integers, values: Floats) -> None:
    """Sort again, exactly and in place, each run of equal keys whose values are out of order."""
    found = []
    for start in range(0, len(rows), MANY_ROWS):
        some_keys, some_values = keys[start : start + MANY_ROWS + 1], values.take(rows[start : start + MANY_ROWS + 1])
        found.append(some_keys[1:][(some_keys[1:] == some_keys[:-1]) & (some_values[1:] > some_values[:-1])])
    confused = np.concatenate(found)
    confused = confused[run_starts(confused)]
    first = np.searchsorted(keys, confused)
    run, step = expand(np.searchsorted(keys, confused, side="right") - first)
    places = first[run] + step
    rows[places] = rows[places[np.lexsort((-values[rows[places]], run))]]


def in_group_order(columns: Columns) -> Columns:
    """Order parallel arrays by their `group`, and otherwise leave them as they stand."""
    if is_rising(columns["group"]):
        return columns
    rows = sort_rows(columns["group"]).rows
    return {name: column.take(rows) for name, column in columns.items()}


class KeyCounts(NamedTuple):
    """How often each key occurs. The keys rise."""

    keys: Integers
    counts: Integers

    def between(self, first: int, last: int | None) -> "KeyCounts":
        """The keys from `first` up to and with `last`, if there is one."""
        kept = (self.keys >= first) & (last is None or self.keys <= last)
        return KeyCounts(self.keys[kept], self.counts[kept])

    def at(self, keys: Integers) -> Integers:
        """The counts of keys that occur."""
        return self.counts.take(np.searchsorted(self.keys, keys))


def count_keys(keys: Integers) -> KeyCounts:
    keys = np.sort(keys)
    firsts = np.flatnonzero(run_starts(keys))
    return KeyCounts(keys.take(firsts), np.diff(firsts, append=len(keys)))


def added_up(key_counts: Iterable[KeyCounts]) -> KeyCounts:
    keys, counts = map(np.concatenate, zip(*key_counts, strict=True))
    rows, keys = sort_rows(keys)
    firsts = np.flatnonzero(run_starts(keys))
    return KeyCounts(keys.take(firsts), np.add.reduceat(counts.take(rows), firsts))

"""Sorting and grouping of NumPy arrays, and the exact division that Polars lacks."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

Flags = NDArray[np.bool_]
Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Bits = NDArray[np.uint64]
Columns = dict[str, NDArray[Any]]

_MANY_ROWS = 50_000  # Below this, starting threads costs more than they save.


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
    for start in range(0, len(rows), _MANY_ROWS):
        some_keys, some_values = keys[start : start + _MANY_ROWS + 1], values.take(rows[start : start + _MANY_ROWS + 1])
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


def is_rising(values: Integers) -> bool:
    return bool((values[1:] >= values[:-1]).all())


def run_starts(values: NDArray[Any]) -> Flags:
    """Flag each element that differs from the one before it."""
    starts = np.ones(len(values), dtype=bool)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def places_in_runs(starts: Flags) -> Integers:
    """Number the elements from 0, afresh at each flagged start."""
    places = np.arange(len(starts), dtype=np.uint32)
    latest_start = places * starts
    places -= np.maximum.accumulate(latest_start, out=latest_start)
    return places


def inverse(order: Integers) -> Integers:
    """Return where each row stands in an order."""
    places = np.empty(len(order), dtype=np.uint32)
    places[order] = np.arange(len(order), dtype=np.uint32)
    return places


def expand(counts: Integers) -> tuple[Integers, Integers]:
    """Repeat each row number `counts` times, and number the repeats: [2, 1] gives [0, 0, 1], [0, 1, 0]."""
    rows = np.repeat(np.arange(len(counts)), counts)
    return rows, np.arange(len(rows)) - (np.cumsum(counts) - counts).take(rows)


class Tally(NamedTuple):
    """How often each key occurs. The keys rise."""

    keys: Integers
    counts: Integers

    def between(self, first: int, last: int | None) -> "Tally":
        """The keys from `first` up to and with `last`, if there is one."""
        kept = (self.keys >= first) & (last is None or self.keys <= last)
        return Tally(self.keys[kept], self.counts[kept])

    def at(self, keys: Integers) -> Integers:
        """The counts of keys that occur."""
        return self.counts.take(np.searchsorted(self.keys, keys))


def tally(keys: Integers) -> Tally:
    keys = np.sort(keys)
    firsts = np.flatnonzero(run_starts(keys))
    return Tally(keys.take(firsts), np.diff(firsts, append=len(keys)))


def added_up(tallies: Iterable[Tally]) -> Tally:
    keys, counts = map(np.concatenate, zip(*tallies, strict=True))
    rows, keys = sort_rows(keys)
    firsts = np.flatnonzero(run_starts(keys))
    return Tally(keys.take(firsts), np.add.reduceat(counts.take(rows), firsts))


def flagged(rows: Integers, size: int) -> Flags:
    flags = np.zeros(size, dtype=bool)
    flags[rows] = True
    return flags


def together(rows: int, *jobs: Callable[[], Any]) -> list[Any]:
    """Run jobs over this many rows side by side, if that pays. NumPy and Polars release the GIL."""
    helpers = min(len(jobs), pl.thread_pool_size()) - 1
    if rows < _MANY_ROWS or not helpers:
        return [job() for job in jobs]
    with ThreadPoolExecutor(helpers) as pool:
        later = [pool.submit(job) for job in jobs[1:]]
        # The caller works too: its heap is warm, while a new thread's must be paged in.
        done = {0: jobs[0]()}
        done |= {place: jobs[place]() for place in range(1, len(jobs)) if later[place - 1].cancel()}
        return [done[place] if place in done else later[place - 1].result() for place in range(len(jobs))]


def table_of(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """For columns that users have named. Given a list, Polars would rename one whose name is empty."""
    return pl.DataFrame({column.name: column for column in columns})


def collect(rows: int, plan: pl.LazyFrame) -> pl.DataFrame:
    """Run a plan over this many rows on the quicker engine: streaming takes a millisecond to start."""
    return plan.collect(engine="in-memory" if rows < _MANY_ROWS else "streaming")


def divide(numerator: pl.Expr, denominator: pl.Expr) -> pl.Expr:
    """Divide with correct rounding.

    Polars multiplies by the reciprocal when a denominator is constant, which turns 7/10 into
    0.7000000000000001 and moves it past a recall point. Adding zeros makes it a full column.
    """
    return numerator / (denominator + numerator * 0.0)


def ratio(numerator: pl.Expr, denominator: pl.Expr) -> pl.Expr:
    """Divide two counts. An empty denominator gives null."""
    return pl.when(denominator > 0).then(divide(numerator, denominator))

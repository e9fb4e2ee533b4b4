"""Small helpers for NumPy arrays and Polars tables, among them the exact division that Polars lacks."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

Flags = NDArray[np.bool_]
Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Bits = NDArray[np.uint64]
Columns = dict[str, NDArray[Any]]

MANY_ROWS = 50_000  # Below this, starting threads costs more than they save.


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


def flagged(rows: Integers, size: int) -> Flags:
    flags = np.zeros(size, dtype=bool)
    flags[rows] = True
    return flags


def together(rows: int, *jobs: Callable[[], Any]) -> list[Any]:
    """Run jobs over this many rows side by side, if that pays. NumPy and Polars release the GIL."""
    helpers = min(len(jobs), pl.thread_pool_size()) - 1
    if rows < MANY_ROWS or not helpers:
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
    return plan.collect(engine="in-memory" if rows < MANY_ROWS else "streaming")


def divide(numerator: pl.Expr, denominator: pl.Expr) -> pl.Expr:
    """Divide with correct rounding.

    Polars multiplies by the reciprocal when a denominator is constant, which turns 7/10 into
    0.7000000000000001 and moves it past a recall point. Adding zeros makes it a full column.
    """
    return numerator / (denominator + numerator * 0.0)


def ratio(numerator: pl.Expr, denominator: pl.Expr) -> pl.Expr:
    """Divide two counts. An empty denominator gives null."""
    return pl.when(denominator > 0).then(divide(numerator, denominator))


def columns_of(table: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Select by names that are the user's, and may look like patterns."""
    return table_of([table[name] for name in names])


def widened(scores: pl.Expr) -> pl.Expr:
    """Scores as float64, by way of text. Widened as a number, a float32 0.7 would fall below the threshold 0.7."""
    return scores.cast(pl.String).cast(pl.Float64)

"""A `LazyFrame` that does its work when it is read."""

from collections.abc import Callable, Iterator, Sequence

import polars as pl
from polars.io.plugins import register_io_source


def named(columns: Sequence[str]) -> pl.Expr:
    return pl.selectors.by_name(columns)


def deferred(make: Callable[[], pl.LazyFrame], schema: pl.Schema) -> pl.LazyFrame:
    """The plan that `make` gives, though `make` is called only when the table is read."""

    def source(
        columns: list[str] | None, wanted: pl.Expr | None, rows: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        plan = make() if rows is None else make().head(rows)
        plan = plan if wanted is None else plan.filter(wanted)
        yield from plan.select(named(columns or schema.names())).collect_batches()

    return register_io_source(source, schema=schema)


def lazily(tables: Callable[[list[str], pl.Expr], Iterator[pl.DataFrame]], schema: pl.Schema) -> pl.LazyFrame:
    """A table that is made piece by piece as it is read. `tables` is told which columns and rows are wanted."""

    def source(
        columns: list[str] | None, wanted: pl.Expr | None, rows: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        wanted, columns = pl.lit(True) if wanted is None else wanted, columns or schema.names()
        if rows is None:
            yield from tables(columns, wanted)
            return
        for table in tables(columns, pl.lit(True)):  # The first rows count before any are filtered out.
            yield table.head(rows).filter(wanted)
            if (rows := rows - len(table)) <= 0:
                return

    return register_io_source(source, schema=schema)

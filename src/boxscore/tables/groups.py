"""Number the distinct values of the columns that a user groups by."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from boxscore.basics.arrays import Integers, columns_of, table_of
from boxscore.errors import InputError, listing, one_or_many

Names = str | Sequence[str] | None
By = str | pl.Expr | Sequence[str | pl.Expr] | None


def column_names(given: Names, option: str = "by") -> list[str]:
    """For an option that takes names, and no expressions."""
    names = [] if given is None else one_or_many(given)
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{option} must be a column name or a list of them, not {given!r}.")
    return list(dict.fromkeys(names))


def by_entries(by: By) -> list[str | pl.Expr]:
    """The names and expressions of `by`, each once."""
    entries: dict[str, str | pl.Expr] = {}
    for entry in [] if by is None else one_or_many(by):
        if not isinstance(entry, str | pl.Expr) or (isinstance(entry, pl.Expr) and entry.meta.has_multiple_outputs()):
            raise InputError(f"by must be a column name, an expression for one column, or a list of them, not {by!r}.")
        entry = entry.meta.output_name() if isinstance(entry, pl.Expr) and entry.meta.is_column() else entry
        earlier = entries.setdefault(name := slice_name(entry), entry)
        if earlier is not entry and not (isinstance(earlier, str) and isinstance(entry, str)):
            raise InputError(f"by has two columns named {name!r}. Give the expression another name with .alias().")
    return list(entries.values())


def by_names(by: By) -> list[str]:
    """The names that the columns of `by` have in a result."""
    return list(map(slice_name, by_entries(by)))


def slice_name(entry: str | pl.Expr) -> str:
    """In a result, `image` and `label` are always the image and the class. An expression of them is a group."""
    if isinstance(entry, str):
        return entry
    name = entry.meta.output_name(raise_if_undetermined=False) or ""
    return f"{name}_group" if name in ("image", "label") else name


def column_from(table: pl.LazyFrame, expression: pl.Expr) -> pl.Series:
    """Evaluate a user's expression, which must give a value for each row."""
    try:
        values, rows = pl.collect_all([table.select(expression.alias("value")), table.select(pl.len())])
    except pl.exceptions.PolarsError as error:
        raise InputError(f"Cannot evaluate {expression}: {str(error).splitlines()[0]}") from None
    if len(values) != rows.item():
        raise InputError(f"{expression} must give a value for each of {rows.item():,} rows, and gives {len(values):,}.")
    return values.to_series()


def group_numbers(keys: pl.DataFrame, rows: int, also: pl.DataFrame | None = None) -> tuple[pl.DataFrame, Integers]:
    """Return the distinct rows of `keys` and `also`, rising with nulls last, and each key's place among them."""
    if not keys.width:
        return pl.DataFrame(height=1), np.zeros(rows, dtype=np.uint32)
    for name, dtype in keys.schema.items():
        if dtype.is_nested() or dtype == pl.Object:
            raise InputError(f"Cannot group by {name!r}, which holds {dtype}.")
    # Polars would read a name such as "*" as a pattern.
    plain = [f"key_{place}" for place in range(keys.width)]
    tables = [_renamed(table, plain).lazy() for table in (keys, also) if table is not None]
    groups = pl.concat(tables).unique().sort(plain, nulls_last=True).collect()
    found = tables[0].join(
        groups.lazy().with_row_index(), on=plain, nulls_equal=True, how="left", maintain_order="left"
    )
    return _renamed(groups, keys.columns), found.select("index").collect().to_series().to_numpy()


def image_clusters(images: pl.DataFrame, cluster: Names) -> Integers:
    """Number the images by columns within which they are alike, such as a video. Without any, each is its own."""
    if not (names := column_names(cluster, "cluster")):
        return np.arange(len(images), dtype=np.uint32)
    for name in names:
        if name not in images.columns:
            raise InputError(
                f"Cannot cluster by {name!r}: it must be a column of the images, which have "
                f"{listing(images.columns, 40)}. Give images= (--images) with that column."
            )
        column = images[name].alias("cluster")
        if missing := (column.fill_nan(None) if column.dtype.is_float() else column).null_count():
            raise InputError(
                f"Cannot cluster by {name!r}: {missing:,} images have none. Give each image that stands "
                "alone a value of its own."
            )
    return group_numbers(columns_of(images, names), len(images))[1]


def _renamed(table: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    return table_of([column.alias(name) for column, name in zip(table, names, strict=True)])


def refuse_clash(by: Sequence[str], columns: Iterable[str]) -> None:
    if clash := sorted(set(by) & set(columns)):
        raise InputError(f"Cannot group by {listing(clash)}: the result has such a column. Rename yours.")

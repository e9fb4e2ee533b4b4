"""What each entry of `by=` stands for: a column of the images, the classes or the references, or the size ranges."""

import hashlib
from collections.abc import Hashable
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from boxscore.engine.run import Run
from boxscore.errors import InputError, listing
from boxscore.formats.source import ROW, Role
from boxscore.matching import Matcher
from boxscore.matching.scopes import Computed, comparable
from boxscore.tables import Dataset
from boxscore.tables.groups import column_from, slice_name
from boxscore.tables.ids import inverted, pick
from boxscore.tables.tidy import tidy

Home = Literal["images", "classes", "references", "size ranges"]


class ByColumn(NamedTuple):
    name: str
    home: Home
    values: pl.Series | None  # Row for row with the images or classes. For references, by input row if computed.
    key: Hashable  # Equal for two columns that slice alike.

    @property
    def of_references(self) -> str | Computed:
        return self.name if self.values is None else Computed(self.key, self.values)


def by_column(run: Run, given: str | pl.Expr) -> ByColumn:
    lists, name = run.lists, slice_name(given)
    if isinstance(given, str):
        home = _home_of_name(lists, name)
        return ByColumn(name, home, getattr(lists, home)[name] if home in ("images", "classes") else None, name)
    home = _home_of_expression(lists, given)
    values = _for_references(run, given) if home == "references" else column_from(getattr(lists, home).lazy(), given)
    values = values.alias(name)
    if values.dtype.is_nested() or values.dtype == pl.Object:
        raise InputError(f"Cannot group by {name!r}, which holds {values.dtype}.")
    digest = hashlib.sha256(comparable(values).hash().to_numpy().tobytes()).hexdigest()
    return ByColumn(name, home, values, (name, home, str(values.dtype), digest))


def tidy_boxes(run: Run, role: Role) -> pl.LazyFrame:
    """All of a run's references or detections, as `tidy` lays them out."""
    return run.merged(partial(_tidy_part, role=role), [ROW])


def _tidy_part(matcher: Matcher, role: Role) -> pl.LazyFrame:
    return tidy(matcher.as_read, role)


def _home_of_name(lists: Dataset, name: str) -> Home:
    if name == "label":
        return "classes"
    tables: dict[Home, list[str]] = {
        "images": lists.images.columns,
        "references": lists.reference_columns.columns,
        "size ranges": ["size"],
    }
    homes = [home for home, names in tables.items() if name in names]
    if len(homes) > 1:
        raise InputError(f"{name!r} could mean the {' or the '.join(homes)}. Rename that column of the {homes[0]}.")
    if not homes and name not in lists.classes.columns:
        known = ["label", "size", *tables["images"], *tables["references"], *lists.classes.columns]
        raise InputError(f"Cannot slice by {name!r}. Choose from {listing(dict.fromkeys(known), 40)}.")
    return homes[0] if homes else "classes"


def _home_of_expression(lists: Dataset, expression: pl.Expr) -> Home:
    """An expression that reads a column of the references is about those, and may read their images' columns too."""
    of_references = [name for name in tidy(lists, "references").collect_schema() if name != ROW]
    homes: set[Home] = set()
    for name in expression.meta.root_names():
        is_of_a_box = name in of_references and name not in ("image", "label", *lists.images.columns)
        if not is_of_a_box and name not in (*lists.images.columns, *lists.classes.columns):
            known = dict.fromkeys([*lists.images.columns, *lists.classes.columns, *of_references])
            raise InputError(f"Cannot slice by an expression of {name!r}. Choose from {listing(known, 40)}.")
        homes.add("references" if is_of_a_box else _home_of_name(lists, name))
    if not homes:
        raise InputError("An expression in by must name a column of the images, the classes or the references.")
    return homes.pop() if len(homes) == 1 else "references"


def _for_references(run: Run, expression: pl.Expr) -> pl.Series:
    """The expression sees all the references at once, so that a quantile means the same in every part."""
    names = list(dict.fromkeys(expression.meta.root_names()))

    def read(matcher: Matcher) -> pl.LazyFrame:
        dataset, table = matcher.as_read, tidy(matcher.as_read, "references")
        own = table.collect_schema()
        for listed, index in ((dataset.images, "image_index"), (dataset.classes, "class_index")):
            wanted = [column for column in listed if column.name in names and column.name not in own]
            table = table.with_columns(pick(column, dataset.references[index].to_numpy()) for column in wanted)
        return table.select(pl.selectors.by_name(*names, ROW))

    table = run.stacked(read).sort(ROW, maintain_order=True).collect()
    rows = table[ROW].to_numpy()
    return pick(column_from(table.lazy(), expression), inverted(rows, int(np.max(rows, initial=0)) + 1))

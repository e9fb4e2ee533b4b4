"""Hand a result to the user as a plan. Its columns are known at once, and the work is done when it is collected."""

from collections.abc import Callable, Iterable, Mapping

import polars as pl

from boxscore.engine.lazy import deferred
from boxscore.metrics.slices import Slicing
from boxscore.tables.groups import refuse_clash

Types = Mapping[str, pl.DataType | type[pl.DataType]]

_NOT_FLOATS: Types = {
    **dict.fromkeys(("tp", "fn", "count", "classes"), pl.Int64),
    **dict.fromkeys(("metric", "error", "reason"), pl.String),
    "assured": pl.Boolean,
}
_WITH_FALSE_POSITIVES = ("fp", "errors", "detections")  # Whole numbers, unless the slices share them.


def lazy_table(
    slicing: Slicing, columns: Iterable[str], make: Callable[[], pl.LazyFrame], types: Types | None = None
) -> pl.LazyFrame:
    """The table that `make` will give: the `by` columns and then these. `types` overrides the usual ones."""
    known = {
        **_NOT_FLOATS,
        **dict.fromkeys(() if slicing.by_references else _WITH_FALSE_POSITIVES, pl.Int64),
        **(types or {}),
    }
    own = {name: known.get(name, pl.Float64) for name in columns}
    refuse_clash(slicing.by, own)
    return deferred(make, pl.Schema({**slicing.schema, **own}))

"""Which columns a report slices by, and the summary of each."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self, TypeVar

import polars as pl

from boxscore.charts.shaping import evenly
from boxscore.errors import InputError
from boxscore.report.columns import Column, metric_columns, numbers
from boxscore.report.results import Evaluation
from boxscore.report.words import without_folders
from boxscore.tables.groups import slice_name
from boxscore.text.display import printable

_NOT_METADATA = ("image", "file", "width", "height", "label", "license")  # COCO's files have the last.
_MOST_COLUMNS, _MOST_VALUES = 4, 12
_MOST_LISTED = 1_000
_Result = TypeVar("_Result")


def by_telling_columns(evaluation: Evaluation, sliced: Callable[[str], _Result]) -> list[_Result]:
    """Slice by the first few columns of the images that divide them into a few groups."""
    images = evaluation.images
    results: list[_Result] = []
    for column in images:
        is_plain = not (column.dtype.is_nested() or column.dtype.is_float() or column.dtype in (pl.Object, pl.Binary))
        if column.name in _NOT_METADATA or not is_plain or len(results) == _MOST_COLUMNS:
            continue
        if 2 <= column.n_unique() <= min(_MOST_VALUES, len(images) // 2):
            with suppress(InputError):  # Nobody asked for this column, so a name that clashes is no error.
                results.append(sliced(column.name))
    return results


@dataclass(frozen=True)
class Slices:
    """The slices of one column."""

    title: str
    names: list[str]
    gaps: pl.DataFrame | None  # `slice_gaps`, with each slice's `name` and `images`. None for slices of classes.
    table: list[Column]
    note: str | None

    @classmethod
    def of(cls, evaluation: Evaluation, entry: str | pl.Expr) -> Self:
        summary, column = evaluation.summary(entry).collect(), slice_name(entry)
        headline, note = evaluation.protocol.metrics[0].name, None
        gaps, sizes = None, None
        if isinstance(entry, str) and column in evaluation.images.columns:
            sizes = dict(evaluation.images[column].alias("key").value_counts().iter_rows())
        with suppress(InputError):  # Slices of classes have no class in common.
            found = evaluation.slice_gaps(entry).collect()
            keys = found.to_series(0).to_list()
            counts = pl.Series("images", [sizes.get(key) if sizes else None for key in keys], pl.Int64)
            gaps = found[:, 1:].hstack([pl.Series("name", without_folders(keys), pl.String), counts])
        if len(summary) > _MOST_LISTED:
            note = f"{_MOST_LISTED:,} of {len(summary):,} slices, evenly from the weakest to the strongest."
            summary = summary[summary[headline].arg_sort(nulls_last=True).gather(evenly(len(summary), _MOST_LISTED))]
        keys = summary.to_series(0).to_list()
        table = [Column(printable(column), without_folders(keys), "name")]
        if sizes is not None:
            table.append(numbers("Images", [sizes.get(key, 0) for key in keys], ","))
        table += metric_columns(summary, evaluation.protocol)
        return cls(table[0].title, table[0].cells, gaps, table, note)

"""Which columns a report slices by, and the summary of each."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeVar

import polars as pl

from boxscore.charts.shaping import evenly
from boxscore.display import printable
from boxscore.errors import InputError
from boxscore.report.columns import Column, metric_columns, numbers
from boxscore.report.words import without_folders

if TYPE_CHECKING:
    from boxscore.evaluation import Evaluation

_NOT_METADATA = ("image", "file", "width", "height", "label", "license")  # COCO's files have the last.
_MOST_COLUMNS, _MOST_VALUES = 4, 12
_MOST_LISTED = 1_000
_Result = TypeVar("_Result")


def by_telling_columns(evaluation: "Evaluation", sliced: Callable[[str], _Result]) -> list[_Result]:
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
    values: list[float | None]  # Of the first metric.
    images: list[int] | None  # None for sizes and columns of the references.
    table: list[Column]
    note: str | None

    @classmethod
    def of(cls, evaluation: "Evaluation", column: str) -> Self:
        summary = evaluation.summary(column).collect()
        headline, note = evaluation.protocol.metrics[0].name, None
        if len(summary) > _MOST_LISTED:
            note = f"{_MOST_LISTED:,} of {len(summary):,} slices, evenly from the weakest to the strongest."
            summary = summary[summary[headline].arg_sort(nulls_last=True).gather(evenly(len(summary), _MOST_LISTED))]
        keys, images = summary.to_series(0), None
        table = [Column(printable(column), without_folders(keys.to_list()), "name")]
        if column in evaluation.images.columns:
            sizes = dict(evaluation.images[column].alias("key").value_counts().iter_rows())
            images = [sizes.get(key, 0) for key in keys]
            table.append(numbers("Images", images, ","))
        table += metric_columns(summary, evaluation.protocol)
        return cls(table[0].title, table[0].cells, summary[headline].to_list(), images, table, note)

"""Check a table of scored items once, and put it in order."""

import os
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

import numpy as np
import polars as pl

from boxscore.basics.arrays import Integers, run_starts, table_of
from boxscore.basics.forks import refuse_if_forked
from boxscore.basics.paths import local_path
from boxscore.basics.sorting import sort_rows
from boxscore.errors import InputError
from boxscore.formats.columns import DOCUMENT, SPELLINGS, named_column
from boxscore.formats.source import FILE, LINE
from boxscore.formats.trec import read_items, read_trec
from boxscore.ranking.judgements import judge, relevance, repeats
from boxscore.tables.groups import Names, column_names, group_numbers
from boxscore.tables.values import Inspection


class Options(TypedDict, total=False):
    score: str | None  # The column of scores.
    relevant: str | pl.Expr | None  # The column that says what is relevant, in the judgements if there are any.
    judgements: Any  # A table or a qrels file, which also holds the relevant items that were not retrieved.
    document: str | None  # The column that names an item.
    ties: Literal["together", "document"]  # "document" takes equal scores by falling name, as trec_eval does.


@dataclass(frozen=True)
class Ranked:
    groups: pl.DataFrame  # One row a `curve`, in rising order: the `by` columns.
    references: pl.Series  # By curve: how many relevant items there are.
    items: pl.DataFrame  # By curve and falling score: `curve`, `score`, `relevant`, and `last` of its tie.


def rank(
    frame: Any,
    by: Names,
    *,
    score: str | None = None,
    relevant: str | pl.Expr | None = None,
    judgements: Any = None,
    document: str | None = None,
    ties: str = "together",
) -> Ranked:
    refuse_if_forked()
    if ties not in ("together", "document"):
        raise InputError(f"ties must be 'together' or 'document', not {ties!r}.")
    source = read_items(frame, "ranking")
    table, inspection = source.boxes, Inspection(source)
    names = [named_column(table, name, (), source.origin) for name in column_names(by)]
    scores = inspection.scores(named_column(table, score, SPELLINGS["score"], source.origin))
    inspection.close()

    keys = table_of([table[name] for name in names])
    if judgements is None:
        flags = relevance(source, relevant)
        groups, curve = group_numbers(keys, len(table))
        references = pl.Series(np.bincount(curve.compress(flags), minlength=len(groups)))
    else:
        retrieved, flags, judged = judge(source, read_items(judgements, "judgements"), names, relevant, document)
        keys = keys.with_columns(column for column in retrieved if column.name in names)
        groups, curve, references = _judged_groups(keys, judged, len(table))
        # The curve stands for the keys that it was made from, and is quicker to compare.
        twice = repeats(retrieved.with_columns(pl.Series("@curve", curve)).drop(names, strict=False))
        inspection.forbid(twice, "this is ranked twice", *retrieved.columns)
        inspection.close()

    by_name = None
    if ties == "document":
        documents = table[named_column(table, document, DOCUMENT, source.origin)].cast(pl.String)
        by_name = documents.rank("dense", descending=True).fill_null(0).to_numpy()
    order, curve = sort_rows(curve, scores, by_name)
    scores = scores.take(order)
    first = run_starts(curve) | run_starts(scores) | (ties == "document")
    columns = {"score": scores, "relevant": flags.take(order), "last": np.roll(first, -1)}
    return Ranked(groups, references, pl.DataFrame({"curve": pl.Series(curve).set_sorted(), **columns}))


def _judged_groups(keys: pl.DataFrame, judged: pl.DataFrame, rows: int) -> tuple[pl.DataFrame, Integers, pl.Series]:
    """A judged query that retrieved nothing is a group too, for every run or whatever else `by` names."""
    if not (shared := [name for name in keys.columns if name in judged.columns]):
        groups, curve = group_numbers(keys, rows)
        return groups, curve, pl.Series([judged["relevant"].sum()] * len(groups), dtype=pl.Int64)
    totals = judged.group_by(shared).agg(pl.col("relevant").sum().alias("@references"))
    expected = totals.select(shared)
    if len(shared) < keys.width:
        expected = expected.join(keys.drop(shared).unique(), how="cross")
    groups, curve = group_numbers(keys, rows, also=expected.select(keys.columns))
    return groups, curve, groups.join(totals, on=shared, how="left", maintain_order="left")["@references"].fill_null(0)


def read_run(path: str | os.PathLike[str]) -> pl.DataFrame:
    """Read a TREC run as `query`, `document`, `score` and `run`. Like trec_eval, it ignores the stated ranks."""
    return read_trec(local_path(path), "ranking").boxes.drop(FILE, LINE)


def read_qrels(path: str | os.PathLike[str]) -> pl.DataFrame:
    """Read TREC judgements as `query`, `document` and `relevant`, which holds the grade."""
    return read_trec(local_path(path), "judgements").boxes.drop(FILE, LINE)

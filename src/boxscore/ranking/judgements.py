"""Which items are relevant: from a column of their own, or from a table of judgements."""

import dataclasses

import numpy as np
import polars as pl

from boxscore.basics.arrays import Flags, run_starts, table_of
from boxscore.errors import InputError, listing
from boxscore.formats.columns import DOCUMENT, QUERY, find_column, named_column
from boxscore.formats.source import Source
from boxscore.tables.ids import named_alike, spelled
from boxscore.tables.values import Inspection

_RELEVANT = ("relevant", "relevance", "rel")
_VERDICT = "@relevant"


def relevance(source: Source, relevant: str | pl.Expr | None) -> Flags:
    """True, or a whole grade above 0. Labelled anchors need no such column: their positives count."""
    if relevant is None and "role" in source.boxes.columns and not find_column(source.boxes, _RELEVANT, source.origin):
        relevant = pl.col("role") == "positive"
    if isinstance(relevant, pl.Expr):
        try:
            table = source.boxes.with_columns(relevant=relevant)
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{source.origin}: relevant cannot be computed: {str(error).splitlines()[0]}") from None
        return relevance(dataclasses.replace(source, boxes=table), "relevant")
    name = named_column(source.boxes, relevant, _RELEVANT, source.origin)
    if (column := source.boxes[name]).dtype == pl.Boolean and not column.has_nulls():
        return column.to_numpy()
    inspection = Inspection(source)
    grades = inspection.truth_values(name)
    inspection.forbid(
        (grades != np.floor(grades)) | np.isinf(grades), f"{name} must be true, false or a whole grade", name
    )
    inspection.close()
    flags: Flags = grades > 0
    return flags


def judge(
    items: Source, judgements: Source, by: list[str], relevant: str | pl.Expr | None, document: str | None
) -> tuple[pl.DataFrame, Flags, pl.DataFrame]:
    """Return the items' keys, which items are relevant, and the judgements' keys with a `relevant` flag.

    The keys are the query and the document, named as the items name them and in one type on both sides.
    """
    names = _shared_keys(items, judgements, by, document)
    checks = Inspection(items), Inspection(judgements)
    columns = [(checks[0].ids(ours, ours), checks[1].ids(theirs, theirs).alias(ours)) for ours, theirs in names.items()]
    for check in checks:
        check.close()
    retrieved, judged = (table_of(side) for side in zip(*(_alike(*pair) for pair in columns), strict=True))

    judged = judged.with_columns(pl.Series(_VERDICT, relevance(judgements, relevant)))
    if (again := repeats(judged.drop(_VERDICT))).any():
        copies = repeats(judged)
        checks[1].forbid(again & ~copies, "this is judged both relevant and not", *names.values())
        checks[1].close()
        judged = judged.filter(~copies)

    # Joining on text is slow, so hashes first pick the few items that can be relevant.
    wanted = judged.filter(_VERDICT).drop(_VERDICT)
    likely = retrieved.with_row_index("@item").filter(retrieved.hash_rows().is_in(wanted.hash_rows().implode()))
    flags = np.zeros(len(retrieved), dtype=bool)
    flags[likely.join(wanted, on=list(names), how="semi")["@item"].to_numpy()] = True
    if len(judged) and len(flags) and not flags.any():
        _refuse_unrelated(retrieved, judged, items.origin, judgements.origin)
    return retrieved, flags, judged.rename({_VERDICT: "relevant"})


def _refuse_unrelated(retrieved: pl.DataFrame, judged: pl.DataFrame, origin: str, judged_origin: str) -> None:
    """With no query or no document in common, the two name them otherwise. A few documents named alike are misses."""
    query, document = retrieved.columns[0], retrieved.columns[-1]
    for name in (query, document):
        ours, theirs = (side[name].unique(maintain_order=True) for side in (retrieved, judged))
        if ours.is_in(theirs.implode()).any():
            continue
        if name == query or not named_alike(spelled(ours), spelled(theirs)):
            raise InputError(
                f"No {name} of {origin} ({listing(ours, 3)}) is in {judged_origin} ({listing(theirs, 3)})."
            )


def repeats(table: pl.DataFrame) -> Flags:
    """Flag each row that came before. Sorting hashes tells far more quickly whether there can be any."""
    if run_starts(np.sort(table.hash_rows().to_numpy())).all():
        return np.zeros(len(table), dtype=bool)
    return table.select(~pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()


def _shared_keys(items: Source, judgements: Source, by: list[str], document: str | None) -> dict[str, str]:
    """Map the items' key columns to the judgements', with the document last."""
    names = {name: name for name in by if name in judgements.boxes.columns}
    ours, theirs = (find_column(side.boxes, QUERY, side.origin) for side in (items, judgements))
    if ours and theirs:
        names = {ours: theirs} | names
    elif not names and (ours or theirs):
        raise InputError(f"{items.origin} and {judgements.origin} share no query column. Name it 'query' in both.")
    ours, theirs = (named_column(side.boxes, document, DOCUMENT, side.origin) for side in (items, judgements))
    return names | {ours: theirs}


def _alike(ours: pl.Series, theirs: pl.Series) -> tuple[pl.Series, pl.Series]:
    if ours.dtype == theirs.dtype and ours.dtype != pl.Categorical:
        return ours, theirs
    if ours.dtype.is_integer() and theirs.dtype.is_integer():
        return ours.cast(pl.Int128), theirs.cast(pl.Int128)
    return spelled(ours), spelled(theirs)

"""What `boxscore rank` prints."""

from typing import Any, Unpack

import polars as pl

from boxscore.formats.columns import QUERY, find_column
from boxscore.formats.trec import read_items
from boxscore.ranking import measures
from boxscore.ranking.ranked import Options, rank
from boxscore.text import display

_MOST_GROUPS_SHOWN = 50


def printout(
    frame: Any,
    by: list[str],
    k: list[int],
    interpolation: measures.Interpolation | None,
    as_json: bool,
    **options: Unpack[Options],
) -> str:
    """Without `by`, a table with a query column is grouped by it."""
    source = read_items(frame, "ranking")
    if not by and (query := find_column(source.boxes, QUERY, source.origin)):
        by = [query]
    ranked = rank(source, by, **options)
    groups = measures.areas_by_group(ranked, interpolation).collect()
    name = "map" if by else "ap"
    summary = measures.mean_over_groups(groups.lazy(), [], {"ap": name}).collect()
    defined = len(groups) - groups["ap"].null_count()
    results: dict[str, pl.DataFrame] = {}
    if k:
        names = {name: name for name in ("precision", "recall")} | {"ap": name}
        results["at_k"] = measures.mean_over_groups(measures.measures_at_k(ranked, k), ["k"], names).collect()
    if by:
        results["groups"] = groups
    if as_json:
        return display.as_json(
            {"summary": summary.row(0, named=True)} | {key: table.to_dicts() for key, table in results.items()}
        )

    title = f"{len(ranked.items):,} items, {ranked.references.sum():,} relevant"
    if by:
        title += f"; {defined:,} of {len(groups):,} groups by {', '.join(groups.columns[:-1])} have something relevant"
    sections = [f"{display.printable(title)}\n{display.text_table(summary)}"]
    if k:
        sections.append(display.text_table(results["at_k"], keys=1))
    if by and len(groups) <= _MOST_GROUPS_SHOWN:
        sections.append(display.text_table(groups, keys=groups.width - 1))
    return "\n\n".join(sections)

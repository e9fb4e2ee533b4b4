"""Results as text for a terminal and as HTML for a notebook. Users' text is only ever shown as text."""

import html
import json
import re
from collections.abc import Sequence

import msgspec
import polars as pl
from rich.cells import cell_len

UNDEFINED = "-"


def shown(value: object) -> str:
    if value is None:
        return UNDEFINED
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if type(value) is int else printable(str(value))


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def as_json(results: object) -> str:
    """msgspec knows dates, and writes NaN as null; json keeps the output ASCII, which any terminal can take."""
    return json.dumps(msgspec.json.decode(msgspec.json.encode(results)))


def text_table(table: pl.DataFrame, keys: int = 0) -> str:
    """Lay a table out in full, never cut to a width. The first `keys` columns name the rows."""
    columns = []
    for place, cells in enumerate(_cells(table, keys)):
        width = max(map(cell_len, cells))
        padding = [" " * (width - cell_len(cell)) for cell in cells]
        columns.append([cell + pad if place < keys else pad + cell for cell, pad in zip(cells, padding, strict=True)])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def html_summary(title: str, table: pl.DataFrame, notes: Sequence[str]) -> str:
    head, *rows = (list(map(html.escape, row)) for row in zip(*_cells(table, 0), strict=True))
    body = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return (
        f"<p>{html.escape(title)}</p>"
        f"<table><thead><tr>{''.join(f'<th>{name}</th>' for name in head)}</tr></thead><tbody>{body}</tbody></table>"
        + "".join(f"<p>{html.escape(note)}</p>" for note in notes)
    )


def _cells(table: pl.DataFrame, keys: int) -> list[list[str]]:
    """By column, with the name first. Keys are shown as they are, not rounded or grouped like figures."""
    return [
        [
            printable(column.name),
            *(shown(str(value) if place < keys and value is not None else value) for value in column),
        ]
        for place, column in enumerate(table)
    ]

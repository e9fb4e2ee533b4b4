"""Results for a terminal, a notebook or a pull request. Users' text is only ever shown as text."""

import html
import json
import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import polars as pl
from rich.cells import cell_len

UNDEFINED = "-"
# A figure, or letters and digits with the punctuation of a sentence. Markdown and GitHub do nothing with these.
_PLAIN_WORD = re.compile(r"""-?|<\d[\d.]*|[("']*(?!www\.)[+-]?[^\W_]+([-_.,'][^\W_]+)*[%)"'.,:;]*""", re.IGNORECASE)


class Section(NamedTuple):
    title: str | None
    table: pl.DataFrame | None
    keys: int = 0  # How many of the first columns name the rows.
    notes: Sequence[str] = ()


def shown(value: object) -> str:
    if value is None:
        return UNDEFINED
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if type(value) is int else printable(str(value))


def shown_key(value: object) -> str:
    """A key is shown as it is, not rounded or grouped like a figure."""
    return shown(None if value is None else str(value))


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


def as_text(sections: Sequence[Section]) -> str:
    blocks = (
        [printable(title or ""), "" if table is None else text_table(table, keys), *map(printable, notes)]
        for title, table, keys, notes in sections
    )
    return "\n\n".join("\n".join(filter(None, lines)) for lines in blocks if any(lines))


def as_html(sections: Sequence[Section]) -> str:
    parts = []
    for title, table, keys, notes in sections:
        parts += [f"<p>{html.escape(title)}</p>"] if title else []
        parts += [] if table is None else [_html_table(table, keys)]
        parts += [f"<p>{html.escape(note)}</p>" for note in notes]
    return "".join(parts)


def as_markdown(sections: Sequence[Section]) -> str:
    blocks = []
    for title, table, keys, notes in sections:
        blocks += [f"#### {_markdown_sentence(title)}"] if title else []
        blocks += [] if table is None else [_markdown_table(table, keys)]
        blocks += ["\n".join(f"- {_markdown_sentence(note)}" for note in notes)] if notes else []
    return "\n\n".join(blocks)


def html_summary(title: str, table: pl.DataFrame, notes: Sequence[str]) -> str:
    return as_html([Section(title, table, notes=notes)])


def _html_table(table: pl.DataFrame, keys: int) -> str:
    head, *rows = (list(map(html.escape, row)) for row in zip(*_cells(table, keys), strict=True))
    body = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f"<table><thead><tr>{''.join(f'<th>{name}</th>' for name in head)}</tr></thead><tbody>{body}</tbody></table>"


def _markdown_table(table: pl.DataFrame, keys: int) -> str:
    def cell(text: str) -> str:
        is_plain = all(map(_PLAIN_WORD.fullmatch, text.split(" ")))
        return text if is_plain else _code_span(text).replace("|", "\\|")

    head, *rows = (list(map(cell, row)) for row in zip(*_cells(table, keys), strict=True))
    rule = [":--" if place < keys else "--:" for place in range(table.width)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))


def _markdown_sentence(text: str) -> str:
    words = [word if _PLAIN_WORD.fullmatch(word) else _code_span(word) for word in printable(text).split()]
    return re.sub(r"^(-|\d+[.)])(?= )", r"`\1`", " ".join(words))  # Such a start would open a list.


def _code_span(text: str) -> str:
    """Backslashes would not do: GitHub still makes mentions and links of escaped text."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _cells(table: pl.DataFrame, keys: int) -> list[list[str]]:
    """By column, with the name first."""
    return [
        [printable(column.name), *map(shown_key if place < keys else shown, column)]
        for place, column in enumerate(table)
    ]

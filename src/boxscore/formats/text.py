"""Bytes to text, and text to typed columns."""

import json
import os
from collections.abc import Collection, Sequence
from pathlib import Path

import polars as pl

from boxscore.errors import InputError
from boxscore.formats.columns import holds_names

_GROUPED = r"^[+-]?[1-9]\d{0,2}(?:SEPARATOR\d{3})+(?:POINT\d*)?$"
_NUMBER_LIKE = r"^[+-]?[\d.,]*\d[\d.,]*(?:[eE][+-]?\d+)?\s?%?$"


def read_bytes(path: str | Path) -> bytes:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path for each of a million files is slow)
        return file.readall()


def read_text(path: str | Path) -> str:
    """Read UTF-8, UTF-16 or UTF-32. Other encodings cannot be told apart, so they are refused."""
    data = read_bytes(path)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: the text is not UTF-8. Save the file with UTF-8 encoding.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def stems(paths: Sequence[str]) -> pl.Series:
    """Name each file without its ending, and without the folders that all share."""
    shared = os.path.commonprefix(paths).rfind(os.sep) + 1  # noqa: RUF071 (it is cut back to a whole folder)
    names = pl.Series("image", paths, pl.String).str.slice(shared).str.replace(r"\.[^./\\]*$", "")
    return names.str.replace_all(os.sep, "/", literal=True)


def as_integers(text: pl.Series) -> pl.Series:
    """Return text as integers if that loses nothing, or else unchanged."""
    numbers = text.cast(pl.Int64, strict=False)
    same = numbers.null_count() == text.null_count() and numbers.cast(pl.String).equals(text)
    return numbers if same else text


def typed(table: pl.DataFrame, ids: Collection[str], decimal_comma: bool = False) -> pl.DataFrame:
    """Give each column of text its type. `ids` become integers only if that loses nothing: 007 stays text.

    A file's numbers share one convention, so 1,234 is read by the file's other numbers, and failing those by
    `decimal_comma`. Where nothing settles it, it stays text, and is refused if it is needed.
    """
    text = [column for column in table if column.dtype == pl.String]
    plain = table.select(pl.col(pl.String).cast(pl.Float64, strict=False))
    numbers = {c.name: plain[c.name] for c in text if plain[c.name].null_count() == c.null_count()}
    local = [c for c in text if c.name not in (*numbers, *ids) and c.str.contains(_NUMBER_LIKE).all()]
    if local:
        candidates = [*local, *(table[name] for name in numbers if name not in ids)]
        decimal_comma = decimal_comma and any(column.str.contains(",", literal=True).any() for column in local)
        read = _local_numbers(candidates, decimal_comma)
        # Only a spreadsheet that writes decimal commas turns 1234 into 1.234, which looks plain.
        numbers = numbers | read if decimal_comma else read | numbers
    columns = []
    for column in text:
        number = numbers.get(column.name)
        if holds_names(column.name):
            continue
        if column.name in ids or number is None:
            columns.append(as_integers(column))
        elif (number == number.round()).all():  # Whole numbers may be ids too: too long for a float, or with zeros.
            whole = as_integers(column)
            columns.append(
                number if whole.dtype == pl.String and not column.str.contains(r"^(0\d+|\d{16,})$").any() else whole
            )
        else:
            columns.append(number)
    return table.with_columns(columns)


def _local_numbers(columns: list[pl.Series], decimal_comma: bool) -> dict[str, pl.Series]:
    def grouped(column: pl.Series, separator: str, point: str) -> pl.Series:
        return column.str.contains(_GROUPED.replace("SEPARATOR", f"[{separator}]").replace("POINT", f"[{point}]"))

    def is_point(mark: str, other: str) -> bool:
        """Whether some number uses the mark in a way that a thousands separator cannot be used."""
        return any((c.str.contains(mark, literal=True) & ~grouped(c, mark, other)).any() for c in columns)

    comma, point = is_point(",", "."), is_point(".", ",")
    comma = comma or (decimal_comma and not point)
    numbers = {}
    for column in columns:
        text = column.str.strip_chars_end("% \u00a0")
        if comma != point:
            separator, mark = (".", ",") if comma else (",", ".")
            text = text.str.replace_all(separator, "", literal=True).zip_with(grouped(text, separator, mark), text)
        number = (text.str.replace(",", ".", literal=True) if comma else text).cast(pl.Float64, strict=False)
        if number.null_count() == column.null_count():
            percent = (text + "e-2").str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            numbers[column.name] = percent.zip_with(column.str.ends_with("%"), number)
    return numbers

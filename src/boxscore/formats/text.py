"""Bytes to text, and text to typed columns."""

import io
import json
import os
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from boxscore.arrays import together
from boxscore.errors import InputError
from boxscore.formats.columns import holds_names
from boxscore.formats.source import FILE

_SMALL_FILE = 32_768
_FOR_READING = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_GROUPED = r"^[+-]?[1-9]\d{0,2}(?:SEPARATOR\d{3})+(?:POINT\d*)?$"
_NUMBER_LIKE = r"^[+-]?[\d.,]*\d[\d.,]*(?:[eE][+-]?\d+)?\s?%?$"


def read_bytes(path: str | Path) -> bytes:
    """A file object would take half as long again over each of many small files."""
    file = os.open(path, _FOR_READING)
    try:
        data = os.read(file, _SMALL_FILE)
        if len(data) < _SMALL_FILE and not os.read(file, 1):
            return data
        os.lseek(file, 0, os.SEEK_SET)
        return io.FileIO(file, closefd=False).readall()
    finally:
        os.close(file)


def read_utf8(path: str | Path) -> bytes:
    """Read UTF-8, UTF-16 or UTF-32, with any line ends. Other encodings cannot be told apart, so they are refused."""
    data = read_bytes(path)
    try:
        data = data if data.isascii() and 0 not in data else data.decode(json.detect_encoding(data)).encode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: the text is not UTF-8. Save the file with UTF-8 encoding.") from None
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def read_text(path: str | Path) -> str:
    return read_utf8(path).decode()


def stems(paths: Sequence[str]) -> pl.Series:
    """Name each file without its ending, and without the folders that all share."""
    shared = os.path.commonprefix(paths).rfind(os.sep) + 1  # noqa: RUF071 (it is cut back to a whole folder)
    names = pl.Series("image", paths, pl.String).str.slice(shared).str.replace(r"\.[^./\\]*$", "")
    return names.str.replace_all(os.sep, "/", literal=True)


def trimmed(text: pl.Series) -> pl.Series:
    """Strip the spaces around text, and make what is then empty null."""
    text = text.str.strip_chars()
    return text.replace("", None) if (text == "").any() else text


def _parsed(text: pl.Series, dtype: type[pl.DataType]) -> pl.Series | None:
    """Return the text as numbers, if all of it is. Mostly the first value tells that it is not."""
    if len(text) and text[0] is not None and text.head(1).cast(dtype, strict=False).has_nulls():
        return None
    numbers = text.cast(dtype, strict=False)
    return numbers if numbers.null_count() == text.null_count() else None


def as_integers(text: pl.Series) -> pl.Series:
    """Return text as integers if that loses nothing, or else unchanged."""
    if text.dtype != pl.String or (numbers := _parsed(text, pl.Int64)) is None:
        return text
    signed_or_padded = text.filter((text < "1") & (text != "0"))
    return text if len(signed_or_padded) and signed_or_padded.str.contains(r"^(?:[+0]|-0)").any() else numbers


def typed(table: pl.DataFrame, ids: Collection[str], decimal_comma: bool = False) -> pl.DataFrame:
    """Trim each column of text and give it its type. `ids` become integers only if that loses nothing: 007 stays text.

    A file's numbers share one convention, so 1,234 is read by the file's other numbers, and failing those by
    `decimal_comma`. Where nothing settles it, it stays text, and is refused if it is needed.
    """
    # Without its name: a Series takes one such as ^a$ for a pattern.
    texts = {each.name: each.alias("") for each in table if each.dtype == pl.String and each.name != FILE}
    jobs = [partial(_read, text, holds_names(name), name in ids) for name, text in texts.items()]
    read = dict(zip(texts, together(len(table) * len(jobs), *jobs) if jobs else [], strict=True))
    texts = {name: text for name, (text, _) in read.items()}
    numbers = {name: found for name, (_, found) in read.items() if found is not None}
    words = [name for name in texts if name not in (*numbers, *ids) and not holds_names(name)]
    if local := {name: texts[name] for name in words if _look_like_numbers(texts[name])}:
        plain = {name: texts[name] for name, found in numbers.items() if found.dtype.is_float()}
        decimal_comma = decimal_comma and any(text.str.contains(",", literal=True).any() for text in local.values())
        again = _local_numbers(local | plain, decimal_comma)
        # Only a spreadsheet that writes decimal commas turns 1234 into 1.234, which looks plain.
        numbers = numbers | again if decimal_comma else again | numbers
    return pl.DataFrame(table.to_dict() | texts | {name: _unless_ids(numbers[name], texts[name]) for name in numbers})


def _read(text: pl.Series, is_name: bool, is_id: bool) -> tuple[pl.Series, pl.Series | None]:
    """Return the trimmed text, and its numbers if it is plain numbers. What parses has nothing to trim."""

    def numbers(text: pl.Series) -> pl.Series | None:
        if (whole := as_integers(text)) is not text:
            return whole
        return None if is_id else _parsed(text, pl.Float64)

    if not is_name and (found := numbers(text)) is not None:
        return text, found
    text = trimmed(text)
    return text, None if is_name else numbers(text)


def _look_like_numbers(text: pl.Series) -> bool:
    return all(some.str.contains(_NUMBER_LIKE).all() for some in (text.head(1), text))


def _unless_ids(numbers: pl.Series, text: pl.Series) -> pl.Series:
    """Whole numbers may be ids too: too long for a float, or with zeros."""
    if not numbers.dtype.is_float() or not all(each.is_integer() for each in numbers.head(9).drop_nulls()):
        return numbers
    return text if (numbers == numbers.round()).all() and text.str.contains(r"^(0\d+|\d{16,})$").any() else numbers


def _local_numbers(columns: dict[str, pl.Series], decimal_comma: bool) -> dict[str, pl.Series]:
    def grouped(column: pl.Series, separator: str, point: str) -> pl.Series:
        return column.str.contains(_GROUPED.replace("SEPARATOR", f"[{separator}]").replace("POINT", f"[{point}]"))

    def is_point(mark: str, other: str) -> bool:
        """Whether some number uses the mark in a way that a thousands separator cannot be used."""
        return any((c.str.contains(mark, literal=True) & ~grouped(c, mark, other)).any() for c in columns.values())

    comma, point = is_point(",", "."), is_point(".", ",")
    comma = comma or (decimal_comma and not point)
    numbers = {}
    for name, column in columns.items():
        text = column.str.strip_chars_end("% \u00a0")
        if comma != point:
            separator, mark = (".", ",") if comma else (",", ".")
            text = text.str.replace_all(separator, "", literal=True).zip_with(grouped(text, separator, mark), text)
        number = (text.str.replace(",", ".", literal=True) if comma else text).cast(pl.Float64, strict=False)
        if number.null_count() == column.null_count():
            percent = (text + "e-2").str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            numbers[name] = percent.zip_with(column.str.ends_with("%"), number)
    return numbers

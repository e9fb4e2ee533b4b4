"""Bytes to text, and text to typed columns."""

import bz2
import gzip
import io
import json
import lzma
import os
import re
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from boxscore.basics.arrays import together
from boxscore.errors import InputError
from boxscore.formats.columns import holds_names
from boxscore.formats.source import FILE

COMPRESSIONS: dict[str, Callable[[str | Path], Any]] = {
    ".gz": gzip.open,
    ".gzip": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_ENDING = r"(?i)\.[^./\\]*({})?$".format("|".join(map(re.escape, COMPRESSIONS)))
MOST_UNPACKED_BYTES = 4 * 10**9
_OTHER_ENCODING: ContextVar[str | None] = ContextVar("encoding", default=None)
_SMALL_FILE = 32_768
_FOR_READING = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_GROUPED = r"^[+-]?[1-9]\d{0,2}(?:SEPARATOR\d{3})+(?:POINT\d*)?$"
_NUMBER_LIKE = r"^[+-]?[\d.,]*\d[\d.,]*(?:[eE][+-]?\d+)?\s?%?$"


def read_bytes(path: str | Path) -> bytes:
    """Read a file, unpacking it if it is compressed."""
    if is_compressed(path):
        return _unpacked(path)
    # A file object would take half as long again over each of many small files.
    file = os.open(path, _FOR_READING)
    try:
        data = os.read(file, _SMALL_FILE)
        if len(data) < _SMALL_FILE and not os.read(file, 1):
            return data
        os.lseek(file, 0, os.SEEK_SET)
        return io.FileIO(file, closefd=False).readall()
    finally:
        os.close(file)


def is_compressed(path: str | Path) -> bool:
    return str(path).lower().endswith(tuple(COMPRESSIONS))


def _unpacked(path: str | Path) -> bytes:
    data = io.BytesIO()
    with COMPRESSIONS[Path(path).suffix.lower()](path) as file:
        try:
            while data.write(file.read(1 << 24)):
                if data.tell() > MOST_UNPACKED_BYTES:
                    raise InputError(f"{path} unpacks to more than {MOST_UNPACKED_BYTES:,} bytes. Unpack it first.")
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"{path} is cut off or damaged: {error}.") from None
    return data.getvalue()


@contextmanager
def other_encoding(encoding: str | None) -> Iterator[None]:
    """Within this block, read files that are not Unicode with this encoding. Unicode files are read as ever."""
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, TypeError):
        raise InputError(f"Unknown encoding {encoding!r}. Examples: 'cp1252', 'cp1251', 'shift_jis'.") from None
    token = _OTHER_ENCODING.set(encoding or _OTHER_ENCODING.get())
    try:
        yield
    finally:
        _OTHER_ENCODING.reset(token)


def decoded(data: bytes, path: str | Path, encoding: str | None = None) -> str:
    """Without an `encoding`, the text is UTF-8, UTF-16 or UTF-32. Others cannot be told apart."""
    try:
        return data.decode(encoding or json.detect_encoding(data))
    except (UnicodeError, LookupError) as error:
        if not encoding and (other := _OTHER_ENCODING.get()):
            return decoded(data, path, other)
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{path}, line {line}: the text is not {encoding or 'UTF-8'}. Save the file as UTF-8, or name its "
            "encoding with encoding= (--encoding): Excel in Western languages writes cp1252."
        ) from None


def read_utf8(path: str | Path) -> bytes:
    """Read text with any line ends."""
    data = read_bytes(path)
    data = data if data.isascii() and 0 not in data else decoded(data, path).encode()
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def read_text(path: str | Path) -> str:
    return read_utf8(path).decode()


def stems(paths: Sequence[str], origin: str = "") -> pl.Series:
    """Name each file without its ending, and without the folders that all share. A folder that * matched stays."""
    bounds = [min(paths), max(paths), *([origin] if "*" in origin else [])] if paths else [""]
    shared = 0
    for folders in zip(*(each.split(os.sep)[:-1] for each in bounds), strict=False):  # noqa: PTH206 (kept as typed)
        if len(set(folders)) > 1:
            break
        shared += len(folders[0]) + 1
    names = pl.Series("image", paths, pl.String).str.slice(shared).str.replace(_ENDING, "")
    return names.str.replace_all(os.sep, "/", literal=True)


def short_names(paths: Sequence[str]) -> dict[str, str]:
    """What tells each file from the others: `gate` for gate.csv, and for gate/boxes.csv beside yard/boxes.csv."""
    names = stems(paths)
    while names.str.contains("/", literal=True).all() and names.str.extract("([^/]*)$").n_unique() == 1:
        names = names.str.replace("/[^/]*$", "")
    return dict(zip(paths, names, strict=True))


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

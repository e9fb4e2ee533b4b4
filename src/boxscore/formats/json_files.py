"""Open a JSON file, and word its syntax errors for the user."""

import json
import mmap
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from boxscore.basics.arrays import Integers
from boxscore.errors import InputError
from boxscore.formats.text import decoded, is_compressed, read_bytes

Parsed = TypeVar("Parsed")


def parse_json(
    path: Path, parse: Callable[[memoryview], Parsed], data: bytearray | None = None, lines: Integers | None = None
) -> Parsed:
    """Apply a parser that is built on msgspec to a file, or to `data` in which its `lines` start at these bytes."""
    text = memoryview(_mapped(path) if data is None else data)
    try:
        try:
            return parse(text)
        except (msgspec.DecodeError, UnicodeError) as error:
            if "truncated" in str(error):
                raise InputError(f"{path} is not valid JSON: it is empty or cut off (truncated).") from None
            # Most detectors write Python's dialect, which has NaN and Infinity too.
            return parse(memoryview(msgspec.json.encode(json.loads(decoded(bytes(text), path), parse_int=_integer))))
    except json.JSONDecodeError as error:
        hint = " If it has one record a line, name it .jsonl." if error.msg == "Extra data" else ""
        line, column = error.lineno, error.colno
        if lines is not None:
            byte = len(error.doc[: error.pos].encode())
            line = max(int(lines[:-1].searchsorted(byte, side="right")), 1)
            column, hint = byte - int(lines[line - 1]) + 1, ""
        raise InputError(f"{path}, line {line}, column {column}: not valid JSON ({error.msg}).{hint}") from None
    except (RecursionError, UnicodeError, msgspec.DecodeError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None


def _integer(digits: str) -> int:
    try:
        return int(digits)
    except ValueError:
        raise msgspec.DecodeError(f"a number has {len(digits):,} digits") from None


def _mapped(path: Path) -> mmap.mmap | bytes:
    if is_compressed(path):
        return read_bytes(path)
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.stat().st_size else b""

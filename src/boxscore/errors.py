"""The one exception that boxscore raises for what a user gave it, and help with checking and quoting that."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any


class InputError(ValueError):
    """A file, table or option cannot be used. The message names the place and the cause."""


def listing(values: Iterable[object], most: int = 12) -> str:
    """Quote the first few values for a message."""
    first = [repr(value) for value in islice(values, most + 1)]
    return ", ".join(first[:most]) + (", ..." if len(first) > most else "") or "none"


def one_or_many(given: Any) -> list[Any]:
    """An option that takes one value or several. Text, a mapping or a table is one value, for the caller to check."""
    if getattr(given, "ndim", None) == 0:
        return [given.item()]
    is_many = (
        isinstance(given, Iterable) and not isinstance(given, str | Mapping) and not hasattr(type(given), "columns")
    )
    return list(given) if is_many else [given]

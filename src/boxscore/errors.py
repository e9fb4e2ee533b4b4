"""The one exception that boxscore raises for what a user gave it."""

from collections.abc import Iterable
from itertools import islice


class InputError(ValueError):
    """A file, table or option cannot be used. The message names the place and the cause."""


def listing(values: Iterable[object], most: int = 12) -> str:
    """Quote the first few values for a message."""
    first = [repr(value) for value in islice(values, most + 1)]
    return ", ".join(first[:most]) + (", ..." if len(first) > most else "") or "none"

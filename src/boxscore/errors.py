"""The one exception that boxscore raises for what a user gave it, and help with checking and quoting that."""

import math
from collections.abc import Iterable, Mapping
from itertools import islice
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """A file, table or option cannot be used. The message names the place and the cause."""


class TooManyPairsError(InputError):
    """More boxes overlap than can be held. A report then leaves out the section that needs them."""


class UnusedClassMapError(InputError):
    """No entry of a class map fits. Among several models, that is a fault only if it holds for all."""


def listing(values: Iterable[object], most: int = 12) -> str:
    """Quote the first few values for a message."""
    first = [repr(value) for value in islice(values, most + 1)]
    return ", ".join(first[:most]) + (", ..." if len(first) > most else "") or "none"


def as_options(options: Mapping[str, Any]) -> str:
    """Write options for advice, as keywords and as flags: `class_offset=1 (--class-offset 1)`."""
    flags = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            flags.append(flag)
        elif isinstance(value, int) and value < 0:  # After a space, it would look like another flag.
            flags.append(f"{flag}={value}")
        else:
            flags.append(f"{flag} {','.join(value) if isinstance(value, list) else value}")
    keywords = ", ".join(f"{name}={value!r}" for name, value in options.items())
    return f"{keywords} ({' '.join(flags)})"


def checked_number(name: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        bounds = f"of {low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be a number {bounds}, not {value!r}.")
    return float(value)


def checked_count(name: str, value: Any, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}.")
    return int(value)


def one_or_many(given: Any) -> list[Any]:
    """An option that takes one value or several. Text, a mapping or a table is one value, for the caller to check."""
    if getattr(given, "ndim", None) == 0:
        return [given.item()]
    is_many = (
        isinstance(given, Iterable) and not isinstance(given, str | Mapping) and not hasattr(type(given), "columns")
    )
    return list(given) if is_many else [given]

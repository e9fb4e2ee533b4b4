"""Read the values of options: lists, numbers, and the limits of a gate."""

from typing import TYPE_CHECKING, TypeVar

from boxscore.errors import InputError

if TYPE_CHECKING:
    from boxscore.protocols import Protocol

Number = TypeVar("Number", int, float)


def split(values: list[str] | None) -> list[str]:
    """An option may be repeated, or hold a list with commas."""
    return [part.strip() for value in values or [] for part in value.split(",")]


def numbers(values: list[str], kind: type[Number], advice: str) -> list[Number]:
    try:
        return [kind(value) for value in split(values)]
    except ValueError:
        raise InputError(f"{advice}, not {','.join(values)!r}.") from None


def gate_limits(values: list[str] | None, protocol: "Protocol", option: str) -> dict[str, float] | None:
    """Read `AP50=0.4`, or a bare number for the protocol's first metric."""
    from boxscore.gates import checked_limits

    if values is None:
        return None
    limits: dict[str, float] = {}
    for entry in split(values):
        name, _, number = entry.rpartition("=")
        name = name.strip() or protocol.metrics[0].name
        try:
            limit = float(number)
        except ValueError:
            raise InputError(
                f"{option} takes a number, or a metric and a number as in AP50=0.4, not {entry!r}."
            ) from None
        if limits.setdefault(name, limit) is not limit:
            raise InputError(f"{option} gives {name} two limits.")
    return checked_limits(limits, protocol, option)

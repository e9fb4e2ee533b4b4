"""Read the values of options: lists, numbers, and the limits of a gate."""

from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from boxscore.basics.paths import local_path
from boxscore.errors import InputError

if TYPE_CHECKING:
    from boxscore.api.gates import Limits
    from boxscore.metrics.thresholds import Threshold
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


def threshold_of(text: str | None) -> "Threshold | None":
    """A number, or a file of thresholds as `operating_points` gives them."""
    from boxscore.formats import read_table
    from boxscore.formats.source import FILE, LINE

    if text is None:
        return None
    with suppress(ValueError):
        return float(text)
    if not local_path(text).exists():
        raise InputError(f"--threshold takes a number or a file of thresholds, and {text!r} is neither.")
    return read_table(text, "thresholds").boxes.drop(FILE, LINE, strict=False)


def class_map_of(values: list[str] | None) -> dict[str, str | None] | None:
    """Read `couch=sofa,tv=`, where an empty name drops the class, or a YAML or JSON file of such a mapping."""
    from boxscore.formats.data_yaml import load_yaml
    from boxscore.formats.files import reading

    if values is None:
        return None
    if len(values) == 1 and "=" not in values[0] and (path := local_path(values[0])).is_file():
        with reading(path):
            return {old: None if new in ("", "null", "~") else new for old, new in load_yaml(path).items()}
    class_map: dict[str, str | None] = {}
    for entry in split(values):
        old, equals, new = (part.strip() for part in entry.partition("="))
        if not (old and equals):
            raise InputError(f"--class-map takes a YAML or JSON file, or entries as in couch=sofa,tv=, not {entry!r}.")
        if class_map.setdefault(old, new or None) != (new or None):
            raise InputError(f"--class-map has two entries for {old!r}.")
    return class_map


def gate_limits(values: list[str] | None, protocol: "Protocol", option: str, *, has_threshold: bool) -> "Limits | None":
    """Read `AP50=0.4` or `recall/person=0.8`, or a bare number for the protocol's first metric."""
    from boxscore.api.gates import checked_limits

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
    checked = checked_limits(limits, protocol, option, has_threshold=has_threshold)
    return limit if "=" not in "".join(values) else checked

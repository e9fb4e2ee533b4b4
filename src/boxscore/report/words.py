"""Numbers and names as the reports say them."""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import ROUND_FLOOR, Context, Decimal
from pathlib import PureWindowsPath

import numpy as np

from boxscore.protocols import Metric, Protocol
from boxscore.text.display import printable

ERRORS = {
    "class": "the right place with the wrong class",
    "location": "the right class, but too little overlap",
    "both": "the wrong class and too little overlap",
    "duplicate": "a second box on an object already found",
    "background": "a box where nothing is labelled",
    "missed": "an object that no detection comes near",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith(('s', 'x')) else 's'}"


def class_name(label: object) -> str:
    return printable(str(label))


def joined(parts: Sequence[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else "".join(parts)


def without_folders(values: Sequence[object]) -> list[str]:
    """Values as text. Paths from outside keep only as much of their ends as tells them apart: a report gets sent on."""
    names = ["(none)" if value is None else str(value) for value in values]
    paths = {name: parts for name in names if (parts := _outside_path(name))}
    others = set(names) - set(paths)
    ends: dict[str, str] = {}
    for depth in range(1, min(map(len, paths.values()), default=0) + 1):
        ends = {name: "/".join(parts[-depth:]) for name, parts in paths.items()}
        if len(set(ends.values()) - others) == len(paths):
            break
    else:  # No ends tell them apart.
        uses = Counter([*others, *(parts[-1] for parts in paths.values())])
        ends = {
            name: f"{parts[-1]} ({place})" if uses[parts[-1]] > 1 else parts[-1]
            for place, (name, parts) in enumerate(paths.items(), start=1)
        }
    return [printable(ends.get(name, name)) for name in names]


def _outside_path(name: str) -> tuple[str, ...]:
    """The folders and name of a path that starts at a root, at home or above the working folder. Otherwise nothing."""
    path = PureWindowsPath(re.sub(r"^(?:file:|~[^/\\]*|\.\.)[/\\]+", "/", name))
    return tuple(part for part in path.parts[1:] if part != "..") if path.root else ()


def written_threshold(threshold: float) -> str:
    """Rounded down, so that it accepts the score that it stands for, and finely where scores crowd towards 0 or 1."""
    with np.errstate(over="ignore"):
        exact = Decimal(str(single) if float(single := np.float32(threshold)) == threshold else repr(threshold))
    room = min((distance for distance in (abs(exact), abs(1 - exact)) if distance), default=Decimal(1))
    step = Decimal(1).scaleb(min(room.adjusted() - 2, -3))
    return str(float(exact.quantize(step, ROUND_FLOOR, Context(prec=400))))


def metric_meanings(protocol: Protocol) -> dict[str, str]:
    first, last = protocol.iou_limits[0], protocol.iou_limits[-1]
    limits = f"IoU {first:g}" + (f"\N{EN DASH}{last:g}" if last > first else "")
    frequencies = {"r": "rare", "c": "common", "f": "frequent"}

    def meaning(metric: Metric) -> str:
        if metric.size or metric.frequency:
            return metric.size or frequencies[metric.frequency or ""]
        if metric.kind == "AR" and (cap := metric.cap or protocol.max_detections):
            return f"top {cap:,}"
        return limits if metric.iou is None else f"IoU {metric.iou:g}"

    return {metric.name: meaning(metric) for metric in protocol.metrics}

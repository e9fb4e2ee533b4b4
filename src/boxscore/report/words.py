"""Numbers and names as the reports say them."""

from collections.abc import Sequence
from pathlib import PureWindowsPath

from boxscore.display import printable
from boxscore.protocols import Metric, Protocol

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
    """Values as text. Absolute paths keep only as much of their ends as tells them apart: a report gets sent on."""
    names = ["none" if value is None else str(value) for value in values]
    paths = {name: path.parts[1:] for name in names if (path := PureWindowsPath(name)).root and path.parts[1:]}
    ends: dict[str, str] = {}
    for depth in range(1, max(map(len, paths.values()), default=0) + 1):
        ends = {name: "/".join(parts[-depth:]) for name, parts in paths.items()}
        if len(set(ends.values())) == len(set(paths.values())):
            break
    return [printable(ends.get(name, name)) for name in names]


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

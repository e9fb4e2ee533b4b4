"""Protocols: the rules of each benchmark, as frozen data that the stages read."""

import dataclasses
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, get_args, get_origin

from boxscore.errors import InputError, listing, one_or_many

# As NumPy's linspace gives them to the official tools: the ninth is not quite 0.9.
COCO_IOU_LIMITS = (0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.8999999999999999, 0.95)

AreaRange = tuple[float, float]
Geometry = Literal["continuous", "inclusive", "float32"]
Interpolation = Literal["101-point", "11-point", "all-point", "trapezoid", "trapezoid-sloped"]


def _coco_sizes(largest: float) -> dict[str, AreaRange]:
    return {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, largest)}


class Metric(NamedTuple):
    """One figure of a summary: a mean over IoU limits and the classes with references, or a rate."""

    name: str
    kind: Literal["AP", "AR", "rate"]
    iou: float | None = None
    size: str | None = None
    cap: int | None = None
    frequency: str | None = None


RATES_AT_THRESHOLD = tuple(Metric(name, "rate") for name in ("precision", "recall", "f1"))


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """The rules of an evaluation. The defaults are those of `standard`.

    `Protocol.named("coco").replace(max_detections=300)` changes a field of a known protocol.
    docs/protocols.md explains each field.
    """

    name: str = "standard"
    iou_limits: tuple[float, ...] = COCO_IOU_LIMITS
    interpolation: Interpolation = "101-point"
    sizes: Mapping[str, AreaRange] = field(default_factory=lambda: _coco_sizes(math.inf), hash=False)
    max_area: float = math.inf
    max_detections: int | None = None
    cap_per: Literal["image and class", "image", "class"] = "image and class"
    candidates: Literal["free", "best"] = "free"
    iou_ties: Literal["last", "first"] = "last"
    score_ties: Literal["image", "row"] = "image"
    crowd: Literal["absorb", "credit", "ignore", "count", "drop"] = "absorb"
    ignore: Literal["once", "reusable", "count"] = "once"
    geometry: Geometry = "continuous"
    drop_empty: Literal["none", "detections", "both"] = "none"
    drop_repeats: Literal[False, True] = False
    verified_only: Literal[False, True] = False
    hierarchy: Literal[False, True] = False
    class_agnostic: Literal[False, True] = False
    summary: tuple[str, ...] = ("AP", "AP50", "AP75", "AP{size}", "AR{cap}", "AR{size}")

    def __post_init__(self) -> None:
        object.__setattr__(self, "iou_limits", checked_limits(self.iou_limits))
        object.__setattr__(self, "sizes", _checked_sizes(self.sizes))
        object.__setattr__(self, "summary", tuple(self.summary))
        cap = self.max_detections
        if cap is not None:
            if not isinstance(cap, Integral) or cap < 1:
                raise InputError(f"max_detections must be a whole number of 1 or more, not {cap!r}.")
            object.__setattr__(self, "max_detections", int(cap))
        if not (isinstance(self.max_area, Real) and self.max_area >= 0):
            raise InputError(f"max_area must be a number of square pixels, not {self.max_area!r}.")
        object.__setattr__(self, "max_area", float(self.max_area))
        for entry in dataclasses.fields(self):
            if get_origin(entry.type) is Literal:
                value, choices = getattr(self, entry.name), get_args(entry.type)
                if value not in choices:
                    raise InputError(f"{entry.name} must be one of {listing(choices)}, not {value!r}.")
                object.__setattr__(self, entry.name, choices[choices.index(value)])  # Plain, even if NumPy's.
        if not self.metrics:
            raise InputError("A protocol's summary needs at least one metric.")

    @staticmethod
    def named(name: str) -> "Protocol":
        """Return a built-in protocol."""
        if (key := str(name).lower()) not in PROTOCOLS:
            raise InputError(f"Unknown protocol {name!r}. Choose from {listing(PROTOCOLS)}.")
        return PROTOCOLS[key]

    def replace(self, **changes: Any) -> "Protocol":
        """Return a copy with some fields changed."""
        return dataclasses.replace(self, **changes)

    @cached_property
    def metrics(self) -> tuple[Metric, ...]:
        """The figures that `summary` names, in order."""
        found = {metric.name: metric for entry in self.summary for metric in self._metrics_named(entry)}
        return tuple(found.values())

    def _metrics_named(self, entry: str) -> list[Metric]:
        if not (parts := re.fullmatch(r"(AP|AR)(|[rcf]|[1-9]\d*|\{size\}|\{cap\})", entry)) or entry == "AP{cap}":
            raise InputError(f"Unknown summary metric {entry!r}. Examples: AP, AP50, AP{{size}}, AR10.")
        kind: Any = parts[1]
        match kind, parts[2]:
            case _, "":
                return [Metric(entry, kind)]
            case _, "r" | "c" | "f" as frequency:
                return [Metric(entry, kind, frequency=frequency)]
            case _, "{size}":
                short = {"small": "s", "medium": "m", "large": "l"}
                return [Metric(kind + short.get(size, f"_{size}"), kind, size=size) for size in self.sizes]
            case _, "{cap}":
                return [Metric(f"{kind}{self.max_detections or ''}", kind)]
            case "AP", percent:
                return [Metric(entry, kind, iou=checked_limits(int(percent) / 100)[0])]
            case _, cap:
                beyond_cap = int(cap) > (self.max_detections or math.inf)
                return [] if beyond_cap else [Metric(entry, kind, cap=int(cap))]

    @property
    def counting_limit(self) -> float:
        """The IoU limit at which the command line and the reports count: 0.5, or the lowest if it is not among them."""
        limits = [round(limit, 12) for limit in self.iou_limits if limit > 0]
        return 0.5 if 0.5 in limits or not limits else limits[0]

    @property
    def has_growing_cap(self) -> bool:
        """Ultralytics raises its usual cap to the most references in any image."""
        return (self.name, self.max_detections) == ("ultralytics", PROTOCOLS["ultralytics"].max_detections)

    def limit_near(self, iou: float) -> float:
        """Return this protocol's own spelling of an IoU limit, so that 0.9 finds COCO's ninth."""
        if not isinstance(iou, Real):
            raise InputError(f"iou must be one number from 0 to 1 here, not {iou!r}.")
        (wanted,) = checked_limits(iou)
        return next((limit for limit in self.iou_limits if abs(limit - wanted) < 1e-12), wanted)

    def __str__(self) -> str:
        """The name, with each field that differs from the built-in protocol of that name."""
        original = PROTOCOLS.get(self.name, self)
        changes = [
            f"{key}={value}" for key, value in dataclasses.asdict(self).items() if value != getattr(original, key)
        ]
        return f"{self.name} ({', '.join(changes)})" if changes else self.name


def checked_limits(iou: float | Iterable[float]) -> tuple[float, ...]:
    """Return one or more IoU limits as distinct, rising floats."""
    limits = one_or_many(iou)
    if not limits or not all(isinstance(limit, Real) and 0 <= float(limit) <= 1 for limit in limits):
        raise InputError(f"An IoU limit must be a number from 0 to 1, not {iou!r}.")
    return tuple(sorted({float(limit) for limit in limits}))


def _checked_sizes(sizes: Mapping[str, AreaRange]) -> dict[str, AreaRange]:
    advice = "sizes must map each name to a (lowest, highest) area in square pixels"
    try:
        ranges = {str(name): (float(low), float(high)) for name, (low, high) in sizes.items()}
    except (AttributeError, TypeError, ValueError):
        raise InputError(f"{advice}, not {sizes!r}.") from None
    if not all(low <= high for low, high in ranges.values()):
        raise InputError(f"{advice}, not {sizes!r}.")
    return ranges


_COCO = Protocol(
    name="coco",
    sizes=_coco_sizes(1e10),
    max_area=1e10,
    max_detections=100,
    ignore="count",
    summary=("AP", "AP50", "AP75", "AP{size}", "AR1", "AR10", "AR{cap}", "AR{size}"),
)
_LVIS = _COCO.replace(
    name="lvis",
    max_detections=300,
    cap_per="image",
    crowd="count",
    ignore="once",
    drop_empty="both",
    verified_only=True,
    summary=("AP", "AP50", "AP75", "AP{size}", "APr", "APc", "APf", "AR{cap}", "AR{size}"),
)
_VOC_2012 = Protocol(
    name="voc2012",
    iou_limits=(0.5,),
    interpolation="all-point",
    candidates="best",
    iou_ties="first",
    score_ties="row",
    crowd="ignore",
    ignore="reusable",
    geometry="inclusive",
    summary=("AP", "AR"),
)
_OPEN_IMAGES = _VOC_2012.replace(
    name="openimages",
    max_detections=10_000,
    crowd="credit",
    ignore="count",
    geometry="continuous",
    drop_empty="detections",
    verified_only=True,
    hierarchy=True,
)
_ULTRALYTICS = Protocol(
    name="ultralytics",
    iou_limits=tuple(percent / 100 for percent in range(50, 100, 5)),
    interpolation="trapezoid",
    max_detections=300,
    cap_per="image",
    iou_ties="first",
    score_ties="row",
    crowd="drop",
    ignore="count",
    geometry="float32",
    drop_repeats=True,
    summary=("AP", "AP50", "AP75"),
)
PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol(),
        _COCO,
        _LVIS,
        _VOC_2012.replace(name="voc2007", interpolation="11-point"),
        _VOC_2012,
        _OPEN_IMAGES,
        _ULTRALYTICS,
        _ULTRALYTICS.replace(
            name="ultralytics-8.3", candidates="best", iou_ties="last", interpolation="trapezoid-sloped"
        ),
    )
}

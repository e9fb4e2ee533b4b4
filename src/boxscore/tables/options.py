"""What a user may say about the inputs, where they do not say it themselves."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, get_args

import polars as pl

from boxscore.errors import InputError, listing, one_or_many
from boxscore.formats.source import BoxFormat, Role, Source, Units
from boxscore.tables.reading import Reading, Renamings


@dataclass(frozen=True)
class Side:
    """Overrides for the references or the detections."""

    box_format: BoxFormat | None = None
    units: Units | None = None

    def __post_init__(self) -> None:
        for name, value, choices in (("box format", self.box_format, BoxFormat), ("units", self.units, Units)):
            if value is not None and value not in get_args(choices):
                raise InputError(f"The {name} must be one of {listing(get_args(choices))}, not {value!r}.")


@dataclass(frozen=True)
class Continuation:
    """What an evaluation hands on when one of its sides is replaced. Its list of classes may then grow."""

    reading: Reading | None
    new_entries: Renamings  # Those of the class map that the user has added this time.
    image_labels: pl.DataFrame  # `image`, `label` and `status`.
    added_columns: dict[Role, list[str]]  # Those that `tidy` gave a side, and that were never the user's.


_KEYWORDS = ("subset", "class_offset", "class_positions", "coco_ids", "detection_origin")
_OF_A_SIDE = {"box_format": ("lists", "box_format")} | {
    f"{role[:-1]}_{field}": (role, field) for role in get_args(Role) for field in ("box_format", "units")
}


@dataclass(frozen=True)
class Options:
    images: Source | None = None
    classes: pl.DataFrame | None = None  # `label`, and perhaps `id` and more.
    image_labels: Source | None = None
    hierarchy: pl.DataFrame | None = None  # `label` and `parent`.
    subset: bool = False
    lists: Side = Side()  # For a table's list column.
    references: Side = Side()
    detections: Side = Side()
    class_offset: int | None = None
    class_positions: bool | None = None
    coco_ids: bool | None = None
    image_columns: tuple[str, ...] | None = None
    detection_origin: int | None = None
    class_map: Renamings = ()
    class_agnostic: bool = False
    as_pycocotools: bool = False  # A COCO file's boxes, areas and flags are taken as written, placeholders too.
    cap_grows: bool = False  # To the most references in any image.
    classes_by: Literal["name", "id"] | None = None  # For digits that could be either. The boxes settle it.
    continues: Continuation | None = None

    def __post_init__(self) -> None:
        if self.detection_origin not in (None, 0, 1):
            raise InputError(f"detection_origin must be 0 or 1, not {self.detection_origin!r}.")
        if not isinstance(self.class_offset, Integral | None):
            raise InputError(f"class_offset must be a whole number, not {self.class_offset!r}.")
        columns = self.image_columns
        if columns is not None and not (columns and all(isinstance(name, str) and name for name in columns)):
            raise InputError(f"image_columns must be a list of column names, not {columns!r}.")

    def with_keywords(self, **keywords: Any) -> "Options":
        """With options under the names that users know. One that is None changes nothing."""
        changes: dict[str, Any] = {}
        for name, value in keywords.items():
            if name not in (known := (*_KEYWORDS, *_OF_A_SIDE, "image_columns", "class_map")):
                raise InputError(f"There is no option {name!r} here. Choose from {listing(known, 20)}.")
            if value is None:
                continue
            if name in _OF_A_SIDE:
                side, field = _OF_A_SIDE[name]
                changes[side] = dataclasses.replace(changes.get(side, getattr(self, side)), **{field: value})
            elif name == "image_columns":
                changes[name] = tuple(
                    map(str.strip, value.split(",")) if isinstance(value, str) else one_or_many(value)
                )
            else:
                changes[name] = as_renamings(value) if name == "class_map" else value
        return dataclasses.replace(self, **changes)

    def for_one_side(self) -> "Options":
        """Without the tables, which checking one side does not need, and which are heavy to send to a worker."""
        continues = self.continues and dataclasses.replace(self.continues, image_labels=pl.DataFrame())
        return dataclasses.replace(
            self, images=None, classes=None, image_labels=None, hierarchy=None, continues=continues
        )

    def of(self, role: Role) -> Side:
        return self.references if role == "references" else self.detections

    @property
    def numbering_is_set(self) -> bool:
        return any(each is not None for each in (self.class_offset, self.class_positions, self.coco_ids))


def as_renamings(class_map: Any) -> Renamings:
    if not isinstance(class_map, Mapping) or not all(
        isinstance(old, str | Integral) and isinstance(new, str | Integral | None) and new != ""
        for old, new in class_map.items()
    ):
        raise InputError(
            'class_map must map classes to classes, or to None to drop them, as in {"couch": "sofa", "tv": None}, '
            f"not {class_map!r:.80}."
        )
    return tuple((str(old), None if new is None else str(new)) for old, new in class_map.items())

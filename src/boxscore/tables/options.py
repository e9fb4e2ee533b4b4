"""What a user may say about the inputs, where they do not say it themselves."""

import dataclasses
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, get_args

import polars as pl

from boxscore.errors import InputError, listing
from boxscore.formats.source import BoxFormat, Role, Source, Units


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
    class_agnostic: bool = False
    as_pycocotools: bool = False  # A COCO file's boxes, areas and flags are taken as written, placeholders too.
    cap_grows: bool = False  # To the most references in any image.
    classes_by: Literal["name", "id"] | None = None  # For digits that could be either. The boxes settle it.

    def __post_init__(self) -> None:
        if self.detection_origin not in (None, 0, 1):
            raise InputError(f"detection_origin must be 0 or 1, not {self.detection_origin!r}.")
        if not isinstance(self.class_offset, Integral | None):
            raise InputError(f"class_offset must be a whole number, not {self.class_offset!r}.")
        columns = self.image_columns
        if columns is not None and not (columns and all(isinstance(name, str) and name for name in columns)):
            raise InputError(f"image_columns must be a list of column names, not {columns!r}.")

    def for_one_side(self) -> "Options":
        """Without the tables, which checking one side does not need, and which are heavy to send to a worker."""
        return dataclasses.replace(self, images=None, classes=None, image_labels=None, hierarchy=None)

    def of(self, role: Role) -> Side:
        return self.references if role == "references" else self.detections

    @property
    def numbering_is_set(self) -> bool:
        return any(each is not None for each in (self.class_offset, self.class_positions, self.coco_ids))

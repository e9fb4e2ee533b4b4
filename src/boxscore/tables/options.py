"""What a user may say about the inputs, where they do not say it themselves."""

from dataclasses import dataclass
from typing import get_args

import polars as pl

from boxscore.errors import InputError, listing
from boxscore.formats.source import BoxFormat, Source, Units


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

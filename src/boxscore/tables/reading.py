"""The record of how the two sides were read and joined."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from boxscore.basics.arrays import Integers, flagged
from boxscore.tables.ids import UNKNOWN

Renamings = tuple[tuple[str, str | None], ...]  # Each class and what it becomes, as text. None drops it.


@dataclass(frozen=True)
class SideReading:
    format: str
    box_format: str
    units: str
    origin: int = 0  # The number of the first pixel, which was taken off every corner.

    def __str__(self) -> str:
        return f"{self.format} ({self.box_format}, {self.units}{' counted from 1' if self.origin else ''})"


@dataclass(frozen=True)
class JoinReading:
    """What images or classes were joined by, and how many have boxes on both sides or on one."""

    by: str
    both: int
    references_only: int
    detections_only: int
    left_out: int = 0  # Those with boxes that `subset` left out.

    @classmethod
    def of(cls, by: str, references: Integers, detections: Integers, *, left_out: int = 0) -> Self:
        """From the indices that each side's boxes use."""
        true, found = (side[side != UNKNOWN] for side in (references, detections))
        size = int(max(true.max(initial=0), found.max(initial=0))) + 1
        in_true, in_found = flagged(true, size), flagged(found, size)
        both, references_only, detections_only = (
            int(np.count_nonzero(flags)) for flags in (in_true & in_found, in_true & ~in_found, in_found & ~in_true)
        )
        return cls(by, both, references_only, detections_only, left_out)

    def __str__(self) -> str:
        others = {
            "with references only": self.references_only,
            "with detections only": self.detections_only,
            "left out": self.left_out,
        }
        counts = [f"{self.both:,} on both sides", *(f"{count:,} {words}" for words, count in others.items() if count)]
        return f"by {self.by} ({', '.join(counts)})"


@dataclass(frozen=True)
class Reading:
    """How each side was read, and how their images and classes were joined. As text, it is one line."""

    references: SideReading
    detections: SideReading
    images: JoinReading
    classes: JoinReading
    images_are_listed: bool  # False where the images are just those that some box names.
    image_columns: tuple[str, ...] = ()  # Those that name an image together, if several do.
    class_map: Renamings = ()
    unused_in_class_map: tuple[str, ...] = ()
    # For reading another side in the same way. If a map or a subset has changed the classes, each one that was read:
    # its id, its label, and the label that it has now or None.
    original_classes: tuple[tuple[int | str | None, int | str, int | str | None], ...] = field(
        default=(), compare=False, repr=False
    )
    is_subset: bool = field(default=False, compare=False, repr=False)  # `subset` has chosen the images since.

    def __str__(self) -> str:
        used = [new for old, new in self.class_map if old not in self.unused_in_class_map]
        mapped = (
            f" The class map renamed {len(used) - used.count(None)} and dropped {used.count(None)}." if used else ""
        )
        return (
            f"Read references as {self.references} and detections as {self.detections}; "
            f"joined images {self.images} and classes {self.classes}.{mapped}"
        )

"""A candidate is another reading of the input, with the boxes as they would be under it."""

from typing import Any, NamedTuple

import polars as pl

from boxscore.analysis.misreadings.sample import FAR_BETTER

Sides = tuple[pl.DataFrame, pl.DataFrame]  # References and detections.

SIDE_NAMES = ("reference", "detection")
# A reading needs fewer matches when something else speaks for it, such as corners that are all in order.
FEW, SOME, SEVERAL, MANY = 3, 5, 8, 20


class Candidate(NamedTuple):
    """A reading is borne out if it makes `least` matches, and fits `margin` times as well as the present one."""

    message: str
    now: Sides
    instead: Sides
    least: int
    margin: float = FAR_BETTER
    is_fitted: bool = False  # It is the best of many, so it must do well, and gives way to a plain reading.
    moves_boxes: bool = False  # `instead` has the same rows as `now`, with other corners.
    changes: dict[str, Any] | None = None  # For a dialect: the options under which it is taken unasked.

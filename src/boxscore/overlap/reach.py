"""The cheap test that a pair must pass before its IoU is worth measuring.

A reference that covers a share of a detection reaches the detection's core: what is left after trimming
that share from each side. From a share of 0.5 up, the core is the detection's centre.
"""

from functools import lru_cache

import polars as pl

from boxscore.protocols import Geometry

AXES = ("x", "y")
_ROUNDING_MARGIN = 0.01  # As a share of the reference's side.


@lru_cache(maxsize=32)  # On small inputs, building these expressions anew is a cost that shows.
def reach_test(trim: float, geometry: Geometry) -> tuple[list[pl.Expr], list[pl.Expr], pl.Expr]:
    """The columns that detections and references bring to the join, and the condition on those."""
    ours, theirs, conditions = {}, {}, []
    for axis in AXES:
        low, high = f"core_{axis}1", f"core_{axis}{1 if trim == 0.5 else 2}"
        ours[low], ours[high] = core(axis, trim, geometry)
        theirs[f"from_{axis}"], theirs[f"to_{axis}"] = extent(axis, geometry)
        conditions += [pl.col(high) >= pl.col(f"from_{axis}"), pl.col(low) <= pl.col(f"to_{axis}")]
    # Rounding to float32 keeps every true comparison true, and halves what the join moves.
    left, right = ([edge.cast(pl.Float32).alias(name) for name, edge in side.items()] for side in (ours, theirs))
    return left, right, pl.all_horizontal(conditions)


def core(axis: str, trim: float, geometry: Geometry) -> tuple[pl.Expr, pl.Expr]:
    """The two edges of a detection's core."""
    low, high = _edges(axis, geometry)
    centre = (low + high) * 0.5
    if trim == 0.5:
        return centre, centre
    radius = (high - low) * (0.5 - trim)
    return centre - radius, centre + radius


def extent(axis: str, geometry: Geometry) -> tuple[pl.Expr, pl.Expr]:
    """The two edges of a reference, widened so that rounding loses no pair."""
    low, high = _edges(axis, geometry)
    margin = (high - low) * _ROUNDING_MARGIN
    return low - margin, high + margin


def _edges(axis: str, geometry: Geometry) -> tuple[pl.Expr, pl.Expr]:
    high = pl.col(f"{axis}2")
    return pl.col(f"{axis}1"), high + 1 if geometry == "inclusive" else high

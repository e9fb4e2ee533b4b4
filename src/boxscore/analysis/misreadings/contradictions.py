"""What the boxes and their columns say against the present reading, however good or bad the model is."""

import re

import numpy as np
import polars as pl

from boxscore.analysis.misreadings.candidate import SIDE_NAMES
from boxscore.analysis.misreadings.sample import Sample, close_pairs, spread_over
from boxscore.errors import InputError, as_options
from boxscore.formats.columns import FRAMES, find_column, is_known
from boxscore.tables.ids import positions, spelled
from boxscore.tables.keys import is_among
from boxscore.tables.units import SIZES, refuse_other_sizes

_OF_ONE_BOX = re.compile(r"(?i)^id$|index|unnamed|track|obj|instance|identity|ann|class|categ|label|occlu|trunc|visib")
_OF_A_SOURCE = re.compile(
    r"(?i)cam|video|locat|view|source|tile|patch|station|plot|device|trap|batch|episode"
    r"|(?:^|[ _-])(?:rig|take|log|run|segment)(?:$|[ _-])"
)


def refuse_contradictions(sample: Sample) -> None:
    _refuse_normalised_as_pixels(sample)
    _refuse_other_stated_sizes(sample)
    if sample.options.image_columns is None:
        _refuse_matches_across_cameras(sample)


def _refuse_normalised_as_pixels(sample: Sample) -> None:
    """Most boxes decide, so that one past the edge cannot turn normalised boxes into pixels."""
    sides, given = (sample.dataset.references, sample.dataset.detections), sample.given
    far = [np.maximum(*(spread_over(side[name].to_numpy()) for name in ("x2", "y2"))) for side in sides]
    if not any(((edges > 0) & (edges <= 1)).any() for edges in far):
        return
    for edges, side, own in zip(far, sample.built.linked, given, strict=True):
        shares, pixels = np.count_nonzero((edges < 1) & (edges > 0)), np.count_nonzero(edges >= 4)
        if min(shares, pixels) >= max(2, len(edges) / 20) and not (own.units or side.conversion.is_normalised):
            raise InputError(
                f"Some boxes of {side.boxes.source.origin} lie between 0 and 1, so they look normalised, and others "
                "are in pixels. Write them all in one unit."
            )
    are_shares = [(edges <= 1).mean() >= 0.7 and (edges % 1).any() for edges in far]
    linked = sample.built.linked
    if not (
        doubted := [s for s in (0, 1) if are_shares[s] and not (given[s].units or linked[s].conversion.is_normalised)]
    ):
        return
    if all(are_shares) and all(linked[side].boxes.source.units is None for side in doubted):
        cause = "but for a few that lie far outside"
    elif np.median(far[1 - doubted[0]]) >= 4:
        cause = "and the other side is in pixels"
    else:
        return
    names = [SIDE_NAMES[side] for side in doubted]
    raise InputError(
        f"The {' and '.join(f'{name}s' for name in names)} lie between 0 and 1, so they look normalised, {cause}. "
        f"Set {as_options({f'{name}_units': 'normalised' for name in names})}."
    )


def _refuse_other_stated_sizes(sample: Sample) -> None:
    stated = [_stated_sizes(sample, side) for side in (0, 1) if sample.given[side].units != "pixels"]
    lists = [(sample.dataset.images, "the list of images"), *filter(None, stated)]
    for place, (first, first_origin) in enumerate(lists[1:], start=1):
        for second, second_origin in lists[:place]:
            refuse_other_sizes(first, first_origin, second, second_origin, positions(first["image"], second["image"]))


def _stated_sizes(sample: Sample, side: int) -> tuple[pl.DataFrame, str] | None:
    """A table may give its pictures' sizes in every row. Beside corners, a `width` may also be the box's."""
    dataset, origin = sample.dataset, sample.built.linked[side].boxes.source.origin
    columns = (dataset.reference_columns, dataset.detection_columns)[side]
    names = [find_column(columns, (f"image_{size}", f"img_{size}", size), origin) for size in SIZES]
    if not all(name and columns[name].dtype.is_numeric() for name in names):
        return None
    boxes = (sample.references, sample.all_detections)[side]
    table = boxes.with_columns(
        columns[str(name)].gather(boxes["at"]).alias(size) for name, size in zip(names, SIZES, strict=True)
    )
    sizes = table.select("image_index", *SIZES).unique(maintain_order=True)
    holds_box = (
        (table["width"] >= table["x2"] - 1)
        & (table["height"] >= table["y2"] - 1)
        & (table["width"] > table["x2"] - table["x1"] + 1)
    )
    if sizes["image_index"].is_duplicated().any() or holds_box.sum() <= len(table) / 2:
        return None
    return sizes.with_columns(dataset.images["image"].gather(sizes["image_index"])), origin


def _refuse_matches_across_cameras(sample: Sample) -> None:
    """Refuse a column that may be a camera if most matches agree in it, but some join two of its values."""
    dataset, main = sample.dataset, sample.built.linked[0].boxes.images.columns["image"]
    ours, theirs = dataset.reference_columns, dataset.detection_columns
    shared = [name for name in ours.columns if name in theirs and _may_be_a_camera(name, main)]
    if not (names := [name for name in shared if _holds_ids(ours[name]) and _holds_ids(theirs[name])]):
        return
    pairs = close_pairs(sample.references, sample.all_detections)
    for name in names:
        true = spelled(ours[name].alias("").gather(sample.references["at"].gather(pairs["reference"])))
        found = spelled(theirs[name].alias("").gather(sample.all_detections["at"].gather(pairs["detection"])))
        if len(pairs) / 3 <= (true == found).sum() < (true == found).count():
            groups = sample.built.images.columns[:-1]
            raise InputError(
                f"Detections match references of the same {main!r} and another {name!r}. If each {name!r} has "
                f"images of its own, set {as_options({'image_columns': [*groups, name, main]})}. If it describes a "
                f"box, set {as_options({'image_columns': [*groups, main]})}."
            )


def _may_be_a_camera(name: str, image_column: str) -> bool:
    """Beside a frame number it may have any name, except those of columns about one box."""
    if is_known(name) or _OF_ONE_BOX.search(name):
        return False
    return is_among(image_column, FRAMES) or bool(_OF_A_SOURCE.search(name))


def _holds_ids(column: pl.Series) -> bool:
    return column.dtype.is_integer() or column.dtype in (pl.String, pl.Categorical, pl.Enum)

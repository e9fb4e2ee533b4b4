"""A blank line in a names file is spacing, or holds the place of an id. The ids in use tell which."""

import numpy as np
import polars as pl

from boxscore.errors import InputError
from boxscore.formats.source import FILE, LINE
from boxscore.formats.text import as_integers
from boxscore.tables.boxes import Boxes
from boxscore.tables.class_lists import from_ultralytics
from boxscore.tables.ids import spelled
from boxscore.tables.options import Options


def settle_blank_lines(
    first: pl.DataFrame | None, second: pl.DataFrame | None, references: Boxes, detections: Boxes, options: Options
) -> tuple[pl.DataFrame | None, pl.DataFrame | None]:
    """Return the references' and the detections' lists of classes, each with the ids that its file means."""
    if not any(each is not None and LINE in each for each in (first, second)):
        return first, second
    true, found = _ids_in_use(references), {id + (options.class_offset or 0) for id in _ids_in_use(detections)}
    is_offset_unknown = options.class_offset is None and from_ultralytics(references, detections)
    if is_offset_unknown or options.class_positions or options.coco_ids:
        found = set()
    if second is None or (first is not None and first.drop(FILE, strict=False).equals(second.drop(FILE, strict=False))):
        # A stray class among the detections must not overrule the references.
        return _settled(first, true, true | found), _settled(second, true, true | found)
    return _settled(first, true), _settled(second, found)


def _ids_in_use(side: Boxes) -> set[int]:
    ids = as_integers(spelled(side.labels.distinct["label"]))
    return set(ids) if ids.dtype.is_integer() else set()


def _settled(classes: pl.DataFrame | None, *evidence: set[int]) -> pl.DataFrame | None:
    if classes is None or LINE not in classes:
        return classes
    places = classes[LINE].cast(pl.Int64) - 1
    skipping, counting = classes.drop(FILE, LINE), classes.drop(FILE, LINE).with_columns(id=places)
    for used in evidence:
        fits = [used <= set(reading["id"]) for reading in (skipping, counting)]
        if fits[0] != fits[1]:
            return skipping if fits[0] else counting
    first_blank, gaps = (places != skipping["id"]).arg_true()[0], set(np.diff(places))
    is_spaced_out = len(places) > 2 and len(gaps) == 1 and 1 not in gaps
    if is_spaced_out or max(evidence[-1], default=-1) < first_blank:
        return skipping
    raise InputError(
        f"{classes[FILE][0]}, line {first_blank + 1} is blank, and the class ids in use do not tell whether "
        f"{classes['label'][first_blank]!r} is class {first_blank} or {places[first_blank]}. Remove the blank "
        "lines, or write a name on each that stands for an id."
    )

"""Which list gives the names of each side's class ids, and how names are compared."""

import numpy as np
import polars as pl

from boxscore.arrays import Integers
from boxscore.formats.columns import CLASS_IDS, find_column
from boxscore.formats.poses import UNSETTLED
from boxscore.tables.boxes import Boxes
from boxscore.tables.ids import UNKNOWN, best_positions, listed_once, positions, spelled


def class_lists(
    references: Boxes, detections: Boxes, given: pl.DataFrame | None
) -> tuple[pl.DataFrame | None, pl.DataFrame | None]:
    """Return each side's classes by `id` and `label`. The detections' is None if it is the references'.

    The user's list is for a side that has none. If both have one, it overrides those of label folders.
    """
    sides = (references, detections)
    lists = [side.source.classes for side in sides]
    if given is not None and "id" in given.columns:
        takers = [own is None for own in lists]
        takers = takers if any(takers) else [side.source.format != "coco" for side in sides]
        lists = [given if takes else own for takes, own in zip(takers, lists, strict=True)]
    if lists[1] is lists[0]:
        lists[1] = None
    if lists[0] is None:
        lists[0] = _beside(references, CLASS_IDS)
    if lists[1] is None and given is None:
        lists[1] = _beside(detections, (*CLASS_IDS, "class", "name"))
    first, second = (None if own is None else _tidied(own, side) for own, side in zip(lists, sides, strict=True))
    return first, second


def from_ultralytics(references: Boxes, detections: Boxes) -> bool:
    """Whether the detections may be its predictions.json, which has numbered classes in several ways."""
    return references.source.format in ("yolo", UNSETTLED) and detections.source.format == "coco"


def _tidied(classes: pl.DataFrame, side: Boxes) -> pl.DataFrame:
    classes = listed_once(classes, "id", "class", side.source.origin)
    label = classes["label"] if "label" in classes.columns else classes["id"]
    if label.has_nulls():
        label = spelled(label).fill_null(spelled(classes["id"]))
    return pl.DataFrame({"label": label} | classes.drop("label", strict=False).to_dict())


def _beside(side: Boxes, spellings: tuple[str, ...]) -> pl.DataFrame | None:
    """A table with class names in one column and their ids in another lists its classes by the way."""
    if not (name := find_column(side.user_columns, spellings, side.source.origin)):
        return None
    labels, other = side.labels.distinct, side.user_columns[name]
    kinds = ("label", "id") if labels.dtype == pl.String else ("id", "label")
    fits = other.dtype.is_integer() if labels.dtype == pl.String else other.dtype == pl.String
    if not fits or (partners := side.labels.partners(other)) is None:
        return None
    return pl.DataFrame(dict(zip(kinds, (labels, partners), strict=True)))


def look_up(wanted: pl.Series, classes: pl.DataFrame, source_format: str) -> Integers:
    """Text is a name before it is an id, except in COCO files, where it is always meant as an id."""
    by_name_first = wanted.dtype == pl.String and source_format != "coco"
    found = best_positions((wanted, classes[name]) for name in (("label", "id") if by_name_first else ("id", "label")))
    return by_name(wanted, classes, found)


def by_name(names: pl.Series, classes: pl.DataFrame, found: Integers | None = None) -> Integers:
    """Look up by exact name, unless that is done, and then what is left by folded name."""
    found = positions(names, classes["label"]) if found is None else found
    if UNKNOWN not in found or not names.dtype == classes["label"].dtype == pl.String:
        return found
    return np.where(found == UNKNOWN, positions(_folded(names), _folded(classes["label"])), found)


def one_spelling_each(names: pl.Series, detected: pl.Series) -> pl.Series:
    """Of names that only typing tells apart, keep those that the detections use, or else the first."""
    if names.dtype != pl.String:
        return names
    table = pl.DataFrame({"folded": _folded(names), "used": names.is_in(spelled(detected).implode())})
    kept = pl.col("used") | (pl.col("folded").is_first_distinct() & ~pl.col("used").any().over("folded"))
    return names.filter(table.select(kept).to_series())


def _folded(names: pl.Series) -> pl.Series:
    """Names without the differences that typing makes. A single letter keeps its case: it may be a glyph."""
    text = spelled(names).str.normalize("NFKC").str.replace_all(r"[\s_]+", " ").str.strip_chars_end(". ")
    return text.str.to_lowercase().zip_with(text.str.len_chars() > 1, spelled(names))

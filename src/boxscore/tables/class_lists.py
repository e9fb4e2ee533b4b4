"""Which list gives the names of each side's class ids, and how names are compared."""

from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.basics.arrays import Integers
from boxscore.errors import InputError, listing
from boxscore.formats.columns import CLASS_IDS, holds_names, plain
from boxscore.tables.boxes import Boxes
from boxscore.tables.ids import UNKNOWN, listed_once, most_found, positions, spelled
from boxscore.tables.keys import is_among


class Labels(NamedTuple):
    """A side's distinct classes. With one column there are no `names`, and the `ids` may be names too."""

    ids: pl.Series
    names: pl.Series | None


def labels_of(side: Boxes, references: pl.DataFrame | None) -> Labels:
    """Tell ids from names among the side's class columns. `references` are the classes that it will be joined to."""
    keys, columns = side.labels.distinct, side.labels.columns
    label, main = keys["label"], columns.get("label", "")
    if keys.width == 1 or (side.source.format == "coco" and side.source.classes is not None):  # Its list names its ids.
        return Labels(label, None)
    is_id = side.source.format == "coco" or is_among(main, CLASS_IDS) or (are_numbers(label) and not holds_names(main))
    if not is_id:
        has_ids = "id" in keys and not keys["id"].has_nulls() and goes_one_to_one(keys["id"], label)
        return Labels(keys["id"], label) if has_ids else Labels(label, None)
    if "name" not in keys or not keys["name"].count():
        return Labels(label, None)
    name = pl.col("name").cast(pl.String).str.strip_chars().replace("", None)
    names = keys.select(name.fill_null(name.drop_nulls().first().over("label"))).to_series()
    # A column such as `name` or `category` may as well name each object, or a group of classes.
    is_plainly_names = holds_names(columns["name"]) and plain(columns["name"]) != "name"
    are_known = references is not None and (find(names, references["label"]) != UNKNOWN).any()
    if not (is_plainly_names or are_known or (not names.has_nulls() and goes_one_to_one(label, names))):
        return Labels(label, None)
    if names.has_nulls():
        raise InputError(
            f"{side.source.origin}: class {label.filter(names.is_null())[0]!r} has no {columns['name']!r}, and other "
            "classes have one. Name them all."
        )
    return Labels(label, names)


def has_one_name_each(ids: pl.Series, names: pl.Series) -> bool:
    return pl.DataFrame({"id": ids, "name": folded(names)}).n_unique() == ids.n_unique()


def goes_one_to_one(ids: pl.Series, names: pl.Series) -> bool:
    return has_one_name_each(ids, names) and ids.n_unique() == folded(names).n_unique()


def are_numbers(ids: pl.Series) -> bool:
    return ids.dtype.is_integer() or spelled(ids).str.contains("^-?[0-9]{1,18}$").all()


def has_names(classes: pl.DataFrame) -> bool:
    """Whether the labels are more than the ids over again."""
    return not are_numbers(classes["label"]) or not spelled(classes["label"]).equals(spelled(classes["id"]))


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
    first, second = (None if own is None else _tidied(own, side) for own, side in zip(lists, sides, strict=True))
    return first, second


def from_ultralytics(references: Boxes, detections: Boxes) -> bool:
    """Whether the detections may be its predictions.json, which has numbered classes in several ways."""
    formats = (references.source.format, detections.source.format)
    return formats == ("yolo", "coco") and detections.source.classes is None


def _tidied(classes: pl.DataFrame, side: Boxes) -> pl.DataFrame:
    classes = listed_once(classes, "id", "class", side.source.origin)
    label = classes["label"] if "label" in classes.columns else classes["id"]
    if label.has_nulls():
        label = spelled(label).fill_null(spelled(classes["id"]))
    return pl.DataFrame({"label": label} | classes.drop("label", strict=False).to_dict())


def look_up(wanted: pl.Series, classes: pl.DataFrame, source_format: str) -> Integers:
    """Text is a name before it is an id, except in COCO files, where it is always meant as an id."""
    first, second = ("label", "id") if wanted.dtype == pl.String and source_format != "coco" else ("id", "label")
    if UNKNOWN not in (places := find(wanted, classes[first])):
        return places
    return most_found([places, find(wanted, classes[second])])


def find(wanted: pl.Series, known: pl.Series) -> Integers:
    """Look classes up as they are written, and then what is left without the differences that typing makes."""
    places = positions(wanted, known)
    if UNKNOWN not in places or (wanted.dtype.is_integer() and known.dtype.is_integer()):
        return places
    return np.where(places == UNKNOWN, positions(folded(wanted), folded(known)), places)


def class_row(labels: pl.Series, name: object, option: str) -> int:
    """Where a class that the user has typed stands in the list."""
    if (row := find(pl.Series([str(name)]), labels)[0]) == UNKNOWN:
        raise InputError(f"{option}: there is no class {name!r}. The classes are {listing(labels, 20)}.")
    return int(row)


def one_spelling_each(names: pl.Series, detected: pl.Series) -> pl.Series:
    """Of names that only typing tells apart, keep those that the detections use, or else the first."""
    if names.dtype != pl.String:
        return names
    table = pl.DataFrame({"folded": folded(names), "used": names.is_in(spelled(detected).implode())})
    kept = pl.col("used") | (pl.col("folded").is_first_distinct() & ~pl.col("used").any().over("folded"))
    return names.filter(table.select(kept).to_series())


def folded(names: pl.Series) -> pl.Series:
    """Names without the differences that typing makes. A single letter keeps its case: it may be a glyph."""
    text = spelled(names).str.normalize("NFKC").str.replace_all(r"[\s_]+", " ").str.strip_chars_end(". ")
    lower = text.str.to_lowercase().str.replace_all(r"(\pL)[ -]+\b", "$1").str.replace(r"^0+([0-9]+)$", "$1")
    return lower.zip_with((text.str.len_chars() > 1).fill_null(True), spelled(names))

"""Which detections a threshold accepts."""

import math
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from boxscore.basics.arrays import Flags, Integers, columns_of, table_of
from boxscore.errors import InputError, listing, one_or_many
from boxscore.formats.columns import plain
from boxscore.formats.frames import as_frame
from boxscore.matching import Matcher, Scope
from boxscore.metrics.rates import RATES
from boxscore.metrics.slices import Slicing
from boxscore.tables import Dataset
from boxscore.tables.groups import group_numbers
from boxscore.tables.ids import UNKNOWN, best_positions, index_rows, positions, spelled

Threshold = float | Mapping[Any, float | None] | pl.DataFrame | pl.LazyFrame
_AFTER_THE_KEYS = ["threshold", "tp", "fp", "fn"]  # In a table from `operating_points`.


def as_scores(thresholds: Iterable[Any], dataset: Dataset) -> pl.Series:
    """Round thresholds as the scores were rounded, so that a float32 score of 0.7 passes 0.7."""
    return checked(thresholds).cast(dataset.detections["score"].dtype, strict=False)


def checked(thresholds: Any) -> pl.Series:
    values = one_or_many(thresholds)
    for value in values:
        if not isinstance(value, Real) or math.isnan(value):
            raise InputError(f"A threshold must be a number, not {value!r}.")
    return pl.Series("threshold", [float(value) for value in values], pl.Float64)


class Thresholds:
    """One threshold for all detections, or one for each class or slice. A null one accepts none."""

    def __init__(self, threshold: Threshold | None, slicing: Slicing) -> None:
        lists, self._slicing = slicing.run.lists, slicing
        if isinstance(threshold, Mapping):
            self._keys = pl.DataFrame({"label": [str(label) for label in threshold]}, {"label": pl.String})
            values: Iterable[Any] = threshold.values()
        elif hasattr(type(threshold), "columns"):
            table = _with_usual_spellings(as_frame(threshold, "the table of thresholds"), slicing)
            self._keys, values = _keys_of(table, slicing), table["threshold"]
        else:
            self._keys, values = pl.DataFrame(height=1), [-math.inf if threshold is None else threshold]
        self._values = as_scores([math.inf if value is None else value for value in values], lists).to_numpy()
        if self._keys.width:  # In memory, a detection that has no threshold is refused at once.
            self._rows(lists, 0)

    def accept(self, matcher: Matcher, scope: int = 0) -> Flags:
        """By detection: its score is at or above its threshold, in this scope of the slicing."""
        score = matcher.dataset.detections["score"].to_numpy()
        accepted: Flags = score >= (
            self._values.take(self._rows(matcher.dataset, scope)) if self._keys.width else self._values
        )
        return accepted

    def _rows(self, dataset: Dataset, scope: int) -> Integers:
        """Each detection's row in the table."""
        listed, wanted = np.zeros(len(self._keys), dtype=np.int64), np.zeros(len(dataset.detections), dtype=np.int64)
        for of_rows, of_detections in self._codes(dataset, scope):
            count = int(of_rows.max(initial=0)) + 2  # The last code is that of a value that no row has.
            listed, wanted = listed * count + of_rows, wanted * count + np.minimum(of_detections, count - 1)
        rows = index_rows(pl.Series(wanted), pl.Series(listed))
        if not (missing := rows == UNKNOWN).any():
            return rows
        lacking = dataset.detections.filter(missing)
        labels = dataset.classes["label"].gather(lacking["class_index"].unique().sort())
        if self._keys.columns == ["label"]:
            raise InputError(f"There is no threshold for the classes {listing(labels)}.")
        image, label = (
            dataset.images["image"][lacking["image_index"][0]],
            dataset.classes["label"][lacking["class_index"][0]],
        )
        raise InputError(
            f"The table of thresholds by {listing(self._keys.columns)} has no row for {len(lacking):,} detections, "
            f"such as one of class {label!r} in image {image!r}. Add rows; a null threshold accepts nothing."
        )

    def _codes(self, dataset: Dataset, scope: int) -> Iterator[tuple[Integers, Integers]]:
        """For each kind of key, a number for each row of the table and for each detection, equal where they agree."""
        protocol, keys, scope_keys = self._slicing.run.protocol, self._keys, self._slicing.scope_keys
        detections = dataset.detections
        if "label" in keys.columns:
            labels, of_rows = group_numbers(spelled(keys["label"]).to_frame(), len(keys))
            of_classes = best_positions((dataset.classes[name], labels["label"]) for name in ("label", "id"))
            yield of_rows, of_classes.take(detections["class_index"].to_numpy())
        slicing, done = self._slicing, {"label", *scope_keys.columns}
        # An expression in `by` goes before a column of its name.
        for listed, rows, index in (
            (slicing.image_keys, slicing.image_slice, "image_index"),
            (slicing.class_keys, slicing.class_slice, "class_index"),
            (dataset.images, None, "image_index"),
            (dataset.classes, None, "class_index"),
        ):
            if names := [name for name in keys.columns if name in listed.columns and name not in done]:
                of_rows, of_listed = _joint_codes(columns_of(keys, names), columns_of(listed, names))
                yield of_rows, (of_listed if rows is None else of_listed.take(rows)).take(detections[index].to_numpy())
                done.update(names)
        if names := [name for name in keys.columns if name in scope_keys.columns]:
            of_rows, of_scopes = _joint_codes(columns_of(keys, names), columns_of(scope_keys, names))
            yield of_rows, of_scopes[scope : scope + 1]
        if "size" in keys.columns and "size" not in done:
            sizes, area = list(protocol.sizes), detections["box_area"].to_numpy()
            holding = [Scope().within(size).holds(area, protocol) for size in sizes]
            of_rows = positions(keys["size"], pl.Series(sizes, dtype=pl.String))
            yield (
                np.minimum(of_rows, len(sizes)),
                np.select([*holding, area < 0], range(len(sizes) + 1), len(sizes) + 1),
            )


def _with_usual_spellings(table: pl.DataFrame, slicing: Slicing) -> pl.DataFrame:
    """A table that has been through a spreadsheet may have "Label" for "label"."""
    lists = slicing.run.lists
    usual = ["threshold", *RATES, "label", "size", *slicing.by, *lists.images.columns, *lists.classes.columns]
    spellings = {plain(name): name for name in usual if name not in table.columns}
    return table_of(
        column if column.name in usual else column.alias(spellings.pop(plain(column.name), column.name))
        for column in table
    )


def _keys_of(table: pl.DataFrame, slicing: Slicing) -> pl.DataFrame:
    """The columns of a table of thresholds that say whose each one is."""
    lists = slicing.run.lists
    columns = table.columns
    start = next((place for place in range(len(columns)) if columns[place:][:4] == _AFTER_THE_KEYS), 0)
    # What comes before the columns of `operating_points` is its keys. Another table may hold anything besides.
    candidates = columns[:start] if start else [name for name in columns if name not in ("threshold", *RATES, "reason")]
    everywhere = {"label", *(["size"] if lists.in_pixels else []), *lists.images.columns}
    if "label" not in columns or start:
        everywhere |= set(lists.classes.columns) - set(lists.reference_columns.columns)
    of_references = set(lists.reference_columns.columns) & set(candidates) - everywhere
    keys = columns_of(table, [name for name in candidates if name in everywhere or name in slicing.by])
    unknown = [name for name in columns[:start] if name not in keys.columns]
    if "threshold" in table.columns and not unknown and (len(table) == 1 if not keys.width else _are_distinct(keys)):
        return keys
    if names := [name for name in table.columns if name in of_references and name not in slicing.by]:
        raise InputError(
            f"These thresholds go by {listing(names)}, which references have and detections do not. "
            "They apply only to a table whose by= names those columns too, and not to a comparison or a report."
        )
    if unknown:
        raise InputError(f"These thresholds go by {listing(unknown)}, which this evaluation's images lack.")
    raise InputError(
        "A table of thresholds needs the column 'threshold', and one row for each value of its keys: 'label', 'size' "
        f"or columns of the images. This one has {len(table):,} rows and the columns {listing(table.columns)}."
    )


def _are_distinct(keys: pl.DataFrame) -> bool:
    return len(group_numbers(keys, len(keys))[0]) == len(keys)


def _joint_codes(listed: pl.DataFrame, known: pl.DataFrame) -> list[Integers]:
    """Columns of different types are compared as ids are, by their spelling."""
    columns = []
    for place, pair in enumerate(zip(listed, known, strict=True)):
        ours, theirs = (column.alias(str(place)) for column in pair)
        columns.append(pl.concat([ours, theirs] if ours.dtype == theirs.dtype else [spelled(ours), spelled(theirs)]))
    return np.split(group_numbers(pl.DataFrame(columns), len(listed) + len(known))[1], [len(listed)])

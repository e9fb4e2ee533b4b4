"""When two ids are exactly the same: 1, 1.0 and "1" are, while "007" and 7 are not."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from boxscore.basics.arrays import Integers
from boxscore.errors import InputError
from boxscore.formats.text import as_integers

UNKNOWN = np.uint32(2**32 - 1)
_ENOUGH_TO_EXPECT_OVERLAP = 5
_WHOLE = r"(?:0|[1-9][0-9]*)"


@dataclass(frozen=True, eq=False)
class Coded:
    """A column of ids as its distinct values, and for each row a code that stands for one of them."""

    distinct: pl.Series
    _slots: Integers  # The code of each distinct value.
    _codes: Integers

    @classmethod
    def of(cls, ids: pl.Series) -> Self:
        if (values := _small_integers(ids)) is not None:
            present = np.zeros(int(values.max()) + 1, dtype=bool)
            present[values] = True
            slots = np.flatnonzero(present)
            return cls(pl.Series(slots.astype(values.dtype)), slots, values)
        ids = ids if ids.dtype.is_numeric() else ids.cast(pl.String)
        codes = first_rows(ids.to_frame("id"))
        firsts = np.flatnonzero(codes == np.arange(len(codes), dtype=codes.dtype))
        order = (distinct := ids.gather(firsts)).arg_sort()
        return cls(distinct.gather(order).alias("id"), firsts.take(order.to_numpy()), codes)

    def at(self, row: int) -> object:
        return self.distinct[int(np.argmax(self._slots == self._codes[row]))]

    def head(self, rows: int) -> Self:
        """The first rows alone, with all the distinct values."""
        return type(self)(self.distinct, self._slots, self._codes[:rows])

    def spread(self, values: Integers) -> Integers:
        """Give each row the value of its id. `values` lies beside `distinct`."""
        table = np.empty(int(self._slots.max(initial=0)) + 1, dtype=np.uint32)
        table[self._slots] = values
        return table.take(self._codes)


def _small_integers(ids: pl.Series) -> Integers | None:
    """Small integers are their own codes, and marking a table is several times faster than hashing."""
    if not len(ids) or ids.dtype not in (pl.Int64, pl.Int32, pl.UInt32, pl.Int16, pl.UInt16):
        return None
    values = ids.to_numpy()
    return values if values.min() >= 0 and values.max() < 4 * len(ids) + 1_000_000 else None


def first_rows(table: pl.DataFrame) -> Integers:
    """Give each row the first row that equals it. That hashes the values once, where a join does twice."""
    return table.with_row_index().select(pl.col("index").first().over(table.columns)).to_series().to_numpy()


def spelled(ids: pl.Series) -> pl.Series:
    """Return the one text by which each id is compared."""
    if ids.dtype.is_integer():
        return ids.cast(pl.String)
    if ids.dtype.is_float():
        ids = ids.cast(pl.Float64).cast(pl.Decimal(38, 6), strict=False)
    text = ids.cast(pl.String)
    if not text.str.contains(r"[^!-~]|\.0+$").any():  # Normalising is slow, and most ids are plain ASCII.
        return text
    return text.str.normalize("NFC").str.strip_chars().str.replace(rf"^(-?{_WHOLE})\.0+$", "$1")


def as_shown(ids: pl.Series) -> pl.Series:
    """Return ids as results show them: integers and text as they came, whole floats as integers."""
    if ids.dtype.is_integer():
        return ids
    text = spelled(ids)
    return as_integers(text) if ids.dtype.is_numeric() else text


def union(first: pl.Series, second: pl.Series) -> pl.Series:
    """Return the distinct ids of both in rising order: as integers, if the first are and the second can be."""
    first, second = as_shown(first), as_shown(second)
    if first.is_empty() or second.is_empty():
        first, second = (second, second.clear()) if first.is_empty() else (first, first.clear())
    if first.dtype == second.dtype:
        both = first.clone().append(second)
    else:
        both = spelled(first).clone().append(spelled(second))
        both = as_integers(both) if first.dtype.is_integer() else both
    distinct = Coded.of(both).distinct
    return distinct if distinct.dtype.is_integer() else distinct.gather(rising_order(distinct))


def rising_order(ids: pl.Series) -> pl.Series:
    """Return the order of distinct ids: by value if all spell whole numbers, else as text."""
    if ids.dtype == pl.Int64 and not ids.has_nulls():  # Polars takes longer to start than NumPy to finish.
        return pl.Series(np.argsort(ids.to_numpy(), kind="stable"))
    if ids.dtype == pl.String and ids.str.contains(f"^{_WHOLE}$").all():
        return ids.to_frame("id").select(pl.arg_sort_by(pl.col("id").str.len_bytes(), "id")).to_series()
    return ids.arg_sort()


def codes_of(wanted: pl.Series, known: pl.Series) -> tuple[Integers, Integers]:
    """Return small integers for two lists of ids, which are equal where the ids are. A null equals nothing."""
    if not (wanted.dtype == known.dtype and known.dtype.is_integer()):
        wanted, known = spelled(wanted), spelled(known)
    return exact_codes(wanted, known)


def exact_codes(wanted: pl.Series, known: pl.Series) -> tuple[Integers, Integers]:
    """Like `codes_of`, for ids that are spelled already."""
    both = known.alias("id").append(wanted)
    if both.has_nulls():
        codes = np.where(both.is_null().to_numpy(), np.arange(len(both)), first_rows(both.to_frame()))
    else:
        codes = first_rows(both.to_frame()) if (values := _small_integers(both)) is None else values
    return codes[len(known) :], codes[: len(known)]


def positions(wanted: pl.Series, known: pl.Series) -> Integers:
    """Return where each wanted id stands among the known ones: `UNKNOWN` if nowhere, or in two places."""
    wanted_codes, known_codes = codes_of(wanted, known)
    size = int(max(wanted_codes.max(initial=0), known_codes.max(initial=0))) + 1
    place, rows = np.full(size, UNKNOWN), np.arange(len(known))
    place[known_codes] = rows
    place[known_codes[place.take(known_codes) != rows]] = UNKNOWN
    return place.take(wanted_codes)


def best_positions(readings: Iterable[tuple[pl.Series, pl.Series]]) -> Integers:
    """Return the positions under the first (wanted, known) reading that leaves the fewest ids unknown.

    One reading serves all ids: mixing readings could join an id to the wrong image or class.
    """
    found = []
    for wanted, known in readings:
        found.append(positions(wanted, known))
        if UNKNOWN not in found[-1]:
            break
    return most_found(found)


def most_found(readings: Iterable[Integers]) -> Integers:
    """Of several lists of positions, the first that leaves the fewest unknown."""
    return min(readings, key=lambda places: np.count_nonzero(places == UNKNOWN))


def index_rows(ids: pl.Series, *known: pl.Series) -> Integers:
    """Return where each row's id stands in whichever of the known columns fits best, or `UNKNOWN`."""
    coded = Coded.of(ids)
    return coded.spread(best_positions((coded.distinct, each) for each in known))


def named_alike(first: pl.Series, second: pl.Series) -> bool:
    """Whether two lists of text with no id in common may yet come from one way of naming things."""
    sides, (fewest, most) = (first, second), sorted((len(first), len(second)))
    if fewest >= _ENOUGH_TO_EXPECT_OVERLAP:
        return False
    numbers = [
        set(side.str.extract_all(r"^-[0-9]+|[0-9]+").list.join(" ").str.replace_all(r"\b0+([0-9])", "$1")) - {""}
        for side in sides
    ]
    shapes = [set(side.str.replace_all(r"^-[0-9]+|[0-9]+", "0")) for side in sides]
    if numbers[0] & numbers[1]:  # frame_1 against 001.
        return False
    if shapes[0] & shapes[1]:  # frame_1 against frame_2.
        return True
    has_pattern = any(len(shape) == 1 < len(side) for shape, side in zip(shapes, sides, strict=True))
    is_one_stray = fewest == 1 and most < _ENOUGH_TO_EXPECT_OVERLAP
    return {"0"} not in shapes and (is_one_stray or not has_pattern)


def pick_places(places: Integers, rows: Integers) -> Integers:
    """Like `pick`, from an array of places. What is `UNKNOWN` stays so."""
    return np.append(places, UNKNOWN).take(rows, mode="clip").astype(np.uint32)


def inverted(places: Integers, size: int) -> Integers:
    """For each of `size` places, which row has it, or `UNKNOWN`."""
    rows, inverse = np.flatnonzero(places != UNKNOWN), np.full(size, UNKNOWN)
    inverse[places[rows]] = rows
    return inverse


def pick(column: pl.Series, places: Integers) -> pl.Series:
    """Gather at positions, with null where one is `UNKNOWN`."""
    return column.alias("picked").gather(places, null_on_oob=True).alias(column.name)  # A name may look like a pattern.


def listed_once(table: pl.DataFrame, key: str, what: str, origin: str) -> pl.DataFrame:
    """Return a list of images or classes with one row an id, in rising order of id."""
    ids = table[key]
    if ids.dtype.is_nested() or ids.dtype in (pl.Object, pl.Binary):
        raise InputError(f"{origin}: each {what} needs an integer or text as its id, not {ids.dtype}.")
    if (ids := as_shown(ids)).has_nulls():
        raise InputError(f"{origin}: {what} {ids.is_null().arg_true()[0] + 1} of the list has no id.")
    if ids.dtype == table[key].dtype == pl.Int64 and ((numbers := ids.to_numpy())[1:] > numbers[:-1]).all():
        return table
    table = table.with_columns(ids)
    if ids.n_unique() < len(ids):
        table = table.unique(maintain_order=True)
        if len(twice := table[key].filter(table[key].is_duplicated())):
            raise InputError(f"{origin}: {what} {twice[0]!r} is listed twice, with different values.")
    return table[rising_order(table[key])]

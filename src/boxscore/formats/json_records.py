"""Turn a JSON list of records into columns, with no Python loop over the records.

msgspec parses a batch at a time, small enough to stay in the cache. MessagePack writes every float in
nine bytes, so encoding a batch again lays its numbers out as a table that NumPy can read in place.
"""

import math
import re
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from enum import IntEnum
from itertools import repeat
from operator import attrgetter
from typing import Any, TypeVar

import msgspec
import numpy as np
import polars as pl

from boxscore.basics.arrays import Floats
from boxscore.errors import InputError
from boxscore.formats.source import FILE, LINE, ROW

Batch = TypeVar("Batch")

BOX_COLUMNS = ("bbox.0", "bbox.1", "bbox.2", "bbox.3")
_BATCH_BYTES = 1 << 17
_MOST_FIELDS = 100
_OTHERS = "(fields that cannot be columns)"
_NESTED = ("attributes", "box")
_LARGEST_EXACT = 2**53 - 1
_BETWEEN_RECORDS = re.compile(rb"\}(?P<comma>\s*,)\s*\{")
_UNFIT_NAME = re.compile(rf'["\\\x00-\x1f]|^(?:{FILE}|{LINE}|{ROW})$')
_PAST_THE_LIST = re.compile(r"^JSON is malformed: trailing characters \(byte (\d+)\)")
_FLOAT = np.dtype([("tag", "u1"), ("value", ">f8")])


class _Kind(IntEnum):
    """How a field is read. Where records disagree, the later kind wins."""

    WHOLE = 0
    NUMBER = 1
    VALUE = 2
    SKIPPED = 3
    BOX = 4


_FIELDS: dict[_Kind, tuple[Any, Any, Any]] = {  # Type, default, and layout in MessagePack.
    _Kind.WHOLE: (float, math.nan, _FLOAT),
    _Kind.NUMBER: (float, math.nan, _FLOAT),
    _Kind.VALUE: (Any, None, "u1"),
    _Kind.SKIPPED: (msgspec.Raw, None, "u1"),
    _Kind.BOX: (tuple[float, float, float, float], (math.nan,) * 4, [("tag", "u1"), ("parts", _FLOAT, 4)]),
}


def read_records(text: memoryview, place: str, keep: Collection[str] = ()) -> pl.DataFrame:
    """Return one row a record, with a column for each field that holds plain values.

    `bbox` becomes `BOX_COLUMNS`, and the fields of `attributes` or `box` become columns too. Other lists and
    objects are skipped, unless `keep` names them. `place` is what a message calls a record.
    """
    table, rest = read_leading_records(text, place, keep)
    if bytes(rest).strip():
        raise msgspec.DecodeError("there is more after the list")
    return table


def read_leading_records(text: memoryview, place: str, keep: Collection[str]) -> tuple[pl.DataFrame, memoryview]:
    """Read the list with which the text starts, and return what follows it too."""
    if not (opening := re.match(rb"\s*\[", text)):
        raise InputError(f"{place}s must be a JSON list.")
    kinds: dict[str, _Kind] = {}
    _learn(kinds, _next_batch(text[opening.end() :], 0, msgspec.json.decode)[0], keep, place, 0)
    while True:
        table, rest, is_last = _Table(kinds), text[opening.end() :], False
        try:
            while not is_last:
                _, rest, is_last = _next_batch(rest, _BATCH_BYTES, table.add)
            return table.frame(place), rest
        except msgspec.ValidationError:
            # A record has a new field or a wider value: learn from its batch and start again.
            _learn(kinds, _next_batch(rest, _BATCH_BYTES, msgspec.json.decode)[0], keep, place, table.rows)
            if kinds == table.kinds:
                raise


def _next_batch(text: memoryview, size: int, decode: Callable[[bytes], Batch]) -> tuple[Batch, memoryview, bool]:
    """Decode about `size` bytes of records. Return them, the text after them, and whether the list has ended."""
    while True:
        cut = _BETWEEN_RECORDS.search(text, size)
        batch = b"".join((b"[", text[: cut.start("comma")], b"]") if cut else (b"[", text))
        try:
            return decode(batch), text[cut.end("comma") if cut else len(text) :], not cut
        except msgspec.DecodeError as error:
            if overrun := _PAST_THE_LIST.search(str(error)):
                end = batch.rindex(b"]", 0, int(overrun[1]))
                return decode(batch[: end + 1]), text[end:], True
            if not cut or isinstance(error, msgspec.ValidationError):
                raise
            size = 2 * cut.end()  # Only a cut between two records parses; this one fell inside one.


def _learn(kinds: dict[str, _Kind], sample: list[Any], keep: Collection[str], place: str, before: int) -> None:
    for number, record in enumerate(sample, start=before + 1):
        if not isinstance(record, dict):
            raise InputError(f"{place} {number}: expected an object with named fields, not {record!r:.60}.")
        for name, value in record.items():
            if name == "bbox":
                if not (isinstance(value, list) and len(value) == 4 and {*map(type, value)} <= {int, float}):
                    hint = " Rotated boxes are not evaluated." if isinstance(value, list) and len(value) > 4 else ""
                    raise InputError(f"{place} {number}: bbox must be four finite numbers, not {value!r:.80}.{hint}")
                kinds[name] = _Kind.BOX
            elif name in kinds or (len(kinds) < _MOST_FIELDS and not _UNFIT_NAME.search(name)):
                kind = _kind_of(value, is_wanted=name in keep or name in _NESTED)
                kinds[name] = max(kinds.get(name, kind), kind)
            else:
                kinds[_OTHERS] = _Kind.SKIPPED


def _kind_of(value: object, is_wanted: bool) -> _Kind:
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= _LARGEST_EXACT:
        return _Kind.WHOLE if isinstance(value, int) else _Kind.NUMBER
    return _Kind.SKIPPED if isinstance(value, list | dict) and not is_wanted else _Kind.VALUE


class _Table:
    """Gathers batches of records whose fields are of known kinds."""

    def __init__(self, kinds: dict[str, _Kind]) -> None:
        self.kinds = dict(kinds)
        self.rows = 0
        self._slots = {name: f"field_{place}" for place, name in enumerate(kinds)}
        record = msgspec.defstruct(
            "Record",
            [(slot, *_FIELDS[kinds[name]][:2]) for name, slot in self._slots.items()],
            rename={slot: name for name, slot in self._slots.items()},
            forbid_unknown_fields=_OTHERS not in kinds,
            gc=False,
        )
        self._decode = msgspec.json.Decoder(list[record]).decode  # type: ignore[valid-type]
        layout: list[tuple[str, Any]] = [("", "V1" if len(kinds) < 16 else "V3")]
        for name, slot in self._slots.items():
            layout += [("", f"V{len(msgspec.msgpack.encode(name))}"), (slot, _FIELDS[kinds[name]][2])]
        self._layout = np.dtype(layout)
        self._gathered: dict[str, list[Any]] = {name: [] for name in kinds}

    def add(self, text: bytes) -> None:
        records = self._decode(text)
        for name, slot in self._slots.items():
            if self.kinds[name] is _Kind.VALUE:
                self._gathered[name] += map(attrgetter(slot), records)
            if self.kinds[name] in (_Kind.VALUE, _Kind.SKIPPED):  # Blank it, to keep the rows one width.
                deque(map(setattr, records, repeat(slot), repeat(None)), maxlen=0)
        packed = msgspec.msgpack.encode(records)
        rows = np.frombuffer(packed, self._layout, offset=len(packed) - len(records) * self._layout.itemsize)
        for name, slot in self._slots.items():
            if self.kinds[name] is _Kind.BOX:
                self._gathered[name].append(rows[slot]["parts"]["value"].T.astype(np.float64, order="C"))
            elif self.kinds[name] <= _Kind.NUMBER:
                self._gathered[name].append(numbers := rows[slot]["value"].astype(np.float64))
                if (abs(numbers) > _LARGEST_EXACT).any():
                    raise msgspec.ValidationError(f"{name} is too large to be exact as a float")
        self.rows += len(records)

    def frame(self, place: str) -> pl.DataFrame:
        columns: dict[str, pl.Series] = {}
        for name, kind in self.kinds.items():
            gathered = self._gathered.pop(name)
            if kind is _Kind.BOX:
                columns |= zip(BOX_COLUMNS, map(pl.Series, np.concatenate(gathered, axis=1)), strict=True)
            elif kind <= _Kind.NUMBER:
                columns[name] = _numbers(np.concatenate(gathered), kind)
            elif name in _NESTED and kind is _Kind.VALUE and dict in map(type, gathered):
                nested = [value if isinstance(value, dict) else {} for value in gathered]
                inner = read_records(memoryview(msgspec.json.encode(nested)), place).to_dict()
                columns |= {key: column for key, column in inner.items() if key not in self.kinds}
            elif kind is _Kind.VALUE:
                columns[name] = _series(gathered)
        return pl.DataFrame(columns or None, height=self.rows)


def _numbers(numbers: Floats, kind: _Kind) -> pl.Series:
    """NaN stands for a missing field."""
    column = pl.Series(numbers, nan_to_null=bool(np.isnan(numbers).any()))
    return column.cast(pl.Int64) if kind is _Kind.WHOLE and not (numbers > np.floor(numbers)).any() else column


def _series(values: list[Any]) -> pl.Series:
    """Hold values in their common type, or as text where any other type would lose something."""
    types = set(map(type, values)) - {type(None)}
    if types <= {bool, int, float} and len(types) > 1 and max(map(abs, filter(None, values)), default=0) < 2**53:
        return pl.Series(values, dtype=pl.Float64, strict=False)
    if len(types) <= 1 and dict not in types:
        with suppress(TypeError, OverflowError, pl.exceptions.PolarsError):
            return pl.Series(values)
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)

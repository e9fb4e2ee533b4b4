"""Read a column of any sensible type as numbers, flags or ids, noting the rows that will not do."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from boxscore.basics.arrays import Flags, Floats
from boxscore.errors import InputError
from boxscore.formats.source import Source

_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_NOT_STATED = ("", "unspecified", "unknown", "__undefined__", "none", "null", "nan", "na", "n/a")


@dataclass
class Inspection:
    """Reads one source's columns and gathers every broken rule, so that all are reported together."""

    source: Source
    faults: list[str] = field(default_factory=list)

    def forbid(self, broken: Flags, cause: str, *columns: str) -> None:
        if len(rows := np.flatnonzero(broken)):
            first, place = int(rows[0]), self.source.place
            found = self.source.boxes.select(pl.selectors.by_name(columns)).row(first)
            others = f" The same in {len(rows) - 1:,} more, next at {place(int(rows[1]))}." if len(rows) > 1 else ""
            self.faults.append(f"{place(first)}: {cause}: {found[0] if len(found) == 1 else list(found)!r}.{others}")

    def close(self) -> None:
        if self.faults:
            raise InputError("\n".join(self.faults))

    def numbers(self, name: str) -> Floats:
        """NaN stands for whatever is missing or not a number."""
        return self.floats(name).to_numpy()

    def floats(self, name: str, *, keep_precision: bool = False) -> pl.Series:
        column = self.source.boxes[name]
        if _is_text(column):
            column = column.cast(pl.String).str.strip_chars()
        elif not (column.dtype.is_numeric() or column.dtype in (pl.Null, pl.Boolean)):
            raise self._wrong_type(name, "numbers")
        return column if keep_precision and column.dtype.is_float() else column.cast(pl.Float64, strict=False)

    def four_numbers(self, name: str) -> pl.Series:
        """Return arrays of four floats. NaN stands for whatever is missing, and for a list of another length."""
        column = self.source.boxes[name]
        if _is_text(column):  # As a CSV holds a list: "[10, 20, 30, 40]".
            column = column.cast(pl.String).str.extract_all(r"[^\s,;\[\]()]+")
        dtype = column.dtype
        if dtype != pl.Null and (not isinstance(dtype, pl.List | pl.Array) or dtype.inner.is_nested()):
            raise self._wrong_type(name, "lists of four numbers")
        if column.has_nulls() or not isinstance(dtype, pl.Array) or dtype.size != 4:
            column = column.cast(pl.List(pl.Float64), strict=False)
            if not (whole := (column.list.len() == 4).fill_null(False)).all():
                column = column.zip_with(whole, pl.Series([[np.nan] * 4]))
        return column.cast(pl.Array(pl.Float64, 4), strict=False)

    def optional_numbers(self, name: str, cause: str) -> Floats:
        """NaN stands for a blank. Anything else that is not a number breaks a rule."""
        numbers = self.numbers(name)
        if _is_text(column := self.source.boxes[name]):
            self.forbid(np.isnan(numbers) & ~_is_blank(column), cause, name)
        return numbers

    def scores(self, name: str) -> Floats:
        """Floats keep their precision."""
        scores = self.floats(name, keep_precision=True).to_numpy(writable=True)  # A copy: the user's may change.
        self.forbid(~np.isfinite(scores), "the score is missing or not a finite number", name)
        return scores

    def truth_values(self, name: str) -> Floats:
        """Numbers, with 1 and 0 for true and false, yes and no."""
        if not _is_text(column := self.source.boxes[name]):
            return self.numbers(name)
        words = column.cast(pl.String).str.strip_chars().str.to_lowercase().replace(_TRUTH)
        return words.cast(pl.Float64, strict=False).to_numpy()

    def flags(self, name: str, *, allow_unknown: bool = False) -> Flags:
        """A blank is false. So, if allowed, are -1 and words such as "Unspecified", which tools write for unknown."""
        column, numbers = self.source.boxes[name], self.truth_values(name)
        blank = _is_blank(column) if _is_text(column) else np.isnan(numbers)
        if allow_unknown:
            blank = blank | (numbers == -1)
        if allow_unknown and _is_text(column):
            words = column.cast(pl.String).str.strip_chars().str.to_lowercase()
            blank = blank | words.is_in(_NOT_STATED).fill_null(True).to_numpy()
        self.forbid((numbers != 0) & (numbers != 1) & ~blank, f"{name} must be 0 or 1, true or false", name)
        flags: Flags = numbers == 1
        return flags

    def ids(self, name: str, meaning: str) -> pl.Series:
        column = self.source.boxes[name]
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
            raise self._wrong_type(name, "integers or text")
        if column.dtype.is_float():
            values = column.to_numpy()
            exact = (values == np.floor(values)) & (np.abs(values) <= 2.0 ** (np.finfo(values.dtype).nmant + 1))
            self.forbid(~exact, f"the {meaning} id is missing, fractional or too large to be exact as a float", name)
            return column.cast(pl.Int64, strict=False)
        if column.has_nulls():
            self.forbid(column.is_null().to_numpy(), f"the {meaning} is missing", name)
        return column

    def _wrong_type(self, name: str, wanted: str) -> InputError:
        dtype = self.source.boxes[name].dtype
        return InputError(f"{self.source.origin}: the column {name!r} must hold {wanted}, not {dtype}.")


def _is_text(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum)


def _is_blank(column: pl.Series) -> Flags:
    return (column.cast(pl.String).str.strip_chars().fill_null("") == "").to_numpy()

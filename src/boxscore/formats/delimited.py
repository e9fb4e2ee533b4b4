"""CSV and TSV as people and spreadsheets save them, and Open Images' flavour of CSV."""

import csv
import io
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import polars as pl

from boxscore.errors import InputError, listing
from boxscore.formats.columns import SPELLINGS, find_column, holds_ids, is_known
from boxscore.formats.source import FILE, LINE, Source, Units
from boxscore.formats.text import read_utf8, trimmed, typed

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # Lines.
_ROUNDED_ID = r"^\d[.,]\d{1,6}E\+\d\d$"
_PREDICTION_STRING = ("LabelName", "Score", "XMin", "YMin", "XMax", "YMax")


def read_delimited(paths: Sequence[str], origin: str, columns: Sequence[str] | None) -> Source:
    table = read_cells(paths, columns, of_boxes=True)
    if name := find_column(table, ["PredictionString"], origin):
        table = _unpack_predictions(table, name, origin)
    source = Source(table, origin, units=_units(table, origin), file_format="csv")
    name = find_column(table, SPELLINGS["image"], origin)
    if name and table[name].dtype == pl.String and len(rounded := table[name].str.contains(_ROUNDED_ID).arg_true()):
        place, value = source.place(rounded[0]), table[name][rounded[0]]
        raise InputError(f"{place}: a spreadsheet has rounded the image id to {value!r}. Export the ids as text.")
    return source


def read_cells(paths: Sequence[str], columns: Sequence[str] | None = None, *, of_boxes: bool = False) -> pl.DataFrame:
    """Read files that have a header row, or else the given columns."""
    tables, separators = zip(*(_read_one(Path(path), columns, of_boxes) for path in paths), strict=True)
    table = pl.concat(tables, how="diagonal")
    return typed(table, list(filter(holds_ids, table.columns)), decimal_comma=";" in separators)


def _read_one(path: Path, columns: Sequence[str] | None, of_boxes: bool) -> tuple[pl.DataFrame, str]:
    text = read_utf8(path)
    lines = [line.decode() for line in islice(io.BytesIO(text), _HEADER_WITHIN)] or [""]
    options = [
        (number, separator, _cells(line, separator)) for number, line in enumerate(lines) for separator in _SEPARATORS
    ]
    number, separator, names = max(options, key=lambda option: _likeness_to_header(option[2]))
    if columns:
        if "..." in columns[:-1]:
            raise InputError("In the columns of a CSV file, '...' can only come last.")
        has_header = sum(map(is_known, names)) > 2
        separator = max(options, key=lambda option: len(option[2]))[1]
        number, names = number if has_header else -1, list(columns)
    elif not any(map(is_known if of_boxes else _is_word, names)):
        raise InputError(
            f"{path} has no header row that names its columns (image, label, x1 and so on). Add one, or list "
            "the fields with reference_columns or detection_columns (--reference-columns, --detection-columns)."
        )
    if twice := [name for place, name in enumerate(names) if is_known(name) and name in names[:place]]:
        raise InputError(f"{path}, line {number + 1}: the column {twice[0]!r} appears twice.")

    slots = {f"column_{place}": pl.String for place in range(len(names) + 1)}  # One spare, to notice overflow.
    start = len("".join(lines[: number + 1]).encode())
    body = b"".join((separator.join(slots).encode(), b"\n", memoryview(text)[start:]))
    try:
        cells = pl.read_csv(body, separator=separator, schema=slots, truncate_ragged_lines=True)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path} is cut off or has an unclosed quote: {str(error).splitlines()[0][:200]}") from None
    *used, spare = cells
    first_line = number + 2
    if "..." not in names and len(long := trimmed(spare).is_not_null().arg_true()):
        raise InputError(
            f"{path}, line {first_line + long[0]}: more fields than the {len(names)} columns {listing(names)}."
        )
    kept = {
        name: column
        for place, (column, name) in enumerate(zip(used, names, strict=True))
        if name not in ("", "_", "...", FILE, LINE, *names[:place])
    }
    table = pl.DataFrame(kept or None, height=len(cells)).with_row_index(LINE, offset=first_line)
    if len(fillers := _fillers(kept, len(cells))):
        table = table.remove(pl.row_index().is_in(fillers.implode()))
    return table.with_columns(pl.lit(str(path)).alias(FILE)), separator


def _fillers(columns: dict[str, pl.Series], height: int) -> pl.Series:
    """The rows that are blank or repeat the header. The first column mostly rules out all of them."""
    rows = pl.int_range(height, dtype=pl.UInt32, eager=True)
    is_blank = is_header = pl.repeat(True, height, eager=True)
    for name, column in columns.items():
        if not len(rows):
            break
        cells = trimmed(column.gather(rows) if len(rows) < height else column)
        is_blank, is_header = is_blank & cells.is_null(), is_header & cells.eq_missing(name)
        rows, is_blank, is_header = (each.filter(is_blank | is_header) for each in (rows, is_blank, is_header))
    return rows


def _likeness_to_header(cells: list[str]) -> int:
    return sum(map(_is_word, set(cells))) + sum(map(is_known, cells))


def _is_word(cell: str) -> bool:
    return any(map(str.isalpha, cell))


def _cells(line: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    return []


def _unpack_predictions(table: pl.DataFrame, name: str, origin: str) -> pl.DataFrame:
    """The Open Images challenge packs all the detections of an image into one cell."""
    width = len(_PREDICTION_STRING)
    fields = table.with_columns(pl.col(name).cast(pl.String).fill_null("").str.extract_all(r"\S+"))
    if len(broken := fields.filter(pl.col(name).list.len() % width != 0)):
        raise InputError(f"{origin}, line {broken[LINE][0]}: {name} must repeat {', '.join(_PREDICTION_STRING)}.")
    flat = fields.filter(pl.col(name).list.len() > 0).explode(name)
    parts = pl.DataFrame({part: flat[name].gather_every(width, place) for place, part in enumerate(_PREDICTION_STRING)})
    return flat.drop(name).gather_every(width).with_columns(typed(parts, ["LabelName"]))


def _units(table: pl.DataFrame, origin: str) -> Units | None:
    """Open Images' boxes are normalised. Some tools borrow its header for pixels."""
    label, right = (find_column(table, [name], origin) for name in ("LabelName", "XMax"))
    is_open_images = label and right and table[right].dtype.is_numeric() and (table[right] <= 1).sum() > len(table) / 2
    return "normalised" if is_open_images else None

"""Text files of one box a line, with its fields in an order that the user or the format gives."""

from collections.abc import Sequence

import polars as pl

from boxscore.errors import InputError
from boxscore.formats.columns import SPELLINGS, find_column, holds_ids
from boxscore.formats.source import FILE, LINE, OURS, Source
from boxscore.formats.text import read_text, stems, typed

FILE_INDEX = OURS + "file_index"


def split_lines(paths: Sequence[str], *, commas_separate: bool = True) -> pl.DataFrame:
    """One row a line that is neither blank nor a comment: `FILE_INDEX`, `FILE`, `LINE` and `fields`."""
    texts = pl.Series("text", [read_text(path) for path in paths], pl.String)
    line = pl.col("text")
    if commas_separate and texts.str.contains_any([",", ";"]).any():
        # A comma between digits is a decimal comma, unless nothing else separates the fields.
        separates = line.str.contains(r"[^\d\s;],|,\d[\d.]*,")
        line = pl.when(separates).then(line).otherwise(line.str.replace_all(r"(\d),(\d)", "$1.$2"))
        line = line.str.replace_many([",", ";"], [" "])
    text = pl.col("text").str.replace_many(["\t", "\u00a0"], [" "])
    return (
        texts.to_frame()
        .lazy()
        .select(text.str.split("\n"), pl.Series(FILE, paths, pl.String))
        .with_row_index(FILE_INDEX)
        .with_columns(pl.int_ranges(1, pl.col("text").list.len() + 1, dtype=pl.UInt32).alias(LINE))
        .explode("text", LINE)
        .with_columns(line.str.strip_chars())
        .filter(pl.col("text") != "", ~pl.col("text").str.starts_with("#"))
        .select(FILE_INDEX, FILE, LINE, fields=pl.col("text").str.split(" ").list.filter(pl.element() != ""))
        .collect()
    )


def refuse_lines(lines: pl.DataFrame, broken: pl.Series | pl.Expr, cause: str) -> None:
    if len(found := lines.filter(broken)):
        first = found.row(0, named=True)
        others = f" The same in {len(found) - 1:,} more." if len(found) > 1 else ""
        raise InputError(f"{first[FILE]}, line {first[LINE]}: {cause}: {' '.join(first['fields'])!r:.120}.{others}")


def read_fields(paths: Sequence[str], origin: str, columns: Sequence[str]) -> Source:
    """Each file is one image, unless a column names the image."""
    table = lay_out(split_lines(paths), columns)
    if find_column(table, SPELLINGS["image"], origin):
        return Source(table.drop(FILE_INDEX), origin, file_format="text")
    images = stems(paths, origin)
    boxes = table.with_columns(images.gather(table[FILE_INDEX])).drop(FILE_INDEX)
    return Source(boxes, origin, "text", images=images.to_frame(), lists_every_image=False)


def lay_out(lines: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """Name the fields. `_` skips one and `...` any number; a label may have spaces; "difficult" may end a line."""
    fields, flags = pl.col("fields"), []
    if "difficult" not in columns and (difficult := lines["fields"].list.last() == "difficult").any():
        lines = lines.with_columns(fields.list.head(fields.list.len() - difficult.cast(pl.UInt32)))
        flags.append(difficult.alias("difficult"))
    names = [name for name in columns if name != "..."]
    spare = fields.list.len().cast(pl.Int64) - len(names)
    gap = list(columns).index("...") if "..." in columns else len(names)  # Fields after it count from the end.
    picked = {name: fields.list.get(place if place < gap else place - len(names)) for place, name in enumerate(names)}
    label = find_column(pl.DataFrame(schema=list(picked)), SPELLINGS["label"], "the columns")
    broken = spare < 0
    if "..." not in columns and lines.select((spare > 0).any()).item():
        broken = spare != 0
        if label:
            at = names.index(label)
            words = fields.list.slice(at, spare.clip(0) + 1)
            has_number = words.list.eval(pl.element().cast(pl.Float64, strict=False).is_not_null()).list.any()
            broken = (spare < 0) | ((spare > 0) & has_number)
            picked |= {name: fields.list.get(place - len(names)) for place, name in enumerate(names) if place > at}
            picked[label] = words.list.join(" ")
    refuse_lines(lines, broken, f"expected the {len(names)} fields {','.join(names)}")
    picked.pop("_", None)
    table = lines.select(FILE_INDEX, FILE, LINE, *flags, **picked)
    return typed(table, list(filter(holds_ids, picked)))

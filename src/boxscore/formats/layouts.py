"""Even out the ways in which a table of boxes can be laid out, whatever it was read from."""

import dataclasses

import polars as pl

from boxscore.errors import InputError
from boxscore.formats.columns import SPELLINGS, find_box, find_column
from boxscore.formats.source import FORMAT, NAMES, OURS, ROW, Role, Source, no_boxes


def normalise_layout(source: Source, role: Role) -> Source:
    if ROW in source.boxes:
        source = dataclasses.replace(source, boxes=source.boxes.drop(ROW))
    if FORMAT in source.boxes:
        source = _as_it_was_read(source)
    table, origin = source.boxes, source.origin
    if not table.width:
        return dataclasses.replace(source, boxes=no_boxes(role))
    if (name := find_column(table, SPELLINGS["box"], origin)) and table[name].dtype == pl.Struct:
        parts = [part for part in table[name].struct.unnest() if part.name not in table.columns]
        source = dataclasses.replace(source, boxes=table.drop(name).hstack(parts))
    return source


def with_its_format(source: Source) -> Source:
    """Write into the boxes what only their file's format says, so that they can go back in as a table."""
    if source.format == "table" and source.units is None:
        return source
    format_tag = f"{source.format},{source.box_format or ''},{source.units or ''}"
    added = [pl.lit(format_tag, pl.Enum([format_tag])).alias(FORMAT)]
    for column, listed, id_, name in (
        ("image", source.images, "image", "file"),
        ("label", source.classes, "id", "label"),
    ):
        if listed is None or column not in source.boxes or not {id_, name} <= set(listed.columns):
            continue
        if source.boxes[column].dtype.is_integer() and listed[id_].dtype.is_integer() and listed[id_].is_unique().all():
            added.append(pl.col(column).replace_strict(listed[id_], listed[name], default=None).alias(NAMES[column]))
    return dataclasses.replace(source, boxes=source.boxes.with_columns(added))


def _as_it_was_read(source: Source) -> Source:
    format_tags, table = source.boxes[FORMAT].cast(pl.String).drop_nulls().unique(), source.boxes.drop(FORMAT)
    for column, ours in NAMES.items():  # The names count unless the user has merged or replaced the ids.
        usual = ours.removeprefix(OURS)
        if ours in table and table.schema.get(column, pl.Null()).is_integer() and usual not in table:
            pairs = table.select(column, ours).unique()
            if len(pairs) == pairs[column].n_unique() and not pairs[ours].has_nulls():
                table = table.rename({ours: usual})
    table = table.drop(NAMES.values(), strict=False)
    if len(format_tags) > 1:
        raise InputError(f"{source.origin} mixes boxes from files of different formats. Write them all in one way.")
    if format_tags.is_empty() or format_tags[0].count(",") != 2:
        return dataclasses.replace(source, boxes=table)
    file_format, box_format, units = (part or None for part in format_tags[0].split(","))
    # The user may have scaled the boxes since.
    sizes = table.select(pl.selectors.by_name(find_box(table, source.origin)[0]) & pl.selectors.numeric())
    if units == "normalised" and sizes.width and (sizes.max_horizontal() > 2).sum() > len(table) / 2:
        return dataclasses.replace(source, boxes=table)
    return dataclasses.replace(
        source, boxes=table, format=file_format or "table", box_format=box_format, units=units, file_format="table"
    )

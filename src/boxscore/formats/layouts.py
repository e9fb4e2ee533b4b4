"""Even out the ways in which a table of boxes can be laid out, whatever it was read from."""

import dataclasses

import polars as pl

from boxscore.formats.columns import SPELLINGS, find_box, find_column, require_column
from boxscore.formats.source import LINE, ROW, Role, Source, no_boxes


def evened_out(source: Source, role: Role) -> Source:
    if ROW in source.boxes:  # The boxes of an earlier source, perhaps.
        source = dataclasses.replace(source, boxes=source.boxes.drop(ROW))
    table, origin = source.boxes, source.origin
    if not table.width:
        return dataclasses.replace(source, boxes=no_boxes(role))
    if (name := find_column(table, SPELLINGS["box"], origin)) and table[name].dtype == pl.Struct:
        parts = [part for part in table[name].struct.unnest() if part.name not in table.columns]
        source = dataclasses.replace(source, boxes=table.drop(name).hstack(parts))
    return _without_empty_images(source, role)


def _without_empty_images(source: Source, role: Role) -> Source:
    """A row with an image and nothing of a box, as a left join leaves, marks an image without boxes."""
    table, origin = source.boxes, source.origin
    if not (label := find_column(table, SPELLINGS["label"], origin)) or not table[label].has_nulls():
        return source
    parts = [label, *find_box(table, origin)[0], find_column(table, SPELLINGS["score"], origin) or label]
    image = table[require_column(table, "image", origin)]
    images = image.drop_nulls().unique().to_frame("image") if role == "references" else None
    table = table.with_row_index(ROW)
    if LINE not in table.columns:
        table = table.with_columns((pl.col(ROW) + int(source.row_name is not None)).alias(LINE))
        source = dataclasses.replace(source, row_name=source.row_name or "row index")
    table = table.remove(pl.all_horizontal(pl.selectors.by_name(set(parts)).as_expr().is_null()))
    return dataclasses.replace(source, boxes=table, images=images, lists_every_image=False)

"""Even out the ways in which a table of boxes can be laid out, whatever it was read from."""

import dataclasses

import polars as pl

from boxscore.formats.columns import SPELLINGS, find_column
from boxscore.formats.source import ROW, Role, Source, no_boxes


def evened_out(source: Source, role: Role) -> Source:
    if ROW in source.boxes:
        source = dataclasses.replace(source, boxes=source.boxes.drop(ROW))
    table, origin = source.boxes, source.origin
    if not table.width:
        return dataclasses.replace(source, boxes=no_boxes(role))
    if (name := find_column(table, SPELLINGS["box"], origin)) and table[name].dtype == pl.Struct:
        parts = [part for part in table[name].struct.unnest() if part.name not in table.columns]
        source = dataclasses.replace(source, boxes=table.drop(name).hstack(parts))
    return source

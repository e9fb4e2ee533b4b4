"""Split each chunk's boxes among the parts, as checked and keyed tables."""

import dataclasses
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.basics.arrays import Integers, is_rising
from boxscore.basics.sorting import sort_rows
from boxscore.errors import InputError
from boxscore.formats.layouts import normalise_layout
from boxscore.formats.source import Role
from boxscore.storage.layout import side_by_side, with_boxes
from boxscore.storage.partitioned.chunks import Chunk
from boxscore.storage.partitioned.run import Lists
from boxscore.storage.pieces import Piece, write_scratch
from boxscore.tables import Dataset, Options, Side
from boxscore.tables.boxes import check_boxes
from boxscore.tables.build import Built, Linked
from boxscore.tables.ids import UNKNOWN
from boxscore.tables.keys import Keys
from boxscore.tables.units import Conversion

PiecesByPart = dict[int, list[Piece]]  # By part: what one chunk has for it.
PiecesBySide = dict[str, list[Piece]]  # By side: what all the chunks have for one part.
_PIECE_ROWS = 100_000  # Buffers of this size are reused, where larger ones are paged in afresh.


class Settled(NamedTuple):
    """What the survey settled about one side."""

    role: Role
    options: Options
    conversion: Conversion
    image_columns: tuple[str, ...]
    images: Piece  # The keys as they are written, and each one's `index`.
    labels: Piece

    @classmethod
    def of(cls, role: Role, built: Built, options: Options, folder: Path) -> "Settled":
        side = int(role == "detections")
        boxes, conversion = built.linked[side].boxes, built.linked[side].conversion
        tables = [
            keys.distinct.with_columns(index=pl.Series(places[side], dtype=pl.UInt32))
            for keys, places in ((boxes.images, built.images.places), (boxes.labels, built.classes.places))
        ]
        known = dataclasses.replace(
            options.for_one_side(), references=Side(boxes.box_format), detections=Side(boxes.box_format)
        )
        return cls(role, known, conversion, built.images.columns, *write_scratch(folder, tables))


def cut_into_parts(boxes_by_image: Integers, part_size: int) -> list[range]:
    """Runs of images with about so many boxes each. There is at least one."""
    starts = np.flatnonzero(np.diff((np.cumsum(boxes_by_image) - boxes_by_image) // part_size)) + 1
    edges = [0, *starts.tolist(), len(boxes_by_image)]
    return list(map(range, edges, edges[1:]))


def partition_chunk(chunk: Chunk, settled: Settled, lists: Lists, parts: Sequence[range], folder: Path) -> PiecesByPart:
    by_part: PiecesByPart = {}
    first_row = chunk.first_row
    for batch in chunk.batches():
        boxes = check_boxes(normalise_layout(batch, settled.role), settled.role, settled.options)
        indices = (_looked_up(boxes.images, settled.images), _looked_up(boxes.labels, settled.labels))
        linked = Linked(boxes, *indices, settled.conversion)
        table = linked.table(lists.read().images).with_columns(pl.col("row") + first_row)
        for part, pieces in partition_boxes(table, linked.user_columns(settled.image_columns), parts, folder).items():
            by_part.setdefault(part, []).extend(pieces)
        first_row += len(batch.boxes)
    return by_part


def partition_boxes(
    boxes: pl.DataFrame, user_columns: pl.DataFrame, parts: Sequence[range], folder: Path
) -> PiecesByPart:
    """Boxes whose image or class is not evaluated fall beyond the last part."""
    table = side_by_side(boxes, user_columns)
    part_of_image = np.repeat(np.arange(len(parts) + 1, dtype=np.uint32), [*map(len, parts), 1])
    part = part_of_image.take(np.minimum(boxes["image_index"].to_numpy(), len(part_of_image) - 1))
    part[boxes["class_index"].to_numpy() == UNKNOWN] = len(parts)
    if not is_rising(part):
        rows, part = sort_rows(part)
        table = table[rows]
    edges = np.searchsorted(part, np.arange(len(parts) + 1, dtype=np.uint32)).tolist()
    cuts = [
        (place, start, min(start + _PIECE_ROWS, end))
        for place, (first, end) in enumerate(pairwise(edges))
        for start in range(first, end, _PIECE_ROWS)
    ]
    by_part: PiecesByPart = {}
    for (place, *_), piece in zip(
        cuts, write_scratch(folder, (table[start:end] for _, start, end in cuts)), strict=True
    ):
        by_part.setdefault(place, []).append(piece)
    return by_part


def gathered(lists: Dataset, pieces: PiecesBySide) -> Dataset:
    """A part, from what each chunk pieces_by_part to it."""
    tables = {side: pl.concat((piece.read() for piece in own), rechunk=True) for side, own in pieces.items() if own}
    return with_boxes(lists, tables)


def _looked_up(keys: Keys, indices: Piece) -> Integers:
    found = keys.distinct.join(indices.read(), keys.distinct.columns, "left", nulls_equal=True, maintain_order="left")
    if found["index"].has_nulls():
        raise InputError("An input has changed since the evaluation began. Start it again.")
    return keys.spread(found["index"].to_numpy())

"""Settle how the inputs are read and which images go in which part, and then split them."""

import dataclasses
import math
import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.analysis.misreadings import better_options
from boxscore.basics.arrays import Flags, Integers
from boxscore.errors import InputError
from boxscore.formats.layouts import normalise_layout
from boxscore.formats.source import Role, Source
from boxscore.matching import Matcher
from boxscore.protocols import Protocol
from boxscore.storage.folder import saving
from boxscore.storage.layout import with_boxes
from boxscore.storage.partitioned import partition
from boxscore.storage.partitioned.chunks import Chunk, ParquetFiles
from boxscore.storage.partitioned.partition import PiecesByPart, PiecesBySide
from boxscore.storage.partitioned.run import Lists
from boxscore.storage.partitioned.survey import survey
from boxscore.storage.partitioned.work import fingerprint, once, work_folder
from boxscore.storage.partitioned.workers import Workers
from boxscore.tables import Dataset, Options, build_dataset
from boxscore.tables.adapt import with_cap_raised
from boxscore.tables.build import Built, input_rows

_ROLES: tuple[Role, Role] = ("references", "detections")
_SAMPLED_PARTS, _SAMPLED_BOXES = 5, 100_000


class Request(NamedTuple):
    inputs: Sequence[Source | ParquetFiles]
    protocol: Protocol
    part_size: int
    workers: Workers


class _Side(NamedTuple):
    source: Source  # All of it if it is in memory, or else its sample.
    stands_for: Integers | None  # By row of a sample.
    chunks: list[Chunk]
    digests: list[str]


class Plan(NamedTuple):
    protocol: Protocol
    part_size: int
    parts: list[range]  # Each one's images.
    work: Path
    lists: Lists


def split(request: Request, options: Options, folder: Path) -> tuple[Plan, list[PiecesBySide]] | Options:
    """Return the plan and each part's pieces, or the options of a dialect that the boxes bear out better."""
    inputs, protocol, part_size, workers = request
    sides = [_surveyed(given, role, options, part_size, workers) for given, role in zip(inputs, _ROLES, strict=True)]
    built = build_dataset(sides[0].source, sides[1].source, options)
    parts = partition.cut_into_parts(_boxes_by_image(built, sides), part_size)
    if protocol.cap_per == "class" and len(parts) > 1:
        raise InputError(
            "A cap per class spans all images, so it cannot go by parts. Set part_size above the number of boxes."
        )
    with saving(folder):
        work = work_folder(folder, _fingerprint(built, sides, protocol, part_size))
    lists = Lists.written(built.dataset, work)
    plan = Plan(protocol, part_size, parts, work, lists)

    by_chunk = {
        role: _pieces_by_chunk(side, role, built, options, plan, workers)
        for role, side in zip(_ROLES, sides, strict=True)
    }
    pieces_by_part: list[PiecesBySide] = [
        {role: [piece for by_part in own for piece in by_part.get(part, ())] for role, own in by_chunk.items()}
        for part in range(len(parts))
    ]
    references_of = partial(_references_of, parts, pieces_by_part)
    if options.cap_grows:
        everywhere = np.ones(len(built.dataset.images), dtype=bool)
        plan = plan._replace(protocol=with_cap_raised(references_of(everywhere), protocol))
    matcher = Matcher(_spread_out(lists.read(), pieces_by_part, part_size), plan.protocol)
    try:
        better = better_options(matcher, built, options, references_of)
    except InputError:
        shutil.rmtree(work)
        raise
    if better is None:
        return plan, pieces_by_part
    shutil.rmtree(work)
    return better


def _references_of(
    parts: Sequence[range], pieces_by_part: Sequence[PiecesBySide], images: Flags
) -> Iterator[pl.DataFrame]:
    """The references of each part that has a flagged image."""
    for own, pieces in zip(parts, pieces_by_part, strict=True):
        if pieces["references"] and images[own.start : own.stop].any():
            yield pl.concat(piece.read() for piece in pieces["references"])


def _surveyed(given: Source | ParquetFiles, role: Role, options: Options, part_size: int, workers: Workers) -> _Side:
    if isinstance(given, Source):
        return _Side(given, None, [], [])
    chunks = given.chunks(part_size)
    sample, digests = survey(chunks, role, options.for_one_side(), workers)
    return _Side(normalise_layout(sample.source, role), sample.stands_for, chunks, digests)


def _boxes_by_image(built: Built, sides: Sequence[_Side]) -> Integers:
    images = len(built.dataset.images)
    counts = np.zeros(images + 1, dtype=np.int64)
    for linked, side in zip(built.linked, sides, strict=True):
        boxes = 1 if side.stands_for is None else side.stands_for.take(input_rows(linked.boxes.source).to_numpy())
        np.add.at(counts, np.minimum(linked.image_index, images), boxes)
    return counts[:-1]


def _spread_out(lists: Dataset, pieces_by_part: Sequence[PiecesBySide], part_size: int) -> Dataset:
    """About one part's worth of images from all through the run, or more if the parts are small."""
    count = max(_SAMPLED_PARTS, _SAMPLED_BOXES // part_size)
    candidates = (
        pieces_by_part
        if len(pieces_by_part) <= count
        else [part for part in pieces_by_part if all(part.values())] or pieces_by_part
    )
    chosen = [candidates[int(place)] for place in np.unique(np.linspace(0, len(candidates) - 1, count).round())]
    is_taken = pl.col("image_index") % math.ceil(len(chosen) * part_size / max(part_size, _SAMPLED_BOXES)) == 0
    tables: dict[str, pl.DataFrame] = {
        side: pl.concat((piece.read().filter(is_taken) for piece in pieces), rechunk=True)
        for side in _ROLES
        if (pieces := [piece for part in chosen for piece in part[side]])
    }
    return with_boxes(lists, tables)


def _fingerprint(built: Built, sides: Sequence[_Side], protocol: Protocol, part_size: int) -> str:
    """The files' bytes, and what the options came to: the lists, and how each id and box is read."""
    readings = [(side.boxes.box_format, side.conversion, side.boxes.images.columns) for side in built.linked]
    settings = (
        dataclasses.asdict(protocol),
        part_size,
        built.dataset.in_pixels,
        readings,
        [side.digests for side in sides],
    )
    tables = [value for value in vars(built.dataset).values() if isinstance(value, pl.DataFrame)]
    return fingerprint(
        settings, [*tables, *(pl.DataFrame([side.image_index, side.class_index]) for side in built.linked)]
    )


def _pieces_by_chunk(
    side: _Side, role: Role, built: Built, options: Options, plan: Plan, workers: Workers
) -> list[PiecesByPart]:
    if not side.chunks:
        boxes = (getattr(built.dataset, role), getattr(built.dataset, f"{role[:-1]}_columns"))
        return [
            once(
                plan.work / f"{role}.json",
                PiecesByPart,
                partial(partition.partition_boxes, *boxes, plan.parts, plan.work),
            )
        ]
    settled = partition.Settled.of(role, built, options, plan.work)

    def task(chunk: Chunk) -> PiecesByPart:
        partition_boxes = partial(partition.partition_chunk, chunk, settled, plan.lists, plan.parts, plan.work)
        return once(plan.work / f"{role}-{chunk.first_row}.json", PiecesByPart, partition_boxes)

    return list(workers.map(f"Splitting the {role}", task, side.chunks))

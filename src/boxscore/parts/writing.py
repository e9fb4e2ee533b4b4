"""From the inputs to a saved run in parts: survey, deal, match each part, merge."""

import dataclasses
import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from boxscore import storage
from boxscore.arrays import Columns, Tally
from boxscore.errors import InputError
from boxscore.formats.layouts import evened_out
from boxscore.formats.source import Role, Source
from boxscore.matching import Matcher
from boxscore.matching.run import Job, Lineup
from boxscore.metrics import summaries
from boxscore.metrics.outcomes import MATCH_ORDER, part_matches
from boxscore.misreadings import Misreading, find_misreading
from boxscore.parts import dealing
from boxscore.parts.chunks import Chunk, ParquetFiles
from boxscore.parts.merging import Bands, Merging, Spill
from boxscore.parts.pieces import Piece, write_parquet, write_scratch
from boxscore.parts.run import Lists, Part, Parts, RankedBands, Scratch, spill_lineup
from boxscore.parts.saved import open_parts, part_file, parts_table
from boxscore.parts.survey import survey
from boxscore.parts.work import fingerprint, once, work_folder
from boxscore.parts.workers import Workers
from boxscore.protocols import Protocol
from boxscore.tables import Options, build_dataset
from boxscore.tables.build import Built, input_rows

_ROLES: tuple[Role, Role] = ("references", "detections")


class _Side(NamedTuple):
    source: Source  # All of it if it is in memory, or else its sample.
    stands_for: Any  # By row of the source.
    chunks: list[Chunk]
    digests: list[str]


class _Finished(NamedTuple):
    box_counts: tuple[int, int]
    files: dict[str, Piece]
    spill: Spill
    references: list[Piece]


def evaluate_parts(
    inputs: Sequence[Source | ParquetFiles],
    protocol: Protocol,
    save: str | os.PathLike[str] | None,
    part_size: int,
    workers: Workers,
    options: Options,
) -> Parts | Misreading:
    """Without `save`, the run's folder lasts as long as the run."""
    if save is not None:
        return _write(inputs, options, protocol, Path(save).expanduser().absolute(), part_size, workers)
    if workers.client is not None:
        raise InputError("A cluster needs save= (--save): a folder that its workers share.")
    with ExitStack() as on_failure:
        scratch = Scratch(None, "boxscore-")
        on_failure.callback(scratch.remove)
        if isinstance(run := _write(inputs, options, protocol, scratch.path, part_size, workers), Parts):
            run.scratch = scratch
            on_failure.pop_all()
        return run


def _write(
    inputs: Sequence[Source | ParquetFiles],
    options: Options,
    protocol: Protocol,
    folder: Path,
    part_size: int,
    workers: Workers,
) -> Parts | Misreading:
    with storage.saving(folder):
        storage.prepare(folder)
    sides = [_surveyed(given, role, options, part_size, workers) for given, role in zip(inputs, _ROLES, strict=True)]
    built = build_dataset(sides[0].source, sides[1].source, options)
    ranges = dealing.cut_into_parts(_boxes_by_image(built, sides), part_size)
    if protocol.cap_per == "class" and len(ranges) > 1:
        raise InputError(
            "A cap per class spans all images, so it cannot go by parts. Set part_size above the number of boxes."
        )

    readings = [(each.boxes.box_format, each.is_scaled) for each in built.linked]
    settings = (
        dataclasses.asdict(protocol),
        part_size,
        built.dataset.in_pixels,
        readings,
        [side.digests for side in sides],
    )
    tables = [value for value in vars(built.dataset).values() if isinstance(value, pl.DataFrame)]
    work = work_folder(
        folder,
        fingerprint(
            settings, [*tables, *(pl.DataFrame([each.image_index, each.class_index]) for each in built.linked)]
        ),
    )
    shared = storage.tables_of(built.dataset.without_boxes())
    lists = Lists(tuple(zip(shared, write_scratch(work, shared.values()), strict=True)), built.dataset.in_pixels)
    hands = {
        role: _dealt(side, role, built, lists, ranges, work, workers) for role, side in zip(_ROLES, sides, strict=True)
    }
    pieces: list[dict[str, list[Piece]]] = [
        {role: [hand[part] for hand in own if part in hand] for role, own in hands.items()}
        for part in range(len(ranges))
    ]

    fullest = dealing.gathered(
        lists.read(), max(pieces, key=lambda own: min(sum(piece.size for piece in side) for side in own.values()))
    )
    if misreading := find_misreading(Matcher(fullest, protocol), built._replace(dataset=fullest), options):
        shutil.rmtree(work)
        return misreading
    del fullest, built, sides, tables

    run = _FirstPass(work, lists, [Part(images, (0, 0), {}) for images in ranges], protocol, part_size)
    run.workers, run.dealt = workers, pieces
    results = {"summary": summaries.overall(run), "average_precision": summaries.average_precision(run, None).collect()}
    with storage.saving(folder):
        tables_ = {name: shared[name] for name in storage.LISTS} | results | {"parts": parts_table(run.parts)}
        storage.write_tables(work / "run", tables_, protocol, lists.in_pixels, part_size)
        for stray in (work / "run").glob("*/.*"):  # A killed task leaves the file that it was writing.
            stray.unlink()
        storage.put_in_place(work / "run", folder)
        shutil.rmtree(work, ignore_errors=True)
    return open_parts(storage.Saved(folder)).continuing(run)


def _surveyed(given: Source | ParquetFiles, role: Role, options: Options, part_size: int, workers: Workers) -> _Side:
    if isinstance(given, Source):
        return _Side(given, 1, [], [])
    chunks = given.chunks(part_size)
    how = Options(lists=options.lists, references=options.references, detections=options.detections)
    sample, digests = survey(chunks, role, how, workers)
    source = evened_out(sample.source, role)
    return _Side(source, sample.stands_for.take(input_rows(source).to_numpy()), chunks, digests)


def _boxes_by_image(built: Built, sides: Sequence[_Side]) -> Any:
    images = len(built.dataset.images)
    counts = np.zeros(images + 1, dtype=np.int64)
    for linked, side in zip(built.linked, sides, strict=True):
        np.add.at(counts, np.minimum(linked.image_index, images), side.stands_for)
    return counts[:-1]


def _dealt(
    side: _Side, role: Role, built: Built, lists: Lists, parts: list[range], work: Path, workers: Workers
) -> list[dealing.Hand]:
    if not side.chunks:
        boxes = (getattr(built.dataset, role), getattr(built.dataset, f"{role[:-1]}_columns"))
        return [once(work / f"{role}.json", dealing.Hand, partial(dealing.deal, *boxes, parts, work))]
    reading = dealing.Reading.of(role, built.linked[_ROLES.index(role)], work)

    def task(chunk: Chunk) -> dealing.Hand:
        deal = partial(dealing.deal_chunk, chunk, reading, lists, parts, work)
        return once(work / f"{role}-{chunk.first_row}.json", dealing.Hand, deal)

    return list(workers.map(f"Splitting the {role}", task, side.chunks))


class _FirstPass(Parts):
    """The summary's first line-up also writes each part's files, so that the boxes are matched only once."""

    dealt: list[dict[str, list[Piece]]]

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"dealt": []}

    def lined_up(self, job: Job[tuple[Columns, Any]]) -> Lineup[Any]:
        if not self.dealt:
            return super().lined_up(job)
        merging, dealt, self.dealt = self.merging_by_rank(), list(enumerate(self.dealt)), []
        finish = partial(_finish, job=job, lists=self._lists, protocol=self.protocol, merging=merging, work=self.folder)

        def task(item: tuple[int, dict[str, list[Piece]]], work: Path = self.folder) -> _Finished:
            return once(work / f"part-{item[0]}.json", _Finished, partial(finish, *item))

        finished = list(self.workers.map("Matching the parts", task, dealt))
        self.parts = [
            Part(part.images, own.box_counts, own.files) for part, own in zip(self.parts, finished, strict=True)
        ]
        self.workers.announce("Merging the parts")
        references = [
            [Tally(*(column.to_numpy() for column in piece.read())) for piece in own.references] for own in finished
        ]
        return Lineup(RankedBands(Bands([own.spill for own in finished], merging)), references)


def _finish(
    number: int,
    pieces: dict[str, list[Piece]],
    job: Job[tuple[Columns, list[Tally]]],
    lists: Lists,
    protocol: Protocol,
    merging: Merging,
    work: Path,
) -> _Finished:
    dataset = dealing.gathered(lists.read(), pieces)
    spill, references = spill_lineup(matcher := Matcher(dataset, protocol), job, merging, work)
    tables = storage.tables_of(dataset) | {"matches": part_matches(matcher).drop(MATCH_ORDER).collect()}
    files = {
        name: write_parquet(part_file(work / "run" / f"{name}.parquet", number), tables[name])
        for name in storage.IN_PARTS
    }
    tallies = write_scratch(work, (pl.DataFrame(scope._asdict()) for scope in references))
    return _Finished((len(dataset.references), len(dataset.detections)), files, spill, tallies)

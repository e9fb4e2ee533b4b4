"""Match each part once: for its files in the saved run, and for the summary."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from boxscore.basics.arrays import Columns
from boxscore.basics.sorting import KeyCounts
from boxscore.engine.run import Job, RankedDetections
from boxscore.matching import Matcher
from boxscore.metrics.oddities import count_detections, count_oddities
from boxscore.metrics.outcomes import MATCH_ORDER, part_matches
from boxscore.metrics.slices import BY_LABEL
from boxscore.protocols import Protocol
from boxscore.storage.layout import IN_PARTS, tables_of
from boxscore.storage.partitioned import partition
from boxscore.storage.partitioned.merging import Batches, Merging, RankedBatches, Spill, by_rank, spill_ranked
from boxscore.storage.partitioned.partition import PiecesBySide
from boxscore.storage.partitioned.planning import Plan
from boxscore.storage.partitioned.run import Lists, Part, Parts
from boxscore.storage.partitioned.saved import part_file
from boxscore.storage.partitioned.work import once
from boxscore.storage.partitioned.workers import Workers
from boxscore.storage.pieces import Piece, write_parquet, write_scratch

# Every printed summary asks for these, and they would cost a pass each.
_COUNTS = (BY_LABEL, count_detections, count_oddities)


class _Finished(NamedTuple):
    box_counts: tuple[int, int]
    files: dict[str, Piece]
    spill: Spill
    references: list[Piece]
    counts: list[Piece]  # Those of `_COUNTS`.


class FirstPass(Parts):
    """The summary's first job also writes each part's files, so that the boxes are matched only once."""

    def __init__(self, plan: Plan, pieces_by_part: list[PiecesBySide], workers: Workers) -> None:
        unwritten = [Part(images, (0, 0), {}) for images in plan.parts]
        super().__init__(plan.work, plan.lists, unwritten, plan.protocol, plan.part_size)
        self.pieces_by_part, self.workers = pieces_by_part, workers

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"pieces_by_part": []}

    def ranked(self, job: Job[tuple[Columns, Any]]) -> RankedDetections[Any]:
        if not self.pieces_by_part:
            return super().ranked(job)
        merging, pieces_by_part, self.pieces_by_part = (
            by_rank(self.protocol, len(self.parts), self.part_size),
            list(enumerate(self.pieces_by_part)),
            [],
        )
        finish = partial(_finish, job=job, lists=self._lists, protocol=self.protocol, merging=merging, work=self.folder)

        def task(item: tuple[int, PiecesBySide], work: Path = self.folder) -> _Finished:
            return once(work / f"part-{item[0]}.json", _Finished, partial(finish, *item))

        finished = list(self.workers.map("Matching the parts", task, pieces_by_part))
        self.parts = [
            Part(part.images, own.box_counts, own.files) for part, own in zip(self.parts, finished, strict=True)
        ]
        for place, count in enumerate(_COUNTS):
            self._remembered[count] = pl.concat(own.counts[place].read() for own in finished)
        self.workers.announce("Merging the parts")
        references = [
            [KeyCounts(*(column.to_numpy() for column in piece.read())) for piece in own.references] for own in finished
        ]
        return RankedDetections(RankedBatches(Batches([own.spill for own in finished], merging)), references)


def _finish(
    number: int,
    pieces: PiecesBySide,
    job: Job[tuple[Columns, list[KeyCounts]]],
    lists: Lists,
    protocol: Protocol,
    merging: Merging,
    work: Path,
) -> _Finished:
    dataset = partition.gathered(lists.read(), pieces)
    spill, references = spill_ranked(matcher := Matcher(dataset, protocol), job, merging, work)
    tables = tables_of(dataset) | {"matches": part_matches(matcher).drop(MATCH_ORDER).collect()}
    files = {
        name: write_parquet(part_file(work / "run" / f"{name}.parquet", number), tables[name]) for name in IN_PARTS
    }
    key_counts = write_scratch(work, (pl.DataFrame(scope._asdict()) for scope in references))
    counts = write_scratch(work, (count(matcher) for count in _COUNTS))
    return _Finished((len(dataset.references), len(dataset.detections)), files, spill, key_counts, counts)

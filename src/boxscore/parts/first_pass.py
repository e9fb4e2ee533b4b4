"""Match each part once: for its files in the saved run, and for the summary."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from boxscore.arrays import Columns, Tally
from boxscore.matching import Matcher
from boxscore.matching.run import Job, Lineup
from boxscore.metrics.census import BY_LABEL, count_detections, count_oddities
from boxscore.metrics.outcomes import MATCH_ORDER, part_matches
from boxscore.parts import dealing
from boxscore.parts.dealing import Dealt
from boxscore.parts.merging import Bands, Merging, Spill
from boxscore.parts.planning import Plan
from boxscore.parts.ranked import RankedBands, by_rank, spill_lineup
from boxscore.parts.run import Lists, Part, Parts
from boxscore.parts.saved import part_file
from boxscore.parts.work import once
from boxscore.parts.workers import Workers
from boxscore.protocols import Protocol
from boxscore.storage.layout import IN_PARTS, tables_of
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
    """The summary's first line-up also writes each part's files, so that the boxes are matched only once."""

    def __init__(self, plan: Plan, dealt: list[Dealt], workers: Workers) -> None:
        unwritten = [Part(images, (0, 0), {}) for images in plan.parts]
        super().__init__(plan.work, plan.lists, unwritten, plan.protocol, plan.part_size)
        self.dealt, self.workers = dealt, workers

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"dealt": []}

    def lined_up(self, job: Job[tuple[Columns, Any]]) -> Lineup[Any]:
        if not self.dealt:
            return super().lined_up(job)
        merging, dealt, self.dealt = (
            by_rank(self.protocol, len(self.parts), self.part_size),
            list(enumerate(self.dealt)),
            [],
        )
        finish = partial(_finish, job=job, lists=self._lists, protocol=self.protocol, merging=merging, work=self.folder)

        def task(item: tuple[int, Dealt], work: Path = self.folder) -> _Finished:
            return once(work / f"part-{item[0]}.json", _Finished, partial(finish, *item))

        finished = list(self.workers.map("Matching the parts", task, dealt))
        self.parts = [
            Part(part.images, own.box_counts, own.files) for part, own in zip(self.parts, finished, strict=True)
        ]
        for place, count in enumerate(_COUNTS):
            self._remembered[count] = pl.concat(own.counts[place].read() for own in finished)
        self.workers.announce("Merging the parts")
        references = [
            [Tally(*(column.to_numpy() for column in piece.read())) for piece in own.references] for own in finished
        ]
        return Lineup(RankedBands(Bands([own.spill for own in finished], merging)), references)


def _finish(
    number: int,
    pieces: Dealt,
    job: Job[tuple[Columns, list[Tally]]],
    lists: Lists,
    protocol: Protocol,
    merging: Merging,
    work: Path,
) -> _Finished:
    dataset = dealing.gathered(lists.read(), pieces)
    spill, references = spill_lineup(matcher := Matcher(dataset, protocol), job, merging, work)
    tables = tables_of(dataset) | {"matches": part_matches(matcher).drop(MATCH_ORDER).collect()}
    files = {
        name: write_parquet(part_file(work / "run" / f"{name}.parquet", number), tables[name]) for name in IN_PARTS
    }
    tallies = write_scratch(work, (pl.DataFrame(scope._asdict()) for scope in references))
    counts = write_scratch(work, (count(matcher) for count in _COUNTS))
    return _Finished((len(dataset.references), len(dataset.detections)), files, spill, tallies, counts)

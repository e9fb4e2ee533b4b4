"""A run in many parts on disk. A job visits one part at a time, and large answers merge through scratch files."""

import copy
import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from boxscore.basics.arrays import Columns
from boxscore.engine.lazy import lazily, named
from boxscore.engine.run import Job, RankedDetections, Result, Run
from boxscore.matching import Matcher
from boxscore.protocols import Protocol
from boxscore.storage.folder import SCRATCH
from boxscore.storage.layout import SIDES, dataset_of, tables_of, with_boxes
from boxscore.storage.partitioned.merging import Batches, Merging, RankedBatches, Spill, by_rank, spill_ranked
from boxscore.storage.partitioned.workers import Workers
from boxscore.storage.pieces import Piece, write_scratch
from boxscore.storage.scratch import Scratch
from boxscore.tables import Dataset
from boxscore.tables.reading import Reading


class Part(NamedTuple):
    images: range
    box_counts: tuple[int, int]
    files: dict[str, Piece]  # The references, detections and matches.


class Lists(NamedTuple):
    """Where a task finds what all parts share: the lists, and the columns of the boxes."""

    tables: tuple[tuple[str, Piece], ...]
    in_pixels: bool
    reading: Reading | None

    @classmethod
    def written(cls, dataset: Dataset, folder: Path) -> "Lists":
        tables = tables_of(dataset.without_boxes())
        return cls(
            tuple(zip(tables, write_scratch(folder, tables.values()), strict=True)), dataset.in_pixels, dataset.reading
        )

    @lru_cache(maxsize=2)  # noqa: B019 (a worker reads them once for all its tasks)
    def read(self) -> Dataset:
        tables = {name: piece.read() for name, piece in self.tables}
        return dataset_of(tables, self.in_pixels, self.reading).without_boxes()


class Parts(Run):
    def __init__(self, folder: Path, lists: Lists, parts: Sequence[Part], protocol: Protocol, part_size: int) -> None:
        self.folder, self.parts, self.part_size = folder, parts, part_size
        self.workers = Workers()
        self.saved_id: str | None = None
        self.scratch: Scratch | None = None  # Set if the run's own folder is temporary.
        self._lists, self._protocol, self._remembered = lists, protocol, {}

    def __getstate__(self) -> dict[str, Any]:
        """A job may refer to its run, and must still be light to send."""
        state = {name: value for name, value in vars(self).items() if name != "_matcher"}
        return state | {"workers": Workers(), "_remembered": {}}

    @cached_property
    def _matcher(self) -> Matcher:  # type: ignore[override]
        return Matcher(self._lists.read(), self._protocol)

    @property
    def box_counts(self) -> tuple[int, int]:
        return sum(part.box_counts[0] for part in self.parts), sum(part.box_counts[1] for part in self.parts)

    def whole(self) -> Matcher:
        every = pl.repeat(True, len(self.lists.images), eager=True)
        return self.remembered("whole", lambda: self.in_memory(every, lambda dataset: dataset).whole())

    def in_memory(self, images: pl.Series, change: Callable[[Dataset], Dataset]) -> Run:
        wanted = [part for part in self.parts if images[part.images.start : part.images.stop].any()]
        changed = [change(_dataset(self._lists, part)) for part in wanted]
        return Run(Matcher(_joined([change(self.as_read), *changed]), self.protocol))

    def under(self, protocol: Protocol) -> Run:
        other = copy.copy(self)
        other._protocol, other.workers = protocol, self.workers
        return other

    def continuing(self, earlier: "Parts") -> "Parts":
        """With what another view of the same run has found out, and with its workers."""
        self._remembered, self.workers = earlier._remembered, earlier.workers
        return self

    def each(self, job: Job[Result]) -> list[Result]:
        return list(self.workers.map("Reading the parts", partial(_visit, job, self._lists, self.protocol), self.parts))

    def stacked(self, job: Job[pl.LazyFrame]) -> pl.LazyFrame:
        return pl.concat(self.each(lambda matcher: job(matcher).collect())).lazy()

    def merged(self, job: Job[pl.LazyFrame], keys: Sequence[str]) -> pl.LazyFrame:
        schema = job(self._matcher).drop(keys).collect_schema()

        def tables(columns: list[str], wanted: pl.Expr) -> Iterator[pl.DataFrame]:
            scratch, merging = self._scratch(), Merging(keys, len(self.parts), self.part_size // 2)

            def spill(matcher: Matcher, folder: Path = scratch.path) -> Spill:
                return merging.spill(job(matcher).filter(wanted).select(named([*columns, *keys])).collect(), folder)

            for batch in Batches(self.each(spill), merging):
                yield batch.sort(keys, maintain_order=True).drop(keys)

        return lazily(tables, schema)

    def ranked(self, job: Job[tuple[Columns, Result]]) -> RankedDetections[Result]:
        scratch, merging = self._scratch(), by_rank(self.protocol, len(self.parts), self.part_size)
        spills, part_totals = zip(
            *self.each(partial(spill_ranked, job=job, merging=merging, folder=scratch.path)), strict=True
        )
        return RankedDetections(RankedBatches(Batches(spills, merging), scratch), list(part_totals))

    def streamed(self, tables: Callable[[], Iterator[pl.LazyFrame]]) -> pl.LazyFrame:
        first = next(rest := tables())
        begun: list[Iterator[pl.LazyFrame]] = [chain([first], rest)]  # To learn the columns, the work had to start.

        def collected(columns: list[str], wanted: pl.Expr) -> Iterator[pl.DataFrame]:
            for table in begun.pop() if begun else tables():
                yield table.filter(wanted).select(named(columns)).collect()

        return lazily(collected, first.collect_schema())

    def _scratch(self) -> Scratch:
        """Beside the run, where there is room and workers can reach it."""
        return Scratch(self.folder if os.access(self.folder, os.W_OK) else None, SCRATCH)


def _dataset(lists: Lists, part: Part) -> Dataset:
    return with_boxes(lists.read(), {side: part.files[side].read() for side in SIDES})


def _visit(job: Job[Result], lists: Lists, protocol: Protocol, part: Part) -> Result:
    return job(Matcher(_dataset(lists, part), protocol))


def _joined(datasets: Sequence[Dataset]) -> Dataset:
    """The boxes of all, in input order."""
    names = ("references", "detections", "reference_columns", "detection_columns")
    joined = datasets[0].replace(
        **{name: pl.concat((getattr(each, name) for each in datasets), rechunk=True) for name in names}
    )
    in_order = pl.arg_sort_by("row", maintain_order=True)
    references, detections = (side.select(in_order).to_series() for side in (joined.references, joined.detections))
    return joined.with_references(references).with_detections(detections)

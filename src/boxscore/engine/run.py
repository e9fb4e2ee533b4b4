"""A run: the boxes that an evaluation covers, and the few ways in which any result visits them."""

import typing
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import polars as pl

from boxscore.basics.arrays import Columns
from boxscore.matching.matcher import Matcher
from boxscore.protocols import Protocol
from boxscore.tables import Dataset

Result = TypeVar("Result")
Job = Callable[[Matcher], Result]


class Batches(typing.Protocol):
    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Columns]: ...


class RankedDetections(NamedTuple, Generic[Result]):
    """The detections of all parts in one order: by rising `group`, then as the protocol ranks them."""

    batches: Batches  # Consecutive stretches of that order. A group may span several.
    part_totals: list[Result]  # What else the job had to say about each part.


class Run:
    """A run that is one part, in memory.

    A result is written as a job for one part and a merge of the jobs' answers. No image lies in two parts,
    and all parts share the lists of images and classes. `storage.partitioned` has the run of many parts.
    """

    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self._remembered: dict[Hashable, Any] = {}

    @property
    def protocol(self) -> Protocol:
        return self._matcher.protocol

    @property
    def lists(self) -> Dataset:
        """The data set, for its images, classes and column names only. To read boxes, pass a job to the run."""
        return self._matcher.dataset

    @property
    def as_read(self) -> Dataset:
        """Like `lists`, before the protocol's changes."""
        return self._matcher.as_read

    @property
    def box_counts(self) -> tuple[int, int]:
        """How many references and detections were read."""
        return len(self.as_read.references), len(self.as_read.detections)

    def whole(self) -> Matcher:
        """All the boxes at once."""
        return self._matcher

    def in_memory(self, images: pl.Series, change: Callable[[Dataset], Dataset]) -> "Run":
        """The boxes after a change that keeps no images but the flagged ones."""
        return Run(Matcher(change(self.as_read), self.protocol))

    def under(self, protocol: Protocol) -> "Run":
        return Run(Matcher(self.as_read, protocol))

    def remembered(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        if key not in self._remembered:
            self._remembered[key] = compute()
        result: Result = self._remembered[key]
        return result

    def each(self, job: Job[Result]) -> list[Result]:
        """The job's answer for each part."""
        return [job(self._matcher)]

    def counted(self, job: Job[pl.DataFrame]) -> pl.DataFrame:
        """The job's small tables, end to end. An equal job is not run again."""
        return self.remembered(job, lambda: pl.concat(self.each(job)))

    def stacked(self, job: Job[pl.LazyFrame]) -> pl.LazyFrame:
        """The job's tables, which are small, end to end."""
        return job(self._matcher)

    def merged(self, job: Job[pl.LazyFrame], keys: Sequence[str]) -> pl.LazyFrame:
        """Merge the job's tables, each sorted by `keys`, into one sorted table. The key columns are dropped."""
        return job(self._matcher).drop(keys)

    def ranked(self, job: Job[tuple[Columns, Result]]) -> RankedDetections[Result]:
        """The job gives arrays in rank order, with `group` and `detection` among them, and totals for its part."""
        columns, totals = job(self._matcher)
        return RankedDetections([columns], [totals])

    def streamed(self, tables: Callable[[], Iterator[pl.LazyFrame]]) -> pl.LazyFrame:
        """Concatenate these tables. There must be at least one, and together they may be as large as the run."""
        return pl.concat(tables())

"""Merge the parts' sorted tables into one order, a batch at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from boxscore.basics.arrays import Columns
from boxscore.basics.sorting import sort_rows
from boxscore.engine.run import Job, Result
from boxscore.matching import Matcher
from boxscore.matching.order import tie_order
from boxscore.protocols import Protocol
from boxscore.storage.partitioned.workers import in_order
from boxscore.storage.pieces import Piece, write_scratch
from boxscore.storage.scratch import Scratch


class Spill(NamedTuple):
    """One part's sorted table, in blocks."""

    firsts: Piece  # The keys of each block's first row.
    empty: Piece
    blocks: list[Piece]


class Merging(NamedTuple):
    keys: Sequence[str]  # The tables rise by these. Among equals, an earlier part comes first.
    parts: int
    batch_rows: int

    @property
    def block_rows(self) -> int:
        """While merging, up to a block of each part waits for a later batch: in all, a few batches' worth."""
        return max(self.batch_rows // max(self.parts // 4, 8), 1)

    def spill(self, table: pl.DataFrame, folder: Path) -> Spill:
        firsts = table.select(self.keys).gather_every(self.block_rows)
        pieces = write_scratch(folder, [firsts, table.clear(), *table.iter_slices(self.block_rows)])
        return Spill(pieces[0], pieces[1], pieces[2:])


class Batches:
    """At least one table. Each holds the next stretch of the order, part by part, and so still needs sorting."""

    def __init__(self, spills: Sequence[Spill], merging: Merging) -> None:
        self._spills, self._keys = spills, list(merging.keys)
        firsts = (
            spill.firsts.read().with_columns(part=part).with_row_index("block") for part, spill in enumerate(spills)
        )
        blocks = pl.concat(firsts).sort(*self._keys, "part", "block")
        self._plan = list(blocks.iter_slices(max(merging.batch_rows // merging.block_rows, 1)))

    def __len__(self) -> int:
        return max(len(self._plan), 1)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        """A batch ends where the next unread block begins: every row before that has been read."""
        empty = self._spills[0].empty.read()
        waiting: dict[int, list[pl.DataFrame]] = defaultdict(list)
        for place, blocks in enumerate(in_order(self._read, self._plan), start=1):
            for part, block in blocks:
                waiting[part].append(block)
            end = self._plan[place].row(0, named=True) if place < len(self._plan) else None
            batch = [empty]
            for part, tables in sorted(waiting.items()):
                last = tables.pop() if tables else empty
                cut = len(last) if end is None else self._rows_before(last, end, part)
                batch += [*tables, last.head(cut)]
                waiting[part] = [last.slice(cut)] if cut < len(last) else []
            yield pl.concat(batch, rechunk=True)
        if not self._plan:
            yield empty

    def _read(self, blocks: pl.DataFrame) -> list[tuple[int, pl.DataFrame]]:
        return [
            (part, self._spills[part].blocks[block].read()) for part, block in blocks.select("part", "block").rows()
        ]

    def _rows_before(self, block: pl.DataFrame, end: dict[str, Any], part: int) -> int:
        low, high = 0, len(block)
        for key in self._keys:
            equal_so_far = block[key].to_numpy()[low:high]
            low, high = (low + int(np.searchsorted(equal_so_far, end[key], side=side)) for side in ("left", "right"))
        return high if part <= end["part"] else low


def by_rank(protocol: Protocol, parts: int, batch_rows: int) -> Merging:
    """Parts are in order of image, so ties that go by image need no key."""
    return Merging(["group", "@fall", *(["@tie"] if protocol.score_ties == "row" else [])], parts, batch_rows)


class RankedBatches:
    def __init__(self, batches: Batches, scratch: Scratch | None = None) -> None:
        self._batches, self._scratch = batches, scratch

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Columns]:
        return in_order(_ranked, self._batches)


def _ranked(batch: pl.DataFrame) -> Columns:
    columns = {column.name: column.to_numpy() for column in batch}
    score = -columns.pop("@fall")
    rows, group = sort_rows(columns.pop("group"), score, columns.pop("@tie", None))
    return {"group": group, "score": score.take(rows)} | {name: column.take(rows) for name, column in columns.items()}


def spill_ranked(
    matcher: Matcher, job: Job[tuple[Columns, Result]], merging: Merging, folder: Path
) -> tuple[Spill, Result]:
    columns, totals = job(matcher)
    detection = pl.col("detection")
    keys = {
        "@fall": -pl.lit(matcher.dataset.detections["score"]).gather(detection),
        "@tie": tie_order(matcher.dataset, matcher.protocol, detection),
    }
    table = pl.DataFrame(columns).with_columns(key.alias(name) for name, key in keys.items() if name in merging.keys)
    return merging.spill(table.drop("detection", "score", strict=False), folder), totals

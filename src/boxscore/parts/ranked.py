"""A part's line-up written down with the keys of the ranking, and all parts' read back in that order."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from boxscore.arrays import Columns, sort_rows
from boxscore.matching import Matcher
from boxscore.matching.ranking import tie_order
from boxscore.matching.run import Job, Result
from boxscore.parts.merging import Bands, Merging, Spill
from boxscore.parts.scratch import Scratch
from boxscore.parts.workers import in_order
from boxscore.protocols import Protocol


def by_rank(protocol: Protocol, parts: int, band_rows: int) -> Merging:
    """Parts are in order of image, so ties that go by image need no key."""
    return Merging(["group", "@fall", *["@tie"] * (protocol.score_ties == "row")], parts, band_rows)


class RankedBands:
    def __init__(self, bands: Bands, scratch: Scratch | None = None) -> None:
        self._bands, self._scratch = bands, scratch

    def __len__(self) -> int:
        return len(self._bands)

    def __iter__(self) -> Iterator[Columns]:
        return in_order(_ranked, self._bands)


def _ranked(band: pl.DataFrame) -> Columns:
    columns = {column.name: column.to_numpy() for column in band}
    score = -columns.pop("@fall")
    rows, group = sort_rows(columns.pop("group"), score, columns.pop("@tie", None))
    return {"group": group, "score": score.take(rows)} | {name: column.take(rows) for name, column in columns.items()}


def spill_lineup(
    matcher: Matcher, job: Job[tuple[Columns, Result]], merging: Merging, folder: Path
) -> tuple[Spill, Result]:
    columns, aside = job(matcher)
    detection = pl.col("detection")
    keys = {
        "@fall": -pl.lit(matcher.dataset.detections["score"]).gather(detection),
        "@tie": tie_order(matcher.dataset, matcher.protocol, detection),
    }
    table = pl.DataFrame(columns).with_columns(key.alias(name) for name, key in keys.items() if name in merging.keys)
    return merging.spill(table.drop("detection", "score", strict=False), folder), aside

"""Keep the few rows that decide how all are read: one for each image and class, and the boxes that show the units.

The ordinary `build_dataset` runs on those, so ids, names and units are settled by the same rules as in memory.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.basics.arrays import Flags, Integers, flagged
from boxscore.formats.columns import require_column
from boxscore.formats.layouts import normalise_layout
from boxscore.formats.source import FILE, LINE, Role, Source
from boxscore.storage.partitioned.chunks import Chunk
from boxscore.storage.partitioned.workers import Workers
from boxscore.tables import Options
from boxscore.tables.boxes import Boxes, check_boxes
from boxscore.tables.build import input_rows
from boxscore.tables.ids import pick
from boxscore.tables.markers import lacks_score
from boxscore.tables.units import telling_rows

_FIRST_ROWS = 100


class Sample(NamedTuple):
    source: Source  # Rows as they were read.
    stands_for: Integers  # By row: how many of its image's rows it stands for.
    is_telling: Flags  # By row: its box may decide the units.
    is_box: Flags  # By row: it is a box, not the marker of an empty image.
    image_columns: list[str]
    class_columns: list[str]

    def thinned(self) -> "Sample":
        """Keep the first row of each distinct image and class, among the boxes and among the markers."""

        def firsts(names: list[str]) -> pl.LazyFrame:
            keys = {str(place): self.source.boxes[name] for place, name in enumerate(names)} | {"box": self.is_box}
            rows = pl.LazyFrame(keys | {"count": self.stands_for}).with_row_index()
            return rows.group_by(list(keys)).agg(pl.col("index").min(), pl.col("count").sum())

        by_image, by_class = pl.collect_all([firsts(self.image_columns), firsts(self.class_columns)])
        counts = np.zeros(len(self.is_box), dtype=np.int64)
        counts[by_image["index"].to_numpy()] = by_image["count"].to_numpy()
        kept = np.flatnonzero(
            self.is_telling | flagged(pl.concat([by_image["index"], by_class["index"]]).to_numpy(), len(counts))
        )
        return self._replace(
            source=dataclasses.replace(self.source, boxes=self.source.boxes[kept]),
            stands_for=counts.take(kept),
            is_telling=self.is_telling.take(kept),
            is_box=self.is_box.take(kept),
        )


def survey(chunks: Sequence[Chunk], role: Role, options: Options, workers: Workers) -> tuple[Sample, list[str]]:
    """Return the side's sample, and a digest of each chunk."""
    digests = []

    def samples() -> Iterator[Sample]:
        task = partial(_survey_chunk, role=role, options=options)
        for sample, digest in workers.map(f"Surveying the {role}", task, chunks):
            digests.append(digest)
            yield sample

    return _of_all(samples()), digests


def _survey_chunk(chunk: Chunk, role: Role, options: Options) -> tuple[Sample, str]:
    sample = _from_keys_alone(chunk, options) if role == "detections" else None
    return sample or _of_all(_from_boxes(batch, role, options) for batch in chunk.batches()), chunk.digest()


def _from_boxes(batch: Source, role: Role, options: Options) -> Sample:
    boxes = check_boxes(normalise_layout(batch, role), role, options)
    rows = input_rows(boxes.source).to_numpy()
    return _sample(batch, boxes, rows.take(telling_rows(boxes.values)[0]), flagged(rows, len(batch.boxes)))


def _from_keys_alone(chunk: Chunk, options: Options) -> Sample | None:
    """One detection that is plainly in pixels settles the units. It then stands in for all, whose boxes stay unread.

    None where that will not do, as when a row without a score above 0 turns out to be a marker.
    """
    first = chunk.head(_FIRST_ROWS)
    boxes = check_boxes(normalise_layout(first, "detections"), "detections", options)
    telling, in_pixels = telling_rows(boxes.values)
    if not in_pixels or boxes.has_markers or options.detections.units == "normalised":
        return None
    score = require_column(first.boxes, "score", first.origin)
    read = {score, *boxes.images.columns.values(), *boxes.labels.columns.values()}
    unscored = []

    def of_keys(batch: Source) -> Sample:
        unscored.append(lacks_score(batch.boxes[score]).any())
        return _sample(batch, boxes, telling[:0], np.ones(len(batch.boxes), dtype=bool))

    sample = _of_all(map(of_keys, chunk.batches(list(read))))
    if any(unscored) and any(_has_markers(batch, score, options) for batch in chunk.batches()):
        return None
    stand_in = np.full(len(sample.is_box), telling[0])
    others = (pick(column, stand_in) for column in first.boxes if column.name not in (*read, FILE, LINE))
    filled = dataclasses.replace(sample.source, boxes=sample.source.boxes.with_columns(others))
    return sample._replace(source=filled, is_telling=np.arange(len(stand_in)) == 0)


def _has_markers(batch: Source, score: str, options: Options) -> bool:
    unscored = dataclasses.replace(batch, boxes=batch.boxes.filter(lacks_score(batch.boxes[score])))
    return (
        len(unscored.boxes) > 0
        and check_boxes(normalise_layout(unscored, "detections"), "detections", options).has_markers
    )


def _sample(source: Source, boxes: Boxes, telling: Integers, is_box: Flags) -> Sample:
    names = (list(keys.columns.values()) for keys in (boxes.images, boxes.labels))
    return Sample(source, np.ones(len(is_box), dtype=np.int64), flagged(telling, len(is_box)), is_box, *names).thinned()


def _of_all(samples: Iterable[Sample]) -> Sample:
    """Join the samples now and then as they come, so that the rows that they share do not pile up."""
    held: list[Sample] = []
    for sample in samples:
        held.append(sample)
        if sum(len(each.stands_for) for each in held) > 3 * len(held[0].stands_for):
            held = [_joined(held)]
    return _joined(held) if len(held) > 1 else held[0]


def _joined(samples: Sequence[Sample]) -> Sample:
    return (
        samples[0]
        ._replace(
            source=dataclasses.replace(samples[0].source, boxes=pl.concat(each.source.boxes for each in samples)),
            stands_for=np.concatenate([each.stands_for for each in samples]),
            is_telling=np.concatenate([each.is_telling for each in samples]),
            is_box=np.concatenate([each.is_box for each in samples]),
        )
        .thinned()
    )

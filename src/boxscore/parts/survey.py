"""Keep the few rows that decide how all are read: one for each image and class, and the boxes that show the units.

The ordinary `build_dataset` runs on those, so ids, names and units are settled by the same rules as in memory.
"""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.arrays import Integers, flagged
from boxscore.formats.columns import FILE_NAMES, FRAMES, VIDEOS, find_column, require_column
from boxscore.formats.layouts import evened_out
from boxscore.formats.source import FILE, LINE, Role, Source
from boxscore.parts.chunks import Chunk
from boxscore.parts.workers import Workers
from boxscore.tables import Options
from boxscore.tables.boxes import check_boxes
from boxscore.tables.build import input_rows
from boxscore.tables.ids import UNKNOWN, pick
from boxscore.tables.units import telling_rows

_FIRST_ROWS = 100


class Sample(NamedTuple):
    source: Source  # Rows as they were read.
    stands_for: Integers  # By row: how many of its image's rows it stands for.
    is_telling: pl.Series  # By row: its box may decide whether all are normalised.

    def thinned(self) -> "Sample":
        table = self.source.boxes
        image, label, *partners = (table[name] for name in _naming_columns(self.source))
        # Two rows can show that a file name or a frame does not go one to one with the image.
        keys = {"image": image, "is_empty": label.alias("").is_null()} | {
            f"partner_{n}": each for n, each in enumerate(partners)
        }
        rows = pl.DataFrame({**keys, "label": label, "count": self.stands_for}).with_row_index().lazy()
        sums = (pl.col("index").min(), pl.col("count").sum())
        distinct = rows.group_by(list(keys)).agg(sums)
        if len(keys) > 2:
            distinct = distinct.group_by("image", "is_empty").agg(*sums, other=pl.col("index").max())
        by_image, by_label = pl.collect_all([distinct, rows.group_by("label").agg(pl.col("index").min())])
        counts = np.zeros(len(table), dtype=np.int64)
        counts[by_image["index"].to_numpy()] = by_image["count"].to_numpy()
        kept = self.is_telling.to_numpy(writable=True)
        for chosen in (by_label["index"], *by_image.select("index", "^other$")):
            kept[chosen.to_numpy()] = True
        places = np.flatnonzero(kept)
        return Sample(
            dataclasses.replace(self.source, boxes=table[places]), counts.take(places), self.is_telling.gather(places)
        )


def survey(chunks: Sequence[Chunk], role: Role, options: Options, workers: Workers) -> tuple[Sample, list[str]]:
    """Return the side's sample, and a digest of each chunk."""
    samples: list[Sample] = []
    digests = []
    for sample, digest in workers.map(
        f"Surveying the {role}", partial(_survey_chunk, role=role, options=options), chunks
    ):
        samples.append(sample)
        digests.append(digest)
        if sum(len(each.stands_for) for each in samples) > 3 * len(samples[0].stands_for):
            samples = [_joined(samples)]
    return _joined(samples), digests


def _naming_columns(source: Source) -> list[str]:
    """The image, the label, and any other column that may name an image."""
    table, origin = source.boxes, source.origin
    partners = filter(None, (find_column(table, names, origin) for names in (FILE_NAMES, FRAMES, VIDEOS)))
    return [require_column(table, "image", origin), require_column(table, "label", origin), *partners]


def _survey_chunk(chunk: Chunk, role: Role, options: Options) -> tuple[Sample, str]:
    """One box that is plainly in pixels settles the units. It then stands in for all, and only the ids are read."""
    first = chunk.head(_FIRST_ROWS).read()
    telling, is_settled = _telling(first, role, options)
    if not is_settled:
        source = chunk.read()
        return _sample(source, _telling(source, role, options)[0]), chunk.digest()
    naming = _naming_columns(first)
    sample = _sample(chunk.read(list(set(naming))), telling[:1])
    rows = sample.source.boxes
    stand_in = np.where(rows[naming[1]].alias("").is_null().to_numpy(), UNKNOWN, telling[0])
    others = (column for column in first.boxes if column.name not in (*naming, FILE, LINE))
    source = dataclasses.replace(sample.source, boxes=rows.with_columns(pick(column, stand_in) for column in others))
    return sample._replace(source=source), chunk.digest()


def _telling(source: Source, role: Role, options: Options) -> tuple[Integers, bool]:
    own = getattr(options, role)
    boxes = check_boxes(evened_out(source, role), role, options.lists.box_format, own.box_format)
    rows, in_pixels = telling_rows(boxes.values)
    return input_rows(boxes.source).to_numpy().take(rows), in_pixels and own.units != "normalised"


def _sample(source: Source, telling: Integers) -> Sample:
    rows = len(source.boxes)
    return Sample(source, np.ones(rows, dtype=np.int64), pl.Series(flagged(telling, rows))).thinned()


def _joined(samples: Sequence[Sample]) -> Sample:
    sources, counts, flags = zip(*samples, strict=True)
    source = dataclasses.replace(sources[0], boxes=pl.concat(each.boxes for each in sources))
    return Sample(source, np.concatenate(counts), pl.concat(flags)).thinned()

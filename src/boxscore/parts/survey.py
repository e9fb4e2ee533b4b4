"""Check every row, and keep the few that decide how all are read: one for each image and class, and the odd boxes.

The ordinary `build_dataset` runs on those, so ids, names and units are settled by the same rules as in memory.
"""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.arrays import Integers
from boxscore.formats.columns import FILE_NAMES, FRAMES, VIDEOS, find_column, require_column
from boxscore.formats.layouts import evened_out
from boxscore.formats.source import Role, Source
from boxscore.parts.chunks import Chunk
from boxscore.parts.workers import Workers
from boxscore.tables import Options
from boxscore.tables.boxes import check_boxes
from boxscore.tables.build import input_rows
from boxscore.tables.units import telling_rows


class Sample(NamedTuple):
    source: Source  # Rows as they were read.
    stands_for: Integers  # By row: how many of its image's rows it stands for.
    is_telling: pl.Series  # By row: its box may decide whether all are normalised.

    def thinned(self) -> "Sample":
        table, origin = self.source.boxes, self.source.origin
        image, label = (table[require_column(table, name, origin)] for name in ("image", "label"))
        # Two rows can show that a file name or a frame does not go one to one with the image.
        partners = filter(None, (find_column(table, names, origin) for names in (FILE_NAMES, FRAMES, VIDEOS)))
        keys = {"image": image, "is_empty": label.is_null()} | {
            f"partner_{n}": table[name] for n, name in enumerate(partners)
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
        f"Checking the {role}", partial(_survey_chunk, role=role, options=options), chunks
    ):
        samples.append(sample)
        digests.append(digest)
        if sum(len(each.stands_for) for each in samples) > 3 * len(samples[0].stands_for):
            samples = [_joined(samples)]
    return _joined(samples), digests


def _survey_chunk(chunk: Chunk, role: Role, options: Options) -> tuple[Sample, str]:
    source, own = chunk.read(), getattr(options, role)
    boxes = check_boxes(evened_out(source, role), role, options.lists.box_format, own.box_format)
    telling = input_rows(boxes.source).gather(telling_rows(boxes.values))
    is_telling = pl.repeat(False, len(source.boxes), eager=True).scatter(telling.sort(), True)
    return Sample(source, np.ones(len(source.boxes), dtype=np.int64), is_telling).thinned(), chunk.digest()


def _joined(samples: Sequence[Sample]) -> Sample:
    sources, counts, flags = zip(*samples, strict=True)
    source = dataclasses.replace(sources[0], boxes=pl.concat(each.boxes for each in sources))
    return Sample(source, np.concatenate(counts), pl.concat(flags)).thinned()

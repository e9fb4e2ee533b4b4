"""From two inputs and the options for reading them to a matched run, in memory or by parts."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from boxscore import formats
from boxscore.analysis.misreadings import better_options
from boxscore.engine.run import Run
from boxscore.errors import checked_count
from boxscore.formats.source import Source
from boxscore.matching import Matcher
from boxscore.metrics.summary import match_for_summary
from boxscore.protocols import Protocol
from boxscore.storage.partitioned.chunks import MOST_ROWS, ParquetFiles, is_too_large, usual_part_size
from boxscore.storage.partitioned.workers import Workers
from boxscore.tables import Options, build_dataset
from boxscore.tables.adapt import with_cap_raised

Columns = str | Sequence[str] | None


class Given(NamedTuple):
    """One side, as the user gave it."""

    boxes: Any
    format: str | None = None
    columns: Columns = None

    def as_parquet(self) -> ParquetFiles | None:
        return None if self.columns else ParquetFiles.at(self.boxes, self.format)


def run_of(
    sides: Sequence[Given],
    protocol: Protocol,
    options: Options,
    workers: Workers,
    part_size: int | None = None,
    folder: Path | None = None,
) -> Run:
    """Read, check and match both inputs, in memory or by parts. A run by parts is written to `folder`, if given."""
    options = dataclasses.replace(
        options, class_agnostic=protocol.class_agnostic, as_pycocotools=protocol.name in ("coco", "lvis")
    )
    files = [side.as_parquet() for side in sides]
    if part_size is None and workers.client is None and not is_too_large(files):
        return _with_retries(partial(_in_memory, _read(sides, [None, None], workers), protocol, workers), options)

    from boxscore.storage.partitioned.planning import Request
    from boxscore.storage.partitioned.writing import evaluate_parts

    size = usual_part_size(files) if part_size is None else checked_count("part_size", part_size, MOST_ROWS)
    request = Request(_read(sides, files, workers), protocol, size, workers)
    return _with_retries(partial(evaluate_parts, request, folder), options)


def _read(sides: Sequence[Given], on_disk: Sequence[ParquetFiles | None], workers: Workers) -> list[Any]:
    """Each side as a `Source`, unless it stays on disk."""
    references, detections = sides
    workers.announce("Reading the references")
    first = on_disk[0] or formats.read_boxes(references.boxes, "references", references.format, references.columns)
    workers.announce("Reading the detections")
    with_names = first if isinstance(first, Source) else None
    read = partial(formats.read_boxes, detections.boxes, "detections", detections.format, detections.columns)
    return [first, on_disk[1] or read(with_names)]


def _in_memory(sources: Sequence[Source], protocol: Protocol, workers: Workers, options: Options) -> Run | Options:
    references, detections = sources
    workers.announce(f"Matching {len(detections.boxes):,} detections to {len(references.boxes):,} references")
    built = build_dataset(references, detections, options)
    true = built.dataset.references
    matcher = Matcher(built.dataset, with_cap_raised([true], protocol) if options.cap_grows else protocol)
    match_for_summary(matcher)
    return better_options(matcher, built, options, lambda _: [true]) or Run(matcher)


def _with_retries(attempt: Callable[[Options], Run | Options], options: Options) -> Run:
    """Call `attempt` until it returns a run. It returns new options if another reading fits the boxes better."""
    result = attempt(options)
    return result if isinstance(result, Run) else _with_retries(attempt, result)

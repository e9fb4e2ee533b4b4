"""From the inputs to a saved run in parts."""

import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from boxscore import storage
from boxscore.errors import InputError
from boxscore.formats.source import Source
from boxscore.metrics import summaries
from boxscore.misreadings import Misreading
from boxscore.parts.chunks import ParquetFiles
from boxscore.parts.first_pass import FirstPass
from boxscore.parts.planning import split
from boxscore.parts.run import Parts, Scratch
from boxscore.parts.saved import open_parts, parts_table
from boxscore.parts.workers import Workers
from boxscore.protocols import Protocol
from boxscore.tables import Options


def evaluate_parts(
    inputs: Sequence[Source | ParquetFiles],
    protocol: Protocol,
    save: str | os.PathLike[str] | None,
    part_size: int,
    workers: Workers,
    options: Options,
) -> Parts | Misreading:
    """Without `save`, the run's folder lasts as long as the run."""
    if save is not None:
        return _write(inputs, options, protocol, Path(save).expanduser().absolute(), part_size, workers)
    if workers.client is not None:
        raise InputError("A cluster needs save= (--save): a folder that its workers share.")
    with ExitStack() as on_failure:
        scratch = Scratch(None, "boxscore-")
        on_failure.callback(scratch.remove)
        if isinstance(run := _write(inputs, options, protocol, scratch.path, part_size, workers), Parts):
            run.scratch = scratch
            on_failure.pop_all()
        return run


def _write(
    inputs: Sequence[Source | ParquetFiles],
    options: Options,
    protocol: Protocol,
    folder: Path,
    part_size: int,
    workers: Workers,
) -> Parts | Misreading:
    if isinstance(planned := split(inputs, options, protocol, folder, part_size, workers), Misreading):
        return planned
    run = FirstPass(*planned, workers)
    tables = {name: getattr(run.as_read, name) for name in storage.LISTS}
    tables |= {"summary": summaries.overall(run), "average_precision": summaries.average_precision(run, None).collect()}
    with storage.saving(folder):
        written = run.folder / "run"
        storage.write_tables(
            written, tables | {"parts": parts_table(run.parts)}, protocol, run.as_read.in_pixels, part_size
        )
        for stray in written.glob("*/.*"):  # A killed task leaves the file that it was writing.
            stray.unlink()
        storage.put_in_place(written, folder)
        shutil.rmtree(run.folder, ignore_errors=True)
    return open_parts(storage.Saved(folder)).continuing(run)

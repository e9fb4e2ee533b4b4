"""From the inputs to a saved run in parts."""

import copy
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl

from boxscore.errors import InputError
from boxscore.matching import Matcher
from boxscore.metrics import summary
from boxscore.metrics.slices import Slicing
from boxscore.storage.folder import claimed, put_in_place, saving
from boxscore.storage.layout import LISTS, SIDES, tables_of
from boxscore.storage.partitioned.first_pass import FirstPass
from boxscore.storage.partitioned.partition import PiecesBySide
from boxscore.storage.partitioned.planning import Plan, Request, split
from boxscore.storage.partitioned.run import Lists, Parts
from boxscore.storage.partitioned.saved import open_parts, parts_table
from boxscore.storage.partitioned.work import work_folder
from boxscore.storage.partitioned.workers import Workers
from boxscore.storage.pieces import write_scratch
from boxscore.storage.saved import Saved, write_tables
from boxscore.storage.scratch import Scratch
from boxscore.tables import Dataset, Options

Written = TypeVar("Written", bound=Parts | Options)


def evaluate_parts(request: Request, save: Path | None, options: Options) -> Parts | Options:
    """Without `save`, the run's folder lasts as long as the run."""
    if save is not None:
        with claimed(save):
            return _write(request, options, save.absolute())
    if request.workers.client is not None:
        raise InputError("A cluster needs save= (--save): a folder that its workers share.")
    return _in_a_temporary_folder(partial(_write, request, options))


def subset_in_parts(run: Parts, images: pl.Series, change: Callable[[Dataset], Dataset]) -> Parts:
    """Write the run again, part for part, after a change that keeps no images but the flagged ones."""
    before = np.r_[0, images.to_numpy().cumsum()].tolist()
    parts = [range(before[part.images.start], before[part.images.stop]) for part in run.parts]
    here = copy.copy(run)
    here.workers = Workers(None, run.workers.progress)  # A cluster cannot see the temporary folder.

    def write(folder: Path) -> Parts:
        work = work_folder(folder, "subset")

        def pieces(matcher: Matcher) -> PiecesBySide:
            tables = tables_of(change(matcher.as_read))
            return {side: write_scratch(work, [tables[side]]) for side in SIDES}

        plan = Plan(run.protocol, run.part_size, parts, work, Lists.written(change(run.as_read), work))
        return _finished(FirstPass(plan, here.each(pieces), here.workers), folder)

    return _in_a_temporary_folder(write)


def _in_a_temporary_folder(write: Callable[[Path], Written]) -> Written:
    with ExitStack() as on_failure:
        scratch = Scratch(None, "boxscore-")
        on_failure.callback(scratch.remove)
        if isinstance(run := write(scratch.path), Parts):
            run.scratch = scratch
            on_failure.pop_all()
        return run


def _write(request: Request, options: Options, folder: Path) -> Parts | Options:
    planned = split(request, options, folder)
    return planned if isinstance(planned, Options) else _finished(FirstPass(*planned, request.workers), folder)


def _finished(run: FirstPass, folder: Path) -> Parts:
    tables = {name: getattr(run.as_read, name) for name in LISTS}
    # Asking for the summary is what matches and writes the parts.
    tables |= {
        "summary": summary.overall(run),
        "average_precision": summary.mean_ap_by_limit(Slicing.of(run, "label"), "ap").collect(),
    }
    with saving(folder):
        written = run.folder / "run"
        write_tables(written, tables | {"parts": parts_table(run.parts)}, run.protocol, run.as_read, run.part_size)
        for stray in written.glob("*/.*"):  # A killed task leaves the file that it was writing.
            stray.unlink()
        put_in_place(written, folder)
        shutil.rmtree(run.folder, ignore_errors=True)
    return open_parts(Saved(folder)).continuing(run)

"""From the inputs to a saved run in parts."""

import shutil
from contextlib import ExitStack
from pathlib import Path

from boxscore.errors import InputError
from boxscore.metrics import summaries
from boxscore.parts.first_pass import FirstPass
from boxscore.parts.planning import Request, split
from boxscore.parts.run import Parts
from boxscore.parts.saved import open_parts, parts_table
from boxscore.parts.scratch import Scratch
from boxscore.storage.folder import claimed, put_in_place, saving
from boxscore.storage.layout import LISTS
from boxscore.storage.saved import Saved, write_tables
from boxscore.tables import Options


def evaluate_parts(request: Request, save: Path | None, options: Options) -> Parts | Options:
    """Without `save`, the run's folder lasts as long as the run."""
    if save is not None:
        with claimed(save):
            return _write(request, options, save.absolute())
    if request.workers.client is not None:
        raise InputError("A cluster needs save= (--save): a folder that its workers share.")
    with ExitStack() as on_failure:
        scratch = Scratch(None, "boxscore-")
        on_failure.callback(scratch.remove)
        if isinstance(run := _write(request, options, scratch.path), Parts):
            run.scratch = scratch
            on_failure.pop_all()
        return run


def _write(request: Request, options: Options, folder: Path) -> Parts | Options:
    if isinstance(planned := split(request, options, folder), Options):
        return planned
    run = FirstPass(*planned, request.workers)
    tables = {name: getattr(run.as_read, name) for name in LISTS}
    # Asking for the summary is what matches and writes the parts.
    tables |= {"summary": summaries.overall(run), "average_precision": summaries.average_precision(run, None).collect()}
    with saving(folder):
        written = run.folder / "run"
        write_tables(written, tables | {"parts": parts_table(run.parts)}, run.protocol, run.as_read, run.part_size)
        for stray in written.glob("*/.*"):  # A killed task leaves the file that it was writing.
            stray.unlink()
        put_in_place(written, folder)
        shutil.rmtree(run.folder, ignore_errors=True)
    return open_parts(Saved(folder)).continuing(run)

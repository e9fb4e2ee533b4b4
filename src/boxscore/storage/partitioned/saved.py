"""A saved run in parts: its list of parts, opening it, and copying it."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from boxscore.errors import InputError
from boxscore.metrics.summary import OVERALL
from boxscore.storage.folder import new_run
from boxscore.storage.layout import IN_PARTS, LISTS, MANIFEST, SIDES, TABLES
from boxscore.storage.partitioned.run import Lists, Part, Parts
from boxscore.storage.pieces import Piece
from boxscore.storage.saved import Saved, opened, write_tables
from boxscore.storage.scratch import expect_folders_from


def part_file(table: Path, number: int) -> Path:
    return table / f"part-{number:05}.parquet"


def parts_table(parts: Sequence[Part]) -> pl.DataFrame:
    return pl.DataFrame(
        {"first_image": part.images.start, "images": len(part.images)}
        | dict(zip(SIDES, part.box_counts, strict=True))
        | {
            f"{name}_{about}": getattr(piece, about)
            for name, piece in part.files.items()
            for about in ("size", "checksum")
        }
        for part in parts
    )


def open_parts(saved: Saved) -> Parts:
    """A part that is missing or cut off is refused now, and one that is otherwise damaged when it is read."""
    parts = []
    for number, row in enumerate(saved.read("parts").rows(named=True)):
        files = {}
        for name in IN_PARTS:
            path = part_file(saved.path(name).absolute(), number)
            files[name] = Piece(str(path), 0, row[f"{name}_size"], row[f"{name}_checksum"])
            if not path.is_file() or path.stat().st_size != files[name].size:
                raise InputError(
                    f"The run in {saved.folder} is damaged: {path} is missing, cut off or from another run."
                )
        images = range(row["first_image"], row["first_image"] + row["images"])
        parts.append(Part(images, (row["references"], row["detections"]), files))
    shared = {name: saved.piece(name) for name in LISTS}
    shared |= {side: parts[0].files[side] for side in SIDES}
    lists = Lists(tuple(shared.items()), saved.in_pixels, saved.reading)
    run = Parts(saved.folder.absolute(), lists, parts, saved.protocol, saved.part_size or 1)
    run.saved_id = saved.id
    expect_folders_from(run)
    run.remembered(OVERALL, lambda: saved.read("summary"))
    return run


def copy_parts(run: Parts, folder: Path) -> None:
    if (saved := opened(run.folder, lambda saved: saved)).id != run.saved_id:
        raise InputError(f"The parts of this evaluation were in {run.folder}, where a later run has replaced them.")
    tables = {name: saved.read(name) for name in TABLES if name not in (MANIFEST, *IN_PARTS)}
    with new_run(folder) as writing:
        for name in IN_PARTS:
            (writing / f"{name}.parquet").mkdir()
            for number, part in enumerate(run.parts):
                part.files[name].copy(part_file(writing / f"{name}.parquet", number))
        write_tables(writing, tables, saved.protocol, run.as_read, saved.part_size)

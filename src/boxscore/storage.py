"""A saved run: a folder of ordinary Parquet files, replaced in one step or not at all.

New files are written to a hidden folder inside the run's. Renaming that folder to `.boxscore-ready` is the
moment at which the new run exists: from then on a reader prefers its files, while they move into place.
"""

import dataclasses
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec
import polars as pl

from boxscore.errors import InputError, listing
from boxscore.protocols import Protocol
from boxscore.tables import Dataset
from boxscore.tables.boxes import GEOMETRY
from boxscore.tables.reading import Reading

FORMAT_VERSION = 2
MANIFEST = "run"
SIDES = {"references": ("area", "crowd", "ignore"), "detections": ("score",)}
LISTS = ("images", "classes", "image_labels", "hierarchy")
IN_PARTS = (*SIDES, "matches")
TABLES = (MANIFEST, *LISTS, *IN_PARTS, "parts", "summary", "average_precision")
_OURS = ".boxscore-"
_READY, _WRITING, UNFINISHED, SCRATCH = (_OURS + name for name in ("ready", "writing-", "unfinished-", "scratch-"))
_RUN_ID = "boxscore.run"
_USER = "user."  # Goes before the name of a user's column that would clash with one of ours.


class Saved:
    """Reads a run's tables, and refuses one that is not this run's."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.id = folder, _run_id(_path(folder, MANIFEST))
        if self.id is None and any(folder.glob(f"{UNFINISHED}*")):
            raise InputError(f"The run in {folder} is unfinished. Evaluate again in the same way, and it resumes.")
        if self.id is None:
            raise InputError(f"{folder} holds no saved run: it has no readable {MANIFEST}.parquet from boxscore.")
        manifest = self.read(MANIFEST).row(0, named=True)
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"The run in {folder} has format version {manifest['format_version']}, and this boxscore reads up "
                f"to {FORMAT_VERSION}. Upgrade boxscore."
            )
        self.protocol = Protocol(**json.loads(manifest["protocol"]))
        self.in_pixels: bool = manifest["in_pixels"]
        self.part_size: int | None = manifest.get("part_size")
        self.reading: Reading | None = msgspec.json.decode(manifest.get("reading", "null"), type=Reading | None)

    def path(self, name: str) -> Path:
        return _path(self.folder, name)

    def checked_path(self, name: str) -> Path:
        if _run_id(path := self.path(name)) != self.id:
            raise self._damaged(name)
        return path

    def read(self, name: str) -> pl.DataFrame:
        try:
            return pl.read_parquet(self.checked_path(name), glob=False)
        except (OSError, pl.exceptions.PolarsError):
            raise self._damaged(name) from None

    def dataset(self) -> Dataset:
        return dataset_of({name: self.read(name) for name in (*LISTS, *SIDES)}, self.in_pixels, self.reading)

    def _damaged(self, name: str) -> InputError:
        return InputError(
            f"The run in {self.folder} is damaged: {name}.parquet is missing, broken or from another run."
        )


def is_saved_run(folder: Path) -> bool:
    return _path(folder.expanduser(), MANIFEST).is_file()


def save(folder: Path, dataset: Dataset, protocol: Protocol, results: Mapping[str, pl.DataFrame]) -> None:
    """Write the data set, which `load` reads back, and the results, which are for other tools."""
    with new_run(folder) as writing:
        write_tables(writing, tables_of(dataset) | dict(results), protocol, dataset)


@contextmanager
def saving(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Cannot save the run to {folder}: {error}") from error


@contextmanager
def new_run(folder: Path) -> Iterator[Path]:
    """Gives a place for the files, which become the folder's run if all goes well."""
    writing = folder / f"{_WRITING}{uuid.uuid4().hex}"
    try:
        with saving(folder):
            prepare(folder)
            writing.mkdir()
            yield writing
            put_in_place(writing, folder)
    finally:
        shutil.rmtree(writing, ignore_errors=True)


def prepare(folder: Path) -> None:
    """Refuse a folder of other files, and tidy up after an interrupted save."""
    with saving(folder):
        if folder.exists() and not folder.is_dir():
            raise InputError(f"Cannot save the run to {folder}: it is a file, and a run is a folder.")
        folder.mkdir(parents=True, exist_ok=True)
        others = sorted(path.name for path in folder.iterdir() if not path.name.startswith((_OURS, ".DS_Store")))
        if others and _run_id(_path(folder, MANIFEST)) is None:
            raise InputError(f"{folder} holds other files ({listing(others, 3)}). Save to a new or empty folder.")
        if (folder / _READY).exists():
            _move_into_place(folder)
        for leftover in folder.glob(f"{_WRITING}*"):
            shutil.rmtree(leftover)
        for path in (folder / f"{name}.parquet" for name in TABLES):
            if path.exists() and _run_id(folder / "parts.parquet" if path.is_dir() else path) is None:
                raise InputError(f"{path} is damaged or not from boxscore, and saving would replace it. Move it first.")


def write_tables(
    writing: Path,
    tables: Mapping[str, pl.DataFrame],
    protocol: Protocol,
    dataset: Dataset,
    part_size: int | None = None,
) -> None:
    manifest = {
        "format_version": FORMAT_VERSION,
        "protocol": json.dumps(dataclasses.asdict(protocol)),
        "in_pixels": dataset.in_pixels,
        "reading": msgspec.json.encode(dataset.reading).decode(),
    }
    manifest |= {"part_size": part_size} if part_size else {}
    run_id = uuid.uuid4().hex
    for name, table in {**tables, MANIFEST: pl.DataFrame([manifest])}.items():
        with (writing / f"{name}.parquet").open("wb") as file:
            table.write_parquet(file, metadata={_RUN_ID: run_id}, compression="lz4")


def put_in_place(writing: Path, folder: Path) -> None:
    for path in filter(Path.is_file, writing.rglob("*")):  # On disk, before the earlier run is given up.
        with path.open("r+b") as file:
            os.fsync(file.fileno())
    writing.rename(folder / _READY)
    _move_into_place(folder)
    for of_earlier_run in folder.glob(f"{SCRATCH}*"):
        shutil.rmtree(of_earlier_run, ignore_errors=True)
    if not (folder / "detections.parquet").is_dir():
        (folder / "parts.parquet").unlink(missing_ok=True)


def tables_of(dataset: Dataset) -> dict[str, pl.DataFrame]:
    tables = {name: getattr(dataset, name) for name in LISTS}
    for side in SIDES:
        boxes = getattr(dataset, side)
        ids = {
            "image": dataset.images["image"].gather(boxes["image_index"]),
            "label": dataset.classes["label"].gather(boxes["class_index"]),
        }
        ours = boxes.with_columns(**ids).select(_our_columns(side))
        tables[side] = side_by_side(ours, getattr(dataset, f"{side[:-1]}_columns"))
    return tables


def side_by_side(boxes: pl.DataFrame, user_columns: pl.DataFrame) -> pl.DataFrame:
    ours = _our_columns("detections" if "score" in boxes.columns else "references")
    return boxes.hstack(
        [
            column.alias(_USER + column.name)
            if column.name.lower() in ours or column.name.startswith(_USER)
            else column
            for column in user_columns
        ]
    )


def dataset_of(tables: Mapping[str, pl.DataFrame], in_pixels: bool, reading: Reading | None) -> Dataset:
    return Dataset(**{name: tables[name] for name in LISTS}, **_boxes(tables), in_pixels=in_pixels, reading=reading)


def with_boxes(dataset: Dataset, tables: Mapping[str, pl.DataFrame]) -> Dataset:
    return dataset.replace(**_boxes(tables))


def _boxes(tables: Mapping[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    boxes = {}
    for side in SIDES.keys() & tables.keys():
        table, ours = tables[side], _our_columns(side)
        boxes[side] = pl.DataFrame([table[column] for column in ours[2:]]).rechunk()
        boxes[f"{side[:-1]}_columns"] = pl.DataFrame(
            [column.alias(column.name.removeprefix(_USER)) for column in table if column.name not in ours]
        )
    return boxes


def _our_columns(side: str) -> list[str]:
    return ["image", "label", *SIDES[side], *GEOMETRY, "row", "image_index", "class_index"]


def _move_into_place(folder: Path) -> None:
    for path in list((folder / _READY).iterdir()):
        # A table is a file, or a folder of parts. Renaming replaces only a file, and only with a file.
        if (old := folder / path.name).is_dir():
            shutil.rmtree(old)
        elif path.is_dir():
            old.unlink(missing_ok=True)
        path.replace(old)
    (folder / _READY).rmdir()


def _path(folder: Path, name: str) -> Path:
    ready = folder / _READY / f"{name}.parquet"
    return ready if ready.exists() else folder / ready.name


def _run_id(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return pl.read_parquet_metadata(file).get(_RUN_ID)
    except (OSError, pl.exceptions.PolarsError):
        return None

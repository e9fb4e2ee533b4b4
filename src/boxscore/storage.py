"""A saved run: a folder of ordinary Parquet files, replaced in one step or not at all.

New files are written to a hidden folder inside the run's. Renaming that folder to `.boxscore-ready` is the
moment at which the new run exists: from then on a reader prefers its files, while they move into place.
"""

import dataclasses
import json
import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from boxscore.errors import InputError, listing
from boxscore.protocols import Protocol
from boxscore.tables import Dataset
from boxscore.tables.boxes import GEOMETRY

FORMAT_VERSION = 1
_MANIFEST = "run"
_READY, _WRITING = ".boxscore-ready", ".boxscore-writing-"
_RUN_ID = "boxscore.run"
_SIDES = {"references": ("area", "crowd", "ignore"), "detections": ("score",)}
_LISTS = ("images", "classes", "image_labels", "hierarchy")
_USER = "user."  # Goes before the name of a user's column that would clash with one of ours.


def save(folder: Path, dataset: Dataset, protocol: Protocol, results: Mapping[str, pl.DataFrame]) -> None:
    """Write the data set, which `load` reads back, and the results, which are for other tools."""
    manifest = {
        "format_version": [FORMAT_VERSION],
        "protocol": [json.dumps(dataclasses.asdict(protocol))],
        "in_pixels": [dataset.in_pixels],
    }
    tables = {name: getattr(dataset, name) for name in _LISTS} | _box_tables(dataset) | dict(results)
    tables[_MANIFEST] = pl.DataFrame(manifest)
    run_id = uuid.uuid4().hex
    writing = folder / f"{_WRITING}{run_id}"
    try:
        _prepare(folder)
        writing.mkdir()
        for name, table in tables.items():
            with (writing / f"{name}.parquet").open("wb") as file:
                table.write_parquet(file, metadata={_RUN_ID: run_id}, compression="lz4")
                file.flush()
                os.fsync(file.fileno())
        writing.rename(folder / _READY)
        _move_into_place(folder)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Cannot save the run to {folder}: {error}") from error
    finally:
        shutil.rmtree(writing, ignore_errors=True)


def load(folder: Path) -> tuple[Dataset, Protocol]:
    if (run_id := _run_id(folder, _MANIFEST)) is None:
        raise InputError(f"{folder} holds no saved run: it has no readable {_MANIFEST}.parquet from boxscore.")

    def read(name: str) -> pl.DataFrame:
        try:
            if _run_id(folder, name) == run_id:
                return pl.read_parquet(_path(folder, name), glob=False)
        except (OSError, pl.exceptions.PolarsError):
            pass
        raise InputError(f"The run in {folder} is damaged: {name}.parquet is missing, broken or from another run.")

    manifest = read(_MANIFEST).row(0, named=True)
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"The run in {folder} has format version {manifest['format_version']}, and this boxscore reads up "
            f"to {FORMAT_VERSION}. Upgrade boxscore."
        )
    tables = {name: read(name) for name in _LISTS}
    for name in _SIDES:
        table, ours = read(name), _our_columns(name)
        tables[name] = pl.DataFrame([table[column] for column in ours[2:]]).rechunk()
        tables[f"{name[:-1]}_columns"] = pl.DataFrame(
            [column.alias(column.name.removeprefix(_USER)) for column in table if column.name not in ours]
        )
    return Dataset(**tables, in_pixels=manifest["in_pixels"]), Protocol(**json.loads(manifest["protocol"]))


def _our_columns(side: str) -> list[str]:
    return ["image", "label", *_SIDES[side], *GEOMETRY, "row", "image_index", "class_index"]


def _box_tables(dataset: Dataset) -> dict[str, pl.DataFrame]:
    tables = {}
    for side in _SIDES:
        boxes, ours = getattr(dataset, side), _our_columns(side)
        ids = {
            "image": dataset.images["image"].gather(boxes["image_index"]),
            "label": dataset.classes["label"].gather(boxes["class_index"]),
        }
        theirs = [
            column.alias(_USER + column.name)
            if column.name.lower() in ours or column.name.startswith(_USER)
            else column
            for column in getattr(dataset, f"{side[:-1]}_columns")
        ]
        tables[side] = boxes.with_columns(**ids).select(ours).hstack(theirs)
    return tables


def _prepare(folder: Path) -> None:
    """Refuse a folder of other files, and tidy up after an interrupted save."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"Cannot save the run to {folder}: it is a file, and a run is a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    others = sorted(path.name for path in folder.iterdir() if not path.name.startswith((_WRITING, ".DS_Store")))
    if others and _run_id(folder, _MANIFEST) is None:
        raise InputError(f"{folder} holds other files ({listing(others, 3)}). Save to a new or empty folder.")
    if (folder / _READY).exists():
        _move_into_place(folder)
    for leftover in folder.glob(f"{_WRITING}*"):
        shutil.rmtree(leftover)


def _move_into_place(folder: Path) -> None:
    for path in list((folder / _READY).iterdir()):
        path.replace(folder / path.name)
    (folder / _READY).rmdir()


def _path(folder: Path, name: str) -> Path:
    ready = folder / _READY / f"{name}.parquet"
    return ready if ready.exists() else folder / ready.name


def _run_id(folder: Path, name: str) -> str | None:
    try:
        with _path(folder, name).open("rb") as file:
            return pl.read_parquet_metadata(file).get(_RUN_ID)
    except (OSError, pl.exceptions.PolarsError):
        return None

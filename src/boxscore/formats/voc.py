"""Pascal VOC's XML: one file an image."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from boxscore.arrays import places_in_runs, run_starts
from boxscore.errors import InputError
from boxscore.formats.source import FILE, LINE, Source
from boxscore.formats.text import stems
from boxscore.formats.xml_files import Document, parse_batches, read_document, tidied

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_OF_IMAGE = ("file", "width", "height")
_OF_OBJECT = (*_CORNERS, "label", "difficult", "truncated", "occluded", "pose", "score")
_STAND_INS = {name: f"bare_{name}" for name in (*_CORNERS, "width", "height")} | {"score": "confidence"}
_BATCH_FILES = 400


def read_voc(paths: Sequence[str], origin: str) -> Source:
    starts = range(0, len(paths), _BATCH_FILES)
    batches = ((["voc"], list(map(_read, paths[start : start + _BATCH_FILES]))) for start in starts)
    children = parse_batches(batches, "roots")["children"]
    children = children.with_columns(pl.coalesce(*pair) for pair in _STAND_INS.items() if children[pair[1]].count())
    is_object = pl.any_horizontal(pl.col("object", *_OF_OBJECT).is_not_null())
    objects = children.lazy().filter(is_object).select("<image>", *_OF_OBJECT).collect(engine="in-memory")

    names, place = stems(paths), objects["<image>"]
    boxes = tidied(objects.drop("<image>"), (*_CORNERS, "label")).with_columns(
        names.gather(place),
        pl.Series(FILE, paths).gather(place),
        pl.Series(LINE, places_in_runs(run_starts(place.to_numpy())) + 1),
    )
    listed = pl.DataFrame([_of_each_file(children, name, len(paths)) for name in _OF_IMAGE])
    images = pl.DataFrame([names, *tidied(listed, ())])
    return Source(boxes, origin, "voc", images, units="pixels", row_name="object")


def _of_each_file(children: pl.DataFrame, name: str, files: int) -> pl.Series:
    """The first value that each file has."""
    rows, first = children[name].is_not_null().arg_true().to_numpy(), np.full(files, len(children))
    np.minimum.at(first, children["<image>"].gather(rows).to_numpy(), rows.astype(first.dtype))
    return children[name].gather(first, null_on_oob=True)


def _read(path: str) -> Document:
    if (document := read_document(path)).root != b"annotation":
        raise InputError(f"{path} is not Pascal VOC XML: its root is <{document.root.decode():.60}>, not <annotation>.")
    return document

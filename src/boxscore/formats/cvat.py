"""CVAT's XML for images: one file for all."""

import re
from collections.abc import Iterator

import polars as pl

from boxscore.errors import InputError
from boxscore.formats.columns import is_known
from boxscore.formats.source import LINE, Source
from boxscore.formats.xml_files import Batch, Document, Tables, check_syntax, has_markup, parse_batches, tidied

_CORNERS = ("xtl", "ytl", "xbr", "ybr")
_FIELDS = ("label", *_CORNERS, "occluded", "rotation")
_FLAGS = ("difficult", "ignore", "crowd", "iscrowd", "score", "confidence")
_SHAPE = ["<image>", "<shape>"]
_BETWEEN_IMAGES = re.compile(rb"</image>(?=\s*<image\s)")
_PIECE_BYTES = 1 << 19
_NUMBER = r"\s*[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?\s*"


def read_cvat(document: Document) -> Source:
    path, tables = document.path, parse_batches(map(_batch, _pieces(document)), "images")
    if tables["images"]["track"].count():
        raise InputError(f"{path} holds CVAT's video tracks. Export the task as 'CVAT for images'.")
    images = tidied(tables["images"].select("file", "width", "height"), ["file"])
    if images["file"].has_nulls():
        raise InputError(f"{path}: image {images['file'].is_null().arg_true()[0] + 1} has no name.")
    shapes = tables["shapes"]
    # xml2arrow passes over a broken tag that closes itself, such as <boxlabel="a" .../>, and so over its box.
    marks = [b"xtl=", *[b"points="] * (shapes["xtl"].has_nulls() or shapes.is_empty())]
    if sum(map(document.text.count, marks)) > len(shapes):
        check_syntax(path)
    image = images["file"].gather(shapes["<image>"]).alias("image")
    for kind in ("mask", "ellipse", "cuboid"):
        if shapes[kind].count():
            name = image.filter(shapes[kind].is_not_null())[0]
            raise InputError(f"{path}: image {name!r} has a {kind}, which is not a box.")

    boxes = (
        _with_outlines(shapes, path) if shapes["points"].count() or shapes["polygon_label"].count() else shapes
    ).select(_FIELDS)
    boxes = tidied(pl.DataFrame(boxes.to_dict() | _attributes(tables)), _FIELDS[:5])
    boxes = boxes.with_columns(image).with_row_index(LINE, 1)
    if "rotation" in boxes and len(turned := boxes.filter(pl.col("rotation").cast(float, strict=False) % 180 != 0)):
        raise InputError(f"{path}, box {turned[LINE][0]}: the box is rotated, and only upright boxes are evaluated.")
    images = images.select(pl.col("file").alias("image"), pl.all())
    return Source(boxes.drop("rotation", strict=False), path, "cvat", images, units="pixels", row_name="box")


def _pieces(document: Document) -> Iterator[Document]:
    """Cut between images, so that each core has its share. A cut could fall inside a comment: those stay whole."""
    text, start, opening = document.text, 0, b""
    has_comments = has_markup(text, b"")
    while not has_comments and (cut := _BETWEEN_IMAGES.search(text, start + _PIECE_BYTES)):
        yield document._replace(text=b"".join((opening, text[start : cut.end()], b"</annotations>")))
        start, opening = cut.end(), b"<annotations>"
    yield document._replace(text=opening + text[start:])


def _batch(piece: Document) -> Batch:
    return ["cvat_images", "cvat_shapes", *["cvat_attributes"] * (b"</attribute" in piece.text)], [piece]


def _with_outlines(shapes: pl.DataFrame, path: str) -> pl.DataFrame:
    """A polygon stands for the box that encloses it."""
    points = shapes["points"].zip_with(shapes["polygon_label"].is_null(), shapes["points"].fill_null(""))
    if len(broken := points.filter(~points.str.contains(f"^{_NUMBER},{_NUMBER}(?:;{_NUMBER},{_NUMBER})*$"))):
        raise InputError(f"{path}: a polygon's points are not x,y pairs: {broken[0]!r:.80}.")
    numbers = points.str.replace_all(";", ",", literal=True).str.split(",")
    numbers = numbers.list.eval(pl.element().str.strip_chars().cast(pl.Float64, strict=False))
    xs, ys = (numbers.list.gather_every(2, axis) for axis in (0, 1))
    edges = (xs.list.min(), ys.list.min(), xs.list.max(), ys.list.max())
    return shapes.with_columns(
        *(pl.coalesce(name, edge.cast(pl.String)) for name, edge in zip(_CORNERS, edges, strict=True)),
        *(pl.coalesce(name, f"polygon_{name}") for name in ("label", "occluded")),
    )


def _attributes(tables: Tables) -> dict[str, pl.Series]:
    """A column for each attribute, in order of first use."""
    if "box_attributes" not in tables:
        return {}
    rows, columns = tables["shapes"].select(_SHAPE).with_row_index(), {}
    values = pl.concat([tables["box_attributes"], tables["polygon_attributes"]]).drop_nulls("name")
    values = values.join(rows, _SHAPE).sort("index", "<attribute>").remove(pl.col("name").is_in([*_FIELDS, ""]))
    for (name,), own in values.group_by("name", maintain_order=True):
        # An attribute named "area" or "name" is the user's own, and must not be read as one of ours.
        is_taken = (is_known(name) and name not in _FLAGS) or name.startswith("@")
        blank = pl.repeat(None, len(rows), dtype=pl.String, eager=True)
        columns[f"{name}_attribute" if is_taken else name] = blank.scatter(own["index"], own["value"])
    return columns

"""Pascal VOC's XML, one file an image, and CVAT's, one file for all."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, ParseError, fromstring

import polars as pl

from boxscore.errors import InputError
from boxscore.formats.columns import is_known
from boxscore.formats.source import FILE, LINE, Source
from boxscore.formats.text import read_bytes, stems, typed

_VOC_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_VOC_FIELDS = ("name", "difficult", "truncated", "occluded", "pose")
_CVAT_FIELDS = ("label", "xtl", "ytl", "xbr", "ybr", "occluded", "rotation")
_FLAGS = ("difficult", "ignore", "crowd", "iscrowd", "score", "confidence")
_NONE: dict[str, str | None] = {}


def read_xml(paths: Sequence[str], origin: str) -> Source:
    if len(paths) == 1 and (root := _parse(paths[0])).tag == "annotations":
        return _read_cvat(root, paths[0])
    return _read_voc(paths, origin)


def _parse(path: str) -> Element:
    data = read_bytes(path)
    if b"<!ENTITY" in data.replace(b"\0", b""):  # Without its zeros, UTF-16 is searched too.
        raise InputError(f"{path} declares XML entities, which are never expanded. Remove its DOCTYPE.")
    try:
        return fromstring(data)
    except (ParseError, ValueError, LookupError) as error:
        raise InputError(
            f"{path} is cut off, not valid XML, or not in the encoding that it declares: {error}."
        ) from None


def _read_voc(paths: Sequence[str], origin: str) -> Source:
    """Only direct children count: an object's `part` has a name and a box of its own."""
    images, objects = [], []
    for place, path in enumerate(paths):
        if (root := _parse(path)).tag != "annotation":
            raise InputError(f"{path} is not Pascal VOC XML: its root is <{root.tag}>, not <annotation>.")
        size = root.find("size")
        images.append((root.findtext("filename"), *map((root if size is None else size).findtext, ("width", "height"))))
        for number, found in enumerate(root.findall("object"), start=1):
            box = found.find("bndbox")
            corners = map((found if box is None else box).findtext, _VOC_CORNERS)
            score = found.findtext("score") or found.findtext("confidence")
            objects.append((place, number, *corners, *map(found.findtext, _VOC_FIELDS), score))
    names = stems(paths)
    boxes = _table(objects, [*_VOC_CORNERS, "label", *_VOC_FIELDS[1:], "score"], (*_VOC_CORNERS, "label"))
    boxes = boxes.with_columns(names.gather(boxes["place"]), pl.Series(FILE, paths).gather(boxes["place"])).drop(
        "place"
    )
    listed = _table([(0, 0, *image) for image in images], ["file", "width", "height"]).drop("place", LINE)
    return Source(boxes, origin, "voc", names.to_frame().with_columns(listed), units="pixels", row_name="object")


def _read_cvat(root: Element, path: str) -> Source:
    if root.find("track") is not None:
        raise InputError(f"{path} holds CVAT's video tracks. Export the task as 'CVAT for images'.")
    images, attributes = [], []
    boxes: list[tuple[int | str | None, ...]] = []
    for place, image in enumerate(root.findall("image")):
        images.append((0, 0, *map(image.get, ("name", "width", "height"))))
        for shape in image:
            if shape.tag in ("box", "polygon"):
                fields = shape.attrib | _outline(shape, path) if shape.tag == "polygon" else shape.attrib
                boxes.append((place, len(boxes) + 1, *map(fields.get, _CVAT_FIELDS)))
                attributes.append({each.get("name", ""): each.text for each in shape} if len(shape) else _NONE)
            elif shape.tag in ("mask", "ellipse", "cuboid"):
                raise InputError(f"{path}: image {image.get('name')!r} has a {shape.tag}, which is not a box.")
    extras = list(
        dict.fromkeys(name for each in attributes for name in each if name not in (*_CVAT_FIELDS, "", "place"))
    )
    if extras:
        boxes = [(*box, *map(each.get, extras)) for box, each in zip(boxes, attributes, strict=True)]
    # An attribute named "area" or "name" is the user's own, and must not be read as one of ours.
    own = [f"{name}_attribute" if is_known(name) and name not in _FLAGS else name for name in extras]
    table = _table(boxes, [*_CVAT_FIELDS, *own], _CVAT_FIELDS[:5])
    if "rotation" in table.columns and len(
        turned := table.filter(pl.col("rotation").cast(pl.Float64, strict=False) % 180 != 0)
    ):
        raise InputError(f"{path}, box {turned[LINE][0]}: the box is rotated, and only upright boxes are evaluated.")
    listed = _table(images, ["file", "width", "height"], ["file"]).drop("place", LINE).with_columns(image="file")
    table = table.with_columns(listed["image"].gather(table["place"])).drop("place", "rotation", strict=False)
    return Source(table, path, "cvat", listed.select("image", pl.exclude("image")), units="pixels", row_name="box")


def _outline(polygon: Element, path: str) -> dict[str, str]:
    try:
        xs, ys = zip(*(map(float, point.split(",")) for point in polygon.get("points", "").split(";")), strict=True)
    except ValueError:
        raise InputError(f"{path}: a polygon's points are not x,y pairs: {polygon.get('points')!r:.80}.") from None
    return dict(zip(_CVAT_FIELDS[1:5], map(repr, (min(xs), min(ys), max(xs), max(ys))), strict=True))


def _table(
    rows: Sequence[tuple[int | str | None, ...]], names: Sequence[str], required: Sequence[str] = ()
) -> pl.DataFrame:
    """Type rows that are two numbers and then text. An optional column that is never filled is left out."""
    schema = {"place": pl.UInt32, LINE: pl.UInt32} | dict.fromkeys(names, pl.String)
    table = pl.DataFrame(list(zip(*rows, strict=True)), schema, orient="col")
    table = table.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    unused = [name for name in names if name not in required and table[name].null_count() == len(table)]
    names_as_text = table.select(pl.selectors.by_name("label", require_all=False))
    return typed(table.drop(unused), ["label", "file"]).with_columns(names_as_text)

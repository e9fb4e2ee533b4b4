"""CVAT's XML for images: one file for all."""

import dataclasses
from xml.etree.ElementTree import Element

import numpy as np
import polars as pl

from boxscore.errors import InputError
from boxscore.formats.columns import is_known
from boxscore.formats.rotation import refuse_rotated
from boxscore.formats.source import LINE, Source
from boxscore.formats.xml_files import as_table

_REQUIRED = ("label", "xtl", "ytl", "xbr", "ybr")
_FLAGS = ("difficult", "ignore", "crowd", "iscrowd", "score", "confidence")


def read_cvat(root: Element, path: str) -> Source:
    if root.find("track") is not None:
        raise InputError(f"{path} holds CVAT's video tracks. Export the task as 'CVAT for images'.")
    elements = root.findall("image")
    images = _images(elements, path)
    shapes, places = [], []
    optional = dict.fromkeys(("occluded", "rotation"))  # And then each attribute, in order of first use.
    for place, image in enumerate(elements):
        for shape in image:
            if shape.tag in ("box", "polygon"):
                attributes = _attributes(shape)
                optional |= dict.fromkeys(attributes)
                shapes.append(shape.attrib | attributes | (_bounds(shape, path) if shape.tag == "polygon" else {}))
                places.append(place)
            elif shape.tag != "tag":  # A tag describes the whole image.
                raise InputError(
                    f"{path}: image {image.get('name')!r} has a {shape.tag} shape, and only boxes and polygons are "
                    "evaluated. Remove the other shapes, or filter them out in CVAT before exporting."
                )
    boxes = as_table(shapes, _REQUIRED, optional).with_columns(images["image"].gather(places)).with_row_index(LINE, 1)
    refuse_rotated(source := Source(boxes, path, "cvat", images, units="pixels", row_name="box"))
    return dataclasses.replace(source, boxes=boxes.drop("rotation", strict=False))


def _images(elements: list[Element], path: str) -> pl.DataFrame:
    """In a project's export a name is unique only within its subset, or its task, which then goes before it."""
    rows = [each.attrib | {"file": each.get("name")} for each in elements]
    images = as_table(rows, ["file"], ("width", "height", "subset", "task_id"))
    if images["file"].has_nulls():
        raise InputError(f"{path}: image {images['file'].is_null().arg_true()[0] + 1} has no name.")
    name = images["file"].cast(pl.String)
    for group in ("subset", "task_id"):
        if group in images and images[group].n_unique() > 1 and name.is_duplicated().any():
            name = images[group].cast(pl.String).fill_null("") + "/" + name
    return images.drop("task_id", strict=False).select(name.alias("image"), pl.all()).with_columns(file=name)


def _attributes(shape: Element) -> dict[str, str | None]:
    """An attribute named "area" or "name" is the user's own, and must not be read as one of ours."""
    attributes = {}
    for attribute in shape.findall("attribute"):
        if name := attribute.get("name"):
            is_taken = (is_known(name) and name not in _FLAGS) or name.startswith("@") or name in shape.attrib
            attributes[f"{name}_attribute" if is_taken else name] = attribute.text
    return attributes


def _bounds(polygon: Element, path: str) -> dict[str, str | None]:
    """A polygon stands for the box that encloses it."""
    points = polygon.get("points", "")
    try:
        xs, ys = zip(*(map(float, point.split(",")) for point in points.split(";")), strict=True)
    except ValueError:
        raise InputError(f"{path}: a polygon's points are not x,y pairs: {points!r:.80}.") from None
    return dict(zip(_REQUIRED[1:], map(str, (np.min(xs), np.min(ys), np.max(xs), np.max(ys))), strict=True))

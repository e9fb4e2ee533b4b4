"""Pascal VOC's XML: one file an image."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

import numpy as np
import polars as pl

from boxscore.basics.arrays import expand
from boxscore.errors import InputError
from boxscore.formats.rotation import ANGLES, ROTATED
from boxscore.formats.source import FILE, LINE, Source
from boxscore.formats.text import stems
from boxscore.formats.xml_files import Fields, as_table, read_xml

_REQUIRED = ("label", "xmin", "ymin", "xmax", "ymax")
_OPTIONAL = ("difficult", "truncated", "occluded", "pose", "score", *ANGLES)
_FIELD_OF_TAG = {name: name for name in (*_REQUIRED[1:], *_OPTIONAL)} | {"name": "label", "confidence": "score"}


def read_voc(paths: Sequence[str], origin: str) -> Source:
    images, objects, counts = [], [], []
    for path in paths:
        if (root := read_xml(path)).tag != "annotation":
            raise InputError(f"{path} is not Pascal VOC XML: its root is <{root.tag:.60}>, not <annotation>.")
        images.append(_image(root))
        objects += (own := [_object(each, path) for each in root.findall("object")])
        counts.append(len(own))
    names, (image, place) = stems(paths, origin), expand(np.array(counts))
    boxes = as_table(objects, _REQUIRED, _OPTIONAL).with_columns(
        names.gather(image), pl.Series(FILE, paths).gather(image), pl.Series(LINE, place + 1)
    )
    listed = pl.DataFrame([names, *as_table(images, (), ("file", "width", "height"))])
    return Source(boxes, origin, "voc", listed, units="pixels", row_name="object")


def _image(root: Element) -> Fields:
    """Some tools leave out <size>, and write what it holds bare."""
    size = root if (found := root.find("size")) is None else found
    return {"file": root.findtext("filename"), "width": size.findtext("width"), "height": size.findtext("height")}


def _object(element: Element, path: str) -> Fields:
    """Only the object's own children and those of its <bndbox> count, so a <part> is passed over."""
    fields: dict[str, str | None] = {}
    for child in (*element, *(corner for box in element.findall("bndbox") for corner in box)):
        if name := _FIELD_OF_TAG.get(child.tag):
            if name in fields:
                raise InputError(f"{path}: an object has its {name} more than once.")
            fields[name] = child.text
        elif child.tag in ("robndbox", "rotated_bndbox"):
            raise InputError(f"{path} has a <{child.tag}>: {ROTATED}.")
        elif child.tag == "attributes":  # Where CVAT's export keeps the angle.
            fields |= {key: each.findtext("value") for each in child if (key := each.findtext("name", "")) in ANGLES}
    return fields

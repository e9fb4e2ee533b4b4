"""A seeded, clean pair of tables with a decent model, and its AP by a plain loop."""

import json
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from support.plain import standard_ap

WIDTH, HEIGHT = 640, 400
CLASSES = ["heron", "otter", "water vole", "newt"]
X, Y, W, H = map(pl.col, "xywh")
IMAGE, LABEL = pl.col("image"), pl.col("label")
NUMBER = IMAGE.str.extract(r"(\d+)\.jpg$").cast(pl.Int64)
CLASS_ID = LABEL.replace_strict(CLASSES, range(len(CLASSES)))


class Pair(NamedTuple):
    references: pl.DataFrame
    detections: pl.DataFrame
    images: pl.DataFrame
    ap: float


@cache
def draw_pair(seed=0, name="pond_{:02}.jpg", objects=3):
    """Twelve images with objects, of which the model misses one whole, and one without but with a detection."""
    rng = np.random.default_rng(seed)
    references, detections, images = [], [], [name.format(number) for number in range(1, 14)]

    def box(image):
        size = rng.uniform(25, 130, 2)
        corner = rng.uniform(10, np.array([WIDTH, HEIGHT]) - 10 - size)
        return {"image": image, "label": str(rng.choice(CLASSES))} | dict(zip("xywh", (*corner, *size), strict=True))

    for image in images[:-1]:
        for _ in range(objects):
            references.append(true := box(image))
            if image != images[6] and rng.random() < 0.9:
                moved = {part: true[part] + rng.normal(0, 2) for part in "xywh"}
                detections.append(true | moved | {"score": rng.uniform(0.3, 1)})
    detections += [box(image) | {"score": rng.uniform(0.01, 0.7)} for image in images[::3] if image != images[6]]
    sizes = pl.DataFrame({"image": images, "width": WIDTH, "height": HEIGHT})
    return Pair(pl.DataFrame(references), pl.DataFrame(detections), sizes, plain_ap(references, detections))


def plain_ap(references, detections):
    references = [row | {"crowd": False, "ignore": False} for row in references]
    cells = [standard_ap(references, detections, step / 20) for step in range(10, 20)]
    return float(np.mean([ap for cell in cells for ap in cell.values()]))


def as_coco(table, images=None, first_id=1, classes=CLASSES, first_class=1):
    """Results or, with a list of images, a data set. Images are numbered in the list's order."""
    names = (draw_pair().images if images is None else images)["image"].to_list()
    records = [
        {
            "image_id": names.index(row.pop("image")) + first_id,
            "category_id": classes.index(row.pop("label")) + first_class,
            "bbox": [row.pop(part) for part in "xywh"],
        }
        | row
        for row in table.to_dicts()
    ]
    if images is None:
        return records
    listed = images.rename({"image": "file_name"}).with_row_index("id", first_id).to_dicts()
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, first_class)]
    return {"images": listed, "categories": categories, "annotations": records}


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, pl.DataFrame):
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    elif path.suffix == ".parquet":
        content.write_parquet(path)
    else:
        content.write_csv(path)
    return path


def as_yolo(folder, table, label=CLASS_ID):
    fields = [label, (X + W / 2) / WIDTH, (Y + H / 2) / HEIGHT, W / WIDTH, H / HEIGHT, *table.columns[6:]]
    lines = table.select("image", line=pl.concat_str(fields, separator=" "))
    for (image,), own in lines.group_by("image"):
        saved(folder / f"{image.removesuffix('.jpg')}.txt", "\n".join(own["line"]))
    return folder


def in_shares(table):
    return table.with_columns(X / WIDTH, W / WIDTH, Y / HEIGHT, H / HEIGHT)

"""Write the `coco` workload, with any number of images, in every format that boxscore reads."""

import dataclasses
import io

import polars as pl
import workloads
from PIL import Image

SHAPE = workloads.SHAPES["coco"]
VOC_IMAGE = (
    "<annotation>\n\t<folder>val</folder>\n\t<filename>{name}.jpg</filename>\n\t<size>\n\t\t<width>{width}</width>\n"
    "\t\t<height>{height}</height>\n\t\t<depth>3</depth>\n\t</size>\n\t<segmented>0</segmented>\n{text}\n</annotation>\n"
)
VOC_OBJECT = (
    "\t<object>\n\t\t<name>{}</name>\n\t\t<pose>Unspecified</pose>\n\t\t<truncated>0</truncated>\n"
    "\t\t<difficult>0</difficult>\n\t\t<bndbox>\n\t\t\t<xmin>{}</xmin>\n\t\t\t<ymin>{}</ymin>\n\t\t\t<xmax>{}</xmax>\n"
    "\t\t\t<ymax>{}</ymax>\n\t\t</bndbox>\n\t</object>"
)
CVAT_BOX = (
    '    <box label="{}" occluded="0" source="manual" xtl="{}" ytl="{}" xbr="{}" ybr="{}" z_order="0">\n    </box>'
)
CORNERS = ("x1", "y1", "x2", "y2")


def named(boxes):
    x, y, w, h = (pl.col("bbox").arr.get(place) for place in range(4))
    shares = {
        "cx": (x + w / 2) / SHAPE.width,
        "cy": (y + h / 2) / SHAPE.height,
        "w": w / SHAPE.width,
        "h": h / SHAPE.height,
    }
    return boxes.with_columns(
        image=pl.col("image_id").cast(pl.String).str.zfill(12),
        label=pl.format("class_{}", "category_id"),
        index=pl.col("category_id") - 1,
        **{name: value.round(2) for name, value in zip(CORNERS, (x, y, x + w, y + h), strict=True)},
        **{name: share.round(6) for name, share in shares.items()},
    )


def lines_by(boxes, key, line):
    return dict(boxes.group_by(key).agg(line.str.join("\n")).iter_rows())


def write_folder(folder, texts):
    folder.mkdir(exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text)


def write_all(folder, images):
    workloads.write(dataclasses.replace(SHAPE, images=images), folder, seed=0)
    references, detections = (
        named(pl.read_parquet(folder / f"{side}.parquet")) for side in ("references", "detections")
    )
    names, size = [f"{number:012}" for number in range(1, images + 1)], {"width": SHAPE.width, "height": SHAPE.height}
    classes = [f"class_{number}" for number in range(1, SHAPE.classes + 1)]

    Image.new("RGB", tuple(size.values())).save(picture := io.BytesIO(), "JPEG")
    (folder / "pictures").mkdir(exist_ok=True)
    for name in names[:5_000]:  # Only the peers need them.
        (folder / "pictures" / f"{name}.jpg").write_bytes(picture.getvalue())

    for place, boxes, fields in (
        ("yolo", references, ("index", "cx", "cy", "w", "h")),
        ("predictions", detections, ("index", "cx", "cy", "w", "h", "score")),
        ("text", references, ("label", *CORNERS)),
    ):
        texts = lines_by(boxes, "image", pl.concat_str(fields, separator=" "))
        write_folder(folder / place, {f"{name}.txt": text + "\n" for name, text in texts.items()})
    (folder / "yolo" / "data.yaml").write_text(f"nc: {len(classes)}\nnames: [{', '.join(classes)}]\n")
    texts = lines_by(detections, "label", pl.concat_str("image", "score", *CORNERS, separator=" "))
    write_folder(folder / "voc-results", {f"comp4_det_test_{name}.txt": text for name, text in texts.items()})

    texts = lines_by(references, "image", pl.format(VOC_OBJECT, "label", *(pl.col(c).cast(pl.Int64) for c in CORNERS)))
    write_folder(folder / "voc", {f"{n}.xml": VOC_IMAGE.format(name=n, text=texts.get(n, ""), **size) for n in names})
    texts = lines_by(references, "image", pl.format(CVAT_BOX, "label", *CORNERS))
    labels = "".join(f"<label><name>{name}</name></label>" for name in classes)
    body = "".join(
        f'  <image id="{number}" name="{name}.jpg" width="{SHAPE.width}" height="{SHAPE.height}">\n'
        f"{texts.get(name, '')}\n  </image>\n"
        for number, name in enumerate(names)
    )
    head = f"<version>1.1</version><meta><task><labels>{labels}</labels></task></meta>"
    (folder / "cvat.xml").write_text(f"<annotations>{head}\n{body}</annotations>\n")

    edges = {"XMin": "x1", "XMax": "x2", "YMin": "y1", "YMax": "y2"}
    references.select(
        ImageID=pl.col("image") + ".jpg",
        Source=pl.lit("xclick"),
        LabelName="label",
        Confidence=1,
        **{name: (pl.col(edge) / size["width" if "X" in name else "height"]).round(6) for name, edge in edges.items()},
        **dict.fromkeys(("IsOccluded", "IsTruncated", "IsGroupOf", "IsDepiction", "IsInside"), 0),
    ).write_csv(folder / "openimages.csv")
    detections.select("image", "label", "score", *CORNERS).write_csv(folder / "detections.csv")
    detections.select("image_id", "category_id", "bbox", "score").write_ndjson(folder / "detections.jsonl")

"""One small data set, and a writer for each format that can hold it."""

import json

import polars as pl

from support.plain import standard_ap

WIDTH, HEIGHT = 640, 320
IMAGES = ["pen_1", "pen_2", "pen_3", "pen_4"]  # The last has no references.
CLASSES = ["goat", "hay bale"]
REFERENCES = [
    ("pen_1", "goat", 40, 60, 100, 80),
    ("pen_1", "hay bale", 400, 200, 120, 100),
    ("pen_2", "goat", 320, 140, 160, 120),
    ("pen_2", "goat", 100, 200, 20, 25),
    ("pen_3", "hay bale", 180, 120, 60, 60),
    ("pen_3", "goat", 440, 160, 100, 140),
]
DETECTIONS = [
    ("pen_1", "goat", 40, 60, 100, 75, 0.95),
    ("pen_1", "hay bale", 410, 200, 120, 100, 0.9),
    ("pen_4", "goat", 20, 20, 80, 80, 0.85),
    ("pen_2", "goat", 320, 140, 160, 107.5, 0.7),
    ("pen_2", "goat", 102.5, 200, 20, 25, 0.65),
    ("pen_3", "hay bale", 180, 120, 60, 37.5, 0.6),
]
FIELDS = ["image", "label", "x", "y", "w", "h", "score"]


def table(rows):
    return pl.DataFrame(rows, FIELDS[: len(rows[0])], orient="row", infer_schema_length=None)


def expected_ap():
    references = [row | {"crowd": False, "ignore": False} for row in table(REFERENCES).to_dicts()]
    cells = [standard_ap(references, table(DETECTIONS).to_dicts(), step / 20) for step in range(10, 20)]
    return sum(sum(cell.values()) for cell in cells) / 20


def sizes():
    return pl.DataFrame({"image": IMAGES, "width": WIDTH, "height": HEIGHT})


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def coco_document(rows, first_image=1, classes=CLASSES):
    return {
        "images": [
            {"id": number, "file_name": f"{name}.jpg", "width": WIDTH, "height": HEIGHT}
            for number, name in enumerate(IMAGES, first_image)
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate(classes, 1)],
        "annotations": [
            {
                "image_id": IMAGES.index(row[0]) + first_image,
                "category_id": classes.index(row[1]) + 1,
                "bbox": list(row[2:6]),
            }
            | ({"score": row[6]} if len(row) > 6 else {})
            for row in rows
        ],
    }


def coco(folder, rows):
    return write(folder / "boxes.json", json.dumps(coco_document(rows)))


def renumbered_coco(folder, rows):
    return write(folder / "boxes.JSON", json.dumps(coco_document(rows, 2**40, CLASSES[::-1]), indent=2))


def json_lines(folder, rows):
    return write(folder / "boxes.jsonl", table(rows).write_ndjson())


def csv(folder, rows):
    return write(folder / "boxes.csv", table(rows).write_csv())


def tsv(folder, rows):
    return write(folder / "boxes.tsv", table(rows).write_csv(separator="\t"))


def parquet_parts(folder, rows):
    folder.mkdir(exist_ok=True)
    for part in (0, 1):
        table(rows)[3 * part : 3 * part + 3].write_parquet(folder / f"part-{part}.parquet")
    return folder / "part-*.parquet"


def open_images(folder, rows):
    lines = ["ImageID,LabelName,XMin,XMax,YMin,YMax" + (",Score" if len(rows[0]) > 6 else ",IsGroupOf")]
    for image, label, x, y, w, h, *score in rows:
        fields = (image, label, x / WIDTH, (x + w) / WIDTH, y / HEIGHT, (y + h) / HEIGHT, *(score or [0]))
        lines.append(",".join(map(str, fields)))
    return write(folder / "boxes.csv", "\n".join(lines))


def files_by_image(folder, rows, line):
    for name in {row[0] for row in rows}:
        write(
            folder / f"{name}.txt", "".join(" ".join(map(str, line(*row[1:]))) + "\n" for row in rows if row[0] == name)
        )
    return folder


def yolo(folder, rows):
    def line(label, x, y, w, h, *score):
        return CLASSES.index(label), (x + w / 2) / WIDTH, (y + h / 2) / HEIGHT, w / WIDTH, h / HEIGHT, *score

    write(folder / "classes.txt", "\n".join(CLASSES))
    return files_by_image(folder, rows, line)


def yolo_polygons(folder, rows):
    def line(label, x, y, w, h, *score):
        points = [(x, y + h / 2), (x + w / 2, y), (x + w, y + h)]
        return CLASSES.index(label), *(part for px, py in points for part in (px / WIDTH, py / HEIGHT)), *score

    write(folder / "classes.txt", "\n".join(CLASSES))
    return files_by_image(folder, rows, line)


def yolo_poses(folder, rows):
    def line(label, x, y, w, h, *score):
        points = [part for share in (0.1, 0.4, 0.9) for part in ((x + w * share) / WIDTH, (y + h * share) / HEIGHT)]
        return CLASSES.index(label), (x + w / 2) / WIDTH, (y + h / 2) / HEIGHT, w / WIDTH, h / HEIGHT, *points, *score

    write(folder / "classes.txt", "\n".join(CLASSES))
    return files_by_image(folder, rows, line)


def voc(folder, rows):
    part = "<part><name>horn</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
    for name in IMAGES:
        objects = "".join(
            f"<object>{part}<name>{label}</name><difficult>0</difficult>"
            f"<bndbox><ymax>{y + h}</ymax><xmax>{x + w}</xmax><xmin>{x}</xmin><ymin>{y}</ymin></bndbox></object>"
            for image, label, x, y, w, h in rows
            if image == name
        )
        size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
        write(folder / f"{name}.xml", f"<annotation><filename>{name}.jpg</filename>{size}{objects}</annotation>")
    return folder


def voc_results(folder, rows):
    for name in CLASSES:
        lines = [
            f"{image} {score} {x} {y} {x + w} {y + h}\n" for image, label, x, y, w, h, score in rows if label == name
        ]
        write(folder / f"comp4_det_test_{name}.txt", "".join(lines))
    return folder


def cvat(folder, rows):
    images = []
    for number, name in enumerate(IMAGES):
        boxes = "".join(
            f'<box label="{label}" occluded="0" xtl="{x}" ytl="{y}" xbr="{x + w}" ybr="{y + h}">'
            f'<attribute name="colour">brown</attribute></box>'
            for image, label, x, y, w, h in rows
            if image == name
        )
        images.append(f'<image id="{number}" name="{name}.jpg" width="{WIDTH}" height="{HEIGHT}">{boxes}</image>')
    return write(folder / "annotations.xml", f"<annotations><version>1.1</version>{''.join(images)}</annotations>")


EITHER_SIDE = [coco, renumbered_coco, json_lines, csv, tsv, parquet_parts, open_images, yolo, yolo_polygons]
REFERENCE_WRITERS = [*EITHER_SIDE, voc, cvat]
DETECTION_WRITERS = [*EITHER_SIDE, voc_results]

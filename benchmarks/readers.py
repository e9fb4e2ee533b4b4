"""Time each reader beside the peers that read its format: `python benchmarks/readers.py [FORMAT ...]`."""

import argparse
import gc
import sys
import time
from pathlib import Path

from harness import INPUTS, in_turn, median, print_table, report

IMAGES = 5_000
# By format: the path within the inputs, the side, and the peers that read it.
FORMATS = {
    "coco": ("references.json", "references", ("hotcoco", "globox", "supervision")),
    "coco-results": ("detections.json", "detections", ("hotcoco", "globox")),
    "yolo": ("yolo", "references", ("hotcoco", "globox", "supervision")),
    "yolo-predictions": ("predictions", "detections", ("globox",)),
    "text": ("text", "references", ("globox",)),
    "voc": ("voc", "references", ("hotcoco", "globox", "supervision")),
    "cvat": ("cvat.xml", "references", ("hotcoco", "globox")),
    "openimages": ("openimages.csv", "references", ("hotcoco", "globox")),
    "voc-results": ("voc-results", "detections", ()),
    "csv": ("detections.csv", "detections", ()),
    "jsonl": ("detections.jsonl", "detections", ()),
    "parquet": ("detections.parquet", "detections", ()),
}


def boxscore(name, folder, path):
    """Reading, and the checks that `evaluate` would go on to make."""
    from boxscore import read_detections, read_references
    from boxscore.tables import Options, Side
    from boxscore.tables.boxes import check_boxes

    side = FORMATS[name][1]
    read = read_references if side == "references" else read_detections
    columns = "label,x1,y1,x2,y2" if name == "text" else None
    return lambda: len(check_boxes(read(path, columns=columns), side, Options(lists=Side("xywh"))).values["x1"])


def hotcoco(name, folder, path):
    from hotcoco import COCO

    truth, pictures = COCO(str(folder / "references.json")), str(folder / "pictures")
    read = {
        "coco": COCO,
        "coco-results": truth.load_res,
        "yolo": lambda path: COCO.from_yolo(path, images_dir=pictures),
        "voc": COCO.from_voc,
        "cvat": COCO.from_cvat,
        "openimages": COCO.from_oid,
    }[name]
    return lambda: len(read(str(path)).get_ann_ids())


def globox(name, folder, path):
    from globox import AnnotationSet

    pictures = folder / "pictures"
    truth = AnnotationSet.from_coco(folder / "references.json")
    read = {
        "coco": AnnotationSet.from_coco,
        "coco-results": truth.from_results,
        "yolo": lambda path: AnnotationSet.from_yolo_v5(path, image_folder=pictures),
        "yolo-predictions": lambda path: AnnotationSet.from_yolo_v5(path, image_folder=pictures),
        "text": AnnotationSet.from_txt,
        "voc": AnnotationSet.from_pascal_voc,
        "cvat": AnnotationSet.from_cvat,
        "openimages": lambda path: AnnotationSet.from_openimage(path, image_folder=pictures),
    }[name]
    return lambda: read(path).nb_boxes()


def supervision(name, folder, path):
    from supervision import DetectionDataset

    pictures = str(folder / "pictures")
    read = {
        "coco": lambda path: DetectionDataset.from_coco(pictures, path),
        "yolo": lambda path: DetectionDataset.from_yolo(pictures, path, f"{path}/data.yaml"),
        "voc": lambda path: DetectionDataset.from_pascal_voc(pictures, path),
    }[name]
    return lambda: sum(map(len, read(str(path)).annotations.values()))


def child(name, folder, tool):
    read, seconds = globals()[tool](name, Path(folder), Path(folder) / FORMATS[name][0]), []
    read()  # So that every reader finds the files in the system's cache.
    while len(seconds) < 5 and sum(seconds) < 3:
        gc.collect()
        start = time.perf_counter()
        boxes = read()
        seconds.append(time.perf_counter() - start)
    report(seconds=seconds, boxes=boxes)


def prepare(images):
    import formats

    folder = INPUTS / f"readers-{images}"
    if not (folder / "done").exists():
        formats.write_all(folder, images)
        (folder / "done").touch()
    return folder


def compare(name, rounds):
    peers = FORMATS[name][2]
    contenders = {tool: (name, prepare(IMAGES), tool) for tool in ("boxscore", *peers)}
    results = in_turn(__file__, contenders | {"tenfold": (name, prepare(10 * IMAGES), "boxscore")}, rounds)
    if len(counts := {results[tool][0]["boxes"] for tool in contenders}) > 1:
        sys.exit(f"{name}: the readers found different numbers of boxes: {counts}.")
    seconds = {tool: median(runs, "seconds") for tool, runs in results.items()}
    fastest = min(peers, key=seconds.get, default=None)
    against = [f"{fastest} {seconds[fastest]:.3f}", f"{seconds[fastest] / seconds['boxscore']:.2f}x"] if peers else "--"
    return [
        name,
        f"{counts.pop():,}",
        f"{seconds['boxscore']:.3f}",
        *against,
        f"{seconds['tenfold'] / seconds['boxscore']:.1f}x",
    ]


def time_accumulator():
    import numpy as np

    from boxscore import Accumulator

    rng, accumulator, seconds = np.random.default_rng(0), Accumulator(), []

    def boxes(count):
        return {"boxes": rng.random((count, 4), dtype=np.float32), "labels": rng.integers(0, 80, count)}

    for step in range(500):
        predictions = [boxes(100) | {"scores": rng.random(100, dtype=np.float32)} for _ in range(16)]
        targets = [boxes(8) | {"image_id": np.array(16 * step + place)} for place in range(16)]
        start = time.perf_counter()
        accumulator.update(predictions, targets)
        seconds.append(time.perf_counter() - start)
    print(f"Accumulator.update, 16 images of 100 detections: {1000 * np.median(seconds):.2f} ms")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        child(*sys.argv[2:])
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("formats", nargs="*", default=list(FORMATS), help=f"any of {', '.join(FORMATS)}")
        parser.add_argument("--rounds", type=int, default=2, help="fresh processes for each contender")
        options = parser.parse_args()
        header = ["format", "boxes", "boxscore, s", "fastest peer, s", "peer / boxscore", "ten times the images"]
        print_table(header, [compare(name, options.rounds) for name in options.formats])
        time_accumulator()

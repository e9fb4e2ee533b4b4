"""Seeded random inputs, full of the ties and edge cases that evaluators get wrong."""

import json
from dataclasses import dataclass

import numpy as np
import polars as pl

import boxscore as bs

# On this lattice IoUs tie and land exactly on limits, and areas land on 32² and 96².
SIDES = (0, 8, 16, 16, 24, 32, 32, 40, 48, 64, 80, 96, 96, 128)
REFERENCES = {"id": int, "image": int, "label": int, "x": float, "y": float, "w": float, "h": float}
REFERENCES |= {"area": float, "crowd": bool, "ignore": bool, "occluded": bool}
DETECTIONS = {"image": int, "label": int, "x": float, "y": float, "w": float, "h": float, "score": float}
# Random boxes may by chance fit another reading better. Saying how they are written settles it.
AS_WRITTEN = {"reference_box_format": "xywh", "detection_box_format": "xywh", "class_offset": 0}
AS_WRITTEN |= {"reference_units": "pixels", "detection_units": "pixels"}


@dataclass
class Scene:
    images: list[dict]
    labels: list[int]
    references: list[dict]
    detections: list[dict]

    def tables(self):
        return (
            pl.DataFrame(self.references, REFERENCES),
            pl.DataFrame(self.detections, DETECTIONS),
            pl.DataFrame(self.images),
        )

    def evaluate(self, **options):
        return bs.evaluate(*self.tables(), **AS_WRITTEN, **options)

    def only(self, images):
        sides = (self.images, self.references, self.detections)
        listed, references, detections = ([row for row in side if row["image"] in images] for side in sides)
        return Scene(listed, self.labels, references, detections)

    def as_coco(self):
        def record(box):
            return {"image_id": box["image"], "category_id": box["label"], "bbox": [box[part] for part in "xywh"]}

        dataset = {
            "info": {},
            "images": [{"id": image["image"], "camera": image["camera"]} for image in self.images],
            "categories": [{"id": label, "name": f"class {label}"} for label in self.labels],
            "annotations": [
                record(box)
                | {"id": box["id"], "area": box["area"], "iscrowd": int(box["crowd"]), "ignore": int(box["ignore"])}
                for box in self.references
            ],
        }
        return dataset, [record(box) | {"score": box["score"]} for box in self.detections]


def write_json(folder, **documents):
    for name, document in documents.items():
        (folder / f"{name}.json").write_text(json.dumps(document))
    return [folder / f"{name}.json" for name in documents]


def draw_scene(seed, *, tied_scores=True):
    rng = np.random.default_rng(seed)
    ids = rng.choice(1000, rng.integers(2, 8), replace=False).tolist()
    labels = sorted(rng.choice(30, rng.integers(1, 4), replace=False).tolist())
    unit = 1.0 if seed % 3 else 1.01  # Off the lattice, rounding decides the IoUs that were on a limit.

    def box(image):
        x, y = rng.integers(-1, 6, 2) * 8 * unit
        w, h = rng.choice(SIDES, 2) * unit
        return {"image": image, "label": int(rng.choice(labels)), "x": x, "y": y, "w": w, "h": h}

    def near(original):
        moved = {part: original[part] + rng.choice([-8, -4, 0, 0, 0, 0, 4, 8]) * unit for part in "xywh"}
        moved |= {part: max(moved[part], 0) for part in "wh"}
        return {"image": original["image"], "label": original["label"], **moved}

    references, detections = [], []
    for image in ids:
        own = []
        for _ in range(rng.choice([0, 1, 4, 12])):
            own.append(near(own[-1]) if own and rng.random() < 0.4 else box(image))
        references += own
        for _ in range(rng.choice([0, 3, 12, 25, 130 * len(labels)], p=[0.15, 0.2, 0.3, 0.27, 0.08])):
            found = near(own[rng.integers(len(own))]) if own and rng.random() < 0.7 else box(image)
            detections.append(found | {"score": rng.integers(1, 11) / 10 if tied_scores else rng.random()})
    rng.shuffle(references)
    rng.shuffle(detections)
    for number, reference in enumerate(references, start=1):
        reference["id"] = number
        reference["area"] = float(rng.choice([reference["w"] * reference["h"], 32**2, 96**2], p=[0.7, 0.15, 0.15]))
        for flag, share in (("crowd", 0.12), ("ignore", 0.12), ("occluded", 0.4)):
            reference[flag] = bool(rng.random() < share)
    images = [{"image": image, "camera": [None, "front", "rear"][rng.integers(3)]} for image in ids]
    return Scene(images, labels, references, detections)


def without_ties(scene, seed):
    """Nudge every box, so that no two IoUs are equal."""
    rng = np.random.default_rng(seed)
    references, detections = (
        [box | {part: box[part] + rng.random() for part in "xywh"} for box in side]
        for side in (scene.references, scene.detections)
    )
    return Scene(scene.images, scene.labels, references, detections)

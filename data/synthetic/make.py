"""Make the synthetic street scenes: `python data/synthetic/make.py`. No camera or detector had a part in them."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from drawing import HEIGHT, HORIZON, WIDTH, draw_scene

HERE = Path(__file__).parent
CAMERAS = ("front", "rear", "side")
VIDEOS, FRAMES = 60, 5
CORNERS = ("x1", "y1", "x2", "y2")


@dataclass(frozen=True)
class Kind:
    share: float
    width: float  # In pixels, at the foot of the picture.
    height: float
    ease: float  # Added to a model's skill.
    lookalike: str


KINDS = {
    "car": Kind(0.32, 190, 80, 0.7, "truck"),
    "person": Kind(0.26, 38, 104, 0.2, "cyclist"),
    "truck": Kind(0.11, 250, 130, 0.3, "car"),
    "cyclist": Kind(0.11, 84, 100, -0.9, "person"),
    "sign": Kind(0.11, 48, 110, 0.5, "person"),
    "cone": Kind(0.09, 40, 52, -0.4, "sign"),
}
# The new model is the better one by day and the worse one at night.
SKILL = {"old": {"day": 1.4, "night": 1.0}, "new": {"day": 2.7, "night": 0.3}}


def make_images():
    rows = []
    for video, frame in itertools.product(range(VIDEOS), range(FRAMES)):
        name = f"v{video + 1:02}_{frame + 1}"
        light = "night" if video % 4 == 3 else "day"
        rows.append((name, f"{name}.png", WIDTH, HEIGHT, CAMERAS[video % 3], light, f"v{video + 1:02}"))
    return pl.DataFrame(rows, ["image", "file", "width", "height", "camera", "light", "video"], orient="row")


def make_objects(images, random):
    """What is really in each picture, from the back to the front."""
    rows = []
    for image in images["image"]:
        boxes = []
        for nearness in np.sort(random.uniform(0.25, 1, random.poisson(7))):
            label = str(random.choice(list(KINDS), p=[kind.share for kind in KINDS.values()]))
            width, height = KINDS[label].width * nearness, KINDS[label].height * nearness
            left, foot = random.uniform(2, WIDTH - width - 2), HORIZON + nearness * (HEIGHT - HORIZON - 8)
            box = [round(side) for side in (left, foot - height, left + width, foot)]
            if all(hidden_share(other, box) < 0.45 for _, other in boxes):
                boxes.append((label, box))
        for place, (label, box) in enumerate(boxes):
            occluded = any(hidden_share(box, other) > 0.15 for _, other in boxes[place + 1 :])
            rows.append((image, label, *box, occluded))
    return pl.DataFrame(rows, ["image", "label", *CORNERS, "occluded"], orient="row")


def hidden_share(box, cover):
    width, height = (max(0, min(box[at + 2], cover[at + 2]) - max(box[at], cover[at])) for at in (0, 1))
    return width * height / ((box[2] - box[0]) * (box[3] - box[1]))


def make_references(objects, random):
    """The objects with some planted label mistakes, and the list of those."""
    in_plain_view = objects.with_row_index().filter(~pl.col("occluded"), pl.col("y2") - pl.col("y1") > 60)
    planted = dict(
        zip(
            random.choice(in_plain_view["index"], 12, replace=False),
            itertools.cycle(["wrong_label", "missing", "repeated"]),
        )
    )
    references, mistakes = [], []
    for place, row in enumerate(objects.iter_rows(named=True)):
        if mistake := planted.get(place):
            mistakes.append({"mistake": mistake} | row)
        if mistake != "missing":
            references.append(row | {"label": KINDS[row["label"]].lookalike} if mistake == "wrong_label" else row)
        if mistake == "repeated":
            references.append(row | {"x1": row["x1"] + 1, "y2": row["y2"] - 2})
    return pl.DataFrame(references), pl.DataFrame(mistakes).drop("occluded")


def make_detections(images, objects, skills, random):
    shared = np.random.default_rng(1)  # What is hard for one model tends to be hard for the other.
    video_ease = dict(zip(images["video"].unique(maintain_order=True), shared.normal(0, 0.25, VIDEOS), strict=True))
    rows = []
    for image, camera, light, video in images.select("image", "camera", "light", "video").iter_rows():
        skill = skills[light] + video_ease[video] - 0.4 * (camera == "rear")
        for _, label, *box, occluded in objects.filter(image=image).iter_rows():
            size = np.sqrt((box[2] - box[0]) * (box[3] - box[1]))
            ease = KINDS[label].ease + np.log(size / 50) - 0.8 * occluded + shared.normal(0, 0.7)
            rows += [(image, *found) for found in sightings(label, box, skill + ease + random.normal(0, 0.5), random)]
        for _ in range(random.poisson(3.5 - 0.6 * skill)):
            label, nearness = str(random.choice(list(KINDS))), random.uniform(0.25, 0.7)
            left, top = random.uniform(0, WIDTH - 100), random.uniform(HORIZON - 70, HEIGHT - 100)
            box = [left, top, left + KINDS[label].width * nearness, top + KINDS[label].height * nearness]
            rows.append((image, label, sigmoid(random.normal(-1.7, 1.0)), *shaken(box, 0.05, random)))
    detections = pl.DataFrame(rows, ["image", "label", "score", *CORNERS], orient="row")
    return detections.filter(pl.col("score") >= 0.05).with_columns(pl.col("score").round(3), pl.col(CORNERS).round(1))


def sightings(label, box, clarity, random):
    """What a model makes of one object: a box, perhaps loose, misnamed or repeated, or nothing."""
    if random.random() > sigmoid(clarity + 1.8):
        return
    looseness = 0.02 + 0.13 * sigmoid(-clarity)
    if random.random() < 0.3 * sigmoid(-clarity):
        label, clarity = KINDS[label].lookalike, clarity - 0.5
    yield label, sigmoid(0.8 * clarity + random.normal(0.2, 0.5)), *shaken(box, looseness, random)
    if random.random() < 0.12:
        yield label, sigmoid(random.normal(-1.2, 0.8)), *shaken(box, 0.14, random)


def shaken(box, looseness, random):
    sides = np.array([box[2] - box[0], box[3] - box[1]] * 2)
    moved = box + sides * np.clip(random.normal(0, looseness, 4), -0.4, 0.4)
    return np.clip(moved, 0, [WIDTH, HEIGHT] * 2).tolist()


def sigmoid(value):
    return float(1 / (1 + np.exp(-value)))


def main():
    random = np.random.default_rng(0)
    images = make_images()
    objects = make_objects(images, random)
    references, mistakes = make_references(objects, random)
    tables = {"images": images, "references": references, "mistakes": mistakes}
    tables |= {model: make_detections(images, objects, skills, random) for model, skills in SKILL.items()}
    for name, table in tables.items():
        table.write_csv(HERE / f"{name}.csv")
    (HERE / "pictures").mkdir(exist_ok=True)
    for place, (image, file, light) in enumerate(images.select("image", "file", "light").iter_rows()):
        things = objects.filter(image=image).select("label", *CORNERS).rows()
        scene = draw_scene(things, night=light == "night", street=place // FRAMES, random=random)
        scene.save(HERE / "pictures" / file, optimize=True)


if __name__ == "__main__":
    main()

"""However one side of a clean pair is respelled, the result is the clean number or a refusal with right advice."""

import ast
import re
import zlib
from collections import Counter

import numpy as np
import polars as pl
import pytest
from support.ponds import CLASS_ID, CLASSES, HEIGHT, IMAGE, LABEL, NUMBER, WIDTH, H, W, X, Y, draw_pair, saved

import boxscore as bs

HASH = IMAGE.map_elements(lambda name: f"{zlib.crc32(name.lower().encode()):08x}", pl.String)
# Each of these may be applied to all rows or to some.
OF_ROWS = {
    "capitals": {"image": IMAGE.str.to_uppercase()},
    "zeros lost": {"image": IMAGE.str.replace(r"(^|\D)0+(\d)", "${1}${2}")},
    "zeros added": {"image": IMAGE.str.replace(r"(\d+)(\.|$)", "00${1}${2}")},
    "no ending": {"image": IMAGE.str.replace(r"(?i)\.jpg$", "")},
    "another ending": {"image": IMAGE.str.replace(r"(?i)\.jpg$", ".png")},
    "doubled ending": {"image": IMAGE + ".jpg"},
    "label studio": {"image": pl.format("upload/3/{}-{}", HASH, IMAGE)},
    "a folder": {"image": "/data/val/" + IMAGE},
    "a windows folder": {"image": "C:\\Data\\" + IMAGE},
    "class in capitals": {"label": LABEL.str.to_titlecase()},
    "class with underscores": {"label": LABEL.str.replace(" ", "_")},
    "class by id": {"label": CLASS_ID.cast(pl.String)},
    "normalised": {"x": X / WIDTH, "w": W / WIDTH, "y": Y / HEIGHT, "h": H / HEIGHT},
}
OF_TABLES = {
    "class ids": {"label": CLASS_ID},
    "class ids from 1": {"label": CLASS_ID + 1},
    "other class ids beside names": {"label": 3 - CLASS_ID, "name": LABEL},
    "other class ids beside class_name": {"label": CLASS_ID + 5, "class_name": LABEL},
    "corners as sizes": {"w": X + W, "h": Y + H},
    "centres": {"x": X + W / 2, "y": Y + H / 2},
    "axes swapped": {"x": Y, "y": X, "w": H, "h": W},
    "resized": {"x": X * 0.5, "w": W * 0.5, "y": Y * 0.8, "h": H * 0.8},
    "letterboxed": {"x": X / 2, "w": W / 2, "y": Y / 2 + 60, "h": H / 2},
    "the next image": {"image": IMAGE.str.replace(r"\d+", (NUMBER % 13 + 1).cast(pl.String).str.zfill(2))},
    "placeholders": {"area": pl.lit(0), "iscrowd": pl.lit(-1), "difficult": pl.lit("Unspecified")},
}
FAMILIES = {"image": "image", "label": "label", "x": "box", "w": "box", "area": "flags"}
RESPELLINGS = OF_ROWS | OF_TABLES


def respelled(table, name, rng):
    changes = RESPELLINGS[name]
    if name in OF_ROWS and rng.random() < 0.5:
        in_runs = np.arange(len(table)) // 3 % 3 == rng.integers(3)
        chosen = in_runs if rng.random() < 0.5 and name != "normalised" else rng.permutation(len(table)) < 5
        changes = {column: pl.when(pl.Series(chosen)).then(new).otherwise(column) for column, new in changes.items()}
    return table.with_columns(**changes)


def draw_respellings(rng):
    """One to three. Two of a family combine only where the second can still read what the first has written."""
    chosen, taken = [], set()
    for name in rng.permutation(list(RESPELLINGS))[: rng.integers(1, 4)]:
        family = FAMILIES[next(iter(RESPELLINGS[name]))]
        if family not in taken or (family == "image" and name in OF_ROWS and name != "label studio"):
            chosen.append(str(name))
            taken.add(family)
    return chosen


def with_keys(sides, side, how, rng):
    """Name the images of both sides by other columns."""
    if how == "ids beside names":
        first = [1, int(rng.integers(0, 3))]
        return [
            table.with_columns(image_id=NUMBER + first[place == side], file_name=IMAGE).drop("image")
            for place, table in enumerate(sides)
        ]
    return [
        table.with_columns(frame=NUMBER % 7, **{how: pl.format("unit {}", NUMBER // 7)}).drop("image")
        for table in sides
    ]


def in_memory(sides, _, **options):
    return bs.evaluate(*sides, **options)


def by_parts(sides, folder, **options):
    paths = [saved(folder / f"{place}.parquet", table) for place, table in enumerate(sides)]
    return bs.evaluate(*paths, part_size=25, **options)


def accumulated(sides, _, **options):
    """The loop pairs the images, so the detections' image names play no part."""
    accumulator, (references, detections) = bs.Accumulator(**options), sides
    for image in sorted({*references["pair"], *detections["pair"]}):
        found, true = (table.filter(pair=image) for table in (detections, references))
        entries = [
            {"boxes": table.select(X, Y, x2=X + W, y2=Y + H).to_numpy(), "labels": table["label"].to_numpy()}
            | {name: table[name].to_numpy() for name in table.columns[7:] if name not in ("score", "pair")}
            for table in (found, true)
        ]
        name = true["image"][0] if len(true) else image
        accumulator.update([entries[0] | {"scores": found["score"].to_numpy()}], [entries[1] | {"image_id": name}])
    return accumulator.result()


def advised(message, pair):
    """The options that a refusal names first. Where it asks for a list, the user has the true one."""
    if found := re.search(r"(?:\w+=(?:'[^']*'|\[[^]]*\]|-?\w+)(?:, )?)+(?= \(--)", message):
        call = ast.parse(f"f({found[0]})").body[0].value
        return {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    if "classes= (" in message:
        return {"classes": CLASSES}
    return {"images": pair.images} if "a table with width and height" in message else {}


def outcome(route, sides, pair, folder):
    """Follow the advice for as long as there is any."""
    options = {}
    while True:
        try:
            ap = route(sides, folder, **options).metrics["AP"]
        except bs.InputError as error:
            advice = advised(str(error), pair)
            if not advice.keys() - options.keys():
                return "refused"
            options |= advice
        else:
            assert ap == pytest.approx(pair.ap, abs=1e-9), options
            return "advised" if options else "clean"


def trial(seed, route, folder):
    rng = np.random.default_rng(seed)
    pair = draw_pair(seed % 5, ["pond_{:02}.jpg", "{:02}.jpg"][seed % 2])
    sides, side, names = list(pair[:2]), int(rng.integers(2)), draw_respellings(rng)
    if route is accumulated:
        sides = [table.with_columns(pair=IMAGE) for table in sides]
        names = [name for name in names if name not in ("corners as sizes", "centres")]  # It hands over corners.
    elif rng.random() < 0.25:
        sides = with_keys(sides, side, str(rng.choice(["ids beside names", "camera", "clip_id", "rig"])), rng)
        names = [name for name in names if "image" not in RESPELLINGS[name]]
    for name in names:
        sides[side] = respelled(sides[side], name, rng)
    print(seed, side, names, sides[side].columns)
    return outcome(route, sides, pair, folder)


@pytest.mark.parametrize(("route", "seeds"), [(in_memory, range(300)), (by_parts, range(40)), (accumulated, range(80))])
def test_the_clean_number_or_a_refusal(route, seeds, tmp_path):
    outcomes = Counter(trial(seed, route, tmp_path) for seed in seeds)
    # Refusing everything would pass otherwise.
    assert outcomes["clean"] >= len(seeds) / 5
    assert outcomes["advised"] > len(seeds) / 20

"""Time every feature through every interface: `python benchmarks/features.py [--also REFERENCES DETECTIONS]`.

The inputs are unlike those that the engine is tuned on. The last column gives each time on the second input as a
multiple of the evaluation's own.
"""

import argparse
import dataclasses
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
import workloads
from harness import print_table

import boxscore as bs
from boxscore.protocols import PROTOCOLS

DATA = Path(__file__).parent.parent / "data"
AWKWARD = dataclasses.replace(
    workloads.SHAPES["coco"],
    images=3000,
    classes=1200,
    references_per_image=12,
    detections_per_image=300,
    outline_points=0,
)
BASELINE = "`evaluate(...).metrics`, from Polars"

TABLES = """summary(by="label"); summary(by="camera"); summary(by="size"); summary(by="image"); average_precision();
counts(0.5, by="label"); sweep(); sweep(by="label"); pr_curve(); outcomes(0.5); matches(); operating_points();
operating_points(0.9); errors(); error_impact(); confusion(0.5); calibration(); calibration_error(); lrp(); miss_rate();
log_average_miss_rate(); worst_images(0.5); label_suspects(); slice_gaps("camera"); detections;
summary(by=pl.col("area") > 999); intervals()"""
CHARTS = """pr_curve(); sweep(); average_precision(); mean_average_precision(); summary(["label", "camera"]);
operating_points(); confusion(0.5); error_impact(); calibration(); miss_rate()"""


def demo():
    return [pl.read_csv(DATA / "synthetic" / f"{name}.csv") for name in ("references", "new", "images")]


def awkward(seed=7):
    """1,200 classes, 300 detections an image, text ids, shuffled rows, float32 and twenty columns of the user's."""
    rng, sides = np.random.default_rng(seed), []
    for table in workloads.draw(AWKWARD, seed):
        box = (pl.col("bbox").arr.get(place).cast(pl.Float32).alias(name) for place, name in enumerate("xywh"))
        table = table.with_columns(
            *box, image=pl.format("fleet/2026/{}.jpg", "image_id"), label=pl.format("kind {}", "category_id")
        )
        extra = {
            f"extra_{n}": pl.Series(rng.random(len(table))).cast(pl.String if n % 5 == 0 else pl.Float32)
            for n in range(20)
        }
        table = table.drop("bbox", "image_id", "category_id").with_columns(pl.col("^score$").cast(pl.Float32), **extra)
        sides.append(table.sample(fraction=1, shuffle=True, seed=seed))
    return [*sides, with_cameras(sides[1]["image"])]


def from_files(references, detections):
    """Any pair of inputs, as plain tables."""
    with tempfile.TemporaryDirectory() as folder:
        images = bs.evaluate(references, detections, save=folder).images
        sides = [pl.read_parquet(Path(folder, f"{side}.parquet")) for side in ("references", "detections")]
    return [
        *(side.drop("row", "image_index", "class_index", "box_area") for side in sides),
        with_cameras(images["image"]),
    ]


def with_cameras(ids):
    return ids.unique().sort().to_frame().with_columns(camera=pl.row_index() % 8)


def command(*arguments):
    subprocess.run([sys.executable, "-m", "boxscore", *map(str, arguments)], check=True, capture_output=True)


def tasks(tables, folder):
    """Each name with a function to time. Later ones use the evaluation that the first made."""
    files = [folder / f"{name}.parquet" for name in ("references", "detections", "images")]
    pandas, arrow, made = [table.to_pandas() for table in tables], [table.to_arrow() for table in tables], {}
    for table, path in zip(tables, files, strict=True):
        table.write_parquet(path)
    other = bs.evaluate(tables[0], tables[1].gather_every(2), tables[2])

    yield BASELINE, lambda: made.setdefault("ev", bs.evaluate(*tables)).metrics
    for name, inputs in {"pandas": pandas, "Arrow": arrow, "Parquet": files}.items():
        yield f"from {name}", lambda inputs=inputs: bs.evaluate(*inputs).metrics
    yield "from Parquet, by parts", lambda: bs.evaluate(*files, part_size=1_000_000).metrics
    for name in list(PROTOCOLS)[1:]:
        yield f"under `{name}`", lambda name=name: bs.evaluate(*tables, protocol=name).metrics
    yield "`print(ev)`", lambda: str(made["ev"])
    for call in map(str.strip, TABLES.split(";")):
        yield f"`{call}`", lambda call=call: eval(f"ev.{call}", made | {"pl": pl}).collect()
    for call in map(str.strip, CHARTS.split(";")):
        yield f"`plot.{call}`", lambda call=call: eval(f"ev.plot.{call}", dict(made)).to_dict()
    yield "`nms`", lambda: bs.nms(tables[1]).collect()
    yield "`with_detections(ev.detections)`", lambda: made["ev"].with_detections(made["ev"].detections).metrics
    yield "`subset` of half the classes", lambda: made["ev"].subset(labels=pl.row_index() % 2 == 0).metrics
    yield "`report`", lambda: made["ev"].report(folder / "report.html")
    yield "`save`", lambda: made["ev"].save(folder / "run")
    yield "`load(...).metrics`", lambda: bs.load(folder / "run").metrics
    yield (
        "`compare(...).summary()`",
        lambda: made.setdefault("both", bs.compare({"a": made["ev"], "b": other})).summary().collect(),
    )
    yield "`changes(0.5)`", lambda: made["both"].changes(0.5).collect()
    yield "the comparison's `error_impact()`", lambda: made["both"].error_impact().collect()
    yield "the comparison's `report`", lambda: made["both"].report(folder / "compared.html")
    yield "`boxscore evaluate`", lambda: command("evaluate", *files[:2], "--images", files[2])
    yield "`boxscore report`", lambda: command("report", folder / "run", folder / "report.html")


def timed(task):
    start = time.perf_counter()
    task()
    return time.perf_counter() - start


def medians(tables, repeats):
    seconds = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(repeats):
            for name, task in tasks(tables, Path(folder)):
                seconds[name].append(timed(task))
    return {name: statistics.median(own) for name, own in seconds.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--also", nargs=2, metavar=("REFERENCES", "DETECTIONS"), help="a third input")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    inputs = {"demo": demo(), "awkward": awkward()} | ({"yours": from_files(*given.also)} if given.also else {})
    results = {name: medians(tables, given.repeats) for name, tables in inputs.items()}
    rows = [
        [name, *(f"{own[name]:.3f}" for own in results.values()), f"{seconds / results['awkward'][BASELINE]:.1f}"]
        for name, seconds in results["awkward"].items()
    ]
    print_table(["", *(f"{name}, s" for name in results), "in evaluations"], rows)
    melons = [DATA / "watermelons" / f"{side}.csv" for side in ("references", "detections")]
    for name, words in {"--help": ["--help"], "evaluate, the watermelons": ["evaluate", *melons]}.items():
        print(
            f"boxscore {name}: {statistics.median(timed(lambda words=words: command(*words)) for _ in range(11)):.2f} s"
        )

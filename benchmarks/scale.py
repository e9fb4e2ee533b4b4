"""Evaluate ten times `large` by parts, here and on Dask: `python benchmarks/scale.py [--copies N] [--queries]`."""

import argparse
import shutil
import sys
import time
from pathlib import Path

from harness import INPUTS, in_turn, peak_megabytes, print_table, report

OPTIONS = {"protocol": "coco", "box_format": "xywh"}
SIDES = ("references", "detections")
QUERIES = {
    "summary(by='camera')": lambda run, _: run.summary("camera").collect(),
    "counts(0.5, by='label')": lambda run, _: run.counts(0.5, by="label").collect(),
    "sweep(by='label'), to Parquet": lambda run, path: run.sweep(by="label").sink_parquet(path),
    "outcomes(0.5), to Parquet": lambda run, path: run.outcomes(0.5).sink_parquet(path),
    "report": lambda run, path: run.report(path),
}


def prepare(copies, one_class):
    """Draws of `large`, a file each. Rows are shuffled and ids interleave, so every file feeds every part."""
    import polars as pl
    import workloads

    folder, shape = INPUTS / f"large-x{copies}{'-one-class' * one_class}", workloads.SHAPES["large"]
    if (folder / "images.parquet").exists():
        return folder
    for seed in range(copies):
        for side, table in zip(SIDES, workloads.draw(shape, seed), strict=True):
            (folder / side).mkdir(parents=True, exist_ok=True)
            table = table.drop("segmentation", strict=False).with_columns(pl.col("image_id") * copies - seed)
            table = table.with_columns(category_id=1) if one_class else table
            table.sample(fraction=1, shuffle=True, seed=seed).write_parquet(folder / side / f"{seed}.parquet")
    images = pl.DataFrame({"image": range(1, shape.images * copies + 1)})
    images.with_columns(camera=pl.col("image") % 8).write_parquet(folder / "images.parquet")
    return folder


def child(folder, how):
    import polars as pl

    import boxscore as bs

    folder, peaks = Path(folder), []
    inputs, run = [*(folder / side for side in SIDES), folder / "images.parquet"], folder / "run"
    if how in QUERIES:
        start = time.perf_counter()
        QUERIES[how](bs.load(run), folder / "result")
        report(seconds=time.perf_counter() - start)
        return (folder / "result").unlink(missing_ok=True)
    if how == "memory":
        inputs = [INPUTS / "large-0" / f"{side}.parquet" for side in SIDES]
        start, figures = time.perf_counter(), bs.evaluate(*inputs, **OPTIONS).metrics
        seconds, detections = time.perf_counter() - start, pl.scan_parquet(inputs[1]).select(pl.len()).collect().item()
        return report(seconds=seconds, detections=detections)

    shutil.rmtree(run, ignore_errors=True)
    client = None
    if workers := int(how):
        from distributed import Client

        client = Client(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    start = time.perf_counter()
    evaluation = bs.evaluate(*inputs, save=run, client=client, part_size=2_000_000, **OPTIONS)
    figures, seconds = evaluation.metrics, time.perf_counter() - start
    if client:
        peaks = list(client.run(peak_megabytes).values())
        client.shutdown()
    return report(seconds=seconds, detections=evaluation.totals["detections"], figures=figures, workers=peaks)


def compare(copies, one_class, workers, queries):
    import engine

    engine.prepare("large", 0)
    folder = prepare(copies, one_class)
    names = {"memory": "`large` in memory", "0": "by parts"} | {
        str(count): f"Dask, {count} workers" for count in workers
    }
    results = in_turn(__file__, {"memory": (folder, "memory")}, 3) | in_turn(
        __file__, {how: (folder, how) for how in list(names)[1:]}, 1
    )
    runs = {how: sorted(own, key=lambda run: run["seconds"])[len(own) // 2] for how, own in results.items()}
    if any(run.get("figures", runs["0"]["figures"]) != runs["0"]["figures"] for run in runs.values()):
        sys.exit("The runs disagree.")
    each = {how: run["seconds"] / run["detections"] for how, run in runs.items()}
    rows = [
        [
            names[how],
            f"{run['detections']:,}",
            f"{run['seconds']:.1f}",
            f"{each[how] / each['memory']:.2f}x",
            " + ".join(f"{peak or 0:,.0f}" for peak in (run["peak"], *run.get("workers", ()))),
        ]
        for how, run in runs.items()
    ]
    print_table(["run", "detections", "s", "time a detection", "peak, MB"], rows)
    print(f"The saved run takes {sum(path.stat().st_size for path in (folder / 'run').rglob('*')) / 1e9:.1f} GB.\n")
    for name in queries:
        ((run,),) = in_turn(__file__, {name: (folder, name)}, 1).values()
        print(f"| `{name}` | {run['seconds']:.0f} s | {run['peak'] or 0:,.0f} MB |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        child(*sys.argv[2:])
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("--copies", type=int, default=10)
        parser.add_argument("--one-class", action="store_true", help="one class holds all the boxes")
        parser.add_argument("--workers", type=int, nargs="*", default=[1, 2])
        parser.add_argument("--queries", action="store_true", help="also time queries on the saved run")
        given = parser.parse_args()
        compare(given.copies, given.one_class, given.workers, QUERIES if given.queries else ())

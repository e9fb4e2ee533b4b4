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


def prepare(copies, awkward):
    """Copies of `large` under ids of their own, a file each.

    If awkward, one class holds all the boxes, rows are shuffled and ids interleave, so every file feeds every part.
    """
    import engine
    import polars as pl
    import workloads

    folder, original = INPUTS / f"large-x{copies}{'-awkward' * awkward}", engine.prepare("large", 0)
    if (folder / "images.parquet").exists():
        return folder
    images, image = workloads.SHAPES["large"].images, pl.col("image_id")
    for side in SIDES:
        (folder / side).mkdir(parents=True, exist_ok=True)
        table = pl.read_parquet(original / f"{side}.parquet")
        table = table.with_columns(category_id=1).sample(fraction=1, shuffle=True, seed=0) if awkward else table
        for copy in range(copies):
            own = image * copies - copy if awkward else image + copy * images
            table.with_columns(own).write_parquet(folder / side / f"{copy}.parquet")
    listed = pl.DataFrame({"image": range(1, images * copies + 1)})
    listed.with_columns(camera=pl.col("image") % 8).write_parquet(folder / "images.parquet")
    return folder


def child(folder, how):
    import polars as pl

    import boxscore as bs
    from boxscore import evaluate  # Imports are not timed.

    folder, peaks = Path(folder), []
    inputs, run = [*(folder / side for side in SIDES), folder / "images.parquet"], folder / "run"
    if how in QUERIES:
        start = time.perf_counter()
        QUERIES[how](bs.load(run), folder / "result")
        report(seconds=time.perf_counter() - start)
        return (folder / "result").unlink(missing_ok=True)
    if how == "memory":
        inputs = [folder / side / "0.parquet" for side in SIDES]
        start, figures = time.perf_counter(), evaluate(*inputs, **OPTIONS).metrics
        seconds, detections = time.perf_counter() - start, pl.scan_parquet(inputs[1]).select(pl.len()).collect().item()
        return report(seconds=seconds, detections=detections, figures=figures)

    shutil.rmtree(run, ignore_errors=True)
    client = None
    if workers := int(how):
        from distributed import Client

        client = Client(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    start = time.perf_counter()
    evaluation = evaluate(*inputs, save=run, client=client, part_size=1_000_000, **OPTIONS)
    figures, seconds = evaluation.metrics, time.perf_counter() - start
    if client:
        peaks = list(client.run(peak_megabytes).values())
        client.shutdown()
    return report(seconds=seconds, detections=evaluation.totals["detections"], figures=figures, workers=peaks)


def compare(copies, awkward, workers, queries):
    folder = prepare(copies, awkward)
    names = {"memory": "one copy in memory", "0": "by parts"} | {
        str(count): f"Dask, {count} workers" for count in workers
    }
    results = in_turn(__file__, {"memory": (folder, "memory")}, 3) | in_turn(
        __file__, {how: (folder, how) for how in list(names)[1:]}, 1
    )
    runs = {how: sorted(own, key=lambda run: run["seconds"])[len(own) // 2] for how, own in results.items()}
    parted = runs["0"]["figures"]
    if any(run["figures"] != parted for how, run in runs.items() if how != "memory"):
        sys.exit("The runs by parts disagree.")
    # The copies tie with each other, which moves AP a little and recall not at all.
    if any(
        abs(value - parted[name]) > (1e-12 if "R" in name else 1e-4)
        for name, value in runs["memory"]["figures"].items()
    ):
        sys.exit("The copies do not give the figures of one.")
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
        parser.add_argument("--awkward", action="store_true", help="shuffled rows, all of one class")
        parser.add_argument("--workers", type=int, nargs="*", default=[1, 2])
        parser.add_argument("--queries", action="store_true", help="also time queries on the saved run")
        given = parser.parse_args()
        compare(given.copies, given.awkward, given.workers, QUERIES if given.queries else ())

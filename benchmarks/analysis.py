"""Time the analyses of a matched result beside hotcoco's: `python benchmarks/analysis.py [WORKLOAD]`."""

import argparse
import sys
import time
from pathlib import Path

from engine import CAPS, prepare
from harness import in_turn, median, print_table, report

SLICES, THRESHOLD = 20, 0.3
REPEATS = {"coco": 7, "dense": 1, "large": 1}


def boxscore(folder, cap):
    import polars as pl

    import boxscore as bs

    inputs = [pl.read_parquet(folder / f"{side}.parquet") for side in ("references", "detections")]
    images = inputs[1].select(image=pl.col("image_id").unique()).with_columns(camera=pl.col("image") % SLICES)

    def matched():
        """Anew for each repeat, so that none is served by what an earlier one left."""
        evaluation = bs.evaluate(*inputs, images, "coco", max_detections=cap, box_format="xywh")
        assert evaluation.metrics
        return evaluation

    tables = {
        "twenty slices": lambda ev: [ev.summary("camera")],
        "error types and their gains": lambda ev: [ev.error_impact()],
        "confusion": lambda ev: [ev.confusion(THRESHOLD)],
        "calibration": lambda ev: [ev.calibration()],
        "worst images and label suspects": lambda ev: [ev.worst_images(0.5), ev.label_suspects()],
        "errors, a row each": lambda ev: [ev.errors()],
        "best F1 thresholds": lambda ev: [ev.operating_points()],
        "thresholds for a precision floor": lambda ev: [ev.operating_points(0.9)],
        "optimal LRP": lambda ev: [ev.lrp()],
        "log-average miss rate": lambda ev: [ev.log_average_miss_rate()],
    }
    return matched, {
        name: lambda ev, plans=plans: [plan.collect() for plan in plans(ev)] for name, plans in tables.items()
    }


def hotcoco(folder, cap):
    from hotcoco import COCO, COCOeval

    truth = COCO(str(folder / "references.json"))
    evaluator = COCOeval(truth, truth.loadRes(str(folder / "detections.json")), "bbox")
    settings = evaluator.params
    settings.maxDets = [1, 10, cap]
    evaluator.params = settings
    evaluator.evaluate()
    evaluator.accumulate()
    slices = {
        str(camera): [image for image in truth.getImgIds() if image % SLICES == camera] for camera in range(SLICES)
    }
    return lambda: evaluator, {
        "twenty slices": lambda ev: ev.slice_by(slices),
        "error types and their gains": lambda ev: ev.tide_errors(),
        "confusion": lambda ev: ev.confusion_matrix(min_score=THRESHOLD),
        "calibration": lambda ev: ev.calibration(),
        "worst images and label suspects": lambda ev: ev.image_diagnostics(),
    }


def child(workload, folder, tool):
    matched, tasks = {"boxscore": boxscore, "hotcoco": hotcoco}[tool](Path(folder), CAPS[workload])
    seconds = {name: [] for name in tasks}
    for _ in range(REPEATS[workload]):
        evaluation = matched()
        for name, task in tasks.items():
            start = time.perf_counter()
            task(evaluation)
            seconds[name].append(time.perf_counter() - start)
    report(**seconds)


def compare(workload, rounds):
    folder, tools = prepare(workload, 0), ["boxscore", *["hotcoco"] * (workload == "coco")]
    results = in_turn(__file__, {tool: (workload, folder, tool) for tool in tools}, rounds)
    rows = []
    for name in (name for name in results["boxscore"][0] if name != "peak"):
        ours = median(results["boxscore"], name)
        theirs = median(results["hotcoco"], name) if name in results.get("hotcoco", [{}])[0] else None
        rows.append([name, f"{ours:.3f}", *((f"{theirs:.3f}", f"{theirs / ours:.2f}x") if theirs else "--")])
    rows.append(["peak, MB", *(f"{runs[0]['peak'] or 0:,.0f}" for runs in results.values())])
    print_table([f"`{workload}`", "boxscore, s", "hotcoco, s", "hotcoco / boxscore"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        child(*sys.argv[2:])
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("workloads", nargs="*", default=list(REPEATS))
        for name in parser.parse_args().workloads:
            compare(name, 3 if name == "coco" else 1)

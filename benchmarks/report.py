"""The time and size of a report without pictures: `report.py [WORKLOAD ...]`.

The clock starts once the data is evaluated, in a new process, so it includes loading Altair and bundling Vega.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from engine import prepare
from harness import in_turn, median, print_table, report

ROUNDS = {"small": 3, "coco": 3, "dense": 3, "large": 1, "aerial": 1}


def child(folder):
    import boxscore as bs

    evaluation = bs.evaluate(folder / "references.parquet", folder / "detections.parquet", box_format="xywh")
    with TemporaryDirectory() as scratch:
        path, start = Path(scratch) / "report.html", time.perf_counter()
        evaluation.report(path)
        report(seconds=time.perf_counter() - start, megabytes=path.stat().st_size / 1e6, **evaluation.totals)


def row(workload):
    runs = in_turn(__file__, {"report": [prepare(workload, 0)]}, ROUNDS[workload])["report"]
    sizes = (f"{runs[0][name]:,}" for name in ("detections", "classes"))
    return [f"`{workload}`", *sizes, f"{median(runs, 'seconds'):.1f} s", f"{median(runs, 'megabytes'):.1f} MB"]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        child(Path(sys.argv[2]))
    else:
        workloads = sys.argv[1:] or ["small", "coco", "dense", "large"]
        print_table(["Workload", "Detections", "Classes", "Time", "File"], [row(name) for name in workloads])

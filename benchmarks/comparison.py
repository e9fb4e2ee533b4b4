"""Time a paired bootstrap beside hotcoco's: `python benchmarks/comparison.py [WORKLOAD ...]`.

Both start from two finished evaluations, and give intervals for COCO's twelve figures. The second model is the
first with noise on its boxes and scores. hotcoco's time is in proportion to its resamples, so it draws fewer.
"""

import argparse
import sys
import time
from pathlib import Path

from engine import CAPS, prepare
from harness import in_turn, median, peak_megabytes, print_table, report

# By workload: how many resamples boxscore and hotcoco draw.
RESAMPLES = {"coco": (1000, 100), "dense": (1000, 10), "large": (100, 0)}


def two_models(folder):
    import numpy as np
    import polars as pl

    old, rng = pl.read_parquet(folder / "detections.parquet"), np.random.default_rng(1)
    boxes = old["bbox"].to_numpy().copy()
    boxes[:, :2] += rng.normal(0, 0.02, (len(old), 2)) * boxes[:, 2:]
    return old, old.with_columns(bbox=pl.Series(boxes), score=pl.col("score") ** rng.lognormal(0, 0.1, len(old)))


def boxscore(folder, cap):
    """Returns a function from a number of resamples to the difference in AP50 and its interval."""
    import scipy.sparse
    import scipy.special  # noqa: F401 (imports are not timed)

    import boxscore as bs

    options = {"protocol": "coco", "max_detections": cap, "box_format": "xywh"}
    old, new = (bs.evaluate(folder / "references.parquet", found, **options) for found in two_models(folder))

    def run(resamples):
        summary = bs.compare({"old": old, "new": new}, resamples=resamples).summary()
        return summary.filter(model="new", metric="AP50").select("difference", "low", "high").collect().row(0)

    return run


def hotcoco(folder, cap):
    import numpy as np
    from hotcoco import COCO, COCOeval, compare

    truth, evaluators = COCO(str(folder / "references.json")), []
    for found in two_models(folder):
        rows = np.column_stack([found[name].to_numpy() for name in ("image_id", "bbox", "score", "category_id")])
        evaluator = COCOeval(truth, truth.loadRes(rows), "bbox")
        settings = evaluator.params
        settings.maxDets = [1, 10, cap]
        evaluator.params = settings
        evaluator.evaluate()
        evaluators.append(evaluator)

    def run(resamples):
        result = compare(*evaluators, n_bootstrap=resamples)
        return result["deltas"]["AP50"], result["ci"]["AP50"]["lower"], result["ci"]["AP50"]["upper"]

    return run


def child(workload, folder, tool, resamples):
    run = {"boxscore": boxscore, "hotcoco": hotcoco}[tool](Path(folder), CAPS[workload])
    before, start = peak_megabytes(), time.perf_counter()
    figures = run(int(resamples))
    report(seconds=time.perf_counter() - start, figures=figures, before=before)


def rows(workload, seed, rounds):
    folder = prepare(workload, seed)
    drawn = {tool: count for tool, count in zip(("boxscore", "hotcoco"), RESAMPLES[workload], strict=True) if count}
    results = in_turn(__file__, {tool: (workload, folder, tool, count) for tool, count in drawn.items()}, rounds)
    each = {tool: median(runs, "seconds") / drawn[tool] for tool, runs in results.items()}
    for tool, (first, *_) in results.items():
        if abs(first["figures"][0] - results["boxscore"][0]["figures"][0]) > 1e-12:
            sys.exit(f"{workload}: {tool} finds another difference.")
        memory = ("-" if first[key] is None else f"{first[key]:,.0f}" for key in ("before", "peak"))
        times = (f"{each[tool] * drawn[tool]:.1f}", f"{each[tool] * 1000:.1f}", f"{each[tool] / each['boxscore']:.1f}x")
        yield [f"`{workload}`", tool, f"{drawn[tool]:,}", *times, *memory]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        child(*sys.argv[2:])
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("workloads", nargs="*", default=list(RESAMPLES), help=f"any of {', '.join(RESAMPLES)}")
        parser.add_argument("--seed", type=int, default=0)
        parser.add_argument("--rounds", type=int, default=1, help="fresh processes for each contender")
        options = parser.parse_args()
        header = ["Workload", "Tool", "Resamples", "Time, s", "ms a resample", "Against boxscore"]
        header += ["Peak before, MB", "Peak after, MB"]
        print_table(header, [row for name in options.workloads for row in rows(name, options.seed, options.rounds)])

"""Time boxscore beside the fastest COCO evaluators: `python benchmarks/engine.py [WORKLOAD ...]`."""

import argparse
import gc
import importlib
import sys
import time
from pathlib import Path

from harness import INPUTS, in_turn, median, print_table, report

PEERS = ("ultrafast-pycocotools", "hotcoco", "vernier")
CAPS = {"small": 100, "coco": 100, "dense": 300, "large": 100, "aerial": None}
REPEATS = {"small": 20, "coco": 5, "dense": 3, "large": 1, "aerial": 3}
SIDES = ("references", "detections")


def boxscore(folder, cap, given):
    """From tables in memory, Parquet or JSON. Returns a function that gives seconds to load, seconds after, figures."""
    import polars as pl

    from boxscore import evaluate

    inputs = [folder / f"{side}.{'json' if given == 'json' else 'parquet'}" for side in SIDES]
    inputs = [pl.read_parquet(path) for path in inputs] if given == "tables" else inputs

    def run():
        start = time.perf_counter()
        protocol = "coco" if cap else "standard"
        figures = evaluate(*inputs, protocol=protocol, max_detections=cap, box_format="xywh").metrics
        return 0, time.perf_counter() - start, list(figures.values())

    return run


def like_pycocotools(folder, cap, name):
    if name == "pycocotools":
        from pycocotools.coco import COCO
        from pycocotools.cocoeval import COCOeval
    else:
        module = importlib.import_module(name.replace("-", "_"))
        COCO, COCOeval = module.COCO, module.COCOeval  # noqa: N806

    def run():
        start = time.perf_counter()
        truth = COCO(str(folder / "references.json"))
        evaluator = COCOeval(truth, truth.loadRes(str(folder / "detections.json")), "bbox")
        settings = evaluator.params
        settings.maxDets = [1, 10, cap]
        evaluator.params = settings
        loaded = time.perf_counter()
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
        return loaded - start, time.perf_counter() - loaded, list(map(float, evaluator.stats))

    return run


def vernier(folder, cap, _):
    """Its native interface, on all cores. It takes detections as arrays or as JSON, so it is timed with each."""
    import os

    import numpy as np
    import polars as pl
    from vernier.instance import Bbox, CocoDataset, Evaluator

    evaluator = Evaluator(iou=Bbox(), parity_mode="strict", max_dets=(1, 10, cap))
    table = pl.read_parquet(folder / "detections.parquet")
    matrix = np.column_stack([table[name].to_numpy() for name in ("image_id", "bbox", "score", "category_id")])

    def run():
        start = time.perf_counter()
        truth = CocoDataset.from_json((folder / "references.json").read_bytes())
        evaluator.evaluate(truth, (folder / "detections.json").read_bytes(), num_threads=os.cpu_count())
        whole = time.perf_counter()
        figures = evaluator.evaluate(truth, matrix, num_threads=os.cpu_count()).stats
        after = time.perf_counter() - whole
        return whole - start - after, after, list(figures)

    return run


def child(workload, folder, tool, variant):
    import numpy.ma  # noqa: F401 (several contenders import it on first use, and imports are not timed)

    contender = {"boxscore": boxscore, "vernier": vernier}.get(tool, like_pycocotools)
    run, runs = contender(Path(folder), CAPS[workload], variant), []
    for _ in range(1 if tool == "pycocotools" else REPEATS[workload]):
        gc.collect()
        runs.append(run())
    memory, files = [after for _, after, _ in runs], [load + after for load, after, _ in runs]
    report(memory=memory, first=memory[0], files=files, figures=runs[0][2])


def prepare(workload, seed):
    import workloads

    folder = INPUTS / f"{workload}-{seed}"
    if not (folder / "detections.parquet").exists():
        workloads.write(workloads.SHAPES[workload], folder, seed)
    return folder


def check_agreement(workload, results):
    ours = results["boxscore tables"][0]["figures"]
    for name, runs in results.items():
        for place, (expected, figure) in enumerate(zip(ours, runs[0]["figures"], strict=True)):
            # With another cap than 100, pycocotools and its imitators give -1 for the headline AP.
            if figure == -1 and (expected is None or (place == 0 and CAPS[workload] != 100)):
                continue
            if figure != expected and (None in (figure, expected) or abs(figure - expected) > 1e-12):
                sys.exit(f"{workload}: figure {place} is {figure} by {name} and {expected} by boxscore.")


def compare(workload, seed, rounds, peers):
    folder, peers = prepare(workload, seed), peers if CAPS[workload] else ()
    contenders = {f"boxscore {given}": (workload, folder, "boxscore", given) for given in ("tables", "json", "parquet")}
    results = in_turn(__file__, contenders | {peer: (workload, folder, peer, peer) for peer in peers}, rounds)
    check_agreement(workload, results)

    def cell(name, key):
        return f"{median(results[name], key):.3f}"

    def peak(name):
        return "-" if results[name][0]["peak"] is None else f"{max(run['peak'] for run in results[name]):,.0f}"

    measures = {"memory": "boxscore tables", "first": "boxscore tables", "files": "boxscore json"}
    rows = [
        ["boxscore", *(cell(ours, key) for key, ours in measures.items()), peak("boxscore json")],
        ["boxscore, Parquet", "", "", cell("boxscore parquet", "files"), peak("boxscore parquet")],
        *([peer, *(cell(peer, key) for key in measures), peak(peer)] for peer in peers),
    ]
    if peers:
        ratios = (
            min(median(results[peer], key) for peer in peers) / median(results[ours], key)
            for key, ours in measures.items()
        )
        rows.append(["**fastest peer / boxscore**", *(f"**{ratio:.2f}x**" for ratio in ratios), ""])
    print_table([f"`{workload}`", "from memory, s", "its first call, s", "from files, s", "peak, MB"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        child(*sys.argv[2:])
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("workloads", nargs="*", default=list(CAPS), help=f"any of {', '.join(CAPS)}")
        parser.add_argument("--seed", type=int, default=0)
        parser.add_argument("--rounds", type=int, default=3, help="fresh processes for each contender")
        parser.add_argument("--peers", nargs="*", default=PEERS, choices=(*PEERS, "pycocotools"))
        options = parser.parse_args()
        for name in options.workloads:
            compare(name, options.seed, options.rounds, options.peers)

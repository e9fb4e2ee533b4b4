"""Time AP beside scikit-learn, MAP beside pytrec_eval, and the labelling of anchors: `python benchmarks/ranking.py`."""

import argparse
import gc
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from harness import in_turn, median, peak_megabytes, print_table, report

SAMPLES = 10_000_000
QUERIES, RETRIEVED, JUDGED = 10_000, 1_000, 100
IMAGES, ANCHORS = 50, 200_000


def classification(tool, rng):
    relevant = rng.random(SAMPLES) < 0.1
    scores = 1 / (1 + np.exp(-rng.normal(0, 1, SAMPLES) - 1.5 * relevant))
    if tool == "boxscore":
        from boxscore.ranking import average_precision

        table = pl.DataFrame({"score": scores, "relevant": relevant})
        return lambda: average_precision(table).collect().item()
    from sklearn.metrics import average_precision_score

    return lambda: average_precision_score(relevant, scores)


def retrieval(tool, rng):
    """Text ids, no tied scores, and a third of the judged documents never retrieved."""
    pool = RETRIEVED + RETRIEVED // 2
    places = rng.permuted(np.tile(np.arange(pool), (QUERIES, 1)), axis=1)

    def table(count, **values):
        query = np.repeat(np.arange(QUERIES), count)
        document = (query * 7919 + values.pop("place").ravel() * 104_729) % 8_000_000
        ids = pl.DataFrame({"query": query, "document": document})
        return ids.select(query=pl.format("q{}", "query"), document=pl.format("doc-{}", "document"), **values)

    scores = rng.permuted(np.tile(np.arange(RETRIEVED) / 64, (QUERIES, 1)), axis=1)
    run = table(RETRIEVED, place=places[:, :RETRIEVED], score=scores.ravel())
    qrels = table(JUDGED, place=places[:, :: pool // JUDGED], relevant=rng.integers(0, 3, QUERIES * JUDGED))
    if tool == "boxscore":
        from boxscore.ranking import mean_average_precision

        return lambda: mean_average_precision(run, judgements=qrels).collect().item()
    from pytrec_eval import RelevanceEvaluator

    def nested(frame):
        parts = frame.partition_by("query", as_dict=True, include_key=False)
        return {query: dict(part.iter_rows()) for (query,), part in parts.items()}

    run, qrels = nested(run), nested(qrels)
    return lambda: np.mean([each["map"] for each in RelevanceEvaluator(qrels, {"map"}).evaluate(run).values()])


def anchors(_, rng):
    """A RetinaNet-like pyramid over 1,280 by 832 pixels, and about 15 references an image."""
    from boxscore import label_anchors

    shapes = [
        (2 ** (scale / 3) * ratio**0.5, 2 ** (scale / 3) / ratio**0.5) for scale in range(3) for ratio in (0.5, 1, 2)
    ]
    grid = [
        (x, y, 4 * stride * w, 4 * stride * h)
        for stride in (8, 16, 32, 64, 128)
        for y in range(stride // 2, 840, stride)
        for x in range(stride // 2, 1280, stride)
        for w, h in shapes
    ]
    grid = pl.DataFrame(grid[-ANCHORS:], dict.fromkeys(("cx", "cy", "w", "h"), pl.Float64), orient="row")
    table = pl.DataFrame({"image": range(IMAGES)}).join(grid, how="cross")
    count = 15 * IMAGES
    centres = {"cx": rng.uniform(0, 1280, count), "cy": rng.uniform(0, 832, count)}
    sides = {side: rng.lognormal(np.log(110), 0.8, count).clip(4, 800) for side in "wh"}
    references = pl.DataFrame({"image": rng.integers(0, IMAGES, count)} | centres | sides)
    assert len(table) == IMAGES * ANCHORS
    return lambda: (label_anchors(table, references).collect()["role"] == "positive").sum()


def child(task, tool):
    run, seconds = globals()[task](tool, np.random.default_rng(0)), []
    gc.collect()
    if (reset := Path("/proc/self/clear_refs")).exists():
        reset.write_text("5")  # The peak starts again from the memory in use now, with the inputs built.
    before = peak_megabytes()
    for _ in range(2):
        start = time.perf_counter()
        figure = run()
        seconds.append(time.perf_counter() - start)
    report(seconds=seconds, figure=float(figure), growth=before and peak_megabytes() - before)


def compare(task, peer, rounds):
    results = in_turn(__file__, {tool: (task, tool) for tool in ("boxscore", peer) if tool}, rounds)
    figures = [runs[0]["figure"] for runs in results.values()]
    if max(figures) - min(figures) > 1e-12:
        sys.exit(f"{task}: the figures differ: {figures}.")
    ours, growth = median(results["boxscore"], "seconds"), results["boxscore"][0]["growth"]
    theirs = peer and median(results[peer], "seconds")
    against = [f"{peer} {theirs:.2f}", f"{theirs / ours:.2f}x"] if peer else "--"
    return [
        task,
        f"{ours:.2f}",
        *against,
        "-" if growth is None else f"{max(run['growth'] for run in results['boxscore']):,.0f}",
    ]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        child(*sys.argv[2:])
    else:
        peers = {"classification": "scikit-learn", "retrieval": "pytrec_eval", "anchors": None}
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("tasks", nargs="*", default=list(peers), help=f"any of {', '.join(peers)}")
        parser.add_argument("--rounds", type=int, default=3, help="fresh processes for each contender")
        options = parser.parse_args()
        header = ["task", "boxscore, s", "peer, s", "peer / boxscore", "beyond the input, MB"]
        print_table(header, [compare(task, peers[task], options.rounds) for task in options.tasks])

"""One data set under every protocol: what becomes of each box, and the figures that follow."""

from pathlib import Path

import boxscore as bs

data = Path(__file__).parent.parent / "data" / "orchard"

print("| Protocol | A | B | C | D | E | F | Missed | AP at IoU 0.5 | AP |")
print("|---|---|---|---|---|---|---|---|---|---|")
for protocol in ("standard", "coco", "lvis", "voc2007", "voc2012", "openimages", "ultralytics", "ultralytics-8.3"):
    evaluation = bs.evaluate(data / "references.csv", data / "detections.csv", protocol=protocol)
    outcomes = evaluation.outcomes().collect()["outcome"].to_list()
    at_half = evaluation.mean_average_precision().filter(iou=0.5).collect()["map"].item()
    figures = [f"{figure:.3f}" for figure in (at_half, evaluation.metrics["AP"])]
    cells = [f"`{protocol}`", *outcomes[:6], str(outcomes.count("fn")), *figures]
    print(f"| {' | '.join(cells)} |")

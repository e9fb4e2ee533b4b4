"""The protocols as plain loops, written from their rules. Nothing here uses boxscore."""

import math
from collections import defaultdict
from statistics import fmean


def overlap(found, true, *, inside=False, pixel=0):
    width = min(found["x"] + found["w"], true["x"] + true["w"]) - max(found["x"], true["x"]) + pixel
    height = min(found["y"] + found["h"], true["y"] + true["h"]) - max(found["y"], true["y"]) + pixel
    if width <= 0 or height <= 0:
        return 0.0
    if pixel:
        own, other = ((b["x"] + b["w"] - b["x"] + 1) * (b["y"] + b["h"] - b["y"] + 1) for b in (found, true))
    else:
        own, other = found["w"] * found["h"], true["w"] * true["h"]
    return width * height / (own if inside else own + other - width * height)


def groups(boxes):
    grouped = defaultdict(list)
    for row, box in enumerate(boxes):
        grouped[box["image"], box["label"]].append(row)
    return grouped


def by_score(detections, rows):
    return sorted(rows, key=lambda row: -detections[row]["score"])


def match(references, detections, limit, counts=lambda reference: True):
    """The standard protocol: by detection row, (outcome, reference row)."""
    verdicts, rivals = {}, groups(references)
    for key, rows in groups(detections).items():
        used = set()
        for row in by_score(detections, rows):
            options = []
            for place in rivals[key]:
                true = references[place]
                iou = overlap(detections[row], true, inside=true["crowd"])
                if iou >= min(limit, 1 - 1e-10) and (true["crowd"] or place not in used):
                    options.append((is_counted(true) and counts(true), iou, place))
            verdicts[row] = ("fp", None)
            if options:
                counted, _, place = max(options)
                used.add(place)
                verdicts[row] = ("tp" if counted else "ignored", place)
    return verdicts


def is_counted(reference):
    return not (reference["crowd"] or reference["ignore"])


def curve(hits, references, fp_weight=1):
    points, tp = [], 0
    for seen, hit in enumerate(hits, start=1):
        tp += hit
        points.append((tp / references, tp / (tp + fp_weight * (seen - tp))))
    return points


def sampled_ap(points, levels):
    return fmean(max((precision for recall, precision in points if recall >= level), default=0) for level in levels)


def all_point_ap(points):
    before = [0, *(recall for recall, _ in points)]
    return math.fsum(
        (recall - before[place]) * max(precision for _, precision in points[place:])
        for place, (recall, _) in enumerate(points)
    )


def standard_ap(references, detections, limit, counts=lambda reference: True):
    """By class that has references. A slice of them bears its share of the false positives."""
    verdicts, result = match(references, detections, limit, counts), {}
    ranked = sorted(verdicts, key=lambda row: (-detections[row]["score"], detections[row]["image"], row))
    for label in {true["label"] for true in references}:
        if total := sum(true["label"] == label and is_counted(true) and counts(true) for true in references):
            share = total / sum(true["label"] == label and is_counted(true) for true in references)
            outcomes = [verdicts[row][0] for row in ranked if detections[row]["label"] == label]
            points = curve([outcome == "tp" for outcome in outcomes if outcome != "ignored"], total, share)
            result[label] = sampled_ap(points, [step * 0.01 for step in range(101)])
    return result


def voc_ap(references, detections, limit, eleven_points):
    rivals, result = groups(references), {}
    for label in {true["label"] for true in references if is_counted(true)}:
        hits, used = [], set()
        for row in by_score(detections, [row for row, box in enumerate(detections) if box["label"] == label]):
            options = {
                p: overlap(detections[row], references[p], pixel=1) for p in rivals[detections[row]["image"], label]
            }
            best = max(options, key=options.get, default=None)
            if best is None or options[best] < limit:
                hits.append(False)
            elif is_counted(references[best]):
                hits.append(best not in used)
                used.add(best)
        points = curve(hits, sum(true["label"] == label and is_counted(true) for true in references))
        result[label] = (
            sampled_ap(points, [step * 0.1 for step in range(11)]) if eleven_points else all_point_ap(points)
        )
    return result


def open_images_ap(references, detections, verified, parents):
    """`verified` holds (image, label, present); `parents` maps a class to its parents. Crowds are group-of boxes."""

    def ancestors(label):
        return {label}.union(*(ancestors(parent) for parent in parents.get(label, ())))

    references = [true | {"label": label} for true in references for label in ancestors(true["label"])]
    looked_for = {(true["image"], true["label"]) for true in references}
    for image, label, present in verified:
        related = ancestors(label) if present else {label} | {other for other in parents if label in ancestors(other)}
        looked_for |= {(image, other) for other in related}

    rivals, scored = groups(references), defaultdict(list)
    for key, rows in groups(detections).items():
        used, absorbed = set(), defaultdict(float)
        for row in by_score(detections, rows):
            found = detections[row]
            if key not in looked_for or found["w"] <= 0 or found["h"] <= 0:
                continue
            single = {p: overlap(found, references[p]) for p in rivals[key] if not references[p]["crowd"]}
            regions = {p: overlap(found, references[p], inside=True) for p in rivals[key] if references[p]["crowd"]}
            best, region = max(single, key=single.get, default=None), max(regions, key=regions.get, default=None)
            if best is not None and single[best] >= 0.5 and best not in used:
                used.add(best)
                scored[key[1]].append((found["score"], True))
            elif region is not None and regions[region] >= 0.5:
                absorbed[region] = max(absorbed[region], found["score"])
            else:
                scored[key[1]].append((found["score"], False))
        scored[key[1]] += [(score, True) for score in absorbed.values() if score > 0]
    labels = [true["label"] for true in references]
    return {
        label: all_point_ap(curve([hit for _, hit in sorted(scored[label], reverse=True)], labels.count(label)))
        for label in set(labels)
    }

"""How often chosen thresholds keep their promise, and suspects are real: `python benchmarks/decision_simulations.py`.

Every trial is a slice of one evaluation. The tests run a small version.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from harness import print_table
from workloads import Shape, random_boxes

import boxscore as bs

FLOOR, PER_IMAGE = 0.9, 8
AS_WRITTEN = {"reference_box_format": "xywh", "detection_box_format": "xywh", "class_offset": 0}

# A model is the chance that a detection is right, given its score and a number from 0 to 1 that its image draws.
MODELS = {
    "steep": lambda score, image: 1 / (1 + np.exp(4 - 12 * score)),
    "gentle": lambda score, image: 0.7 + 0.29 * score,
    "just short everywhere": lambda score, image: 0.895 + 0 * score,
    "errors gather in a tenth of the images": lambda score, image: np.where(image < 0.1, score**3, 0.85 + 0.15 * score),
}


def draw_trials(model, detections, trials, rng):
    """Boxes that stand apart: a right detection has its reference, and a wrong one may leave one unfound."""
    count = detections * trials
    image, score = np.arange(count) // PER_IMAGE, rng.random(count)
    right = rng.random(count) < MODELS[model](score, rng.random(count // PER_IMAGE)[image])
    boxes = pl.DataFrame({"image": image, "x": np.arange(count) % PER_IMAGE * 20}).with_columns(label=0, y=0, w=9, h=9)
    unfound = boxes.filter(rng.random(count) < 0.05).with_columns(y=50)
    images = pl.DataFrame({"image": np.unique(image)}).with_columns(trial=pl.col("image") * PER_IMAGE // detections)
    return bs.evaluate(
        pl.concat([boxes.filter(right), unfound]), boxes.with_columns(score=score), images, iou=0.5, **AS_WRITTEN
    )


class Record(NamedTuple):
    """What became of one rule's thresholds over the trials."""

    assured: float  # The share of the trials.
    kept: float  # The share of the assured thresholds that keep the floor on endless new data.
    broken: float  # The share of all trials in which a threshold was assured, and does not keep it.
    any_kept: float  # The share of all thresholds, assured or not, that keep it.
    recall: float  # The mean on new data.


def threshold_trials(model, detections, trials, seed=0, population=1_000_000):
    """The record at confidence 0.95, and that of the plain rule."""
    rng = np.random.default_rng(seed)
    seen, new = (draw_trials(model, detections, trials, rng) for _ in range(2))
    chance = MODELS[model](np.linspace(1, 0, population), np.arange(population) * 0.618034 % 1)
    true_precision = np.cumsum(chance) / np.arange(1, population + 1)

    def record(confidence):
        chosen = seen.operating_points(FLOOR, confidence=confidence, by="trial").collect()
        given = chosen.drop_nulls("threshold")
        keeps = true_precision[((1 - given["threshold"].to_numpy()) * (population - 1)).astype(int)] >= FLOOR
        assured = given["assured"].fill_null(False).to_numpy()
        kept = keeps[assured].mean() if assured.any() else np.nan
        recall = new.counts(chosen, by="trial").collect()["recall"].mean()
        return Record(assured.sum() / trials, kept, (assured & ~keeps).sum() / trials, keeps.mean(), recall)

    return record(0.95), record(None)


def suspect_trial(seed, images=2000, share=0.01):
    """Spoil a share of the references in each of three ways. Return, for each way and for all, how many of as many top
    suspects are spoilt ones."""
    rng, shape = np.random.default_rng(seed), Shape(images, 20, 7, 0, 50, 0.6)
    count = images * 7

    def table(image, label, box, **more):
        return pl.DataFrame({"image": image, "label": label, **dict(zip("xywh", box.T, strict=True)), **more})

    def shaken(box, noise):
        moves = rng.normal(0, 1, box.shape) * np.reshape(noise, (-1, 1))
        return np.column_stack([box[:, :2] + moves[:, :2] * box[:, 2:], box[:, 2:] * np.exp(moves[:, 2:])])

    image, label, box = rng.integers(0, images, count), rng.integers(0, 20, count), random_boxes(rng, count, shape)
    muddled = rng.random(count) < 0.04
    guess = np.where(muddled, (label + 1) % 20, label)
    score = np.where(muddled, rng.beta(2.5, 3, count), rng.beta(7, 1.5, count))
    seen = table(image, guess, shaken(box, rng.lognormal(-3.1, 0.5, count)), score=score, object=np.arange(count))
    repeats = table(image, label, shaken(box, 0.2), score=rng.beta(1.2, 6, count))
    strays = table(rng.permutation(image), label, random_boxes(rng, count, shape), score=rng.beta(1.1, 7, count))
    detections = pl.concat([seen.filter(rng.random(count) < 0.94), repeats, strays], how="diagonal")

    mistake = rng.choice(["", "wrong_label", "missing", "repeated"], count, p=[1 - 3 * share, share, share, share])
    written = np.where(mistake == "wrong_label", (label + rng.integers(2, 20, count)) % 20, label)
    twins = table(image, label, shaken(box, 0.02), mistake=mistake).filter(mistake="repeated")
    references = pl.concat([table(image, written, box, mistake=mistake).filter(mistake != "missing"), twins])
    evaluation = bs.evaluate(references, detections, **AS_WRITTEN)
    of_object = pl.lit(pl.Series(mistake)).gather(pl.col("object"))
    planted = pl.when(suspicion="missing").then(of_object).otherwise("mistake").eq_missing(pl.col("suspicion"))
    suspects = evaluation.label_suspects(min_strength=0.2).select("suspicion", planted=planted).collect()
    spoilt = np.count_nonzero(mistake)
    shares = {"top half": suspects.head(spoilt // 2)["planted"].mean(), "all": suspects.head(spoilt)["planted"].mean()}
    for kind in ("wrong_label", "missing", "repeated"):
        shares[kind] = suspects.filter(suspicion=kind).head(np.count_nonzero(mistake == kind))["planted"].mean()
    return evaluation.metrics["AP50"], shares


if __name__ == "__main__":
    rows = []
    for model in MODELS:
        for detections in (200, 1000, 4000):
            sure, plain = threshold_trials(model, detections, 1000)
            shares = (sure.assured, sure.kept, 1 - sure.broken, sure.any_kept, plain.any_kept)
            recalls = (f"{each.recall:.3f}" for each in (sure, plain))
            rows.append([model, f"{detections:,}", *(f"{share:.1%}" for share in shares), *recalls])
    header = ["Assured", "Of those, kept the floor", "Trials without a broken promise", "Any threshold kept it"]
    print_table(
        ["Precision against score", "Detections", *header, "Plain rule kept it", "Recall", "Plain rule's"], rows
    )
    trials = [suspect_trial(seed) for seed in range(10)]
    means = [f"{np.mean([shares[kind] for _, shares in trials]):.1%}" for kind in trials[0][1]]
    print_table(["the model's AP50", *trials[0][1]], [[f"{np.mean([ap for ap, _ in trials]):.2f}", *means]])

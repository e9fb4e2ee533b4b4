"""Validate after each epoch. A stand-in model, whose boxes come closer each time, takes the place of a network."""

import numpy as np

import boxscore as bs

targets = [{"boxes": np.array([[10.0, 10, 110, 110]]), "labels": np.array([label])} for label in (0, 1, 0, 1)]
loader = [targets[:2], targets[2:]]


def predict(batch, epoch):
    shift = np.array([1, 0, 1, 0]) * 30 / epoch
    return [{"boxes": each["boxes"] + shift, "labels": each["labels"], "scores": np.array([0.9])} for each in batch]


accumulator = bs.Accumulator(protocol="coco", classes=["cat", "dog"])
for epoch in (1, 2, 3):
    accumulator.reset()
    for batch in loader:
        accumulator.update(predict(batch, epoch), batch)  # Torch tensors work as NumPy arrays do.
    print(f"epoch {epoch}: AP {accumulator.result().metrics['AP']:.3f}")

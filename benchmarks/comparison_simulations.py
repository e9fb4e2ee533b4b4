"""Do `compare`'s intervals and p-values mean what they say? `python benchmarks/comparison_simulations.py`

Each trial draws a fresh synthetic test set and two simulated detectors, which find the same objects hard.
The true figures are those of one very large test set. A trial's seed is its number.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context

import numpy as np
import polars as pl

import boxscore as bs

AS_WRITTEN = {"reference_box_format": "xywh", "detection_box_format": "xywh", "class_offset": 0}
AS_WRITTEN |= {"reference_units": "pixels", "detection_units": "pixels"}
CAMERAS = 8
ONLY_AP = bs.Protocol(summary=("AP",))


@dataclass(frozen=True)
class World:
    images: int = 400
    classes: int = 4
    frames: int = 1  # In a video. They show the same objects, and a detector has the same luck in all.
    gain: float = 0.0  # The new model's extra skill.
    loss: float = 0.0  # The skill that it loses where `harmed` is 0.
    harmed: str = "camera"
    protocol: bs.Protocol = ONLY_AP
    shows_videos: bool = True  # The images have a column that names their video.

    def evaluations(self, seed):
        rng = np.random.default_rng(seed)
        videos = self.images // self.frames
        video = np.repeat(np.arange(videos), rng.poisson(rng.gamma(4, 1, videos)))
        label = self._labels(rng, len(video))
        ease = rng.normal(0, 0.7, videos)[video] + rng.normal(0, 0.7, len(video)) - 0.5 * (label % 3)
        box = np.column_stack([rng.uniform(0, 900, (len(video), 2)), rng.lognormal(4, 0.4, (len(video), 2))])
        source, frame = np.divmod(np.arange(len(video) * self.frames), self.frames)
        objects = (video[source] * self.frames + frame, label[source], box[source])
        images = pl.select(image=pl.int_range(self.images)).with_columns(video=pl.col("image") // self.frames)
        images = images.with_columns(camera=pl.col("video") % CAMERAS).drop([] if self.shows_videos else ["video"])

        harmed = (video % CAMERAS if self.harmed == "camera" else label - 5) == 0
        found = {}
        for name, skill in {"old": 0, "new": self.gain - self.loss * harmed}.items():
            luck = rng.normal(0, 0.4, videos)[video]
            detections = self._detect(rng, *objects, (ease + skill + luck)[source])
            found[name] = bs.evaluate(_table(*objects), detections, images, self.protocol, **AS_WRITTEN)
        return found

    def _labels(self, rng, count):
        share = 1 / np.arange(1, self.classes + 1)
        return rng.choice(self.classes, count, p=share / share.sum())

    def _detect(self, rng, image, label, box, ease):
        quality = ease + rng.normal(0, 0.5, len(ease))
        near = box + rng.normal(0, 1, box.shape) * np.tile(box[:, 2:], 2) * 0.06 * np.exp(-0.4 * quality)[:, None]
        near[:, 2:] = near[:, 2:].clip(1)
        hits = _table(image, label, near).with_columns(score=quality + rng.normal(1, 0.7, len(ease)))
        strays = 3 * self.images
        anywhere = np.column_stack([rng.uniform(0, 900, (strays, 2)), rng.lognormal(4, 0.4, (strays, 2))])
        misses = _table(rng.integers(self.images, size=strays), self._labels(rng, strays), anywhere)
        return pl.concat([hits.filter(quality > -2), misses.with_columns(score=rng.normal(-1, 1, strays))])


def _table(image, label, box):
    return pl.DataFrame({"image": image, "label": label, **dict(zip("xywh", box.T, strict=True))})


def true_figures(world, by, images):
    """The new model's AP and its gain: overall, which is also each camera's, or for each class."""
    keys = ["label"] * (by == "label")
    old, new = (each.summary(keys).collect() for each in replace(world, images=images).evaluations(10**9).values())
    return new.select(*keys, true_value="AP", true_difference=pl.col("AP") - old["AP"])


def trial(world, options, seed):
    summary = bs.compare(world.evaluations(seed), seed=seed, **options).summary().collect()
    return summary.filter(model="new").with_columns(trial=seed)


def coverage(world, trials, run=map, population=200_000, **options):
    """Of the intervals given: the share that hold the true difference, and the true value. Then the share given."""
    rows = pl.concat(run(partial(trial, world, options), range(trials))).drop_nulls("value")
    truth = true_figures(world, options.get("by"), population)
    rows = rows.join(truth, on="label") if "label" in truth.columns else rows.join(truth, how="cross")
    return rows.select(
        difference=pl.col("true_difference").is_between("low", "high").mean(),
        value=pl.col("true_value").is_between("value_low", "value_high").mean(),
        given=pl.col("low").is_not_null().mean(),
    ).row(0)


def alarms(world, trials, run=map, **options):
    """The share of trials with a false alarm, the share that find the harmed slice, and its mean difference."""
    rows = pl.concat(run(partial(trial, world, options), range(trials)))
    harmed = (pl.col(options["by"]) == (0 if world.harmed == "camera" else 5)) & bool(world.loss)
    alarm = (pl.col("p_value") < 0.05).fill_null(False)
    by_trial = rows.group_by("trial").agg(
        false=(alarm & ~harmed).any(),
        found=(alarm & harmed & (pl.col("difference") < 0)).any(),
        drop=pl.col("difference").filter(harmed).mean(),
    )
    return by_trial.drop("trial").mean().row(0)


# By name: the world, the options of `compare`, and the share of --trials to run.
COVERAGE = {
    "400 images, 4 classes": (World(gain=0.3), {}, 2),
    "8 slices of 50 images": (World(gain=0.3), {"by": "camera"}, 0.5),
    "8 slices of 12 images": (World(96, gain=0.3), {"by": "camera"}, 0.5),
    "1,000 images, 80 classes": (World(1000, 80, gain=0.3), {}, 1),
    "each of those classes": (World(1000, 80, gain=0.3), {"by": "label"}, 0.1),
    "40 videos of 10 frames, named in a column": (World(frames=10, gain=0.3), {}, 1),
    "the same without that column": (World(frames=10, gain=0.3, shows_videos=False), {}, 1),
    "100 videos of 4 frames, without it": (World(frames=4, gain=0.3, shows_videos=False), {}, 1),
    "30 videos of 40 frames, without it": (World(1200, frames=40, gain=0.3, shows_videos=False), {}, 1),
    '40 videos of 10 frames, `cluster="image"`': (World(frames=10, gain=0.3), {"cluster": "image"}, 0.25),
}
ALARMS = {
    "8 slices of 50 images, equal models": (World(), {"by": "camera"}, 2),
    "8 slices of 50 images, one harmed": (World(loss=0.8), {"by": "camera"}, 0.5),
    "80 classes, equal models": (World(500, 80), {"by": "label"}, 1),
    "1,200 classes, one harmed": (World(3000, 1200, loss=1.0, harmed="label"), {"by": "label"}, 0.2),
}


def main(trials, resamples):
    from harness import print_table

    def results(measure, cases):
        for name, (world, options, share) in cases.items():
            count = max(1, round(trials * share))
            yield name, f"{count:,}", world, measure(world, count, run, resamples=resamples, **options)

    os.environ["POLARS_MAX_THREADS"] = "1"  # For the workers: the trials are small, and one runs on each core.
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        run = partial(pool.map, chunksize=5)
        print_table(
            ["Test set", "Trials", "Holds the true difference", "Holds the true AP", "Rows with an interval"],
            (
                [name, count, *(f"{share:.1%}" for share in shares)]
                for name, count, _, shares in results(coverage, COVERAGE)
            ),
        )
        print_table(
            ["Slices", "Trials", "Any false alarm", "Planted change in AP", "Found"],
            (
                [name, count, f"{false:.1%}", *([f"{drop:+.3f}", f"{found:.1%}"] if world.loss else "--")]
                for name, count, world, (false, found, drop) in results(alarms, ALARMS)
            ),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200, help="each case runs a fixed multiple of this")
    parser.add_argument("--resamples", type=int, default=200)
    main(**vars(parser.parse_args()))

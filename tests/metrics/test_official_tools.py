"""Agreement with the official evaluators, on seeded inputs."""

import copy
import sys
from types import ModuleType

import hotcoco
import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support.common import exactly
from support.scenes import AS_WRITTEN, draw_scene, without_ties, write_json

import boxscore as bs


def usable(seeds):
    """The official tools crash without detections."""
    return [seed for seed in seeds if draw_scene(seed).detections]


def pycocotools(scene, **settings):
    dataset, results = copy.deepcopy(scene.as_coco())
    truth = COCO()
    truth.dataset = dataset
    truth.createIndex()
    official = COCOeval(truth, truth.loadRes(results), "bbox")
    vars(official.params).update(settings)
    official.evaluate()
    official.accumulate()
    return official


def defined(figures):
    return [None if figure == -1 else figure for figure in figures]


def mean(cells):
    return cells[cells > -1].mean() if (cells > -1).any() else None


@pytest.mark.parametrize("seed", usable(range(120)))
def test_the_twelve_coco_numbers(seed):
    official = pycocotools(scene := draw_scene(seed))
    official.summarize()
    assert list(scene.evaluate(protocol="coco").metrics.values()) == exactly(defined(official.stats))


@pytest.mark.parametrize("seed", usable(range(200, 210)))
def test_coco_files(seed, tmp_path):
    official = pycocotools(scene := draw_scene(seed))
    official.summarize()
    dataset, results = scene.as_coco()
    ours = bs.evaluate(*write_json(tmp_path, truth=dataset, results=results), protocol="coco", **AS_WRITTEN)
    assert list(ours.metrics) == [
        "AP",
        "AP50",
        "AP75",
        "APs",
        "APm",
        "APl",
        "AR1",
        "AR10",
        "AR100",
        "ARs",
        "ARm",
        "ARl",
    ]
    assert list(ours.metrics.values()) == exactly(defined(official.stats))


@pytest.mark.parametrize("count", [3, 25, 70])
@pytest.mark.parametrize("seed", usable(range(300, 306)))
def test_any_limits_and_another_cap(seed, count):
    limits = np.linspace(0, 1, count)
    official = pycocotools(scene := draw_scene(seed), iouThrs=limits, maxDets=[1, 10, 20]).eval
    ours = scene.evaluate(protocol="coco", iou=limits, max_detections=20)
    by_size = [mean(official["precision"][..., size, 2]) for size in range(4)]
    assert [ours.metrics[name] for name in ("AP", "APs", "APm", "APl")] == exactly(by_size)
    assert ours.metrics["AR20"] == exactly(mean(official["recall"][..., 0, 2]))
    by_limit = [mean(cells[..., 0, 2]) for cells in official["precision"]]
    assert ours.mean_average_precision().collect()["map"].to_list() == exactly(by_limit)


@pytest.mark.parametrize("seed", usable(range(400, 420)))
def test_class_agnostic(seed):
    official = pycocotools(scene := draw_scene(seed), useCats=0)
    official.summarize()
    ours = scene.evaluate(protocol="coco", class_agnostic=True)
    assert list(ours.metrics.values()) == exactly(defined(official.stats))


@pytest.mark.parametrize("seed", usable(range(500, 540)))
def test_lvis(seed, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", ModuleType("cv2"))  # Only its drawing needs OpenCV, and that a screen.
    import lvis

    monkeypatch.setattr(np, "float", float, raising=False)  # The package predates NumPy's removal of it.
    rng = np.random.default_rng(seed)
    dataset, results = (scene := draw_scene(seed)).as_coco()
    for category in dataset["categories"]:
        category["frequency"] = str(rng.choice(list("rcf")))
    for image in dataset["images"]:
        for name in ("neg_category_ids", "not_exhaustive_category_ids"):
            image[name] = [label for label in scene.labels if rng.random() < 0.4]
    paths = write_json(tmp_path, truth=dataset, results=results)
    official = lvis.LVISEval(*map(str, paths), "bbox")
    official.run()
    expected = {name.replace("AR@", "AR").replace("@300", ""): value for name, value in official.results.items()}
    ours = bs.evaluate(*paths, protocol="lvis", **AS_WRITTEN)
    assert ours.metrics == exactly(dict(zip(expected, defined(expected.values()), strict=True)))


@pytest.mark.parametrize("seed", usable(range(700, 720)))
@pytest.mark.filterwarnings("ignore:hotcoco")
def test_open_images_beside_hotcoco(seed, tmp_path):
    """A second opinion on group-of boxes and all-point AP, with the two rules in which hotcoco differs."""
    scene = without_ties(draw_scene(seed, tied_scores=False), seed)
    dataset, results = scene.as_coco()
    for annotation in dataset["annotations"]:
        annotation |= {"is_group_of": bool(annotation["iscrowd"]), "iscrowd": 0}
    paths = write_json(tmp_path, truth=dataset, results=results)
    truth = hotcoco.COCO(str(paths[0]))
    second = hotcoco.COCOeval(truth, truth.load_res(str(paths[1])), "bbox", oid_style=True)
    second.params.maxDets = [10_000]
    second.run()
    protocol = bs.Protocol.named("openimages").replace(candidates="free", verified_only=False)
    assert [scene.evaluate(protocol=protocol).metrics["AP"]] == exactly(defined(second.stats[:1]))


# AP and AP50 from the validator's matching and `ap_per_class` of Ultralytics 8.4.190 and 8.3.200, given
# each scene without its crowds and repeated labels. The earlier release has no rule for tied IoUs.
ULTRALYTICS = [
    ("ultralytics", 600, False, 0.04950000000000001, 0.055000000000000014),
    ("ultralytics", 601, False, 0.2901138392857143, 0.5035714285714286),
    ("ultralytics", 602, False, 0.10346249363949633, 0.1325987898575155),
    ("ultralytics", 604, False, 0.13525000000000004, 0.15958333333333335),
    ("ultralytics", 605, True, 0.4097710727969348, 0.5456609195402299),
    ("ultralytics", 606, True, 0.10080574059927001, 0.160367775361893),
    ("ultralytics", 607, False, 0.03491004398989749, 0.06866248664229897),
    ("ultralytics-8.3", 600, True, 0.1921831428571428, 0.2517304761904761),
    ("ultralytics-8.3", 601, True, 0.3128705357142857, 0.5149107142857143),
    ("ultralytics-8.3", 602, True, 0.09795118486136835, 0.1339987898575155),
    ("ultralytics-8.3", 604, True, 0.11578181818181817, 0.13105454545454545),
    ("ultralytics-8.3", 605, True, 0.4102301778872468, 0.5389942528735633),
    ("ultralytics-8.3", 606, True, 0.15394603125342327, 0.22891870128781888),
    ("ultralytics-8.3", 607, True, 0.043790376482995316, 0.07872195778276747),
]


@pytest.mark.parametrize(("protocol", "seed", "nudged", "ap", "ap50"), ULTRALYTICS)
def test_ultralytics(protocol, seed, nudged, ap, ap50):
    scene = draw_scene(seed, tied_scores=False)
    metrics = (without_ties(scene, seed) if nudged else scene).evaluate(protocol=protocol).metrics
    assert (metrics["AP"], metrics["AP50"]) == exactly((ap, ap50))


@pytest.mark.parametrize(
    ("protocol", "one_of_two", "perfect"), [("ultralytics", 0.495, 0.995), ("ultralytics-8.3", 0.75, 0.995)]
)
def test_ultralytics_curve_ends_and_repeated_labels(protocol, one_of_two, perfect):
    first, second = ({"image": 1, "label": 0, "x": x, "y": 0, "w": 9, "h": 9} for x in (0, 50))
    found = [first | {"score": 0.9}]
    assert bs.evaluate([first, second], found, protocol=protocol).metrics["AP"] == exactly(one_of_two)
    assert bs.evaluate([first, first], found, protocol=protocol).metrics["AP"] == exactly(perfect)

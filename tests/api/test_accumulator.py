import pickle

import numpy as np
import pytest
from support.scenes import AS_WRITTEN, draw_scene

import boxscore as bs


class Tensor:
    """As much of a torch tensor as the accumulator uses. Like one that needs a gradient, it is no array."""

    def __init__(self, values, attached=True):
        self.values, self.attached, self.dtype = values, attached, f"torch.{values.dtype}"

    def detach(self):
        return Tensor(self.values, attached=False)

    def cpu(self):
        return self

    def numpy(self):
        assert not self.attached
        return self.values


def batch(scene, images, wrap=np.asarray, named=True):
    def entry(boxes, image, **fields):
        own = [box for box in boxes if box["image"] == image]
        columns = {name: [box[field] for box in own] for name, field in fields.items()}
        return {
            name: wrap(np.array(values))
            for name, values in (columns | {"boxes": [[box[p] for p in "xywh"] for box in own]}).items()
        }

    predictions = [entry(scene.detections, image, labels="label", scores="score") for image in images]
    targets = [
        entry(scene.references, image, labels="label", iscrowd="crowd", ignore="ignore", area="area")
        | ({"image_id": wrap(np.array([image]))} if named else {})
        for image in images
    ]
    return predictions, targets


def accumulator(**options):
    return bs.Accumulator(box_format="xywh", **AS_WRITTEN, **options)


@pytest.mark.parametrize("wrap", [np.asarray, Tensor])
@pytest.mark.parametrize("seed", range(8))
def test_ranks_merge_and_count_a_repeated_image_once(seed, wrap):
    scene = draw_scene(seed)
    images = [image["image"] for image in scene.images]
    ranks = [accumulator(protocol="coco") for _ in range(2)]
    ranks[0].update(*batch(scene, images[::2], wrap))
    for image in [*images[1::2], images[0]]:
        ranks[1].update(*batch(scene, [image], wrap))
    merged = ranks[0].merge([pickle.loads(pickle.dumps(ranks[1]))])
    assert len(merged) == len(merged.result().images) == len(images)
    assert merged.result().metrics == scene.evaluate(protocol="coco").metrics


def test_without_ids_images_are_numbered_and_a_possible_repeat_is_refused():
    scene = draw_scene(5)
    inputs = batch(scene, sorted(image["image"] for image in scene.images), named=False)
    first, second = accumulator(), accumulator()
    for rank in (first, second):
        rank.update(*inputs)
    assert first.result().metrics == scene.evaluate().metrics
    with pytest.raises(bs.InputError, match="Put image_id"):
        first.merge(second)


def one_image(**changes):
    boxes = np.array([[0, 0, 10, 10]], dtype=np.float32)
    return [{"boxes": boxes, "scores": np.float32([0.7]), "labels": [1]} | changes], [
        {"boxes": boxes, "labels": [1], "image_id": 4}
    ]


def test_buffers_are_copied_and_float32_scores_keep_their_threshold():
    gathered, (predictions, targets) = bs.Accumulator(classes=["background", "goat"]), one_image()
    gathered.update(predictions, targets)
    gathered.update([{"boxes": [], "scores": [], "labels": []}], [{"boxes": [], "labels": [], "image_id": 5}])
    predictions[0]["scores"][:] = 0
    assert gathered.result().counts(0.7, by="label").collect().row(0)[:4] == ("goat", 1, 0, 0)
    gathered.reset()
    assert gathered.result().metrics["AP"] is None


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (one_image()[::-1], "swapped"),
        (one_image(scores=[0.1, 0.2]), "1 boxes and 2 scores"),
        (one_image(boxes=np.zeros((1, 5))), r"shape \(N, 4\)"),
        ((one_image()[0], []), "equal length"),
        (([{"boxes": []}], one_image()[1]), "has no 'labels'"),
        ((one_image()[0] * 2, [one_image()[1][0], one_image()[1][0] | {"labels": [2]}]), "came twice"),
    ],
)
def test_a_bad_batch_is_refused_and_adds_nothing(inputs, cause):
    gathered = bs.Accumulator()
    with pytest.raises(bs.InputError, match=cause):
        gathered.update(*inputs)
    assert len(gathered) == 0


def test_a_bad_value_is_traced_to_its_image():
    gathered = bs.Accumulator()
    gathered.update(*one_image(scores=[np.nan]))
    with pytest.raises(bs.InputError, match="image 4, box 0: the score"):
        gathered.result()


def test_other_values_of_each_box_become_columns():
    gathered, (predictions, (target,)) = bs.Accumulator(), one_image(track=np.array([9]))
    gathered.update(predictions, [target | {"crowd": [1], "occluded": np.array([True]), "masks": np.zeros((1, 4, 4))}])
    outcomes = gathered.result().outcomes().collect()
    assert outcomes.select("reason", "track", "occluded").rows() == [("crowd", 9, True)]


def test_scores_of_mixed_precision_keep_their_threshold():
    gathered, (predictions, (target,)) = bs.Accumulator(), one_image()
    gathered.update([*predictions, predictions[0] | {"scores": [0.7]}], [target, target | {"image_id": 5}])
    assert gathered.result().counts(0.7).collect()["tp"].item() == 2


def epoch(shift, named=True):
    boxes = [np.array([[10.0 * image, 0, 10 * image + 50, 50]]) for image in range(3)]
    predictions = [{"boxes": own + shift, "scores": [0.9], "labels": [1]} for own in boxes]
    return predictions, [
        {"boxes": own, "labels": [1]} | ({"image_id": n} if named else {}) for n, own in enumerate(boxes)
    ]


@pytest.mark.parametrize("named", [True, False])
def test_a_forgotten_reset_is_refused(named):
    gathered = bs.Accumulator()
    gathered.update(*epoch(0.5, named))
    gathered.result()
    with pytest.raises(bs.InputError, match=r"Call reset\(\)"):
        gathered.update(*epoch(0, named)) or gathered.result()
    gathered.reset()
    gathered.update(*epoch(0, named))
    assert gathered.result().metrics["AP"] == 1


def test_tiles_under_one_id_are_refused_on_one_rank_or_two():
    first, second = bs.Accumulator(), bs.Accumulator()
    other_tile = one_image(boxes=np.array([[50, 50, 60, 60]]))
    first.update(*one_image())
    second.update(*other_tile)
    for repeat in (lambda: first.update(*other_tile), lambda: first.merge(second)):
        with pytest.raises(bs.InputError, match="tiles"):
            repeat()


def test_a_samplers_repeat_may_differ_a_little_but_only_pads_the_ranks():
    ranks = [bs.Accumulator() for _ in range(3)]
    ranks[0].update(*epoch(0))
    ranks[1].update(*(side[:1] for side in epoch(0.3)))
    ranks[2].update(*epoch(0.3))
    assert len(ranks[0].merge(ranks[1])) == 3
    with pytest.raises(bs.InputError, match="different predictions"):
        ranks[0].merge(ranks[2])


def test_a_misspelt_option_is_refused_at_once():
    with pytest.raises(bs.InputError, match=r"no option 'max_detection'\. Did you mean 'max_detections'"):
        bs.Accumulator(max_detection=300)


def test_only_a_box_format_that_was_not_set_is_questioned():
    true = np.array([[100.0 * n, 50 * n, 100 * n + 40, 50 * n + 60] for n in range(1, 9)])
    inputs = (
        [{"boxes": true[:, [1, 0, 3, 2]], "scores": np.ones(8), "labels": [1] * 8}],
        [{"boxes": true, "labels": [1] * 8}],
    )
    unset, chosen = bs.Accumulator(), bs.Accumulator(box_format="xyxy")
    for gathered in (unset, chosen):
        gathered.update(*inputs)
    assert chosen.result().metrics["AP"] == 0
    with pytest.raises(bs.InputError, match="yxyx"):
        unset.result()


def test_class_agnostic_needs_no_labels():
    gathered, (prediction,), (target,) = bs.Accumulator(class_agnostic=True), *one_image()
    del prediction["labels"], target["labels"]
    gathered.update([prediction], [target])
    assert gathered.result().metrics["AP"] == 1


def test_a_prediction_of_another_image():
    with pytest.raises(bs.InputError, match="is of image 5, and its target of 4"):
        bs.Accumulator().update(*one_image(image_id=5))


@pytest.mark.parametrize("angle", [{"angles": [0.7]}, {"angle": np.array([[0.7]])}])
def test_an_angle_beside_the_boxes(angle):
    (gathered := bs.Accumulator()).update(*one_image(**angle))
    with pytest.raises(bs.InputError, match="rotated"):
        gathered.result()

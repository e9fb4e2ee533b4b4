"""Each box lands on the right image, or the input is refused with the cause."""

import polars as pl
import pytest
from support.common import exactly, refusal
from support.ponds import HEIGHT, IMAGE, NUMBER, WIDTH, H, W, X, Y, as_coco, as_yolo, draw_pair, saved

import boxscore as bs

TRUE, FOUND, IMAGES, AP = draw_pair()
RIGHT = exactly(AP)
FRAME, CAMERA = NUMBER % 7, pl.when(NUMBER < 7).then(pl.lit("north")).otherwise(pl.lit("south"))


def ap(*inputs, **options):
    return bs.evaluate(*inputs, **options).metrics["AP"]


def both(**columns):
    return [table.with_columns(**columns).drop({"image"} - columns.keys()) for table in (TRUE, FOUND)]


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(
    "name",
    [
        IMAGE.str.replace("_0", "_"),
        IMAGE.str.to_uppercase(),
        pl.when(pl.row_index() == 1).then(IMAGE.str.to_uppercase()).otherwise(IMAGE),
        pl.when(NUMBER == 3).then(IMAGE.str.replace(".jpg", ".webp.jpg")).otherwise(IMAGE),
        "images/9d9d73ca-" + IMAGE,
        IMAGE.str.replace(".jpg", "_jpg.rf.c3ca776a623d1dd4c720718c29ef4a8c.jpg"),
        IMAGE.str.replace("_", " "),
        pl.when(NUMBER < 5).then("D:\\ponds\\" + IMAGE).otherwise(IMAGE),
    ],
    ids=["zeros", "case", "one row's case", "doubled ending", "label studio", "roboflow", "spaces", "some folders"],
)
def test_names_spelled_otherwise(name, side):
    sides = [TRUE, FOUND]
    sides[side] = sides[side].with_columns(image=name)
    evaluation = bs.evaluate(*sides)
    assert (evaluation.metrics["AP"], len(evaluation.images)) == (RIGHT, 13)


def test_numbers_that_lost_their_zeros():
    assert ap(TRUE.with_columns(image=NUMBER.cast(str).str.zfill(2)), FOUND.with_columns(image=NUMBER)) == RIGHT


@pytest.mark.parametrize(
    ("twin", "cause"), [("pond_1.jpg", "zeros"), ("pond_01.png", "endings"), ("a/pond_01.jpg", "folders")]
)
def test_two_spellings_on_one_side_may_be_two_images_until_a_list_tells(twin, cause):
    found = FOUND.with_columns(IMAGE.replace("pond_13.jpg", twin))
    message = refusal(TRUE, found)
    assert twin in message
    assert cause in message
    assert ap(TRUE, found, IMAGES.with_columns(IMAGE.replace("pond_13.jpg", twin))) == RIGHT


def test_dates_are_no_prefixes_of_label_studio():
    assert ap(*both(image=pl.format("{}-gate.jpg", 20240100 + NUMBER))) == RIGHT


def test_names_that_both_sides_keep_apart_by_letter_case():
    assert ap(*both(image=pl.format("{}{}", CAMERA.replace({"north": "id", "south": "ID"}), FRAME))) == RIGHT


def test_equal_base_names_in_two_folders():
    true, found = both(image=pl.format("{}/{}.jpg", CAMERA, FRAME))
    assert ap(true, found.with_columns(image="/mnt/" + IMAGE)) == RIGHT
    assert ap(true.with_columns(image="/data/" + IMAGE), found.with_columns(image="/mnt/" + IMAGE)) == RIGHT
    assert ap(true, found.with_columns(IMAGE.str.replace("/", "_"))) == RIGHT
    assert "differ only in folders" in refusal(true, found.with_columns(IMAGE.str.replace(".*/", "")))
    assert "differ only in folders" in refusal(true.with_columns(IMAGE.str.replace(".*/", "")), found)


def test_a_folder_column_beside_the_file_name():
    true, found = both(folder=CAMERA, filename=pl.format("{}.jpg", FRAME))
    assert ap(true, found) == RIGHT
    assert ap(true, both(path=pl.format("/data/{}/{}.jpg", CAMERA, FRAME))[1]) == RIGHT


@pytest.mark.parametrize("part_size", [None, 20])
@pytest.mark.parametrize("group", ["camera", "Cam ID", "video_name", "clip", "sequence", "scene", "file"])
def test_frames_beside_their_camera(group, part_size, tmp_path):
    paths = [saved(tmp_path / f"{n}.parquet", table) for n, table in enumerate(both(frame=FRAME, **{group: CAMERA}))]
    evaluation = bs.evaluate(*paths, part_size=part_size)
    assert (evaluation.metrics["AP"], evaluation.reading.images.by) == (RIGHT, f"{group} and frame")
    assert evaluation.images["image"][0] == "north/1"
    north = ap(*(table.filter(NUMBER < 7) for table in (TRUE, FOUND)))
    assert evaluation.summary(by=group).collect()["AP"][0] == exactly(north)


def test_a_camera_on_one_side_alone():
    true, found = both(frame=FRAME, camera=CAMERA)
    assert "'camera' and 'frame' name an image only together" in refusal(true, found.drop("camera"))
    assert "name an image only together" in refusal(true.drop("camera"), found)


def test_the_same_frames_of_another_camera_are_other_images():
    true, found = both(frame=NUMBER)
    assert "No image of" in refusal(true.with_columns(camera=1), found.with_columns(camera=2))
    assert ap(true.with_columns(camera=1), found.with_columns(camera=1)) == RIGHT


def test_a_column_of_any_name_beside_frames():
    true, found = both(frame=FRAME, rig=CAMERA)
    strayed = pl.concat([found, found.head(4).with_columns(rig=pl.lit("south"), score=1.0)])
    assert "image_columns=['rig', 'frame'] (--image-columns rig,frame)" in refusal(true, strayed)
    by_hand = (table.with_columns(image=pl.format("{} {}", "rig", "frame")).drop("frame") for table in (true, strayed))
    assert ap(true, strayed, image_columns="rig,frame") == ap(*by_hand) < AP
    assert "Neither side has the image_columns" in refusal(true, found, image_columns=["rgi", "frame"])


@pytest.mark.parametrize(("ending", "part_size"), [("csv", None), ("parquet", None), ("parquet", 20)])
def test_a_file_for_each_video(ending, part_size, tmp_path):
    for side, table in zip(("true", "found"), both(frame=FRAME, video=CAMERA), strict=True):
        for (video,), own in table.group_by("video"):
            saved(tmp_path / side / f"{video}.{ending}", own.drop("video"))
    paths = tmp_path / "true", tmp_path / "found"
    assert "--image-columns source_file,frame" in refusal(*paths, part_size=part_size)
    assert ap(*paths, image_columns=["source_file", "frame"], part_size=part_size) == RIGHT


def test_pieces_of_one_table_are_no_videos(tmp_path):
    for side, table in zip(("true", "found"), both(frame=NUMBER), strict=True):
        for part in (0, 1):
            saved(tmp_path / side / f"part-{part}.csv", table.gather_every(2, part))
    assert ap(tmp_path / "true", tmp_path / "found") == RIGHT


def test_the_subsets_of_a_cvat_project(tmp_path):
    def subset(name, boxes):
        for image in IMAGES["image"]:
            yield f'<image name="{image}" subset="{name}" width="{WIDTH}" height="{HEIGHT}">'
            for _, label, x, y, w, h in boxes.filter(image=image).iter_rows():
                yield f'<box label="{label}" xtl="{x}" ytl="{y}" xbr="{x + w}" ybr="{y + h}"/>'
            yield "</image>"

    text = "".join([*subset("Train", draw_pair(1).references), *subset("Validation", TRUE)])
    path = saved(tmp_path / "annotations.xml", f"<annotations>{text}</annotations>")
    assert "'Validation/pond_01.jpg'" in refusal(path, FOUND)
    assert ap(path, FOUND, IMAGES.with_columns(image="Validation/" + IMAGE), subset=True) == RIGHT


def test_file_names_win_over_ids_that_were_counted_afresh():
    true = TRUE.with_columns(image_id=NUMBER, file_name=IMAGE).drop("image")
    found = FOUND.with_columns(image_id=NUMBER.rank("dense"), file_name=IMAGE).drop("image")
    evaluation = bs.evaluate(true, found)
    assert (evaluation.metrics["AP"], evaluation.reading.images.by) == (RIGHT, "file name")
    assert evaluation.images["image"].to_list() == list(range(1, 14))


def test_ids_that_agree_where_no_file_name_does():
    true, found = both(image_id=NUMBER, file_name=IMAGE)
    found = found.with_columns(file_name="copy of " + pl.col("file_name"))
    assert "image_columns=['image_id']" in refusal(true, found)
    assert ap(true, found, image_columns="image_id") == RIGHT


def test_ids_tell_apart_files_of_one_name_and_stand_in_for_missing_names():
    assert ap(*both(image_id=NUMBER, file_name=pl.format("{}.jpg", FRAME))) == RIGHT
    true, found = both(image_id=NUMBER, file_name=IMAGE)
    assert ap(true, found.with_columns(pl.when(pl.col("image_id") > 2).then("file_name"))) == RIGHT


def test_ids_that_are_the_numbers_of_files(tmp_path):
    def numbered(table):
        return table.with_columns(image=pl.format("{}.jpg", NUMBER))

    truth = saved(tmp_path / "true.json", as_coco(numbered(TRUE), numbered(IMAGES).sort("image")))
    results = saved(tmp_path / "found.json", as_coco(FOUND))
    assert "--image-columns file_name" in refusal(truth, results)
    assert ap(truth, results, image_columns="file_name") == RIGHT


def test_stated_sizes_must_agree(tmp_path):
    small = FOUND.with_columns(pl.col("x", "y", "w", "h") * 0.95)
    sizes = IMAGES.with_columns(width=608, height=380)
    truth = saved(tmp_path / "true.json", as_coco(TRUE, IMAGES))
    as_corners = small.select("image", "label", "score", xmin=X, ymin=Y, xmax=X + W, ymax=Y + H)
    for found in (
        saved(tmp_path / "found.json", as_coco(small, sizes)),
        small.with_columns(image_width=608, image_height=380),
        as_corners.with_columns(width=608, height=380),
    ):
        assert {"640 by 400", "608 by 380"} <= {refusal(truth, found).split(" in ")[n][-10:] for n in (0, 1)}
    assert "608 by 380" in refusal(truth, as_yolo(tmp_path / "found", FOUND), sizes)
    own_sizes = FOUND.select("image", "label", "score", x1=X, y1=Y, x2=X + W, y2=Y + H, width=W, height=H)
    assert ap(truth, own_sizes) == RIGHT


def test_pictures_without_boxes_that_an_export_left_out(tmp_path):
    truth = saved(tmp_path / "true.json", as_coco(TRUE, IMAGES.head(12)))
    message = refusal(truth, FOUND)
    assert "--images" in message
    assert "subset=" not in message
    evaluation = bs.evaluate(truth, FOUND, IMAGES)
    assert evaluation.metrics["AP"] == RIGHT
    assert evaluation.images.select("image", "file").row(-1) == (13, "pond_13.jpg")


def test_a_list_of_all_splits_adds_nothing_to_a_complete_export(tmp_path):
    everything = pl.concat([IMAGES, IMAGES.with_columns(image="train_" + IMAGE)])
    assert len(bs.evaluate(saved(tmp_path / "true.json", as_coco(TRUE, IMAGES)), FOUND, everything).images) == 13


def test_a_subset_is_advised_only_where_it_is_right(tmp_path):
    truth = saved(tmp_path / "true.json", as_coco(TRUE, IMAGES))
    more = pl.concat([FOUND, FOUND.with_columns(image="unlabelled_" + IMAGE)])
    assert "subset=True" in refusal(truth, more)
    evaluation = bs.evaluate(truth, more, subset=True)
    assert (evaluation.metrics["AP"], evaluation.reading.images.left_out) == (RIGHT, 12)
    for first in (0, 2):
        misaligned = saved(tmp_path / "found.json", as_coco(FOUND, first_id=first))
        for options in ({}, {"subset": True}):
            assert "number their images differently" in refusal(truth, misaligned, **options)
    untrained = saved(tmp_path / "found.json", as_coco(FOUND.with_columns(w=1, h=1), first_id=0))
    assert "subset=" not in refusal(truth, untrained)


def test_a_total_is_no_image(tmp_path):
    numbered = [table.with_columns(image=NUMBER) for table in (TRUE, FOUND, IMAGES)]
    true = saved(tmp_path / "true.csv", numbered[0].write_csv() + "Total,,1,2,3,4\n")
    images = saved(tmp_path / "images.csv", numbered[2].write_csv() + "Total,8320,5200\n")
    for listed in (images, None):
        evaluation = bs.evaluate(true, numbered[1], listed)
        assert (evaluation.metrics["AP"], len(evaluation.images)) == (RIGHT, 13)
    assert ap(*(table.with_columns(IMAGE.replace("pond_01.jpg", "total")) for table in (TRUE, FOUND, IMAGES))) == RIGHT


def test_models_with_frames_of_their_own_can_be_compared():
    true, found = both(frame=FRAME, camera=CAMERA)
    models = {"all": bs.evaluate(true, found), "fewer": bs.evaluate(true, found.head(-1))}
    assert bs.compare(models, resamples=50).summary(metrics="AP").collect()["value"][0] == RIGHT


@pytest.mark.parametrize("videos", [{}, {"video": CAMERA}], ids=["one video", "two"])
def test_frames_are_compared_with_frames_and_not_with_ids(videos, tmp_path):
    true, found = both(frame=FRAME if videos else NUMBER, **videos, image_id=NUMBER + 1)
    assert ap(true, found.drop("image_id")) == ap(true.drop("image_id"), found) == RIGHT
    truth = as_coco(TRUE, IMAGES.with_columns(frame_id=FRAME if videos else NUMBER, **videos), first_id=2)
    assert ap(saved(tmp_path / "true.json", truth), found.drop("image_id")) == RIGHT


@pytest.mark.parametrize("column", ["seq", "clip", "file_path"])
def test_a_column_about_each_box_does_not_split_the_images(column):
    true = TRUE.with_columns(pl.format("{} {}", NUMBER, pl.row_index().over("image")).alias(column))
    found = FOUND.with_columns(pl.format("{} {}", NUMBER, pl.row_index().over("image") + 2).alias(column))
    assert "--image-columns image" in refusal(true, found)
    assert ap(true, found, image_columns="image") == RIGHT


@pytest.mark.parametrize(
    "other", [{"path": pl.lit("/data/val")}, {"file": pl.lit(None, str)}, {"clip": pl.duration(seconds=1)}]
)
def test_columns_that_name_nothing(other):
    assert ap(*both(image=IMAGE, **other)) == RIGHT


def test_a_location_beside_names_that_repeat():
    true, found = both(image=pl.format("{}.jpg", FRAME), location=CAMERA)
    strayed = pl.concat([found, found.head(4).with_columns(location=pl.lit("south"))])
    assert "--image-columns location,image" in refusal(true, strayed)


def test_a_file_for_each_class_or_partition(tmp_path):
    for side, table in (("true", TRUE), ("found", FOUND)):
        for (label,), own in table.group_by("label"):
            saved(tmp_path / side / f"{label}.csv", own)
        table.with_columns(odd=pl.row_index() % 2).write_parquet(tmp_path / f"{side}.parquet", partition_by="odd")
    assert (
        ap(tmp_path / "true", tmp_path / "found") == ap(tmp_path / "true.parquet", tmp_path / "found.parquet") == RIGHT
    )


def test_results_by_id_need_the_ids_of_added_pictures(tmp_path):
    paths = (
        saved(tmp_path / "true.json", as_coco(TRUE, IMAGES.head(12))),
        saved(tmp_path / "found.json", as_coco(FOUND)),
    )
    assert "Give it the id of each" in refusal(*paths, IMAGES)
    assert ap(*paths, IMAGES.with_columns(image=NUMBER, file=IMAGE)) == RIGHT


def test_a_frame_without_references_beside_one_without_detections():
    still = TRUE.head(3).drop("image").join(pl.DataFrame({"image": [f"frame_{n}" for n in range(20)]}), how="cross")
    evaluation = bs.evaluate(still.filter(IMAGE != "frame_4"), still.filter(IMAGE != "frame_5").with_columns(score=1))
    assert evaluation.counts(0).collect().row(0)[:3] == (54, 3, 3)


def test_a_total_that_counts_the_labels(tmp_path):
    assert ap(saved(tmp_path / "true.csv", TRUE.write_csv() + "Total,36,1,2,3,4\n"), FOUND) == RIGHT


@pytest.mark.parametrize("name", [None, "pond_14.jpg"])
def test_added_images_whose_file_names_are_missing_or_equal(name, tmp_path):
    results = as_coco(
        pl.concat([FOUND, FOUND.tail(1).with_columns(image=pl.lit("pond_14.jpg"), score=0.0)]),
        pl.concat([IMAGES, IMAGES.tail(1).with_columns(image=pl.lit("pond_14.jpg"))]),
    )
    results["images"][12]["file_name"] = name
    evaluation = bs.evaluate(TRUE, saved(tmp_path / "found.json", results))
    assert (evaluation.metrics["AP"], evaluation.images["image"].drop_nulls().n_unique()) == (RIGHT, 14)


def test_a_list_of_numbers_that_fit_the_files_where_the_ids_repeat():
    true, found = both(image_id=FRAME, file_name=pl.format("{}.jpg", NUMBER))
    first_two = ap(*(table.filter(NUMBER < 3) for table in (TRUE, FOUND)))
    assert ap(true, found, [1, 2], subset=True) == exactly(first_two)

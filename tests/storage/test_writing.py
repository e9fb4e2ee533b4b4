"""Whatever else happens while boxscore writes, the earlier file or the new one is there, whole."""

import errno
import io
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support.common import WATERMELONS, refusal

import boxscore as bs
from boxscore.cli import main

# Saves its own run once for each line that it reads, a seeded moment later.
SAVER = """
import random, sys, time, boxscore as bs
*inputs, iou, part_size = sys.argv[1:]
rng, evaluation = random.Random(iou), bs.evaluate(*inputs, iou=float(iou))
for folder in sys.stdin:
    time.sleep(rng.random() * 0.01)
    if int(part_size):
        bs.evaluate(*inputs, iou=float(iou), part_size=int(part_size), save=folder.strip())
    else:
        evaluation.save(folder.strip())
    print("saved", flush=True)
"""


@pytest.mark.parametrize(("part_size", "races"), [(0, 120), (4, 25)])
def test_two_processes_save_to_one_folder_while_a_third_loads(part_size, races, watermelons, tmp_path):
    right = {str(bs.evaluate(*WATERMELONS, iou=iou).metrics) for iou in (0.3, 0.8)} | {str(watermelons.metrics)}
    assert len(right) == 3
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    watermelons.save(tmp_path)
    seen, is_over = [], threading.Event()

    def keep_loading():
        while not is_over.is_set():
            try:
                seen.append(str(bs.load(tmp_path).metrics))
            except Exception as error:
                seen.append(repr(error))

    with (
        subprocess.Popen([sys.executable, "-c", SAVER, *WATERMELONS, "0.3", "0"], **pipes) as first,
        subprocess.Popen([sys.executable, "-c", SAVER, *WATERMELONS, "0.8", str(part_size)], **pipes) as second,
    ):
        (loader := threading.Thread(target=keep_loading)).start()
        try:
            for _ in range(races):
                for saver in (first, second):
                    print(tmp_path, file=saver.stdin, flush=True)
                assert [saver.stdout.readline() for saver in (first, second)] == ["saved\n"] * 2
                assert str(bs.load(tmp_path).metrics) in right - {str(watermelons.metrics)}
        finally:
            is_over.set()
            loader.join()
    assert set(seen) == right
    assert {path.suffix for path in tmp_path.iterdir()} == {".parquet"}


def test_a_folder_that_stays_busy_is_refused_and_its_job_goes_on(watermelons, tmp_path, monkeypatch):
    monkeypatch.setattr("boxscore.storage.folder.SECONDS_TO_WAIT", 0.1)
    messages = []

    def meanwhile(step, *_):
        if step == "Merging the parts":
            messages.append(refusal(*WATERMELONS, iou=0.3, save=tmp_path, part_size=4))

    bs.evaluate(*WATERMELONS, save=tmp_path, part_size=4, progress=meanwhile)
    assert "Another job has been saving" in messages[0]
    assert bs.load(tmp_path).metrics == watermelons.metrics


@pytest.mark.parametrize("is_comparison", [False, True])
def test_a_report_that_fails_half_way_leaves_the_earlier_one(is_comparison, watermelons, tmp_path, monkeypatch):
    (path := tmp_path / "report.html").write_text("earlier")

    class Filling(io.FileIO):
        def write(self, data):
            super().write(b"<html>")
            raise OSError(errno.ENOSPC, "No space left on device")

    def opened(path, mode="r", *more, usually=Path.open, **options):
        return Filling(path, "w") if "w" in mode else usually(path, mode, *more, **options)

    monkeypatch.setattr(Path, "open", opened)
    with pytest.raises(bs.InputError, match="No space left on device"):
        (bs.compare({"a": watermelons}, resamples=10) if is_comparison else watermelons).report(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.skipif(os.name != "posix", reason="It needs links and permissions.")
def test_a_replaced_report_stays_private_and_linked(watermelons, tmp_path):
    (target := tmp_path / "latest.html").touch(0o600)
    (link := tmp_path / "report.html").symlink_to(target)
    watermelons.report(link)
    assert link.is_symlink()
    assert (target.stat().st_mode & 0o777, "</html>" in target.read_text(encoding="utf-8")) == (0o600, True)


URL_USES = {
    "references": lambda url, _: bs.evaluate(url, WATERMELONS[1]),
    "detections": lambda url, _: bs.evaluate(WATERMELONS[0], url),
    **{
        option: lambda url, _, option=option: bs.evaluate(*WATERMELONS, **{option: url})
        for option in ("images", "classes", "image_labels", "hierarchy", "save")
    },
    "save by parts": lambda url, _: bs.evaluate(*WATERMELONS, save=url, part_size=4),
    "read": lambda url, _: bs.read_references(url),
    "load": lambda url, _: bs.load(url),
    "save later": lambda url, evaluation: evaluation.save(url),
    "report": lambda url, evaluation: evaluation.report(url),
    "pictures": lambda url, evaluation: evaluation.report("report.html", url),
    "ranking": lambda url, _: bs.ranking.average_precision(url),
    "anchors": lambda url, _: bs.label_anchors(url, WATERMELONS[0]),
}


@pytest.mark.parametrize("use", URL_USES)
@pytest.mark.parametrize(
    "url",
    ["s3://bucket/run", Path("gs://bucket/a.parquet"), "https://me:secret@example.invalid/a.json", "cache::s3://b/a"],
    ids=str,
)
def test_a_url_is_refused(url, use, watermelons, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(bs.InputError, match="is a URL") as caught:
        URL_USES[use](url, watermelons)
    assert "secret" not in str(caught.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "words",
    [
        ["evaluate", *WATERMELONS, "--save", "URL"],
        ["evaluate", *WATERMELONS, "--report", "URL"],
        ["evaluate", "URL", WATERMELONS[1]],
        ["compare", "URL", "URL"],
        ["report", "URL", "report.html"],
        ["rank", "URL"],
    ],
    ids=lambda words: f"{words[0]} {words.index('URL')}",
)
def test_the_commands_refuse_a_url(words, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main([str(word).replace("URL", "s3://bucket/run") for word in words]) == 2
    assert "s3://... is a URL" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())

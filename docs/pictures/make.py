"""Make the manual's pictures: `python docs/pictures/make.py`. Needs the test extra, and Chromium on the PATH."""

import io
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import vl_convert
from PIL import Image
from playwright.sync_api import sync_playwright

import boxscore as bs

HERE = Path(__file__).parent
DATA = HERE.parent.parent / "data"
DEMO, MELONS = DATA / "synthetic", DATA / "watermelons"


def keep(name, png):
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        HERE / f"{name}.png", optimize=True
    )


old, new = (bs.evaluate(DEMO / "references.csv", DEMO / f"{name}.csv", DEMO / "images.csv") for name in ("old", "new"))
charts = {
    "watermelons": bs.evaluate(MELONS / "references.csv", MELONS / "detections.csv").plot.outcomes(0.6),
    "charts": (new.plot.sweep() | new.plot.confusion(0.5)).resolve_scale(color="independent"),
}
for name, chart in charts.items():
    keep(name, vl_convert.vegalite_to_png(chart.to_dict(), scale=1.25))

with TemporaryDirectory() as folder, sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1120, "height": 725}, device_scale_factor=1.25)
    for name, subject in {"report": new, "comparison": bs.compare({"old": old, "new": new}, cluster="video")}.items():
        subject.report(path := Path(folder) / f"{name}.html", DEMO / "pictures")
        page.goto(path.as_uri())
        page.wait_for_function("() => !document.querySelector('[aria-busy=true]')")
        keep(name, page.screenshot())

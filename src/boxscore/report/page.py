"""Fill a template and write it, with its styles, scripts and charts inside."""

from collections.abc import Callable, Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

import altair as alt
import jinja2
import vl_convert

from boxscore.basics.paths import Place, local_path, replacing
from boxscore.errors import InputError, TooManyPairsError
from boxscore.report.words import counted
from boxscore.text.numbers import figure, p_text

_VEGA_LITE = "_".join(alt.SCHEMA_VERSION.split(".")[:2])
Part = TypeVar("Part")


class LeftOut:
    """The parts of a report that need more overlapping pairs than can be held. The rest is still worth having."""

    def __init__(self) -> None:
        self.notes: list[str] = []

    def unless_crowded(self, name: str, make: Callable[[], Part]) -> Part | None:
        try:
            return make()
        except TooManyPairsError:  # Its message names an image, perhaps with folders that a report must not show.
            self.notes.append(f"The report leaves out the {name}, because too many boxes lie on top of each other.")
            return None


def checked_path(path: Place) -> Path:
    """Refuse a place that cannot be written before the work is done."""
    file = local_path(path)
    if file.is_dir():
        raise InputError(f"{file} is a folder. Give the report a file's name, such as report.html.")
    if file.is_file() and file.stat().st_size and file.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{file} exists and is not an HTML file, so the report will not replace it.")
    return file


def write_page(file: Path, template: str, charts: Mapping[str, alt.LayerChart | alt.FacetChart], **values: Any) -> None:
    static = files("boxscore.report") / "static"
    page = (
        _environment()
        .get_template(template)
        .render(
            charts={name: _specification(chart) for name, chart in charts.items()},
            vega=vl_convert.javascript_bundle(vl_version=_VEGA_LITE),  # type: ignore[call-arg]
            static=lambda name: (static / name).read_text(encoding="utf-8"),
            **values,
        )
    )
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file, durably=True) as written:
            written.write(page.encode("utf-8", errors="replace"))
    except OSError as error:
        raise InputError(f"Cannot write the report to {file}: {error.strerror}.") from None


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("boxscore.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": figure, "counted": counted, "p_text": p_text}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def _specification(chart: alt.LayerChart | alt.FacetChart) -> dict[str, Any]:
    """The chart with its data inside and in our own look, whatever the user has set for Altair."""
    with alt.data_transformers.enable("default"), alt.theme.enable("none"):
        return chart.to_dict(validate=False)

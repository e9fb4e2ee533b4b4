"""The report on a comparison: what got better, what got worse, and how surely."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from boxscore import charts
from boxscore.basics.paths import Place
from boxscore.charts.intervals import difference_style, interval, verdict
from boxscore.charts.pictures import picture_folder
from boxscore.protocols import RATES_AT_THRESHOLD
from boxscore.report.columns import Column, numbers
from boxscore.report.objects import lost_and_gained
from boxscore.report.page import LeftOut, checked_path, write_page
from boxscore.report.results import Comparison
from boxscore.report.slices import by_telling_columns
from boxscore.report.words import ERRORS, class_name, joined, without_folders
from boxscore.tables.groups import By, by_names
from boxscore.text.comparisons import main_cause
from boxscore.text.display import printable
from boxscore.text.numbers import DASH, p_text

_FIGURES = ("model", "metric", "value", "difference", "low", "high", "p_value", "value_low", "value_high")
_MOST_DRAWN = 24


@dataclass(frozen=True)
class Section:
    """A comparison's summary by some columns, with one `name` for each slice."""

    title: str
    rows: pl.DataFrame  # With the baseline's value as `before`, and a `verdict`.

    @classmethod
    def of(cls, comparison: Comparison, entries: By, models: dict[str, str], metric: str | None) -> Self:
        table, by = comparison.summary(entries, metric).collect(), by_names(entries)
        keys = [
            [class_name(value) for value in table[name]] if name == "label" else without_folders(list(table[name]))
            for name in by
        ]
        names = [" · ".join(parts) for parts in zip(*keys, strict=True)] if by else table["metric"]
        # Each slice has a row for each model and metric, the baseline's first.
        rows = table[:, list(_FIGURES)].with_columns(
            verdict(comparison.confidence),
            pl.col("model").cast(pl.String).replace(models),
            name=pl.Series(names, dtype=pl.String),
            before=pl.when(model=next(iter(models))).then("value"),
            slice=pl.int_range(pl.len()) // len(models) if by else pl.col("metric"),
        )
        title = " and ".join("class" if name == "label" else printable(name) for name in by) or "metric"
        return cls(title, rows.with_columns(pl.col("before").first().over("slice")))

    def chart(self, confidence: float) -> Any:
        if self.title == "metric":
            return charts.differences(self.rows.select(_FIGURES), confidence=confidence)
        named = self.rows.select(pl.col("name").alias("label" if self.title == "class" else "slice"), *_FIGURES)
        return charts.differences(named, confidence=confidence, most=_MOST_DRAWN)

    def table(self, models: list[str]) -> list[Column]:
        rows = self.rows.filter(pl.col("model") != models[0]) if len(models) > 1 else self.rows
        style = difference_style(rows)
        if self.title == "class":
            # In a table that scrolls, the largest changes of either sign come first.
            change = pl.col("difference").abs() if len(rows) > _MOST_DRAWN else pl.col("difference")
            rows = rows.sort(change, descending=True, nulls_last=True, maintain_order=True)
        names = Column(
            self.title.capitalize() if self.title in ("class", "metric") else self.title, list(rows["name"]), "name"
        )
        if len(models) == 1:
            ranges = [interval(low, high, ".3f") for low, high in rows.select("value_low", "value_high").rows()]
            return [names, numbers(models[0], rows["value"]), Column("Interval", ranges)]
        return [
            names,
            *([Column("Model", list(rows["model"]), "text")] if len(models) > 2 else []),
            numbers(models[0], rows["before"], is_minor=True),
            numbers(models[1] if len(models) == 2 else "Value", rows["value"], is_minor=True),
            numbers("Difference", rows["difference"], style),
            Column("Interval", [interval(low, high, style) for low, high in rows.select("low", "high").rows()]),
            Column("p", list(map(p_text, rows["p_value"]))),
            Column("Verdict", list(rows["verdict"].fill_null(DASH)), "verdict"),
        ]


def write_comparison(
    comparison: Comparison,
    entries: By,
    impact: Callable[[], pl.DataFrame | None],
    path: Place,
    *,
    pictures: Place | None = None,
    title: str | None = None,
) -> None:
    """Write one HTML file that opens offline.

    Args:
        comparison: What to report on. Without thresholds, objects are lost and gained at each model's best F1.
        entries: What to slice by. If there are none, the images' columns that have few values are used.
        impact: Gives the comparison's `error_impact`, or None where the boxes are too crowded for it.
        path: The file to write.
        pictures: The folder of the images' pictures, for a gallery of those that lost the most objects.
        title: The page's heading.
    """
    file, folder = checked_path(path), picture_folder(pictures)
    models = dict(zip(comparison.evaluations, without_folders(list(comparison.evaluations)), strict=True))
    names, baseline = list(models.values()), next(iter(comparison.evaluations.values()))
    headline, by = baseline.protocol.metrics[0].name, comparison.by
    overall = Section.of(comparison, [], models, None)
    if by and by != ["label"]:
        sliced = [Section.of(comparison, entries, models, headline)]
    else:
        sliced = by_telling_columns(baseline, lambda column: Section.of(comparison, [column], models, headline))
    sliced.append(Section.of(comparison, ["label"], models, headline))

    drawn = {}
    if len(models) > 1:
        drawn = {f"by{place}": each.chart(comparison.confidence) for place, each in enumerate([overall, *sliced])}
    limits = []
    if len(baseline.protocol.iou_limits) > 1:
        means = [each.mean_average_precision().collect() for each in comparison.evaluations.values()]
        named = (mean.with_columns(model=pl.lit(name)) for name, mean in zip(names, means, strict=True))
        drawn["mean_average_precision"] = charts.mean_average_precision(pl.concat(named))
        limits = [Column("IoU limit", [f"{limit:g}" for limit in means[0]["iou"]], "name")]
        limits += [numbers(name, mean["map"]) for name, mean in zip(names, means, strict=True)]
    causes, left_out = _causes(impact() if len(models) > 1 else None, models), LeftOut()
    objects = lost_and_gained(comparison, models, folder, left_out) if len(models) > 1 else None
    write_page(
        file,
        "comparison.html",
        drawn,
        title=title or (f"{joined(names[1:])} against {names[0]}" if names[1:] else names[0]),
        protocol=str(baseline.protocol),
        totals=baseline.totals,
        comparison=comparison,
        drawn=printable(comparison.drawn),
        notes=[_renamed(note, models) for note in (*comparison.notes, *left_out.notes, *comparison.readings)],
        models=names,
        headline=headline,
        leads=[_lead(name, overall, sliced, headline) | causes.get(name, {}) for name in names[1:] or names],
        limits=limits,
        sections=[overall, *sliced],
        objects=objects,
    )


def _causes(impact: pl.DataFrame | None, models: dict[str, str]) -> dict[str, dict[str, Any]]:
    """By model: the table of why AP moved, and a sentence on its largest row."""
    if impact is None:
        return {}
    baseline, *others = impact.partition_by("model")
    causes = {}
    for own in others:
        name = models[own["model"][0]]
        table = [
            Column("Error", own["error"].to_list(), "name"),
            Column("Meaning", [ERRORS[error] for error in own["error"]], "text"),
            numbers(models[baseline["model"][0]], baseline["gain"], is_minor=True),
            numbers(name, own["gain"], is_minor=True),
            numbers("Difference", own["difference"], "+.3f"),
        ]
        causes[name] = {"errors": table, "cause": main_cause(own, baseline)}
    return causes


def _renamed(note: str, models: dict[str, str]) -> str:
    name = next((name for name in models if note.startswith(f"{name}: ")), None)
    return note if name is None else models[name] + note.removeprefix(name)


def _lead(model: str, overall: Section, sliced: list[Section], headline: str) -> dict[str, Any]:
    """A model's overall row, and its clear changes from the largest down."""
    rows: list[dict[str, Any]] = [
        row | {"where": each.title} for each in sliced for row in each.rows.filter(model=model).to_dicts()
    ]
    judged = sorted((row for row in rows if row["verdict"]), key=lambda row: -abs(row["difference"]))
    by_verdict = {
        name: [row for row in judged if row["verdict"] == name] for name in ("better", "worse", "unclear", "untested")
    }
    own = overall.rows.filter(model=model, metric=headline)
    rates = overall.rows.filter(pl.col("metric").is_in([metric.name for metric in RATES_AT_THRESHOLD]), model=model)
    lead = {"overall": own.row(0, named=True), "style": difference_style(own), "errors": None, "cause": None}
    return lead | by_verdict | {f"{name}_rates": rates.filter(verdict=name).to_dicts() for name in ("better", "worse")}

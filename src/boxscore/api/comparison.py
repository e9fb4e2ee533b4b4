"""`compare`: is the new model better, where, and how sure is that?"""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from boxscore.analysis.clusters import FEWEST_CLUSTERS
from boxscore.api import gates
from boxscore.api.evaluation import Evaluation
from boxscore.basics.forks import refuse_if_forked
from boxscore.comparison import Bootstrap, Deployed, EachThreshold, Models, changes, differences
from boxscore.comparison.differences import FIGURES
from boxscore.engine.lazy import deferred
from boxscore.errors import InputError, TooManyPairsError, listing, one_or_many
from boxscore.metrics.thresholds import Threshold, Thresholds
from boxscore.protocols import RATES_AT_THRESHOLD, Metric, Protocol
from boxscore.tables.class_lists import class_row
from boxscore.tables.groups import By, Names, by_entries, by_names, refuse_clash
from boxscore.text import comparisons, display

if TYPE_CHECKING:
    from boxscore.api.plots import ComparisonPlots


def compare(
    evaluations: Mapping[str, Evaluation],
    by: By = None,
    cluster: Names = None,
    resamples: int = 1000,
    seed: int = 0,
    *,
    confidence: float = 0.95,
    threshold: EachThreshold | None = None,
    iou: float | None = None,
) -> "Comparison":
    """Compare evaluations of the same references under the same protocol, with a paired bootstrap.

    Args:
        evaluations: Each model's evaluation, by name. The first is the baseline.
        by: What `summary()` slices by, as for `Evaluation.summary`.
        cluster: A column of the images, such as a video or a site, whose images are drawn together.
            By default, the videos that the input shows, or runs of neighbours if those err alike. With "image",
            each image is drawn alone.
        resamples: How often to draw.
        seed: The same seed gives the same intervals.
        confidence: How often an interval should hold the true figure.
        threshold: Also compare precision, recall and F1 at this threshold. It is as for `Evaluation.counts`, or one
            such for each model, by name or in a list.
        iou: The IoU limit for those. By default 0.5, or the protocol's lowest if 0.5 is not among its limits.

    Raises:
        InputError: The references, images or protocols differ, or an option cannot be used.

    Example:
        >>> old, new = (bs.evaluate("data/synthetic/references.csv", f"data/synthetic/{n}.csv") for n in ("old", "new"))
        >>> row = compare({"old": old, "new": new}, resamples=100).summary(metrics="AP").collect().row(1, named=True)
        >>> row["model"], row["low"] < row["difference"] < row["high"]
        ('new', True)
    """
    if not isinstance(evaluations, Mapping) or not evaluations:
        raise InputError('Give the evaluations by name, the baseline first: compare({"old": ev_old, "new": ev_new}).')
    for name, evaluation in evaluations.items():
        if not isinstance(evaluation, Evaluation):
            raise InputError(f"{name!r} must be a result of evaluate or load, not a {type(evaluation).__name__}.")
    named = {str(name): evaluation for name, evaluation in evaluations.items()}
    if len(named) < len(evaluations):
        raise InputError("Two models have names that read the same.")
    return Comparison(named, by, Bootstrap(cluster, resamples, seed, confidence), threshold, iou)


class Comparison:
    """The result of `boxscore.compare`. Resampling waits until a summary is asked for, and is done once for each."""

    def __init__(
        self,
        evaluations: dict[str, Evaluation],
        by: By,
        bootstrap: Bootstrap,
        threshold: EachThreshold | None,
        iou: float | None,
    ) -> None:
        refuse_if_forked()
        self.evaluations, self.by, self._by = evaluations, by_names(by), by_entries(by)
        self._models, self._bootstrap = Models({name: each._run for name, each in evaluations.items()}), bootstrap
        self._summaries: dict[tuple[Hashable, frozenset[str]], pl.DataFrame] = {}
        self._clusters = bootstrap.clusters(self._models)
        self._models.baseline.slicing(by)
        self._models.check_columns(by)
        self.iou = self.protocol.counting_limit if iou is None else round(self.protocol.limit_near(iou), 12)
        self._deployed = None if threshold is None else self._deployed_at(threshold)

    def _deployed_at(self, threshold: EachThreshold) -> Deployed:
        given = self._models.each_threshold(threshold)
        thresholds = [each.collect() if isinstance(each, pl.LazyFrame) else each for each in given]
        for model, own in zip(self._models.all, thresholds, strict=True):
            Thresholds(own, model.slicing(None))  # One that does not fit is refused now.
        return Deployed(thresholds, self.iou)

    @property
    def thresholds(self) -> dict[str, Threshold] | None:
        """Each model's threshold, if `compare` was given any."""
        return dict(zip(self.evaluations, self._deployed.thresholds, strict=True)) if self._deployed else None

    @property
    def baseline(self) -> str:
        return self._models.baseline.name

    @property
    def protocol(self) -> Protocol:
        return self.evaluations[self.baseline].protocol

    @property
    def cluster(self) -> Names:
        """The columns whose images are drawn together: as given, or as the input showed them."""
        found = self._clusters.columns
        if self._bootstrap.cluster is not None or not found:
            return self._bootstrap.cluster
        return found[0] if len(found) == 1 else list(found)

    @property
    def drawn(self) -> str:
        """What is resampled, in words: "60 clusters by video", for instance."""
        return str(self._clusters)

    @property
    def resamples(self) -> int:
        return int(self._bootstrap.resamples)

    @property
    def seed(self) -> int:
        return int(self._bootstrap.seed)

    @property
    def confidence(self) -> float:
        return float(self._bootstrap.confidence)

    def summary(self, by: By = None, metrics: str | Sequence[str] | None = None) -> pl.LazyFrame:
        """One row a slice, model and metric, in that order. `by` defaults to `compare`'s, and `[]` is overall.

        `value` is the model's figure, within `value_low` and `value_high`. `difference` is its gain over the
        baseline, within `low` and `high`. Each interval holds for its own row. `p_value` tests for no
        difference, and is corrected for all the slices and models of its metric. A figure that rests on
        fewer than five images or clusters has neither. Naming only some `metrics` saves the others' time.
        """
        refuse_if_forked()
        slicing, wanted = self._models.baseline.slicing(by := self._by if by is None else by), self._checked(metrics)
        self._models.check_columns(by)
        self._refuse_clashes(by)
        shared = {"label": self._models.labels.dtype, "image": self._models.images.dtype}
        keys = {name: shared.get(name, dtype) for name, dtype in slicing.schema.items()}
        schema = pl.Schema(
            keys | dict.fromkeys(("model", "metric"), pl.String()) | dict.fromkeys(FIGURES, pl.Float64())
        )
        return deferred(lambda: self._summary(by, wanted).lazy(), schema)

    def changes(self, threshold: EachThreshold | None = None, iou: float | None = None) -> pl.LazyFrame:
        """One row for each reference that a model has lost or gained, and each of its new or cured false positives.

        The columns are `model`, `change` (lost, gained, new_fp or cured_fp), `image`, `label`, `reference` (the
        baseline's input row), `x1`, `y1`, `x2`, `y2`, `baseline_score`, `score`, `detection` (a false positive's input
        row), and the references' own columns. A reference's score is that of the matching detection, even below the
        threshold, and null if there is none.

        `threshold` is as for `compare`, and by default the one given there.
        """
        refuse_if_forked()
        if threshold is not None:
            return changes(self._models, threshold, 0.5 if iou is None else iou)
        if self._deployed is None:
            raise InputError("changes needs a threshold. Give one here, or to compare.")
        return changes(self._models, self._deployed.thresholds, self.iou if iou is None else iou)

    def error_impact(self, iou: float | None = None, *, background_iou: float = 0.1) -> pl.LazyFrame:
        """Why AP moved. One row a `model` and type of `error`: its `gain`, `difference` and `count`.

        `gain` is the mAP at this IoU limit that fixing the type would gain, as in `Evaluation.error_impact`.
        `difference` is how much more that is than for the baseline, so the largest names the likeliest cause of a drop.
        """
        limit = self.iou if iou is None else iou
        tables = (
            each.error_impact(limit, background_iou=background_iou).with_columns(model=pl.lit(name))
            for name, each in self.evaluations.items()
        )
        gain = pl.col("gain")
        difference = pl.when(pl.col("model") != self.baseline).then(gain - gain.first().over("error"))
        return pl.concat(tables).select("model", "error", gain, difference.alias("difference"), "count")

    def gate(self, max_drop: gates.Limits) -> pl.DataFrame:
        """Judge each model against the baseline. The gate is passed if the column `passed` is all true.

        `max_drop` maps metrics such as "AP", "recall" or "recall/person" to limits. A larger drop fails, and so does
        an undefined figure. A slice of `by` fails if it drops further and its corrected p-value is significant. A bare
        number is for the first metric and, with a threshold, for significant drops in precision, recall and F1.
        There is a row for each `overall` figure, and for each other one that drops further, with its `reason`.
        """
        limits = gates.checked_limits(max_drop, self.protocol, "max_drop", has_threshold=bool(self._deployed))
        if len(self.evaluations) < 2:
            raise InputError("max_drop needs a model to compare with the baseline.")
        refuse_clash(self.by, ["max_drop", "overall", "passed", "reason"])
        summary = self._summary([])
        of_classes = [self._of_class(name) for name in limits if name not in summary["metric"]]
        checks = [gates.drops(pl.concat([summary, *of_classes]), self.baseline, limits)]
        if self._deployed and not isinstance(max_drop, Mapping):
            rates = {metric.name: float(max_drop) for metric in RATES_AT_THRESHOLD}
            checks.append(gates.rate_drops(summary, self.baseline, rates))
            limits |= rates
        if self.by:
            sliced = self._summary(self._by, [self.protocol.metrics[0].name, *self._metrics.keys() & limits.keys()])
            slices = gates.sure_drops(sliced, self.baseline, limits, self.confidence)
            checks = [slices.clear(), *checks, slices]
        return pl.concat(checks, how="diagonal")

    def _of_class(self, name: str) -> pl.DataFrame:
        """The summary's rows for a name such as "recall/person"."""
        metric, label = gates.metric_and_class(name)
        wanted = self._models.labels[class_row(self._models.labels, label, "max_drop")]
        rows = self._summary("label", metric).filter(label=wanted).drop("label", "metric")
        # A class without any box has no rows, and so undefined figures.
        every = pl.DataFrame({"model": list(self.evaluations), "metric": name})
        return every.join(rows, on="model", how="left", maintain_order="left")

    @property
    def plot(self) -> "ComparisonPlots":
        """Altair charts of the comparison."""
        from boxscore.api.plots import ComparisonPlots

        return ComparisonPlots(self)

    def report(
        self,
        path: str | os.PathLike[str],
        pictures: str | os.PathLike[str] | None = None,
        *,
        threshold: EachThreshold | None = None,
        title: str | None = None,
    ) -> None:
        """Write one HTML file that opens offline.

        `pictures` is the folder of the images' files, and `threshold` takes the place of `compare`'s.
        """
        from boxscore.report import write_comparison

        shown = self
        if threshold is not None:
            shown = Comparison(self.evaluations, self._by, self._bootstrap, threshold, self.iou)
        write_comparison(shown, self._by, lambda: self._impact, path, pictures=pictures, title=title)

    @property
    def readings(self) -> list[str]:
        """A line for each model on how its inputs were read, or one for all if they were read alike."""
        lines = {name: str(each.reading) for name, each in self.evaluations.items() if each.reading}
        are_alike = len(lines) == len(self.evaluations) and len(set(lines.values())) == 1
        return list(set(lines.values())) if are_alike else [f"{name}: {line}" for name, line in lines.items()]

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What to know about the summaries: which figures have no interval, and each evaluation's own notes."""
        found = []
        tables = [self._summary([]), self._summary(self._by, self.protocol.metrics[0].name)]
        if self._bootstrap.cluster is None:
            found += self._about_clusters()
        if any((table["value"].is_not_null() & table["value_low"].is_null()).any() for table in tables):
            found.append(
                "A figure has no interval if its references lie mostly in fewer than "
                f"{FEWEST_CLUSTERS} {self._clusters.unit}s."
            )
        if unshared := len(self._models.images) - min(len(each.images) for each in self.evaluations.values()):
            found.append(f"{unshared:,} images are known only from some models' detections, and count as empty.")
        return (*found, *(f"{name}: {note}" for name, each in self.evaluations.items() for note in each.notes))

    def __repr__(self) -> str:
        return display.as_text(self._sections())

    def _repr_html_(self) -> str:
        return display.as_html(self._sections())

    @property
    def _metrics(self) -> dict[str, Metric]:
        return {
            metric.name: metric for metric in (*self.protocol.metrics, *(RATES_AT_THRESHOLD if self._deployed else ()))
        }

    def _checked(self, metrics: str | Iterable[str] | None) -> list[str]:
        wanted = list(self._metrics) if metrics is None else one_or_many(metrics)
        if not wanted or not all(name in list(self._metrics) for name in wanted):
            advice = "" if self._deployed else " With threshold=, compare gives precision, recall and f1 too."
            raise InputError(f"metrics must be among {listing(self._metrics, 40)}, not {metrics!r}.{advice}")
        return wanted

    def _refuse_clashes(self, by: By) -> None:
        counts = ("tp", "fp", "fn") if self._deployed else ()
        refuse_clash(by_names(by), ["model", "metric", *FIGURES, *self._metrics, *counts])

    def _summary(self, by: By, metrics: str | Iterable[str] | None = None) -> pl.DataFrame:
        refuse_if_forked()
        self._refuse_clashes(by)
        known, wanted = self._metrics, self._checked(metrics)
        slices = tuple(column.key for column in self._models.baseline.slicing(by).columns)
        for (own, names), table in self._summaries.items():
            if own == slices and names >= set(wanted):
                return table.filter(pl.col("metric").is_in(wanted))
        chosen = [metric for name, metric in known.items() if name in wanted]
        table = differences(self._models, self._bootstrap, by, chosen, self._deployed)
        self._summaries[slices, frozenset(wanted)] = table
        return table

    def _about_clusters(self) -> list[str]:
        """Say what was decided in the user's stead."""
        overall, in_slices = self._clusters, self._bootstrap.clusters(self._models, self._by)
        found = []
        if overall.unit != "image":
            what = "Neighbouring images err alike, so runs of them are"
            if overall.columns:
                what = f"Images that share their {' and '.join(overall.columns)} are"
            found.append(
                f'{what} resampled together. To choose yourself, set cluster= (--cluster) to a column or "image".'
            )
        if overall.too_few:
            found.append(
                f"There are under {FEWEST_CLUSTERS} values of {listing(overall.too_few)}, too few to resample. "
                "The intervals hold for those, and not for new ones."
            )
        if str(in_slices) != str(overall):
            found.append(f"For the slices, the resamples are of {in_slices}.")
        return found

    @cached_property
    def _impact(self) -> pl.DataFrame | None:
        """`error_impact` for printouts and reports, which do without it where the boxes are too crowded."""
        try:
            return self.error_impact(background_iou=min(0.1, self.iou)).collect() if self.iou >= 1e-6 else None
        except TooManyPairsError:
            return None

    def _sections(self, also: Sequence[str] = ()) -> list[display.Section]:
        """Every metric overall, why AP moved, and slice by slice the first metric, the rates and those named."""
        method = f"{self.confidence * 100:g}% intervals from {self.resamples:,} resamples of {self.drawn}"
        title, models = f"Protocol {self.protocol}: {method}", list(self.evaluations)
        sections = [display.Section(title, None), *comparisons.sections(self._summary([]), [], models)]
        if len(models) > 1 and self._impact is not None:
            sections += comparisons.why_ap_moved(self._impact, self.iou)
        if self.by:
            shown = [name for name, metric in self._metrics.items() if name in also or metric.kind == "rate"]
            sections += comparisons.sections(
                self._summary(self._by, [self.protocol.metrics[0].name, *shown]), self.by, models
            )
        return [*sections, display.Section(None, None, notes=[*self.readings, *self.notes])]

"""`compare`: is the new model better, where, and how sure is that?"""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from boxscore import display, gates
from boxscore.comparing import Bootstrap, EachThreshold, Models, changes, differences, layout
from boxscore.comparing.inference import FEWEST_CLUSTERS
from boxscore.errors import InputError, listing, one_or_many
from boxscore.evaluation import Evaluation
from boxscore.forks import refuse_if_forked
from boxscore.protocols import Protocol
from boxscore.tables.groups import By, by_names, refuse_clash

if TYPE_CHECKING:
    from boxscore.charts import ComparisonPlots


def compare(
    evaluations: Mapping[str, Evaluation],
    by: By = None,
    cluster: By = None,
    resamples: int = 1000,
    seed: int = 0,
    *,
    confidence: float = 0.95,
) -> "Comparison":
    """Compare evaluations of the same references under the same protocol, with a paired bootstrap.

    Args:
        evaluations: Each model's evaluation, by name. The first is the baseline.
        by: What `summary()` slices by, as for `Evaluation.summary`.
        cluster: A column of the images, such as a video or a site, whose images are drawn together.
            By default each image is drawn alone, which is right only if the images are independent.
        resamples: How often to draw.
        seed: The same seed gives the same intervals.
        confidence: How often an interval should hold the true figure.

    Raises:
        InputError: The references, images or protocols differ, or an option cannot be used.
    """
    if not isinstance(evaluations, Mapping) or not evaluations:
        raise InputError('Give the evaluations by name, the baseline first: compare({"old": ev_old, "new": ev_new}).')
    for name, evaluation in evaluations.items():
        if not isinstance(evaluation, Evaluation):
            raise InputError(f"{name!r} must be a result of evaluate or load, not a {type(evaluation).__name__}.")
    named = {str(name): evaluation for name, evaluation in evaluations.items()}
    if len(named) < len(evaluations):
        raise InputError("Two models have names that read the same.")
    return Comparison(named, by_names(by), Bootstrap(cluster, resamples, seed, confidence))


class Comparison:
    """The result of `boxscore.compare`. Resampling waits until a summary is asked for, and is done once for each."""

    def __init__(self, evaluations: dict[str, Evaluation], by: list[str], bootstrap: Bootstrap) -> None:
        refuse_if_forked()
        self.evaluations, self.by = evaluations, by
        self._models, self._bootstrap = Models(evaluations), bootstrap
        self._summaries: dict[tuple[tuple[str, ...], frozenset[str]], pl.DataFrame] = {}
        self._clusters = len(set(bootstrap.clusters(self._models).tolist()))
        self._models.baseline.slicing(by)
        for name in by:
            self._models.check_column(name)

    @property
    def baseline(self) -> str:
        return self._models.baseline.name

    @property
    def protocol(self) -> Protocol:
        return self.evaluations[self.baseline].protocol

    @property
    def cluster(self) -> By:
        return self._bootstrap.cluster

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
        return self._summary(self.by if by is None else by_names(by), metrics).lazy()

    def changes(self, threshold: EachThreshold, iou: float = 0.5) -> pl.LazyFrame:
        """One row for each reference that a model has lost or gained, by model and then in input order.

        The columns are `model`, `change` (lost or gained), `image`, `label`, `reference` (the baseline's input
        row), `x1`, `y1`, `x2`, `y2`, `baseline_score`, `score`, and the references' own columns. A score is
        that of the matching detection, even below the threshold, and null if there is none.

        `threshold` is as for `Evaluation.counts`, or one such for each model, by name or in a list.
        """
        refuse_if_forked()
        return changes(self._models, threshold, iou)

    def gate(self, max_drop: gates.Limits) -> pl.DataFrame:
        """Judge each model against the baseline. The gate is passed if the column `passed` is all true.

        `max_drop` is for the first metric, or a mapping by metric. Overall, a larger drop fails, and so does an
        undefined figure. A slice of `by` fails if it drops further and its corrected p-value is significant.
        There is a row for each `overall` figure, and for each slice that drops further, with its `reason`.
        """
        limits = gates.checked_limits(max_drop, self.protocol, "max_drop")
        if len(self.evaluations) < 2:
            raise InputError("max_drop needs a model to compare with the baseline.")
        refuse_clash(self.by, ["max_drop", "overall", "passed", "reason"])
        sliced = self._summary(self.by, [self.protocol.metrics[0].name, *limits]) if self.by else None
        return gates.drops(self._summary([]), sliced, self.baseline, limits, self.confidence)

    @property
    def plot(self) -> "ComparisonPlots":
        """Altair charts of the comparison."""
        from boxscore.charts import ComparisonPlots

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

        `pictures` is the folder of the images' files, and `threshold` the score at which changes are shown.
        """
        from boxscore.report import write_comparison

        write_comparison(self, path, pictures=pictures, threshold=threshold, title=title)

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
        tables = [self._summary([]), self._summary(self.by, self.protocol.metrics[0].name)]
        if any((table["value"].is_not_null() & table["value_low"].is_null()).any() for table in tables):
            found.append(
                f"A figure has no interval if its references lie mostly in fewer than {FEWEST_CLUSTERS} {self._unit}s."
            )
        if unshared := len(self._models.images) - min(len(each.images) for each in self.evaluations.values()):
            found.append(f"{unshared:,} images are known only from some models' detections, and count as empty.")
        return (*found, *(f"{name}: {note}" for name, each in self.evaluations.items() for note in each.notes))

    def __repr__(self) -> str:
        return display.as_text(self._sections())

    def _repr_html_(self) -> str:
        return display.as_html(self._sections())

    def _summary(self, by: list[str], metrics: str | Iterable[str] | None = None) -> pl.DataFrame:
        refuse_if_forked()
        known = {metric.name: metric for metric in self.protocol.metrics}
        wanted = list(known) if metrics is None else one_or_many(metrics)
        if not wanted or not all(name in list(known) for name in wanted):
            raise InputError(f"metrics must be among {listing(known, 40)}, not {metrics!r}.")
        for (own, names), table in self._summaries.items():
            if own == tuple(by) and names >= set(wanted):
                return table.filter(pl.col("metric").is_in(wanted))
        chosen = [metric for name, metric in known.items() if name in wanted]
        table = self._summaries[tuple(by), frozenset(wanted)] = differences(self._models, self._bootstrap, by, chosen)
        return table

    @property
    def _unit(self) -> str:
        return "cluster" if by_names(self.cluster) else "image"

    def _sections(self, also: Sequence[str] = ()) -> list[display.Section]:
        """Every metric overall, and slice by slice the first metric and those named."""
        drawn = f"{self._clusters:,} {self._unit}{'s' * (self._clusters != 1)}"
        drawn += f" by {', '.join(by_names(self.cluster))}" if by_names(self.cluster) else ""
        method = f"{self.confidence * 100:g}% intervals from {self.resamples:,} resamples of {drawn}"
        title = f"Protocol {self.protocol}: {method}"
        sections = [display.Section(title, None), *layout.sections(self._summary([]), [], list(self.evaluations))]
        if self.by:
            table = self._summary(self.by, [self.protocol.metrics[0].name, *also])
            sections += layout.sections(table, self.by, list(self.evaluations))
        return [*sections, display.Section(None, None, notes=[*self.readings, *self.notes])]

"""The table of a comparison: each model's figures and differences, with their intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from boxscore.analysis.clusters import FEWEST_CLUSTERS
from boxscore.basics.arrays import Floats, Integers, columns_of, table_of
from boxscore.comparison.alignment import Models
from boxscore.comparison.bootstrap import Bootstrap, spreads
from boxscore.comparison.figures import Figures
from boxscore.comparison.intervals import Inference
from boxscore.comparison.rates import Rates
from boxscore.engine.run import Run
from boxscore.metrics.counts import counts
from boxscore.metrics.summary import summary
from boxscore.metrics.thresholds import Threshold, Thresholds
from boxscore.protocols import RATES_AT_THRESHOLD, Metric
from boxscore.tables.groups import By, by_names, group_numbers
from boxscore.tables.ids import positions

FIGURES = ("value", "difference", "low", "high", "p_value", "value_low", "value_high")


class Deployed(NamedTuple):
    """Where precision, recall and F1 are counted."""

    thresholds: Sequence[Threshold]  # By model.
    iou: float


def differences(
    models: Models, bootstrap: Bootstrap, by: By, metrics: Sequence[Metric], deployed: Deployed | None
) -> pl.DataFrame:
    """One row a slice, model and metric, in that order."""
    keys, columns = _estimates(models, bootstrap, by, metrics, deployed)
    return _long(keys, {"model": [model.name for model in models.all], "metric": _names(metrics)}, columns)


def intervals(run: Run, by: By, bootstrap: Bootstrap, threshold: Threshold | None, iou: float) -> pl.LazyFrame:
    """One row a slice and metric: `metric`, `value`, and `low` and `high`, which bound the value."""
    deployed = None if threshold is None else Deployed([threshold], iou)
    metrics = [*run.protocol.metrics, *(RATES_AT_THRESHOLD if deployed else ())]
    keys, columns = _estimates(Models({"model": run}), bootstrap, by, metrics, deployed)
    own = {"value": columns["value"], "low": columns["value_low"], "high": columns["value_high"]}
    return _long(keys, {"metric": _names(metrics)}, own).lazy()


def _names(metrics: Sequence[Metric]) -> list[str]:
    return [metric.name for metric in metrics]


def _estimates(
    models: Models, bootstrap: Bootstrap, by: By, metrics: Sequence[Metric], deployed: Deployed | None
) -> tuple[pl.DataFrame, dict[str, Floats]]:
    """Return the slices, and each of `FIGURES` by model, slice and metric, with NaN where it is undefined."""
    models.check_columns(by)
    names, slicings = by_names(by), [model.slicing(by) for model in models.all]
    cluster, summaries, figures = bootstrap.clusters(models, by).numbers, [], []
    for place, (model, slicing) in enumerate(zip(models.all, slicings, strict=True)):
        table, of_images, rates = summary(slicing).collect(), cluster.take(model.image_place), None
        if deployed and any(metric.kind == "rate" for metric in metrics):
            thresholds = Thresholds(deployed.thresholds[place], slicing)
            limit = model.run.protocol.limit_near(deployed.iou)
            counted = counts(slicing, thresholds, limit).collect()
            table = table.hstack([counted[metric.name] for metric in RATES_AT_THRESHOLD])
            rates = Rates(model.matcher, slicing, of_images, thresholds, limit)
        summaries.append(table)
        figures.append(Figures(model.matcher, slicing, of_images, metrics, rates))
    keys, slices = _shared_slices(models, [columns_of(table, names) for table in summaries], slicings[0].by_size)
    value = np.full((len(summaries), len(keys), len(metrics)), np.nan)
    for own, places, table in zip(value, slices, summaries, strict=True):
        own[places] = table[:, _names(metrics)].to_numpy()

    clusters = np.zeros(value.shape[1:])
    clusters[slices[0]] = figures[0].evidence().round(9)
    if "precision" in _names(metrics):  # It rests on the detections too, of which another model may accept fewer.
        for other, places in zip(figures[1:], slices[1:], strict=True):
            clusters[places] = np.minimum(clusters[places], other.evidence().round(9))
    wanted = np.flatnonzero((clusters >= FEWEST_CLUSTERS).any(axis=1))  # With references, so every model has them.
    rows = [np.argsort(places).take(np.sort(places).searchsorted(wanted)) for places in slices]
    alone, together = spreads(bootstrap, figures, rows, value[:, wanted], _boxes(models, cluster))
    own, shift, paired = found = np.full((3, *value.shape), np.nan)
    found[:, :, wanted] = alone.deviation(), alone.shift(), together.deviation()

    difference = value - value[0]
    difference[0] = paired[0] = np.nan
    inference = Inference(clusters, bootstrap.resamples, bootstrap.confidence)
    low, high, p_value = inference.test(difference, paired, own)
    around = inference.value_interval(value, own, shift)
    return keys, dict(zip(FIGURES, (value, difference, low, high, p_value, *around), strict=True))


def _boxes(models: Models, cluster: Integers) -> Integers:
    """By cluster: the most references or detections that any model has in it."""
    counts = [
        np.bincount(
            cluster.take(model.image_place).take(side["image_index"].to_numpy()), None, cluster.max(initial=0) + 1
        )
        for model in models.all
        for side in (model.dataset.references, model.dataset.detections)
    ]
    most: Integers = np.max(counts, axis=0)
    return most


def _shared_slices(models: Models, keys: Sequence[pl.DataFrame], by_size: bool) -> tuple[pl.DataFrame, list[Integers]]:
    """Return the slices of all models in the order of `by`, and where each model's own stand among them."""
    if not keys[0].width:
        return pl.DataFrame(height=1), [np.zeros(1, dtype=np.intp)] * len(keys)
    lists = {"label": models.labels, "image": models.images}
    if by_size:
        lists["size"] = pl.Series(list(models.baseline.matcher.protocol.sizes))

    def ranked(column: pl.Series) -> pl.Series:
        if column.name in lists:
            return pl.Series(column.name, positions(column, lists[column.name]))
        if (dtype := keys[0].schema[column.name]) == pl.Boolean and column.dtype == pl.String:  # As read from CSV.
            return column.str.to_lowercase() == "true"
        return column.cast(dtype)

    stacked = pl.concat(table_of([ranked(column) for column in table]) for table in keys)
    shared, places = group_numbers(stacked, len(stacked))
    shown = [lists[each.name].gather(each).alias(each.name) if each.name in lists else each for each in shared]
    return table_of(shown), list(np.split(places, np.cumsum([len(table) for table in keys[:-1]], dtype=int)))


def _long(keys: pl.DataFrame, within: dict[str, list[str]], columns: dict[str, Floats]) -> pl.DataFrame:
    """Spread arrays by model, slice and metric over rows by slice, model and metric."""
    slices, *places = np.indices([len(keys), *map(len, within.values())]).reshape(len(within) + 1, -1)
    return table_of(
        [
            *(keys[slices] if keys.width else ()),
            *(pl.Series(name, names).gather(at) for (name, names), at in zip(within.items(), places, strict=True)),
            *(pl.Series(name, array.swapaxes(0, 1).ravel(), nan_to_null=True) for name, array in columns.items()),
        ]
    )

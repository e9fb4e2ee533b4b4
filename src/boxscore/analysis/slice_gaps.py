"""How far each slice lies below or above the others on the classes that they share, and whether that is chance."""

import math

import numpy as np
import polars as pl

from boxscore.analysis.clusters import find_clusters
from boxscore.analysis.residuals import boxes, f1_residual, finding_residual, image_counts
from boxscore.basics.arrays import Floats, Integers, divide
from boxscore.metrics.rates import steady_sum
from boxscore.metrics.slices import Slicing
from boxscore.metrics.summary import sliced_summary
from boxscore.tables.groups import Names

_FEW_CLUSTERS, _DRAWS = 30, 20_000
COLUMNS = ("classes", "value", "elsewhere", "difference", "p_value")


def slice_gaps(slicing: Slicing, cluster: Names) -> pl.LazyFrame:
    run = slicing.run
    value, count = pl.col("value"), pl.len()
    by_class = sliced_summary(slicing.per_class()).select(
        *slicing.keys, "class_index", value=run.protocol.metrics[0].name
    )
    others = pl.len().over("class_index") - 1
    means = (
        by_class.drop_nulls()
        .with_columns(others=others, elsewhere=divide(steady_sum(value).over("class_index") - value, others))
        .filter(pl.col("others") > 0)
        .group_by(slicing.keys)
        .agg(count.alias("classes"), *(steady_sum(pl.col(name)) / count for name in ("value", "elsewhere")))
    )
    p_values = pl.Series(_p_values(slicing, find_clusters(slicing, cluster).numbers))
    table = slicing.table.lazy().with_columns(p_value=p_values).join(means, slicing.keys, "left", maintain_order="left")
    table = table.with_columns(
        pl.col("classes").fill_null(0).cast(pl.Int64),
        difference=value - pl.col("elsewhere"),
        p_value=pl.when(value.is_not_null()).then("p_value"),
    )
    return slicing.named(table, COLUMNS)


def _p_values(slicing: Slicing, cluster_of_image: Integers) -> Floats:
    """By slice: how often chance would give some slice a sum of residuals this far from zero.

    Each residual is measured from its own class's rate, so a slice gains nothing by having easy classes. The variance
    comes from whole clusters, and the p-values are multiplied by the number of slices.
    """
    counts, slices = image_counts(slicing.run, slicing.scopes), len(slicing.table)
    # False positives belong to an image, but to no slice of the references.
    residuals = f1_residual() if len(slicing.scopes) == 1 else finding_residual()
    residual, size = (column.to_numpy() for column in counts.select(residual=residuals, size=boxes()))
    own = np.zeros(len(counts), dtype=np.int64)
    for place in range(len(slicing.scopes)):
        in_scope = counts["scope"].to_numpy() == place
        own[in_scope] = slicing.numbers(place, counts.filter(in_scope))
    cluster = cluster_of_image.take(counts["image_index"].to_numpy()).astype(np.int64)

    cells, cell = np.unique(cluster * slices + own, return_inverse=True)
    in_cell, in_cluster = np.bincount(cell, residual), np.bincount(cluster, residual)
    share = np.bincount(own, size, slices) / max(size.sum(), 1)
    # The sum over all clusters of (the slice's residual - its share of the cluster's)², multiplied out.
    squares, products = (
        np.bincount(cells % slices, in_cell * x, slices) for x in (in_cell, in_cluster[cells // slices])
    )
    variance = squares - 2 * share * products + share**2 * (in_cluster @ in_cluster)
    distances = np.abs(np.bincount(own, residual, slices)) / np.sqrt(np.maximum(variance, 1e-9))
    p_values = np.array([math.erfc(z / math.sqrt(2)) for z in distances])

    if len(cells) == len(np.unique(cluster)):  # Each cluster lies in one slice.
        standardised = in_cell / np.sqrt(np.bincount(cell, size))
        for small, p_value in _resampled_p_values(standardised, cells % slices).items():
            p_values[small] = p_value
    corrected: Floats = np.minimum(p_values * np.count_nonzero(share), 1.0)
    return corrected


def _resampled_p_values(residuals: Floats, slice_of_cluster: Integers) -> dict[int, float]:
    """Test each slice that has few clusters against as many clusters drawn at random.

    The normal approximation cannot flag such a slice, because a large residual inflates its own variance.
    """
    clusters, sums = np.bincount(slice_of_cluster), np.bincount(slice_of_cluster, residuals)
    few = np.flatnonzero((clusters > 0) & (clusters <= min(_FEW_CLUSTERS, len(residuals) // 4)))
    if not len(few):
        return {}
    drawn = np.random.default_rng(0).choice(residuals, (clusters[few].max(), _DRAWS)).cumsum(axis=0)
    drawn.sort(axis=1)
    p_values = {}
    for place in few.tolist():
        row = drawn[clusters[place] - 1]
        as_low, as_high = row.searchsorted(sums[place] + 1e-9), _DRAWS - row.searchsorted(sums[place] - 1e-9)
        p_values[place] = 2 * (min(as_low, as_high) + 1) / (_DRAWS + 1)
    return p_values

"""A comparison's summary, laid out to be read."""

import polars as pl

from boxscore.basics.arrays import columns_of
from boxscore.text.display import Section
from boxscore.text.numbers import p_values, signed

_WORTH_NAMING = 0.002


def sections(summary: pl.DataFrame, by: list[str], models: list[str]) -> list[Section]:
    """A table for each model against the baseline. A model that is alone shows its own intervals."""
    baseline, *others = (summary.filter(model=name) for name in models)
    keys, slices = columns_of(baseline, [*by, "metric"]), f", by {', '.join(by)}" if by else ""
    if not others:
        table = _beside(keys, value=baseline["value"], low=baseline["value_low"], high=baseline["value_high"])
        return [Section(f"{models[0]}{slices}", table, keys.width)]
    found = []
    for name, own in zip(models[1:], others, strict=True):
        gains = {column: signed(own[column]) for column in ("difference", "low", "high")}
        table = _beside(keys, baseline=baseline["value"], value=own["value"], **gains, p_value=p_values(own["p_value"]))
        found.append(Section(f"{name} against {models[0]}{slices}", table, keys.width))
    return found


def why_ap_moved(impact: pl.DataFrame, iou: float) -> list[Section]:
    """For each model but the baseline, what each type of error costs, and in a sentence the one that changed most."""
    baseline, *others = impact.partition_by("model")
    found = []
    for own in others:
        counts = {"baseline_count": baseline["count"], "count": own["count"]}
        table = own.select(
            "error", **counts, baseline_gain=baseline["gain"], gain="gain", difference=signed(own["difference"])
        )
        title = f"Why AP moved for {own['model'][0]}: the mAP at IoU {iou:g} that fixing each type of error would gain"
        found.append(Section(title, table, 1, list(filter(None, [main_cause(own, baseline)]))))
    return found


def main_cause(own: pl.DataFrame, baseline: pl.DataFrame) -> str | None:
    """From two models' rows of a comparison's `error_impact`."""
    place = own["difference"].abs().arg_max()
    if place is None or abs(change := own["difference"][place]) < _WORTH_NAMING:
        return None
    counts = f"{own['count'][place]:,} against {baseline['count'][place]:,}"
    return (
        f"The largest change is in {own['error'][place]} errors ({counts}), "
        f"which cost {abs(change):.3f} {'more' if change > 0 else 'less'}."
    )


def _beside(keys: pl.DataFrame, **columns: pl.Series) -> pl.DataFrame:
    """A heading that is also the name of a user's column gains a space."""
    return keys.hstack([column.alias(" " * (name in keys.columns) + name) for name, column in columns.items()])

"""A user's column slices under any name."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.queries import ANALYSES, QUERIES
from support.scenes import AS_WRITTEN, draw_scene

import boxscore as bs

TABLES = QUERIES | ANALYSES
TABLES["thresholds"] = lambda evaluation, by: evaluation.counts(evaluation.operating_points(by=by), by=by)
TABLES["intervals"] = lambda evaluation, by: evaluation.intervals(by, resamples=10)
TABLES["comparison"] = lambda evaluation, by: bs.compare({"a": evaluation, "b": evaluation}, by, resamples=10).summary()


def renamed(table, old, new):
    return pl.DataFrame({name.replace(old, new): column for name, column in table.to_dict().items()})


@pytest.mark.parametrize("name", ["", "@row", "@file", "@slice", "*", "slice"])
@pytest.mark.parametrize("usual", ["camera", "occluded"])
def test_every_table_slices_by_an_odd_name(usual, name, tmp_path):
    tables = draw_scene(12).tables()
    for place, table in enumerate(tables):
        renamed(table, usual, name).write_parquet(tmp_path / f"{place}.parquet")
    bs.evaluate(*(tmp_path / f"{place}.parquet" for place in range(3)), **AS_WRITTEN, save=tmp_path / "run")
    odd, ordinary = bs.load(tmp_path / "run"), bs.evaluate(*tables, **AS_WRITTEN)
    for query in TABLES.values():
        found, expected = query(odd, name).collect(), query(ordinary, usual).collect()
        assert found.columns[0] == name
        found.columns = expected.columns
        assert_frame_equal(found, expected)

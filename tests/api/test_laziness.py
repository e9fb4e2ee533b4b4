"""Calling a table's method checks the arguments and gives a plan. The work is done when that is collected."""

import pytest
from support.queries import ANALYSES, BOX_TABLES, QUERIES
from support.scenes import draw_scene

import boxscore as bs
from boxscore.engine.run import Run

TABLES = QUERIES | ANALYSES | BOX_TABLES


@pytest.fixture
def jobs(monkeypatch):
    """Every job that a run is given. Nothing but a job looks at the boxes."""
    given = []

    def spy(usually):
        def method(run, job, *more):
            given.append(job)
            return usually(run, job, *more)

        return method

    for name in ("each", "counted", "stacked", "merged", "ranked"):
        monkeypatch.setattr(Run, name, spy(getattr(Run, name)))
    return given


@pytest.mark.parametrize("by", [None, ["camera", "occluded"]], ids=str)
@pytest.mark.parametrize("name", TABLES)
def test_the_work_waits_for_collect(name, by, jobs):
    evaluation = draw_scene(12).evaluate()
    jobs.clear()
    plan = TABLES[name](evaluation, by)
    promised = plan.collect_schema()
    # Checking `by` counts the slices of the references, so that too many are refused at the call.
    assert [job for job in jobs if "_scopes" not in repr(job)] == []
    jobs.clear()
    assert plan.collect().schema == promised
    assert jobs


@pytest.mark.parametrize("name", QUERIES | ANALYSES)
def test_an_unknown_column_is_refused_at_the_call(name):
    with pytest.raises(bs.InputError, match="weather"):
        TABLES[name](draw_scene(12).evaluate(), "weather")

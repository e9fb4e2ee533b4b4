"""Refuse to work in a forked process in which Polars would wait for ever.

A fork copies the record of Polars' threads, but not the threads. So once a process has used Polars, every query in its
forked children waits for threads that do not exist. Children that were forked before that are fine.
"""

import os
import sys
import threading

from boxscore.errors import InputError

_IMPORTED_IN = os.getpid()
_SECONDS_TO_ANSWER = 5
_polars_runs_in: int | None = None  # The process in which Polars' threads were last known to run.


def refuse_if_forked() -> None:
    global _polars_runs_in
    if _polars_runs_in == os.getpid():
        return
    if _polars_runs_in is not None or (_may_be_forked() and not _polars_answers()):
        raise InputError(
            "This process was forked from one that had used Polars, whose threads do not survive a fork, so boxscore "
            'would hang here. Start it with spawn: multiprocessing.get_context("spawn"), or '
            'DataLoader(multiprocessing_context="spawn"). Or evaluate in the parent.'
        )
    _polars_runs_in = os.getpid()


def _may_be_forked() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return os.getpid() != _IMPORTED_IN or bool(multiprocessing and multiprocessing.parent_process())


def _polars_answers() -> bool:
    """The parent may have used Polars without boxscore. Only a query can tell, on a thread that may be left hanging."""
    import polars as pl

    plan = pl.LazyFrame({"key": [1, 2, 1]}).group_by("key").len()
    trial = threading.Thread(target=lambda: pl.collect_all([plan], engine="streaming"), daemon=True)
    trial.start()
    trial.join(_SECONDS_TO_ANSWER)
    return not trial.is_alive()

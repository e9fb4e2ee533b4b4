"""TREC's run and qrels files, and any other table of ranked or judged items."""

from pathlib import Path
from typing import Any, Literal

from boxscore.basics.paths import local_path
from boxscore.formats.fields import FILE_INDEX, lay_out, split_lines
from boxscore.formats.files import format_of, is_path, reading
from boxscore.formats.lists import read_table
from boxscore.formats.source import Source

_FIELDS = {
    "ranking": ("query", "_", "document", "_", "score", "run"),
    "judgements": ("query", "_", "document", "relevant"),
}


def read_items(given: Any, what: Literal["ranking", "judgements"]) -> Source:
    """TREC files have no ending of their own, so a file with no other format's ending is taken as one."""
    if isinstance(given, Source):
        return given
    if is_path(given) and (path := local_path(given)).is_file() and format_of(path.name) in (None, "yolo"):
        return read_trec(path, what)
    return read_table(given, what)


def read_trec(path: Path, what: Literal["ranking", "judgements"]) -> Source:
    with reading(path):
        lines = split_lines([str(path)], commas_separate=False)
    return Source(lay_out(lines, _FIELDS[what]).drop(FILE_INDEX), str(path))

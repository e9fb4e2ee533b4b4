"""Evaluate object detectors in dataframes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from boxscore import forks  # noqa: F401 (it notes the process that imports boxscore)

if TYPE_CHECKING:
    from boxscore import charts, ranking
    from boxscore.accumulator import Accumulator
    from boxscore.anchors import label_anchors
    from boxscore.api import evaluate, read_detections, read_references
    from boxscore.comparison import Comparison, compare
    from boxscore.errors import InputError
    from boxscore.evaluation import Evaluation, load
    from boxscore.formats import Source
    from boxscore.protocols import Protocol
    from boxscore.suppression import nms
    from boxscore.tables.reading import Reading

__all__ = [
    "Accumulator",
    "Comparison",
    "Evaluation",
    "InputError",
    "Protocol",
    "Reading",
    "Source",
    "charts",
    "compare",
    "evaluate",
    "label_anchors",
    "load",
    "nms",
    "ranking",
    "read_detections",
    "read_references",
]

# Names load on first use, so that `boxscore --help` does not wait for Polars.
_MODULES = {
    "Accumulator": "accumulator",
    "Comparison": "comparison",
    "Evaluation": "evaluation",
    "InputError": "errors",
    "Protocol": "protocols",
    "Reading": "tables.reading",
    "Source": "formats",
    "compare": "comparison",
    "evaluate": "api",
    "label_anchors": "anchors",
    "load": "evaluation",
    "nms": "suppression",
    "read_detections": "api",
    "read_references": "api",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("charts", "ranking"):
            return import_module(f"boxscore.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module 'boxscore' has no attribute {name!r}")
        return getattr(import_module(f"boxscore.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

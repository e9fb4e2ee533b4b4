"""Evaluate object detectors in dataframes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from boxscore.basics import forks  # noqa: F401 (it notes the process that imports boxscore)

if TYPE_CHECKING:
    from boxscore import charts, ranking
    from boxscore.analysis.suppression import nms
    from boxscore.api.accumulator import Accumulator
    from boxscore.api.comparison import Comparison, compare
    from boxscore.api.evaluation import Evaluation, load
    from boxscore.api.inputs import evaluate, read_detections, read_references
    from boxscore.errors import InputError
    from boxscore.formats import Source
    from boxscore.protocols import Protocol
    from boxscore.ranking.anchors import label_anchors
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
    "Accumulator": "api.accumulator",
    "Comparison": "api.comparison",
    "Evaluation": "api.evaluation",
    "InputError": "errors",
    "Protocol": "protocols",
    "Reading": "tables.reading",
    "Source": "formats",
    "compare": "api.comparison",
    "evaluate": "api.inputs",
    "label_anchors": "ranking.anchors",
    "load": "api.evaluation",
    "nms": "analysis.suppression",
    "read_detections": "api.inputs",
    "read_references": "api.inputs",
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

"""What `boxscore evaluate` prints."""

import polars as pl

from boxscore import display
from boxscore.evaluation import Evaluation


class Printout:
    def __init__(self, evaluation: Evaluation, threshold: float | None, iou: float, by: list[str]) -> None:
        self._evaluation, self._threshold, self._iou, self._by = evaluation, threshold, iou, list(dict.fromkeys(by))
        self._counts = None if threshold is None else evaluation.counts(threshold, iou).collect()
        self._classes = self._table(["label"])
        self._slices = self._table(self._by) if by else None

    def as_json(self) -> str:
        evaluation = self._evaluation
        results: dict[str, object] = {"protocol": str(evaluation.protocol), "summary": evaluation.metrics}
        if self._counts is not None:
            results["counts"] = {"threshold": self._threshold, "iou": self._iou, **self._counts.row(0, named=True)}
        results["classes"] = self._classes.to_dicts()
        if self._slices is not None:
            results["slices"] = self._slices.to_dicts()
        results["notes"] = evaluation.notes
        return display.as_json(results)

    def as_text(self) -> str:
        sections = [str(self._evaluation)]
        if self._counts is not None:
            heading = f"At threshold {self._threshold:g} and IoU limit {self._iou:g}"
            sections.append(f"{heading}\n{display.text_table(self._counts)}")
        # The figures by size or cap would crowd a class's row; --by label shows them all.
        details = [m.name for m in self._evaluation.protocol.metrics if m.size or m.cap or m.frequency]
        if self._by != ["label"] and len(self._classes):
            sections.append(display.text_table(self._classes.drop(details), keys=1))
        if self._slices is not None:
            sections.append(display.text_table(self._slices, keys=len(self._by)))
        return "\n\n".join(sections)

    def _table(self, by: list[str]) -> pl.DataFrame:
        table = self._evaluation.summary(by).collect()
        if self._threshold is None:
            return table
        return table.hstack(self._evaluation.counts(self._threshold, self._iou, by).collect()[:, len(by) :])

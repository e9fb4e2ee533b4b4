"""What `boxscore evaluate` and `boxscore compare` print."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from boxscore.api import gates
from boxscore.api.evaluation import Evaluation
from boxscore.metrics.thresholds import Threshold
from boxscore.text import display
from boxscore.text.display import Section

if TYPE_CHECKING:
    from boxscore.api.comparison import Comparison

Style = Literal["text", "markdown", "json"]
_MOST_SLICES_NAMED = 10


class Printout(ABC):
    """Results in any style, with the verdict of a gate if there is one."""

    _gate: pl.DataFrame | None

    def written(self, style: Style) -> str:
        if style == "json":
            gate = self._gate
            verdict = {} if gate is None else {"gate": {"passed": gate["passed"].all(), "checks": gate.to_dicts()}}
            return display.as_json(self._results() | verdict)
        sections = self._sections()
        if self._gate is not None:
            verdict_section = Section("Gate failed" if self.failures() else "Gate passed", None, notes=self._verdicts())
            # A pull request shows the top of a comment, and a terminal the bottom of the output.
            sections.insert(0 if style == "markdown" else len(sections), verdict_section)
        return display.as_markdown(sections) if style == "markdown" else display.as_text(sections)

    def failures(self) -> list[str]:
        return [] if self._gate is None else self._sentences(self._gate.filter(~pl.col("passed")))

    def _verdicts(self) -> list[str]:
        return [] if self._gate is None else self._sentences(self._gate.sort("passed", maintain_order=True))

    @abstractmethod
    def _results(self) -> dict[str, object]: ...

    @abstractmethod
    def _sections(self) -> list[Section]: ...

    @abstractmethod
    def _sentences(self, checks: pl.DataFrame) -> list[str]: ...


class EvaluationPrintout(Printout):
    def __init__(
        self,
        evaluation: Evaluation,
        threshold: Threshold | None,
        iou: float,
        by: list[str],
        floors: gates.Limits | None,
    ) -> None:
        self._evaluation, self._threshold, self._iou, self._by = evaluation, threshold, iou, list(dict.fromkeys(by))
        self._counts = None if threshold is None else evaluation.counts(threshold, iou).collect()
        self._classes = self._table(["label"])
        self._slices = self._table(self._by) if by else None
        self._gate = None if floors is None else evaluation.gate(floors, threshold, iou)

    def _results(self) -> dict[str, object]:
        evaluation = self._evaluation
        results: dict[str, object] = {"protocol": str(evaluation.protocol), "summary": evaluation.metrics}
        if self._counts is not None:
            results["counts"] = {
                "threshold": _as_data(self._threshold),
                "iou": self._iou,
                **self._counts.row(0, named=True),
            }
        results["classes"] = self._classes.to_dicts()
        if self._slices is not None:
            results["slices"] = self._slices.to_dicts()
        return results | {"reading": evaluation.reading, "notes": evaluation.notes}

    def _sections(self) -> list[Section]:
        evaluation = self._evaluation
        sections = [Section(evaluation.title, pl.DataFrame([evaluation.metrics]), notes=evaluation._remarks)]
        if self._counts is not None:
            at = f"threshold {self._threshold:g}" if isinstance(self._threshold, float) else "the given thresholds"
            sections.append(Section(f"At {at} and IoU limit {self._iou:g}", self._counts))
        # The figures by size or cap would crowd a class's row; --by label shows them all.
        details = [m.name for m in evaluation.protocol.metrics if m.size or m.cap or m.frequency]
        if self._by != ["label"] and len(self._classes):
            sections.append(Section(None, self._classes.drop(details), keys=1))
        if self._slices is not None:
            sections.append(Section(None, self._slices, keys=len(self._by)))
        return sections

    def _sentences(self, checks: pl.DataFrame) -> list[str]:
        return [
            f"{metric} is undefined, so it does not reach {floor:g}."
            if value is None
            else f"{metric} is {_beside(value, floor)}, which {'reaches' if passed else 'is under'} {floor:g}."
            for metric, value, floor, passed, _ in checks.iter_rows()
        ]

    def _table(self, by: list[str]) -> pl.DataFrame:
        table = self._evaluation.summary(by).collect()
        if self._threshold is None:
            return table
        return table.hstack(self._evaluation.counts(self._threshold, self._iou, by).collect()[:, len(by) :])


class ComparisonPrintout(Printout):
    def __init__(self, comparison: "Comparison", max_drop: gates.Limits | None) -> None:
        self._comparison, self._gated = comparison, list(max_drop) if isinstance(max_drop, Mapping) else []
        self._gate = None if max_drop is None else comparison.gate(max_drop)

    def _results(self) -> dict[str, object]:
        comparison = self._comparison
        settings = ("baseline", "by", "cluster", "drawn", "resamples", "seed", "confidence")
        results: dict[str, object] = {"protocol": str(comparison.protocol)}
        results |= {name: getattr(comparison, name) for name in settings}
        if comparison.thresholds:
            results |= {"threshold": _as_data(comparison.thresholds[comparison.baseline]), "iou": comparison.iou}
        results["summary"] = comparison.summary([]).collect().to_dicts()
        results["error_impact"] = None if comparison._impact is None else comparison._impact.to_dicts()
        if comparison.by:
            results["slices"] = comparison.summary().collect().to_dicts()
        results["reading"] = {name: each.reading for name, each in comparison.evaluations.items()}
        return results | {"notes": comparison.notes}

    def _sections(self) -> list[Section]:
        return self._comparison._sections(self._gated)

    def _sentences(self, checks: pl.DataFrame) -> list[str]:
        excused = pl.col("passed") & ~pl.col("overall")
        named = checks.filter(~excused | (excused.cum_sum() <= _MOST_SLICES_NAMED))
        sentences = [self._sentence(check) for check in named.iter_rows(named=True)]
        if more := len(checks) - len(named):
            sentences.append(f"{more:,} more drops in slices are beyond the limit, and not significant.")
        return sentences

    def _sentence(self, check: dict[str, Any]) -> str:
        where = ", ".join(f"{name} is {display.shown_key(check[name])}" for name in self._comparison.by)
        subject = f"{check['metric']} of {check['model']}" + ("" if check["overall"] else f" where {where}")
        if (difference := check["difference"]) is None:
            return f"{subject} is undefined, so it cannot pass."
        limit = check["max_drop"]
        if difference >= 0:
            return f"{subject} {f'rose by {difference:.4f}' if difference else 'is unchanged'}."
        ending = {
            "within_noise": ", but that could be noise",
            "too_few": ", but the slice is too small to judge",
        }.get(check["reason"], "")
        amount = f"{'more than' if check['reason'] else 'within'} the {limit:g} allowed"
        return f"{subject} fell by {_beside(-difference, limit)}, {amount}{ending}."


def _as_data(threshold: Threshold | None) -> object:
    return threshold.to_dicts() if isinstance(threshold, pl.DataFrame) else threshold


def _beside(value: float, limit: float) -> str:
    """With enough digits to tell the figure from its limit."""
    digits = next((digits for digits in range(4, 12) if f"{value:.{digits}f}" != f"{limit:.{digits}f}"), 4)
    return f"{value:.{digits}f}"

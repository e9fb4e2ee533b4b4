"""`boxscore rank`."""

from pathlib import Path
from typing import Literal

from boxscore.cli.options import numbers, split
from boxscore.cli.terminal import Outcome, progress


def rank(
    ranking: Path,
    /,
    *,
    judgements: Path | None = None,
    by: list[str] | None = None,
    k: list[str] | None = None,
    interpolation: Literal["all-point", "11-point", "101-point"] | None = None,
    ties: Literal["together", "document"] = "together",
    score: str | None = None,
    relevant: str | None = None,
    document: str | None = None,
    json: bool = False,
) -> Outcome:
    """Print the AP of a classifier's scores, or the MAP of retrieved documents.

    Parameters
    ----------
    ranking
        Scored items in CSV or Parquet, or a TREC run.
    judgements
        What is relevant, retrieved or not: a table or TREC qrels.
    by
        The columns to group by. By default, the query if there is one.
    k
        Also give precision, recall and AP at these ranks: 10 or 5,10,100.
    interpolation
        By default, AP is uninterpolated.
    ties
        Equal scores enter together (the default), or by falling document name as in trec_eval.
    score
        The column of scores.
    relevant
        The column that says what is relevant.
    document
        The column that names an item.
    json
        Print one JSON object and nothing else.
    """
    from boxscore.ranking.printout import printout

    cuts = numbers(k or [], int, "--k takes whole numbers, such as 10 or 5,10")
    with progress():
        text = printout(
            ranking,
            split(by or []),
            cuts,
            interpolation,
            json,
            judgements=judgements,
            ties=ties,
            score=score,
            relevant=relevant,
            document=document,
        )
    return Outcome(text)

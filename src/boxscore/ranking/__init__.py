"""Precision, recall and AP for any ranking by a score: a classifier's samples, retrieved documents, anchors."""

from boxscore.ranking.measures import at_k, average_precision, by_rank, mean_average_precision, pr_curve
from boxscore.ranking.ranked import read_qrels, read_run

__all__ = ["at_k", "average_precision", "by_rank", "mean_average_precision", "pr_curve", "read_qrels", "read_run"]

"""Which boxes overlap, and by how much. No other package computes IoU."""

from boxscore.overlap.pairs import ANY_OVERLAP, least_overlap, overlapping_pairs

__all__ = ["ANY_OVERLAP", "least_overlap", "overlapping_pairs"]

"""Lazy aggregations over the match result."""

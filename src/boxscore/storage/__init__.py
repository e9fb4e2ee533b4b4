"""Saved runs: folders of ordinary Parquet files. docs/saved-runs.md describes the format."""

"""Evaluate more boxes than memory holds: a part of the images at a time, here or on a Dask cluster."""

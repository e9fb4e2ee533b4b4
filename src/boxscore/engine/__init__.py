"""What is there only for speed or size. `matching` and `metrics` hold the definitions, and can be read without it."""

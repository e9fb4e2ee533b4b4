"""What every stage needs and that knows nothing of boxes: arrays, sorting, paths and forks."""

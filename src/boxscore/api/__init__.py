"""What users call. These are thin fronts: each checks its arguments and hands the work to a stage."""

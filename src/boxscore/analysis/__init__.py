"""From numbers to decisions: thresholds, kinds of error, calibration and suspect labels."""

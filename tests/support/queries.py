"""A call for each table of an evaluation, so that a test can hold them all to one rule."""

QUERIES = {
    "summary": lambda ev, by: ev.summary(by),
    "counts": lambda ev, by: ev.counts(0.5, by=by),
    "sweep": lambda ev, by: ev.sweep(by=by),
    "sweep at thresholds": lambda ev, by: ev.sweep([0.2, 0.55, 2], 0.6, by),
    "pr_curve": lambda ev, by: ev.pr_curve(by=by),
    "average_precision": lambda ev, by: ev.average_precision(by),
    "mean_average_precision": lambda ev, by: ev.mean_average_precision(by),
}

ANALYSES = {
    "operating_points": lambda evaluation, by: evaluation.operating_points(0.5, by=by),
    "errors": lambda evaluation, by: evaluation.errors(0.3, by=by),
    "error_impact": lambda evaluation, by: evaluation.error_impact(by=by),
    "confusion": lambda evaluation, by: evaluation.confusion(0.3, by=by),
    "calibration": lambda evaluation, by: evaluation.calibration(by=by),
    "calibration_error": lambda evaluation, by: evaluation.calibration_error(by=by),
    "lrp": lambda evaluation, by: evaluation.lrp(by=by),
    "miss_rate": lambda evaluation, by: evaluation.miss_rate(by=by),
    "log_average_miss_rate": lambda evaluation, by: evaluation.log_average_miss_rate(by=by),
    "worst_images": lambda evaluation, by: evaluation.worst_images(0.3, by=by),
    "label_suspects": lambda evaluation, by: evaluation.label_suspects(by=by),
}

BOX_TABLES = {
    "outcomes": lambda evaluation, _: evaluation.outcomes(0.4, 0.33),
    "matches": lambda evaluation, _: evaluation.matches(),
}

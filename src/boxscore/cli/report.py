"""`boxscore report`."""

from pathlib import Path

from boxscore.cli.options import split, threshold_of
from boxscore.cli.outputs import check_report
from boxscore.cli.terminal import Outcome, progress


def report(
    folder: Path,
    file: Path,
    /,
    *,
    pictures: Path | None = None,
    threshold: str | None = None,
    by: list[str] | None = None,
) -> Outcome:
    """Write the HTML report of a saved run.

    Parameters
    ----------
    folder
        A run that `evaluate --save` wrote.
    file
        The report to write.
    pictures
        The folder of pictures to show.
    threshold
        The score at which to count and show outcomes, or a file of thresholds.
    by
        Slice by these columns: label, size, or any of the images, classes or references.
    """
    from boxscore.api.evaluation import load
    from boxscore.text.display import printable

    check_report(file, pictures, folder.glob("*.parquet"))
    with progress() as step:
        step("Writing the report")
        load(folder).report(file, pictures=pictures, threshold=threshold_of(threshold), by=split(by) or None)
    return Outcome(printable(f"Wrote {file}"))

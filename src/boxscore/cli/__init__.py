"""The `boxscore` command. It imports the engine only once it has work, so that `--help` is quick."""

import sys
import traceback

from cyclopts import App, CycloptsError, Parameter

from boxscore.cli import compare, evaluate, rank, report
from boxscore.cli.streams import guarded_streams
from boxscore.cli.terminal import Outcome
from boxscore.errors import InputError

DONE, GATE_FAILED, BAD_INPUT, CRASHED = range(4)

app = App(
    name="boxscore", help="Evaluate object detectors.", default_parameter=Parameter(negative=(), show_default=False)
)
app.command(evaluate.evaluate, sort_key=0)
app.command(compare.compare, sort_key=1)
app.command(report.report, sort_key=2)
app.command(rank.rank, sort_key=3)


def main(arguments: list[str] | None = None) -> int:
    """Return the exit status."""
    with guarded_streams() as output:
        status = _run(arguments)
        output.flush()
        # A broken pipe is no fault: the reader, such as `head`, has seen enough.
        if output.failure and not isinstance(output.failure, BrokenPipeError):
            _complain(f"Cannot write to standard output: {output.failure.strerror}.")
            return status or BAD_INPUT
        return status


def _run(arguments: list[str] | None) -> int:
    try:
        outcome = app(arguments, exit_on_error=False, result_action="return_value")
        return _finish(outcome) if outcome else DONE
    except CycloptsError:  # Already reported.
        return BAD_INPUT
    except InputError as error:
        _complain(str(error))
        return BAD_INPUT
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException:  # A panic in Polars too. Python's own status would be 1, which is a failed gate's.
        traceback.print_exc()
        return CRASHED


def _finish(outcome: Outcome) -> int:
    print(outcome.text, flush=True)
    for failure in outcome.failures:
        _complain(failure)
    return GATE_FAILED if outcome.failures else DONE


def _complain(message: str) -> None:
    from boxscore.text.display import printable

    print("boxscore:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)

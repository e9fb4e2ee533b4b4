"""What a command shows while it works, and what it hands back."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol

_SECONDS_BETWEEN_LINES = 10


class Outcome(NamedTuple):
    text: str
    failures: Sequence[str] = ()  # A sentence for each gate that failed.


class Step(Protocol):
    def __call__(self, name: str, done: int = 0, total: int = 0, /) -> None: ...


@contextmanager
def progress() -> Iterator[Step]:
    """Gives a function that names the present step. A log gets only the long ones, now and then."""
    if not sys.stderr.isatty():
        yield _Log()
        return
    from rich.console import Console

    with Console(stderr=True).status("Working") as status:
        yield lambda name, done=0, total=0: status.update(f"{name}: {done} of {total}" if total else name)


class _Log:
    _quiet_until = 0.0

    def __call__(self, name: str, done: int = 0, total: int = 0) -> None:
        if total and (done == 0 or time.monotonic() > self._quiet_until):
            print(f"{name}: {done} of {total}", file=sys.stderr, flush=True)
            self._quiet_until = time.monotonic() + _SECONDS_BETWEEN_LINES

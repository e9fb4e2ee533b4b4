"""What a command shows while it works, and what it hands back."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple


class Outcome(NamedTuple):
    text: str
    failures: Sequence[str] = ()  # A sentence for each gate that failed.


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Gives a function that names the present step. Only a terminal shows it."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console

    with Console(stderr=True).status("Working") as status:
        yield status.update

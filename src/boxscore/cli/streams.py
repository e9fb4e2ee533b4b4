"""Standard output and error, guarded so that a failure to print is never taken for a failed gate."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO


class Guarded:
    """A stream that notes its first failure, and drops what it cannot write."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or io.StringIO()  # Python gives None for a stream that was closed from the start.
        self.failure: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._noting_failure():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._noting_failure():
            self._stream.flush()

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or error
            # Python flushes the stream again as it exits, and another failure there would change the exit status.
            with suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())


@contextmanager
def guarded_streams() -> Iterator[Guarded]:
    """Guard both streams, and give standard output's guard."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file gets UTF-8 on any system. A class name must not crash a terminal that cannot show it.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    output = Guarded(sys.stdout)
    with redirect_stdout(output), redirect_stderr(Guarded(sys.stderr)):
        yield output

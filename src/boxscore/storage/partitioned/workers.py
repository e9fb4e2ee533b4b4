"""Where the tasks run: here, a few at a time, or on Dask, which schedules and retries them."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from boxscore.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[str, int, int], object]  # A step's name, the tasks done, and how many there are.
_AT_ONCE = 3


@dataclass(frozen=True)
class Workers:
    client: Any = None
    progress: Progress | None = None

    def announce(self, step: str, done: int = 0, total: int = 0) -> None:
        if self.progress:
            self.progress(step, done, total)

    def map(self, step: str, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """The results in order. Once the user has closed the client, queries run here."""
        on_cluster = self.client is not None and self.client.status != "closed"
        results = self._on_cluster(task, items) if on_cluster else in_order(task, items)
        self.announce(step, 0, len(items))
        return self._announced(step, results, len(items))

    def _announced(self, step: str, results: Generator[Result, None, None], total: int) -> Iterator[Result]:
        for done, result in enumerate(results, start=1):
            try:
                self.announce(step, done, total)
            except BaseException as error:  # Running tasks end before the error goes on.
                results.throw(error)
            yield result

    def _on_cluster(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Generator[Result, None, None]:
        from distributed import KilledWorker

        # Dask would look inside an item for keys and tasks of its own.
        futures = deque(self.client.map(_call, [_Sealed(task, item) for item in items], pure=False))
        try:
            while futures:
                yield futures.popleft().result()
        except (KilledWorker, CancelledError) as error:
            raise InputError(
                f"The cluster gave up on a task: {error} If workers ran out of memory, lower part_size (--part-size)."
            ) from error
        finally:
            futures.clear()  # Dask drops the tasks that nobody waits for.


def in_order(task: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
    """A few at a time, so that some compute while others read or write. More would only take more memory."""
    pool, running, is_abandoned = ThreadPoolExecutor(_AT_ONCE), deque[Future[Result]](), False
    try:
        for item in items:
            running.append(pool.submit(task, item))
            if len(running) == _AT_ONCE:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except GeneratorExit:
        is_abandoned = True  # Perhaps by the garbage collector on one of these threads, which cannot wait for itself.
        raise
    finally:
        pool.shutdown(wait=not is_abandoned)


class _Sealed:
    def __init__(self, task: Callable[[Any], Any], item: Any) -> None:
        self.task, self.item = task, item


def _call(sealed: _Sealed) -> Any:
    return sealed.task(sealed.item)


def connected(scheduler: str) -> Any:
    """A client of the Dask scheduler at this address."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError('A scheduler needs Dask. Install boxscore with its extra: pip install ".[dask]".') from None
    try:
        return Client(scheduler, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error

"""Working through many files in threads, in a way that can be interrupted."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

from nunatak_sql.stopping import current_check

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    threads: int,
    on_interrupt: Callable[[], None] = lambda: None,
) -> list[Result]:
    """`work` on each item. After a failure or an interrupt, no further item is begun.

    On Ctrl-C, `on_interrupt` can cut short the items that are under way.
    """
    check, waiting = current_check(), deque(enumerate(items))
    results: dict[int, Result] = {}
    failures: dict[int, Exception] = {}

    def drain() -> None:
        while not failures:
            try:
                place, item = waiting.popleft()
            except IndexError:
                return
            try:
                check()
                results[place] = work(item)
            except Exception as error:
                failures[place] = error

    if threads < 2:
        drain()
    else:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(threads) as pool:
            try:
                for worker in [pool.submit(drain) for _ in range(threads)]:
                    worker.result()
            except KeyboardInterrupt:
                on_interrupt()
                raise
            finally:
                waiting.clear()
    if failures:
        raise failures[min(failures)]  # the same one, however the threads took turns
    return [results[place] for place in range(len(items))]

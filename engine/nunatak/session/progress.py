"""A line on standard error that shows a long statement is alive."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

DELAY_SECONDS = 1.0  # quicker statements show nothing, and never import rich
_REFRESH_SECONDS = 0.2


@contextmanager
def showing_progress(rows: Callable[[], int]) -> Iterator[None]:
    finished = threading.Event()
    painter = threading.Thread(target=_paint, args=(rows, finished), daemon=True)
    painter.start()
    try:
        yield
    finally:
        finished.set()
        painter.join()


def _paint(rows: Callable[[], int], finished: threading.Event) -> None:
    started = time.monotonic()
    if finished.wait(DELAY_SECONDS):
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    with Progress(
        BarColumn(),
        "{task.description}",
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as display:
        task = display.add_task("", total=None)
        while True:
            text = f"{time.monotonic() - started:.0f} s"
            if so_far := rows():
                text += f", {so_far:,} rows"
            display.update(task, description=text, refresh=True)
            if finished.wait(_REFRESH_SECONDS):
                return

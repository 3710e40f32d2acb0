"""A line on standard error that shows a long statement is alive."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from nunatak.session.activity import Activity

Running = Callable[[], Sequence[Activity]]

DELAY_SECONDS = 1.0  # quicker statements show nothing, and never import rich
_REFRESH_SECONDS = 0.2


@contextmanager
def showing_progress(running: Running) -> Iterator[None]:
    finished = threading.Event()
    painter = threading.Thread(target=_paint, args=(running, finished), daemon=True)
    painter.start()
    try:
        yield
    finally:
        finished.set()
        painter.join()


def describe_progress(
    activities: Sequence[Activity], seconds: float
) -> tuple[str, int, int | None]:
    """A phrase, the units of work that are done, and their total if it is known."""
    text = f"{seconds:.0f} s"
    if phase := next(filter(None, (activity.meter.phase for activity in activities)), None):
        of = "" if phase.total is None else f" of {phase.total:,}"
        return f"{text}, {phase.label}: {phase.done:,}{of}", phase.done, phase.total
    if so_far := sum(activity.rows for activity in activities):
        text += f", {so_far:,} rows"
    return text, 0, None


def _paint(running: Running, finished: threading.Event) -> None:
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
            text, done, total = describe_progress(running(), time.monotonic() - started)
            # A task cannot go back to having no total, so each picture has its own.
            display.remove_task(task)
            task = display.add_task(text, completed=done, total=total)
            if finished.wait(_REFRESH_SECONDS):
                return

"""A bar beneath the cell of a long statement."""

import contextvars
import threading
import time
from html import escape
from typing import Any, Self

from nunatak.notebook.grid import FAINT, Grid
from nunatak.session.progress import DELAY_SECONDS, Running, describe_progress

_REFRESH_SECONDS = 0.5


class ProgressBar:
    """Plain HTML that the kernel updates, so a front end needs no widgets. It leaves no trace."""

    def __init__(self, running: Running) -> None:
        self._running = running
        self._others = running()  # such as the connection's open streams
        self._first_rows: Grid | None = None
        self._finished = threading.Event()
        # The kernel tells from the context which cell an output belongs to.
        paint = contextvars.copy_context().run
        self._painter = threading.Thread(target=paint, args=(self._paint,), daemon=True)

    def show_rows(self, rows: Grid) -> None:
        self._first_rows = rows

    def __enter__(self) -> Self:
        self._painter.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._finished.set()
        self._painter.join()

    def _paint(self) -> None:
        started = time.monotonic()
        if self._finished.wait(DELAY_SECONDS):
            return
        from IPython import display

        displays: Any = display
        handle = displays.display(self._picture(started), raw=True, display_id=True)
        while not self._finished.wait(_REFRESH_SECONDS):
            handle.update(self._picture(started), raw=True)
        handle.update({"text/html": "", "text/plain": ""}, raw=True)

    def _picture(self, started: float) -> dict[str, str]:
        activities = [each for each in self._running() if each not in self._others]
        text, done, total = describe_progress(activities, time.monotonic() - started)
        share = f' value="{done}" max="{total}"' if total else ""
        bar = f'<progress{share}></progress> <span style="{FAINT}">Running: {escape(text)}</span>'
        rows = self._first_rows.html() if self._first_rows else ""
        return {"text/html": f"<div>{bar}</div>{rows}", "text/plain": f"Running: {text}"}

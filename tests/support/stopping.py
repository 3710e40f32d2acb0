"""Interrupting a statement from another thread, however busy the machine is."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import nunatak
from nunatak.execution.control import Control


@contextmanager
def interrupted_after(con: nunatak.Connection, seconds: float) -> Iterator[None]:
    """The time counts from the first wait for DataFusion: too early an interrupt stops nothing."""
    timer, once = threading.Timer(seconds, con.interrupt), threading.Lock()
    wait_for = Control.wait_for

    def starting(control: Control, pending: Any) -> Any:
        if once.acquire(blocking=False):
            timer.start()
        return wait_for(control, pending)

    with mock.patch.object(Control, "wait_for", starting):
        try:
            yield
        finally:
            timer.cancel()
    timer.join()

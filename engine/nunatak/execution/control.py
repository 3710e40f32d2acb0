"""Stopping a query, and carrying errors out of Python code that DataFusion calls."""

import atexit
import ctypes
import math
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, TypeVar

from nunatak_sql.errors import OutOfMemoryError, ProgrammingError, QueryInterruptedError
from nunatak_sql.stopping import stoppable

T = TypeVar("T")

_EXIT_WAIT_SECONDS = 5.0
_WIND_DOWN_SECONDS = 2.0
_WATCH_SECONDS = 0.05


class Controls:
    """Those still in use. Unlike a WeakSet, it can be listed while another thread adds to it."""

    def __init__(self) -> None:
        self._known: weakref.WeakKeyDictionary[Control, None] = weakref.WeakKeyDictionary()

    def add(self, control: "Control") -> None:
        self._known[control] = None

    def living(self) -> list["Control"]:
        # `keyrefs` copies in one step, so a signal handler meets no lock here.
        return [control for known in self._known.keyrefs() if (control := known())]


_thread = threading.local()
_controls = Controls()


class Control:
    """One query's stop flag, and the first error raised in its Python callbacks."""

    last_cancelled: ClassVar[float] = -math.inf  # when any query last left DataFusion at work

    def __init__(self) -> None:
        self.error: BaseException | None = None
        self.uses_python = False
        # Starts a watch on the process's memory, and gives its check.
        self.watch_memory: Callable[[], Callable[[], None]] = lambda: lambda: None
        self.waiting_for: Future[Any] | None = None
        self._callbacks: set[int] = set()
        _controls.add(self)

    def stop(self, reason: BaseException | None = None) -> None:
        if self.error is None:
            self.error = reason or QueryInterruptedError("The query was interrupted.")
        if (pending := self.waiting_for) is not None:
            pending.cancel()

    def check(self) -> None:
        if self.error is not None:
            raise self.error

    def wait_for(self, pending: Future[T]) -> T:
        """Its result, unless the query is stopped or outgrows memory meanwhile.

        Each wait is watched by itself, so that the rows that a caller keeps are not counted.
        """
        self.waiting_for = pending
        try:
            self.check()
            check_memory = None  # which a short wait does without
            while not pending.done():
                with suppress(TimeoutError):
                    return pending.result(_WATCH_SECONDS)
                check_memory = check_memory or self.watch_memory()
                try:
                    check_memory()
                except OutOfMemoryError as error:
                    self.stop(error)
                self.check()
            return pending.result()
        except CancelledError:
            self.check()
            raise
        except KeyboardInterrupt:
            self.stop()  # or Python code on DataFusion's threads would go on
            raise
        finally:
            self.waiting_for = None
            if pending.cancel():
                Control.last_cancelled = time.monotonic()

    @contextmanager
    def callback(self) -> Iterator[None]:
        """Wraps Python code on one of DataFusion's threads, which would flatten errors to text."""
        if self.error is not None:
            raise QueryInterruptedError("The query was stopped.")
        if not hasattr(_thread, "in_callback"):
            _keep_thread_state()
        self.uses_python = _thread.in_callback = True
        self._callbacks.add(threading.get_ident())
        try:
            with stoppable(self.check):
                yield
        except Exception as error:
            self.stop(error)
            raise
        finally:
            self._callbacks.discard(threading.get_ident())
            _thread.in_callback = False

    @property
    def busy(self) -> bool:
        return bool(self._callbacks)


def _keep_thread_state() -> None:
    """Python would drop a foreign thread's state, and its `threading.local`s, after each call.

    Libraries such as pyproj keep pointers into those, and crash. This hold is never released.
    """
    ctypes.pythonapi.PyGILState_Ensure()


def refuse_reentry() -> None:
    """DataFusion panics or hangs when one of its own threads calls it."""
    if getattr(_thread, "in_callback", False):
        raise ProgrammingError("A function or a stream that a query calls cannot run a query.")


@atexit.register
def _stop_everything() -> None:
    # The process aborts if DataFusion calls Python while the interpreter shuts down.
    controls = [control for control in _controls.living() if control.uses_python]
    for control in controls:
        control.stop()
    deadline = time.monotonic() + _EXIT_WAIT_SECONDS
    while controls:
        time.sleep(0.02)
        if not any(control.busy for control in controls) or time.monotonic() > deadline:
            break
    # Cancelled work takes a moment to end, and only then removes its spill files.
    while time.monotonic() < Control.last_cancelled + _WIND_DOWN_SECONDS:
        used = time.process_time()
        time.sleep(_WATCH_SECONDS)
        if time.process_time() - used < _WATCH_SECONDS / 20:
            return

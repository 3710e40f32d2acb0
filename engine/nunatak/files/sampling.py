"""Running a statement again when the first rows of a file gave a column too narrow a type."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from nunatak_sql.errors import DataError

_everything: ContextVar[bool] = ContextVar("everything", default=False)


class SampleTooSmallError(DataError):
    """A sound value, such as a code with a leading zero, needs a type that the sample did not."""


@contextmanager
def sampling_everything() -> Iterator[None]:
    """Readers that are opened in the block take their types from every row."""
    token = _everything.set(True)
    try:
        yield
    finally:
        _everything.reset(token)


def samples_everything() -> bool:
    return _everything.get()

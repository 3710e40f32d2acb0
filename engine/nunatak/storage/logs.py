"""Keeping the cloud clients from logging our requests."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_ours: ContextVar[bool] = ContextVar("is_ours", default=False)
_TALKATIVE = ("botocore", "aiobotocore", "s3fs", "gcsfs", "azure", "google", "httpx", "httpcore")


@contextmanager
def unlogged() -> Iterator[None]:
    """The clients log signed URLs and headers. Their use by the rest of the program still is."""
    token = _is_ours.set(True)
    try:
        yield
    finally:
        _is_ours.reset(token)


def filter_logs() -> None:
    """Call this once a client's modules are imported."""
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] in _TALKATIVE:
            logging.getLogger(name).addFilter(_is_anothers)


def _is_anothers(record: logging.LogRecord) -> bool:
    return not _is_ours.get()

"""The last line of defence: whatever a library raises reaches the user as one of our errors."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from nunatak.storage.secrets import without_secrets
from nunatak_sql.errors import (
    Error,
    InternalError,
    LimitExceededError,
    OperationalError,
    OutOfMemoryError,
    StorageError,
)


@contextmanager
def hiding_secrets(properties: Mapping[str, str]) -> Iterator[None]:
    """Also translates. A traceback shows an error's causes, so those that tell are cut off."""
    try:
        with translating():
            yield
    except Error as error:
        hide_secrets(error, properties)
        raise


def hide_secrets(error: Error, properties: Mapping[str, str]) -> None:
    error.args = (without_secrets(str(error), properties),)
    cause, seen = error.__cause__ or error.__context__, set()
    while cause is not None and id(cause) not in seen:
        if without_secrets(str(cause), properties) != str(cause):
            error.__cause__ = error.__context__ = None
        seen.add(id(cause))
        cause = cause.__cause__ or cause.__context__


@contextmanager
def translating() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except RecursionError:
        raise LimitExceededError("The statement is nested too deeply.") from None
    except MemoryError as error:
        raise OutOfMemoryError(f"The machine is out of memory. {error}".strip()) from error
    except OSError as error:
        raise StorageError(f"A file operation failed: {error}") from error
    except sqlite3.Error as error:
        raise OperationalError(f"The catalog failed: {error}") from error
    except BaseException as error:
        # A Rust panic derives from BaseException, as Ctrl-C does, and has no importable class.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise InternalError(
            f"Unexpected {type(error).__name__}: {error}\nThis is a bug in Nunatak."
        ) from error

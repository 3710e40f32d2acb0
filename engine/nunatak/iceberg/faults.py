"""Turning a parser's failure into an error that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager

from nunatak.storage.secrets import shown_location
from nunatak_sql.errors import CorruptFileError, Error, NotSupportedError


@contextmanager
def decoding(kind: str, path: str) -> Iterator[None]:
    """Damaged bytes can make a decoder raise anything; all of it means the same to the user."""
    try:
        yield
    except NotSupportedError as error:
        shown = shown_location(path)
        raise NotSupportedError(f"Cannot read the {kind} {shown}: {error}") from error
    except Error:
        raise
    except Exception as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise corrupt(kind, path, cause or type(error).__name__) from error


def corrupt(kind: str, path: str, cause: str) -> CorruptFileError:
    shown = shown_location(path)
    return CorruptFileError(f"The {kind} {shown} is cut off or corrupt: {cause.rstrip('.')}.")

"""What a format of text files, such as CSV, is given, and what it gives back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO, Protocol

import pyarrow as pa

from nunatak_sql.records import record
from nunatak_sql.tables import TableColumn


@record(slots=True, eq=False)
class InputFile:
    """`open` gives the decompressed bytes from the start, as often as asked. The caller closes it.

    The stream need not seek. `read(n)` is short only at the end, and fails with our own errors.
    """

    name: str  # for messages: it holds no secret
    open: Callable[[], BinaryIO]
    size: int | None = None  # of the decompressed bytes, if that is known
    path: str | None = None  # of a local file that holds just those bytes


@record(slots=True)
class Request:
    """`options` are the format's own, in lower case. It refuses those that it does not know.

    Their values are Python's: a struct or a map is a dict, a bare word in COPY is a string, and
    an option without a value is True.
    """

    files: Sequence[InputFile]  # at least one; they are meant to have the same columns
    options: Mapping[str, Any]
    target: Sequence[TableColumn] | None = None  # the columns that COPY FROM fills
    threads: int = 1
    time_zone: str = "UTC"
    check_interrupt: Callable[[], None] = lambda: None


class Reader(Protocol):
    """Files of one shape. With a `target`, it has those columns, in that order.

    A column may have another type than the target's, such as VARCHAR, and is then cast.
    """

    is_guessed: bool  # rows that were not looked at may need other types, and no option says so

    @property
    def columns(self) -> Sequence[TableColumn]: ...

    def batches(self, file: InputFile, positions: Sequence[int]) -> Iterator[pa.RecordBatch]:
        """Some `columns` of one of the files, in its order and in bounded memory.

        The arrays can be conformed to the columns' physical types, and their names do not matter.
        With no positions, only `num_rows` does. Several threads may call this at once, it may be
        called again for a file, and the iterator may be dropped early.
        """


OpenReader = Callable[[Request], Reader]


def misplaced_name(stored: Sequence[str], wanted: Sequence[str]) -> str | None:
    """A name that both have, but whose values would go into another column by position.

    >>> misplaced_name(["B", "a", "z"], ["a", "b", "c"]), misplaced_name(["a", "z"], ["a", "b"])
    ('B', None)
    """
    places = {name.lower(): at for at, name in enumerate(wanted)}
    return next((n for at, n in enumerate(stored) if places.get(n.lower(), at) != at), None)

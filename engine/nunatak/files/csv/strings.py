"""What the readers of values share."""

from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nunatak_sql.types import BOOLEAN, SqlType


class Notation(Protocol):
    """One way to write values. Both methods raise ValueError if any value does not fit."""

    @property
    def option(self) -> str:
        """What a user passes to choose it."""

    def narrowest(self, texts: pa.Array) -> SqlType:
        """The type that loses nothing of these values."""

    def read(self, texts: pa.Array, type: SqlType, is_declared: bool) -> pa.Array:
        """If the user declared the type, it may drop leading zeros and round, as a cast does."""


def parts(texts: pa.Array) -> tuple[Any, Any]:
    """The offsets and the bytes, for NumPy."""
    _, offsets, data = texts.buffers()
    edges = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    codes = np.frombuffer(data or b"", np.uint8)[edges[0] : edges[-1]]
    return (edges - edges[0] if edges[0] else edges), codes


def all_match(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(texts, f"^(?:{pattern})$"), min_count=0).as_py())


def any_match(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


class Truths:
    option = ""
    _TRUE, _FALSE = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0")

    def narrowest(self, texts: pa.Array) -> SqlType:
        # Letters alone may be codes, and "NO" is Norway.
        if not all_match(texts, "(?i:true|false)"):
            raise ValueError
        return BOOLEAN

    def read(self, texts: pa.Array, type: SqlType, is_declared: bool) -> pa.Array:
        words, count = pc.ascii_lower(texts), len(self._TRUE) if is_declared else 1
        places = pc.index_in(words, pa.array(self._TRUE[:count] + self._FALSE[:count]))
        if places.null_count > texts.null_count:
            raise ValueError
        return pc.less(places, count)


class Uuids:
    option = ""

    def narrowest(self, texts: pa.Array) -> SqlType:
        raise ValueError  # only ever declared

    def read(self, texts: pa.Array, type: SqlType, is_declared: bool) -> pa.Array:
        digits = pc.replace_substring(pc.ascii_trim(texts, "{}"), "-", "")
        if not all_match(digits, "[[:xdigit:]]{32}"):
            raise ValueError
        data = bytes.fromhex(parts(digits.fill_null("0" * 32))[1].tobytes().decode())
        buffers = [texts.is_valid().buffers()[1], pa.py_buffer(data)]
        return pa.Array.from_buffers(pa.binary(16), len(texts), buffers)

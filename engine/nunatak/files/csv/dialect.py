"""How fields are separated and quoted, and where rows end."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np


class Dialect:
    """pyarrow accepts any quoting, so that a lost quote would swallow rows. This is strict."""

    def __init__(self, delim: str, quote: str, escape: str, comment: str, trim: bool) -> None:
        self.delim, self.quote, self.comment = delim.encode(), quote.encode(), comment.encode()
        self.escape = escape.encode() or self.quote
        self.padding = b" \t".replace(self.delim, b"") if trim else b""
        d, q, e = (
            rb"\x%02x" % ord(mark or b"\n") for mark in (self.delim, self.quote, self.escape)
        )
        pad = b"[%s]*" % self.padding if trim else b""
        inside = rb"[^%s]|%s%s" % (q, q, q) if e == q else rb"[^%s%s]|%s[\x00-\xff]" % (q, e, e)
        self._opened = b"%s%s(?:%s)*" % (pad, q, inside)
        bare = rb"[^%s\r\n]*" % d
        if quote:
            start = rb"[^%s%s%s\r\n]" % (d, q, self.padding)
            self._field = b"%s%s%s|%s(?:%s%s)?" % (self._opened, q, pad, pad, start, bare)
        else:
            self._field = bare
        self._fields = b"(?:(?:%s)%s)*" % (self._field, d)
        self._remark = rb"\x%02x[^\r\n]*" % ord(comment) if comment else b""

    def whole_rows(self, text: bytes) -> tuple[int, bool]:
        """Where the well-formed rows end, and whether pyarrow can take them as they are."""
        has_remarks = bool(self.comment) and self.comment in text
        if not self.quote or self.quote not in text:
            return len(text), not has_remarks
        if self.escape == self.quote and not has_remarks and (end := self._regular_end(text)):
            return end, True
        end = self._rows.match(text).end()
        is_padded = any(
            bytes([space]) + self.quote in text or self.quote + bytes([space]) in text
            for space in self.padding
        )
        return end, not (has_remarks or is_padded) and self.escape == self.quote

    def is_unfinished(self, text: bytes) -> bool:
        """Whether this is the start of a row, up to the middle of a quoted field."""
        return bool(self._unfinished.fullmatch(text))

    def rows(self, text: bytes) -> Iterator[tuple[int, list[bytes]]]:
        """Each well-formed row's offset and its fields, trimmed but still quoted. This is slow."""
        for line in self._line.finditer(text):
            row = line[0].rstrip(b"\r\n")
            if self.comment and row.startswith(self.comment):
                continue
            if self.quote and self.quote in row:
                fields = self._split.findall(row + self.delim)
            else:
                fields = row.split(self.delim)
            yield line.start(), [field.strip(self.padding) for field in fields]

    def unquoted(self, field: bytes) -> bytes:
        if not self.quote or not field.startswith(self.quote):
            return field
        if self.escape == self.quote:
            return field[1:-1].replace(2 * self.quote, self.quote)
        marks = re.escape(self.escape), re.escape(self.quote + self.escape)
        return re.sub(b"%s([%s])" % marks, rb"\1", field[1:-1])

    def requoted(self, field: bytes) -> bytes:
        """The field with doubled quotes in place of escapes."""
        if not self.quote or not field.startswith(self.quote):
            return field
        return self.quote + self.unquoted(field).replace(self.quote, 2 * self.quote) + self.quote

    def _regular_end(self, text: bytes) -> int:
        """The end of the last row, if quotes take turns to open and close fields. Otherwise 0."""
        codes = np.frombuffer(text, np.uint8)
        quotes = np.flatnonzero(codes == ord(self.quote))
        is_edge = np.zeros(256, bool)
        is_edge[list(self.delim + self.quote + b"\r\n")] = True
        # The text ends with a line break, which index -1 finds too.
        if not (is_edge[codes[quotes[::2] - 1]].all() and is_edge[codes[quotes[1::2] + 1]].all()):
            return 0
        end = len(text)
        while (before := int(np.searchsorted(quotes, end))) % 2:
            opening = int(quotes[before - 1])
            feed = text.rfind(b"\n", 0, opening)
            end = max(feed, text.rfind(b"\r", feed + 1, opening)) + 1
        return end

    @cached_property
    def _row(self) -> bytes:
        remark = self._remark + b"|" if self._remark else b""
        return rb"(?:%s%s(?:%s))(?:\r\n|\n|\r)" % (remark, self._fields, self._field)

    @cached_property
    def _rows(self) -> Any:
        return _linear(b"(?:%s)*" % self._row)

    @cached_property
    def _unfinished(self) -> Any:
        return _linear(self._fields + self._opened)

    @cached_property
    def _line(self) -> re.Pattern[bytes]:
        return re.compile(_possessive(self._row))

    @cached_property
    def _split(self) -> re.Pattern[bytes]:
        return re.compile(_possessive(rb"(%s)\x%02x" % (self._field, ord(self.delim))))


def _possessive(pattern: bytes) -> bytes:
    """The grammar never needs to backtrack, and Python would keep a stack for it."""
    return pattern.replace(b"*", b"*+")


def _linear(pattern: bytes) -> Any:
    import re2

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    return re2.compile(pattern, options)

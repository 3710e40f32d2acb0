"""Cutting a JSON file into blocks of whole records."""

import codecs
import json
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nunatak.files.format import InputFile
from nunatak.files.json import values
from nunatak.files.json.options import JsonOptions
from nunatak.kernels import json_records as kernels
from nunatak.kernels.json_records import Integers
from nunatak.terminal import printable
from nunatak.variants import tape
from nunatak_sql.errors import DataError

BLOCK_BYTES = 2**20
_BLOCK_RECORDS = 2**16
_SHOWN_CHARACTERS = 40


@dataclass(frozen=True)
class Block:
    """UTF-8, with only white space between its records."""

    file: str
    line: int  # of the first byte
    data: bytes
    records: Integers  # a start and an end for each
    long_numbers: Integers  # likewise

    def __len__(self) -> int:
        return len(self.records)

    def part(self, start: int, stop: int) -> "Block":
        return replace(self, records=self.records[start:stop])

    def place(self, offset: int) -> str:
        line = self.line + self.data.count(b"\n", 0, offset)
        return f"{self.file}, line {line}"

    def holds_only_objects(self) -> bool:
        return bool((tape.frozen(self.data)[self.records[:, 0]] == ord("{")).all())

    @cached_property
    def _long_texts(self) -> tuple[pa.Array, pa.Array]:
        """Of the integers, and of the other numbers."""
        starts, ends = self.long_numbers.T
        texts = tape.gather(tape.frozen(self.data), (starts, ends)).view(pa.string())
        is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-"))
        return texts.filter(is_whole), texts.filter(pc.invert(is_whole))

    @property
    def has_long_integers(self) -> bool:
        return len(self.long_numbers) > 0 and len(self._long_texts[0]) > 0

    @cached_property
    def has_inexact_fractions(self) -> bool:
        """Whether a double would lose digits of a number that has a fraction or an exponent."""
        if not len(self.long_numbers):
            return False
        texts = self._long_texts[1]
        shortest = texts.cast(pa.float64()).cast(pa.string())
        doubtful = texts.filter(pc.not_equal(texts, shortest)).unique().to_pylist()
        return not all(map(values.fits_double, doubtful))

    def parse(self, ignore_errors: bool = False) -> list[Any]:
        """The records as Python values. With `ignore_errors`, a malformed one is None."""
        parsed = []
        for start, end in self.records.tolist():
            try:
                parsed.append(values.parse(self.data[start:end].decode()))
            except ValueError as error:
                if not ignore_errors:
                    raise self._malformed(start, error) from None
                parsed.append(None)
        return parsed

    def _malformed(self, start: int, error: ValueError) -> DataError:
        if not isinstance(error, json.JSONDecodeError):
            return DataError(f"{self.place(start)}: a number has thousands of digits.")
        at = start + len(error.doc[: error.pos].encode())
        if error.pos == len(error.doc) and error.doc[-1] in "[{":
            depth = sum(map(error.doc.count, "[{")) - sum(map(error.doc.count, "]}"))
            if depth > kernels.MAX_DEPTH:
                return DataError(f"{self.place(at)}: JSON nests over {kernels.MAX_DEPTH} levels.")
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        before = error.doc[: error.pos].rstrip()[-_SHOWN_CHARACTERS:].rpartition("\n")[2].strip()
        found = error.doc[error.pos :][:_SHOWN_CHARACTERS].partition("\n")[0].strip()
        message = f"malformed JSON: {cause[0].lower()}{cause[1:]}"
        message += f" after `{printable(before)}`" if before else ""
        message += f", at `{printable(found)}`" if found else ", at the end of the text"
        if newlines := self.data.count(b"\n", start, at):
            first = self.line + self.data.count(b"\n", 0, at) - newlines
            message += f", in the record that starts on line {first}"
        return DataError(f"{self.place(at)}: {message}.")


def read_blocks(
    file: InputFile, options: JsonOptions, check_interrupt: Callable[[], None]
) -> Generator[Block, None, None]:
    with closing(file.open()) as stream:
        source = _Utf8(stream, file.name, options.encoding)
        data = source.read(BLOCK_BYTES)
        while not source.is_over and not data.removeprefix(codecs.BOM_UTF8).strip():
            data += source.read(BLOCK_BYTES)
        state, by_line = _layout(data, options)
        line = 1
        while data or not source.is_over:
            check_interrupt()
            used, state, records, numbers, is_stuck = _split(data, state, source.is_over, by_line)
            block = Block(file.name, line, bytes(memoryview(data)[:used]), records, numbers)
            if len(block):
                _check_utf8(block)
                yield block
            line += block.data.count(b"\n")
            del data[:used]
            if is_stuck:
                raise DataError(f"{file.name}, line {line}: {_STUCK[state]}")
            if len(block) == _BLOCK_RECORDS:
                continue
            if len(data) > options.maximum_object_size:
                raise _too_large(file.name, line, options.maximum_object_size)
            data += source.read(max(BLOCK_BYTES, len(data)))
        if state in (kernels.ELEMENT, kernels.AFTER_ELEMENT):
            raise DataError(
                f"{file.name}, line {line}: the array has no closing bracket. "
                "The file may have been cut off."
            )


_STUCK = {
    kernels.OPENING: "the file does not start with an array. Leave out format = 'array'.",
    kernels.AFTER_ELEMENT: "malformed JSON: a comma or the array's closing bracket is missing.",
    kernels.NOTHING: "text follows the end of the array. "
    "If each array is a row, say format = 'unstructured'.",
}


def _split(
    data: bytearray, state: int, is_last: bool, by_line: bool
) -> tuple[int, int, Integers, Integers, bool]:
    records = np.empty((min(len(data), _BLOCK_RECORDS), 2), np.int64)
    numbers = np.empty((len(data) // 4 + 1, 2), np.int64)
    used, state, count, kept, is_stuck = kernels.split(
        np.frombuffer(data, np.uint8), state, is_last, by_line, records, numbers
    )
    return used, state, records[:count].copy(), numbers[:kept].copy(), is_stuck


def _layout(head: bytearray, options: JsonOptions) -> tuple[int, bool]:
    """The first state, and whether a line break ends a malformed record."""
    if options.format != "auto":
        state = kernels.OPENING if options.format == "array" else kernels.VALUE
        return state, options.format == "newline_delimited"
    records = _split(head.copy(), kernels.VALUE, True, False)[2][:2].tolist()
    if not records:
        return kernels.VALUE, False
    start, end = records[0]
    if head[start] == ord("[") and (len(records) == 1 or head[records[1][0]] != ord("[")):
        return kernels.OPENING, False
    return kernels.VALUE, options.ignore_errors and b"\n" not in head[start:end]


def _check_utf8(block: Block) -> None:
    try:
        if not block.data.isascii():
            block.data.decode()
    except UnicodeDecodeError as error:
        raise DataError(
            f"{block.place(error.start)}: the text is not UTF-8. "
            "Name its encoding, as in encoding = 'windows-1252'."
        ) from None


def _too_large(file: str, line: int, limit: int) -> DataError:
    return DataError(
        f"{file}, line {line}: the record that starts here is over {limit:,} bytes long. "
        "It lacks a closing bracket, or else maximum_object_size must be raised."
    )


class _Utf8:
    """A stream's text as UTF-8."""

    def __init__(self, stream: BinaryIO, name: str, encoding: str | None) -> None:
        self._stream, self._name, self._lines = stream, name, 1
        self._head = stream.read(4)
        self._encoding = encoding or json.detect_encoding(self._head)
        self._decoder = codecs.getincrementaldecoder(self._encoding)()
        self.is_over = False

    def read(self, size: int) -> bytearray:
        chunk = self._stream.read(size)
        self.is_over = len(chunk) < size
        chunk, self._head = self._head + chunk, b""
        if self._encoding.startswith("utf-8"):
            return bytearray(chunk)
        try:
            text = self._decoder.decode(chunk, self.is_over)
            self._lines += text.count("\n")
            return bytearray(text, "utf-8")
        except UnicodeError as error:
            good = chunk[: getattr(error, "start", 0)].decode(self._encoding, "replace")
            line = self._lines + good.count("\n")
            raise DataError(
                f"{self._name}, line {line}: the text is not valid {self._encoding}."
            ) from None

"""JSON files as batches of rows."""

import json
import sys
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import pyarrow as pa

from nunatak.files.ahead import in_order
from nunatak.files.format import InputFile, Reader, Request
from nunatak.files.json.blocks import Block, read_blocks
from nunatak.files.json.by_value import BadValueError, Builder
from nunatak.files.json.columnar import read_columns
from nunatak.files.json.options import read_options
from nunatak.files.json.shapes import Layout, Shape
from nunatak.files.sampling import SampleTooSmallError, samples_everything
from nunatak.terminal import printable
from nunatak_sql import types
from nunatak_sql.bind.scope import made_unique
from nunatak_sql.errors import DataError, ProgrammingError
from nunatak_sql.tables import TableColumn
from nunatak_sql.types import Kind, SqlType

# The sample goes on until it has both.
_SAMPLE_RECORDS = 20_480
_SAMPLE_BYTES = 16 * 2**20


def open_reader(request: Request) -> Reader:
    return _JsonReader(request)


class _JsonReader:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._options = options = read_options(request.options)
        declared = options.columns
        if request.target is not None:
            if declared:
                raise ProgrammingError("COPY takes its columns from the table, not from an option.")
            declared = {column.name: _readable(column.type) for column in request.target}
        elif not (declared or options.auto_detect):
            raise ProgrammingError("With auto_detect = false, JSON needs the option columns.")
        ignores_keys = options.ignore_unknown_keys or options.columns is not None
        self._builder = Builder(request.time_zone, ignores_keys, options.ignore_errors)
        if options.maximum_depth == 0 and options.records is None:
            self._options = options = replace(options, records=False)
        if samples_everything() and options.sample_size is None and not declared:
            self._options = options = replace(options, sample_size=sys.maxsize)
        self.is_guessed = False
        shape = self._sample(is_brief=bool(declared), may_skip=True)
        if shape.needs_decimals and not declared:  # whose scale depends on every number
            shape = self._sample(is_brief=False, may_skip=False)
        self._has_records = self._are_records(shape, declared)
        self._row = self._layout(shape, declared)
        pairs = zip(self._row.type.names, self._row.type.children, strict=True)
        self.columns = [TableColumn(name, type) for name, type in pairs]

    def _blocks(self, file: InputFile) -> "closing[Generator[Block, None, None]]":
        return closing(read_blocks(file, self._options, self._request.check_interrupt))

    def _sample(self, is_brief: bool, may_skip: bool) -> Shape:
        options, shape = self._options, Shape(self._options)
        size = total = 0
        files = self._request.files
        is_whole = options.sample_size == sys.maxsize
        is_cut = len(files) > options.maximum_sample_files
        for file in files if is_whole else files[: options.maximum_sample_files]:
            count = 0
            with self._blocks(file) as blocks:
                for block in blocks:
                    if options.sample_size:
                        block = block.part(0, min(len(block), options.sample_size - count))
                    if not (may_skip and self._adds_nothing(block, shape)):
                        shape.observe(block.parse(options.ignore_errors))
                    count, total = count + len(block), total + len(block)
                    size += len(block.data)
                    if options.sample_size:
                        if count >= options.sample_size:
                            break
                    elif is_brief or (total >= _SAMPLE_RECORDS and size >= _SAMPLE_BYTES):
                        is_cut = is_cut or is_brief or next(blocks, None) is not None
                        break
        self.is_guessed = is_cut and not is_brief and options.sample_size is None
        return shape

    def _adds_nothing(self, block: Block, shape: Shape) -> bool:
        if shape.kinds != {dict} or not shape.members or block.has_long_integers:
            return False
        row = shape.detected_fields("", list(shape.members), is_final=False)
        positions = range(len(row.keys))
        return read_columns(block, row, positions, "UTC", False, takes_documents=False) is not None

    def _are_records(self, shape: Shape, declared: Mapping[str, SqlType] | None) -> bool:
        """Whether each key is a column, or else each value a row of one column."""
        if self._options.records is False and declared and len(declared) > 1:
            raise ProgrammingError("With records = false, JSON fills exactly one column.")
        if self._options.records is not None:
            return self._options.records
        if not declared:
            return shape.kinds == {dict} and bool(shape.members) and not shape.has_countless_keys
        (name, type), *others = declared.items()
        if others or name.lower() in map(str.lower, shape.members):
            return True
        takes_documents = self._request.target and type.kind in (Kind.JSON, Kind.VARIANT)
        return dict in shape.kinds and not takes_documents

    def _layout(self, shape: Shape, declared: Mapping[str, SqlType] | None) -> Layout:
        try:
            if self._has_records and declared:
                return shape.declared(types.struct_of(*declared.items()), "")
            if self._has_records:
                if not shape.members:
                    raise DataError("There is no object with keys. Leave out records = true.")
                return shape.detected_fields("", _column_names(list(shape.members)), True)
            name = next(iter(declared or ["json"]))
            value = shape.declared(declared[name], name) if declared else shape.detected("")
            return Layout(types.struct_of((name, value.type)), (value,))
        except DataError as error:
            raise DataError(f"{self._request.files[0].name}: {printable(str(error))}") from None

    def batches(self, file: InputFile, positions: Sequence[int]) -> Iterator[pa.RecordBatch]:
        with self._blocks(file) as blocks:
            convert = partial(self._batch, positions=positions)
            yield from in_order(convert, blocks, self._request.threads)

    def _batch(self, block: Block, positions: Sequence[int]) -> pa.RecordBatch:
        arrays, builder = None, self._builder
        if self._has_records:
            arrays = read_columns(block, self._row, positions, builder.zone, builder.ignores_keys)
        if arrays is None:
            try:
                arrays = self._by_value(block, positions)
            except BadValueError as error:
                raise self._located(block, positions, error) from None
        if not arrays:
            return pa.record_batch([pa.nulls(len(block))], ["rows"]).select([])
        return pa.record_batch(arrays, [self.columns[i].name for i in positions])

    def _by_value(self, block: Block, positions: Sequence[int]) -> list[pa.Array]:
        values, builder = block.parse(self._options.ignore_errors), self._builder
        if not self._has_records:
            return [builder.array(values, self._row.children[0], "") for _ in positions]
        objects = builder.objects(values, self._row, "")
        return [builder.field(objects, self._row, i, "") for i in positions]

    def _located(self, block: Block, positions: Sequence[int], error: BadValueError) -> DataError:
        """The error of the first record at fault, found by halving."""
        while len(block) > 1:
            half = len(block) // 2
            try:
                self._by_value(block.part(0, half), positions)
                block = block.part(half, len(block))
            except BadValueError as earlier:
                block, error = block.part(0, half), earlier
        try:
            self._by_value(block, positions)
        except BadValueError as own:
            error = own
        at, end = block.records[0].tolist()
        key = json.dumps(error.path.rpartition(".")[2], ensure_ascii=False).encode()
        if block.data.count(key, at, end) == 1:  # a record may have many lines
            at = block.data.index(key, at, end)
        named = f', key "{error.path}"' if error.path else ""
        may_help = error.is_surprise and self._options.sample_size is None
        kind = SampleTooSmallError if may_help else DataError
        return kind(block.place(at) + printable(f"{named}: {error}"))


def _readable(type: SqlType) -> SqlType:
    """Shapes are read as WKT, which COPY then casts."""
    if type.is_spatial:
        return types.VARCHAR
    return replace(type, children=tuple(map(_readable, type.children)))


def _column_names(keys: list[str]) -> list[str]:
    return made_unique([key or f"C{position}" for position, key in enumerate(keys)])

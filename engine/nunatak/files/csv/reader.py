"""Names the columns of CSV files, samples them for their types, and streams their rows."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nunatak.files.ahead import in_order
from nunatak.files.csv.blocks import Block, blocks_of
from nunatak.files.csv.columns import Column, MisfitError, Notations
from nunatak.files.csv.layout import Layout, find_layout
from nunatak.files.csv.options import CsvOptions, read_options
from nunatak.files.format import InputFile, Reader, Request, misplaced_name
from nunatak.files.sampling import SampleTooSmallError, samples_everything
from nunatak_sql import types
from nunatak_sql.bind.scope import made_unique
from nunatak_sql.errors import BindError, DataError, NotSupportedError, suggestion
from nunatak_sql.tables import TableColumn
from nunatak_sql.types import SqlType

_SAMPLED_FILES = 10
_TEXTS = (types.VARCHAR, types.BLOB)


def open_reader(request: Request) -> Reader:
    return _CsvReader(request)


class _CsvReader:
    def __init__(self, request: Request) -> None:
        self._request, self._options = request, read_options(request.options)
        options, self._layouts = self._options, dict[InputFile, Layout]()
        given = options.columns
        if request.target is not None:
            if options.columns or options.names or options.types:
                raise BindError("COPY FROM takes its columns from the table, not from options.")
            given = {column.name: column.type for column in request.target}
        self._given = list(given) if given else None
        first = next((file for file in request.files if self._layout(file).width), None)
        if first is None and not given:
            raise DataError(
                f"{request.files[0].name} is empty. Pass columns to read it as no rows."
            )
        layout = self._layout(first or request.files[0])
        self._header = _unique_names(layout.header or [""] * layout.width)
        self._names = self._given or _renamed(self._header, options.names)
        declared = list(given.values()) if given else _declared_types(self._names, options)
        notations = Notations(options, request.time_zone)
        for type in filter(None, declared if request.target is None else ()):
            if type != types.VARCHAR and not notations.of(type):
                raise NotSupportedError(
                    f"read_csv cannot give a {type}. Read the column as VARCHAR, and cast it."
                )
        self._columns = [Column(type, notations, layout.dialect.delim == b",") for type in declared]
        self._is_sampled = options.sample_size != -1 and not samples_everything()
        self.is_guessed = False
        self._survey()
        self.columns = [
            TableColumn(name, column.type)
            for name, column in zip(self._names, self._columns, strict=True)
        ]

    def batches(self, file: InputFile, positions: Sequence[int]) -> Iterator[pa.RecordBatch]:
        places = self._places(file)

        def convert(block: Block) -> pa.RecordBatch:
            self._request.check_interrupt()
            if not positions:
                return pa.record_batch(block.columns([0]), names=["any"]).select([])
            texts = self._texts(block, positions, places)
            arrays = [
                self._values(block, position, places[position], text)
                for position, text in zip(positions, texts, strict=True)
            ]
            return pa.record_batch(arrays, names=[self._names[p] for p in positions])

        with self._blocks(file) as blocks:
            yield from in_order(convert, blocks, self._request.threads // len(self._request.files))

    def _blocks(self, file: InputFile) -> "closing[Generator[Block, None, None]]":
        layout, options, target = self._layout(file), self._options, self._request.target
        if target and layout.is_exported:  # so that COPY FROM undoes COPY TO
            exact: dict[str, Any] = {"allow_quoted_nulls": False}
            if all(column.nullable for column in target):
                exact["skip_empty_rows"] = False
            given = self._request.options
            options = replace(options, **{k: v for k, v in exact.items() if k not in given})
        return closing(blocks_of(file, layout, options))

    def _texts(
        self, block: Block, positions: Sequence[int], places: Sequence[int]
    ) -> list[pa.Array]:
        texts = block.columns([places[position] for position in positions])
        target = self._request.target
        if target and self._options.allow_quoted_nulls and not block.options.allow_quoted_nulls:
            nulls = pa.array(self._options.nullstr, pa.string())
            for at, position in enumerate(positions):
                # Only in text can "" be a value.
                if target[position].type not in _TEXTS and block.has_quotes:
                    is_null = pc.is_in(texts[at], nulls)
                    if is_null.true_count:
                        texts[at] = pc.if_else(is_null, None, texts[at])
        return texts

    def _values(self, block: Block, position: int, place: int, texts: pa.Array) -> pa.Array:
        try:
            return self._columns[position].read(texts)
        except MisfitError as misfit:
            text = texts[misfit.row].as_py()
            shown = text[:60] + "..." * (len(text) > 60)
            may_help = misfit.more_rows_may_help and self._is_sampled
            raise (SampleTooSmallError if may_help else DataError)(
                f"Line {block.line_of(misfit.row, place):,} of {block.name}, column "
                f"{self._names[position]!r}: {shown!r} {misfit.fault}"
            ) from None

    def _survey(self) -> None:
        """Show the columns a sample, and then more rows for as long as any is in doubt."""
        files = self._request.files
        sampled = _SAMPLED_FILES if self._is_sampled else len(files)
        for index, file in enumerate(files):
            rows, wanted = 0, self._unsettled(index < sampled)
            if not wanted:
                self._note_unseen_rows()
                return
            places = self._places(file)
            with self._blocks(file) as blocks:
                for block in blocks:
                    self._request.check_interrupt()
                    texts = self._texts(block, wanted, places)
                    for position, text in zip(wanted, texts, strict=True):
                        self._columns[position].see(text)
                    rows += len(texts[0])
                    is_short = not self._is_sampled or rows < self._options.sample_size
                    if not (wanted := self._unsettled(is_short and index < sampled)):
                        if not self._given and next(blocks, None):
                            self._note_unseen_rows()
                        break
        self._unsettled(False)

    def _note_unseen_rows(self) -> None:
        if self._is_sampled and "sample_size" not in self._request.options and not self._given:
            self.is_guessed = not all(column.is_text for column in self._columns)

    def _unsettled(self, is_sampling: bool) -> list[int]:
        columns = list(enumerate(self._columns))
        if is_sampling:
            return [position for position, column in columns if not column.is_text]
        proven = {column.proven for column in self._columns if column.proven}
        for column in self._columns:
            column.follow(proven)
        return [position for position, column in columns if column.is_in_doubt]

    def _layout(self, file: InputFile) -> Layout:
        if file not in self._layouts:
            self._layouts[file] = find_layout(file, self._options, self._given)
        return self._layouts[file]

    def _places(self, file: InputFile) -> Sequence[int]:
        """Where the file has each column: by name if it has the same names, else in order."""
        layout, count = self._layout(file), len(self._names)
        header = _unique_names(layout.header or ())
        if layout.width and layout.width != count:
            has = f" ({', '.join(map(repr, header))})" if header else ""
            raise DataError(
                f"{file.name} has {layout.width} columns{has}, but {count} are expected "
                f"({', '.join(map(repr, self._names))})."
            )
        found = {name.lower(): place for place, name in enumerate(header)}
        names = self._names if self._request.target else self._header
        if not self._options.columns and all(name.lower() in found for name in names):
            return [found[name.lower()] for name in names]
        if header and not self._given and not self._options.names:
            raise DataError(
                f"{file.name} has the columns {header}, but the first file has {self._header}. "
                "Pass union_by_name=true to combine them."
            )
        if self._request.target and (name := misplaced_name(header, self._names)):
            raise DataError(
                f"COPY fills ({', '.join(self._names)}) by position, but {file.name} has "
                f"{name!r} in another place: ({', '.join(header)}). List the columns after the "
                "table's name, in the file's order."
            )
        return range(count)


def _unique_names(header: Sequence[str]) -> list[str]:
    """
    >>> _unique_names(["a", "", "A"])
    ['a', 'column1', 'A_1']
    """
    digits = len(str(len(header) - 1))
    return made_unique([cell or f"column{place:0{digits}}" for place, cell in enumerate(header)])


def _renamed(header: list[str], names: Sequence[str]) -> list[str]:
    if len(names) > len(header):
        raise BindError(f"The option names has {len(names)} names for {len(header)} columns.")
    return _unique_names([*names, *header[len(names) :]])


def _declared_types(names: list[str], options: CsvOptions) -> list[SqlType | None]:
    other = types.VARCHAR if options.all_varchar or not options.auto_detect else None
    if not isinstance(options.types, Mapping):
        if len(options.types) > len(names):
            raise BindError(f"The option types has more types than the {len(names)} columns.")
        return [*options.types, *[other] * (len(names) - len(options.types))]
    for name in options.types:
        if name.lower() not in map(str.lower, names):
            raise BindError(f'The file has no column "{name}".{suggestion(name, names)}')
    chosen = {name.lower(): type for name, type in options.types.items()}
    return [chosen.get(name.lower(), other) for name in names]

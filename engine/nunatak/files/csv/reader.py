"""Names the columns of CSV files, samples them for their types, and streams their rows."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import islice

import pyarrow as pa

from nunatak.files.csv.blocks import Block, blocks_of
from nunatak.files.csv.columns import Column, MisfitError, Notations
from nunatak.files.csv.layout import Layout, find_layout
from nunatak.files.csv.options import Options, read_options
from nunatak.files.format import InputFile, Reader, Request
from nunatak.files.sampling import SampleTooSmallError, samples_everything
from nunatak_sql import types
from nunatak_sql.errors import BindError, DataError, NotSupportedError, suggestion
from nunatak_sql.tables import TableColumn
from nunatak_sql.types import SqlType

_SAMPLED_FILES = 10
_MAX_THREADS = 8  # one thread cannot cut blocks for more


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
        self._survey()
        self.columns = [
            TableColumn(name, column.type)
            for name, column in zip(self._names, self._columns, strict=True)
        ]

    def batches(self, file: InputFile, positions: Sequence[int]) -> Iterator[pa.RecordBatch]:
        places = self._places(file)

        def convert(block: Block) -> pa.RecordBatch:
            self._request.check_interrupt()
            texts = block.columns([places[position] for position in positions] or [0])
            if not positions:
                return pa.record_batch(texts, names=["any"]).select([])
            arrays = [
                self._values(block, position, places[position], text)
                for position, text in zip(positions, texts, strict=True)
            ]
            return pa.record_batch(arrays, names=[self._names[p] for p in positions])

        threads = min(self._request.threads // len(self._request.files), _MAX_THREADS)
        with closing(blocks_of(file, self._layout(file), self._options)) as blocks:
            yield from _in_order(convert, blocks, threads)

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
                return
            places = self._places(file)
            with closing(blocks_of(file, self._layout(file), self._options)) as blocks:
                for block in blocks:
                    self._request.check_interrupt()
                    texts = block.columns([places[position] for position in wanted])
                    for position, text in zip(wanted, texts, strict=True):
                        self._columns[position].see(text)
                    rows += len(texts[0])
                    is_short = not self._is_sampled or rows < self._options.sample_size
                    if not (wanted := self._unsettled(is_short and index < sampled)):
                        break
        self._unsettled(False)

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
        return range(count)


def _in_order(
    convert: Callable[[Block], pa.RecordBatch], blocks: Iterator[Block], threads: int
) -> Iterator[pa.RecordBatch]:
    """Convert a few blocks ahead. A small file starts no threads."""
    yield from map(convert, islice(blocks, 1 if threads > 1 else None))
    pending: deque[Future[pa.RecordBatch]] = deque()
    with ThreadPoolExecutor(max(threads, 1), "nunatak-csv") as pool:
        for block in blocks:
            pending.append(pool.submit(convert, block))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()


def _unique_names(header: Sequence[str]) -> list[str]:
    """
    >>> _unique_names(["a", "", "A"])
    ['a', 'column1', 'A_1']
    """
    digits, taken, names = len(str(len(header) - 1)), set[str](), []
    for place, cell in enumerate(header):
        name = stem = cell or f"column{place:0{digits}}"
        count = 0
        while name.lower() in taken:
            count += 1
            name = f"{stem}_{count}"
        taken.add(name.lower())
        names.append(name)
    return names


def _renamed(header: list[str], names: Sequence[str]) -> list[str]:
    if len(names) > len(header):
        raise BindError(f"The option names has {len(names)} names for {len(header)} columns.")
    return _unique_names([*names, *header[len(names) :]])


def _declared_types(names: list[str], options: Options) -> list[SqlType | None]:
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

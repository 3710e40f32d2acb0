"""Scans of files that belong to no table."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from nunatak.execution.expressions.writer import ExpressionWriter
from nunatak.execution.scans.native import loose_select, reads_natively
from nunatak.execution.stage import Stage
from nunatak.files.parquet import COMPARISONS, ParquetFile, Test, read_footers
from nunatak.files.table import FileTable
from nunatak.scan.layouts import Layout
from nunatak_sql.arrow import physical_type, to_literal
from nunatak_sql.functions.coercion import cast
from nunatak_sql.optimize.predicates import cannot_fail
from nunatak_sql.plan.expressions import (
    TRUE,
    Call,
    Column,
    Expr,
    Literal,
    all_of,
    columns_in,
    conjuncts,
    is_volatile,
)
from nunatak_sql.plan.nodes import Scan
from nunatak_sql.types import SqlType

_MOST_NATIVE_GROUPS = 32  # each is a branch of a union
_MIRRORED = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

Piece = tuple[int, int]  # a file's number, and the number of its row group


class _Shape(NamedTuple):
    """What the files have in common that one SELECT reads."""

    types: tuple[SqlType, ...]  # of the scan's columns, as they are stored
    layout: Layout | None = None  # for the native reader
    constants: tuple[Literal | None, ...] = ()  # for the native reader, by the scan's columns


class FileScan:
    def __init__(self, scan: Scan, table: FileTable, stage: Stage) -> None:
        self._scan = scan
        self._table = table
        self._stage = stage
        self.numbers = self._unpruned()
        parts = [table.parts[number] for number in self.numbers]
        read_footers([part for part in parts if isinstance(part, ParquetFile)])
        # For each file, where it stores each of the scan's columns.
        self._sources = {
            number: [
                None if position in table.constants else table.source_of(part, position)
                for _, position in scan.fields
            ]
            for number, part in zip(self.numbers, parts, strict=True)
        }
        self._groups = self._grouped(natively=True)
        if len(self._groups) > _MOST_NATIVE_GROUPS:
            self._groups = self._grouped(natively=False)
        self.row_groups_pruned = 0

    @property
    def max_rows(self) -> int | None:
        parts = [self._table.parts[number] for number in self.numbers]
        counts = [part.metadata.num_rows for part in parts if isinstance(part, ParquetFile)]
        return sum(counts) if len(counts) == len(parts) else None

    @property
    def lines(self) -> tuple[str, ...]:
        ways = {"native" if shape.layout else "streamed" for shape in self._groups}
        files = f"files: {len(self.numbers)}/{len(self._table.parts)}"
        return files, *(f"read: {self._table.format}, {way}" for way in sorted(ways))

    def rows(self, wanted: Sequence[Column]) -> Callable[[], Iterator[pa.RecordBatch]] | None:
        """Text with nothing to test or cast needs no DataFusion, and so stays in order."""
        scan, exact = self._scan, _Shape(tuple(column.type for column in self._scan.columns))
        if scan.filter != TRUE or list(self._groups) != [exact] or self._table.format == "parquet":
            return None
        names = [f"c{column.id}" for column in wanted]

        def batches() -> Iterator[pa.RecordBatch]:
            for batch in self._batches([(number, 0) for number in self.numbers]):
                self._stage.control.check()
                yield batch.select(names) if names else batch

        return batches

    def selects(self) -> list[str]:
        """Of all the rows that are stored, but for some that the scan rules out."""
        return [
            self._native(shape, shape.layout, numbers)
            if shape.layout
            else self._streamed(shape, numbers)
            for shape, numbers in self._groups.items()
        ]

    def _unpruned(self) -> list[int]:
        """The files whose names pass the conditions that read nothing else."""
        scan, table = self._scan, self._table
        every = list(range(len(table.parts)))
        known = {c: table.constants[at] for c, at in scan.fields if at in table.constants}
        terms = [
            term
            for term in [*conjuncts(scan.filter), *filter(_is_comparison, conjuncts(scan.hint))]
            if columns_in(term) and columns_in(term) <= known.keys() and not is_volatile(term)
        ]
        if not terms or len(every) == 1:
            return every
        values = pa.table({"number": every} | {f"c{c.id}": array for c, array in known.items()})
        for condition in (all_of(terms), all_of(filter(cannot_fail, terms))):
            stage = self._stage.single_threaded()
            try:
                test = ExpressionWriter(stage).scalar(condition)
                sql = f"SELECT number FROM {stage.add_table(values)} WHERE {test}"
                return sorted(stage.ctx.sql(sql).to_pydict()["number"])
            except Exception:  # the scan itself fails too, if a row comes to that
                stage.control.check()
            finally:
                stage.close()
        return every

    def _grouped(self, natively: bool) -> dict[_Shape, list[int]]:
        groups: dict[_Shape, list[int]] = {}
        for number, sources in self._sources.items():
            part = self._table.parts[number]
            pairs = list(zip(self._scan.fields, sources, strict=True))
            shape = _Shape(
                tuple(c.type if s is None else part.columns[s].type for (c, _), s in pairs)
            )
            if natively and isinstance(part, ParquetFile) and (layout := part.native_layout):
                stored = [source for source in sources if source is not None]
                if reads_natively(layout, stored):
                    constants = (
                        self._constant(number, *f) if s is None else None for f, s in pairs
                    )
                    shape = _Shape(shape.types, layout, tuple(constants))
            groups.setdefault(shape, []).append(number)
        return groups

    def _constant(self, number: int, column: Column, position: int) -> Literal:
        if position not in self._table.constants:
            return Literal(None, column.type)
        return to_literal(self._table.constants[position][number], column.type)

    def _native(self, shape: _Shape, layout: Layout, numbers: list[int]) -> str:
        parts = [self._table.parts[number] for number in numbers]
        files = [part for part in parts if isinstance(part, ParquetFile)]
        stored = [Column.new("stored", type) for type in shape.types]
        sources = zip(stored, self._sources[numbers[0]], strict=True)
        positions = {f"c{column.id}": at for column, at in sources if at is not None}
        values = [value or column for value, column in zip(shape.constants, stored, strict=True)]
        # DataFusion would read a file only once, however often it is listed.
        rounds: list[dict[str, int]] = []
        for file in files:
            assert file.path is not None
            if not rounds or file.path in rounds[-1]:
                rounds.append({})
            rounds[-1][file.path] = file.metadata.num_row_groups
        selects = (loose_select(self._stage, layout, each, positions) for each in rounds)
        return self._converted(values, f"({' UNION ALL '.join(selects)})")

    def _streamed(self, shape: _Shape, numbers: list[int]) -> str:
        pieces = [(number, piece) for number in numbers for piece in self._pieces(number)]
        count = max(1, min(self._stage.threads, len(pieces)))
        stored = [Column.new("stored", type) for type in shape.types]
        schema = _schema(stored)
        shares = [partial(self._batches, pieces[n::count], schema) for n in range(count)]
        return self._converted(stored, self._stage.add_stream(schema, shares))

    def _converted(self, values: Sequence[Expr], source: str) -> str:
        writer = ExpressionWriter(self._stage)
        pairs = zip(values, self._scan.columns, strict=True)
        items = [f"{writer.scalar(cast(value, c.type))} AS c{c.id}" for value, c in pairs]
        return f"SELECT {', '.join(items) or 'true AS nothing'} FROM {source}"

    def _pieces(self, number: int) -> list[int]:
        part, scan = self._table.parts[number], self._scan
        if not isinstance(part, ParquetFile):
            return [0]
        sources = dict(zip(scan.columns, self._sources[number], strict=True))
        tests: list[Test] = []
        for term in [*conjuncts(scan.filter), *conjuncts(scan.hint)]:
            if found := _as_comparison(term):
                column, comparison, constants = found
                at = sources.get(column)
                if at is not None and all(c.type == part.columns[at].type for c in constants):
                    tests.append((at, comparison, constants))
        kept = part.row_groups(tests)
        self.row_groups_pruned += part.metadata.num_row_groups - len(kept)
        return kept

    def _batches(
        self, pieces: Sequence[Piece], schema: pa.Schema | None = None
    ) -> Iterator[pa.RecordBatch]:
        table = self._table
        schema = _schema(self._scan.columns) if schema is None else schema
        for number, piece in pieces:
            sources = self._sources[number]
            stored = sorted({source for source in sources if source is not None})
            for rows, arrays in table.parts[number].arrays(piece, stored):
                read, columns = dict(zip(stored, arrays, strict=True)), []
                for (column, position), source in zip(self._scan.fields, sources, strict=True):
                    if source is not None:
                        columns.append(read[source])
                    elif position in table.constants:
                        columns.append(pa.repeat(table.constants[position][number], rows))
                    else:
                        columns.append(pa.nulls(rows, physical_type(column.type)))
                yield pa.RecordBatch.from_arrays(columns or [pa.nulls(rows)], schema=schema)


def _schema(columns: Sequence[Column]) -> pa.Schema:
    fields = [(f"c{column.id}", physical_type(column.type)) for column in columns]
    return pa.schema(fields or [("nothing", pa.null())])


def _is_comparison(term: Expr) -> bool:
    return _as_comparison(term) is not None


def _as_comparison(term: Expr) -> tuple[Column, str, list[Literal]] | None:
    """A column, and how it compares with one of some constants."""
    if not isinstance(term, Call) or (term.function not in COMPARISONS and term.function != "in"):
        return None
    comparison, args = "=" if term.function == "in" else term.function, term.args
    if term.function != "in" and isinstance(args[0], Literal):
        comparison, args = _MIRRORED[comparison], args[::-1]
    constants = [arg for arg in args[1:] if isinstance(arg, Literal)]
    if isinstance(args[0], Column) and len(constants) == len(args) - 1:
        return args[0], comparison, constants
    return None

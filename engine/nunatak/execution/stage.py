"""A stage: one DataFusion context, and all that one SQL statement needs registered in it."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import pyarrow as pa
from datafusion import RuntimeEnvBuilder, ScalarUDF, SessionContext

from nunatak.execution.context import BATCH_ROWS, new_context, new_runtime
from nunatak.execution.control import Control
from nunatak.execution.options import EngineOptions
from nunatak.scan.cached.store import ColumnStore
from nunatak_sql.plan.expressions import Column
from nunatak_sql.tables import ColumnStatistics

_UNKNOWN = ColumnStatistics()
_FEWEST_ROWS = 1024  # in a batch, on average; each costs a call into DataFusion


class Stage:
    def __init__(
        self,
        options: EngineOptions,
        time_zone: str = "UTC",
        runtime: RuntimeEnvBuilder | None = None,
        control: Control | None = None,
        settings: Mapping[str, str] | None = None,
    ) -> None:
        self.options = options
        self.threads = options.threads
        self.time_zone = time_zone
        self.control = control or Control()
        self._runtime = runtime or new_runtime(options)
        self._settings = settings
        self.store: ColumnStore | None = None
        self.query = 0  # as the store numbers it
        self.is_bare_scan = False
        self.can_start_over = False  # it gives no row until its scans have ended
        self.tries_native_stores = True
        self.native_stores: dict[Hashable, str] = {}  # those in use, and the host that names each
        # Provable bounds of the columns that the expression being lowered reads.
        self.facts: Callable[[Column], ColumnStatistics] = lambda _: _UNKNOWN
        self.expected_files: set[str] = set()
        self.notes: list[str] = []
        # For lowering code to remember what it has registered in this stage.
        self.memo: dict[Hashable, Any] = {}
        self._numbers = itertools.count(1)
        self._functions: dict[Hashable, str] = {}
        self._has_streams = False

    @cached_property
    def ctx(self) -> SessionContext:
        return new_context(self._runtime, self.threads, self._settings)

    def close(self) -> None:
        """Free what was registered now: a stage is in reference cycles, so it lingers."""
        vars(self).pop("ctx", None)

    def single_threaded(self) -> "Stage":
        """A new stage of one partition, sharing this one's memory, stop flag and notes."""
        options = replace(self.options, threads=1)
        stage = Stage(options, self.time_zone, self._runtime, self.control)
        stage.notes = self.notes
        return stage

    def new_name(self, prefix: str) -> str:
        return f"{prefix}_{next(self._numbers)}"

    def add_table(self, table: pa.Table) -> str:
        """Register rows in memory. They are dealt out to the threads, so their order is lost."""
        name = self.new_name("rows")
        if table.num_columns and table[0].num_chunks > 1 + table.num_rows // _FEWEST_ROWS:
            table = table.combine_chunks()
        batches = table.to_batches(BATCH_ROWS) or [pa.RecordBatch.from_pylist([], table.schema)]
        count = min(self.threads, len(batches), 1 + table.num_rows // BATCH_ROWS)
        self.ctx.register_record_batches(name, [batches[i::count] for i in range(count)])
        return name

    def add_stream(
        self, schema: pa.Schema, partitions: Sequence[Callable[[], Iterator[pa.RecordBatch]]]
    ) -> str:
        """Register generators that are read lazily and side by side."""
        from nunatak.execution.streams import StreamDataset  # pyarrow.dataset is slow to import

        name = self.new_name("stream")
        self._has_streams = True
        self.ctx.register_dataset(name, StreamDataset(schema, partitions, self.control))
        return name

    def add_function(
        self,
        key: Hashable,
        function: Callable[..., pa.Array],
        arg_types: Sequence[pa.DataType],
        return_type: pa.DataType,
        volatile: bool = False,
    ) -> str:
        """Register a function over arrays, once for each key and signature."""
        signature = (key, *arg_types, return_type)
        if signature not in self._functions:
            control = self.control

            def call(*args: pa.Array) -> pa.Array:
                with control.callback():
                    return function(*args)

            name = self._functions[signature] = self.new_name("function")
            fields = [pa.field(f"arg{i}", type) for i, type in enumerate(arg_types)]
            result = pa.field("result", return_type)
            volatility = "volatile" if volatile else "immutable"
            self.ctx.register_udf(ScalarUDF(name, call, fields, result, volatility))
        return self._functions[signature]

    def stop_check(self) -> str:
        """A condition that is true, or raises once the query is stopped.

        DataFusion cannot be cancelled while a join multiplies one batch of rows.
        """
        return (
            f"{self.add_function('stop', lambda same: same, [pa.bool_()], pa.bool_(), True)}(true)"
        )

    def expect_files(self, urls: Iterable[str]) -> None:
        """Note files given to the native reader, which would skip a missing one in silence."""
        self.expected_files.update(urls)

    def set_option(self, name: str, value: str) -> None:
        """Change a DataFusion setting, such as `execution.parquet.enable_page_index`."""
        name = name.removeprefix("datafusion.")
        if self.memo.get(("option", name)) != value:
            self.memo["option", name] = value
            self.ctx.sql(f"SET datafusion.{name} = '{value}'")

    def fit_batches_to_cache(self) -> None:
        """Use batches that stay in the processor's cache, unless each costs a call into Python."""
        if not (self._functions or self._has_streams or self._settings):
            self.set_option("execution.batch_size", "8192")

    def note(self, text: str) -> None:
        """Add a line to EXPLAIN."""
        if text not in self.notes:
            self.notes.append(text)

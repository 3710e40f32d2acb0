"""The connection: Nunatak's Python interface."""

from __future__ import annotations

import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, Unpack

if TYPE_CHECKING:
    import pyarrow as pa

    from nunatak.drawing.health import Health
    from nunatak.drawing.history import History
    from nunatak.execution.explain import Explanation
    from nunatak.execution.metrics import Metrics
    from nunatak.session.outcome import Outcome
    from nunatak.session.session import Session

Location = str | os.PathLike[str]
Parameters = Sequence[Any] | Mapping[str, Any] | None


class Options(TypedDict, total=False):
    """The keyword arguments of `connect`. None stands for the default."""

    catalog: str | Literal[True] | None
    properties: Mapping[str, object] | None
    threads: int | None
    memory_limit: int | str | None
    cache_size: int | str | None
    temp_directory: Location | None
    dialect: str | None
    read_only: bool | None
    enable_external_access: bool | None
    progress: bool | None
    time_zone: str | None
    partition_overwrite_mode: str | None
    cluster: str | None
    allow_draft_v4: bool | None


def connect(target: Location | None = None, **options: Unpack[Options]) -> Connection:
    """Open an Iceberg catalog: a folder, which the first write creates, or a server's URI.

    A URI starts with http(s):// for REST, thrift:// for a Hive Metastore, and postgresql:// or
    sqlite:/// for a SQL catalog. With no target, no `catalog` and no property `type` or `uri`,
    the folder is a temporary one that `close` removes. Each statement commits by itself unless
    it follows BEGIN.

    Options:
        catalog: the name of a catalog in .pyiceberg.yaml or in PYICEBERG_CATALOG__* variables;
            True is the one that they make the default.
        properties: Iceberg's catalog and storage properties, under their usual names.
        threads: how many threads a query aims to use. By default, one for each core.
        memory_limit: bytes, or a size such as "4GB". By default, 60% of the machine's or the
            container's memory.
        cache_size: the part of `memory_limit` that may keep column data between queries.
        temp_directory: where queries spill to disk.
        dialect: the SQL dialect of queries. By default, "duckdb".
        read_only: refuse every write. SQL cannot undo this.
        enable_external_access: False keeps SQL from naming files and URLs outside the catalogs.
            SQL cannot undo this.
        progress: show long statements' progress on standard error.
        time_zone: the zone in which TIMESTAMPTZ values are read and shown. By default, "UTC".
        partition_overwrite_mode: "static", or "dynamic" for INSERT OVERWRITE to replace only
            the partitions that it fills.
        cluster: "ray" runs large queries on the current Ray cluster, or on a new local one;
            "ray://host:10001" names a cluster.
        allow_draft_v4: let tables be created in, or upgraded to, the draft of format version 4.

    >>> with connect(memory_limit="1GB") as con:
    ...     con.sql("CREATE TABLE t AS SELECT * FROM range(3)").to_pylist()
    [{'Count': 3}]
    """
    return Connection(target, **options)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Imports make many objects and little garbage, so collecting meanwhile only costs time."""
    was_enabled = gc.isenabled()
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules and not gc.get_freeze_count():
            gc.freeze()  # The pair makes all objects old at once, without a walk over them.
            gc.unfreeze()
        if was_enabled:
            gc.enable()


class Connection:
    """A session on its catalogs. Threads may share it, and with it its settings and transaction.

    >>> with connect() as con:
    ...     con.sql("SELECT 1 AS one").to_pylist()
    [{'one': 1}]
    """

    _autocommit = True

    def __init__(self, target: Location | None = None, **options: Unpack[Options]) -> None:
        # Imported here, so that `import nunatak` does not load Arrow, DataFusion and sqlglot.
        with _collector_paused():
            from nunatak.session.session import Session

        self._session: Session = Session(target, options, autocommit=self._autocommit)
        self._thread = threading.local()

    def sql(self, sql: str, parameters: Parameters = None) -> pa.Table:
        """Run one statement or a script, and return the last result.

        `parameters` is a list for `?` or `$1`, or a dict for `$name`. They are bound as values,
        never as text. A write returns one row of counts.

        >>> connect().sql("SELECT $a + $b AS total", {"a": 1, "b": 2}).to_pylist()
        [{'total': 3}]
        """
        with self._session.progress():
            return self._run(sql, parameters).table()

    def stream(self, sql: str, parameters: Parameters = None) -> pa.RecordBatchReader:
        """Like `sql`, but the last result is computed as it is read, in bounded memory.

        >>> sum(batch.num_rows for batch in connect().stream("SELECT * FROM range(100000)"))
        100000
        """
        return self._run(sql, parameters).reader()

    def explain(
        self, sql: str, parameters: Parameters = None, *, analyze: bool = False
    ) -> Explanation:
        """A query's plan, which prints as text and draws itself in a notebook.

        With `analyze`, the query runs, and the plan has its real rows and times.

        >>> "Aggregate" in str(connect().explain("SELECT sum(range) FROM range(10)"))
        True
        """
        self._thread.metrics = None
        with self._session.progress():
            outcome = self._session.explain(sql, parameters, analyze)
        self._thread.metrics = outcome.metrics
        assert outcome.explanation is not None
        return outcome.explanation

    def history(self, table: str) -> History:
        """A table's snapshots, branches and tags, as a graph that prints or draws itself.

        >>> con = connect()
        >>> _ = con.sql("CREATE TABLE t AS SELECT 1 AS x")
        >>> "[main] append: +1 row in 1 file" in str(con.history("t"))
        True
        """
        from nunatak.session.drawings import history

        return self._session.inspect(lambda context: history(context, table))

    def health(self, table: str) -> Health:
        """A table's file sizes, deletes and partition skew, and the upkeep that would help.

        It prints as text and draws itself in a notebook. Only metadata is read.

        >>> con = connect()
        >>> _ = con.sql("CREATE TABLE t AS SELECT 1 AS x; INSERT INTO t VALUES (2)")
        >>> "Run: OPTIMIZE t" in str(con.health("t"))
        True
        """
        from nunatak.session.drawings import health

        with self._session.progress():
            return self._session.inspect(lambda context: health(context, table))

    def write(
        self,
        name: str,
        data: object,
        mode: Literal["append", "replace", "upsert"] = "append",
        *,
        on: str | Sequence[str] | None = None,
    ) -> int:
        """Write a data frame or a stream to a table, by column name, and return its row count.

        "append" adds the rows and "replace" puts them in the place of all others; both create
        a table that is missing. "upsert" updates the rows that have the same keys and adds the
        rest. The keys are the columns in `on`, or else the table's identifier fields.

        >>> import pyarrow as pa
        >>> con = connect()
        >>> con.write("t", pa.table({"id": [1, 2], "x": ["a", "b"]}))
        2
        >>> con.write("t", pa.table({"id": [2, 3], "x": ["B", "C"]}), "upsert", on="id")
        2
        >>> con.sql("SELECT x FROM t ORDER BY id")["x"].to_pylist()
        ['a', 'B', 'C']
        """
        self._thread.metrics = None
        with self._session.progress():
            outcome = self._session.write(name, data, mode, on)
        self._thread.metrics = outcome.metrics
        return outcome.written or 0

    def register(self, name: str, data: object) -> None:
        """Give Arrow, pandas or Polars data a table name, on this connection only.

        Anything with `__arrow_c_stream__` will do; a one-shot stream can be queried once.
        The name hides a table of the same name, and `DROP TABLE name` frees it.

        >>> import pyarrow as pa
        >>> con = connect()
        >>> con.register("frame", pa.table({"x": [1, 2]}))
        >>> con.sql("SELECT max(x) AS x FROM frame").to_pylist()
        [{'x': 2}]
        """
        self._session.register_frame(name, data)

    def register_iceberg(
        self, name: str, location: Location, moved_to: Location | None = None
    ) -> None:
        """Give a name to an Iceberg table outside the catalog, for reading.

        `location` is a metadata file, or a table's folder, whose current version each statement
        then reads. For a table that was copied or moved, `moved_to` is its folder now.

        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder, connect() as con:
        ...     _ = con.sql(f"CREATE TABLE t LOCATION '{folder}' AS SELECT 1 AS x")
        ...     con.register_iceberg("outside", folder)
        ...     con.sql("SELECT x FROM outside").to_pylist()
        [{'x': 1}]
        """
        self._session.register_iceberg(name, location, moved_to)

    def create_function(
        self,
        name: str,
        function: Callable[..., Any],
        parameter_types: Sequence[str],
        return_type: str,
    ) -> None:
        """Make a Python function callable from SQL. It takes and returns Arrow arrays.

        It sees NULLs, may run on several threads at once, and cannot run queries itself.

        >>> import pyarrow.compute as pc
        >>> con = connect()
        >>> con.create_function("twice", lambda x: pc.multiply(x, 2), ["DOUBLE"], "DOUBLE")
        >>> con.sql("SELECT twice(21) AS x").to_pylist()
        [{'x': 42.0}]
        """
        self._session.create_function(name, function, parameter_types, return_type)

    @property
    def last_metrics(self) -> Metrics | None:
        """What this thread's last statement cost; None if there was none, or it did not start.

        A stream's figures are complete once it has been read.

        >>> con = connect()
        >>> _ = con.sql("CREATE TABLE t AS SELECT 1 AS x; SELECT x FROM t")
        >>> con.last_metrics.files_read
        1
        """
        metrics: Metrics | None = getattr(self._thread, "metrics", None)
        return metrics

    def interrupt(self) -> None:
        """Stop every running statement and open stream with a QueryInterruptedError.

        Call it from another thread. The connection stays usable.

        >>> connect().interrupt()
        """
        self._session.interrupt()

    def close(self) -> None:
        """Stop what is running, roll back an open transaction and free the connection.

        >>> connect().close()
        """
        self._session.close()

    def __enter__(self) -> Self:
        self._session.check_usable()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self, sql: str, parameters: Parameters) -> Outcome:
        self._thread.metrics = None
        outcome = self._session.run(sql, parameters)
        self._thread.metrics = outcome.metrics
        return outcome

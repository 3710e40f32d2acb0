"""Run a query in both engines, and say what came of it."""

import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Self
from unittest import mock

import duckdb
import pyarrow as pa

import nunatak
from fuzz.storage import store
from fuzz.tables import Table
from nunatak.cluster.fragments import CutOptions
from nunatak.execution import context
from nunatak.scan import planning
from nunatak_sql.errors import DataError, NotSupportedError
from nunatak_sql.optimize.driver import OPTIONAL_RULES
from support import duck as oracle
from support.cluster import on_cluster

SWITCHES = (
    *OPTIONAL_RULES,
    "stage_dimensions",
    "stage_constants",
    "try_first_keys",
    "answer_from_metadata",
    "pruning",
)

_PATIENCE = 60  # seconds
_DUCK_DATA_ERRORS = (duckdb.DataError, duckdb.InvalidInputException)


class Outcome(Enum):
    SAME = "same answer"
    BOTH_RAISED = "both raised a data error"
    # Whether a row reaches an expression that fails for it depends on the plan.
    WE_RAISED = "only we raised a data error"
    DUCK_RAISED = "only DuckDB raised a data error"
    DUCK_WRONG = "same as DuckDB without its optimiser, which changes its answer"
    DUCK_REFUSED = "DuckDB could not run it"
    REFUSED = "refused"
    DIFFERENT = "DIFFERENT"
    CRASHED = "CRASHED"


FAULTS = (Outcome.DIFFERENT, Outcome.CRASHED)


@dataclass(frozen=True)
class Setting:
    off: str = ""  # one of SWITCHES
    staged: bool = False  # as if the tables were large enough for every stage and rule
    cached: bool = False  # with the column cache
    tiny_batches: bool = False  # so that a few rows cross the edges of batches
    ways: int = 0  # if any, on a cluster in this process, with each table shared out so many ways
    small_rows: int = 0  # on that cluster, what is left to one task
    broadcast_bytes: int = 0
    holds_on_workers: bool = False  # the rows of earlier stages


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    detail: str = ""


class Judge:
    """Both engines, with the same tables."""

    def __init__(self, tables: Sequence[Table]) -> None:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            connect = partial(nunatak.connect, folder / "lake", threads=2, memory_limit="1GB")
            self._cached = stack.enter_context(connect())
            self._cached._session._state.engine.store.least_rows = 0
            self._uncached = stack.enter_context(connect(cache_size=0))
            for table in tables:
                store([self._cached, self._uncached], table, folder)
            self._tables, self._resources = tables, stack.pop_all()
        self._open_duck()

    def _open_duck(self) -> None:
        self.duck = self._resources.enter_context(oracle.connect())
        self.duck.execute("SET memory_limit = '1GB'; SET max_temp_directory_size = '0B'")
        for table in self._tables:
            oracle.Both(self._cached, self.duck).copy_to_duck(table.name, table.arrow())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def is_valid(self, sql: str) -> bool:
        try:
            self.duck.sql(sql)
        except duckdb.Error:
            return False
        return True

    def check(self, sql: str, setting: Setting) -> Verdict:
        try:
            self.duck.execute("SELECT 1")
        except duckdb.FatalException:  # an internal error has closed the database
            self._open_duck()
        watchdog = threading.Timer(_PATIENCE, self._interrupt)
        watchdog.start()
        try:
            with self.connection(setting) as con:
                ours = con.sql(sql)
        except Exception as error:
            return self._judge_error(sql, error)
        else:
            return self._judge_answer(sql, ours)
        finally:
            watchdog.cancel()

    def check_twice(self, sql: str, setting: Setting) -> Verdict:
        """For new tables, whose columns the cache does not hold at first."""
        verdict = self.check(sql, setting)
        is_open = setting.cached and verdict.outcome is Outcome.SAME
        return self.check(sql, setting) if is_open else verdict

    def _interrupt(self) -> None:
        for connection in (self._cached, self._uncached, self.duck):
            connection.interrupt()

    def _judge_error(self, sql: str, error: Exception) -> Verdict:
        detail = f"{type(error).__name__}: {error}"
        is_bug = isinstance(error, nunatak.InternalError) or not isinstance(error, nunatak.Error)
        try:
            self.duck.execute(sql).to_arrow_table()
        except _DUCK_DATA_ERRORS:
            if isinstance(error, DataError):
                return Verdict(Outcome.BOTH_RAISED, detail)
        except duckdb.Error as theirs:
            if not is_bug:
                return Verdict(Outcome.DUCK_REFUSED, str(theirs))
        if isinstance(error, NotSupportedError):
            return Verdict(Outcome.REFUSED, detail)
        return Verdict(
            Outcome.WE_RAISED if isinstance(error, DataError) else Outcome.CRASHED, detail
        )

    def _judge_answer(self, sql: str, ours: pa.Table) -> Verdict:
        verdict = self._compare(sql, ours)
        if verdict.outcome is not Outcome.DIFFERENT:
            return verdict
        self.duck.execute("PRAGMA disable_optimizer")
        try:
            agrees = self._compare(sql, ours).outcome is Outcome.SAME
        finally:
            self.duck.execute("PRAGMA enable_optimizer")
        return Verdict(Outcome.DUCK_WRONG, verdict.detail) if agrees else verdict

    def _compare(self, sql: str, ours: pa.Table) -> Verdict:
        try:
            oracle.assert_answer(ours, self.duck, sql)
        except AssertionError as difference:
            return Verdict(Outcome.DIFFERENT, str(difference).removeprefix(sql).strip())
        except _DUCK_DATA_ERRORS as error:
            return Verdict(Outcome.DUCK_RAISED, str(error))
        except duckdb.Error as error:
            return Verdict(Outcome.DUCK_REFUSED, str(error))
        return Verdict(Outcome.SAME, "rows" if ours.num_rows else "")

    @contextmanager
    def connection(self, setting: Setting) -> Iterator[nunatak.Connection]:
        con = self._cached if setting.cached else self._uncached
        engine = con._session._state.engine
        options = {"execution.batch_size": "3"} if setting.tiny_batches else {}
        patches = [mock.patch.object(engine, "disabled_rules", frozenset({setting.off}))]
        if setting.staged:
            patches.append(mock.patch.object(engine, "staging_rows", 0))
        if setting.off == "pruning":
            # No condition is known to the metadata, and Parquet's statistics are not read.
            patches.append(mock.patch.object(planning, "to_condition", lambda *_: None))
            options["execution.parquet.pruning"] = "false"
            options["execution.parquet.enable_page_index"] = "false"
        with ExitStack() as stack:
            for patch in (*patches, mock.patch.dict(context._SETTINGS, options)):
                stack.enter_context(patch)
            if setting.ways:
                cuts = CutOptions(setting.ways, 0, setting.small_rows, setting.broadcast_bytes)
                stack.enter_context(
                    on_cluster(con, cuts, holds_on_workers=setting.holds_on_workers)
                )
            yield con


def assert_agrees(tables: Sequence[Table], sql: str, setting: Setting | None = None) -> None:
    """What a printed reproduction calls."""
    with Judge(tables) as judge:
        verdict = judge.check_twice(sql, setting or Setting())
    assert verdict.outcome is Outcome.SAME, f"{verdict.outcome.value}: {verdict.detail}"

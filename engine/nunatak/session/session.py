"""Running scripts: each statement goes to its handler, in its transaction."""

import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

from nunatak.execution.control import refuse_reentry
from nunatak.files.sampling import SampleTooSmallError, samples_everything, sampling_everything
from nunatak.session.activity import Activity
from nunatak.session.context import StatementContext
from nunatak.session.faults import hide_secrets, translating
from nunatak.session.outcome import Outcome, count, success
from nunatak.session.parameters import Arguments, match_parameters
from nunatak.session.progress import showing_progress
from nunatak.session.settings import Settings
from nunatak.session.state import SessionState
from nunatak.session.statements.handlers import execute
from nunatak_sql.errors import (
    Error,
    InterfaceError,
    InternalError,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
)
from nunatak_sql.limits import deep_recursion
from nunatak_sql.parse.statements import Script, parse_name
from nunatak_sql.plan.statements import DropTable, Explain, Insert, Statement
from nunatak_sql.stopping import stoppable

if TYPE_CHECKING:
    from nunatak.files.locations import Found

T = TypeVar("T")


class Session:
    """Every call checks that the session is open, can be interrupted, and raises our errors."""

    def __init__(self, target: object, options: Mapping[str, object], autocommit: bool) -> None:
        with translating():
            self._state = SessionState(target, options, autocommit)
        self.closed = False
        self._changed = threading.Condition()
        self._callers: list[int] = []  # the threads that are inside a call
        self._activities: weakref.WeakSet[Activity] = weakref.WeakSet()  # with open streams'

    def run(self, sql: str, parameters: object) -> Outcome:
        """Run a script. Its last result is left to be read."""
        with self._call() as activity:
            script, parse_seconds = self._parse(sql)
            arguments = match_parameters(script, parameters)
            outcome = None
            for statement in script.statements:
                if outcome is not None:  # an earlier query's error stops the script
                    outcome.drain()
                outcome = self._execute(statement, activity, arguments)
            outcome = outcome or success()
            outcome.metrics.planning_seconds += parse_seconds
            return outcome

    def run_many(self, sql: str, parameter_sets: Iterable[object]) -> Outcome:
        # Here and below, what only writes need is imported late, so that readers start sooner.
        from nunatak.session.statements.tables import insert_many
        from nunatak_sql.plan.row_statements import ChangeRows, Upsert

        with self._call() as activity:
            script, parse_seconds = self._parse(sql)
            statement = _only_statement(script, "executemany")
            if not isinstance(statement, Insert | ChangeRows | Upsert):
                raise NotSupportedError(
                    "executemany supports only INSERT, UPDATE, DELETE and MERGE."
                )
            if not isinstance(parameter_sets, Iterable):
                raise ProgrammingError("executemany needs a sequence of parameter sets.")
            argument_sets = [match_parameters(script, one) for one in parameter_sets]
            with self._context(statement, activity, {}) as context:
                if isinstance(statement, Insert):
                    outcome = insert_many(context, statement, argument_sets)
                else:
                    state, scope = self._state, context.scope
                    each = (
                        StatementContext(state, scope, activity, a, True) for a in argument_sets
                    )
                    outcome = count(sum(execute(one, statement).written or 0 for one in each))
            _timed(outcome, context).metrics.planning_seconds += parse_seconds
            return outcome

    def explain(self, sql: str, parameters: object, analyze: bool) -> Outcome:
        with self._call() as activity:
            script, parse_seconds = self._parse(sql)
            statement = _only_statement(script, "explain")
            if isinstance(statement, Explain):
                analyze |= statement.analyze
                statement = statement.statement
            arguments = match_parameters(script, parameters)
            outcome = self._execute(Explain(statement, analyze), activity, arguments)
            outcome.metrics.planning_seconds += parse_seconds
            return outcome

    def write(self, name: object, data: object, mode: object, on: object) -> Outcome:
        from nunatak_sql.plan.row_statements import WriteData

        with self._call() as activity:
            keys = (on,) if isinstance(on, str) else () if on is None else on
            if not isinstance(name, str):
                raise ProgrammingError(f"A table's name must be a string, not {name!r}.")
            if mode not in ("append", "replace", "upsert"):
                raise ProgrammingError(
                    f"mode must be 'append', 'replace' or 'upsert', not {mode!r}."
                )
            if not isinstance(keys, list | tuple) or not all(isinstance(key, str) for key in keys):
                raise ProgrammingError(
                    f"on must be a column's name or a list of names, not {on!r}."
                )
            if on is not None and (mode != "upsert" or not keys):
                raise ProgrammingError("on names one or more keys, and only for mode='upsert'.")
            statement = WriteData(parse_name(name), data, str(mode), tuple(keys))
            return self._execute(statement, activity, {})

    def inspect(self, look: Callable[[StatementContext], T]) -> T:
        """Run a function that only reads, as a statement would be run."""
        with self._call() as activity:
            state = self._state
            return look(StatementContext(state, state.reading(), activity, {}, writes=False))

    def register_frame(self, name: str, data: object) -> None:
        with self._call():
            self._state.registry.add_frame(name, data)

    def register_iceberg(self, name: str, location: object, moved_to: object) -> None:
        with self._call():
            self._state.registry.add_iceberg(name, location, moved_to, self._state.storage)

    def create_function(
        self, name: str, function: Callable[..., Any], parameters: Sequence[str], result: str
    ) -> None:
        with self._call():
            self._state.registry.add_function(name, function, parameters, result)

    @property
    def in_transaction(self) -> bool:
        return self._state.in_transaction

    @property
    def autocommit(self) -> bool:
        return self._state.autocommit

    @autocommit.setter
    def autocommit(self, value: bool) -> None:
        self.check_usable()
        self._state.autocommit = value

    def end_transaction(self, commit: bool) -> None:
        with self._call() as activity:
            self._state.end_transaction(commit, activity.control)

    def parameter_names(self, sql: str) -> frozenset[int | str]:
        with self._call():
            return self._parse(sql)[0].parameters if "$" in sql or "?" in sql else frozenset()

    def borrowing(self, find: Callable[[str], object | None]) -> AbstractContextManager[None]:
        return self._state.registry.borrowing(find)

    def is_registered(self, name: Sequence[str]) -> bool:
        return self._state.registry.table(name) is not None

    @property
    def settings(self) -> Settings:
        return self._state.settings

    def progress(self) -> AbstractContextManager[None]:
        """Shows, if the settings ask for it, that the block is still running."""
        if not self.settings.progress:
            return nullcontext()
        return showing_progress(self._running)

    def interrupt(self) -> None:
        for activity in self._running():
            activity.control.stop()
        self._state.engine.interrupt()

    def close(self) -> None:
        refuse_reentry()
        with self._changed:
            if self.closed:
                return
            self.closed = True
        self.interrupt()
        with self._changed:
            # A signal handler may close the connection from inside this thread's own call.
            self._changed.wait_for(lambda: set(self._callers) <= {threading.get_ident()})
        with translating():
            self._state.close()

    def check_usable(self) -> None:
        if self.closed:
            raise InterfaceError("The connection is closed.")

    def _running(self) -> list[Activity]:
        with self._changed:
            return list(self._activities)

    @contextmanager
    def _call(self) -> Iterator[Activity]:
        refuse_reentry()
        activity = Activity()
        with self._changed:
            self.check_usable()
            self._activities.add(activity)
            self._callers.append(threading.get_ident())
        try:
            with translating(), deep_recursion(), stoppable(activity.control.check):
                yield activity
        except (OperationalError, InternalError) as error:  # which may quote a server or a library
            for catalog in self._state.catalogs.values():
                if catalog.properties:
                    hide_secrets(error, catalog.properties)
            raise
        finally:
            with self._changed:
                self._callers.remove(threading.get_ident())
                self._changed.notify_all()

    def _parse(self, sql: object) -> tuple[Script, float]:
        if not isinstance(sql, str):
            raise ProgrammingError(f"SQL must be a string, not {type(sql).__name__}.")
        started = time.perf_counter()
        try:
            sql.encode()
        except UnicodeEncodeError as error:
            raise ProgrammingError(
                f"The SQL is not valid Unicode at character {error.start + 1}."
            ) from None
        script = self._state.queries.parse(sql, self._state.settings.dialect)
        return script, time.perf_counter() - started

    def _execute(self, statement: Statement, activity: Activity, arguments: Arguments) -> Outcome:
        try:
            with self._context(statement, activity, arguments) as context:
                outcome = execute(context, statement)
        except SampleTooSmallError:
            if samples_everything():
                raise
            with sampling_everything():
                return self._execute(statement, activity, arguments)
        except Error as error:  # out here, since another writer may win the name at commit
            if statement.excuses(error):
                return count()
            raise
        if statement.writes:
            return _timed(outcome, context)
        if not samples_everything():
            pipes = activity.pipes
            outcome.again = lambda: self._execute_again(statement, arguments, pipes)
            outcome.may_widen = context.may_widen
        return outcome

    def _execute_again(
        self, statement: Statement, arguments: Arguments, pipes: "dict[str, Found]"
    ) -> Outcome:
        with self._call() as activity, sampling_everything():
            activity.pipes = pipes  # which have nothing more to give
            return self._execute(statement, activity, arguments)

    @contextmanager
    def _context(
        self, statement: Statement, activity: Activity, arguments: Arguments
    ) -> Iterator[StatementContext]:
        state = self._state
        activity.control.check()
        if not statement.writes:
            yield StatementContext(state, state.reading(), activity, arguments, writes=False)
            return
        if state.settings.read_only and not _frees_a_name(statement, state):
            raise ProgrammingError("The connection is read-only, and the statement writes.")
        with state.writing(activity.control) as scope:
            yield StatementContext(state, scope, activity, arguments, writes=True)


def _timed(outcome: Outcome, context: StatementContext) -> Outcome:
    """All of a write's time that is not planning is execution, its commit included."""
    outcome.metrics.execution_seconds = context.elapsed() - outcome.metrics.planning_seconds
    return outcome


def _frees_a_name(statement: Statement, state: SessionState) -> bool:
    from nunatak_sql.plan.view_statements import DropView

    if not isinstance(statement, DropTable | DropView):
        return False
    return state.registry.table(statement.name) is not None


def _only_statement(script: Script, method: str) -> Statement:
    if len(script.statements) != 1:
        raise ProgrammingError(f"{method} takes one statement, not {len(script.statements)}.")
    return script.statements[0]

"""Reusing the syntax tree and the bound plan of a query that a connection has run before.

The binder learns of the session only by asking its environment. So a plan is kept with the answers
that it was given, and serves again only if the same questions get the same answers. Rows are never
kept.
"""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from nunatak.catalog.protocol import CatalogView
from nunatak.scan.table import IcebergTable
from nunatak.session.registry import TemporaryView
from nunatak.session.settings import Settings
from nunatak.session.stored_views import StoredView
from nunatak_sql.bind.environment import AsOf, Environment, View
from nunatak_sql.bind.query import bind_query
from nunatak_sql.errors import Error
from nunatak_sql.parse.statements import Script, parse_script
from nunatak_sql.plan.expressions import Expr, Literal, is_volatile
from nunatak_sql.plan.nodes import Query
from nunatak_sql.plan.statements import Select
from nunatak_sql.records import record
from nunatak_sql.tables import Table

MOST_QUERIES = 256
MOST_CHARACTERS = 400_000  # of their texts together
_LONGEST_VALUE = 1000  # characters or bytes, in a parameter that is kept with a plan


class _Answers:
    """What the binder was told, where the same answer is sure to mean the same."""

    def __init__(self) -> None:
        self.tables: dict[tuple[str, ...], IcebergTable | TemporaryView] = {}
        # A view of the catalog has an environment of its own, and so its own answers.
        self.views: dict[tuple[str, ...], tuple[CatalogView, _Answers]] = {}
        self.parameters: dict[int | str, Literal] = {}
        self.built_ins: set[str] = set()  # names that the session has no function for
        self.are_all = True  # False once an answer cannot be checked, such as the time

    def hold_in(self, environment: Environment) -> bool:
        try:
            return (
                all(_is_same(environment.parameter(k), v) for k, v in self.parameters.items())
                and all(environment.function(name, ()) is None for name in self.built_ins)
                and all(environment.table(name, None) is t for name, t in self.tables.items())
                and all(self._is_same_view(name, environment) for name in self.views)
            )
        except Error:
            return False  # binding will say what is wrong

    def walk(self) -> Iterator["_Answers"]:
        yield self
        for _, inner in self.views.values():
            yield from inner.walk()

    def versions(self) -> dict[str, int]:
        return {table.name: id(table) for each in self.walk() for table in each.tables.values()}

    def _is_same_view(self, name: tuple[str, ...], environment: Environment) -> bool:
        view, inner = self.views[name]
        found = environment.table(name, None)
        if not isinstance(found, StoredView) or found.stored != view:
            return False
        return inner.hold_in(found.environment or environment)


class _Recorder:
    """An environment that notes the answers of another."""

    def __init__(self, environment: Environment, answers: _Answers) -> None:
        self._environment = environment
        self.answers = answers

    def table(self, name: Sequence[str], as_of: AsOf | None) -> Table | View:
        were_all, self.answers.are_all = self.answers.are_all, False  # in case it raises
        found = self._environment.table(name, as_of)
        # An object of these two kinds never changes, and a new version is a new object.
        if as_of is None and isinstance(found, IcebergTable | TemporaryView):
            self.answers.tables[tuple(name)] = found
            self.answers.are_all = were_all
        elif as_of is None and isinstance(found, StoredView) and found.environment:
            view, inner = self.answers.views.setdefault(tuple(name), (found.stored, _Answers()))
            self.answers.are_all = were_all and view == found.stored
            return replace(found, environment=_Recorder(found.environment, inner))
        return found

    def parameter(self, key: int | str) -> Expr:
        value = self._environment.parameter(key)
        if isinstance(value, Literal) and _is_small(value):
            self.answers.parameters[key] = value
        else:
            self.answers.are_all = False
        return value

    def function(self, name: str, args: Sequence[Expr]) -> Expr | None:
        were_all, self.answers.are_all = self.answers.are_all, False
        found = self._environment.function(name, args)
        if found is None:
            self.answers.built_ins.add(name)
            self.answers.are_all = were_all
        return found

    def evaluate(self, expr: Expr) -> Literal:
        self.answers.are_all &= not is_volatile(expr)
        return self._environment.evaluate(expr)

    def changes(self, name: Sequence[str], start: AsOf | None, end: AsOf | None) -> Table:
        self.answers.are_all = False
        return self._environment.changes(name, start, end)

    def files(self, function: str, locations: Sequence[str], options: Mapping[str, Any]) -> Table:
        self.answers.are_all = False
        return self._environment.files(function, locations, options)

    def default_and_comment(self, table: Table, position: int) -> Sequence[str | None]:
        self.answers.are_all = False
        return self._environment.default_and_comment(table, position)

    def run(self, query: Query) -> Sequence[Sequence[Literal]]:
        self.answers.are_all = False
        return self._environment.run(query)


@record(slots=True)
class _Plan:
    query: Query
    settings: Settings
    answers: _Answers


class KeptQueries:
    """The queries that a connection ran most recently, each with at most one plan."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._scripts: dict[tuple[str, str], Script] = {}  # the longest unused first
        self._characters = 0
        # By the id of a statement in `_scripts`, since syntax trees compare by their contents.
        self._plans: dict[int, _Plan | None] = {}
        self._versions: dict[str, int] = {}  # the id of the table that plans read under a name

    def parse(self, text: str, dialect: str) -> Script:
        key = text, dialect
        with self._lock:
            if script := self._scripts.pop(key, None):
                self._scripts[key] = script
                return script
        script = parse_script(text, dialect)
        is_query = len(script.statements) == 1 and isinstance(script.statements[0], Select)
        if is_query and len(text) <= MOST_CHARACTERS // 10:
            self._keep(key, script)
        return script

    def bind(self, statement: Select, environment: Environment, settings: Settings) -> Query:
        kept = self._plans.get(id(statement))
        if kept and kept.settings == settings and kept.answers.hold_in(environment):
            return kept.query
        answers = _Answers()
        query = bind_query(statement.query, _Recorder(environment, answers))
        can_serve_again = all(each.are_all for each in answers.walk())
        with self._lock:
            self._forget_other_versions(answers)
            if id(statement) in self._plans:
                plan = _Plan(query, settings, answers) if can_serve_again else None
                self._plans[id(statement)] = plan
        return query

    def clear(self) -> None:
        with self._lock:
            self._scripts.clear()
            self._plans.clear()
            self._versions.clear()
            self._characters = 0

    def _keep(self, key: tuple[str, str], script: Script) -> None:
        with self._lock:
            if key in self._scripts:
                return
            self._scripts[key] = script
            self._plans[id(script.statements[0])] = None
            self._characters += len(key[0])
            while len(self._scripts) > MOST_QUERIES or self._characters > MOST_CHARACTERS:
                oldest = next(iter(self._scripts))
                del self._plans[id(self._scripts.pop(oldest).statements[0])]
                self._characters -= len(oldest[0])

    def _forget_other_versions(self, answers: _Answers) -> None:
        """Or plans that can never serve again would hold on to old lists of files."""
        newest = answers.versions()
        if newest.items() <= self._versions.items():
            return
        self._versions = dict(newest)
        for key, plan in self._plans.items():
            read = plan.answers.versions() if plan else {}
            if any(newest.get(name, version) != version for name, version in read.items()):
                self._plans[key] = None
            else:
                self._versions |= read


def _is_small(value: Literal) -> bool:
    is_long = isinstance(value.value, str | bytes) and len(value.value) > _LONGEST_VALUE
    return not (is_long or value.type.is_nested)


def _is_same(given: Expr, kept: Literal) -> bool:
    return isinstance(given, Literal) and given == kept and given.untyped == kept.untyped

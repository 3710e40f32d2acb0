"""The columns that a FROM clause makes visible, and how names find them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from nunatak_sql.errors import BindError
from nunatak_sql.plan.expressions import Column, Expr, columns_in, substitute
from nunatak_sql.plan.nodes import Node, Query
from nunatak_sql.records import record
from nunatak_sql.tables import CATALOG_NAME


@dataclass(eq=False, slots=True)
class Field:
    name: str
    expr: Expr
    hidden: bool = False  # left out of `*`


@dataclass(eq=False)
class Source:
    """One table of FROM. `path` is its alias, or its dotted name."""

    path: tuple[str, ...]
    fields: Sequence[Field]

    @cached_property
    def _by_name(self) -> dict[str, list[Field]]:
        found: dict[str, list[Field]] = {}
        for each in self.fields:
            found.setdefault(each.name.lower(), []).append(each)
        return found

    @property
    def visible(self) -> list[Field]:
        return [each for each in self.fields if not each.hidden]

    def answers_to(self, qualifier: Sequence[str]) -> bool:
        # A table named without its schema is in the default one, which DuckDB calls `main`.
        paths = [self.path] if len(self.path) > 1 else [(s, *self.path) for s in _DEFAULT_SCHEMAS]
        paths += [(CATALOG_NAME, *path) for path in paths]
        wanted = [part.lower() for part in qualifier]
        return any([part.lower() for part in path[-len(wanted) :]] == wanted for path in paths)

    def find(self, name: str) -> Field | None:
        matches = self._by_name.get(name.lower())
        if matches is None:
            return None
        if len(matches) > 1:
            matches = [m for m in matches if m.name == name] or matches
        if len(matches) > 1:
            spellings = " or ".join(f'"{match.name}"' for match in matches)
            raise BindError(f'The column "{name}" is ambiguous. Spell it exactly as {spellings}.')
        return matches[0]


_DEFAULT_SCHEMAS = ("default", "main")


@dataclass(eq=False)
class Scope:
    """`merged` leads from each column that USING joined to the one that stands for both sides."""

    sources: tuple[Source, ...] = ()
    star: Sequence[Field] = ()
    merged: dict[Field, Field] = field(default_factory=dict)
    reads: int = 0  # how many names were found here, which tells whether a join is lateral

    @staticmethod
    def of(path: Sequence[str], fields: Sequence[Field]) -> Scope:
        source = Source(tuple(path), fields)
        return Scope((source,), source.visible)

    def beside(self, other: Scope) -> Scope:
        return Scope(
            self.sources + other.sources, [*self.star, *other.star], self.merged | other.merged
        )

    def reading(self, columns: Mapping[Column, Column]) -> Scope:
        """The same names, for other columns."""
        twin = cache(lambda each: replace(each, expr=substitute(each.expr, columns)))
        return Scope(
            tuple(Source(source.path, list(map(twin, source.fields))) for source in self.sources),
            list(map(twin, self.star)),
            {twin(side): twin(both) for side, both in self.merged.items()},
        )

    @cached_property
    def columns(self) -> set[Column]:
        return columns_in(*(each.expr for source in self.sources for each in source.fields))

    def named(self, qualifier: Sequence[str]) -> list[Source]:
        return [source for source in self.sources if source.answers_to(qualifier)]

    def find(self, name: str, qualifier: Sequence[str] = ()) -> Field | None:
        sources = self.named(qualifier) if qualifier else self.sources
        matches = {found: source for source in sources if (found := source.find(name))}
        if self.merged and not qualifier:
            matches = {self.standing_for(found): source for found, source in matches.items()}
        if len(matches) > 1:
            tables = " and ".join(f'"{source.path[-1]}"' for source in matches.values())
            raise BindError(
                f'The column "{name}" is ambiguous: it is in {tables}. '
                "Qualify it with the name or alias of one table."
            )
        return next(iter(matches), None)

    def standing_for(self, found: Field) -> Field:
        while found in self.merged:
            found = self.merged[found]
        return found


@record(slots=True)
class Rows:
    """A bound item of FROM."""

    plan: Node
    scope: Scope

    @staticmethod
    def of(query: Query, name: str) -> Rows:
        names = made_unique(query.names)
        return Rows(query.plan, Scope.of([name], list(map(Field, names, query.plan.columns))))

    def renamed(self, alias: str, names: Sequence[str]) -> Rows:
        fields = list(self.scope.star)
        if len(names) > len(fields):
            raise BindError(f'"{alias}" has {len(fields)} columns, but {len(names)} are named.')
        if names or len(self.scope.sources) > 1:
            unique = made_unique([*names, *(each.name for each in fields[len(names) :])])
            fields = [replace(each, name=name) for each, name in zip(fields, unique, strict=True)]
        if len(self.scope.sources) == 1:
            fields += [each for each in self.scope.sources[0].fields if each.hidden]
        return Rows(self.plan, Scope.of([alias], fields))


def made_unique(names: Iterable[str]) -> list[str]:
    """The names of a subquery's columns, as the query around it sees them.

    >>> made_unique(["a", "a", "A", "a_1"])
    ['a', 'a_1', 'A_2', 'a_1_1']
    """
    repeats: dict[str, int] = {}
    unique = []
    for name in names:
        candidate = name
        while candidate.lower() in repeats:
            repeats[name.lower()] += 1
            candidate = f"{name}_{repeats[name.lower()]}"
        repeats[candidate.lower()] = 0
        unique.append(candidate)
    return unique

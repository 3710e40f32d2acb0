"""SQL text as a tree that knows how to become smaller while it stays deterministic."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property


@dataclass(frozen=True, eq=False)
class Sql:
    """The parts that are not empty, joined by `separator`.

    Any of `simpler` may take this text's place. Pieces with the same `tag` can only be dropped
    together, such as a select item and the sort key that names it.
    """

    parts: tuple[Sql | str, ...] = ()
    simpler: tuple[Sql, ...] = ()
    separator: str = ""
    tag: str = ""

    @cached_property
    def text(self) -> str:
        return self.separator.join(filter(None, map(str, self.parts)))

    def __str__(self) -> str:
        return self.text

    def or_else(self, *simpler: Sql | str) -> Sql:
        return replace(self, simpler=self.simpler + tuple(map(_as_tree, simpler)))

    def walk(self) -> Iterator[Sql]:
        yield self
        for part in self.parts:
            if isinstance(part, Sql):
                yield from part.walk()

    def swapped(self, old: Sql, new: Sql) -> Sql:
        """The tree with `new` wherever `old`, or a piece with its tag, stood."""
        if self is old or (old.tag and self.tag == old.tag):
            return new
        parts = tuple(p.swapped(old, new) if isinstance(p, Sql) else p for p in self.parts)
        return self if parts == self.parts else replace(self, parts=parts)


Text = Sql | str
NOTHING = Sql()


def sql(*parts: Text) -> Sql:
    return Sql(parts)


def optional(*parts: Text) -> Sql:
    return Sql(parts, (NOTHING,))


def tagged(tag: str, *parts: Text) -> Sql:
    return Sql(parts, (NOTHING,), tag=tag)


def listed(parts: Iterable[Text], separator: str = ", ") -> Sql:
    return Sql(tuple(parts), separator=separator)


def _as_tree(text: Text) -> Sql:
    return text if isinstance(text, Sql) else sql(text)

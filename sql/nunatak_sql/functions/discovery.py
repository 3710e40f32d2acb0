"""Finding a name among a package's families of functions, without importing them all."""

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Generic, TypeVar

T = TypeVar("T")
Group = tuple[str, ...]

# These are searched first, so that most programs never import the others. `first` and `last` are
# both aggregates and window functions, so those two families are searched as one.
_EVERYDAY: tuple[Group, ...] = (
    ("logic",),
    ("arithmetic",),
    ("aggregates", "windows"),
    ("text",),
    ("dates",),
    ("maths",),
    ("patterns",),
)


class Families(Generic[T]):
    """The search stops at the first group of families to declare a name, so only one may."""

    def __init__(
        self, package: ModuleType, declared: Callable[[ModuleType], Iterable[tuple[str, T]]]
    ) -> None:
        self._package = package
        self._declared = declared
        self._by_group: dict[Group, dict[str, list[T]]] = {}
        self._found: dict[str, list[T]] = {}
        self._is_complete = False

    def find(self, name: str) -> list[T]:
        """All that is declared under a name."""
        if name not in self._found and not self._is_complete:
            for group in self._groups():
                if name in group:
                    break
        return self._found.get(name, [])

    def items(self) -> list[tuple[str, T]]:
        groups = self._groups()
        return [(name, one) for group in groups for name, some in group.items() for one in some]

    def _groups(self) -> Iterator[dict[str, list[T]]]:
        yield from map(self._group, _EVERYDAY)
        for module in pkgutil.iter_modules(self._package.__path__):
            if not any(module.name in group for group in _EVERYDAY):
                yield self._group((module.name,))
        self._is_complete = True

    def _group(self, group: Group) -> dict[str, list[T]]:
        if group not in self._by_group:
            declared: dict[str, list[T]] = {}
            for family in group:
                module = importlib.import_module(f"{self._package.__name__}.{family}")
                for name, item in self._declared(module):
                    declared.setdefault(name, []).append(item)
            self._found.update(declared)
            self._by_group[group] = declared
        return self._by_group[group]

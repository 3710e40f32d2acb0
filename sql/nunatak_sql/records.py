"""Immutable data classes that are quick to define and to build.

`dataclass(frozen=True)` compiles six methods for each class, which slows start-up, and its
constructor is slow too. Here only the constructor is compiled, and it is the type checker that
refuses an assignment.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from operator import attrgetter
from reprlib import recursive_repr
from typing import Any, Generic, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(
    *, slots: bool = False, eq: bool = True, kw_only: bool = False
) -> Callable[[type[T]], type[T]]:
    """Like a frozen `dataclass`. A subclass of a record must be a record too.

    >>> @record()
    ... class Point:
    ...     x: int
    ...     tags: list[str] = field(default_factory=list, hash=False)
    >>> {Point(1), Point(1, [])}
    {Point(x=1, tags=[])}
    >>> Point(1) == Point(1, ["a"])
    False
    """

    def define(cls: Any) -> Any:
        cls.__doc__ = cls.__doc__ or cls.__name__  # or one is made from the signature, slowly
        cls = dataclass(slots=slots, kw_only=kw_only, eq=False, repr=False)(cls)
        methods = {"__repr__": _describe, **(_comparisons(cls) if eq else {})}
        for name, method in methods.items():
            if vars(cls).get(name) is None:
                setattr(cls, name, method)
        return cls

    return define


def _comparisons(cls: Any) -> dict[str, Any]:
    compared = [each for each in fields(cls) if each.compare]
    values = attrgetter("__class__", *(each.name for each in compared))
    hashed = attrgetter("__class__", *(each.name for each in compared if each.hash is not False))

    def equals(self: object, other: object) -> Any:
        if other.__class__ is not self.__class__:
            return NotImplemented
        return self is other or values(self) == values(other)

    return {"__eq__": equals, "__hash__": lambda self: hash(hashed(self))}


@recursive_repr()
def _describe(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


class cached_property(Generic[T]):
    """That of `functools` without its lock, which on Python 3.11 costs more than most values do."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self._name = compute.__name__
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._name] = self._compute(instance)
        return value

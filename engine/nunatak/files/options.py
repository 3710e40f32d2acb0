"""Taking the user's options out of a dict, one by one, so that those left over can be refused."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from nunatak_sql.errors import BindError, suggestion

_TRUTHS = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}


class Options:
    def __init__(self, given: Mapping[str, Any], owner: str) -> None:
        self.rest = dict(given)
        self._owner = owner
        self._known: list[str] = []

    def take(self, name: str) -> Any:
        self._known.append(name)
        if name in self.rest and self.rest[name] is None:
            raise BindError(f'The option "{name}" of {self._owner} cannot be NULL.')
        return self.rest.pop(name, None)

    def switch(self, name: str) -> bool | None:
        if (value := self.take(name)) is None:
            return None
        if str(value).lower() not in _TRUTHS:
            raise self.misfit(name, "true or false", value)
        return _TRUTHS[str(value).lower()]

    def text(self, name: str) -> str | None:
        value = self.take(name)
        if not isinstance(value, str | None):
            raise self.misfit(name, "a string", value)
        return value

    def choice(self, name: str, choices: Collection[str]) -> str | None:
        if (value := self.take(name)) is None:
            return None
        if str(value).lower() not in choices:
            raise self.misfit(name, f"one of {', '.join(choices)}", value)
        return str(value).lower()

    def number(self, name: str, least: int, most: int) -> int | None:
        value = self.take(name)
        if value is not None and (type(value) is not int or not least <= value <= most):
            raise self.misfit(name, f"a whole number from {least} to {most}", value)
        return value

    def names(self, name: str) -> list[str]:
        value = self.take(name)
        names = [] if value is None else value if isinstance(value, list) else [value]
        if not all(isinstance(each, str) for each in names):
            raise self.misfit(name, "names of columns", value)
        return names

    def misfit(self, name: str, wanted: str, value: object) -> BindError:
        return BindError(f'The option "{name}" of {self._owner} takes {wanted}, not {value!r}.')

    def finish(self, others: Iterable[str] = ()) -> None:
        for name in self.rest:
            hint = suggestion(name, [*self._known, *others])
            raise BindError(f'{self._owner} has no option "{name}".{hint}')

"""Taking the user's options out of a dict, one by one, so that those left over can be refused."""

import codecs
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from nunatak_sql.bind.types import bind_type
from nunatak_sql.errors import BindError, suggestion
from nunatak_sql.parse.statements import parse_type_name
from nunatak_sql.types import SqlType

_TRUTHS = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}


class Options:
    """Each way to take an option gives None if it is absent."""

    def __init__(self, given: Mapping[str, Any], owner: str) -> None:
        self.rest = dict(given)
        self._owner = owner
        self._known: list[str] = []
        self._spelt: dict[str, str] = {}

    def alias(self, name: str, *others: str) -> None:
        """Have other spellings taken under `name`."""
        given = [each for each in (name, *others) if each in self.rest]
        if given[1:]:
            raise BindError(
                f"The options {', '.join(given)} of {self._owner} mean the same. Give one."
            )
        for spelt in given:
            self._spelt[name], self.rest[name] = spelt, self.rest.pop(spelt)

    def take(self, name: str) -> Any:
        self._known.append(name)
        if name in self.rest and self.rest[name] is None:
            raise BindError(f"{self._title(name)} cannot be NULL.")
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

    def number(self, name: str, least: int, most: int | None = None) -> int | None:
        value = self.take(name)
        if value is None or (type(value) is int and least <= value <= (most or value)):
            return value
        upper = f" to {most}" if most else ""
        raise self.misfit(name, f"a whole number from {least}{upper}", value)

    def limit(self, name: str, least: int) -> int | None:
        value = self.take(name)
        if value is None or (type(value) is int and (value >= least or value == -1)):
            return value
        raise self.misfit(name, f"a whole number from {least}, or -1 for no limit", value)

    def texts(self, name: str, wanted: str = "a string or a list of them") -> list[str] | None:
        if (value := self.take(name)) is None:
            return None
        texts = list(value) if isinstance(value, list | tuple) else [value]
        if not all(isinstance(each, str) for each in texts):
            raise self.misfit(name, wanted, value)
        return texts

    def names(self, name: str) -> list[str]:
        return self.texts(name, "names of columns") or []

    def encoding(self, name: str) -> str | None:
        """Python's name for it."""
        if (value := self.text(name)) is None:
            return None
        try:
            "a".encode(value)
        except (LookupError, ValueError):
            raise self.misfit(name, "an encoding such as 'windows-1252'", value) from None
        return codecs.lookup(value).name

    def types(self, name: str) -> tuple[SqlType, ...] | None:
        texts = self.texts(name, "names of types")
        return None if texts is None else tuple(map(_type_named, texts))

    def columns(self, name: str) -> dict[str, SqlType] | None:
        if (value := self.take(name)) is None:
            return None
        texts = [*value, *value.values()] if isinstance(value, Mapping) else []
        if not texts or not all(isinstance(text, str) for text in texts):
            raise self.misfit(name, "names and types, such as {'id': 'BIGINT'}", value)
        return {column: _type_named(type) for column, type in value.items()}

    def misfit(self, name: str, wanted: str, value: object) -> BindError:
        return BindError(f"{self._title(name)} takes {wanted}, not {value!r}.")

    def finish(self, others: Iterable[str] = ()) -> None:
        for name in self.rest:
            hint = suggestion(name, [*self._known, *others])
            raise BindError(f'{self._owner} has no option "{name}".{hint}')

    def _title(self, name: str) -> str:
        return f'The option "{self._spelt.get(name, name)}" of {self._owner}'


def _type_named(text: str) -> SqlType:
    return bind_type(parse_type_name(text))

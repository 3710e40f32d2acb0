"""Reading a procedure's options, or a table's properties."""

import re
from collections.abc import Mapping

from nunatak_sql.errors import DataError, NotSupportedError, suggestion


class Options:
    """Remembers what was asked for, so that `refuse_others` can name whatever was not."""

    def __init__(self, values: Mapping[str, str] | None, noun: str = "option") -> None:
        self._values = values or {}
        self._noun = noun
        self._known: list[str] = []

    def integer(self, key: str, default: int, least: int = 1) -> int:
        if (text := self._text(key)) is None:
            return default
        if not re.fullmatch(r"[0-9]{1,19}", text) or int(text) < least:
            raise self._invalid(key, f"a whole number, at least {least}")
        return int(text)

    def share(self, key: str, default: float) -> float:
        if (text := self._text(key)) is None:
            return default
        if not re.fullmatch(r"[0-9]*\.?[0-9]+", text) or not 0 < float(text) <= 1:
            raise self._invalid(key, "a number above 0, at most 1")
        return float(text)

    def choice(self, key: str, default: str, *others: str) -> str:
        text = self._text(key)
        if text is not None and text not in (default, *others):
            raise self._invalid(key, " or ".join((default, *others)))
        return text or default

    def switch(self, key: str, default: bool = False) -> bool:
        return self.choice(key, str(default).lower(), str(not default).lower()) == "true"

    def only(self, key: str, value: str) -> None:
        """Accept an option if it asks for what is done anyway."""
        if self._text(key) not in (None, value):
            raise NotSupportedError(f"The {self._noun} {key} is supported only as '{value}'.")

    def refuse_others(self) -> None:
        for key in self._values:
            if key not in self._known:
                hint = suggestion(key, self._known) or f" Choose from {', '.join(self._known)}."
                raise NotSupportedError(f"The {self._noun} {key} is not supported.{hint}")

    def _text(self, key: str) -> str | None:
        self._known.append(key)
        return str(self._values[key]).strip().lower() if key in self._values else None

    def _invalid(self, key: str, expected: str) -> DataError:
        return DataError(f"The {self._noun} {key} must be {expected}, not '{self._values[key]}'.")

"""The grammar of function calls, their windows, and the calls that have keywords inside."""

from collections.abc import Callable
from typing import Any

from sqlglot import exp

from nunatak_sql.parse.syntax import Function, Name, Syntax, call, number, operator, string
from nunatak_sql.parse.type_grammar import TypeGrammar

# How tightly operators bind, as in PostgreSQL.
ARROW, OR, AND, NOT, IS, COMPARE, MATCH, OTHER, SUM, PRODUCT, POWER, ZONE, COLLATE, SIGN = range(14)

_FRAME_UNITS = ("ROWS", "RANGE", "GROUPS")
_TRIMS = {"BOTH": "trim", "LEADING": "ltrim", "TRAILING": "rtrim"}
_PLURAL_PARTS = frozenset(
    f"{part}S"
    for part in ("YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND", "DECADE")
)


class CallGrammar(TypeGrammar):
    def _call(self, name: str, schema: str | None = None) -> Syntax:
        """The rest of a call, from just after its opening bracket."""
        special = None if schema else _KEYWORD_CALLS.get(name.upper())
        if special is not None:
            found = special(self)
            self._expect(")")
            return found
        return self._plain_call(name, schema)

    def _plain_call(self, name: str, schema: str | None = None) -> Function:
        args: dict[str, Any] = {"this": name.lower(), "schema": schema}
        args["distinct"] = self._take_any(("DISTINCT", "ALL")) == "DISTINCT"
        empty = self._peek() in (")", "ORDER BY") and not args["distinct"]
        args["expressions"] = [] if empty else self._list(self._argument)
        if self._take("ORDER BY"):
            args["order"] = self._list(self._sort_key)
        if self._peek(1) == "NULLS" and (nulls := self._take_any(("IGNORE", "RESPECT"))):
            self._advance()
            args["nulls"] = nulls
        self._expect(")")
        if self._take("WITHIN", "GROUP", "("):
            self._expect("ORDER BY")
            args["within_group"] = self._list_until(")", self._sort_key)
        if self._take("FILTER", "("):
            self._take("WHERE")
            args["filter"] = self.scalar()
            self._expect(")")
        args["export_state"] = self._take("EXPORT_STATE")
        if self._take("OVER"):
            named = self._peek() != "("
            args["over"] = exp.Window(alias=self._name(), whole=True) if named else self._window()
        return Function(**args)

    def _argument(self) -> Syntax:
        if self._peek(1) in (":=", "=>") and self._is_label():
            name = self._label()
            self._advance()
            return exp.Kwarg(this=name, expression=self.scalar())
        return self.scalar()

    def _sort_key(self, this: Syntax | None = None) -> exp.Ordered:
        this = this or self.scalar()
        if self._peek() == "USING":
            self._refuse("ORDER BY ... USING")
        direction = self._take_any(("ASC", "DESC"))
        nulls = None
        if self._take("NULLS"):
            nulls = self._take_any(("FIRST", "LAST")) or self._fail("FIRST or LAST")
        return exp.Ordered(this=this, direction=direction, nulls=nulls)

    def _window(self) -> exp.Window:
        self._expect("(")
        base = self._name() if self._is_name() and self._peek() not in _FRAME_UNITS else None
        partition = self._list(self.scalar) if self._take("PARTITION BY") else []
        order = self._list(self._sort_key) if self._take("ORDER BY") else []
        unit = self._take_any(_FRAME_UNITS)
        spec = self._frame(unit) if unit else None
        self._expect(")")
        return exp.Window(alias=base, partition_by=partition, order=order, spec=spec)

    def _frame(self, unit: str) -> exp.WindowSpec:
        between = self._take("BETWEEN")
        start_side, start = self._frame_edge()
        end_side, end = "CURRENT ROW", None
        if between:
            self._expect("AND")
            end_side, end = self._frame_edge()
        exclude = None
        if self._take("EXCLUDE"):
            choices = ("CURRENT ROW", "GROUP", "TIES", "NO OTHERS")
            exclude = next((c for c in choices if self._take(*c.split())), None)
            if exclude is None:
                self._fail("CURRENT ROW, GROUP, TIES or NO OTHERS")
        return exp.WindowSpec(
            kind=unit,
            start_side=start_side,
            start=start,
            end_side=end_side,
            end=end,
            exclude=exclude,
        )

    def _frame_edge(self) -> tuple[str, Syntax | None]:
        if self._take("CURRENT", "ROW"):
            return "CURRENT ROW", None
        offset = None if self._take("UNBOUNDED") else self.scalar()
        side = self._take_any(("PRECEDING", "FOLLOWING")) or self._fail("PRECEDING or FOLLOWING")
        return (side if offset else f"UNBOUNDED {side}"), offset

    def _cast(self, safe: bool = False) -> Syntax:
        this = self.scalar()
        self._expect("AS")
        return exp.Cast(this=this, to=self.type_name(), safe=safe)

    def _extract(self) -> Syntax:
        word = self._peek()
        part = self._label()
        if word:
            part = part.lower()[:-1] if word in _PLURAL_PARTS else part.lower()
        self._expect("FROM")
        return call("date_part", string(part), self.scalar(), schema="main")

    def _position(self) -> Syntax:
        needle = self.scalar(OTHER)
        self._expect("IN")
        return call("position", self.scalar(OTHER), needle, schema="main")

    def _substring(self) -> Syntax:
        args = self._list(self.scalar)
        if len(args) == 1:
            start = self.scalar() if self._take("FROM") else None
            length = self.scalar() if self._take("FOR") else None
            if length:
                start = start or (self.scalar() if self._take("FROM") else exp.Literal.number(1))
            args += [arg for arg in (start, length) if arg]
        return call("substring", *args, schema="main")

    def _trim(self) -> Syntax:
        name = _TRIMS[self._take_any(_TRIMS) or "BOTH"]
        self._take("FROM")
        args = self._list(self.scalar)
        if len(args) == 1 and self._take("FROM"):
            args = self._list(self.scalar) + args
        return call(name, *args, schema="main")

    def _overlay(self) -> Syntax:
        text = self.scalar()
        self._expect("PLACING")
        insert = self.scalar()
        self._expect("FROM")
        start = self.scalar()
        length = self.scalar() if self._take("FOR") else call("length", insert)
        before = call("substring", text, number(1), operator("-", start, number(1)))
        after = call("substring", text, operator("+", start, length))
        return operator("||", operator("||", before, insert), after)

    def _columns(self) -> Syntax:
        return exp.Columns(this=self.scalar())

    def _comprehension(self, element: Syntax) -> Syntax:
        """`[element FOR x IN list IF condition]`, from just after FOR."""
        names = self._list(self._name)
        self._expect("IN")
        source = self.scalar()
        if self._take("IF"):
            # A position counts in the whole list, so the element is computed before filtering.
            pair = call(
                "struct_pack",
                exp.Kwarg(this="filter", expression=self.scalar()),
                exp.Kwarg(this="result", expression=element),
                schema="main",
            )
            source = _with_lambda("list_apply", source, names, pair)
            names = ["elem"]
            keep, element = (
                call("struct_extract", Name(parts=names), string(field), schema="main")
                for field in ("filter", "result")
            )
            source = _with_lambda("list_filter", source, names, keep)
        self._expect("]")
        return _with_lambda("list_apply", source, names, element)


def _with_lambda(function: str, source: Syntax, names: list[str], body: Syntax) -> Syntax:
    return call(function, source, exp.Lambda(this=body, names=names), schema="main")


_KEYWORD_CALLS: dict[str, Callable[[CallGrammar], Syntax]] = {
    "CAST": CallGrammar._cast,
    "TRY_CAST": lambda self: self._cast(safe=True),
    "EXTRACT": CallGrammar._extract,
    "POSITION": CallGrammar._position,
    "SUBSTRING": CallGrammar._substring,
    "TRIM": CallGrammar._trim,
    "COLUMNS": CallGrammar._columns,
    "UNPACK": lambda self: operator("UNPACK", self.scalar()),
    "ROW": lambda self: call("row", *self._list(self.scalar), schema="main"),
    "OVERLAY": CallGrammar._overlay,
}

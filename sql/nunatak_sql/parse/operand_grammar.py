"""The grammar of what operators apply to: constants, names, brackets, CASE and the like."""

import re
from typing import Any

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from nunatak_sql.parse.call_grammar import CallGrammar
from nunatak_sql.parse.cursor import STRINGS
from nunatak_sql.parse.keywords import RESERVED
from nunatak_sql.parse.syntax import Name, Syntax, call, cast_to, number, operator, string

_UNITS = ("YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND", "DECADE")
_INTERVAL_UNITS = {
    **{unit + plural: f"{unit.lower()}s" for unit in _UNITS for plural in ("", "S")},
    **dict.fromkeys(("MILLISECOND", "MILLISECONDS"), "milliseconds"),
    **dict.fromkeys(("MICROSECOND", "MICROSECONDS"), "microseconds"),
    **dict.fromkeys(("CENTURY", "CENTURIES"), "centuries"),
    **dict.fromkeys(("MILLENNIUM", "MILLENNIA"), "millennia"),
}
_UNICODE_ESCAPE = re.compile(r"(?<!\\)(\\\\)*\\[uU]")
_SIZED_TYPES = frozenset({"DECIMAL", "NUMERIC", "DEC", "VARCHAR", "CHAR", "TIMESTAMP", "FLOAT"})


class OperandGrammar(CallGrammar):
    def _operand(self) -> Syntax:
        """An operand with the subscripts, fields and casts that follow it."""
        this = self._primary()
        while True:
            word = self._peek()
            if word == "::":
                self._advance()
                this = exp.Cast(this=this, to=self.type_name())
            elif word == "[":
                this = self._subscript(this)
            elif word == ".":
                this = self._member(this)
            else:
                return this

    def _primary(self) -> Syntax:
        kind, word = self._curr.token_type, self._peek()
        if kind is TokenType.NUMBER:
            return self._number(self._text())
        if kind in STRINGS or kind is TokenType.NATIONAL_STRING:
            return self._string()
        if kind is TokenType.PLACEHOLDER:
            return exp.Placeholder(this=self._text())
        found = self._keyword_primary(word)
        if found is not None:
            return found
        if self._at_typed_constant(word):
            to = self._simple_type()
            if not self._is_string():
                self._fail("a string")
            return exp.Cast(this=self._string(), to=to)
        if self._peek(1) == "(" and self._is_label() and (word not in RESERVED or word == "CAST"):
            name = self._text()
            self._advance()
            return self._call(name) if word else self._plain_call(name)
        if word == "DEFAULT" and self._peek(1) != ".":
            self.raise_error("DEFAULT is not allowed here")
        if not self._is_name():
            self._fail("an expression")
        return Name(parts=[self._label()])

    def _keyword_primary(self, word: str) -> Syntax | None:
        match word:
            case "(":
                return self._brackets()
            case "*":
                return self._star([])
            case "NULL" | "TRUE" | "FALSE":
                self._advance()
                return exp.Null() if word == "NULL" else exp.Boolean(this=word == "TRUE")
            case "CASE":
                return self._case()
            case "[":
                return self._list_constructor()
            case "{":
                return self._struct()
            case "MAP" if self._peek(1) == "{":
                return self._map()
            case "ARRAY":
                self._advance()
                if self._peek() == "(":
                    return exp.Array(query=self._subquery())
                self._expect("[")
                return exp.Array(expressions=self._list_until("]", self.scalar))
            case "EXISTS" if self._peek(1) == "(":
                self._advance()
                return exp.Exists(this=self._subquery())
            case "INTERVAL" if self._peek(1) in ("(", "") and self._next:
                return self._interval()
            case "LAMBDA":
                self._advance()
                names = self._list(self._name)
                self._expect(":")
                return exp.Lambda(this=self.scalar(), names=names)
            case "#":
                self._advance()
                return exp.PositionalColumn(this=self._size())
            case "." if self._next.token_type is TokenType.NUMBER:
                self._advance()
                return self._number("." + self._text())
        return None

    def _at_typed_constant(self, word: str) -> bool:
        if self._next.token_type in STRINGS:
            return self._is_name() or word == "DOUBLE PRECISION"
        if word in ("TIMESTAMP", "TIME") and self._peek(1) in ("WITH", "WITHOUT"):
            return self._peek(2) == "TIME"
        return word in _SIZED_TYPES and self._peek(1) == "("

    def _number(self, text: str) -> Syntax:
        try:
            float(text)
        except ValueError:
            self.raise_error(f"{text} is not a number", self._prev)
        return number(text)

    def _string(self) -> Syntax:
        token = self._curr
        if token.token_type is TokenType.BYTE_STRING and _UNICODE_ESCAPE.search(
            self.sql, token.start, token.end
        ):
            self._refuse("A Unicode escape in a string")
        pieces = [self._text()]
        # SQL joins strings that only a line break separates.
        while self._is_string() and "\n" in self.sql[self._prev.end : self._curr.start]:
            pieces.append(self._text())
        return string("".join(pieces))

    def _subquery(self) -> exp.Subquery:
        return exp.Subquery(this=self._bracketed(self.query))

    def _brackets(self) -> Syntax:
        if self._at_bracketed_query():
            return self._subquery()
        items = self._bracketed_list(self.scalar)
        if len(items) > 1 or self._words[self._index - 2] == ",":
            return call("row", *items, schema="main")
        if isinstance(items[0], Name) and self._peek() == ".":
            return self._member(exp.Paren(this=items[0]))
        return items[0]

    def _case(self) -> Syntax:
        self._advance()
        subject = None if self._peek() == "WHEN" else self.scalar()
        branches = []
        while self._take("WHEN"):
            test = self.scalar()
            self._expect("THEN")
            branches.append(exp.If(this=test, true=self.scalar()))
        if not branches:
            self._fail("WHEN")
        default = self.scalar() if self._take("ELSE") else exp.Null()
        self._expect("END")
        return exp.Case(this=subject, ifs=branches, default=default)

    def _list_constructor(self) -> Syntax:
        self._advance()
        items = [] if self._peek() == "]" else self._list(self.scalar)
        if len(items) == 1 and self._take("FOR"):
            return self._comprehension(items[0])
        self._expect("]")
        return call("list_value", *items, schema="main")

    def _struct(self) -> Syntax:
        def field() -> Syntax:
            name = self._name()
            self._expect(":")
            return exp.Kwarg(this=name, expression=self.scalar())

        self._advance()
        fields = self._list(field)
        self._expect("}")
        return call("struct_pack", *fields, schema="main")

    def _map(self) -> Syntax:
        def entry() -> tuple[Syntax, Syntax]:
            key = self.scalar()
            self._expect(":")
            return key, self.scalar()

        self._advance(2)
        entries = self._list_until("}", entry)
        sides = (call("list_value", *(e[side] for e in entries), schema="main") for side in (0, 1))
        return call("map", *sides, schema="main")

    def _interval(self) -> Syntax:
        self._advance()
        is_text = self._is_string()
        amount = self._primary()
        unit = self._take_any(_INTERVAL_UNITS)
        if unit is None:
            if is_text:
                return cast_to(amount, "INTERVAL")
            self._fail("a unit such as DAY")
        if self._peek() == "TO":
            self._refuse(f"INTERVAL ... {unit} TO")
        return exp.Interval(this=amount, unit=_INTERVAL_UNITS[unit])

    def _subscript(self, this: Syntax) -> Syntax:
        def bound() -> Syntax | None:
            if self._peek() == "-" and self._peek(1) == ":":
                self._advance()
            return None if self._peek() in (":", "::", "]") else self.scalar()

        self._advance()
        start = bound()
        if self._take(":"):
            stop = bound()
            step = bound() if self._take(":") else None
            this = exp.Slice(this=this, start=start, stop=stop, step=step)
        else:
            this = exp.Bracket(this=this, index=start or self._fail("an expression"))
        self._expect("]")
        return this

    def _member(self, this: Syntax) -> Syntax:
        self._advance()
        path = this.args["parts"] if isinstance(this, Name) else None
        if self._peek() == "*":
            return self._star(path or self._refuse("`.*` after an expression"))
        name = self._label()
        if self._take("("):
            if path in (["main"], ["pg_catalog"], ["system", "main"]):
                return self._call(name, schema=".".join(path))
            method = self._plain_call(name)
            if path:
                method.set("receiver", this)
            else:
                method.set("expressions", [this, *method.expressions])
            return method
        return Name(parts=[*path, name]) if path else exp.Dot(this=this, name=name)

    def _star(self, table: list[str]) -> Syntax:
        def replacement() -> Syntax:
            this = self.scalar()
            self._expect("AS")
            return exp.Alias(this=this, alias=self._name())

        def renaming() -> Syntax:
            this = Name(parts=self._dotted_name())
            self._expect("AS")
            return exp.Alias(this=this, alias=self._name())

        self._advance()
        if not table and self._peek() == "COLUMNS":
            return operator("UNPACK", self._primary())
        args: dict[str, Any] = {"table": table}
        if self._peek() == "EXCEPT" and self._peek(1) == "(" and not self._starts_query(2):
            self._words[self._index] = "EXCLUDE"
        for word, key, item in (
            ("EXCLUDE", "except_", lambda: Name(parts=self._dotted_name())),
            ("REPLACE", "replace", replacement),
            ("RENAME", "rename", renaming),
        ):
            if self._take(word):
                args[key] = self._bracketed_list(item) if self._peek() == "(" else [item()]
        return exp.Star(**args)

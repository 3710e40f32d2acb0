"""The grammar of FROM: tables, joins, time travel, samples and pivots."""

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from nunatak_sql.parse.call_grammar import OTHER
from nunatak_sql.parse.operator_grammar import OperatorGrammar
from nunatak_sql.parse.syntax import Relation, Syntax

_VERSIONS = {
    "VERSION": "VERSION",
    "SYSTEM_VERSION": "VERSION",
    "TIMESTAMP": "TIMESTAMP",
    "SYSTEM_TIME": "TIMESTAMP",
}
_JOIN_STARTS = frozenset(
    {"JOIN", "INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"}
    | {"CROSS", "NATURAL", "ASOF", "POSITIONAL"}
)


class TableGrammar(OperatorGrammar):
    def _from(self) -> Syntax:
        first, *others = self._list(self._joined)
        for other in others:
            first = exp.Join(this=first, expression=other, kind="INNER", method="COMMA")
        return first

    def _joined(self) -> Syntax:
        self._descend()
        this = self._table()
        while True:
            if self._peek() in _JOIN_STARTS:
                this = self._join(this)
            elif self._peek() in ("PIVOT", "UNPIVOT"):
                pivot = (
                    self._pivot(this) if self._text().upper() == "PIVOT" else self._unpivot(this)
                )
                this = self._aliased(pivot)
            else:
                self._depth -= 1
                return this

    def _join(self, left: Syntax) -> Syntax:
        method = self._take_any(("CROSS", "NATURAL", "ASOF", "POSITIONAL"))
        plain = method in ("CROSS", "POSITIONAL")
        kind = None if plain else self._take_any(("INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"))
        if kind in ("LEFT", "RIGHT", "FULL"):
            self._take("OUTER")
        self._expect("JOIN")
        join = exp.Join(this=left, kind=kind or "INNER", method=method)
        if plain or method == "NATURAL":
            join.set("expression", self._table())
            return join
        join.set("expression", self._joined())
        if self._take("USING"):
            join.args["using"] = self._bracketed_list(self._name)
        elif self._take("ON"):
            join.set("on", self.scalar())
        else:
            self._fail("ON or USING")
        return join

    def _table(self) -> Syntax:
        if self._peek(1) == ":":
            alias = exp.TableAlias(this=self._name())
            self._advance()
            this: Syntax = Relation(this=self._source(), alias=alias)
        else:
            this = self._aliased(self._source())
        if self._take("TABLESAMPLE"):
            this = self._sample(this)
        return this

    def _source(self) -> Syntax:
        self._take("LATERAL")  # A source may always name the ones before it.
        if self._at_bracketed_query():
            return self._subquery()
        if self._peek() == "(":
            return self._bracketed(self._joined)
        if self._starts_query() and self._peek() == "VALUES":
            return exp.Subquery(this=self._values())
        if self._is_string():
            return exp.Table(parts=[self._text()], is_path=True)
        names = [self._label()] if self._peek(1) == "(" else self._dotted_name()
        if self._take("("):
            args = self._list_until(")", self._argument)
            ordinality = self._take("WITH", "ORDINALITY")
            return exp.TableFromRows(this=".".join(names), expressions=args, ordinality=ordinality)
        return exp.Table(parts=names, version=self._version())

    def _values(self) -> Syntax:
        self._expect("VALUES")
        rows = self._list(lambda: exp.Tuple(expressions=self._bracketed_list(self.scalar)))
        return exp.Values(expressions=rows)

    def _aliased(self, source: Syntax) -> Syntax:
        if not (self._take("AS") or self._is_name()):
            return source
        aliased = Relation(this=source, alias=self._table_alias())
        if isinstance(source, exp.Table) and not source.args.get("version"):
            source.set("version", self._version())
        return aliased

    def _table_alias(self) -> exp.TableAlias:
        name = self._name()
        columns = self._bracketed_list(self._name) if self._peek() == "(" else []
        return exp.TableAlias(this=name, columns=columns)

    def _version(self) -> Syntax | None:
        if self._take("AT", "("):
            kind = self._take_any(("VERSION", "TIMESTAMP")) or self._fail("VERSION or TIMESTAMP")
            self._expect("=>")
            version = exp.Version(this=kind, expression=self.scalar())
            self._expect(")")
            return version
        ahead = int(self._peek() == "FOR")
        word = self._peek(ahead)
        if word not in _VERSIONS or (self._peek(ahead + 1), self._peek(ahead + 2)) != ("AS", "OF"):
            return None
        self._advance(ahead + 3)
        return exp.Version(this=_VERSIONS[word], expression=self.scalar(OTHER))

    def _sample(self, source: Syntax | None) -> Syntax:
        method = self._name().upper() if self._is_name() else None
        bracketed = self._take("(")
        if self._curr.token_type not in (TokenType.NUMBER, TokenType.PLACEHOLDER):
            self._fail("the size of the sample")
        size = self._primary()
        percent = self._take_any(("%", "PERCENT", "ROWS")) in ("%", "PERCENT")
        seed = None
        if bracketed:
            self._expect(")")
        elif self._take("("):
            method = self._name().upper()
            seed = self._primary() if self._take(",") else None
            self._expect(")")
        if self._take("REPEATABLE"):
            seed = self._bracketed(self._primary)
        return exp.TableSample(this=source, method=method, size=size, percent=percent, seed=seed)

    def _select_item(self, floor: int = 0) -> Syntax:
        if self._peek(1) == ":" and (self._is_name() or self._is_string()):
            alias = self._name()
            self._advance()
            return exp.Alias(this=self.scalar(floor), alias=alias)
        this = self.scalar(floor)
        if self._take("AS") or self._is_name():
            return exp.Alias(this=this, alias=self._label())
        return this

    def _pivot(self, source: Syntax) -> Syntax:
        self._expect("(")
        using = self._list(self._select_item)
        self._expect("FOR")
        fields = [self._pivot_field()]
        while self._peek() not in (")", "GROUP BY"):
            fields.append(self._pivot_field())
        group = self._list(self._name) if self._take("GROUP BY") else []
        self._expect(")")
        return exp.Pivot(this=source, using=using, fields=fields, group=group)

    def _pivot_field(self) -> Syntax:
        this = self.scalar(OTHER)
        if not self._take("IN"):
            return exp.In(this=this)
        if self._at_bracketed_query():
            return exp.In(this=this, query=self._subquery())
        return exp.In(this=this, expressions=self._bracketed_list(self._select_item))

    def _unpivot(self, source: Syntax) -> Syntax:
        include_nulls = self._take("INCLUDE", "NULLS")
        if not include_nulls:
            self._take("EXCLUDE", "NULLS")
        self._expect("(")
        values = self._names()
        self._expect("FOR")
        name = self._name()
        self._expect("IN")
        columns = self._bracketed_list(self._select_item)
        self._expect(")")
        return exp.UnpivotColumns(
            this=source, expressions=columns, name=name, values=values, include_nulls=include_nulls
        )

    def _names(self) -> list[str]:
        return self._bracketed_list(self._name) if self._peek() == "(" else self._list(self._name)

    def _pivot_statement(self) -> Syntax:
        source = self._joined()
        fields = self._list(self._pivot_field) if self._take("ON") else []
        using = self._list(self._select_item) if self._take("USING") else []
        group = self._names() if self._take("GROUP BY") else []
        return exp.Pivot(this=source, using=using, fields=fields, group=group)

    def _unpivot_statement(self) -> Syntax:
        source = self._joined()
        self._expect("ON")
        columns = self._list(self._select_item)
        name, values = "name", ["value"]
        if self._take("INTO"):
            self._expect("NAME")
            name = self._name()
            if not self._take_any(("VALUE", "VALUES")):
                self._fail("VALUE")
            values = self._names()
        return exp.UnpivotColumns(this=source, expressions=columns, name=name, values=values)

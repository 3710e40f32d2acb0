"""The grammar of queries: WITH, set operations and the clauses of SELECT."""

from typing import Any

from sqlglot import exp

from nunatak_sql.parse.syntax import Syntax, number, select_all, whole_table
from nunatak_sql.parse.table_grammar import TableGrammar

_SET_OPERATIONS = {"UNION": exp.Union, "EXCEPT": exp.Except, "INTERSECT": exp.Intersect}


class QueryGrammar(TableGrammar):
    def query(self) -> Syntax:
        self._descend()
        ctes = self._with() if self._take("WITH") else None
        this = self._intersection()
        while self._peek() in ("UNION", "EXCEPT"):
            this = self._set_operation(this)
        this = self._with_modifiers(this)
        self._depth -= 1
        if ctes is None:
            return this
        ctes.set("this", this)
        return ctes

    def _with(self) -> exp.With:
        recursive = self._take("RECURSIVE")
        ctes = [self._cte()]
        while self._take(","):
            ctes.append(self._cte())
        if self._peek() in ("INSERT", "UPDATE", "DELETE", "MERGE"):
            self._refuse(f"WITH before {self._peek()}")
        return exp.With(expressions=ctes, recursive=recursive)

    def _cte(self) -> exp.CTE:
        alias = self._table_alias()
        key = self._bracketed_list(self._name) if self._take("USING", "KEY") else None
        self._expect("AS")
        materialized = None
        if self._take("MATERIALIZED"):
            materialized = True
        elif self._take("NOT", "MATERIALIZED"):
            materialized = False
        definition = self._bracketed(self.query)
        return exp.CTE(this=definition, alias=alias, materialized=materialized, using_key=key)

    def _intersection(self) -> Syntax:
        this = self._term()
        while self._peek() == "INTERSECT":
            this = self._set_operation(this)
        return this

    def _set_operation(self, left: Syntax) -> Syntax:
        word = self._text().upper()
        distinct = self._take_any(("ALL", "DISTINCT")) != "ALL"
        by_name = word == "UNION" and self._take("BY", "NAME")
        right = self._term() if word == "INTERSECT" else self._intersection()
        return _SET_OPERATIONS[word](
            this=left, expression=right, distinct=distinct, by_name=by_name
        )

    def _term(self) -> Syntax:
        word = self._peek()
        if word == "(":
            return self._bracketed(self.query)
        if word == "VALUES":
            return select_all(exp.Subquery(this=self._values()))
        if self._take("TABLE"):
            return whole_table(self._dotted_name())
        if self._take_any(("DESCRIBE", "SHOW", "SUMMARIZE")):
            return select_all(exp.Subquery(this=self._inspection(word)))
        if self._take_any(("PIVOT", "PIVOT_WIDER")):
            return select_all(self._pivot_statement())
        if self._take_any(("UNPIVOT", "PIVOT_LONGER")):
            return select_all(self._unpivot_statement())
        if word not in ("SELECT", "FROM"):
            self._fail("a query")
        return self._select()

    def _inspection(self, verb: str) -> Syntax:
        if verb != "SUMMARIZE":
            for subject in ("ALL TABLES", "TABLES", "DATABASES"):
                if self._take(*subject.split()):
                    return exp.Show(this=subject)
        if verb == "SHOW" and self._take("SCHEMAS"):
            return exp.Show(this="SCHEMAS")
        is_query = self._starts_query() or self._peek() == "("
        query = self.query() if is_query else whole_table(self._dotted_name())
        return exp.Summarize(this=query) if verb == "SUMMARIZE" else exp.Describe(this=query)

    def _select(self) -> exp.Select:
        args: dict[str, Any] = {"from_": self._from() if self._take("FROM") else None}
        if self._take("SELECT"):
            if self._take_any(("DISTINCT", "ALL")) == "DISTINCT":
                on = self._bracketed_list(self.scalar) if self._take("ON") else []
                args["distinct"] = exp.Distinct(on=on)
            args["expressions"] = self._list(self._select_item)
            if self._peek() == "INTO":
                self._refuse("SELECT INTO")
            if args["from_"] is None and self._take("FROM"):
                args["from_"] = self._from()
        else:
            args["expressions"] = [exp.Star()]
        args["where"] = self._parse_where()
        args["group"] = self._group() if self._take("GROUP BY") else None
        args["having"] = self._parse_having()
        args["windows"] = self._list(self._named_window) if self._take("WINDOW") else None
        args["qualify"] = self._parse_qualify()
        args["sample"] = self._sample(None) if self._take("USING", "SAMPLE") else None
        return exp.Select(**args)

    def _named_window(self) -> Syntax:
        name = self._name()
        self._expect("AS")
        return exp.Alias(this=self._window(), alias=name)

    def _group(self) -> exp.Group:
        if self._take_any(("ALL", "*")):
            return exp.Group(all=True)
        return exp.Group(expressions=self._list(self._grouping_element))

    def _grouping_element(self) -> Syntax:
        if self._take("(", ")"):
            return exp.Tuple(expressions=[])
        if self._take("GROUPING SETS"):
            self._descend()
            sets = self._bracketed_list(self._grouping_element)
            self._depth -= 1
            return exp.GroupingSets(expressions=sets)
        if self._peek(1) == "(" and (word := self._take_any(("ROLLUP", "CUBE"))):
            kind = exp.Rollup if word == "ROLLUP" else exp.Cube
            return kind(expressions=self._bracketed_list(self.scalar))
        return self.scalar()

    def _with_modifiers(self, query: Syntax) -> Syntax:
        """ORDER BY, LIMIT and OFFSET belong to the query even where brackets stand between."""
        target = query
        while isinstance(target, exp.With):
            target = target.this

        def attach(key: str, value: Any) -> None:
            if target.args.get(key):
                self.raise_error(f"a query can have only one {key.upper()} clause", self._prev)
            target.set(key, value)

        if self._take("ORDER BY"):
            every = self._take("ALL")
            attach("order", [self._sort_key(exp.All())] if every else self._list(self._sort_key))
        while word := self._take_any(("LIMIT", "OFFSET", "FETCH")):
            if word == "OFFSET":
                attach("offset", self.scalar())
                self._take_any(("ROW", "ROWS"))
            else:
                attach("limit", self._limit() if word == "LIMIT" else self._fetch())
        if self._peek() == "FOR" and self._peek(1) in ("UPDATE", "SHARE", "NO", "KEY"):
            self._refuse("Locking rows with FOR UPDATE or FOR SHARE")
        return query

    def _limit(self) -> exp.Limit:
        count = exp.Null() if self._take("ALL") else self.scalar()
        return exp.Limit(expression=count, percent=bool(self._take_any(("%", "PERCENT"))))

    def _fetch(self) -> exp.Limit:
        if not self._take_any(("FIRST", "NEXT")):
            self._fail("FIRST or NEXT")
        count = number(1) if self._peek() in ("ROW", "ROWS") else self._operand()
        if not self._take_any(("ROW", "ROWS")):
            self._fail("ROWS")
        with_ties = self._take("WITH", "TIES")
        if not with_ties:
            self._expect("ONLY")
        return exp.Limit(expression=count, with_ties=with_ties)

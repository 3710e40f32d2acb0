"""Random queries of every form. Each has exactly one right answer, up to the order of its rows."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fuzz import forms
from fuzz.dice import Dice
from fuzz.expressions import Expressions, Scope, Value
from fuzz.tables import TYPES, Table
from fuzz.tree import NOTHING, Sql, listed, optional, sql, tagged

Outer = tuple[Value, ...]
Columns = dict[str, str]  # each name's kind

_ONE_GROUP = " HAVING count(*) >= 0"


@dataclass(frozen=True)
class Relation:
    sql: Sql
    columns: Columns
    key: tuple[str, ...] = ()  # all the columns, if empty


class Queries:
    """Makes one query."""

    def __init__(self, dice: Dice, tables: Sequence[Table]) -> None:
        self._dice = dice
        self._tables = [
            Relation(sql(t.name), {n: TYPES[type].kind for n, type in t.columns.items()}, ("id",))
            for t in tables
        ]
        self._ctes: list[Relation] = []
        self._make = Expressions(dice, self._subquery)
        self._numbers = itertools.count()
        self._budget = dice.one(0, 1, 2, 2, 3, 3, 4)  # of nested queries
        self._nested: list[Sql] = []

    def statement(self) -> Sql:
        query = self._query((), None).sql
        return query.or_else(*self._nested)

    def _name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def _spend(self, chance: float = 1) -> bool:
        if self._budget <= 0 or not self._dice.chance(chance):
            return False
        self._budget -= 1
        return True

    def _columns(self, *kinds: str) -> Columns:
        return {self._name("x"): kind for kind in kinds}

    def _query(self, outer: Outer, columns: Columns | None, shape: str = "") -> Relation:
        """A query with these columns, or with any. `shape` asks for "one row" or "first row"."""
        if self._spend(0.12):
            query = self._with(outer, columns, shape)
        elif shape != "one row" and self._spend(0.12):
            query = self._sliced(self._set_operation(outer, columns), shape)
        else:
            query = self._sliced(self._select(outer, columns, shape), shape)
        self._nested.append(query.sql)
        return query

    def _sliced(self, query: Relation, shape: str) -> Relation:
        dice = self._dice
        if shape != "first row" and not dice.chance(0.17):
            return query
        names = dice.sample(list(query.columns), len(query.columns))
        keys = listed(tagged(name, name, self._make.direction()) for name in names)
        limit = 1 if shape == "first row" else dice.one(0, 1, 2, 3, 5, 5, None, None)
        offset = optional(f" OFFSET {dice.one(1, 2)}") if dice.chance(0.25) else NOTHING
        clause = optional(" ORDER BY ", keys, "" if limit is None else f" LIMIT {limit}", offset)
        return replace(query, sql=sql(query.sql, clause))

    def _with(self, outer: Outer, columns: Columns | None, shape: str) -> Relation:
        dice, name = self._dice, self._name("w")
        visible = outer if dice.chance(0.4) else ()
        is_recursive = dice.chance(0.25)
        definition = self._recursion(name, visible) if is_recursive else self._query(visible, None)
        hint = optional(dice.one("", "", "MATERIALIZED ", "NOT MATERIALIZED "))
        self._ctes.append(Relation(sql(name), definition.columns))
        body = self._sliced(self._select(outer, columns, shape), shape)
        self._ctes.pop()
        start = f"WITH {'RECURSIVE ' * is_recursive}{name} AS "
        return replace(body, sql=sql(optional(start, hint, "(", definition.sql, ") "), body.sql))

    def _recursion(self, name: str, outer: Outer) -> Relation:
        dice = self._dice
        columns = self._columns("int", "int")
        level, node = columns
        source, scope = self._named(dice.choice(self._tables), outer)
        start = self._make.value("int", scope.plain(), 0)
        anchor = sql(f"SELECT 0 AS {level}, CAST(", start, f" AS BIGINT) AS {node} FROM ", source)
        joined, scope = self._named(dice.choice(self._tables), outer)
        join = sql(dice.one(" JOIN ", " LEFT JOIN "), joined, " ON ", scope.key[0], f" = {node}")
        following = sql("CAST(", self._make.value("int", scope.plain(), 0), " AS BIGINT)")
        step = dice.one(sql(following, f" FROM {name}", join), sql(f"{node} // 2 FROM {name}"))
        union = dice.one("UNION", "UNION ALL")
        text = sql(anchor, f" {union} SELECT {level} + 1, ", step, f" WHERE {level} < 2")
        return Relation(text.or_else(anchor), columns)

    def _set_operation(self, outer: Outer, columns: Columns | None) -> Relation:
        left = self._query(outer, columns)
        operator = self._dice.weighted(
            {"UNION ALL": 5, "UNION": 3, "UNION ALL BY NAME": 1}
            | {"EXCEPT": 2, "EXCEPT ALL": 1, "INTERSECT": 2, "INTERSECT ALL": 1}
        )
        right = self._query(outer, left.columns)
        text = sql("(", left.sql, f") {operator} (", right.sql, ")")
        sides = (sql("FROM (", side.sql, ")") for side in (left, right))
        return Relation(text.or_else(*sides), left.columns)

    def _select(self, outer: Outer, columns: Columns | None, shape: str) -> Relation:
        dice, make = self._dice, self._make
        source, scope = self._from(outer)
        terms = [make.condition(scope) for _ in range(dice.weighted({0: 7, 1: 4, 2: 0.5}))]
        while outer and len(terms) < 3 and dice.chance(0.3 if len(terms) > 1 else 0.6):
            terms.append(make.link(scope.values, outer))
        clauses = [sql(" FROM ", source), _clause(" WHERE ", terms)]
        if shape == "one row" or dice.chance(0.3):
            grouping, scope = self._group(scope, columns, has_keys=shape != "one row")
            clauses.append(grouping)
        windows = []
        if dice.chance(0.15):
            windows = [make.window(scope, i == 0) for i in range(dice.one(1, 1, 2))]
            scope = replace(scope, values=scope.values + tuple(windows) * 3)
            if dice.chance(0.35):
                test, bound = dice.choice(forms.WORDS["compare"]), make.literal(windows[0].kind)
                clauses.append(optional(" QUALIFY ", windows[0].sql, f" {test} ", bound))
        if columns is None:
            kinds = [dice.choice(scope.values).kind, *(make.kind(scope) for _ in range(3))]
            columns = self._columns(*kinds[: dice.randint(1, 4)])
        items = listed(
            tagged(n, make.value(kind, scope), f" AS {n}") for n, kind in columns.items()
        )
        if not shape and "int" in columns.values() and dice.chance(0.03):
            return self._unnested(columns, scope, clauses)
        if not shape and not windows and dice.chance(0.05):
            # Sorted by values that it need not give.
            top = optional(" ORDER BY ", make.total_order(scope), f" LIMIT {dice.one(1, 2, 4)}")
            return Relation(sql("FROM (SELECT ", items, *clauses, top, ")"), columns)
        # Under DISTINCT ON, DuckDB loses the row that a correlated total makes out of no input.
        is_correlated_total = outer and any(c.text.startswith(_ONE_GROUP) for c in clauses)
        if len(columns) > 1 and dice.chance(0.04) and not is_correlated_total:
            first, order = next(iter(columns)), listed(tagged(name, name) for name in columns)
            text = sql(f"SELECT DISTINCT ON ({first}) ", items, *clauses, " ORDER BY ", order)
            return Relation(sql("FROM (", text, ")"), columns)
        distinct = optional("DISTINCT ") if dice.chance(0.1) else NOTHING
        return Relation(sql("SELECT ", distinct, items, *clauses), columns)

    def _unnested(self, columns: Columns, scope: Scope, clauses: list[Sql]) -> Relation:
        def item(kind: str) -> Sql:
            value = self._make.value("list" if kind == "int" else kind, scope.plain())
            return sql("unnest(", value, ")") if kind == "int" else value

        items = listed(tagged(name, item(kind), f" AS {name}") for name, kind in columns.items())
        return Relation(sql("SELECT ", items, *clauses), columns)

    def _group(self, rows: Scope, columns: Columns | None, has_keys: bool) -> tuple[Sql, Scope]:
        dice, make = self._dice, self._make
        keys = dice.some(rows.values, 0, 3) if has_keys else []
        numbers = [value for value in rows.values if value.kind == "int"]
        if keys and numbers and dice.chance(0.2):
            keys[0] = Value(sql("(", dice.choice(numbers).sql, " % 2)"), "int", is_column=False)
        kinds = [*(columns or {}).values(), make.kind(rows), dice.one("int", "int", "int", "list")]
        values = [*keys, *(Value(make.aggregate(kind, rows), kind, False) for kind in kinds)]
        key, clause = [value.sql for value in keys], sql(" GROUP BY ()")
        if keys and dice.chance(0.25):
            # In a correlated query, DuckDB loses the row that the empty set makes out of no input.
            plain, some = listed(key), listed(dice.some(key, 1 if rows.outer else 0, 2))
            choices = [("GROUPING SETS", sql("(", some, "), (", plain, ")"))]
            choices += [] if rows.outer else [("ROLLUP", plain), ("CUBE", plain)]
            form, inside = dice.choice(choices)
            clause = sql(" GROUP BY ", sql(f"{form} (", inside, ")").or_else(plain))
            values.append(Value(sql("grouping(", plain, ")"), "int", is_column=False))
            key = [value.sql for value in values]
        elif keys:
            clause = sql(" GROUP BY ", listed(map(optional, key)))
        groups = Scope(tuple(values), rows.outer, tuple(key) or (values[0].sql,))
        having = _clause(" HAVING ", [make.condition(groups)] if dice.chance(0.2) else [])
        if rows.outer and not keys:
            # Spelt `GROUP BY ()`, a correlated total loses its row in DuckDB if it has no input.
            rest = having.text.replace(" HAVING ", " AND ", 1)
            return sql(_ONE_GROUP, rest), groups
        return sql(clause, having), groups

    def _from(self, outer: Outer) -> tuple[Sql, Scope]:
        text, scope = self._source(outer)
        for _ in range(self._dice.weighted({0: 11, 1: 6, 2: 2})):
            text, scope = self._join(text, scope)
        return text, scope

    def _join(self, left: Sql, scope: Scope) -> tuple[Sql, Scope]:
        dice, make = self._dice, self._make
        kind = dice.weighted(
            {"INNER": 8, "LEFT": 6, "RIGHT": 2, "FULL": 2, "SEMI": 1, "ANTI": 1, "CROSS": 1}
            | {"LATERAL": 3, "UNNEST": 1, "ASOF": 0.5, "USING": 1}
        )
        if kind == "LATERAL" and self._spend():
            right, added = self._derived(self._query(scope.inherited, None), ())
            join = dice.one(
                sql(" CROSS JOIN LATERAL ", right), sql(" LEFT JOIN LATERAL ", right, " ON true")
            )
        elif kind == "UNNEST":
            elements = sql("unnest(", make.value("list", scope.plain()), ")")
            right, added = self._named(Relation(elements, self._columns("int")), (), renames=True)
            join = sql(" CROSS JOIN ", right)
        elif kind in ("ASOF", "USING"):
            join, added = self._keyed_join(kind, scope)
        elif kind == "CROSS":
            right, added = self._source(scope.outer)
            join = sql(" CROSS JOIN ", right)
        else:
            kind = "INNER" if kind == "LATERAL" else kind
            # In the other joins' conditions, DuckDB takes no outer column, and a subquery may
            # read only one side.
            outer = scope.outer if kind == "INNER" else ()
            if kind in ("RIGHT", "FULL") and scope.outer and dice.chance(0.7):
                kind = "LEFT"  # DuckDB refuses many of the others in a correlated query
            right, added = self._source(outer if kind in ("RIGHT", "FULL") else scope.outer)
            both = Scope(scope.values + added.values, outer, allows_subqueries=kind == "INNER")
            if kind != "INNER" and dice.chance(0.2):
                both = Scope(dice.one(scope, added).values)
            terms = [make.link(scope.values, added.values) for _ in range(dice.one(1, 1, 1, 2))]
            terms += [make.condition(both)] if dice.chance(0.3) else []
            join = sql(f" {kind} JOIN ", right, " ON ", listed(map(optional, terms), " AND "))
            added = Scope() if kind in ("SEMI", "ANTI") else added
        joined = Scope(scope.values + added.values, scope.outer, scope.key + added.key)
        return sql(left, optional(join)), joined

    def _keyed_join(self, kind: str, scope: Scope) -> tuple[Sql, Scope]:
        dice = self._dice
        right, added = self._named(dice.choice(self._tables), ())
        numbers = [value.sql for value in scope.values if value.kind == "int"]
        if kind == "ASOF" and numbers:
            value = dice.choice(numbers)
            test = sql(value, f" {dice.one('>=', '>', '<=', '<')} ", added.key[0])
            return sql(dice.one(" ASOF JOIN ", " ASOF LEFT JOIN "), right, " ON ", test), added
        if len(scope.key) == 1 and scope.key[0].text.endswith(".id"):
            return sql(f" {dice.one('INNER', 'LEFT', 'FULL')} JOIN ", right, " USING (id)"), added
        return sql(" JOIN ", right, " ON ", self._make.link(scope.values, added.values)), added

    def _source(self, outer: Outer) -> tuple[Sql, Scope]:
        dice = self._dice
        if self._ctes and dice.chance(0.6):
            return self._named(dice.choice(self._ctes), outer)
        if self._spend(0.3):
            return self._derived(self._query(outer, None), outer)
        if dice.chance(0.04):
            columns = self._columns("int", dice.weighted(forms.KINDS))
            scope = Scope(outer=outer).plain()
            rows = [
                optional("(", listed(self._make.value(k, scope, 0) for k in columns.values()), ")")
                for _ in range(dice.randint(1, 3))
            ]
            return self._named(Relation(sql("(VALUES ", listed(rows), ")"), columns), outer, True)
        if dice.chance(0.02):
            numbers = Relation(sql(f"range({dice.one(0, 3, 6)})"), self._columns("int"))
            return self._named(numbers, outer, renames=True)
        return self._named(dice.choice(self._tables), outer)

    def _derived(self, query: Relation, outer: Outer) -> tuple[Sql, Scope]:
        return self._named(replace(query, sql=sql("(", query.sql, ")")), outer)

    def _named(self, relation: Relation, outer: Outer, renames: bool = False) -> tuple[Sql, Scope]:
        alias = self._name("r")
        values = tuple(Value(sql(f"{alias}.{n}"), kind) for n, kind in relation.columns.items())
        key = tuple(sql(f"{alias}.{name}") for name in relation.key or relation.columns)
        names = f"({', '.join(relation.columns)})" if renames else ""
        return sql(relation.sql, f" {alias}{names}"), Scope(values, outer, key)

    def _subquery(self, kind: str, scope: Scope) -> Sql | None:
        if not self._spend():
            return None
        dice, make = self._dice, self._make
        outer = scope.inherited if dice.chance(0.75) else ()
        form = dice.one("exists", "exists", "in", "in", "any", "value") if kind == "bool" else ""
        if form == "exists":
            return sql("(", dice.one("", "NOT "), "EXISTS (", self._query(outer, None).sql, "))")
        compared = make.kind(scope) if form else kind
        if form in ("in", "any"):
            test = f"{dice.choice(forms.WORDS['compare'])} {dice.one('ANY', 'ALL')}"
            test = dice.one("IN", "NOT IN") if form == "in" else test
            rows = self._query(outer, self._columns(compared)).sql
            return sql("(", make.value(compared, scope), f" {test} (", rows, "))")
        shape = dice.weighted({"one row": 12, "first row": 6, "": 0.5})
        value = sql("(", self._query(outer, self._columns(compared), shape).sql, ")")
        if not form:
            return value
        test = dice.choice(forms.WORDS["compare"])
        return sql("(", make.value(compared, scope), f" {test} ", value, ")")


def _clause(keyword: str, terms: Sequence[Sql]) -> Sql:
    return optional(keyword, listed(map(optional, terms), " AND ")) if terms else NOTHING

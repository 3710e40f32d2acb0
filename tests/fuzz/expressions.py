"""Well-typed random expressions: scalars, aggregates and windows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from string import Formatter

from fuzz import forms
from fuzz.dice import Dice
from fuzz.tree import NOTHING, Sql, Text, listed, optional, sql


@dataclass(frozen=True)
class Value:
    """A column, or an aggregate or window that the expressions above it use like one."""

    sql: Sql
    kind: str
    is_column: bool = True


@dataclass(frozen=True)
class Scope:
    """Rows that agree on all of `key` are alike in every value."""

    values: tuple[Value, ...] = ()
    outer: tuple[Value, ...] = ()
    key: tuple[Sql, ...] = ()
    allows_subqueries: bool = True

    @property
    def inherited(self) -> tuple[Value, ...]:
        """What a subquery may read."""
        return (*self.outer, *(value for value in self.values if value.is_column))

    def plain(self) -> Scope:
        return replace(self, allows_subqueries=False)


class Expressions:
    """`subquery` makes an expression of a kind, or None when the query is large enough."""

    def __init__(self, dice: Dice, subquery: Callable[[str, Scope], Sql | None]) -> None:
        self._dice = dice
        self._subquery = subquery

    def kind(self, scope: Scope) -> str:
        """A kind that can be compared; mostly that of a value in scope."""
        kinds = [value.kind for value in scope.values if value.kind in forms.KINDS]
        if kinds and self._dice.chance(0.9):
            return self._dice.choice(kinds)
        return self._dice.weighted(forms.KINDS)

    def value(self, kind: str, scope: Scope, depth: int | None = None) -> Sql:
        dice = self._dice
        depth = dice.weighted({0: 6, 1: 3, 2: 1}) if depth is None else depth
        wants_subquery = scope.allows_subqueries and dice.chance(0.3 if kind == "bool" else 0.08)
        if wants_subquery and kind != "list" and (subquery := self._subquery(kind, scope)):
            return subquery.or_else(forms.LITERALS[kind][0])
        if depth <= 0:
            return self._leaf(kind, scope)
        is_generic = kind != "list" and dice.chance(0.08 if kind == "bool" else 0.3)
        form = dice.choice(forms.OF_ANY_KIND if is_generic else forms.SCALARS[kind])
        return self.fill(form, kind, scope, depth - 1)

    def condition(self, scope: Scope) -> Sql:
        return self.value("bool", scope, self._dice.one(1, 1, 2))

    def fill(self, form: str, kind: str, scope: Scope, depth: int) -> Sql:
        kinds = {"same": kind, "any": self.kind(scope)}
        parts: list[Text] = []
        operands: list[Sql] = []
        for text, name, _, _ in Formatter().parse(form):
            parts.append(text)
            if name in forms.WORDS:
                parts.append(self._dice.choice(forms.WORDS[name]))
            elif name:
                wanted = kinds.get(name, name)
                is_second = any(isinstance(part, Sql) for part in parts)
                if is_second and wanted != "bool" and self._dice.chance(0.35):
                    operand = self.literal(wanted)
                else:
                    operand = self.value(wanted, scope, self._dice.randint(0, depth))
                if kind == "decimal" and "NULL::" in operand.text:
                    # DuckDB gives decimal arithmetic on a constant NULL no type.
                    operand = sql(forms.LITERALS[wanted][0])
                parts.append(operand)
                operands += [operand] if wanted == kind else []
        return sql(*parts).or_else(forms.LITERALS[kind][0], *operands)

    def literal(self, kind: str) -> Sql:
        if kind != "decimal" and self._dice.chance(0.05):
            return sql(f"NULL::{forms.TYPE_NAMES[kind]}")
        return sql(self._dice.choice(forms.LITERALS[kind]))

    def link(self, left: tuple[Value, ...], right: tuple[Value, ...]) -> Sql:
        """A comparison of a value from each side, as joins and correlations have."""
        pairs = [(a, b) for a in left for b in right if a.kind == b.kind != "list"]
        if not pairs:
            return sql("true")
        a, b = self._dice.choice(pairs)
        test = self._dice.weighted({"=": 14, "IS NOT DISTINCT FROM": 2, "<": 1, ">=": 1, "<>": 1})
        offset = optional(" % 3") if a.kind == "int" and self._dice.chance(0.1) else NOTHING
        return sql("(", a.sql, offset, f" {test} ", b.sql, ")").or_else("true")

    def direction(self) -> Sql:
        dice = self._dice
        return optional(dice.one("", "", " DESC"), dice.one("", "", " NULLS FIRST", " NULLS LAST"))

    def total_order(self, scope: Scope) -> Sql:
        first = [optional(key) for key in self._sort_keys(scope, 0)]
        return listed([*first, *(sql(key, self.direction()) for key in scope.key)])

    def aggregate(self, kind: str, scope: Scope, over: Sql = NOTHING) -> Sql:
        dice = self._dice
        # An aggregate of outer columns alone would belong to the outer query.
        local = replace(scope, outer=())
        if over is NOTHING and scope.key and (kind == "list" or dice.chance(0.12)):
            return self._ordered_aggregate(kind, local)
        choices = (
            *forms.AGGREGATES.get(kind, ()),
            ("min", "{same}", "{}"),
            ("max", "{same}", "{}"),
        )
        function, form, wrapper = dice.choice(choices)
        argument = replace(self.fill(form, kind, local, dice.one(0, 0, 1)), simpler=())
        distinct = optional("DISTINCT ") if form != "*" and dice.chance(0.12) else NOTHING
        call = sql(f"{function}(", distinct, argument, ")", self._filter(scope), over)
        before, after = wrapper.split("{}")
        return sql(before, call, after).or_else(forms.LITERALS[kind][0])

    def window(self, scope: Scope, by_position: bool) -> Value:
        """A window call. Only with `by_position` may it tell rows apart that have the same key."""
        dice, kind = self._dice, self.kind(scope)
        partition = listed(optional(value.sql) for value in dice.some(scope.values, 1, 2))
        partition = optional("PARTITION BY ", partition, " ") if dice.chance(0.6) else NOTHING

        def over(order: Sql, frame: str = "") -> Sql:
            return sql(" OVER (", partition, "ORDER BY ", order, frame, ")")

        ties = listed(self._sort_keys(scope, 1))
        form = dice.weighted(
            {"whole": 2, "rank": 3, "peers": 2, "range": 1, "rows": 6 * by_position}
        )
        numbers = [value.sql for value in scope.values if value.kind == "int"]
        if form == "rank":
            function = dice.one("rank", "rank", "dense_rank", "percent_rank", "cume_dist")
            kind = "int" if function in ("rank", "dense_rank") else "float"
            call = sql(f"{function}()", over(ties))
        elif form == "peers":
            frame = dice.one("", self._frame("GROUPS"))
            call = self.aggregate(kind, scope, over(ties, frame))
        elif form == "range" and numbers:
            order = sql(dice.choice(numbers), " % 100", self.direction())
            call = self.aggregate(kind, scope, over(order, self._frame("RANGE")))
        elif form == "rows":
            return self._positional(kind, scope, over)
        else:
            call = self.aggregate(kind, scope, sql(" OVER (", partition, ")"))
        return Value(call, kind, is_column=False)

    def _positional(self, kind: str, scope: Scope, over: Callable[..., Sql]) -> Value:
        dice, order = self._dice, self.total_order(scope)
        argument = self.value(kind, scope, 0)
        nulls = optional(" IGNORE NULLS") if dice.chance(0.2) else NOTHING
        match dice.one("number", "number", "shift", "pick", "total", "total"):
            case "number":
                kind, call = (
                    "int",
                    sql(dice.one("row_number()", "row_number()", "ntile(3)"), over(order)),
                )
            case "shift":
                more = dice.one("", ", 2", f", 1, {forms.LITERALS[kind][0]}")
                call = sql(dice.one("lag(", "lead("), argument, more, nulls, ")", over(order))
            case "pick":
                name, more = dice.one(("first_value", ""), ("last_value", ""), ("nth_value", ", 2"))
                call = sql(f"{name}(", argument, more, nulls, ")", over(order, self._frame("ROWS")))
            case _:
                call = self.aggregate(kind, scope, over(order, self._frame("ROWS")))
        return Value(call, kind, is_column=False)

    def _frame(self, unit: str) -> str:
        edges = ("UNBOUNDED PRECEDING", "2 PRECEDING", "1 PRECEDING", "CURRENT ROW")
        edges += ("1 FOLLOWING", "3 FOLLOWING", "UNBOUNDED FOLLOWING")
        start = self._dice.randrange(len(edges) - 1)
        end = self._dice.randrange(max(start, 1), len(edges))
        exclusion = self._dice.weighted({"": 30, "CURRENT ROW": 1, "GROUP": 1, "TIES": 1})
        return (
            f" {unit} BETWEEN {edges[start]} AND {edges[end]}{exclusion and ' EXCLUDE '}{exclusion}"
        )

    def _ordered_aggregate(self, kind: str, scope: Scope) -> Sql:
        order = sql(" ORDER BY ", self.total_order(scope))
        argument = self.value("int" if kind == "list" else kind, scope.plain())
        if kind == "list":
            call = sql("list(", argument, order, ")")
        elif kind == "text" and self._dice.chance(0.6):
            call = sql("string_agg(", argument, ", '|'", order, ")")
        else:
            call = sql(self._dice.one("first(", "last(", "any_value("), argument, order, ")")
        return sql(call, self._filter(scope)).or_else(forms.LITERALS[kind][0])

    def _filter(self, scope: Scope) -> Sql:
        if not self._dice.chance(0.15):
            return NOTHING
        return optional(" FILTER (WHERE ", self.condition(replace(scope, outer=())), ")")

    def _sort_keys(self, scope: Scope, least: int) -> list[Sql]:
        return [sql(v.sql, self.direction()) for v in self._dice.some(scope.values, least, 2)]

    def _leaf(self, kind: str, scope: Scope) -> Sql:
        dice = self._dice
        local = [value for value in scope.values if value.kind == kind]
        outer = [value for value in scope.outer if value.kind == kind]
        values = outer if outer and dice.chance(0.15 if local else 0.7) else local
        if values and dice.chance(0.95):
            return sql(dice.choice(values).sql).or_else(forms.LITERALS[kind][0])
        if kind == "bool" and scope.values:
            return self.fill("({any} {compare} {any})", kind, scope, 0)
        return self.literal(kind)

"""Queries over `star_tables` in the shapes of warehouse reports, which several rules target."""

from dataclasses import dataclass

from fuzz.dice import Dice
from fuzz.tree import NOTHING, Sql, listed, optional, sql, tagged

_DIMENSION_TESTS = (
    *("{d}.grade = {n}", "{d}.grade IN (0, {n}, 3)", "{d}.grade BETWEEN 1 AND {n}"),
    *("{d}.grade <> {n}", "{d}.grade IS NULL", "{d}.id < {n}", "{d}.id >= {n}", "{d}.id % 2 = 0"),
    *("{d}.label = 'a'", "{d}.label LIKE 'a%'", "{d}.label > 'a'", "{d}.born >= DATE '2024-02-01'"),
    *("year({d}.born) = 2024", "({d}.grade = {n} OR {d}.label = 'b')", "{d}.id < 100"),
)
_FACT_TESTS = (
    *("f.units BETWEEN 1 AND {n}", "f.units > {n}", "f.price < {n}.5", "f.k0 IS NOT NULL"),
    *("f.k1 = {n}", "f.weight >= {n}", "f.k2 IN (0, {n})", "f.id < 3{n}", "f.k0 IS NULL"),
    "f.k1 IN (SELECT id FROM dim1 WHERE grade <= {n})",
    "f.k2 NOT IN (SELECT alias FROM dim2 WHERE grade = {n})",
    "EXISTS (FROM refunds r WHERE r.k0 = f.k0 AND r.k1 <> f.k1)",
    "NOT EXISTS (FROM refunds r WHERE r.id = f.id AND r.units > {n})",
    "f.units > (SELECT avg(units) FROM sales s WHERE s.k0 = f.k0)",
    "f.k1 IN (SELECT k1 FROM sales GROUP BY k1 HAVING sum(units) > {n}0)",
    "f.price >= (SELECT max(price) FROM refunds WHERE units = {n})",
)
_EXACT_MEASURES = (
    *("sum(f.units)", "sum(f.price)", "count(*)", "count(f.price)", "min(f.price)") * 2,
    *("max(f.units)", "count(DISTINCT f.k1)", "sum(f.price * f.k2)", "sum(1)"),
    *("sum(f.units) FILTER (WHERE f.k0 > {n})", "sum(CASE WHEN {test} THEN f.price ELSE 0 END)"),
    *("sum(CASE WHEN {test} THEN f.units END)", "sum({d}.grade)", "max({d}.grade)"),
    *("sum(f.price * {d}.grade)", "count({d}.label)", "sum(coalesce(f.units, 1))"),
    *("sum(f.weight)", "max(f.weight)", "avg(f.units)::FLOAT", "avg(f.price)::FLOAT"),
)


@dataclass(frozen=True)
class _Star:
    """FROM and WHERE clauses, with the facts as `f`."""

    sql: Sql
    dimensions: list[str]


class Reports:
    def __init__(self, dice: Dice) -> None:
        self._dice = dice

    def statement(self) -> Sql:
        shapes = {self._summary: 5, self._top: 2, self._compared: 2, self._buckets: 2}
        shapes |= {self._channels: 2, self._above_average: 1, self._details: 1, self._first: 2}
        return self._dice.weighted(shapes)()

    def _fill(self, forms: tuple[str, ...], dimensions: list[str]) -> str:
        dice = self._dice
        usable = [form for form in forms if dimensions or not ("{d}" in form or "{test}" in form)]
        names = {"d": dice.choice(dimensions or [""]), "n": dice.randint(0, 5)}
        return dice.choice(usable).format(
            test=dice.choice(_DIMENSION_TESTS).format(**names), **names
        )

    def _star(self, least: int = 1) -> _Star:
        dice = self._dice
        facts = dice.weighted({"sales": 8, "refunds": 1, "(FROM sales UNION ALL FROM refunds)": 1})
        joins, tests, dimensions = [], [], []
        for number in dice.some(range(3), least, 3):
            d = f"d{number}"
            dimensions.append(d)
            kind = dice.weighted({"JOIN": 10, "LEFT JOIN": 2, "RIGHT JOIN": 0.5, "FULL JOIN": 0.5})
            # `alias` repeats and has NULLs, so it is no key.
            key = dice.weighted({"id": 5, "alias": 1})
            joins.append(optional(f" {kind} dim{number} {d} ON f.k{number} = {d}.{key}"))
            tests += [self._fill(_DIMENSION_TESTS, [d])] if dice.chance(0.55) else []
        if dice.chance(0.12):
            kind = dice.one("JOIN", "LEFT JOIN")
            joins.append(optional(f" {kind} refunds g ON g.k0 = f.k0 AND g.k1 = f.k1"))
        tests += [self._fill(_FACT_TESTS, [])] if dice.chance(0.35) else []
        if dimensions and dice.chance(0.1):
            cases = [
                f"{self._fill(_DIMENSION_TESTS, dimensions)} AND f.units > {n}" for n in (0, 2)
            ]
            tests.append(f"({' OR '.join(cases)})")
        where = optional(" WHERE ", listed(map(optional, tests), " AND ")) if tests else NOTHING
        return _Star(sql(f" FROM {facts} f", *joins, where), dimensions)

    def _groups(self, count: int, rolls_up: bool = False, only_numbers: bool = False) -> Sql:
        """A query of `count` keys, from g0 on, and the measures m0 and m1."""
        dice, star = self._dice, self._star()
        names = ("grade", "id", "alias") + (() if only_numbers else ("label", "label", "born"))
        choices = [f"{d}.{name}" for d in star.dimensions for name in names] + ["f.k0", "f.k2"]
        keys = dice.sample(list(dict.fromkeys(dice.sample(choices, len(choices)))), count)
        if count > 1 and dice.chance(0.2):  # a dimension's key, and a column that it determines
            d = star.dimensions[0]
            pair = [f"{d}.{dice.one('id', 'id', 'alias')}", f"{d}.{dice.one('grade', names[-1])}"]
            keys = list(dict.fromkeys([*pair, *keys]))[:count]
        items = [tagged(f"g{i}", f"{key} AS g{i}") for i, key in enumerate(keys)]
        for i in range(2):
            items.append(tagged(f"m{i}", self._fill(_EXACT_MEASURES, star.dimensions), f" AS m{i}"))
        grouping = listed(tagged(f"g{i}", key) for i, key in enumerate(keys))
        if rolls_up:
            grouping = sql(dice.one("ROLLUP (", "ROLLUP (", "CUBE ("), grouping, ")").or_else(
                grouping
            )
        having = optional(f" HAVING count(*) > {dice.randint(0, 3)}") if dice.chance(0.15) else ""
        group_by = optional(" GROUP BY ", grouping) if keys else NOTHING
        return sql("SELECT ", listed(items), star.sql, group_by, having)

    def _limit(self) -> Sql:
        order = f" ORDER BY ALL{self._dice.one('', ' DESC')} LIMIT {self._dice.one(1, 4, 100)}"
        return optional(order) if self._dice.chance(0.4) else NOTHING

    def _summary(self) -> Sql:
        count = self._dice.randint(0, 3)
        return sql(self._groups(count, count > 0 and self._dice.chance(0.3)), self._limit())

    def _details(self) -> Sql:
        star = self._star()
        return sql(f"SELECT f.price, {star.dimensions[0]}.label, f.id", star.sql, self._limit())

    def _top(self) -> Sql:
        dice = self._dice
        rows = self._groups(2, dice.chance(0.4))
        function = dice.one("rank", "rank", "dense_rank", "row_number")
        order = f"m0{dice.one('', ' DESC', ' DESC NULLS FIRST')}"
        order += ", g0, g1, m1" if function == "row_number" else ""
        window = f"{function}() OVER ({dice.one('', 'PARTITION BY g0 ')}ORDER BY {order})"
        other = optional(", count(m1) OVER (PARTITION BY g0) AS n") if dice.chance(0.2) else ""
        test = f"place {dice.one('<=', '<=', '<', '=', '>')} {dice.randint(0, 3)}"
        ranked = sql(f"SELECT *, {window} AS place", other, " FROM (", rows, ")")
        return sql("FROM (", ranked, f") WHERE {test}", self._limit()).or_else(rows, ranked)

    def _first(self) -> Sql:
        """The first few groups by their keys, of one report or of two side by side."""
        dice = self._dice
        rows = self._groups(2, dice.chance(0.2), only_numbers=True)
        if dice.chance(0.5):
            merged = dice.one(
                "coalesce(a.g0, b.g0)",
                "CASE WHEN b.g0 IS NOT NULL THEN b.g0 ELSE a.g0 END",
                "CASE WHEN a.g0 IS NULL THEN b.g0 ELSE a.g0 END",
                "coalesce(a.g0, b.g1)",
            )
            other = self._groups(2, only_numbers=True)
            head = f"SELECT {merged} AS g0, a.g1, a.m0, b.m1 FROM ("
            rows = sql(head, rows, ") a FULL JOIN (", other, ") b ON a.g0 = b.g0").or_else(rows)
        running = optional(", max(g1) OVER (PARTITION BY g0) AS n") if dice.chance(0.3) else ""
        test = dice.one("g0 > 1", "g0 IS NULL", "g0 IS NULL OR g0 < 3", "m0 > 2")
        where = optional(f" WHERE {test}") if dice.chance(0.4) else ""
        order = f"ALL{dice.one('', ' DESC')}{dice.one('', ' NULLS FIRST')}"
        limit = f" ORDER BY {order} LIMIT {dice.randint(1, 3)} OFFSET {dice.one(0, 0, 1)}"
        return sql("SELECT *", running, " FROM (", rows, ")", where, optional(limit))

    def _compared(self) -> Sql:
        dice = self._dice
        rows = self._groups(2, only_numbers=True)
        if dice.chance(0.5):
            other = self._groups(2, only_numbers=True)
            rows = sql(
                "SELECT *, 0 AS s FROM (", rows, ") UNION ALL SELECT *, 1 FROM (", other, ")"
            )
        else:
            rows = sql("SELECT *, g1 % 2 AS s FROM (", rows, ")")
        tests = [f"a.g1 = {dice.randint(0, 2)}", f"b.g1 {dice.one('=', '>')} {dice.randint(0, 2)}"]
        tests += ["a.s = 0", "b.s = 1", "a.m0 > 0", "a.m1 <= b.m1", "b.g1 = a.g1 + 1"]
        where = optional(" WHERE ", listed(map(optional, dice.some(tests, 1, 4)), " AND "))
        join = dice.weighted({"JOIN": 4, "LEFT JOIN": 1, "FULL JOIN": 1})
        body = f") SELECT a.g0, a.m0, b.g1, b.m1 FROM totals a {join} totals b ON a.g0 = b.g0"
        return sql("WITH totals AS (", rows, body, where, self._limit()).or_else(rows)

    def _buckets(self) -> Sql:
        """The same tables scanned several times, each with a filter of its own."""
        dice = self._dice
        shared = self._star(least=0)
        base = shared.sql if dice.chance(0.5) else sql(" FROM sales f")
        dimensions = shared.dimensions if base is shared.sql else []
        parts = []
        for i in range(dice.randint(2, 4)):
            test = self._fill(_FACT_TESTS[:9] + _DIMENSION_TESTS, dimensions)
            keyword = " AND " if " WHERE " in base.parts[-1].__str__() else " WHERE "
            measure = self._fill(_EXACT_MEASURES, dimensions)
            parts.append(sql(f"(SELECT {measure} AS v{i}", base, optional(keyword, test), ")"))
        match dice.one("values", "joined", "stacked"):
            case "values":
                items = listed(optional(part, f" AS v{i}") for i, part in enumerate(parts))
                return sql("SELECT ", items, optional(" FROM dim0 WHERE id < 2"))
            case "joined":
                return sql("FROM ", listed(map(optional, parts)))
        return listed(map(optional, parts), " UNION ALL ")

    def _channels(self) -> Sql:
        dice = self._dice
        sides = [self._groups(2, only_numbers=True) for _ in range(2)]
        operator = dice.one("UNION ALL", "UNION ALL", "INTERSECT", "EXCEPT", "UNION")
        columns = "*" if operator == "UNION ALL" else "g0, g1"
        rows = listed(
            (optional(f"SELECT {columns} FROM (", s, ")") for s in sides), f" {operator} "
        )
        grouping = dice.one("g0", "ROLLUP (g0)", "ROLLUP (g0, g1)")
        total = "max(m0)" if columns == "*" else "sum(g1)"
        text = sql(f"SELECT g0, count(*) AS n, {total} AS v FROM (", rows, f") GROUP BY {grouping}")
        return text.or_else(*sides)

    def _above_average(self) -> Sql:
        rows = self._groups(2)
        link = optional(" WHERE a.g0 = b.g0") if self._dice.chance(0.7) else NOTHING
        limit = f"(SELECT {self._dice.one('median(m0::DOUBLE)', 'min(m0)')} FROM totals b"
        return sql(
            "WITH totals AS (", rows, f") FROM totals a WHERE m0 > {limit}", link, ")"
        ).or_else(rows)

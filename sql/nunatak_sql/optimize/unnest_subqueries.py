"""Turn every subquery and lateral join into plain joins, innermost first."""

from collections.abc import Callable
from dataclasses import replace

from nunatak_sql.errors import NotSupportedError
from nunatak_sql.functions.resolve import call, resolve_aggregate
from nunatak_sql.optimize.dependent_joins import join_dependent, join_exists, join_scalar
from nunatak_sql.optimize.predicates import UNKNOWN
from nunatak_sql.optimize.simplify import filter_terms, simplified
from nunatak_sql.plan.copying import copy_plan, free_columns, fresh, reference
from nunatak_sql.plan.expressions import (
    COMPARISONS,
    MIRRORED,
    TRUE,
    Call,
    Column,
    Expr,
    Lambda,
    Literal,
    Subquery,
    SubqueryKind,
    all_of,
    any_of,
    columns_in,
    conjuncts,
    is_volatile,
    map_children,
    new_id,
    predicate,
    substitute,
    walk,
)
from nunatak_sql.plan.nodes import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Node,
    Project,
    SetKind,
    SetOp,
    Unary,
    Values,
    With,
    extend,
    one_row,
    select,
    transform_plan,
    where,
)
from nunatak_sql.types import BIGINT, BOOLEAN


def unnest_subqueries(plan: Node) -> Node:
    return _Unnester().unnest(plan)


def _subqueries(*exprs: Expr) -> list[Subquery]:
    return [part for expr in exprs for part in walk(expr) if isinstance(part, Subquery)]


class _Unnester:
    def __init__(self) -> None:
        self._done: dict[Node, Node] = {}

    def unnest(self, plan: Node) -> Node:
        return transform_plan(plan, self._unnest_node)

    def flat(self, subquery: Subquery) -> Subquery:
        """The subquery with none inside it. A repeated one gets columns of its own."""
        if subquery.plan not in self._done:
            self._done[subquery.plan] = self.unnest(subquery.plan)
            return replace(subquery, plan=self._done[subquery.plan])
        plan, twins = copy_plan(self._done[subquery.plan])
        return replace(subquery, plan=plan, test=subquery.test and substitute(subquery.test, twins))

    def _unnest_node(self, node: Node) -> Node:
        if isinstance(node, Join):
            return self._unnest_join(node)
        if not _subqueries(*node.expressions):
            return node
        if isinstance(node, Values):
            rows = [tuple(zip(fresh(node.outputs), row, strict=True)) for row in node.rows]
            branches = tuple(self._unnest_node(Project(one_row(), items)) for items in rows)
            return SetOp(SetKind.UNION, branches, node.outputs)
        assert isinstance(node, Unary)
        rows_in = _Rows(node.input, self)
        if isinstance(node, Filter):
            rows_in.keep(node.condition)
            return select(rows_in.plan, node.columns)
        rewritten = node.map_expressions(rows_in.resolve)
        return select(rewritten.with_inputs((rows_in.plan,)), node.columns)

    def _unnest_join(self, join: Join) -> Node:
        kind, left, right, condition = join.kind, join.left, join.right, join.condition
        if not _subqueries(condition):
            return join_dependent(kind, left, right, condition) if join.lateral else join
        if kind is JoinKind.INNER:
            crossed = self._unnest_join(replace(join, condition=TRUE))
            return self._unnest_node(Filter(crossed, condition))
        if kind is not JoinKind.FULL:
            return join_dependent(kind, left, self._unnest_node(Filter(right, condition)), TRUE)
        sides = _Rows(left, self), _Rows(right, self)

        def resolve(expr: Expr) -> Expr:
            if not isinstance(expr, Subquery):
                return map_children(expr, resolve)
            read = free_columns(self.flat(expr).plan) | columns_in(expr)
            for side, other in zip(sides, (right, left), strict=True):
                if read.isdisjoint(other.column_set):
                    return side.resolve(expr)
            raise NotSupportedError(
                "A subquery that reads both sides of a FULL JOIN, in its condition, "
                "is not supported."
            )

        condition = resolve(condition)
        return select(Join(kind, sides[0].plan, sides[1].plan, condition), join.columns)


class _Rows:
    """An operator's input, which gains a join for each subquery that the operator evaluates."""

    def __init__(self, plan: Node, unnester: _Unnester) -> None:
        self.plan = plan
        self._unnester = unnester
        self._values: dict[Subquery, Expr] = {}

    def keep(self, condition: Expr) -> None:
        terms = filter_terms(simplified(condition))
        # The plain terms go first, so that the subqueries see fewer outer rows.
        self.plan = where(self.plan, [term for term in terms if not _subqueries(term)])
        for term in filter(_subqueries, terms):
            match term:
                case Subquery(SubqueryKind.EXISTS | SubqueryKind.ANY):
                    self._keep_matches(JoinKind.SEMI, self._flat(term))
                case Call("not", (Subquery(SubqueryKind.EXISTS) as inner,)):
                    self._keep_matches(JoinKind.ANTI, self._flat(inner))
                case Call("not", (Subquery(SubqueryKind.ANY) as inner,)):
                    self._keep_not_any(self._flat(inner))
                case _:
                    resolved = self._resolve_condition(term)
                    self.plan = Filter(self.plan, resolved)

    def resolve(self, expr: Expr) -> Expr:
        """The expression with each subquery replaced by columns of `self.plan`."""
        if isinstance(expr, Lambda) and _subqueries(expr):
            raise NotSupportedError("A subquery inside a lambda is not supported.")
        if not isinstance(expr, Subquery):
            return map_children(expr, self.resolve)
        if expr not in self._values:
            flat = self._flat(expr)
            if flat.kind is SubqueryKind.ANY:
                self._values[expr] = self._any(flat)
            else:
                join = join_scalar if flat.kind is SubqueryKind.SCALAR else join_exists
                self._values[expr] = self._join(join, flat.plan)
        return self._values[expr]

    def _resolve_condition(self, term: Expr) -> Expr:
        """As `resolve`, where NULL is as good as FALSE, so that ANY is a plain EXISTS."""
        if isinstance(term, Call) and term.function in ("and", "or"):
            return map_children(term, self._resolve_condition)
        if isinstance(term, Subquery) and term.kind is SubqueryKind.ANY:
            return self._join(join_exists, _matches(self._flat(term)))
        return self.resolve(term)

    def _flat(self, subquery: Subquery) -> Subquery:
        flat = self._unnester.flat(subquery)
        if flat.test is None:
            return flat

        def once_per_row(expr: Expr) -> Expr:
            if not (is_volatile(expr) and columns_in(expr).isdisjoint(flat.plan.column_set)):
                return map_children(expr, once_per_row)
            column = Column.new("operand", expr.type)
            self.plan = extend(self.plan, [(column, expr)])
            return column

        return replace(flat, test=once_per_row(self.resolve(flat.test)))

    def _join(self, join: Callable[[Node, Node], tuple[Node, Expr]], plan: Node) -> Expr:
        self.plan, value = join(self.plan, plan)
        return value

    def _keep_matches(self, kind: JoinKind, subquery: Subquery) -> None:
        self.plan = join_dependent(kind, self.plan, _matches(subquery), TRUE)

    def _keep_not_any(self, subquery: Subquery) -> None:
        def keep(first: Subquery, second: Subquery) -> None:
            self._keep_matches(JoinKind.ANTI, first)
            doubt = self._is_ever_null(second)
            self.plan = Filter(self.plan, predicate("not", doubt))

        self._twice(subquery, keep)

    def _any(self, subquery: Subquery) -> Expr:
        parts: list[Expr] = []

        def find(first: Subquery, second: Subquery) -> None:
            parts.append(self._has_match(first))
            parts.append(all_of([self._is_ever_null(second), UNKNOWN]))

        self._twice(subquery, find)
        return any_of(parts)

    def _twice(self, subquery: Subquery, use: Callable[[Subquery, Subquery], None]) -> None:
        """Call `use` with two readings of the subquery, which runs once if it is uncorrelated."""
        plan, test = subquery.plan, subquery.test or TRUE
        if not self.plan.column_set.isdisjoint(free_columns(plan)):
            twin, twins = copy_plan(plan)
            use(subquery, replace(subquery, plan=twin, test=substitute(test, twins)))
            return
        id = new_id()

        def reading() -> Subquery:
            twins = dict(zip(plan.columns, fresh(plan.columns), strict=True))
            rows = reference(id, "subquery", tuple(twins.values()))
            return replace(subquery, plan=rows, test=substitute(test, twins))

        use(reading(), reading())
        self.plan = With(id, "subquery", plan, self.plan)

    def _has_match(self, subquery: Subquery) -> Expr:
        compared = _comparison(subquery)
        if compared is None or compared[0] == "=":
            return self._join(join_exists, _matches(subquery))
        # A value is below some row if it is below the greatest, so no join is needed.
        function, outer, inner = compared
        ends = {"<": ["max"], "<=": ["max"], ">": ["min"], ">=": ["min"], "<>": ["min", "max"]}
        calls = [(Column.new(e, inner.type), resolve_aggregate(e, [inner])) for e in ends[function]]
        found = any_of(predicate(function, outer, column) for column, _ in calls)
        value = call("coalesce", found, Literal(False, BOOLEAN))
        return self._over_aggregate(Aggregate(subquery.plan, (), tuple(calls)), value)

    def _is_ever_null(self, subquery: Subquery) -> Expr:
        """Whether the test is NULL for some row."""
        compared = _comparison(subquery)
        if compared is None:
            unknown = predicate("is_null", subquery.test or TRUE)
            return self._join(join_exists, Filter(subquery.plan, unknown))
        _, outer, inner = compared
        rows, values = Column.new("rows", BIGINT), Column.new("values", BIGINT)
        counts = (
            (rows, resolve_aggregate("count", [])),
            (values, resolve_aggregate("count", [inner])),
        )
        has_rows = predicate(">", rows, Literal(0, BIGINT))
        doubt = any_of(
            [predicate("<", values, rows), all_of([has_rows, predicate("is_null", outer)])]
        )
        return self._over_aggregate(Aggregate(subquery.plan, (), counts), doubt)

    def _over_aggregate(self, aggregate: Aggregate, value: Expr) -> Expr:
        return self._join(join_scalar, Project(aggregate, ((Column.new("any", BOOLEAN), value),)))


def _matches(subquery: Subquery) -> Node:
    return where(subquery.plan, conjuncts(subquery.test))


def _comparison(subquery: Subquery) -> tuple[str, Expr, Expr] | None:
    """The operator, outer value and inner value of a test that is NULL only if one of them is."""
    test, inner = subquery.test, subquery.plan.column_set
    if isinstance(test, Call) and test.function in COMPARISONS and not test.args[0].type.is_nested:
        a, b = test.args
        if inner.isdisjoint(columns_in(a)) and columns_in(b) <= inner:
            return test.function, a, b
        if inner.isdisjoint(columns_in(b)) and columns_in(a) <= inner:
            return MIRRORED[test.function], b, a
    return None

"""Expressions as DataFusion SQL that means what they mean in DuckDB."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache

import pyarrow as pa

from nunatak.execution.expressions.aggregation import Aggregation
from nunatak.execution.expressions.casts import lower_cast
from nunatak.execution.expressions.fragments import (
    Python,
    PythonWindow,
    Shared,
    Sql,
    arrow_cast,
    sql,
)
from nunatak.execution.expressions.literals import literal_sql
from nunatak.execution.expressions.ordering import check_order, grouping_key, order_term
from nunatak.execution.expressions.registry import aggregate_named, scalar_named
from nunatak.execution.expressions.user_functions import lower_user_call
from nunatak.execution.expressions.window_functions import register_window
from nunatak.execution.stage import Stage
from nunatak_sql import arrow
from nunatak_sql.errors import InternalError
from nunatak_sql.functions.ranges import derive_facts
from nunatak_sql.functions.resolve import UserCall
from nunatak_sql.limits import MAX_SHARED_DEPTH, check_limit
from nunatak_sql.plan.expressions import (
    AggregateCall,
    Call,
    Cast,
    Column,
    Expr,
    Lambda,
    Literal,
    SortKey,
    WindowCall,
    columns_in,
    is_volatile,
    substitute,
)
from nunatak_sql.tables import ColumnStatistics
from nunatak_sql.types import VARCHAR

# Longer text is bound to a variable rather than repeated, so nesting cannot blow it up.
_SHARING = "array_transform(make_array"
_MAX_REPEATED_TEXT = 1000
_PLACEHOLDER = re.compile(r"\{(\d+)\}")


class ExpressionWriter:
    """Every text that it gives has exactly the physical type of the expression."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._variables: dict[Column, ColumnStatistics] = {}
        # By identity, since hashing an expression walks all of it. Holding it keeps its id unique.
        self._facts: dict[int, tuple[Expr, ColumnStatistics]] = {}
        self._texts: dict[int, tuple[Expr, str]] = {}
        self._lambdas_written = 0

    def scalar(self, expr: Expr) -> str:
        return self._finish(expr)

    def join_condition(self, expr: Expr) -> str:
        before, text = self._lambdas_written, self._finish(expr)
        if self._lambdas_written == before:
            return text
        # DataFusion moves what reads one side below the join, which breaks any lambda that stays.
        # It leaves volatile expressions where they are.
        pattern = "CASE WHEN random() < 2 THEN {0} END"
        return self._finish(
            substitute(expr, {c: sql(pattern, c.type, c) for c in columns_in(expr)})
        )

    def key(self, expr: Expr) -> str:
        """For joining, grouping and partitioning: values that are equal become identical."""
        return self._finish(grouping_key(self, expr))

    def sort_key(self, key: SortKey) -> str:
        return self._finish(order_term(self, key))

    def aggregate(self, call: AggregateCall, max_rows: int | None) -> str:
        """An expression over DataFusion's aggregates. `max_rows` bounds the input, if known."""
        _check_variants(call)
        check_order(call.order_by)
        return self._finish(aggregate_named(call.function)(Aggregation(self, call, max_rows)))

    def window(self, window: WindowCall, max_rows: int | None) -> str:
        _check_variants(window.call)
        check_order([*window.order_by, *window.call.order_by])
        aggregation = Aggregation(self, window.call, max_rows, window)
        return self._finish(aggregate_named(window.call.function)(aggregation))

    @property
    def stage(self) -> Stage:
        return self._stage

    @property
    def time_zone(self) -> str:
        return self._stage.time_zone

    def facts(self, expr: Expr) -> ColumnStatistics:
        if isinstance(expr, Column):
            return self._variables.get(expr) or self._stage.facts(expr)
        if id(expr) not in self._facts:
            if isinstance(expr, Lambda):
                return ColumnStatistics()
            inputs = [self.facts(child) for child in expr.children]
            self._facts[id(expr)] = expr, derive_facts(expr, inputs)
        return self._facts[id(expr)][1]

    def _finish(self, expr: Expr) -> str:
        try:
            return self._write(expr)
        finally:
            # The stage's facts may be different by the next call.
            self._facts.clear()
            self._texts.clear()

    def _write(self, expr: Expr) -> str:
        if isinstance(expr, Column):
            return f"c{expr.id}"
        if isinstance(expr, Literal):
            return literal_sql(expr, self._stage)
        if id(expr) in self._texts:
            return self._texts[id(expr)][1]
        lowered = self._lower(expr)
        if isinstance(lowered, Sql):
            text = _fill(lowered.pattern, list(map(self._write, lowered.args)))
        elif isinstance(lowered, Python):
            text = self._python_call(lowered)
        elif isinstance(lowered, PythonWindow):
            args = (arrow_cast(arg, arg.type) for arg in lowered.args)
            name = register_window(self._stage, lowered)
            text = f"{name}({', '.join(map(self._write, args))}) OVER ()"
        elif isinstance(lowered, Column | Literal):
            text = self._write(lowered)
        else:
            raise InternalError(f"A {type(lowered).__name__} cannot be written as SQL.")
        self._texts[id(expr)] = expr, text
        return text

    def _lower(self, expr: Expr) -> Expr:
        """Rewrite the top of the expression until it is something that can be written."""
        while True:
            if isinstance(expr, UserCall):
                expr = lower_user_call(expr, self._stage)
            elif isinstance(expr, Call):
                _check_variants(expr)
                expr = scalar_named(expr.function)(self, expr)
            elif isinstance(expr, Cast):
                expr = lower_cast(self, expr)
            elif isinstance(expr, Shared):
                expr = self._share(expr, range(len(expr.args)), expr.build)
            elif isinstance(expr, Lambda):
                return self._lambda(expr)
            elif isinstance(expr, Sql) and (repeated := _repeated(expr.pattern)):
                return self._share_repeated(expr, repeated)
            else:
                return expr

    def _share_repeated(self, fragment: Sql, positions: Sequence[int]) -> Expr:
        def build(*args: Expr) -> Expr:
            return Sql(args, fragment.type, fragment.pattern)

        if all(self._can_repeat(fragment.args[i]) for i in positions):
            return fragment
        return self._share(fragment, positions, build)

    def _share(
        self, fragment: Sql | Shared, positions: Sequence[int], build: Callable[..., Expr]
    ) -> Expr:
        args, bindings = list(fragment.args), []
        for i in positions:
            if not self._can_repeat(value := args[i]):
                depth = _shared_depth(self._write(value))
                check_limit(depth, MAX_SHARED_DEPTH, "nested calls that reuse an argument")
                args[i] = variable = Column.new("shared", value.type)
                self._variables[variable] = self.facts(value)
                bindings.append((variable, value))
        body = build(*args)
        for variable, value in bindings:
            # SQL has no `let`, but a lambda over a list of one element serves.
            # The variable's type is fixed before DataFusion settles which kind of text it has.
            item = "arrow_cast({0}, 'Utf8View')" if value.type == VARCHAR else "{0}"
            pattern = f"array_element({_SHARING}({item}), {{1}}), 1)"
            body = sql(pattern, body.type, value, Lambda((variable,), body, body.type))
        return body

    def _can_repeat(self, expr: Expr) -> bool:
        if isinstance(expr, Column | Literal) or (isinstance(expr, Sql) and expr.is_aggregate):
            return True
        return len(self._write(expr)) <= _MAX_REPEATED_TEXT and not is_volatile(expr)

    def _lambda(self, function: Lambda) -> Expr:
        self._stage.set_option("sql_parser.dialect", "duckdb")  # the default one has no lambdas
        (parameter,) = function.parameters
        self._variables.setdefault(parameter, ColumnStatistics())
        self._lambdas_written += 1
        return sql("{0} -> {1}", function.type, parameter, function.body)

    def _python_call(self, call: Python) -> str:
        if call.name:
            self._stage.note(f"{call.name} runs in Python")
        result = arrow.physical_type(call.type)
        arg_types = [arrow.physical_type(arg.type) for arg in call.args]
        texts = [self._write(arrow_cast(a, a.type) if a.type.is_nested else a) for a in call.args]
        # Bytes may arrive as views, which DataFusion does not convert for a function by itself.
        pairs = zip(texts, arg_types, strict=True)
        texts = [f"arrow_cast({t}, 'Binary')" if type == pa.binary() else t for t, type in pairs]
        # DataFusion would call it on constants while planning, even in a branch that no row takes.
        by_row = call.volatile or not columns_in(*call.args)
        if by_row:
            arg_types.append(pa.float64())
            texts.append("random()")

        def run(*arrays: pa.Array) -> pa.Array:
            if len(arrays[0]) == 0:
                return pa.nulls(0, result)
            return arrow.conform(call.function(*arrays[: len(call.args)]), result)

        key = (call.name, call.key, by_row, call.type, *(arg.type for arg in call.args))
        name = self._stage.add_function(key, run, arg_types, result, by_row)
        return f"{name}({', '.join(texts)})"


def _check_variants(call: Call | AggregateCall) -> None:
    if any(arg.type.holds_variant for arg in call.args):
        from nunatak.execution.expressions.variants import check_call

        check_call(call.function, call.args)


def _shared_depth(text: str) -> int:
    """How many of `_share`'s lambdas are inside each other. DataFusion plans those slowly."""
    if _SHARING not in text:
        return 0
    deepest, depths = 0, [0]
    for token in re.findall(rf"'[^']*'|{re.escape(_SHARING)}(?=\()|[()]", text):
        if token == ")":
            depths.pop()
        elif token == "(":
            depths.append(depths[-1])
        elif token == _SHARING:
            depths.append(depths[-1] + 1)
        deepest = max(deepest, depths[-1])
    return deepest


def _fill(pattern: str, texts: Sequence[str]) -> str:
    return pattern.format(*texts, all=", ".join(texts) if "{all}" in pattern else "")


@lru_cache(maxsize=1024)
def _repeated(pattern: str) -> tuple[int, ...]:
    counts = Counter(_PLACEHOLDER.findall(pattern))
    return tuple(int(position) for position, count in counts.items() if count > 1)

"""ASOF joins, as one sort of both sides together and then a join on equal keys."""

from collections.abc import Sequence

from nunatak_sql import types
from nunatak_sql.bind.plans import columns_within, project
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.functions.resolve import resolve_window
from nunatak_sql.plan.copying import fresh, reference
from nunatak_sql.plan.expressions import (
    COMPARISONS,
    FALSE,
    MIRRORED,
    TRUE,
    Call,
    Column,
    Expr,
    Frame,
    FrameUnit,
    Literal,
    SortKey,
    WindowCall,
    all_of,
    conjuncts,
    has_subquery,
    new_id,
    predicate,
    substitute,
)
from nunatak_sql.plan.nodes import Filter, Node, SetKind, SetOp, Window, With


class AsOfJoin:
    """The inputs and condition of an ordinary join that matches each left row with its nearest.

    The inputs have new columns, to which `twins` leads from the old.
    """

    def __init__(self, left: Node, right: Node, condition: Expr) -> None:
        terms = [_oriented(term, left, right) for term in conjuncts(condition)]
        ranges = [term for term in terms if term.function in ("<", "<=", ">", ">=")]
        if len(ranges) != 1:
            raise BindError("An ASOF join needs exactly one inequality between its sides.")
        terms.sort(key=lambda term: term is ranges[0])
        self._id, self._definition = new_id(), right
        self.left, nearest = _with_nearest(left, *self._read_right(terms)[:2], terms)
        rows, keys, twins = self._read_right(terms)
        self.twins = twins | dict(zip(left.columns, self.left.columns, strict=False))
        # Of right rows that tie, only one matches. A RIGHT or FULL join still shows the others.
        copy = Column.new("copy", types.BIGINT)
        self.right = Window(rows, ((copy, WindowCall(resolve_window("row_number", ()), keys)),))
        self.condition = all_of(
            [
                *(substitute(term, self.twins) for term in terms),
                predicate("=", nearest, keys[-1]),
                predicate("=", copy, Literal(1, types.BIGINT)),
            ]
        )

    def around(self, join: Node) -> Node:
        """The join, with the right side that it reads twice."""
        return With(self._id, "asof", self._definition, join)

    def _read_right(
        self, terms: Sequence[Call]
    ) -> tuple[Node, tuple[Expr, ...], dict[Column, Column]]:
        rows = reference(self._id, "asof", fresh(self._definition.columns))
        twins = dict(zip(self._definition.columns, rows.columns, strict=True))
        return rows, tuple(substitute(term.args[1], twins) for term in terms), twins


def _with_nearest(
    left: Node, right: Node, right_keys: Sequence[Expr], terms: Sequence[Call]
) -> tuple[Node, Column]:
    """The left rows, each with the last right time that comes before it in their joint order."""
    left_keys = [term.args[0] for term in terms]
    padding = [Literal(None, column.type) for column in left.columns]
    no_time = Literal(None, right_keys[-1].type)
    branches = (
        _computing(left, [*left.columns, *left_keys, no_time, TRUE]),
        _computing(right, [*padding, *right_keys, right_keys[-1], FALSE]),
    )
    both = SetOp(SetKind.UNION, branches, fresh(branches[0].columns))
    *group, time, right_time, is_left = both.columns[len(left.columns) :]
    inequality = terms[-1].function
    looks_ahead = inequality in ("<", "<=")
    order = (SortKey(time, looks_ahead), SortKey(is_left, descending=inequality in ("<", ">")))
    latest = resolve_window("min" if looks_ahead else "max", [right_time])
    nearest = Column.new("nearest", latest.type)
    running = WindowCall(latest, tuple(group), order, Frame(FrameUnit.ROWS))
    return Filter(Window(both, ((nearest, running),)), is_left), nearest


def _computing(plan: Node, values: Sequence[Expr]) -> Node:
    return project(plan, [(v.name if isinstance(v, Column) else "key", v) for v in values])


def _oriented(term: Expr, left: Node, right: Node) -> Call:
    """A comparison of the left side with the right, in that order."""
    operators = {*COMPARISONS, "is_not_distinct_from"} - {"<>"}
    if isinstance(term, Call) and term.function in operators and not has_subquery(term):
        first, second = map(columns_within, term.args)
        if first and second:
            if first.isdisjoint(right.columns) and second.isdisjoint(left.columns):
                return term
            if first.isdisjoint(left.columns) and second.isdisjoint(right.columns):
                return predicate(MIRRORED.get(term.function, term.function), *reversed(term.args))
    raise NotSupportedError(
        "The condition of an ASOF join can only hold equalities and one inequality "
        "between its two sides."
    )

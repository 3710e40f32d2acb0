"""Renaming and copying plans that hold no subqueries."""

from collections.abc import Mapping
from dataclasses import replace

from nunatak_sql.plan.expressions import Column, Expr, columns_in, new_id, substitute
from nunatak_sql.plan.nodes import (
    Aggregate,
    CteRef,
    Node,
    Project,
    Range,
    Recursion,
    Scan,
    SetOp,
    Unnest,
    Values,
    Window,
    With,
    transform_plan,
    walk_plan,
)


def outer_columns(node: Node) -> set[Column]:
    """The columns that the node's own expressions read from an enclosing query."""
    read = columns_in(*node.expressions)
    for source in (node,) if isinstance(node, Scan) else node.inputs:
        read -= source.column_set
    return read


def free_columns(plan: Node) -> set[Column]:
    """The columns that the plan reads from enclosing queries."""
    return {column for node in walk_plan(plan) for column in outer_columns(node)}


def replace_columns(node: Node, mapping: Mapping[Column, Expr]) -> Node:
    """The node with its own expressions reading other values."""
    return node.map_expressions(lambda expr: substitute(expr, mapping)) if mapping else node


def copy_plan(plan: Node) -> tuple[Node, dict[Column, Column]]:
    """A twin that defines columns of its own, and the twin of each column."""
    twins: dict[Column, Column] = {}
    ids = {node.id: new_id() for node in walk_plan(plan) if isinstance(node, With | Recursion)}

    def twin(column: Column) -> Column:
        if column not in twins:
            twins[column] = column.fresh()
        return twins[column]

    def copy(node: Node) -> Node:
        match node:
            case Scan() | CteRef():
                node = replace(node, fields=tuple((twin(c), i) for c, i in node.fields))
            case Values() | SetOp() | Recursion():
                node = replace(node, outputs=tuple(map(twin, node.outputs)))
            case Range():
                node = replace(node, column=twin(node.column))
            case Project():
                node = replace(node, items=tuple((twin(c), e) for c, e in node.items))
            case Window():
                node = replace(node, calls=tuple((twin(c), call) for c, call in node.calls))
            case Unnest():
                node = replace(node, lists=tuple((twin(c), e) for c, e in node.lists))
            case Aggregate():
                node = replace(
                    node,
                    keys=tuple((twin(c), e) for c, e in node.keys),
                    aggregates=tuple((twin(c), call) for c, call in node.aggregates),
                    set_index=node.set_index and twin(node.set_index),
                )
        if isinstance(node, With | Recursion | CteRef) and node.id in ids:
            node = replace(node, id=ids[node.id])
        return replace_columns(node, twins)

    return transform_plan(plan, copy), twins


def reference(id: int, name: str, columns: tuple[Column, ...]) -> CteRef:
    """A read of every column of a CTE, as `columns`."""
    return CteRef(id, name, tuple((column, i) for i, column in enumerate(columns)))


def fresh(columns: tuple[Column, ...]) -> tuple[Column, ...]:
    return tuple(column.fresh() for column in columns)

"""Run the building side of each spatial join first, since its index needs all of its shapes."""

from collections.abc import Callable
from dataclasses import replace

from nunatak_sql.optimize.spatial_terms import join_closeness
from nunatak_sql.plan.expressions import Column, Expr, all_of, columns_in, conjuncts, map_children
from nunatak_sql.plan.nodes import Join, Node, extend, select, transform_plan


def hold_indexed_sides(plan: Node, hold: Callable[[Node], Node]) -> Node:
    """`hold` gives a scan of a plan's rows. The operands from that side become its columns."""

    def rewrite(join: Node) -> Node:
        if not isinstance(join, Join) or not (close := join_closeness(join)):
            return join
        building = 0 if join.build_left else 1
        inputs = list(join.inputs)
        computed = {
            operand: Column.new("operand", operand.type)
            for operand in (*close.shapes, close.distance)
            if operand is not None and not isinstance(operand, Column)
            if (reads := columns_in(operand)) and reads <= inputs[building].column_set
        }

        def restated(expr: Expr) -> Expr:
            if expr in computed:
                return computed[expr]
            return map_children(expr, restated)

        inputs[building] = hold(extend(inputs[building], [(c, e) for e, c in computed.items()]))
        terms = [restated(t) if t is close.term else t for t in conjuncts(join.condition)]
        held = replace(join, left=inputs[0], right=inputs[1], condition=all_of(terms))
        return select(held, join.columns)

    return transform_plan(plan, rewrite)

"""TABLESAMPLE and USING SAMPLE, as filters and limits over random numbers."""

from nunatak_sql import types
from nunatak_sql.bind.constants import constant
from nunatak_sql.bind.context import Context
from nunatak_sql.bind.modifiers import first_percent, percentage
from nunatak_sql.bind.plans import keep, project
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.functions.resolve import call
from nunatak_sql.parse.syntax import Syntax, parts
from nunatak_sql.plan.expressions import Literal, SortKey
from nunatak_sql.plan.nodes import Filter, Limit, Node, Sort


def sampled(plan: Node, sample: Syntax, context: Context) -> Node:
    method, size, is_percent, seed, _ = parts(sample, "method", "size", "percent", "seed", "this")
    if method not in (None, "SYSTEM", "BERNOULLI", "RESERVOIR"):
        raise BindError(f"There is no sampling method {method}.")
    if seed:
        raise NotSupportedError("A sample with a seed (REPEATABLE) is not supported.")
    if is_percent and method != "RESERVOIR":
        share = Literal(percentage(size, "a sample", context) / 100, types.DOUBLE)
        return Filter(plan, call("<", call("random"), share))
    drawn = project(plan, [*((c.name, c) for c in plan.columns), ("draw", call("random"))])
    order = (SortKey(drawn.columns[-1]),)
    if is_percent:
        chosen = first_percent(drawn, order, percentage(size, "a sample", context))
        return keep(chosen, plan.columns)
    if method not in (None, "RESERVOIR"):
        raise BindError(f"A {method} sample takes a percentage, not a number of rows.")
    count = constant(size, context, "a sample", types.BIGINT).value
    if count is None or count < 0:
        raise BindError("The size of a sample cannot be NULL or negative.")
    return keep(Limit(Sort(drawn, order), count), plan.columns)

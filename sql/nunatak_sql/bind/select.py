"""One SELECT: its clauses are bound first, and then stacked in the order in which they apply."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from nunatak_sql import types
from nunatak_sql.bind.arguments import sort_key
from nunatak_sql.bind.column_names import column_name
from nunatak_sql.bind.context import Allow, Context, Item
from nunatak_sql.bind.expressions import bind_field
from nunatak_sql.bind.grouping import Grouping, GroupingSet, grouping_sets
from nunatak_sql.bind.modifiers import Output, finish, is_whole, ordinal
from nunatak_sql.bind.plans import columns_within
from nunatak_sql.bind.samples import sampled
from nunatak_sql.bind.scope import Rows, Scope
from nunatak_sql.bind.sources import bind_source
from nunatak_sql.bind.stars import expand, expand_item
from nunatak_sql.bind.unnest import bind_unnest, is_unnest
from nunatak_sql.bind.windows import written_out
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.parse.syntax import Syntax, bare_name, parts
from nunatak_sql.plan.expressions import (
    Expr,
    Lambda,
    Rewrite,
    SortKey,
    Subquery,
    all_of,
    is_volatile,
    walk,
)
from nunatak_sql.plan.nodes import Filter, Node, Query, Unnest, Window, one_row

_CLAUSES = (
    *("from_", "sample", "expressions", "windows", "where", "group", "having", "qualify"),
    *("distinct", "order", "limit", "offset"),
)
_EVERYTHING = Allow.AGGREGATES | Allow.WINDOWS | Allow.UNNEST


def bind_select(node: Syntax, outer: Context) -> Query:
    source, sample, items, windows, where, group, having, qualify, distinct, order, *_ = parts(
        node, *_CLAUSES
    )
    rows = bind_source(source, outer) if source else Rows(one_row(), Scope())
    plan = sampled(rows.plan, sample, outer) if sample else rows.plan
    select = _Select(outer.inner(rows.scope), items, windows or ())
    if where:
        plan = Filter(plan, select.condition(where, "WHERE", Allow.NOTHING))
    sets = select.group_by(group) if group else None
    having = having and select.condition(having, "HAVING", Allow.AGGREGATES)
    if having and select.block.groups_by_all:
        select.check_only_keys()
    qualify = qualify and select.condition(qualify, "QUALIFY", Allow.AGGREGATES | Allow.WINDOWS)
    if qualify and not select.block.windows:
        raise BindError("QUALIFY needs a window function, in it or in the select list.")
    keys = select.order_by(order or ())
    on = [key for n in distinct.args["on"] for key in select.keys(n)] if distinct else []

    block = select.block
    rewrite: Rewrite = _unchanged
    item: Rewrite = _unchanged
    if sets is not None or having or block.aggregates or block.groupings:
        grouping = Grouping(plan, block, sets or [frozenset()])
        plan, rewrite, item = grouping.plan, grouping.rewrite, grouping.item
    if having:
        plan = Filter(plan, rewrite(having))
    plan = select.after_grouping(plan, qualify, rewrite)
    output = Output(
        [(name, item(expr)) for name, expr in select.outputs],
        [key.map(item) for key in keys],
        bool(distinct),
        list(map(item, on)),
    )
    return finish(plan, output, node, outer)


def _unchanged(expr: Expr) -> Expr:
    return expr


class _Select:
    def __init__(
        self, context: Context, items: Sequence[Syntax], windows: Sequence[Syntax]
    ) -> None:
        self._context = context
        self.block = block = context.block
        for definition in windows:
            window, name = parts(definition, "this", "alias")
            if name.lower() in block.named_windows:
                raise BindError(f'The window "{name}" is defined twice.')
            block.named_windows[name.lower()] = written_out(window, block.named_windows)
        block.items = [item for node in items for item in expand_item(node, context)]
        if not block.items:
            raise BindError("The select list is empty once its stars are expanded.")
        for position, item in enumerate(block.items):
            if item.alias and not item.is_implied:
                block.aliases.setdefault(item.alias.lower(), []).append(position)
        self._bound = [self._bind_item(item, i) for i, item in enumerate(block.items)]
        self.outputs = [output for outputs in self._bound for output in outputs]

    def _bind_item(self, item: Item, position: int) -> list[tuple[str, Expr]]:
        context = replace(
            self._context, clause="the select list", allows=_EVERYTHING, aliases_before=position
        )
        named: Sequence[tuple[str | None, Expr]]
        if found := bind_field(item.syntax, context):
            named = [(item.alias or found.name, found.expr)]
        elif is_unnest(item.syntax):
            named = bind_unnest(item.syntax, context)
        else:
            named = [(None, context.bind(item.syntax))]
        item.outputs = [(name or item.alias or self._text(item.syntax), e) for name, e in named]
        return item.outputs

    def _text(self, node: Syntax) -> str:
        return column_name(node, self.block.named_windows)

    def condition(self, clause: Syntax, name: str, allows: Allow) -> Expr:
        context = replace(self._context.within(name, allows), prefers_aliases=name == "HAVING")
        terms = expand(parts(clause, "this")[0], context)
        return all_of(cast(context.bind(term), types.BOOLEAN) for term in terms)

    def _aliased(self, node: Syntax) -> Expr | None:
        """The item whose alias the node is."""
        positions = self.block.aliases.get(bare_name(node) or "")
        return self._bound[positions[-1]][0][1] if positions else None

    def _bind_or_reuse(self, node: Syntax, context: Context) -> Expr:
        """Subqueries and lambdas differ each time that they are bound, so they match by text."""
        expr = context.bind(node)
        if any(isinstance(part, Subquery | Lambda) for part in walk(expr)):
            text = self._text(node)
            for item, outputs in zip(self.block.items, self._bound, strict=True):
                if self._text(item.syntax) == text:
                    return outputs[0][1]
        return expr

    def group_by(self, group: Syntax) -> list[GroupingSet] | None:
        elements, every = parts(group, "expressions", "all")
        block = self.block
        aggregates = {*block.aggregates.values(), *block.groupings.values()}
        later = {*block.windows.values(), *(c for level in block.unnests for c, _ in level)}
        context = self._context.within("GROUP BY")

        def position(expr: Expr) -> int:
            if not columns_within(expr).isdisjoint(aggregates | later):
                raise BindError("GROUP BY cannot hold an aggregate, a window function or UNNEST.")
            return block.keys.setdefault(expr, len(block.keys))

        if not every:
            return grouping_sets(
                elements, lambda n: [position(self._key(k, context)) for k in expand(n, context)]
            )
        block.groups_by_all = True
        inputs = context.scope.columns | later
        for _, expr in self.outputs:
            read = columns_within(expr)
            if read.isdisjoint(aggregates) and (not read.isdisjoint(inputs) or is_volatile(expr)):
                position(expr)
        return [frozenset(block.keys.values())] if block.keys else None

    def check_only_keys(self) -> None:
        """Under GROUP BY ALL, DuckDB would also group by any other column that HAVING names."""
        for column in self._context.scope.columns.intersection(self.block.named_in_having):
            if column not in self.block.keys:
                raise NotSupportedError(
                    f'GROUP BY ALL with a HAVING that reads "{column.name}", which is not selected '
                    "by itself, is not supported. List the keys instead."
                )

    def _key(self, node: Syntax, context: Context) -> Expr:
        if isinstance(node, exp.Literal) and not node.is_string and is_whole(node.this):
            return self.outputs[ordinal(node, len(self.outputs), "GROUP BY")][1]
        aliased = self._aliased(node)
        if aliased is not None and context.scope.find(node.args["parts"][0]) is None:
            return aliased
        return self._bind_or_reuse(node, context)

    def order_by(self, order: Sequence[Syntax]) -> list[SortKey]:
        return [sort_key(ordered, key) for ordered in order for key in self.keys(ordered.this)]

    def keys(self, node: Syntax) -> list[Expr]:
        """What an entry of ORDER BY or DISTINCT ON stands for."""
        if isinstance(node, exp.All):
            return [expr for _, expr in self.outputs]
        if isinstance(node, exp.Literal | exp.PositionalColumn):
            return [self.outputs[ordinal(node, len(self.outputs), "ORDER BY")][1]]
        found = self._aliased(node) or self._output_named(node)
        if found is not None:
            return [found]
        context = self._context.within("ORDER BY", _EVERYTHING)
        return [self._bind_or_reuse(key, context) for key in expand(node, context)]

    def _output_named(self, node: Syntax) -> Expr | None:
        wanted = bare_name(node)
        found = {expr for name, expr in self.outputs if name.lower() == wanted}
        return found.pop() if len(found) == 1 else None

    def after_grouping(self, plan: Node, qualify: Expr | None, rewrite: Rewrite) -> Node:
        if self.block.windows:
            calls = tuple((c, call.map(rewrite)) for call, c in self.block.windows.items())
            plan = Window(plan, calls)
        if qualify:
            plan = Filter(plan, rewrite(qualify))
        for level in reversed(self.block.unnests):
            plan = Unnest(plan, tuple((column, rewrite(expr)) for column, expr in level))
        return plan

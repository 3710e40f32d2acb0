"""Leave out of each exchange the columns that no reader uses, such as the keys of past joins."""

from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import replace

from nunatak.cluster.fragments import Exchange, Fragment
from nunatak_sql.plan.expressions import Column, columns_in
from nunatak_sql.plan.nodes import Node, Project, Scan, SetOp, map_inputs, select
from nunatak_sql.tables import TableColumn


def narrowed(fragments: Sequence[Fragment]) -> tuple[Fragment, ...]:
    read: defaultdict[int, set[Column]] = defaultdict(set)

    def pruned(node: Node, wanted: Set[Column]) -> Node:
        """The node with at least the wanted columns. Other leaves stay the same objects."""
        if isinstance(node, Scan) and isinstance(node.table, Exchange):
            read[node.table.source] |= wanted & node.column_set
            return replace(node, fields=tuple(f for f in node.fields if f[0] in wanted))
        if isinstance(node, SetOp):
            return map_inputs(node, lambda branch: pruned(branch, branch.column_set))
        if isinstance(node, Project):
            items = tuple((c, e) for c, e in node.items if c in wanted or not isinstance(e, Column))
            node, wanted = Project(node.input, items), set()
        below = wanted | columns_in(*node.expressions)
        return map_inputs(node, lambda source: pruned(source, below))

    read[fragments[-1].number] = set(fragments[-1].plan.columns)
    done: dict[int, Fragment] = {}
    for fragment in reversed(fragments):
        wanted = read[fragment.number] | set(fragment.keys)
        columns = [column for column in fragment.plan.columns if column in wanted]
        plan = select(pruned(fragment.plan, wanted), columns)
        done[fragment.number] = replace(fragment, plan=plan)

    def renumbered(node: Node) -> Node:
        if not (isinstance(node, Scan) and isinstance(node.table, Exchange)):
            return map_inputs(node, renumbered)
        sent = done[node.table.source].plan.columns
        columns = [TableColumn(column.name, column.type) for column in sent]
        fields = tuple((column, sent.index(column)) for column in node.columns)
        return Scan(replace(node.table, columns=columns), fields)

    return tuple(replace(each, plan=renumbered(each.plan)) for each in reversed(done.values()))

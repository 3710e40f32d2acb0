"""Tell a scan when a few of its rows are enough, so that it opens few files."""

from dataclasses import replace

from nunatak_sql.plan.nodes import Limit, Node, Project, Scan, SetOp, map_inputs


def push_limits(plan: Node) -> Node:
    return _push(plan, None)


def _push(node: Node, enough: int | None) -> Node:
    if isinstance(node, Scan) and enough is not None:
        return replace(node, limit=enough)
    if isinstance(node, Limit):
        counts = [count for count in (enough, node.count) if count is not None]
        enough = node.offset + min(counts) if counts else None
    elif not isinstance(node, Project | SetOp):
        enough = None
    return map_inputs(node, lambda source: _push(source, enough))

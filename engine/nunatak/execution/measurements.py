"""DataFusion's metrics, credited to the nodes of our plan that its operators came from."""

import re
from dataclasses import dataclass

from datafusion import ExecutionPlan

from nunatak_sql.plan.nodes import (
    Aggregate,
    Filter,
    Join,
    Limit,
    Node,
    Project,
    Scan,
    SetOp,
    Sort,
    Unnest,
    Window,
    walk_plan,
)

_COLUMN = re.compile(r"\bc(\d+)\b")
_FIRST_KEYS = re.compile(r" on=\[\(c(\d+)@\d+, c(\d+)@\d+\)")
_KEEP_ALL_ROWS = ("ProjectionExec", "RepartitionExec", "CoalescePartitionsExec")
_KINDS: dict[str, type[Node]] = {
    "Join": Join,
    "Aggregate": Aggregate,
    "Window": Window,
    "Unnest": Unnest,
    "Union": SetOp,
    "Interleave": SetOp,
    "Filter": Filter,
    "SortExec": Sort,
    "GlobalLimit": Limit,
}


@dataclass(slots=True)
class Measurement:
    rows: int | None = None
    seconds: float = 0.0  # summed over threads
    spilled_bytes: int = 0


def measure(plan: Node, physical: ExecutionPlan) -> dict[Node, Measurement]:
    crediting = _Crediting(plan)
    crediting.credit(physical)
    return crediting.measured


def _rows_taken(operator: ExecutionPlan, side: int) -> int | None:
    """How many rows it read from one of its inputs, if its metrics tell."""
    text, metrics = operator.display(), operator.metrics()
    if metrics and text.startswith("HashJoinExec"):
        return metrics.sum_by_name(("build_input_rows", "input_rows")[side])
    if metrics and text.startswith(_KEEP_ALL_ROWS) and "fetch=" not in text:
        return metrics.output_rows
    return None


class _Crediting:
    """An operator's text names the columns that it reads, and so the scans that lie below it."""

    def __init__(self, plan: Node) -> None:
        nodes = list(walk_plan(plan))
        self._parents = {source: node for node in nodes for source in node.inputs}
        self._leaves = [node for node in nodes if not node.inputs]
        self._leaf_of = {column.id: leaf for leaf in self._leaves for column in leaf.columns}
        self.measured: dict[Node, Measurement] = {}

    def credit(self, operator: ExecutionPlan, hint: Node | None = None) -> Node | None:
        """Credit the operator and those below it. Returns the node that it belongs to."""
        text, children = operator.display(), operator.children()
        named = {self._leaf_of[id] for id in map(int, _COLUMN.findall(text)) if id in self._leaf_of}
        if len(named) == 1:
            hint = named.pop()
        if not children:
            owner = hint or (self._leaves[0] if len(self._leaves) == 1 else None)
            return self._add(owner, operator, counts_rows=True)
        hints = [hint] if len(children) == 1 else self._key_leaves(text, len(children))
        owners = list(map(self.credit, children, hints))
        for side, (child, leaf) in enumerate(zip(children, owners, strict=True)):
            # A source in memory counts nothing, but the operator that reads it may.
            if leaf and not child.children() and self.measured[leaf].rows is None:
                self.measured[leaf].rows = _rows_taken(operator, side)
        owner = self._common([node for node in owners if node is not None])
        name = text.partition(":")[0]
        kind = next((kind for part, kind in _KINDS.items() if part in name), None)
        if owner is None or kind is None:
            return self._add(owner, operator, counts_rows=False)
        target = self._next_of_kind(owner, kind, text)
        return self._add(target or owner, operator, bool(target) or isinstance(owner, Scan))

    def _key_leaves(self, text: str, sides: int) -> list[Node | None]:
        keys = _FIRST_KEYS.search(text)
        return [self._leaf_of.get(int(id)) for id in keys.groups()] if keys else [None] * sides

    def _next_of_kind(self, owner: Node, kind: type[Node], text: str) -> Node | None:
        is_first = owner not in self.measured or "mode=Final" in text
        node = owner if is_first else self._parents.get(owner)
        if kind is Filter and isinstance(owner, Scan) and not isinstance(node, Filter):
            return owner
        while isinstance(node, Project | Sort | Limit) and not isinstance(node, kind):
            node = self._parents.get(node)
        return node if isinstance(node, kind) else None

    def _common(self, nodes: list[Node]) -> Node | None:
        paths = [self._path(node) for node in nodes]
        return next((n for n in paths[0] if all(n in p for p in paths)), None) if paths else None

    def _path(self, node: Node) -> list[Node]:
        return [node, *self._path(self._parents[node])] if node in self._parents else [node]

    def _add(self, node: Node | None, operator: ExecutionPlan, counts_rows: bool) -> Node | None:
        if node is not None:
            total = self.measured.setdefault(node, Measurement())
            if metrics := operator.metrics():
                scanning = metrics.sum_by_name("time_elapsed_processing")
                total.seconds += (scanning or metrics.elapsed_compute or 0) / 1e9
                total.spilled_bytes += metrics.spilled_bytes or 0
                if counts_rows:
                    total.rows = metrics.output_rows
        return node

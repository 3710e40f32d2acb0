"""Have a scan give the paths that a query takes into its variants, as columns of their own.

`SELECT v.a FROM t` then leaves `v` unread. Taking a path cannot fail and keeps NULL, so it may be
done before any filter or outer join. Casts stay where they are.
"""

from dataclasses import replace

from nunatak_sql.optimize.prune_columns import prune_columns
from nunatak_sql.plan.expressions import Call, Column, Expr, Literal, map_children, walk
from nunatak_sql.plan.nodes import (
    Aggregate,
    Filter,
    Join,
    Limit,
    Node,
    Project,
    Scan,
    Sort,
    Window,
    map_inputs,
    passed,
    select,
    walk_plan,
)
from nunatak_sql.tables import PathTable, Table, VariantPath
from nunatak_sql.types import Kind

_BY_NAME = (Filter, Project, Join, Sort, Limit, Window, Aggregate)  # which extra columns leave be


def push_paths(plan: Node) -> Node:
    sources = {
        column: (node.table, position)
        for node in walk_plan(plan)
        if isinstance(node, Scan) and isinstance(node.table, PathTable)
        for column, position in node.fields
        if column.type.kind in (Kind.VARIANT, Kind.STRUCT) and node.table.gives_paths
    }
    if not sources:
        return plan
    pusher = _Pusher()
    for node in walk_plan(plan):
        for expr in (part for whole in node.expressions for part in walk(whole)):
            if (found := path_of(expr)) and found[0] in sources:
                table, position = sources[found[0]]
                pusher.want(expr, found[0], table, VariantPath(position, *found[1:]))
    return prune_columns(select(pusher.push(plan), plan.columns)) if pusher.columns else plan


def path_of(expr: Expr) -> tuple[Column, tuple[str, ...], tuple[str | int, ...]] | None:
    """The column, the struct fields down to a variant, and the constant steps into that."""
    if not (isinstance(expr, Call) and expr.function == "variant_extract"):
        return None
    source, *steps = expr.args
    constants = [step.value if isinstance(step, Literal) else None for step in steps]
    if not steps or not all(
        isinstance(c, str) or (isinstance(c, int) and c > 0) for c in constants
    ):
        return None
    names: list[str] = []
    while isinstance(source, Call) and source.function == "struct_extract":
        source, name = source.args
        if not (isinstance(name, Literal) and isinstance(name.value, str)):
            return None
        names.insert(0, name.value)
    if not isinstance(source, Column):
        return None
    return source, tuple(names), tuple(c - 1 if isinstance(c, int) else str(c) for c in constants)


class _Pusher:
    def __init__(self) -> None:
        self.columns: dict[Expr, Column] = {}
        self._taken: dict[Column, list[tuple[Column, int]]] = {}  # from each column, with positions
        self._paths: dict[Table, list[VariantPath]] = {}
        self._tables: dict[Table, Table] = {}

    def want(self, call: Expr, source: Column, table: Table, path: VariantPath) -> None:
        if call in self.columns:
            return
        paths = self._paths.setdefault(table, [])
        if path not in paths:
            paths.append(path)
        column = self.columns[call] = Column.new(path.name(source.name), call.type)
        self._taken.setdefault(source, []).append((column, len(table.columns) + paths.index(path)))

    def push(self, node: Node) -> Node:
        if isinstance(node, Scan):
            node = self._widened(node)
            at_hand = node.column_set
        elif isinstance(node, _BY_NAME):
            node = map_inputs(node, self.push)
            at_hand = frozenset(column for source in node.inputs for column in source.columns)
        else:
            return map_inputs(node, lambda source: select(self.push(source), source.columns))

        def rewrite(expr: Expr) -> Expr:
            column = self.columns.get(expr) if path_of(expr) else None
            return column if column and column in at_hand else map_children(expr, rewrite)

        node = node.map_expressions(rewrite)
        if isinstance(node, Project):
            taken = (new for old in node.columns for new, _ in self._taken.get(old, ()))
            return Project(node.input, node.items + passed(c for c in taken if c in at_hand))
        return node

    def _widened(self, scan: Scan) -> Scan:
        table = scan.table
        added = tuple(field for column in scan.columns for field in self._taken.get(column, ()))
        if not added:
            return scan
        assert isinstance(table, PathTable)
        if table not in self._tables:  # so that equal scans stay equal
            self._tables[table] = table.with_paths(self._paths[table])
        return replace(scan, table=self._tables[table], fields=scan.fields + added)

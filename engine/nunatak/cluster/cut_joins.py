"""Bring together the rows that a join may match: by copying a side to every task, or by hashing."""

from collections.abc import Sequence
from dataclasses import replace

from nunatak.cluster.parts import Exchanges, Part, Partitioning, can_hash, may_vary, size_of
from nunatak_sql.optimize.estimates import join_keys
from nunatak_sql.optimize.partial_aggregates import groups_exactly
from nunatak_sql.plan.expressions import Call, Expr, all_of, conjuncts, is_volatile, walk
from nunatak_sql.plan.nodes import Aggregate, Filter, Join, JoinKind, Node, Project, Scan, passed

Pairs = Sequence[tuple[Expr, Expr]]

_LOPSIDED = 4
# The sides that may be copied. Whether a row of any other side comes out depends on all that it
# matches, so each task would judge its copy by a share of the evidence.
_COPIABLE = {
    JoinKind.INNER: (1, 0),
    JoinKind.LEFT: (1,),
    JoinKind.SEMI: (1,),
    JoinKind.ANTI: (1,),
    JoinKind.FULL: (),
}


def cut_join(join: Join, left: Part, right: Part, exchanges: Exchanges) -> Part:
    options, rows = exchanges.options, exchanges.estimator.rows(join)
    pairs = [
        (a, b) for a, b in join_keys(join)[0] if a.type == b.type and can_hash(a) and can_hash(b)
    ]
    if _are_aligned(left, right, pairs):
        return _joined(join, left, right, pairs, rows)
    if join.kind in (JoinKind.SEMI, JoinKind.ANTI):
        right = _without_repeats(right, join.right, exchanges)
    sides = [left, right]
    sizes = [size_of(side.rows, side.plan) for side in sides]
    choices = [i for i in _COPIABLE[join.kind] if sides[1 - i].is_spread]
    copied = min(choices, key=sizes.__getitem__, default=None)
    if copied is not None and (not pairs or sizes[copied] <= options.broadcast_bytes):
        sides[copied] = _copied(sides[copied], join.inputs[copied], exchanges)
        return _joined(join, sides[0], sides[1], pairs, rows)
    sides = [left, right] = _reduced(join, left, right, pairs, exchanges)
    if (
        pairs
        and any(side.is_spread for side in sides)
        and (left.rows + right.rows > options.small_rows)
    ):
        keys = zip(*_pairs_to_hash(left, right, pairs), strict=True)
        sides = [exchanges.partitioned(side, own) for side, own in zip(sides, keys, strict=True)]
    else:
        sides = list(map(exchanges.gathered, sides))
    return _joined(join, sides[0], sides[1], pairs, rows)


def _are_aligned(left: Part, right: Part, pairs: Pairs) -> bool:
    return 0 < len(left.partitioning) == len(right.partitioning) and all(
        any(a in ours and b in theirs for a, b in pairs)
        for ours, theirs in zip(left.partitioning, right.partitioning, strict=True)
    )


def _pairs_to_hash(left: Part, right: Part, pairs: Pairs) -> Pairs:
    """Those that let a side stay where it is, the larger if both could; or else all."""
    for side, part in sorted(enumerate((left, right)), key=lambda item: -item[1].rows):
        if positions := part.keys_among([pair[side] for pair in pairs]):
            return [pairs[i] for i in positions]
    return pairs


def _without_repeats(part: Part, node: Node, exchanges: Exchanges) -> Part:
    """Each task's distinct rows, if they are far fewer."""
    if not (part.is_spread and node.columns and all(map(groups_exactly, node.columns))):
        return part
    rows = exchanges.estimator.groups(node.columns, node) * exchanges.options.ways
    if 2 * rows > part.rows:
        return part
    return replace(part, plan=Aggregate(part.plan, passed(node.columns)), rows=rows)


def _reduced(join: Join, left: Part, right: Part, pairs: Pairs, exchanges: Exchanges) -> list[Part]:
    """A small side that cannot be copied can still spare the large one's other rows their trip."""
    if (
        join.kind not in (JoinKind.LEFT, JoinKind.SEMI, JoinKind.ANTI)
        or not (pairs and right.is_spread)
        or right.keys_among([b for _, b in pairs])
        or size_of(left.rows, left.plan) > exchanges.options.broadcast_bytes
        or left.rows * _LOPSIDED > right.rows
    ):
        return [left, right]
    kept = exchanges.estimator.match_rate([(b, a) for a, b in pairs], join.right, join.left)
    if kept * _LOPSIDED > 1:
        return [left, right]
    whole = exchanges.whole(left)
    terms = [
        term
        for term in conjuncts(join.condition)
        if term not in join_keys(join)[1] and not is_volatile(term)
    ]
    matching = Join(JoinKind.SEMI, right.plan, replace(whole), all_of(terms))
    return [Part(whole, left.rows), replace(right, plan=matching, rows=right.rows * kept)]


def _copied(part: Part, node: Node, exchanges: Exchanges) -> Part:
    """Each task reads a small table for itself. Anything else is computed once, and sent."""
    source = node
    while isinstance(source, Project | Filter) and not any(map(is_volatile, source.expressions)):
        source = source.input
    if isinstance(source, Scan) and not any(map(is_volatile, source.expressions)):
        stored = exchanges.estimator.unfiltered_rows(source)
        if size_of(stored, source) <= exchanges.options.broadcast_bytes:
            return Part(node, part.rows)
    return Part(_sent(part, exchanges), part.rows)


def _sent(part: Part, exchanges: Exchanges) -> Node:
    """A subquery's check goes with its rows, as a join that has no other row never makes it."""
    top = part.plan
    if isinstance(top, Project | Filter) and not may_vary(top) and _is_checked(top):
        return top.with_inputs((_sent(replace(part, plan=top.input), exchanges),))
    return exchanges.whole(part)


def _is_checked(node: Node) -> bool:
    if not isinstance(node, Project | Filter):
        return False
    calls = (part for expr in node.expressions for part in walk(expr) if isinstance(part, Call))
    return any(call.function == "error" for call in calls) or _is_checked(node.input)


def _joined(join: Join, left: Part, right: Part, pairs: Pairs, rows: float) -> Part:
    return Part(
        join.with_inputs((left.plan, right.plan)),
        rows,
        left.is_spread or right.is_spread,
        left.shared + right.shared,
        _partitioning(join.kind, left, right, pairs),
    )


def _partitioning(kind: JoinKind, left: Part, right: Part, pairs: Pairs) -> Partitioning:
    # The NULLs that pad a side turn up in every task, so its keys no longer tell where a row is.
    if kind is JoinKind.FULL:
        return ()
    if kind is not JoinKind.INNER:
        return left.partitioning
    return tuple(
        same.union(*(pair for pair in pairs if not same.isdisjoint(pair)))
        for same in left.partitioning or right.partitioning
    )

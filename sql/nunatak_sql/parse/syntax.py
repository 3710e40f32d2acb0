"""The syntax tree: sqlglot's, with a few nodes of our own for what its nodes would lose."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from sqlglot import exp

from nunatak_sql.errors import NotSupportedError

Syntax: TypeAlias = exp.Expr

OPPOSITES = {"=": "!=", "!=": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
# The units of `INTERVAL n unit` whose amount is a DOUBLE, and those where it is a BIGINT.
FRACTIONAL_UNITS = ("seconds", "milliseconds")
LONG_UNITS = ("hours", "minutes", "microseconds")


class Name(exp.Expression):
    """`a.b.c`, before it is known which parts name a table, a column and a field."""


class Operator(exp.Expression):
    """`operands` under the operator `this`, as DuckDB spells it: `+`, `~~`, `AND`, `IS NULL`."""


class Function(exp.Anonymous):
    """A call under the name that the user wrote, with whatever follows its arguments."""


class Quantified(exp.Expression):
    """`this <operator> ANY (query)`, or ALL with `every`. `query` may also be a list."""


class TypeName(exp.Expression):
    """A type: its upper-case name, then `sizes`, or `children` and their `names`."""


class Relation(exp.Expression):
    """Any item of FROM under an alias."""


class Resolved(exp.Expression):
    """Something already bound, such as one column of a `*`, inside syntax that is yet to be."""


def parts(node: Syntax, *keys: str) -> list[Any]:
    """The node's arguments under `keys`. Any other argument is refused, so none is ever ignored.

    >>> parts(exp.Ordered(this=exp.Null(), with_fill=True), "this")
    Traceback (most recent call last):
    nunatak_sql.errors.NotSupportedError: WITH FILL in ORDERED is not supported.
    """
    args = node.args
    for key, value in args.items():
        if key not in keys and value:
            clause = key.replace("_", " ").strip().upper()
            raise NotSupportedError(f"{clause} in {node.key.upper()} is not supported.")
    return [args.get(key) for key in keys]


def walk_expression(node: Syntax) -> Iterator[Syntax]:
    """The node and those below it, from left to right. It does not enter queries."""
    stack = [node]
    while stack:
        top = stack.pop()
        yield top
        if not isinstance(top, exp.Subquery):
            stack.extend(top.iter_expressions(reverse=True))


def rewritten(node: Syntax, replacement: Callable[[Syntax], Syntax | list[Syntax] | None]) -> Any:
    """A copy with the nodes for which there is a replacement replaced. It does not enter queries.

    A list is spliced into the list that held the node.
    """
    found = replacement(node)
    if found is not None:
        return found
    if isinstance(node, exp.Subquery):
        return node
    args: dict[str, Any] = {}
    for key, value in node.args.items():
        if isinstance(value, list):
            args[key] = []
            for item in value:
                new = rewritten(item, replacement) if isinstance(item, exp.Expr) else item
                args[key].extend(new if isinstance(new, list) else [new])
        else:
            args[key] = rewritten(value, replacement) if isinstance(value, exp.Expr) else value
    return type(node)(**args)


def bare_name(node: Syntax) -> str | None:
    """The name in lower case, if the node is a name without dots."""
    path: list[str] = node.args["parts"] if isinstance(node, Name) else []
    return path[0].lower() if len(path) == 1 else None


def row_members(node: Syntax) -> list[Syntax]:
    """`a` and `b` for `(a, b)`, and for anything else just itself."""
    if not isinstance(node, Function) or node.this != "row":
        return [node]
    members: list[Syntax] = parts(node, "expressions", "this", "schema")[0]
    return members


def operator(name: str, *operands: Syntax) -> Operator:
    return Operator(this=name, operands=list(operands))


def call(name: str, *args: Syntax, schema: str | None = None) -> Function:
    return Function(this=name, expressions=list(args), schema=schema)


def string(text: str) -> exp.Literal:
    return exp.Literal(this=text, is_string=True)


def number(value: int | str) -> exp.Literal:
    return exp.Literal(this=str(value), is_string=False)


def cast_to(node: Syntax, type_name: str) -> exp.Cast:
    return exp.Cast(this=node, to=TypeName(this=type_name))


def select_all(source: Syntax) -> exp.Select:
    return exp.Select(expressions=[exp.Star()], from_=source)


def whole_table(name: Sequence[str]) -> exp.Select:
    return select_all(exp.Table(parts=list(name)))

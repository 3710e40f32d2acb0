"""`*` and COLUMNS(...): from one piece of syntax to one for each column that it stands for."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from sqlglot import exp

from nunatak_sql import types
from nunatak_sql.bind.calls import lambda_parts
from nunatak_sql.bind.constants import constant
from nunatak_sql.bind.context import Context, Item
from nunatak_sql.bind.names import member, resolve_name
from nunatak_sql.bind.scope import Field
from nunatak_sql.errors import BindError, ColumnNotFoundError, NotSupportedError, suggestion
from nunatak_sql.parse.syntax import (
    Function,
    Name,
    Operator,
    Resolved,
    Syntax,
    bare_name,
    parts,
    rewritten,
    string,
    walk_expression,
)
from nunatak_sql.types import Kind

_PATTERN_OPERATORS = ("~~", "!~~", "~~*", "!~~*", "~~~", "regexp_full_match", "like_escape")


def expand_item(node: Syntax, context: Context) -> list[Item]:
    alias = None
    if isinstance(node, exp.Alias):
        node, alias = parts(node, "this", "alias")
    if isinstance(node, Name | exp.Literal):
        return [Item(node, alias)]
    if star := _star_under_pattern(node):
        items = _where(_star(star, context), lambda n: _with(node, {id(star): string(n)}), context)
        return [Item(item.syntax, alias or item.alias) for item in items]
    if isinstance(node, exp.Star):
        return [Item(item.syntax, alias or item.alias) for item in _star(node, context)]
    if not any(map(_spreads, walk_expression(node))):
        return [Item(node, alias)]
    return _expand_columns(_unpacked(node, context), alias, context)


def expand(node: Syntax, context: Context) -> list[Syntax]:
    return [item.syntax for item in expand_item(node, context)]


def _spreads(node: Syntax) -> bool:
    return isinstance(node, exp.Columns) or _is_unpack(node)


def _is_unpack(node: Syntax) -> bool:
    return isinstance(node, Operator) and node.this == "UNPACK"


def _with(node: Syntax, by_id: Mapping[int, Syntax]) -> Syntax:
    result: Syntax = rewritten(node, lambda part: by_id.get(id(part)))
    return result


def _star_under_pattern(node: Syntax) -> Syntax | None:
    """The star of `* LIKE 'a%'` and its kin."""
    if isinstance(node, Operator) and node.this == "NOT":
        node = node.args["operands"][0]
    if isinstance(node, Operator | Function) and node.this in _PATTERN_OPERATORS:
        operands = node.args.get("operands") or node.expressions
        return operands[0] if operands and isinstance(operands[0], exp.Star) else None
    return None


def _unpacked(node: Syntax, context: Context) -> Syntax:
    def spread(part: Syntax) -> list[Syntax] | None:
        if not _is_unpack(part):
            return None
        in_list = isinstance(part.parent, Function | exp.In | exp.Array)
        if not in_list or part.arg_key != "expressions":
            raise BindError("*COLUMNS can only be among the arguments of a function.")
        return expand(part.args["operands"][0], context)

    result: Syntax = rewritten(node, spread)
    return result


def _expand_columns(node: Syntax, alias: str | None, context: Context) -> list[Item]:
    uses = [part for part in walk_expression(node) if isinstance(part, exp.Columns)]
    if not uses:
        return [Item(node, alias)]
    selections = [_columns(parts(use, "this")[0], context) for use in uses]
    items, pattern = selections[0]
    if any(list(map(_name, other)) != list(map(_name, items)) for other, _ in selections):
        raise BindError("All the COLUMNS of one expression must select the same columns.")
    expanded = []
    for position, item in enumerate(items):
        chosen = {id(u): s[position].syntax for u, (s, _) in zip(uses, selections, strict=True)}
        syntax = _with(node, chosen)
        name = _name(item)
        expanded.append(Item(syntax, _filled(alias, pattern, name) or name, is_implied=not alias))
    return expanded


def _filled(alias: str | None, pattern: re.Pattern[str] | None, name: str) -> str | None:
    r"""The alias with `\0` replaced by the column's name and `\1` by a group of the pattern."""
    match = pattern and pattern.search(name)
    groups = [name, *(match.groups("") if match else ())]
    return alias and re.sub(r"\\(\d)", lambda m: "".join(groups[int(m[1]) :][:1]), alias)


def _columns(selector: Syntax, context: Context) -> tuple[list[Item], re.Pattern[str] | None]:
    if isinstance(selector, exp.Star) or _star_under_pattern(selector):
        return expand_item(selector, context), None
    items = _star(exp.Star(), context)
    if function := lambda_parts(selector):
        (parameter, *_), body = function

        def test(name: str) -> Syntax:
            def argument(part: Syntax) -> Syntax | None:
                return string(name) if bare_name(part) == parameter.lower() else None

            result: Syntax = rewritten(body, argument)
            return result

        return _where(items, test, context), None
    value = constant(selector, context, "COLUMNS")
    if value.type == types.VARCHAR and value.value is not None:
        try:
            pattern = re.compile(value.value)
        except re.error as error:
            raise BindError(f"The pattern of COLUMNS is not valid: {error}.") from None
        return _some([item for item in items if pattern.search(_name(item))]), pattern
    if value.type != types.list_of(types.VARCHAR) or not value.value or None in value.value:
        raise BindError("COLUMNS takes a star, a pattern, a lambda or a list of names.")
    wanted = {name.lower() for name in value.value}
    if unknown := wanted - {_name(item).lower() for item in items}:
        raise _missing(min(unknown), "COLUMNS", map(_name, items))
    return [item for item in items if _name(item).lower() in wanted], None


def _name(item: Item) -> str:
    name: str = item.alias or item.syntax.this.name
    return name


def _where(items: list[Item], test: Callable[[str], Syntax], context: Context) -> list[Item]:
    return _some(
        [i for i in items if constant(test(_name(i)), context, "COLUMNS", types.BOOLEAN).value]
    )


def _some(items: list[Item]) -> list[Item]:
    if not items:
        raise BindError("No column matches the selection of columns.")
    return items


def _missing(name: str, clause: str, known: Iterable[str]) -> ColumnNotFoundError:
    hint = suggestion(name, known)
    return ColumnNotFoundError(f'There is no column "{name}" for {clause}.{hint}')


def _star(node: Syntax, context: Context) -> list[Item]:
    table, excluded, replaced, renamed = parts(node, "table", "except_", "replace", "rename")
    fields = _fields(table or (), context)
    items = {each: Item(Resolved(this=each), None) for each in fields}

    def matching(path: Sequence[str], clause: str) -> list[Field]:
        *qualifier, name = path
        found = [each for each in items if each.name.lower() == name.lower()]
        if qualifier:
            owned = {source.find(name) for source in context.scope.named(qualifier)}
            owned |= {context.scope.standing_for(each) for each in owned if each}
            found = [each for each in found if each in owned]
        if not found:
            raise _missing(".".join(path), clause, (each.name for each in items))
        return found

    for name in excluded or ():
        for each in matching(name.args["parts"], "EXCLUDE"):
            if len(name.args["parts"]) > 1 and each in context.scope.merged.values():
                raise NotSupportedError("EXCLUDE of one side of a USING column is not supported.")
            del items[each]
    for replacement in replaced or ():
        syntax, name = parts(replacement, "this", "alias")
        first, *others = matching([name], "REPLACE")
        if others:
            raise BindError(f'REPLACE of "{name}" is ambiguous: several tables have it.')
        if items[first].alias:
            raise BindError(f'REPLACE names the column "{name}" twice.')
        items[first] = Item(syntax, name)
    for renaming in renamed or ():
        old, name = parts(renaming, "this", "alias")
        for each in matching(old.args["parts"], "RENAME"):
            items[each].alias = name
    return list(items.values())


def _fields(table: Sequence[str], context: Context) -> Sequence[Field]:
    scope = context.scope
    if not table:
        if not scope.sources:
            raise BindError("* needs a FROM clause.")
        return scope.star
    sources = scope.named(table)
    if len(sources) > 1:
        raise BindError(f'The table "{".".join(table)}" is ambiguous. Give each table an alias.')
    if sources:
        return sources[0].visible
    struct = resolve_name(table, context).expr
    if struct.type.kind is not Kind.STRUCT:
        raise BindError(f'"{".".join(table)}" is neither a table nor a struct.')
    return [Field(name, member(struct, name)) for name in struct.type.names]

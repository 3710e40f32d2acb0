"""Regular expressions, in RE2's syntax, and GLOB."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from nunatak_sql import types
from nunatak_sql.errors import BindError
from nunatak_sql.functions.signature import Args, Function, constant_text, match_forms, scalar
from nunatak_sql.plan.expressions import Call, Expr, Literal, columns_in

_TEST = "VARCHAR, VARCHAR, VARCHAR? -> BOOLEAN"
_NOTHING = Literal(0, types.BIGINT)
_BY_NAMES = "VARCHAR, VARCHAR, VARCHAR[], VARCHAR?"


def _bind(name: str, forms: Sequence[str], args: Args) -> Expr:
    converted, result = match_forms(name, forms, args)
    if len(args) == forms[0].count(",") + 1:
        options = converted[-1]
        if columns_in(options) or options == Literal(None, types.VARCHAR):
            raise BindError(f'The options of "{name}" must be constant text.')
    return Call(name, converted, result)


def _bind_extract(name: str, forms: Sequence[str], args: Args) -> Expr:
    call = _bind(name, forms, args)
    if len(args) < 3:
        return call
    value, pattern, group = call.children[:3]
    if not group.type.is_list:
        if name == "regexp_extract" and group == Literal(None, types.INTEGER):
            return Call("left", (Call(name, (value, pattern), call.type), _NOTHING), call.type)
        return call
    constant_text(pattern, f'pattern of "{name}" with names for its groups')
    names = group.value if isinstance(group, Literal) else None
    if not names or None in names or len({name.lower() for name in names}) < len(names):
        raise BindError(f'"{name}" takes a constant list of different names, none of them NULL.')
    struct = types.struct_of(*((name, types.VARCHAR) for name in names))
    return Call(name, call.children, types.list_of(struct) if call.type.is_list else struct)


def _regexp(name: str, description: str, form: str, aliases: str = "") -> Function:
    """The last parameter is the options."""
    return scalar(name, description, form, aliases=aliases, bind=partial(_bind, name, [form]))


def _extraction(name: str, description: str, result: str) -> Function:
    forms = [f"VARCHAR, VARCHAR, INTEGER?, VARCHAR? -> {result}", f"{_BY_NAMES} -> {result}"]
    return scalar(name, description, *forms, bind=partial(_bind_extract, name, forms))


FUNCTIONS = (
    _regexp("regexp_matches", "Whether the pattern matches somewhere in the text.", _TEST),
    _regexp("regexp_full_match", "Whether the pattern matches all of the text.", _TEST),
    _extraction(
        "regexp_extract",
        "The first match, one of its groups, or a struct of them; empty if there is none.",
        "VARCHAR",
    ),
    _extraction("regexp_extract_all", "As `regexp_extract`, for every match.", "VARCHAR[]"),
    _regexp(
        "regexp_replace",
        "With the first match replaced, or each with the option 'g'.",
        "VARCHAR, VARCHAR, VARCHAR, VARCHAR? -> VARCHAR",
    ),
    _regexp(
        "string_split_regex",
        "The pieces between matches.",
        "VARCHAR, VARCHAR, VARCHAR? -> VARCHAR[]",
        aliases="str_split_regex regexp_split_to_array",
    ),
    scalar("regexp_escape", "A pattern that matches just this text.", "VARCHAR -> VARCHAR"),
    scalar(
        "glob",
        "Matches a pattern of `*`, `?` and `[...]`.",
        "VARCHAR, VARCHAR -> BOOLEAN",
        aliases="~~~",
    ),
)

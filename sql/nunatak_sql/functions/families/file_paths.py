"""The parts of a file's path. The separator is 'forward_slash', 'backslash', 'system' or both."""

from __future__ import annotations

from nunatak_sql import types
from nunatak_sql.functions.resolve import call
from nunatak_sql.functions.signature import Args, Function, match_forms, scalar
from nunatak_sql.plan.expressions import Call, Expr, Literal

_BOTH = Literal("both_slash", types.VARCHAR)
_FALSE = Literal(False, types.BOOLEAN)
_FILENAME = ("VARCHAR, VARCHAR? -> VARCHAR", "VARCHAR, BOOLEAN, VARCHAR? -> VARCHAR")


def _setting(args: Args, default: Literal) -> Expr:
    """A constant NULL stands for the default."""
    given = [arg for arg in args[1:] if arg.type == default.type]
    return given[0] if given and given[0] != Literal(None, default.type) else default


def _part(name: str, description: str, *forms: str) -> Function:
    def bind(args: Args) -> Expr:
        args, result = match_forms(name, forms, args)
        trims = [_setting(args, _FALSE)] if name == "parse_filename" else []
        separator = _setting(args, _BOTH)
        if name == "parse_path":  # the only one in which a column's NULL does too
            separator = call("coalesce", separator, _BOTH)
        return Call(name, (args[0], separator, *trims), result)

    return scalar(name, description, *forms, bind=bind)


FUNCTIONS = (
    _part("parse_path", "The parts of the path.", "VARCHAR, VARCHAR? -> VARCHAR[]"),
    _part("parse_dirname", "The topmost directory.", "VARCHAR, VARCHAR? -> VARCHAR"),
    _part("parse_dirpath", "All but the last part.", "VARCHAR, VARCHAR? -> VARCHAR"),
    _part("parse_filename", "The last part; if true, without its extension.", *_FILENAME),
)

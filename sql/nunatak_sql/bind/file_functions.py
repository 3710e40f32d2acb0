"""The arguments of the table functions that read files, and the options of COPY."""

from collections.abc import Sequence
from typing import Any

from sqlglot import exp

from nunatak_sql import types
from nunatak_sql.bind.constants import constant
from nunatak_sql.bind.context import Context
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.parse.syntax import Name, Operator, Syntax, parts, rewritten, string
from nunatak_sql.tables import Table
from nunatak_sql.types import Kind, SqlType

ICEBERG = "iceberg_scan"
BY_ENDING = ""  # stands for a path in FROM
FORMATS = {
    **dict.fromkeys(("read_parquet", "parquet_scan"), "parquet"),
    **dict.fromkeys(("read_csv", "read_csv_auto"), "csv"),
    **dict.fromkeys(("read_json", "read_json_auto", "read_ndjson", "read_ndjson_auto"), "json"),
}
FUNCTIONS = (*FORMATS, ICEBERG)


def bind_file_function(name: str, node: Syntax, context: Context) -> Table:
    _, args, ordinality = parts(node, "this", "expressions", "ordinality")
    if ordinality:
        raise NotSupportedError(f"WITH ORDINALITY is not supported for {name}.")
    named = [pair for pair in map(_as_option, args) if pair]
    given = [_value(arg, context, name) for arg in args if not _as_option(arg)]
    locations = given[0] if given and isinstance(given[0], list) else given
    if len(given) != 1 or not locations or not all(isinstance(each, str) for each in locations):
        raise BindError(f"{name} takes a path or a list of paths, and then options by name.")
    return context.environment.files(name, locations, bind_options(named, context, name))


def bind_options(
    named: Sequence[tuple[str, Syntax]], context: Context, owner: str
) -> dict[str, Any]:
    """Python's values, by names in lower case. A bare word stands for its text."""
    options: dict[str, Any] = {}
    for written, syntax in named:
        if (name := written.lower()) in options:
            raise BindError(f'The option "{name}" of {owner} is given twice.')
        type = types.TIMESTAMPTZ if name == "snapshot_from_timestamp" else None
        options[name] = _value(rewritten(syntax, _word_as_text), context, owner, type)
    return options


def _as_option(arg: Syntax) -> tuple[str, Syntax] | None:
    if isinstance(arg, exp.Kwarg):
        return arg.this, arg.expression
    if isinstance(arg, Operator) and arg.this == "=":
        name, value = arg.args["operands"]
        if (word := _word(name)) is not None:
            return word, value
    return None


def _word(node: Syntax) -> str | None:
    names = node.args.get("parts", []) if isinstance(node, Name) else []
    return str(names[0]) if len(names) == 1 else None


def _word_as_text(node: Syntax) -> Syntax | None:
    return None if (word := _word(node)) is None else string(word)


def _value(node: Syntax, context: Context, owner: str, type: SqlType | None = None) -> Any:
    literal = constant(node, context, f"the arguments of {owner}", type)
    if type is None and (literal.type.is_timestamp or literal.type.kind in (Kind.DATE, Kind.TIME)):
        raise BindError(f"No argument of {owner} but a snapshot's time can be a {literal.type}.")
    return _plain(literal.value, literal.type)


def _plain(value: Any, type: SqlType) -> Any:
    if value is None or not type.is_nested:
        return value
    if type.kind is Kind.STRUCT:
        return dict(zip(type.names, map(_plain, value, type.children), strict=True))
    if type.kind is Kind.MAP:
        return {key: _plain(item, type.children[1]) for key, item in value}
    return [_plain(item, type.element) for item in value]

"""The structure that tells `from_json` which type to give."""

from collections.abc import Sequence
from typing import Any

from nunatak_sql import types
from nunatak_sql.bind.types import bind_type
from nunatak_sql.errors import BindError, DataError
from nunatak_sql.functions.families.nested import struct_pack
from nunatak_sql.functions.json_values import Members, read, write
from nunatak_sql.functions.resolve import call
from nunatak_sql.functions.signature import constant_text
from nunatak_sql.parse.script import parse_type, tokenize
from nunatak_sql.plan.expressions import Expr, Literal
from nunatak_sql.types import SqlType

TRANSFORMS = frozenset({"from_json", "from_json_strict", "json_transform", "json_transform_strict"})


def bind_transform(name: str, args: Sequence[Expr]) -> Expr:
    if len(args) != 2:
        raise BindError(f'"{name}" takes a document and a structure.')
    document, structure = args
    if isinstance(structure, Literal) and structure.value is None:
        return Literal(None, types.NULL)
    try:
        shape = read(constant_text(structure, f'structure of "{name}"'))
    except DataError as error:
        raise BindError(str(error)) from None
    return call(name, document, Literal(None, _described_type(shape)))


def _described_type(shape: Any) -> SqlType:
    if isinstance(shape, Members):
        fields = [(name, Literal(None, _described_type(member))) for name, member in shape]
        return struct_pack(fields).type
    if isinstance(shape, list) and len(shape) == 1:
        return types.list_of(_described_type(shape[0]))
    if not isinstance(shape, str):
        raise BindError(
            "A JSON structure holds names of types, objects, and arrays of one element, "
            f"not {write(shape)[:80]}."
        )
    return types.NULL if shape.upper() == "NULL" else bind_type(parse_type(tokenize(shape), shape))

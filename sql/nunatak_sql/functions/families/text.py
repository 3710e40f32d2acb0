"""Text and bytes."""

from __future__ import annotations

from nunatak_sql import types
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.resolve import call
from nunatak_sql.functions.signature import Args, match_forms, scalar
from nunatak_sql.plan.expressions import Call, Expr, Literal

_MAP = "VARCHAR -> VARCHAR"
_TEST = "VARCHAR, VARCHAR -> BOOLEAN"
_LIKE = "VARCHAR, VARCHAR, VARCHAR? -> BOOLEAN"
_TRIM = "VARCHAR, VARCHAR? -> VARCHAR"
_COUNTED = "VARCHAR, BIGINT -> VARCHAR"
_PAD = "VARCHAR, INTEGER, VARCHAR -> VARCHAR"
_THREE = "VARCHAR, VARCHAR, VARCHAR -> VARCHAR"


def _as_text(args: Args) -> Args:
    return tuple(cast(arg, types.VARCHAR) for arg in args)


def _concatenate(args: Args) -> Expr:
    # A constant NULL of any type makes a NULL of no type, as in DuckDB.
    if any(arg.type == types.NULL or arg == Literal(None, arg.type) for arg in args):
        return Literal(None, types.NULL)
    if any(arg.type.is_list for arg in args):
        joined = call("list_concat", *args)
        return Call("||", joined.children, joined.type)
    type = types.BLOB if all(arg.type == types.BLOB for arg in args) else types.VARCHAR
    return Call("||", tuple(cast(arg, type) for arg in args), type)


def _concat(args: Args) -> Expr:
    if any(arg.type.is_list for arg in args):
        return call("list_concat", *args)
    return Call("concat", _as_text(args), types.VARCHAR)


def _concat_ws(args: Args) -> Expr:
    return Call("concat_ws", _as_text(args), types.VARCHAR)


def _contains(args: Args) -> Expr:
    if args[0].type.is_list:
        return call("list_contains", *args)
    if args[0].type.kind is types.Kind.MAP:
        return call("list_contains", call("map_keys", args[0]), args[1])
    return Call("contains", *match_forms("contains", [_TEST], args))


FUNCTIONS = (
    scalar(
        "||",
        "Joins text, bytes or lists; NULL if either is.",
        "ANY, ANY -> VARCHAR",
        bind=_concatenate,
    ),
    scalar(
        "concat", "Joins values as text, skipping NULLs.", "ANY, ANY... -> VARCHAR", bind=_concat
    ),
    scalar(
        "concat_ws",
        "Joins values with a separator, skipping NULLs.",
        "VARCHAR, ANY, ANY... -> VARCHAR",
        bind=_concat_ws,
    ),
    scalar(
        "like",
        "Matches a pattern of `%` and `_`, with an optional escape.",
        _LIKE,
        aliases="~~ like_escape",
    ),
    scalar("ilike", "As `like`, ignoring case.", _LIKE, aliases="~~* ilike_escape"),
    scalar(
        "not_like_escape",
        "The opposite of `like`.",
        _LIKE,
        aliases="!~~",
        expand=lambda *args: call("not", call("like", *args)),
    ),
    scalar(
        "not_ilike_escape",
        "The opposite of `ilike`.",
        _LIKE,
        aliases="!~~*",
        expand=lambda *args: call("not", call("ilike", *args)),
    ),
    scalar("starts_with", "Whether the text begins with the other.", _TEST, aliases="prefix ^@"),
    scalar("ends_with", "Whether the text ends with the other.", _TEST, aliases="suffix"),
    scalar(
        "contains",
        "Whether text, a list or a map's keys hold the value.",
        _TEST,
        "T[], T -> BOOLEAN",
        bind=_contains,
    ),
    scalar(
        "strpos",
        "Where the second text first occurs, from 1; 0 if nowhere.",
        "VARCHAR, VARCHAR -> BIGINT",
        aliases="instr position",
    ),
    scalar(
        "length",
        "The number of characters, or of a list's elements.",
        "VARCHAR -> BIGINT",
        "T[] -> BIGINT",
        aliases="len char_length character_length",
    ),
    scalar("strlen", "The number of bytes in the text.", "VARCHAR -> BIGINT"),
    scalar("bit_length", "The number of bits in the text.", "VARCHAR -> BIGINT"),
    scalar("octet_length", "The number of bytes.", "BLOB -> BIGINT"),
    scalar("upper", "In upper case.", _MAP, aliases="ucase"),
    scalar("lower", "In lower case.", _MAP, aliases="lcase"),
    scalar(
        "substring",
        "The characters from a position, counted from 1, or from the end if negative.",
        "VARCHAR, BIGINT, BIGINT? -> VARCHAR",
        aliases="substr",
    ),
    scalar("left", "The first characters; all but the last, if the count is negative.", _COUNTED),
    scalar("right", "The last characters; all but the first, if the count is negative.", _COUNTED),
    scalar("trim", "Without spaces, or the given characters, at either end.", _TRIM),
    scalar("ltrim", "Without spaces, or the given characters, at the start.", _TRIM),
    scalar("rtrim", "Without spaces, or the given characters, at the end.", _TRIM),
    scalar("lpad", "Padded on the left, or cut, to a length.", _PAD),
    scalar("rpad", "Padded on the right, or cut, to a length.", _PAD),
    scalar(
        "repeat",
        "The text, bytes or list a number of times.",
        _COUNTED,
        "BLOB, BIGINT -> BLOB",
        "T[], BIGINT -> T[]",
    ),
    scalar("replace", "With each occurrence of the second text replaced by the third.", _THREE),
    scalar(
        "split_part",
        "One piece of the split text, counted from 1.",
        "VARCHAR, VARCHAR, BIGINT -> VARCHAR",
    ),
    scalar(
        "string_split",
        "The pieces between separators.",
        "VARCHAR, VARCHAR -> VARCHAR[]",
        aliases="str_split split string_to_array",
    ),
    scalar("ascii", "The code point of the first character.", "VARCHAR -> INTEGER"),
    scalar("chr", "The character of a code point.", "INTEGER -> VARCHAR"),
)

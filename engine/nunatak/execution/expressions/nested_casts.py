"""Casts between lists, structs and maps, and of these to text, as casts of their parts."""

from __future__ import annotations

import reprlib
from collections.abc import Callable
from functools import cache, partial

import pyarrow as pa

from nunatak.execution.expressions.fragments import (
    arrow_cast,
    case,
    null,
    pc,
    python,
    shared,
    sql,
    text,
)
from nunatak_sql import types
from nunatak_sql.arrow import list_parts, physical_type
from nunatak_sql.errors import DataError
from nunatak_sql.functions.coercion import field_sources, is_unnamed
from nunatak_sql.functions.comparisons import is_lossless
from nunatak_sql.functions.constants import is_exact_number
from nunatak_sql.functions.families.nested import field_at
from nunatak_sql.functions.resolve import call
from nunatak_sql.functions.text_output import NEEDS_QUOTES, quoted
from nunatak_sql.plan.expressions import Call, Cast, Column, Expr, Lambda, Literal, predicate
from nunatak_sql.types import Kind, SqlType


def between_nested(cast: Cast) -> Expr:
    if cast.type.is_list:
        return _between_lists(cast)
    build = _between_maps if cast.type.kind is Kind.MAP else _between_structs
    return shared(partial(build, cast), cast.type, cast.arg)


@cache
def _parameter(type: SqlType) -> Column:
    # One for each type, so that DataFusion sees equal casts as equal.
    return Column.new("item", type)


def _each(items: Expr, build: Callable[[Expr], Expr]) -> Expr:
    item = _parameter(items.type.element)
    body = build(item)
    function = Lambda((item,), body, body.type)
    return Call("list_transform", (items, function), types.list_of(body.type))


def _varying(items: Expr) -> Expr:
    return arrow_cast(items, types.list_of(items.type.element)) if items.type.length else items


def _part(whole: Cast, value: Expr, type: SqlType) -> Cast:
    return Cast(value, type, whole.lenient, whole.column)


def _between_lists(cast: Cast) -> Expr:
    items, target, lenient, column = cast.arg, cast.type, cast.lenient, cast.column
    old, new = items.type.element, target.element
    widens = is_lossless(old, new) or (is_exact_number(old) and new.is_floating)
    is_stored = column is not None and target.is_vector and old.kind in types.VECTOR_ELEMENTS
    if is_stored and not (old == new or widens):
        narrow, type = partial(_narrowed, target, column), types.list_of(new)
        items = python(f"cast of a list to {type}", narrow, type, items, key=(target, column))
    elif not (old in (new, types.NULL) or widens):
        if column is not None and target.is_vector:
            return to_stored_vector(cast)
        items = _each(_varying(items), lambda item: _part(cast, item, new))
    if target.kind is Kind.LIST or items.type.kind is Kind.ARRAY:
        return arrow_cast(items, target)
    check = partial(_of_length, target, lenient, column)
    return python(f"cast of a list to {target}", check, target, items, key=(lenient, column))


def to_stored_vector(cast: Cast) -> Expr:
    """Text or a list, cast leniently and then checked, so that the error can name the column."""
    type, key = types.list_of(cast.type.element), (cast.type, cast.column)

    def convert(given: Expr) -> Expr:
        name, tried = f"check of a cast to {type}", Cast(given, type, lenient=True)
        return python(name, partial(_all_converted, *key), type, given, tried, key=key)

    return Cast(shared(convert, type, cast.arg), cast.type, column=cast.column)


def _all_converted(
    target: SqlType, column: str | None, given: pa.Array, lists: pa.Array
) -> pa.Array:
    if lists.null_count > given.null_count:
        fault = given.filter(lists.is_null()).drop_null()[0]
    elif (elements := lists.flatten()).null_count:
        # A NULL list may have slots, which `flatten` skips and `list_parent_indices` does not.
        rows = pc.list_parent_indices(lists.drop_null()).filter(elements.is_null())
        fault = given.drop_null()[rows[0].as_py()]
    else:
        return lists
    value = fault.as_py()
    shown = value if isinstance(value, str) else f"[{', '.join(map(str, value))}]"
    raise DataError(
        f'Cannot convert {reprlib.repr(shown)} to {target} for column "{column}": '
        f"it must be a list of numbers that fit {target.element}."
    )


def _narrowed(target: SqlType, column: str | None, lists: pa.Array) -> pa.Array:
    """A DOUBLE too large for a FLOAT becomes infinite, which the writer refuses."""
    offsets, values = list_parts(lists)
    if target.element.is_integer and pa.types.is_floating(values.type):
        values = pc.round(values)  # to even
    try:
        values = values.cast(physical_type(target.element))
    except pa.ArrowInvalid:
        raise DataError(
            f'An element is NaN or out of range for {target}, the type of column "{column}".'
        ) from None
    return pa.ListArray.from_arrays(offsets, values, mask=lists.is_null())


def _of_length(target: SqlType, lenient: bool, column: str | None, lists: pa.Array) -> pa.Array:
    fits = pc.equal(lists.value_lengths(), target.length)
    if not fits.false_count:
        return lists
    if lenient:
        return pc.if_else(fits, lists, None)
    length = len(lists.filter(pc.invert(fits))[0])
    place = "" if column is None else f' for column "{column}"'
    raise DataError(f"Cannot convert a list of {length} elements to {target}{place}.")


def _unless_null(value: Expr, result: Expr) -> Expr:
    return case(predicate("is_not_null", value), result, null(result.type))


def _between_structs(cast: Cast, struct: Expr) -> Expr:
    target = cast.type
    sources = field_sources(struct.type, target) or ()
    fields = tuple(
        null(type) if i is None else _part(cast, field_at(struct, i), type)
        for i, type in zip(sources, target.children, strict=True)
    )
    return _unless_null(struct, Call("row", fields, target))


def _between_maps(cast: Cast, entries: Expr) -> Expr:
    target = cast.type
    if entries.type.children[0] == types.NULL:
        return _unless_null(entries, Literal((), target))
    keys, values = (
        _part(cast, call(part, entries), types.list_of(type))
        for part, type in zip(("map_keys", "map_values"), target.children, strict=True)
    )
    converted = Call("map", (keys, values), target)
    if not cast.lenient:
        return converted
    is_sound = call("=", call("list_unique", keys), call("cardinality", entries))
    return case(is_sound, converted, null(target))


def nested_to_text(value: Expr) -> Expr:
    return shared(_spell, types.VARCHAR, value)


def _spell(value: Expr) -> Expr:
    if value.type.is_list:
        return _listed("[", _each(_varying(value), _item_text), "]")
    if value.type.kind is Kind.MAP:
        return _listed("{", _each(call("map_entries", value), _entry_text), "}")
    unnamed, parts = is_unnamed(value.type), list[Expr]()
    for i, name in enumerate(value.type.names):
        label = (", " if i else "") + ("" if unnamed else f"{quoted(name)}: ")
        parts += [text(label), _item_text(field_at(value, i))]
    opening, closing = map(text, "()" if unnamed else "{}")
    return _unless_null(value, sql("concat({all})", types.VARCHAR, opening, *parts, closing))


def _listed(opening: str, texts: Expr, closing: str) -> Expr:
    pattern = "({0} || array_to_string({1}, ', ') || {2})"
    return sql(pattern, types.VARCHAR, text(opening), texts, text(closing))


def _entry_text(entry: Expr) -> Expr:
    key, value = (_item_text(field_at(entry, i)) for i in range(2))
    return sql("concat({0}, '=', {1})", types.VARCHAR, key, value)


def _item_text(item: Expr) -> Expr:
    spelt: Expr = Cast(item, types.VARCHAR)
    if not (
        item.type.is_nested or item.type.is_numeric or item.type in (types.JSON, types.VARIANT)
    ):
        spelt = python("quoting text in a nested value", _quote, types.VARCHAR, spelt)
    return Call("coalesce", (spelt, text("NULL")), types.VARCHAR)


def _quote(texts: pa.Array) -> pa.Array:
    escaped = pc.replace_substring_regex(texts, r"[\\']", r"\\\0")
    in_quotes = pc.binary_join_element_wise("'", escaped, "'", "")
    pattern = NEEDS_QUOTES.pattern.replace(r"\s", "[[:space:]]")  # RE2's \s lacks the vertical tab
    return pc.if_else(pc.match_substring_regex(texts, pattern, ignore_case=True), in_quotes, texts)

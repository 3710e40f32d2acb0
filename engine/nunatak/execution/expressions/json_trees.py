"""What the JSON functions do to one parsed document, where no kernel serves."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache, reduce
from typing import Any

import pyarrow as pa

from nunatak_sql.errors import DataError
from nunatak_sql.functions.json_values import (
    MISSING,
    Members,
    children,
    find,
    parse_path,
    read,
    type_of,
    write,
)

steps_of = lru_cache(maxsize=256)(parse_path)

_NUMBERS = {"BIGINT", "UBIGINT", "DOUBLE"}


def _is_container(value: Any) -> bool:
    return isinstance(value, list | Members)


def atom_of(value: Any) -> str | None:
    return None if value is None or _is_container(value) else write(value)


def keys_of(value: Any) -> tuple[str, ...]:
    return tuple(key for key, _ in value) if isinstance(value, Members) else ()


def pretty(value: Any, margin: str = "\n") -> str:
    if not children(value):
        return write(value)
    inner = margin + "    "
    lines = [pretty(child, inner) for child in children(value)]
    if isinstance(value, list):
        return f"[{inner}{f',{inner}'.join(lines)}{margin}]"
    lines = [f"{write(key)}: {line}" for key, line in zip(keys_of(value), lines, strict=True)]
    return f"{{{inner}{f',{inner}'.join(lines)}{margin}}}"


def structure_of(values: list[Any]) -> Any:
    """The structure that the values share."""
    kinds = set(map(type_of, values)) - {"NULL"}
    if kinds == {"ARRAY"}:
        return [structure_of([element for value in values for element in value or ()])]
    if kinds == {"OBJECT"}:
        members: dict[str, list[Any]] = {}
        for value in values:
            for key, member in value or ():
                members.setdefault(key, []).append(member)
        return Members([(key, structure_of(group)) for key, group in members.items()]) or "JSON"
    if len(kinds) <= 1:
        return kinds.pop() if kinds else "NULL"
    return "JSON" if kinds - _NUMBERS else "DOUBLE" if "DOUBLE" in kinds else "HUGEINT"


def contains(haystack: Any, needle: Any) -> bool:
    return _covers(haystack, needle) or any(contains(c, needle) for c in children(haystack))


def _covers(whole: Any, part: Any) -> bool:
    if isinstance(whole, Members) and isinstance(part, Members):
        is_same = whole == part and write(whole) == write(part)  # even with repeated keys
        return is_same or all(_covers(whole.get(key), member) for key, member in part)
    if isinstance(whole, list) and isinstance(part, list):
        return all(any(_covers(mine, theirs) for mine in whole) for theirs in part)
    if _is_container(whole) or whole is MISSING:
        return False
    return write(whole) == write(part)


def _merge(target: Any, patch: Any) -> Any:
    if not isinstance(patch, Members):
        return patch
    if not isinstance(target, Members):
        target = Members()
    kept = [(key, value) for key, value in target if patch.get(key) is MISSING]
    patched = [(key, _merge(target.get(key), value)) for key, value in patch if value is not None]
    return Members(kept + patched)


def merge_patch(*arrays: pa.Array) -> pa.Array:
    def apply(target: Any, patch: Any) -> Any:
        return _merge(target, patch) if isinstance(target, Members) else patch

    def merged(*texts: str | None) -> str | None:
        result = reduce(apply, [MISSING if text is None else read(text) for text in texts])
        return None if result is MISSING else write(result)

    return pa.array(map(merged, *(array.to_pylist() for array in arrays)), pa.string())


def _size(value: Any) -> int:
    """How many ids a value takes up. A key takes one too."""
    return 1 + len(keys_of(value)) + sum(map(_size, children(value)))


def _labelled(value: Any, id: int, path: str) -> Iterator[tuple[Any, str, int, str]]:
    """Each child, with its key, id and path."""
    id += 1
    for position, child in enumerate(children(value)):
        if isinstance(value, Members):
            id, key = id + 1, value[position][0]
            yield child, key, id, f"{path}.{key}"
        else:
            yield child, str(position), id, f"{path}[{position}]"
        id += _size(child)


def nodes(is_deep: bool, source: str, path: str) -> tuple[Any, ...]:
    if not path.startswith("$"):
        raise DataError(f"The path of json_each and json_tree must start with '$': '{path}'.")
    top, top_id = read(source), 0
    for step in steps_of(path, False):
        if (child := find(top, (step,))) is MISSING:
            return ()
        position = step.position if step.key is None else keys_of(top).index(step.key)
        top, top_id = child, [id for _, _, id, _ in _labelled(top, top_id, "")][position or 0]
    rows = []

    def visit(value: Any, key: str | None, id: int, own: str, parent: Any, above: str) -> None:
        rows.append((key, write(value), type_of(value), atom_of(value), id, parent, own, above))
        if is_deep:
            for labelled in _labelled(value, id, own):
                visit(*labelled, id, own)

    if is_deep or not _is_container(top):
        visit(top, None, top_id, path, None, path)
    else:
        for labelled in _labelled(top, top_id, path):
            visit(*labelled, None, path)
    return tuple(rows)

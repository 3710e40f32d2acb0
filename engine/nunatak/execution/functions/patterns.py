"""Regular expressions and GLOB, on RE2 as in DuckDB. DataFusion's classes and errors differ.

pyarrow runs RE2 over whole arrays. What it cannot say goes row by row through RE2's own binding.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.fragments import Context, case, condition, pc, shared
from nunatak.execution.expressions.implementations import Implementation, vectorised
from nunatak.execution.expressions.text_arrays import plain, with_settings
from nunatak_sql.errors import DataError
from nunatak_sql.functions.resolve import call as bound
from nunatak_sql.plan.expressions import Call, Expr

_TEXTS = pa.list_(pa.string())
_MARK = "\x01"
_QUOTED = r"\\Q.*?(?:\\E|\Z)"
_GROUP_START = re.compile(
    rf"{_QUOTED}|\\.|\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]])*\]|(\((?:\?P?<\w+>|(?!\?)))", re.DOTALL
)
_GLOB_PART = re.compile(rb"\[(!?+)((?>.-.|.)(?:[^\]]-.|[^\]])*+)\]|\\.|.", re.DOTALL)


@lru_cache(maxsize=256)
def _compile(pattern: str) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise DataError(f"'{pattern[:80]}' is not a regular expression: {cause}.") from None


@lru_cache(maxsize=256)
def _with_options(pattern: str, options: str, allowed: str = "") -> str:
    """The pattern as one group that does not capture, with the options as its flags."""
    if unknown := set(options) - set(f"cilmnps \t\n{allowed}"):
        raise DataError(f"There is no regular expression option '{min(unknown)}' here.")
    if "l" in options:
        pattern = "".join(f"\\x{{{ord(character):x}}}" for character in pattern)
    _compile(pattern)  # `a)(b` would be valid once wrapped
    if "\\Q" in pattern:
        pattern = re.sub(r"(?s)\\Q(.*?)(?:\\E|\Z)|\\.", _close_quotation, pattern)
    flags = "i" if options.rfind("i") > options.rfind("c") else ""
    flags += "s" if options.rfind("s") > max(map(options.rfind, "mnp")) else ""
    return f"(?{flags}:{pattern})"


def _close_quotation(match: re.Match[str]) -> str:
    return match[0] if match[1] is None else f"\\Q{match[1]}\\E"


def _capturing(pattern: str, groups: Sequence[int]) -> str:
    """The pattern with only these groups capturing, which is quicker. Group 1 is named g1."""
    numbers = count(1)

    def opening(number: int) -> str:
        return f"(?P<g{number}>" if number in groups else "(?:"

    inner = _GROUP_START.sub(lambda m: opening(next(numbers)) if m[1] else m[0], pattern)
    return f"{opening(0)}{inner})"


def _never_empty(pattern: str) -> bool:
    # In empty text every assertion holds, but for a word's boundary.
    return "\\b" not in pattern and not _compile(pattern).search(b"")


def _matches(texts: pa.Array, pattern: str, options: str = "") -> pa.Array:
    return pc.match_substring_regex(texts, _with_options(pattern, options))


def _full_match(texts: pa.Array, pattern: str, options: str = "") -> pa.Array:
    return pc.match_substring_regex(texts, rf"\A{_with_options(pattern, options)}\z")


def _check_names(pattern: str, names: Sequence[str]) -> range:
    if (groups := _compile(pattern).groups) < len(names):
        raise DataError(f"The pattern has {groups} groups, too few for {len(names)} names.")
    return range(1, len(names) + 1)


def _extract(texts: pa.Array, pattern: str, group: Any = 0, options: str = "") -> pa.Array:
    pattern = _with_options(pattern, options)

    def found(groups: Sequence[int]) -> list[pa.Array]:
        fields = pc.extract_regex(texts, _capturing(pattern, groups)).flatten()
        return [pc.if_else(texts.is_valid(), field.fill_null(""), None) for field in fields]

    if isinstance(group, tuple):
        fields = found(_check_names(pattern, group))
        return pa.StructArray.from_arrays(fields, group, mask=texts.is_null())
    if not 0 <= group <= 9:
        raise DataError(f"The group of regexp_extract must be between 0 and 9, not {group}.")
    if group > _compile(pattern).groups:
        return pc.if_else(texts.is_valid(), "", None)
    return found([group])[0]


def _all_matches(pattern: str, text: str) -> Iterator[Any]:
    data, at = text.encode(), 0
    while at <= len(data) and (match := _compile(pattern).search(data, at)):
        yield match
        at = match.end() if match.end() > at else _next_character(data, at)


def _next_character(data: bytes, at: int) -> int:
    at += 1
    while at < len(data) and data[at] & 0xC0 == 0x80:
        at += 1
    return at


def _extract_all(texts: pa.Array, pattern: str, group: Any = 0, options: str = "") -> pa.Array:
    pattern = _with_options(pattern, options)
    groups = _compile(pattern).groups

    def item(match: Any) -> Any:
        if isinstance(group, tuple):
            return match.groups()[: len(group)]
        if group > groups:
            raise DataError(f"The pattern has {groups} groups, so none has the number {group}.")
        return match[group]

    type = _TEXTS
    if isinstance(group, tuple):
        _check_names(pattern, group)
        type = pa.list_(pa.struct([(name, pa.string()) for name in group]))
    elif group < 0:
        return pc.if_else(texts.is_valid(), pa.scalar([], type), None)
    elif group <= groups and (marked := _extract_marked(texts, pattern, group)) is not None:
        return marked
    rows = texts.to_pylist()
    return pa.array(
        [None if text is None else list(map(item, _all_matches(pattern, text))) for text in rows],
        type,
    )


def _extract_marked(texts: pa.Array, pattern: str, group: int) -> pa.Array | None:
    """Puts marks around each match, and splits at them. None where that would be wrong."""
    if not _never_empty(pattern) or pc.match_substring(texts, _MARK).true_count:
        return None
    rewrite = f"{_MARK}\\{min(group, 1)}{_MARK}"
    marked = pc.replace_substring_regex(
        texts, _capturing(pattern, [group] if group else []), rewrite
    )
    pieces = pc.split_pattern(marked.fill_null(""), _MARK)
    edges = pieces.offsets.to_numpy()
    is_match = (np.arange(edges[-1]) - np.repeat(edges[:-1], np.diff(edges))) % 2 == 1
    values = pieces.values.filter(is_match)
    if pc.equal(values, "").true_count:  # or else NULL, if the group took no part
        return None
    offsets = pa.array((edges - np.arange(len(edges))) // 2, pa.int32())
    return pa.ListArray.from_arrays(offsets, values, mask=texts.is_null())


def _replace(texts: pa.Array, pattern: str, replacement: str, options: str = "") -> pa.Array:
    pattern = _with_options(pattern, options, allowed="g")
    parts = re.findall(r"(?s)\\.?|[^\\]+", replacement)
    named = {int(part[1]) for part in parts if re.fullmatch(r"\\[0-9]", part)}
    broken = [i for i, part in enumerate(parts) if re.fullmatch(r"\\[^\\0-9]?", part)]
    # RE2 leaves the text alone, or stops writing, where a replacement makes no sense.
    if max(named, default=0) > _compile(pattern).groups or (broken and "g" not in options):
        return texts
    if "g" in options:
        return pc.replace_substring_regex(
            texts, pattern, "".join(parts[: min(broken, default=None)])
        )
    if len(named) > 8:
        return pa.array(_replace_first(texts, pattern, parts), pa.string())
    # pyarrow's `max_replacements` matches again without the context, which breaks `^` and `\b`.
    renamed = {f"\\{old}": f"\\{new}" for new, old in enumerate(sorted(named), 2)}
    first = rf"\A((?s:.*?)){_capturing(pattern, list(named))}"
    return pc.replace_substring_regex(
        texts, first, r"\1" + "".join(renamed.get(p, p) for p in parts)
    )


def _replace_first(texts: pa.Array, pattern: str, parts: list[str]) -> Iterator[bytes | None]:
    def written(match: Any, part: str) -> bytes:
        if part[0] != "\\":
            return part.encode()
        return b"\\" if part[1] == "\\" else match[int(part[1])] or b""

    for data in plain(texts).cast(pa.binary()).to_pylist():
        if data is not None and (match := _compile(pattern).search(data)):
            middle = b"".join(written(match, part) for part in parts)
            yield data[: match.start()] + middle + data[match.end() :]
        else:
            yield data


def _split(texts: pa.Array, pattern: str, options: str = "") -> pa.Array:
    pattern = _with_options(pattern, options)
    if _never_empty(pattern):
        return pc.split_pattern_regex(texts, _capturing(pattern, []))
    rows = texts.to_pylist()
    return pa.array([None if t is None else _pieces(t.encode(), pattern) for t in rows], _TEXTS)


def _pieces(rest: bytes, pattern: str) -> list[bytes]:
    """Each search starts afresh, so `^` matches after every separator."""
    pieces = []
    while rest and (match := _compile(pattern).search(rest)):
        start, end = match.span()
        if end == 0:
            start = end = _next_character(rest, 0)
            if end == len(rest):
                break
        pieces.append(rest[:start])
        rest = rest[end:]
    return [*pieces, rest]


def _whole_characters(kernel: Callable[..., pa.Array]) -> Implementation:
    r"""`\C` and `\B` work on bytes, so they can cut a character in two."""

    def run(texts: pa.Array, pattern: str, *settings: Any) -> pa.Array:
        try:
            result = kernel(texts, pattern, *settings)
            if "\\C" in pattern or "\\B" in pattern:
                result.validate(full=True)
        except pa.ArrowInvalid as error:
            raise DataError(f"The pattern '{pattern[:80]}' gives no valid text: {error}") from None
        return result

    return with_settings(run)


def _split_unless_null(context: Context, call: Call) -> Expr:
    def build(value: Expr, pattern: Expr, *options: Expr) -> Expr:
        split = _whole_characters(_split)(
            context, Call(call.function, (value, pattern, *options), call.type)
        )
        is_whole = condition("{0} IS NOT NULL AND {1} IS NULL", value, pattern)
        return case(is_whole, bound("list_value", value), split)

    return shared(build, call.type, *call.args)


def _escape(texts: pa.Array) -> pa.Array:
    escaped = pc.replace_substring_regex(texts, r"[^\w\x00\x{80}-\x{10ffff}]", r"\\\0")
    return pc.replace_substring(escaped, "\0", r"\x00")


def _glob(texts: pa.Array, pattern: str) -> pa.Array:
    """DuckDB's `?` and brackets stand for one byte."""
    parts = "".join(map(_glob_part, _GLOB_PART.finditer(pattern.encode())))
    return pc.match_substring_regex(plain(texts).cast(pa.binary()), rf"(?s)\A{parts}\z")


def _glob_part(match: re.Match[bytes]) -> str:
    if match[2]:
        ranges = re.findall(rb"(?s).-.|.", match[2])
        inside = {byte for ends in ranges for byte in range(ends[0], ends[-1] + 1)}
        chosen = set(range(256)) - inside if match[1] else inside
    elif match[0] in (b"*", b"?"):
        return ".*" if match[0] == b"*" else "."
    else:
        chosen = set() if match[0] in (b"[", b"\\") else {match[0][-1]}
    return "[" + ("".join(f"\\x{byte:02x}" for byte in sorted(chosen)) or r"^\x00-\xff") + "]"


SCALARS: dict[str, Implementation] = {
    "regexp_matches": with_settings(_matches),
    "regexp_full_match": with_settings(_full_match),
    "regexp_extract": _whole_characters(_extract),
    "regexp_extract_all": _whole_characters(_extract_all),
    "regexp_replace": _whole_characters(_replace),
    "regexp_escape": vectorised(_escape),
    "string_split_regex": _split_unless_null,
    "glob": with_settings(_glob),
}

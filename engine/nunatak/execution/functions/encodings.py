"""Between bytes and text: encodings, digests and UUIDs."""

from __future__ import annotations

import binascii
import hashlib
import os
import re
import time
from contextlib import suppress
from functools import partial
from urllib.parse import quote, unquote_to_bytes

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.fragments import Context, Python, arrow_cast, null, pc
from nunatak.execution.expressions.implementations import (
    Implementation,
    by_kind,
    native,
    rowwise,
    vectorised,
)
from nunatak.execution.expressions.text_arrays import patched, plain, with_settings
from nunatak_sql import types
from nunatak_sql.errors import DataError, NotSupportedError
from nunatak_sql.plan.expressions import Call, Expr

# DuckDB blames a broken character on its bytes up to the first that is wrong.
_CHARACTER = re.compile(
    rb"[\xc0-\xdf].|[\xe0-\xef](?=..)[\x80-\xbf]?.|[\xf0-\xf7](?=...)[\x80-\xbf]{0,2}.|[\x80-\xff]",
    re.DOTALL,
)
_BASE64 = re.compile(r"((?:[A-Za-z0-9+/]{4})*?)([A-Za-z0-9+/]{2})([A-Za-z0-9+/=]{2})")


def _bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else value


def _decode(values: pa.Array, mode: str = "strict") -> pa.Array:
    try:
        return plain(values).cast(pa.string())
    except pa.ArrowInvalid:
        if mode.lower() not in ("replace", "ignore"):
            raise DataError("decode was given bytes that are not UTF-8.") from None
    mend = partial(_mend, mode.lower() == "replace")
    return pa.array([data and mend(data) for data in values.to_pylist()], pa.string())


def _mend(replaces: bool, data: bytes) -> bytes:
    def mended(match: re.Match[bytes]) -> bytes:
        with suppress(UnicodeDecodeError):
            return match[0].decode().encode()
        if not replaces and 0xC0 <= match[0][0] < 0xF8:
            raise NotSupportedError("decode with 'ignore' of a character that is cut short.")
        return b"?" * len(match[0]) if replaces else b""

    return _CHARACTER.sub(mended, data)


def _digits(spec: str, bits: int) -> Implementation:
    return rowwise(lambda number: format(number % 2**bits, spec))


def _from_digits(name: str, bits: int, digits: str) -> bytes:
    if not re.fullmatch("[01]*" if bits == 1 else "[0-9a-fA-F]*", digits):
        raise DataError(f"{name} cannot read '{digits[:80]}' as digits of base {2**bits}.")
    return int(digits or "0", 2**bits).to_bytes(-(-len(digits) * bits // 8))


def _to_base(number: int, radix: int, length: int = 0) -> str:
    if number < 0 or not 2 <= radix <= 36 or not 0 <= length <= 64:
        raise DataError(
            "to_base takes a number that is not negative, a base from 2 to 36 "
            "and a length from 0 to 64."
        )
    return np.base_repr(number, radix).zfill(length)


def _from_base64(text: str) -> bytes:
    if not text:
        return b""
    if not (match := _BASE64.fullmatch(text)):
        raise DataError(f"'{text[:80]}' is not Base64.")
    return binascii.a2b_base64(text[:-2] + "==" if match[3][0] == "=" else text)


def _url_encode(texts: pa.Array) -> pa.Array:
    is_odd = pc.match_substring_regex(texts, r"[^\w.~-]")
    return patched(plain(texts), is_odd, texts, partial(quote, safe=""))


def _url_decode(texts: pa.Array) -> pa.Array:
    def decode(text: str) -> str:
        try:
            return unquote_to_bytes(text).decode()
        except UnicodeDecodeError:
            raise DataError(f"The escapes in '{text[:80]}' do not spell UTF-8.") from None

    return patched(plain(texts), pc.match_substring(texts, "%"), texts, decode)


def _md5_half(start: int, value: str | bytes) -> int:
    digest = hashlib.md5(_bytes(value), usedforsecurity=False).digest()
    return int.from_bytes(digest[start : start + 8], "little")


def _random_uuids(version: int, _: Context, call: Call) -> Expr:
    def generate(rows: pa.Array) -> pa.Array:
        data = np.frombuffer(bytearray(os.urandom(16 * len(rows))), np.uint8).reshape(-1, 16)
        if version == 7:
            data[:, :6] = list((time.time_ns() // 10**6).to_bytes(6))
        data[:, 6] = data[:, 6] & 0x0F | version << 4
        data[:, 8] = data[:, 8] & 0x3F | 0x80
        return pa.Array.from_buffers(pa.binary(16), len(rows), [None, pa.py_buffer(data.ravel())])

    return Python((null(types.BOOLEAN),), call.type, call.function, generate, None, True)


def _uuid_version(uuid: bytes) -> int:
    return ord(uuid.hex()[12]) - ord("0")  # so DuckDB takes `a` for 49


def _uuid_timestamp(uuid: bytes) -> int:
    if uuid[6] >> 4 != 7:
        raise DataError(f"Only a UUID of version 7 holds a time, not one of {uuid[6] >> 4}.")
    return int.from_bytes(uuid[:6]) * 1000


SCALARS: dict[str, Implementation] = {
    "encode": lambda _, call: arrow_cast(call.args[0], call.type),
    "decode": with_settings(_decode),
    "hex": by_kind(
        native("upper(encode({0}, 'hex'))"),
        BIGINT=native("upper(to_hex({0}))"),
        UBIGINT=_digits("X", 64),
        HUGEINT=_digits("X", 128),
    ),
    "unhex": rowwise(partial(_from_digits, "unhex", 4)),
    "bin": by_kind(
        _digits("b", 64),
        VARCHAR=rowwise(lambda text: "".join(f"{byte:08b}" for byte in text.encode())),
        HUGEINT=_digits("b", 128),
    ),
    "unbin": rowwise(partial(_from_digits, "unbin", 1)),
    "to_base": rowwise(_to_base),
    "to_base64": native("encode({0}, 'base64pad')"),
    "from_base64": rowwise(_from_base64),
    "url_encode": vectorised(_url_encode),
    "url_decode": vectorised(_url_decode),
    "md5": native("md5({0})"),
    "sha1": rowwise(lambda value: hashlib.sha1(_bytes(value), usedforsecurity=False).hexdigest()),
    "sha256": native("encode(sha256({0}), 'hex')"),
    "md5_number_lower": rowwise(partial(_md5_half, 8)),
    "md5_number_upper": rowwise(partial(_md5_half, 0)),
    "uuid": partial(_random_uuids, 4),
    "uuidv7": partial(_random_uuids, 7),
    "uuid_extract_version": rowwise(_uuid_version),
    "uuid_extract_timestamp": rowwise(_uuid_timestamp),
}

"""Between bytes and text: encodings, digests and UUIDs."""

from nunatak_sql.functions.signature import scalar

_MAP = "VARCHAR -> VARCHAR"
_TO_BYTES = "VARCHAR -> BLOB"
_DIGEST = (_MAP, "BLOB -> VARCHAR")
_HALF = ("VARCHAR -> UBIGINT", "BLOB -> UBIGINT")
_NUMBERS = ("BIGINT -> VARCHAR", "UBIGINT -> VARCHAR", "HUGEINT -> VARCHAR")

FUNCTIONS = (
    scalar("encode", "The text's bytes in UTF-8.", _TO_BYTES),
    scalar(
        "decode",
        "The text that the bytes spell in UTF-8. A fault fails, unless 'replace' or 'ignore'.",
        "BLOB, VARCHAR? -> VARCHAR",
    ),
    scalar("hex", "In hexadecimal.", *_DIGEST, *_NUMBERS, aliases="to_hex"),
    scalar("unhex", "The bytes that hexadecimal digits spell.", _TO_BYTES, aliases="from_hex"),
    scalar("bin", "In binary digits.", _MAP, *_NUMBERS, aliases="to_binary"),
    scalar("unbin", "The bytes that binary digits spell.", _TO_BYTES, aliases="from_binary"),
    scalar(
        "to_base",
        "The number in a base from 2 to 36, padded to a length.",
        "BIGINT, INTEGER, INTEGER? -> VARCHAR",
    ),
    scalar("to_base64", "The bytes in Base64.", "BLOB -> VARCHAR", aliases="base64"),
    scalar("from_base64", "The bytes that Base64 spells.", _TO_BYTES),
    scalar("url_encode", "With percent escapes.", _MAP),
    scalar("url_decode", "Without percent escapes.", _MAP),
    scalar("md5", "The MD5 hash, in hexadecimal.", *_DIGEST),
    scalar("sha1", "The SHA-1 hash, in hexadecimal.", *_DIGEST),
    scalar("sha256", "The SHA-256 hash, in hexadecimal.", *_DIGEST),
    scalar("md5_number_lower", "One half of the MD5 hash, as a number.", *_HALF),
    scalar("md5_number_upper", "The other half of the MD5 hash, as a number.", *_HALF),
    scalar("uuid", "A random UUID.", "-> UUID", aliases="gen_random_uuid uuidv4", volatile=True),
    scalar("uuidv7", "A random UUID that begins with the time.", "-> UUID", volatile=True),
    scalar("uuid_extract_version", "The UUID's version.", "UUID -> UINTEGER"),
    scalar("uuid_extract_timestamp", "The time in a UUID of version 7.", "UUID -> TIMESTAMPTZ"),
    scalar(
        "hash",
        "DuckDB 1.5's hash of numbers, dates, times, text and bytes. It is not cryptographic.",
        "ANY, ANY... -> UBIGINT",
    ),
)

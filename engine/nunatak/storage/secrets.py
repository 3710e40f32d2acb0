"""Keeping keys, tokens and signed query strings out of what people read."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote, unquote

HIDDEN = "***"

_SECRET_NAME = re.compile(
    r"secret|password|passwd|token|credential|authorization|cookie|signature|connection.?string"
    r"|(^|[._-])(pwd|key)($|[._-]id$)|(api|access|private|account).?key|^header\.",
    re.IGNORECASE,
)
_ABOUT_A_SECRET = re.compile(
    r"expires|[._-](endpoint|enabled|type|provider|ur[il]|path)$|^header\.x-iceberg-", re.IGNORECASE
)
_PASSWORD = re.compile(r"(://[^\s/:@]*:)[^\s/]*@")
_QUERY = re.compile(r"(\bhttps?://[^\s?]*\?)[^\s'\"]*[^\s'\".,:;)]", re.IGNORECASE)
_SIGNED = re.compile(
    r"\b(sig|signature|password|accountkey|(?:security-|access_)token|credential)=[^\s&;'\"]+",
    re.IGNORECASE,
)
_SHORTEST_SECRET = 4  # hiding less would shred the text, and protect nothing


def is_secret(property_name: str) -> bool:
    """Whether the property's value must never be shown.

    >>> is_secret("adls.sas-token.prototype"), is_secret("s3.session-token-expires-at-ms")
    (True, False)
    """
    return bool(_SECRET_NAME.search(property_name) and not _ABOUT_A_SECRET.search(property_name))


def shown_location(url: str) -> str:
    """The location without its password or, on the web, its query string.

    >>> shown_location("https://me:pw@host/f.parquet?sig=abc"), shown_location("s3://b/what?")
    ('https://me:***@host/f.parquet', 's3://b/what?')
    """
    if url[:8].lower().startswith(("http://", "https://")):
        url = url.partition("?")[0]
    return _PASSWORD.sub(rf"\1{HIDDEN}@", url)


def without_secrets(text: str, properties: Mapping[str, str]) -> str:
    """The text without the properties' secrets, and without any URL's password or query string.

    >>> without_secrets("hunter2 fails at http://host/f?sig=abc.", {"credential": "me:hunter2"})
    '*** fails at http://host/f?***.'
    """
    secrets = {
        spelling
        for name, value in properties.items()
        for secret in _secrets_in(name, str(value))
        for spelling in (secret, quote(secret, safe=""), unquote(secret))
        if len(spelling) >= _SHORTEST_SECRET
    }
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    text = _QUERY.sub(rf"\1{HIDDEN}", _PASSWORD.sub(rf"\1{HIDDEN}@", text))
    return _SIGNED.sub(rf"\1={HIDDEN}", text)


def _secrets_in(name: str, value: str) -> Iterator[str]:
    if is_secret(name):
        yield value
        yield value.partition(":")[2]  # of "id:secret"
        yield value.partition(" ")[2]  # of "Bearer token"
    yield from (found[0].partition("=")[2] for found in _SIGNED.finditer(value))
    yield from (found[0][len(found[1]) : -1] for found in _PASSWORD.finditer(value))

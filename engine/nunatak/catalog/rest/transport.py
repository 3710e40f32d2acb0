"""One HTTP exchange: verified, limited in time and size, and interruptible.

It bypasses `httpx.Client`, which would log URLs, keep cookies and look at redirects.
"""

import os
import ssl
import threading
import time
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass, field

import httpx

from nunatak.catalog.rest.settings import Properties, number
from nunatak.storage.properties import first
from nunatak_sql.errors import InterfaceError, ProgrammingError
from nunatak_sql.stopping import current_check

MAX_ANSWER_BYTES = 512 << 20
_POLL_SECONDS = 0.05
_SLOWEST_ANSWER = 10  # in socket timeouts, for one that trickles in
_UNSENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)


@dataclass(frozen=True, slots=True)
class Silence:
    """No whole answer came. `is_lasting` if trying again cannot help."""

    reason: str = field(repr=False)
    was_sent: bool
    is_lasting: bool = False


def origin_of(url: str) -> str | None:
    """Who gets a request; None if the text is no HTTP address.

    >>> origin_of("HTTPS://Example.com:443/a?b"), origin_of("example.com")
    ('https://example.com', None)
    """
    try:
        parsed = httpx.URL(url)
        if parsed.scheme not in ("http", "https") or not parsed.host:
            return None
    except (httpx.InvalidURL, ValueError):
        return None
    usual_port = ":443" if parsed.scheme == "https" else ":80"
    is_valid = 0 <= (parsed.port or 0) < 1 << 16
    address = parsed.netloc.decode().removesuffix(usual_port)
    return f"{parsed.scheme}://{address}" if is_valid else None


class Transport:
    """`properties` are the user's own: no server has a say in how it is verified."""

    def __init__(self, properties: Properties) -> None:
        self._properties = properties
        self._connect = number(properties, "rest.client.connection-timeout-ms", 10_000, 1) / 1000
        self._read = number(properties, "rest.client.socket-timeout-ms", 60_000, 1) / 1000
        self._lock = threading.Lock()
        self._pools: dict[str, httpx.HTTPTransport] = {}
        self._is_closed = False

    def send(self, method: str, url: str, headers: Properties, body: bytes) -> Reply | Silence:
        """Waits in this thread for another, since a blocked socket cannot be interrupted."""
        pool, check = self._pool(url), current_check()
        timeout = httpx.Timeout(self._read, connect=self._connect).as_dict()
        try:
            request = httpx.Request(
                method, url, headers=headers, content=body, extensions={"timeout": timeout}
            )
        except httpx.InvalidURL:
            return Silence("the address is too long or not valid", False, is_lasting=True)
        outcome: list[Reply | Silence] = []
        over = threading.Event()

        def exchange() -> None:
            try:
                outcome.append(_exchange(pool, request, over))
            except Exception as error:  # only its text goes on: it may refer to the request
                outcome.append(self._silence(error))
            over.set()

        end = time.monotonic() + self._connect + self._read * _SLOWEST_ANSWER
        threading.Thread(target=exchange, name="nunatak-rest", daemon=True).start()
        try:
            while not over.wait(_POLL_SECONDS):
                check()
                if time.monotonic() > end:
                    return Silence("the answer came too slowly", was_sent=True)
            return outcome[0]
        finally:
            over.set()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            while self._pools:
                self._pools.popitem()[1].close()

    def _pool(self, url: str) -> httpx.HTTPTransport:
        origin = origin_of(url) or ""
        with self._lock:
            if self._is_closed:
                raise InterfaceError("The catalog is closed.")
            if origin not in self._pools:
                is_secure = origin.startswith("https:")
                # Loading the authorities takes a while, so plain HTTP trusts none.
                tls = self._tls() if is_secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                self._pools[origin] = httpx.HTTPTransport(verify=tls, proxy=_proxy_for(origin))
            return self._pools[origin]

    def _tls(self) -> ssl.SSLContext:
        bundle = self._properties.get("ssl.cabundle", "true")
        if bundle.lower() == "false":
            raise ProgrammingError(
                "TLS is always verified. Set ssl.cabundle to a file with the server's certificate."
            )
        if bundle.lower() == "true":
            bundle = first(os.environ, "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE") or ""
        names = "ssl.cabundle"
        try:
            if not bundle:
                context = httpx.create_ssl_context()
            elif os.path.isdir(bundle):
                context = ssl.create_default_context(capath=bundle)
            else:
                context = ssl.create_default_context(cafile=bundle)
            if certificate := self._properties.get("ssl.client.cert"):
                names = "ssl.client.cert and ssl.client.key"
                # Without a password, OpenSSL would ask for one on the terminal.
                context.load_cert_chain(certificate, self._properties.get("ssl.client.key"), "")
        except (OSError, ValueError) as error:
            raise ProgrammingError(f"Cannot load {names} as PEM: {error}.") from None
        return context

    def _silence(self, error: Exception) -> Silence:
        text, was_sent = str(error).rstrip(".") or type(error).__name__, True
        if isinstance(error, _UNSENT):
            was_sent = False
        if isinstance(error, httpx.ConnectTimeout):
            text = f"no connection within {self._connect:g} s (rest.client.connection-timeout-ms)"
        elif isinstance(error, httpx.TimeoutException):
            text = f"no answer within {self._read:g} s (rest.client.socket-timeout-ms)"
        elif "CERTIFICATE_VERIFY_FAILED" in text:
            advice = "if you trust its certificate, name it in ssl.cabundle"
            return Silence(f"{text}; {advice}", was_sent, is_lasting=True)
        return Silence(text, was_sent)


def _exchange(
    pool: httpx.HTTPTransport, request: httpx.Request, over: threading.Event
) -> Reply | Silence:
    response = pool.handle_request(request)
    response.request = request
    body = bytearray()
    try:
        for chunk in response.iter_bytes():
            body += chunk
            if len(body) > MAX_ANSWER_BYTES or over.is_set():
                reason = f"the answer is larger than {MAX_ANSWER_BYTES >> 20} MiB"
                return Silence(reason, was_sent=True, is_lasting=True)
    finally:
        response.close()
    return Reply(response.status_code, dict(response.headers), bytes(body))


def _proxy_for(origin: str) -> str | None:
    """The proxy that the environment asks for."""
    scheme, _, address = origin.partition("://")
    proxy = first(urllib.request.getproxies(), scheme, "all")
    if proxy is None or urllib.request.proxy_bypass(address):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if origin_of(proxy) is None:
        raise ProgrammingError(f"The environment's proxy for {scheme} is not an HTTP address.")
    return proxy

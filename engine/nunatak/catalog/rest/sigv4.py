"""Signing requests as AWS's catalogs ask."""

import hashlib
import time
from typing import Any

from nunatak import extras
from nunatak.catalog.rest.answers import Secrets
from nunatak.catalog.rest.settings import Properties, checked_headers
from nunatak.storage.properties import first
from nunatak_sql.errors import OperationalError, ProgrammingError

_KEYS = ("access-key-id", "secret-access-key", "session-token")


class SigV4:
    advice = (
        "Check rest.access-key-id and rest.secret-access-key (or the AWS profile), "
        "rest.signing-region and rest.signing-name."
    )

    def __init__(self, properties: Properties, secrets: Secrets) -> None:
        sessions = extras.require("botocore.session", extra="glue")
        self._secrets = secrets
        self._service = properties.get("rest.signing-name") or "execute-api"
        self._session = sessions.Session(profile=properties.get("client.profile-name"))
        family = "rest" if any(f"rest.{key}" in properties for key in _KEYS) else "client"
        keys = [properties.get(f"{family}.{key}") for key in _KEYS]
        if any(keys) and not all(keys[:2]):
            raise ProgrammingError(f"Set both {family}.{_KEYS[0]} and {family}.{_KEYS[1]}.")
        if any(keys):
            self._session.set_credentials(*keys)
        self._region = first(properties, "rest.signing-region", "client.region")

    def signed(self, method: str, url: str, headers: Properties, body: bytes) -> dict[str, str]:
        """The headers to send. This goes step by step, since `add_auth` logs the tokens."""
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        keys, now = self._keys(), time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        own = {"x-amz-date": now, "x-amz-content-sha256": hashlib.sha256(body).hexdigest()}
        own |= checked_headers({"x-amz-security-token": keys.token} if keys.token else {})
        taken = {*own, "authorization"}
        sent = {f"original-{k}" if k in taken else k: v for k, v in headers.items()} | own
        # Proxies change the encodings that a client accepts.
        request = AWSRequest(method, url, {k: v for k, v in sent.items() if k != "accept-encoding"})
        request.context["timestamp"] = now
        signer = SigV4Auth(keys, self._service, self._region)
        text = signer.string_to_sign(request, signer.canonical_request(request))
        authorization = (
            f"AWS4-HMAC-SHA256 Credential={signer.scope(request)}, "
            f"SignedHeaders={signer.signed_headers(signer.headers_to_sign(request))}, "
            f"Signature={signer.signature(text, request)}"
        )
        return sent | checked_headers({"authorization": authorization})

    def _keys(self) -> Any:
        try:
            self._region = self._region or self._session.get_config_variable("region")
            found = self._region and self._session.get_credentials()
            if found:
                keys = found.get_frozen_credentials()
                self._secrets.learn({"secret": keys.secret_key, "token": keys.token or ""})
                return keys
            cause = "no AWS credentials were found" if self._region else "no region is set"
        except Exception as error:  # not chained: a provider's failure may hold what it read
            cause = self._secrets.quotable(str(error))
        raise OperationalError(f"Cannot sign the catalog's requests: {cause}. {self.advice}")

"""Which address and which credential an Azure storage account is reached with."""

import os
import re
from typing import Any, NamedTuple

from azure.core.credentials import AccessToken

from nunatak.storage.properties import Properties, first, switch
from nunatak_sql.errors import ProgrammingError

# A location is a table's word, so it may not send a token to just any host.
_AZURE_HOST = re.compile(
    r"([a-z0-9-]+)\.(?:dfs|blob)\.((?:core\.(?:windows\.net|chinacloudapi\.cn|usgovcloudapi\.net))"
    r"|fabric\.microsoft\.com)"
)
_ENVIRONMENT = {
    "adls.connection-string": "AZURE_STORAGE_CONNECTION_STRING",
    "adls.account-name": "AZURE_STORAGE_ACCOUNT_NAME",
    "adls.account-key": "AZURE_STORAGE_ACCOUNT_KEY",
    "adls.sas-token": "AZURE_STORAGE_SAS_TOKEN",
}


class Account(NamedTuple):
    url: str
    credential: Any  # as Azure's client takes it


def account_of(properties: Properties, host: str) -> Account:
    """`host` is what a location has after "container@", if anything."""
    named = host.partition(".")[0]
    ambient = {name: os.environ.get(variable, "") for name, variable in _ENVIRONMENT.items()}
    name = named or _own_name(properties) or _own_name(ambient)
    if name is None:
        raise ProgrammingError(
            "The location names no Azure account. Write it as "
            "abfss://container@account.dfs.core.windows.net/path, or set adls.account-name."
        )
    if switch(properties, "adls.anon"):
        return Account(_url(properties, name, host), None)
    if credential := _secret(properties, name, host) or _identity(properties):
        return Account(_url(properties, name, host), credential)
    if credential := _secret(ambient, name, host):
        return Account(_url({**ambient, **properties}, name, host), credential)
    if _own_name(properties) not in (None, name) and _secret(properties, None, host):
        raise ProgrammingError(
            f"The location is in the Azure account '{name}', but the credentials are for "
            f"'{_own_name(properties)}'. Set adls.sas-token.{name}, or that account's own key."
        )
    url = _url(properties, name, host)
    from azure.identity.aio import DefaultAzureCredential

    client_id = first(properties, "adls.client-id")
    chosen = {"managed_identity_client_id": client_id} if client_id else {}
    return Account(url, DefaultAzureCredential(**chosen))


def _connection(properties: Properties, account: str | None = None) -> dict[str, str]:
    """The parts of the connection string, unless it is for another account."""
    pairs = (
        part.partition("=") for part in properties.get("adls.connection-string", "").split(";")
    )
    parts = {name.strip().lower(): value.strip() for name, _, value in pairs}
    return parts if account is None or parts.get("accountname", account) == account else {}


def _own_name(properties: Properties) -> str | None:
    stated = first(properties, "adls.account-name", "adls.auth.shared-key.account.name")
    connection = _connection(properties)
    in_address = _AZURE_HOST.search(connection.get("blobendpoint", ""))
    return stated or connection.get("accountname") or (in_address[1] if in_address else None)


def _for_account(properties: Properties, prefix: str, name: str | None, host: str) -> str | None:
    hosts = (host, host.replace(".dfs.", ".blob."), host.replace(".blob.", ".dfs."))
    suffixes = (*hosts, name, f"{name}.dfs.core.windows.net")
    return first(properties, *(f"{prefix}.{suffix}" for suffix in suffixes))


def _secret(properties: Properties, name: str | None, host: str) -> Any:
    """A signature or key that is meant for this account; with no `name`, for any."""
    if signature := _for_account(properties, "adls.sas-token", name, host):
        return signature.lstrip("?")
    if name and _own_name(properties) not in (None, name):
        return None
    connection = _connection(properties, name)
    if signature := first(properties, "adls.sas-token"):
        return signature.lstrip("?")
    key = first(properties, "adls.account-key", "adls.auth.shared-key.account.key")
    if key := key or connection.get("accountkey"):
        return {"account_name": name, "account_key": key}
    return connection.get("sharedaccesssignature", "").lstrip("?")


def _identity(properties: Properties) -> Any:
    if token := first(properties, "adls.token"):
        return _Token(token)
    if not (secret := first(properties, "adls.client-secret")):
        return None
    tenant, client = first(properties, "adls.tenant-id"), first(properties, "adls.client-id")
    if not tenant or not client:
        raise ProgrammingError("adls.client-secret needs adls.tenant-id and adls.client-id.")
    from azure.identity.aio import ClientSecretCredential

    return ClientSecretCredential(tenant, client, secret, retry_total=0, connection_timeout=5)


def _url(properties: Properties, name: str, host: str) -> str:
    if endpoint := _for_account(properties, "adls.connection-string", name, host):
        return endpoint.replace(".dfs.", ".blob.")  # in Java, this property holds just a URL
    scheme = properties.get("adls.blob-storage-scheme", "https")
    if authority := first(properties, "adls.blob-storage-authority"):
        is_domain = authority.startswith(".")
        return f"{scheme}://{name}{authority}" if is_domain else f"{scheme}://{authority}/{name}"
    if _own_name(properties) in (None, name):
        connection = _connection(properties, name)
        if endpoint := connection.get("blobendpoint"):
            return endpoint
        if stated := first(properties, "adls.account-host"):
            return f"{scheme}://{stated.replace('.dfs.', '.blob.')}"
        if suffix := connection.get("endpointsuffix"):
            return f"https://{name}.blob.{suffix}"
    if found := _AZURE_HOST.fullmatch(
        host.lower() if "." in host else f"{name}.blob.core.windows.net"
    ):
        return f"https://{found[1]}.blob.{found[2]}"
    raise ProgrammingError(
        f"{host} is not one of Azure's hosts, so it gets no credentials. "
        "If you trust it, name it in adls.account-host."
    )


class _Token:
    def __init__(self, token: str) -> None:
        self._token = token

    async def get_token(self, *scopes: str, **options: object) -> Any:
        return AccessToken(self._token, 2**40)  # the store says when it has expired

"""Calls to AWS Glue, and their errors."""

import random
from collections.abc import Iterator, Mapping
from typing import Any

from nunatak.catalog import settings
from nunatak.extras import require
from nunatak.storage.logs import filter_logs, unlogged
from nunatak.storage.properties import first
from nunatak.storage.secrets import shown_location, without_secrets
from nunatak_sql.errors import (
    AccessDeniedError,
    AlreadyExistsError,
    CommitConflictError,
    CommitStateUnknownError,
    Error,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
)
from nunatak_sql.stopping import pause

_boto3 = require("boto3", extra="glue")
_config = require("botocore.config", extra="glue")
_errors = require("botocore.exceptions", extra="glue")

_CONNECT_SECONDS, _ANSWER_SECONDS, _RETRIES = 5, 30, 3
_BUSY = ("ThrottlingException", "Throttling", "TooManyRequestsException", "RequestLimitExceeded")
_OPEN = ("InternalServiceException", "OperationTimeoutException")
_KEYS = "Check glue.access-key-id and glue.secret-access-key, or glue.profile-name."


class Absent(OperationalError):
    """There is no such database or table."""


class Unsent(OperationalError):
    """The request had no effect, and may succeed later."""


_CLASSES: dict[str, type[Error]] = {
    "EntityNotFoundException": Absent,
    "AlreadyExistsException": AlreadyExistsError,
    "ConcurrentModificationException": CommitConflictError,
    "VersionMismatchException": CommitConflictError,
    "InvalidInputException": ProgrammingError,
    "ValidationException": ProgrammingError,
}


class GlueClient:
    """boto3's own retries are off, since they would send a commit twice."""

    def __init__(self, properties: Mapping[str, str]) -> None:
        self._properties = properties
        catalog_id = first(properties, "glue.id", "glue.catalog-id")
        self._common = {"CatalogId": catalog_id} if catalog_id else {}
        is_once = properties.get("glue.max-retries") == "0"
        self._retries = 0 if is_once else settings.number(properties, "glue.max-retries", _RETRIES)
        try:
            filter_logs()
            with unlogged():
                self._client = _connect(properties)
            return
        except _errors.NoRegionError:
            message = "Glue needs a region. Set glue.region."
        except (_errors.BotoCoreError, ValueError) as error:
            message = without_secrets(f"Cannot use Glue with these settings: {error}.", properties)
        raise ProgrammingError(message)

    def ask(self, method: str, **arguments: object) -> Any:
        try:
            return self._repeat(method, arguments, (Unsent, CommitStateUnknownError))
        except CommitStateUnknownError as error:
            raise OperationalError(f"{error} Check glue.endpoint, or try later.") from None

    def pages(self, method: str, key: str, **arguments: object) -> Iterator[Any]:
        while True:
            page = self.ask(method, **arguments)
            yield from page.get(key) or ()
            if not page.get("NextToken"):
                return
            arguments["NextToken"] = page["NextToken"]

    def change(self, method: str, **arguments: object) -> None:
        """Raises CommitStateUnknownError if Glue may have applied it."""
        self._repeat(method, arguments, (Unsent,))

    def close(self) -> None:
        self._client.close()

    def _repeat(
        self, method: str, arguments: Mapping[str, object], passing: tuple[type[Error], ...]
    ) -> Any:
        retries = 0
        while True:
            try:
                with unlogged():
                    return getattr(self._client, method)(**self._common, **arguments)
            except (_errors.BotoCoreError, _errors.ClientError) as error:
                failure = self._failure(method, error)
            # Raised out here, so that it does not carry an answer that quotes a token.
            if retries >= self._retries or not isinstance(failure, passing):
                raise failure
            pause(random.uniform(0.05, min(0.1 * 2**retries, 5)))
            retries += 1

    def _failure(self, method: str, error: Any) -> Error:
        glue = f"Glue at {shown_location(self._client.meta.endpoint_url)}"
        if isinstance(error, _errors.ClientError):
            return self._refusal(f"{glue} refused {method}", error.response)
        reason = without_secrets(str(error), self._properties).rstrip(".")
        if isinstance(error, _errors.ParamValidationError):
            return ProgrammingError(f"{glue} cannot take this: {reason}.")
        if isinstance(error, _errors.EndpointConnectionError | _errors.ConnectTimeoutError):
            return Unsent(f"Cannot reach {glue}. Check glue.endpoint and glue.region.")
        if isinstance(error, _errors.NoCredentialsError | _errors.CredentialRetrievalError):
            return OperationalError(f"There are no credentials for {glue}. {_KEYS}")
        return CommitStateUnknownError(f"{glue} did not answer {method}: {reason}.")

    def _refusal(self, start: str, response: Mapping[str, Any]) -> Error:
        code, text = (response.get("Error", {}).get(key) or "" for key in ("Code", "Message"))
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
        # A wrong signature is answered with the whole request, session token and all.
        reason = without_secrets(text, self._properties).partition("\n")[0][:500].rstrip(".")
        message = f"{start}: {reason or 'no reason given'} ({code})."
        if code in _BUSY or status == 429:
            return Unsent(message)
        if code in _OPEN or status >= 500 or status == 408:
            return CommitStateUnknownError(message)
        if code in _CLASSES:
            return _CLASSES[code](message)
        if code == "AccessDeniedException":
            return AccessDeniedError(f"{message} Grant that right, or use other credentials.")
        if status in (401, 403) or any(w in code for w in ("Client", "Signature", "Token")):
            return OperationalError(f"{message} {_KEYS}")
        return OperationalError(message)


def _connect(properties: Mapping[str, str]) -> Any:
    def setting(key: str) -> str | None:
        return first(properties, f"glue.{key}", f"client.{key}")

    for name in ("client.assume-role.arn", "client.factory"):
        if name in properties:
            raise NotSupportedError(
                f"The property {name} is not supported for Glue. Use glue.profile-name, "
                "with a profile that assumes the role."
            )
    # Keys come from one family of names, lest a token go with another's key.
    family = "glue" if properties.get("glue.access-key-id") else "client"
    session = _boto3.Session(
        profile_name=setting("profile-name"),
        region_name=setting("region"),
        aws_access_key_id=properties.get(f"{family}.access-key-id"),
        aws_secret_access_key=properties.get(f"{family}.secret-access-key"),
        aws_session_token=properties.get(f"{family}.session-token"),
    )
    config = _config.Config(
        connect_timeout=_CONNECT_SECONDS,
        read_timeout=_ANSWER_SECONDS,
        retries={"total_max_attempts": 1},
    )
    return session.client("glue", endpoint_url=properties.get("glue.endpoint"), config=config)

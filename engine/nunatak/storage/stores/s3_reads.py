"""Plain reads of S3 at a third of botocore's cost, which is what limits many small ones."""

from typing import Any
from urllib.parse import quote

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import ClientError
from botocore.parsers import create_parser


class QuickReads:
    """Sends a bucket's reads where botocore sent its last good one, on the same connections."""

    def __init__(self, system: Any) -> None:
        self._system = system
        self._routes: dict[str, tuple[str, str]] = {}  # by bucket: the URL before a key, the region
        system.session.register("after-call.s3.GetObject", _Learner(self._routes).learn)

    async def get(self, bucket: str, key: str, span: str | None) -> dict[str, Any] | None:
        """The body and the range, named as botocore names them; None if it must do the asking."""
        if (route := self._routes.get(bucket)) is None:
            return None
        client = await self._system.set_session()
        keys = await (await self._system.session.get_credentials()).get_frozen_credentials()
        headers = {"User-Agent": client.meta.config.user_agent, **({"Range": span} if span else {})}
        request = AWSRequest("GET", route[0] + _quoted(key), headers)
        S3SigV4Auth(keys, "s3", route[1]).add_auth(request)
        answer = await client._endpoint.http_session.send(request.prepare())
        body = await answer.content
        if answer.status_code in (200, 206):
            part = answer.headers.get("content-range")
            return {"Body": body, **({"ContentRange": part} if part else {})}
        if answer.status_code < 400:  # a redirect, which botocore knows whether to follow
            self._routes.pop(bucket, None)
            return None
        said = {"status_code": answer.status_code, "headers": answer.headers, "body": body}
        raise ClientError(create_parser("rest-xml").parse(said, None), "GetObject")


class _Learner:
    """Apart from the reads, so that the session does not keep its own file system alive."""

    def __init__(self, routes: dict[str, tuple[str, str]]) -> None:
        self._routes = routes

    def learn(self, http_response: Any, context: dict[str, Any], **_: object) -> None:
        asked, signing = context.get("input_params", {}), context.get("signing", {})
        url, key = str(http_response.url), _quoted(asked.get("Key", ""))
        is_plain = context.get("auth_type") == "v4" and signing.get("signing_name") == "s3"
        if http_response.status_code < 300 and is_plain and key and url.endswith(f"/{key}"):
            region = signing.get("region") or context["client_region"]
            self._routes[asked["Bucket"]] = url.removesuffix(key), region


def _quoted(key: str) -> str:
    return quote(key, safe="/~")

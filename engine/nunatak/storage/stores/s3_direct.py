"""GETs that skip botocore's pipeline, which costs more time than the rest of a small read."""

import re
from typing import Any, NamedTuple
from urllib.parse import quote

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import ClientError


class _Route(NamedTuple):
    before_key: str
    region: str


class DirectReads:
    """Learns where a bucket is from a GET that botocore made, and repeats it for other keys."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self._routes: dict[str, _Route] = {}
        session.register("after-call.s3.GetObject", self._learn)

    def _learn(self, http_response: Any, context: dict[str, Any], **_: object) -> None:
        signing, asked = context.get("signing", {}), context.get("input_params", {})
        is_usual = context.get("auth_type") == "v4" and signing.get("signing_name") == "s3"
        if is_usual and http_response.status_code < 300 and "region" in signing and "Key" in asked:
            url, key = str(http_response.url), quote(asked["Key"])
            if url.endswith(f"/{key}"):
                self._routes[asked["Bucket"]] = _Route(url.removesuffix(key), signing["region"])

    async def get(self, client: Any, bucket: str, key: str, span: str | None) -> Any:
        """An answer like `get_object`'s; None if the request is for botocore to make."""
        if (route := self._routes.get(bucket)) is None:
            return None
        keys = await (await self._session.get_credentials()).get_frozen_credentials()
        request = AWSRequest("GET", route.before_key + quote(key), {"Range": span} if span else {})
        S3SigV4Auth(keys, "s3", route.region).add_auth(request)
        answer = await client._endpoint.http_session.send(request.prepare())
        status, body = answer.status_code, await answer.content
        if status < 300:
            return {"Body": body, "ContentRange": answer.headers.get("content-range")}
        if status < 400:
            self._routes.pop(bucket, None)
            return None
        said = dict(re.findall(r"<(Code|Message)>([^<]*)<", body.decode(errors="replace")))
        details = {"Error": said, "ResponseMetadata": {"HTTPStatusCode": status}}
        raise ClientError(details, "GetObject")

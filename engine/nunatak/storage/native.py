"""What the executor needs to reach a store with its own client."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class NativeStore:
    """An S3 bucket. Ask for it again before each query, since its keys may have been renewed."""

    kind: str
    bucket: str
    endpoint: str | None
    region: str
    access_key_id: str = field(repr=False)
    secret_access_key: str = field(repr=False)
    session_token: str | None = field(repr=False)
    expires_at: float | None  # in seconds since 1970; None if never, or not known

"""What a server offers. A test may change these while it runs."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Features:
    # The config call
    prefix: str = ""  # as it stands in paths: it may hold slashes and escapes
    warehouse_name: str | None = None  # the only one known, which clients must then ask for
    defaults: Mapping[str, str] = field(default_factory=dict)
    overrides: Mapping[str, str] = field(default_factory=dict)
    endpoints: bool = True  # False: none are listed, and only the protocol's oldest are served
    without: Collection[str] = ()  # endpoints that are neither listed nor served

    # Names and listings
    nested: bool = True
    separator: str = "%1F"
    page_size: int | None = None
    empty_pages: bool = False  # one comes before each page that has entries

    # Tables and views
    etags: bool = True
    staged_create: bool = True
    register: bool = True
    rename: bool = True
    transactions: bool = True
    views: bool = True
    idempotency: bool = False
    labels: Mapping[str, Any] = field(default_factory=dict)  # by dotted name
    table_config: Mapping[str, str] = field(default_factory=dict)

    # Access to the catalog
    token: str | None = None  # a bearer token that never expires
    credential: str | None = None  # "id:secret", for OAuth2
    token_lifetime: float = 3600
    expired_status: int = 401
    table_tokens: bool = False  # a table's own routes want the token from its load result

    # Access to files
    vending: bool = False
    credentials_route: bool = True
    sts: Callable[[], Mapping[str, str]] | None = None  # gives AssumeRole's "Credentials"
    key_lifetime: float = 3600
    key_folders: Collection[str] = ("",)  # under a table's location; each gets keys of its own
    signing: bool = False
    s3_endpoint: str | None = None  # where clients go, if not where the server does

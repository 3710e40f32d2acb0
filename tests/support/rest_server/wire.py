"""Requests, answers and refusals."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote

Json = dict[str, Any]
Namespace = tuple[str, ...]
Name = tuple[Namespace, str]

NAMESPACES = "/v1/{prefix}/namespaces"
NAMESPACE = NAMESPACES + "/{namespace}"
TABLE = NAMESPACE + "/tables/{table}"
VIEW = NAMESPACE + "/views/{view}"


class Refusal(Exception):
    def __init__(self, status: int, kind: str, message: str) -> None:
        super().__init__(message)
        self.status, self.kind = status, kind


class Violation(Refusal):
    """No correct client makes this request."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(status, "BadRequestException", message)


def demand(condition: object, message: str) -> None:
    if not condition:
        raise Violation(message)


@dataclass
class Answer:
    status: int = 200
    body: Json | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Request:
    method: str
    path: str  # as sent, with the query
    headers: Mapping[str, str]  # by name in lower case
    body: bytes
    endpoint: str = ""  # such as "GET /v1/{prefix}/namespaces"
    parts: dict[str, str] = field(default_factory=dict)  # the endpoint's variables, still encoded
    namespace: Namespace = ()
    status: int = 0

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.path.partition("?")[2], keep_blank_values=True))

    @property
    def name(self) -> Name:
        return self.namespace, unquote(self.parts.get("table") or self.parts["view"])

    @property
    def json(self) -> Any:
        kind = self.headers.get("content-type", "")
        demand(kind.startswith("application/json"), f"The body is {kind!r}, not JSON")
        try:
            return json.loads(self.body, parse_constant=lambda word: demand(False, word))
        except ValueError as error:
            raise Violation(f"Malformed JSON: {error}") from error


def shaped(value: Any, shape: Any, where: str = "body") -> Any:
    """The value, if it has the shape: a type, a set of choices, [item], {str: item} or {key: item}.

    A key that ends in "?" may be missing or null; one that is not in the shape is refused.
    """
    if isinstance(shape, set):
        demand(value in list(shape), f"{where} cannot be {value!r}")
    elif isinstance(shape, list):
        for item in shaped(value, list, where):
            shaped(item, shape[0], f"{where}[]")
    elif isinstance(shape, dict) and str in shape:
        for key, item in shaped(value, dict, where).items():
            shaped(item, shape[str], f"{where}.{key}")
    elif isinstance(shape, dict):
        unknown = shaped(value, dict, where).keys() - {key.rstrip("?") for key in shape}
        demand(not unknown, f"{where} has unknown fields: {sorted(unknown)}")
        for key, inner in shape.items():
            name = key.rstrip("?")
            demand(name in value or name != key, f"{where} lacks {name}")
            if name == key or value.get(name) is not None:
                shaped(value[name], inner, f"{where}.{name}")
    else:
        fits = isinstance(value, shape) and isinstance(value, bool) == (shape is bool)
        demand(fits or shape is object, f"{where} cannot be {value!r}")
    return value


IDENTIFIER = {"namespace": [str], "name": str}
PROPERTIES = {str: str}


def name_of(identifier: Json) -> Name:
    return tuple(identifier["namespace"]), identifier["name"]


def dotted(name: Name) -> str:
    return ".".join((*name[0], name[1]))


def match(template: str, prefix: str, path: str) -> dict[str, str] | None:
    """The template's variables, if the path is one of its kind."""
    template = template.replace("/{prefix}", f"/{prefix}" if prefix else "")
    pieces = re.split(r"\{([\w-]+)\}", template)
    found = re.fullmatch("([^/]+)".join(map(re.escape, pieces[::2])), path)
    return found and dict(zip(pieces[1::2], found.groups(), strict=True))

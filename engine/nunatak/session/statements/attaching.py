"""ATTACH and DETACH."""

import os
from collections.abc import Mapping

from nunatak.catalog.configuration import read_configuration
from nunatak.catalog.opening import TYPES
from nunatak.session.access import refusal
from nunatak.session.context import StatementContext
from nunatak.session.faults import hiding_secrets
from nunatak.session.outcome import Outcome, success
from nunatak.session.targets import FOLDER, Target, find_target, is_uri
from nunatak_sql.bind.statements import bind_constant
from nunatak_sql.errors import NotSupportedError, ProgrammingError, suggestion
from nunatak_sql.plan.catalog_statements import Attach, Detach, Option

_DELEGATION = "header.X-Iceberg-Access-Delegation"
# DuckDB's options, as Iceberg's properties.
_RENAMED = {
    "ENDPOINT": "uri",
    "URI": "uri",
    "WAREHOUSE": "warehouse",
    "TOKEN": "token",
    "CREDENTIAL": "credential",
    "OAUTH2_SERVER_URI": "oauth2-server-uri",
    "OAUTH2_SCOPE": "scope",
}
_CHOICES: Mapping[str, Mapping[str, Mapping[str, str]]] = {
    "TYPE": {"iceberg": {}, **{kind: {"type": kind} for kind in TYPES}},
    "AUTHORIZATION_TYPE": {"none": {}, "oauth2": {}, "sigv4": {"rest.sigv4-enabled": "true"}},
    "ACCESS_DELEGATION_MODE": {
        "none": {_DELEGATION: "none"},
        "vended_credentials": {_DELEGATION: "vended-credentials"},
    },
}
_OPTIONS = (*_RENAMED, *_CHOICES, "CLIENT_ID", "CLIENT_SECRET", "CATALOG", "READ_ONLY")


def attach(context: StatementContext, statement: Attach) -> Outcome:
    if not context.state.settings.enable_external_access:
        raise refusal("ATTACH")
    if statement.if_not_exists and statement.name and context.names.catalog(statement.name):
        return success()
    words = {o.key: _value(context, o) for o in statement.options if not o.is_property}
    quoted = {o.key: _value(context, o) for o in statement.options if o.is_property}
    for key in words.keys() - _OPTIONS:
        hint = suggestion(key, _OPTIONS) or " Put the name of an Iceberg property in quotes."
        raise NotSupportedError(f"The option {key} of ATTACH is not supported.{hint}")
    read_only = _choice(words, "READ_ONLY", {"true": 1, "1": 1, "false": 0, "0": 0}) in (
        "true",
        "1",
    )
    properties = _properties(words, quoted)
    with hiding_secrets({**properties, "uri": statement.target}):
        must_exist = read_only or context.settings.read_only
        target = _target(statement.target, words.get("CATALOG"), properties, must_exist)
        if target.type == FOLDER and (unused := words.keys() - {"TYPE", "READ_ONLY"}):
            raise ProgrammingError(f"The option {min(unused)} is for a server. Add ENDPOINT.")
        name = statement.name or target.name or os.path.basename(target.folder or "")
        if not name:
            raise ProgrammingError("This catalog needs a name: ATTACH '...' AS name.")
        context.state.attach(name, target, read_only, statement.if_not_exists)
    return success()


def detach(context: StatementContext, statement: Detach) -> Outcome:
    if not statement.if_exists or context.names.catalog(statement.name):
        context.state.detach(statement.name)
    return success()


def _value(context: StatementContext, option: Option) -> str:
    if isinstance(option.value, str):
        return option.value
    value = bind_constant(option.value, context).value
    if not isinstance(value, str | int):
        raise ProgrammingError(f"The parameter for {option.key} must be a string.")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _choice(words: Mapping[str, str], key: str, choices: Mapping[str, object]) -> str | None:
    if key in words and words[key].lower() not in choices:
        raise NotSupportedError(f"The option {key} is supported only as {' or '.join(choices)}.")
    return words[key].lower() if key in words else None


def _properties(words: Mapping[str, str], quoted: Mapping[str, str]) -> dict[str, str]:
    pairs = [(_RENAMED[key], value) for key, value in words.items() if key in _RENAMED]
    for key, choices in _CHOICES.items():
        if chosen := _choice(words, key, choices):
            pairs += choices[chosen].items()
    if ("CLIENT_ID" in words) != ("CLIENT_SECRET" in words):
        raise ProgrammingError("CLIENT_ID and CLIENT_SECRET go together.")
    if "CLIENT_ID" in words:
        pairs.append(("credential", f"{words['CLIENT_ID']}:{words['CLIENT_SECRET']}"))
    properties = dict(quoted)
    for key, value in pairs:
        if properties.setdefault(key, value) != value:
            raise ProgrammingError(f"Two options of ATTACH set the property '{key}'.")
    is_open = words.get("AUTHORIZATION_TYPE", "").lower() == "none"
    if is_open and properties.keys() & {"token", "credential"}:
        raise ProgrammingError("AUTHORIZATION_TYPE 'none' takes no token and no credential.")
    if "ENDPOINT" in words and "type" not in properties and not is_uri(properties["uri"]):
        properties["uri"] = f"https://{properties['uri']}"  # DuckDB needs no scheme
    return properties


def _target(text: str, name: str | None, properties: Mapping[str, str], read_only: bool) -> Target:
    """Where the options say which catalog it is, the text is its warehouse, as in DuckDB."""
    if "uri" in properties or properties.get("type") == "glue":
        if text and properties.get("warehouse", text) != text:
            raise ProgrammingError("With ENDPOINT, the target is the warehouse. Give only one.")
        warehouse = {"warehouse": text} if text else {}
        return find_target(None, name, {**properties, **warehouse}, read_only)
    if name is None and _is_configured(text):
        return find_target(None, text, properties, read_only)
    return find_target(text if text or name is None else None, name, properties, read_only)


def _is_configured(text: str) -> bool:
    if "/" in text or ":" in text or text.lower() not in read_configuration().catalogs:
        return False
    if os.path.isdir(text):
        raise ProgrammingError(
            f"'{text}' is both a folder and a configured catalog. "
            f"Write ATTACH './{text}', or ATTACH '' (CATALOG '{text}')."
        )
    return True


HANDLERS = {Attach: attach, Detach: detach}

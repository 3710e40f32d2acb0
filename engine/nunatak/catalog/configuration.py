"""Catalogs that are set up for PyIceberg, in `.pyiceberg.yaml` or in `PYICEBERG_*` variables."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from nunatak_sql.errors import ProgrammingError, StorageError
from nunatak_sql.records import record

FILE_NAME = ".pyiceberg.yaml"
DEFAULT_NAME = "default"
_PREFIX = "pyiceberg_"


@record(slots=True)
class Configuration:
    """Names and keys are in lower case, and nested keys are joined with dots."""

    default_name: str
    catalogs: Mapping[str, Mapping[str, str]]


def read_configuration() -> Configuration:
    """The first file that has any settings, with the environment's laid over it."""
    path, document = _first_file()
    default_name, entries = document.get("default-catalog", ""), document.get("catalog") or {}
    if not isinstance(default_name, str):
        raise ProgrammingError(f"In {path}, default-catalog must be a name.")
    if not isinstance(entries, dict) or not all(isinstance(e, dict) for e in entries.values()):
        raise ProgrammingError(f"In {path}, catalog must map each name to its properties.")
    catalogs = {name.lower(): dict(_flattened(entry)) for name, entry in entries.items()}
    for variable, value in os.environ.items():
        if not variable.lower().startswith(_PREFIX):
            continue
        parts = variable.lower().removeprefix(_PREFIX).split("__", 2)
        match [part.replace("__", ".").replace("_", "-") for part in parts]:
            case ["default-catalog"]:
                default_name = value
            case ["catalog", name, key]:
                catalogs.setdefault(name, {})[key] = value
    return Configuration(default_name or DEFAULT_NAME, catalogs)


def _first_file() -> tuple[Path | None, dict[str, object]]:
    for folder in (os.environ.get("PYICEBERG_HOME"), os.path.expanduser("~"), os.curdir):
        path = Path(folder or "", FILE_NAME).absolute()
        if folder and path.is_file() and (document := _read(path)):
            return path, document
    return None, {}


def _read(path: Path) -> dict[str, object]:
    import yaml

    try:
        text = path.read_text(encoding="utf-8")
        # PyIceberg takes neither; and a few aliases can stand for a huge document.
        if any(isinstance(token, yaml.AliasToken | yaml.TagToken) for token in yaml.scan(text)):
            raise ProgrammingError(f"{path} has a YAML alias or tag. Put such a value in quotes.")
        document = yaml.load(text, yaml.BaseLoader) or {}  # in which every value stays text
    except OSError as error:
        raise StorageError(f"Cannot read {path}: {error.strerror}.") from None
    except (yaml.YAMLError, UnicodeError) as error:
        # The library's message quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        place = f", at line {mark.line + 1}" if mark else ""
        raise ProgrammingError(f"{path} is not valid YAML{place}.") from None
    if not isinstance(document, dict):
        raise ProgrammingError(f"{path} must hold keys and values, such as 'catalog:'.")
    return {key.lower(): value for key, value in document.items()}


def _flattened(entry: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in entry.items():
        name = prefix + key.lower()
        if isinstance(value, dict):
            yield from _flattened(value, f"{name}.")
        else:
            yield name, ",".join(map(str, value)) if isinstance(value, list) else str(value)

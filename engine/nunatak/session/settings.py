"""The options of `connect`, which `SET` changes."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import field, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from nunatak_sql.errors import ProgrammingError, StorageError, suggestion
from nunatak_sql.parse.transpile import DIALECTS
from nunatak_sql.records import record

MAX_THREADS = 1024
MIN_MEMORY_LIMIT = 2**20
MAX_BYTES = 2**60
# The rest is left for Python, for results, and for what DataFusion does not account for.
_MEMORY_SHARE = 0.6
_ASSUMED_MEMORY = 8 * 2**30  # where the system does not say
_UNITS = {"": 1, "b": 1, "byte": 1, "bytes": 1}
for _power, _prefix in enumerate("kmgt", 1):
    _UNITS |= {_prefix: 1000**_power, f"{_prefix}b": 1000**_power, f"{_prefix}ib": 1024**_power}


def default_threads() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def default_memory_limit(root: Path = Path("/")) -> int:
    """A share of the machine's memory, or of the container's where that is less."""
    try:
        machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, OSError, ValueError):
        machine = _ASSUMED_MEMORY
    return int(_MEMORY_SHARE * min([machine, *_container_limits(root)]))


def _container_limits(root: Path) -> Iterator[int]:
    """The limits of this process's control group and of those above it, in either version."""
    groups = {Path()}
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers in ("", "memory"):
                own = Path(path.lstrip("/"))
                groups |= {own, *own.parents}
    mount = root / "sys/fs/cgroup"
    for group in groups:
        for file in (mount / group / "memory.max", mount / "memory" / group / _V1_LIMIT):
            with suppress(OSError, ValueError):  # no limit is spelt "max"
                yield int(file.read_text())


_V1_LIMIT = "memory.limit_in_bytes"


@record(slots=True)
class Settings:
    threads: int = field(default_factory=default_threads)
    memory_limit: int = field(default_factory=default_memory_limit)
    cache_size: int | None = None  # None is a share of memory_limit
    temp_directory: str | None = None  # None is the system's
    dialect: str = "duckdb"
    read_only: bool = False
    enable_external_access: bool = True
    progress: bool = False
    time_zone: str = "UTC"
    partition_overwrite_mode: str = "static"
    cluster: str | None = None  # None runs queries in this process
    allow_draft_v4: bool = False

    @property
    def cache_bytes(self) -> int:
        return self.memory_limit // 2 if self.cache_size is None else self.cache_size

    def changed(self, **options: object) -> "Settings":
        """These settings with some options checked and replaced. None restores a default."""
        values: dict[str, Any] = {}
        for option, value in options.items():
            name = setting_name(option)
            default = value is None
            values[name] = getattr(Settings(), name) if default else _READERS[name](option, value)
        settings = replace(self, **values)
        if settings.cache_bytes > settings.memory_limit:
            raise ProgrammingError(
                f"cache_size ({settings.cache_bytes:,} bytes) is part of memory_limit "
                f"({settings.memory_limit:,} bytes), so it cannot be larger."
            )
        return settings


def setting_name(option: str) -> str:
    """The field of Settings that an option sets."""
    name = option.lower()
    name = _ALIASES.get(name, name)
    if name not in _READERS:
        known = [*(known for known in _READERS if known != "time_zone"), "TimeZone"]
        hint = suggestion(option, known) or f" The settings are {', '.join(known)}."
        raise ProgrammingError(f'There is no setting "{option}".{hint}')
    return name


def _invalid(name: str, value: object, expected: str) -> ProgrammingError:
    return ProgrammingError(f"{name} must be {expected}, not {value!r}.")


def _overwrite_mode(name: str, value: object) -> str:
    if str(value).lower() not in ("static", "dynamic"):
        raise _invalid(name, value, "'static' or 'dynamic'")
    return str(value).lower()


def _threads(name: str, value: object) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", str(value)) or not 1 <= int(str(value)) <= MAX_THREADS:
        raise _invalid(name, value, f"a whole number from 1 to {MAX_THREADS}")
    return int(str(value))


def _size(name: str, value: object) -> int:
    match = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]{1,20})?) *([a-z]*)", str(value).strip().lower())
    if match and match[2] in _UNITS:
        size = int(Decimal(match[1]) * _UNITS[match[2]])
        if size <= MAX_BYTES:
            return size
    raise _invalid(name, value, "a number of bytes, or a size such as '4GB' or '512MiB'")


def _memory_limit(name: str, value: object) -> int:
    size = _size(name, value)
    if size < MIN_MEMORY_LIMIT:
        raise _invalid(name, value, "at least 1MiB")
    return size


def _switch(name: str, value: object) -> bool:
    word = str(value).lower()
    if word not in ("true", "on", "1", "false", "off", "0"):
        raise _invalid(name, value, "true or false")
    return word in ("true", "on", "1")


def _directory(name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise _invalid(name, value, "the path of a folder")
    path = os.path.abspath(os.path.expanduser(value))
    if "\0" in path or os.path.isfile(path):
        raise _invalid(name, value, "the path of a folder")
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise StorageError(f"Cannot create {name} {path}: {error.strerror}.") from None
    if not os.access(path, os.W_OK | os.X_OK):
        raise StorageError(f"Cannot write to {name} {path}.")
    return path


def _dialect(name: str, value: object) -> str:
    dialect, known = str(value).lower(), ("duckdb", *DIALECTS)
    if dialect not in known:
        hint = suggestion(dialect, known) or f" There are {', '.join(known)}."
        raise ProgrammingError(f'There is no {name} "{value}".{hint}')
    return dialect


def _time_zone(name: str, value: object) -> str:
    if str(value).upper() == "UTC":
        return "UTC"
    from zoneinfo import available_timezones

    zones = {zone.lower(): zone for zone in available_timezones() - {"localtime", "Factory"}}
    if str(value).lower() not in zones:
        hint = suggestion(str(value), zones.values()) or " Use a name such as 'Europe/Paris'."
        raise ProgrammingError(f'There is no time zone "{value}".{hint}')
    return zones[str(value).lower()]


def _cluster(name: str, value: object) -> str | None:
    if value in ("", "none"):
        return None
    found = re.fullmatch(r"ray(://([\w.-]+|\[[0-9a-fA-F:]+\])(?::([0-9]{1,5}))?)?", str(value))
    if not found or not 0 < int(found[3] or 1) < 2**16:
        # The value is not shown, since a URL may hold a password.
        raise ProgrammingError(f"{name} must be 'ray', 'ray://host:port' or 'none'.")
    return found[0]


_READERS: dict[str, Callable[[str, object], object]] = {
    "threads": _threads,
    "partition_overwrite_mode": _overwrite_mode,
    "memory_limit": _memory_limit,
    "cache_size": _size,
    "temp_directory": _directory,
    "dialect": _dialect,
    "read_only": _switch,
    "enable_external_access": _switch,
    "progress": _switch,
    "time_zone": _time_zone,
    "cluster": _cluster,
    "allow_draft_v4": _switch,
}
_ALIASES = {
    "timezone": "time_zone",
    "spark.sql.sources.partitionoverwritemode": "partition_overwrite_mode",
    "worker_threads": "threads",
    "max_memory": "memory_limit",
    "enable_progress_bar": "progress",
}

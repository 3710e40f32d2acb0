"""A PostgreSQL server on loopback, which wants a password. It yields the URI of a database."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from support.servers.processes import free_port, serving

USER, PASSWORD = "lake", "glacier-9000"
_NOBODY = 65534
_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "fsync": "off",
    "shared_buffers": "16MB",
    # These leave nothing behind when the server is killed, and need no time zone files.
    "dynamic_shared_memory_type": "mmap",
    "timezone": "GMT",
    "log_timezone": "GMT",
}


@contextmanager
def running(servers: Path, folder: Path) -> Iterator[str]:
    # PostgreSQL refuses to run as root, and no other user can enter root's pytest folders.
    user = _NOBODY if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="", dir="/tmp", ignore_cleanup_errors=True) as scratch:
        home, port = Path(scratch), free_port()
        if user is not None:
            os.chown(home, user, -1)
        programs = _reachable(servers / "conda", home, user) / "bin"
        _initialise(programs, home, user)
        flags = [f"--{name}={value}" for name, value in _SETTINGS.items()]
        command = [programs / "postgres", "-D", home / "data", f"--port={port}", *flags]
        uri = f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{port}/postgres"
        with serving(command, home, lambda: _answers(uri), user=user):
            yield uri


def _reachable(installation: Path, home: Path, user: int | None) -> Path:
    """The installation, or a copy of what PostgreSQL needs if the user cannot run it in place."""
    with suppress(PermissionError):
        probe = subprocess.run([installation / "bin/initdb", "-V"], user=user, capture_output=True)
        if probe.returncode == 0:
            return installation
    wanted = ["bin/initdb", "bin/postgres", "lib/*.so*", "share/*.*"]
    wanted += [f"share/{name}/*" for name in ("extension", "timezonesets", "tsearch_data")]
    for file in (file for pattern in wanted for file in installation.glob(pattern)):
        target = home / file.relative_to(installation)
        target.parent.mkdir(parents=True, exist_ok=True)
        if file.is_symlink() and "/" not in os.readlink(file):
            target.symlink_to(os.readlink(file))
        elif file.is_file():
            shutil.copyfile(file, target)
    for program in (home / "bin").iterdir():
        _relocate(program, installation, home)
    for path in home.rglob("*"):
        if not path.is_symlink():
            path.chmod(0o755)
    return home


def _relocate(program: Path, old: Path, new: Path) -> None:
    """Conda writes the installation's path into its programs' C strings, padded with zeros."""

    def moved(text: re.Match[bytes]) -> bytes:
        return text[0].replace(text[1], bytes(new)).ljust(len(text[0]), b"\0")

    spellings = sorted({bytes(old), bytes(old.resolve())}, key=len, reverse=True)
    if len(spellings[-1]) < len(bytes(new)):
        raise RuntimeError(f"Let other users enter {old}, or install at a longer path.")
    pattern = b"(%s)[^\0]*" % b"|".join(map(re.escape, spellings))
    program.write_bytes(re.sub(pattern, moved, program.read_bytes()))


def _initialise(programs: Path, home: Path, user: int | None) -> None:
    password = home / "password"
    password.write_text(PASSWORD)
    password.chmod(0o644)
    flags = ["--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync"]
    done = subprocess.run(
        [programs / "initdb", "-D", "data", "-U", USER, f"--pwfile={password}", *flags],
        cwd=home,
        env={**os.environ, "TZ": "GMT"},
        user=user,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(f"initdb failed:\n{done.stdout}{done.stderr}")


def _answers(uri: str) -> bool:
    with suppress(psycopg.OperationalError), psycopg.connect(uri, connect_timeout=10):
        return True
    return False

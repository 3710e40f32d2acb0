"""Writing to this machine's disks so that a crash loses nothing that was finished."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

UNFINISHED = ".nunatak-unfinished"  # ends the name of a file that is to replace another


def create(path: str) -> BinaryIO:
    make_folder(os.path.dirname(path))
    return open(path, "xb")


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """An old file stays until the new one is whole, and hands on its permissions."""
    path = os.path.realpath(path)
    if os.path.isdir(path):
        raise OSError("it is a folder")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise OSError("it is read-only")
    draft = os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}{UNFINISHED}")
    try:
        with create(draft) as file:
            with suppress(FileNotFoundError):
                os.chmod(draft, stat.S_IMODE(os.stat(path).st_mode))
            yield file
            file.flush()
            sync(draft)
            os.replace(draft, path)
            sync(os.path.dirname(path))
    finally:
        with suppress(OSError):
            os.remove(draft)


def open_stream(path: str) -> BinaryIO:
    """Opened by its name, a standard stream would have its own position, or fail as a socket."""
    if path in ("/dev/stdout", "/dev/stderr"):
        return open(os.dup(1 if path == "/dev/stdout" else 2), "wb")
    return open(os.open(path, os.O_WRONLY | os.O_APPEND), "wb")


def make_folder(folder: str) -> None:
    if not os.path.isdir(folder):
        parent = os.path.dirname(folder)
        make_folder(parent)
        with suppress(FileExistsError):
            os.mkdir(folder)
        sync(parent)


def sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

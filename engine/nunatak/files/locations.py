"""From what the user wrote, be it a file, a folder, a glob or a pipe, to files that can be read."""

import io
import os
import re
import select
import tempfile
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import IO, Any, BinaryIO, cast

from nunatak.files import compression
from nunatak.files.format import InputFile
from nunatak.storage import Storage, paths
from nunatak.storage.local import UNFINISHED
from nunatak.storage.secrets import shown_location
from nunatak.storage.tree import Tree
from nunatak_sql.errors import BindError, NotSupportedError, StorageError
from nunatak_sql.records import record
from nunatak_sql.stopping import checkpoint

FORMATS = {"parquet": "parquet", "csv": "csv", "tsv": "csv"}  # by a file's ending
FORMATS |= {"json": "json", "jsonl": "json", "ndjson": "json"}
_WILD = re.compile(r"[*?]|\[.+\]")
_BLOCK_BYTES = 2**20
_REMOTE_BLOCK_BYTES = 4 * 2**20
_WAIT_SECONDS = 0.1


@record(slots=True, eq=False)
class Found:
    name: str  # as the user would spell it, without secrets
    location: str  # for storage
    spool: IO[bytes] | None = None  # what came through a pipe, which lasts as long as this does


def format_of(location: str) -> str | None:
    """The format that a name's ending stands for.

    >>> format_of("https://host/a.TSV.gz?sig=1"), format_of("parquet")
    ('csv', None)
    """
    _, dot, ending = compression.split_ending(shown_location(location))[0].rpartition(".")
    return FORMATS.get(ending.lower()) if dot else None


def checked(written: str) -> str:
    """The location for storage, which `os.chdir` cannot move."""
    if not written or "\0" in written:
        raise BindError("The name of a file cannot be empty, or hold a NUL character.")
    local = paths.local_path(written)
    if local is not None:
        return os.path.join(os.getcwd(), os.path.expanduser(local))
    if re.search(r"(?i)[?&](s3_\w+|sig)=", written) and not paths.is_on_web(written):
        raise NotSupportedError("Give a store's settings as `properties`, not in the URL.")
    return written


def find(written: str, format: str, storage: Storage, temp_directory: str | None) -> list[Found]:
    location = checked(written)
    is_local = paths.local_path(written) is not None
    if is_local and paths.is_stream(location):
        spool = _spooled(written, location, temp_directory)
        return [Found(written, spool.name, spool)]
    if paths.is_on_web(written):
        return [Found(shown_location(written), location)]
    if _WILD.search(written) and not (is_local and os.path.lexists(location)):
        names = _matches(written, storage)
    elif (is_local or not format_of(written)) and storage.is_folder(location):
        below = files_below(storage, location)
        names = [paths.join(written, name) for name in below if format_of(name) == format]
    else:
        names = [written]
    if not names:
        raise StorageError(f"No {format} file matches {shown_location(written)}.")
    return [Found(shown_location(name), checked(name)) for name in sorted(set(names))]


def files_below(storage: Storage, folder: str) -> Iterator[str]:
    """Named from the folder. Links to folders are not followed."""
    return _below(storage.tree(folder), folder.rstrip("/"), ["**"])


def _matches(pattern: str, storage: Storage) -> list[str]:
    steps = pattern.split("/")
    first = next((at for at, step in enumerate(steps) if _WILD.search(step)), len(steps) - 1)
    prefix, rest = "".join(f"{step}/" for step in steps[:first]), [s for s in steps[first:] if s]
    if prefix.endswith("://"):
        raise BindError("The name of a bucket cannot be a pattern.")
    if rest.count("**") > 1:
        raise BindError("A pattern can hold ** only once.")
    folder = checked(prefix or ".")
    tree = storage.tree(folder) if len(rest) > 1 or rest == ["**"] else storage
    return [prefix + name for name in _below(tree, folder.rstrip("/"), rest)]


def _below(tree: Tree, folder: str, steps: list[str]) -> Iterator[str]:
    """The files that the steps of a pattern lead to, named from the folder."""
    checkpoint()
    step, rest = steps[0], steps[1:]
    if step == "**":
        yield from _below(tree, folder, rest or ["*"])
    for entry in tree.entries(folder or "/"):
        if step == "**":
            onward = steps if entry.is_folder and not entry.is_link else []  # links may loop
        elif not fnmatchcase(entry.name, step) or entry.is_folder != bool(rest):
            continue
        elif not (onward := rest) and not entry.name.endswith(UNFINISHED):
            yield entry.name
        if onward:
            inner = _below(tree, f"{folder}/{entry.name}", onward)
            yield from (f"{entry.name}/{name}" for name in inner)


def _spooled(name: str, path: str, folder: str | None) -> IO[bytes]:
    """A pipe can be read only once, but its columns must be known before its rows are read."""
    spool = tempfile.NamedTemporaryFile(dir=folder, prefix="nunatak-")  # noqa: SIM115
    try:
        # Opening a socket, as some programs give for standard input, by its name would fail.
        descriptor = os.dup(0) if path == "/dev/stdin" else os.open(path, os.O_RDONLY)
        with open(descriptor, "rb", buffering=0) as pipe:
            while True:
                checkpoint()
                if select.select([pipe], [], [], _WAIT_SECONDS)[0]:
                    if (block := pipe.read(_BLOCK_BYTES)) == b"":
                        break
                    spool.write(block or b"")
        spool.flush()
    except OSError as error:
        raise StorageError(f"Cannot read {name}: {error.strerror or error}.") from None
    return spool


def as_input(found: Found, codec: str | None, storage: Storage) -> InputFile:
    """With the codec "auto", a local file's first bytes tell, and otherwise its name."""
    path, size = storage.local_path(found.location), None
    if path is not None:
        size = storage.size(path)
    if codec == "auto":
        codec = compression.split_ending(found.name)[1]
        if path is not None and size:
            head = storage.read(path, 0, min(size, compression.HEAD_BYTES))
            codec = compression.codec_of(head) or codec

    def opened() -> BinaryIO:
        source = storage.open(found.location)
        if path is None:
            block = _REMOTE_BLOCK_BYTES if codec else io.DEFAULT_BUFFER_SIZE
            source = cast(BinaryIO, io.BufferedReader(cast(Any, source), block))
        return compression.decompressed(source, codec, found.name) if codec else source

    return InputFile(found.name, opened) if codec else InputFile(found.name, opened, size, path)

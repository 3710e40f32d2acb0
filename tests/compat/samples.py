"""Sample warehouses, and the script that writes them: `python -m compat.samples VERSION...`.

Tables record absolute locations. A sample's all begin with `sample://lake`, a file system that is
made up here and leads to whichever folder is mounted, so its files are read just as they were
written.
"""

import re
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

import fsspec
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem

import nunatak

SAMPLES = Path(__file__).parent / "samples"
LAKE = "sample://lake"
RELATIVE_SINCE = 4  # the format version whose tables record no location, and so need no disguise


def mount(folder: Path) -> None:
    class Mounted(DirFileSystem):
        def __init__(self, **options: object) -> None:
            super().__init__(str(folder), LocalFileSystem(auto_mkdir=True))

        @classmethod
        def _strip_protocol(cls, path: str) -> str:
            return path.removeprefix(LAKE).strip("/")

    fsspec.register_implementation("sample", Mounted, clobber=True)


def format_version(sample: Path) -> int:
    return int(re.fullmatch(r"v(\d+)\.tar\.xz", sample.name)[1])


def chapters(sample: Path, suffix: str) -> list[Path]:
    """A file that is named `2-...` is about what format version 2 and later ones have."""
    files = sorted(sample.parent.glob(f"*{suffix}"))
    return [file for file in files if _since(file) <= format_version(sample)]


def _since(chapter: Path) -> int:
    return int(chapter.name.partition("-")[0])


def text_of(chapter: Path, sample: Path) -> str:
    return chapter.read_text(encoding="utf-8").replace("<version>", str(format_version(sample)))


def write(sample: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        mount(folder := Path(scratch))
        for chapter in chapters(sample, ".sql"):
            # The embedded catalog's own file, but with its tables at the made-up location.
            target, properties = f"sqlite:///{folder}/catalog.db", {"warehouse": LAKE}
            if _since(chapter) >= RELATIVE_SINCE:
                target, properties = folder, {}
            with nunatak.connect(target, properties=properties, allow_draft_v4=True) as con:
                con.sql("SET threads = 1;" + text_of(chapter, sample))
        with tarfile.open(sample, "x:xz") as archive:  # "x", since none is ever replaced
            for path in sorted(filter(Path.is_file, folder.rglob("*"))):
                entry = tarfile.TarInfo(path.relative_to(folder).as_posix())  # with no owner
                entry.size = path.stat().st_size
                with path.open("rb") as file:
                    archive.addfile(entry, file)


def unpack(sample: Path, folder: Path) -> None:
    with tarfile.open(sample) as archive:
        for entry in archive:
            path = folder / entry.name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(entry).read())


if __name__ == "__main__":
    release = ".".join(version("nunatak").split(".")[:2])
    for number in sys.argv[1:]:
        write(SAMPLES / release / f"v{int(number)}.tar.xz")

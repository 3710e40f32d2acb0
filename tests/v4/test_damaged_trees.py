"""A damaged root or leaf is named in an error, and never gives other rows."""

import random
import zlib
from contextlib import suppress

import pyarrow.parquet as pq
import pytest

import nunatak
from nunatak.iceberg.v4 import checksum
from nunatak_sql.errors import CorruptFileError, NotSupportedError
from support import trees
from support.changes import rows

QUERY, ANSWER = "SELECT id FROM t WHERE p = 1 AND id > 1 ORDER BY id", [(7,), (9,)]


@pytest.fixture
def files(tmp_path):
    """A leaf, and then its root."""
    with nunatak.connect(tmp_path, allow_draft_v4=True) as con:
        con.sql("""CREATE TABLE t (id INT, p INT) PARTITIONED BY (p) TBLPROPERTIES (
                'format-version' = '4', 'write.delete.mode' = 'merge-on-read',
                'commit.manifest.min-count-to-merge' = '2');
            INSERT INTO t SELECT range, range % 3 FROM range(9); DELETE FROM t WHERE id = 4;
            INSERT INTO t VALUES (9, 1)""")
        listed = rows(con, "SELECT DISTINCT path FROM t.manifests ORDER BY contains(path, '/root')")
    return [trees.local("", path) for (path,) in listed]


def flipped(data, at, bit):
    return data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :]


def is_refused(lake, file):
    with nunatak.connect(lake, threads=1) as con:
        try:
            assert rows(con, QUERY) == ANSWER
        except (CorruptFileError, NotSupportedError) as error:
            assert file.name in str(error)
            return True
    return False


def test_damage_is_reported_or_harmless(tmp_path, files):
    chance, refused = random.Random(0), 0
    for file in files:
        whole = file.read_bytes()
        for _ in range(150):
            at = chance.randrange(len(whole))
            is_cut = chance.random() < 0.1
            file.write_bytes(whole[:at] if is_cut else flipped(whole, at, chance.randrange(8)))
            refused += is_refused(tmp_path, file)
        file.write_bytes(whole)
    assert refused > 280


def test_every_byte_is_guarded(tmp_path, files):
    """What slips past the checksum hides the checksum itself, and is tried in a query."""
    for file in files:
        whole, passed = file.read_bytes(), []
        for at in range(len(whole)):
            with suppress(ValueError):
                passed.append(checksum.verified(flipped(whole, at, at % 8)))
        assert len(passed) <= len(checksum.KEY) + 2 + 4  # with the footer's length
        for data in passed:
            file.write_bytes(data)
            is_refused(tmp_path, file)
        file.write_bytes(whole)


def test_a_leafs_range_of_partitions_cannot_change_unnoticed(tmp_path, files):
    root = files[-1]
    whole = root.read_bytes()
    assert whole.count(b'"02000000"') == 1
    root.write_bytes(whole.replace(b'"02000000"', b'"00000000"'))
    assert is_refused(tmp_path, root)


def test_the_checksum_is_as_the_manual_says(files):
    for file in files:
        digits = pq.read_metadata(file).metadata[b"nunatak.crc32"]
        before, _, after = file.read_bytes().rpartition(digits)
        assert int(digits, 16) == zlib.crc32(before + after)

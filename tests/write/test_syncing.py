"""Large files are synced in the background as they grow."""

import errno
import os
import threading
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest

import nunatak
from nunatak.write.stitching import Stitcher
from support.house import House


def test_an_early_sync_that_fails_fails_the_write(tmp_path, monkeypatch):
    sync, finish, failed = os.fsync, Stitcher.finish, threading.Event()

    def failing_early(descriptor):
        if threading.current_thread().name.startswith("nunatak-sync"):
            failed.set()
            raise OSError(errno.EIO, "Input/output error")
        sync(descriptor)

    def finishing_late(stitcher):  # or the early sync might be called off
        assert failed.wait(120)
        finish(stitcher)

    with closing(House(tmp_path)) as house:
        house("CREATE TABLE t (id DOUBLE, n DOUBLE)")
        monkeypatch.setattr(os, "fsync", failing_early)
        monkeypatch.setattr(Stitcher, "finish", finishing_late)
        noise = np.random.default_rng(0).random(120_000)
        with pytest.raises(nunatak.StorageError, match="Input/output error"):
            house.con.write("t", pa.table({"id": noise, "n": noise}))
        assert house.ids() == []
        assert not list(tmp_path.rglob("*.parquet"))

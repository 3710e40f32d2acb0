"""Run four writers and one upkeeper on a catalog, and kill them at random.

`python -m support.killing FOLDER KILLS` prints what became of each transaction, as JSON. It runs
no query itself, so it can fork workers that need not import anything.
"""

import gc
import importlib
import itertools
import json
import os
import pkgutil
import random
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress

import nunatak

WRITERS = 4
Report = Callable[[str, int], None]

_KILL_CHANCE = {"begun": 0.15, "committing": 0.5}
_UPKEEP = (
    "CALL system.rewrite_data_files('{}', options => map('min-input-files', '2'))",
    "CALL system.rewrite_position_delete_files('{}', map('rewrite-all', true))",
    "CALL system.rewrite_manifests('{}')",
    "CALL system.expire_snapshots('{}', now(), 8)",
    "OPTIMIZE {}",
)


def _transact(con: nunatak.Connection, script: str, id: int, report: Report) -> None:
    report("begun", id)
    try:
        con.sql(f"BEGIN; {script}")
        report("committing", id)
        con.sql("COMMIT")
    except (nunatak.CommitConflictError, nunatak.StorageError) as error:
        # Expiry may take away the snapshot that a slow transaction reads.
        if isinstance(error, nunatak.StorageError) and "missing" not in str(error):
            raise
        with suppress(nunatak.ProgrammingError):  # unless the transaction has ended
            con.sql("ROLLBACK")
        report("refused", id)
    else:
        report("acknowledged", id)


def _work(folder: str, role: int, life: int, report: Report) -> None:
    chance = random.Random(life)
    con = nunatak.connect(folder, threads=1)
    for id in itertools.count(life * 10_000):
        if role == WRITERS:
            script = chance.choice(_UPKEEP).format(chance.choice(["entries", "totals"]))
        else:
            script = f"""
                INSERT INTO entries VALUES ({role}, {id});
                UPDATE totals SET total = total + {id} WHERE writer = {role} AND counts"""
        _transact(con, script, id, report)


def _import_everything() -> None:
    for name in ("pyarrow.compute", "pyarrow.dataset", "pyarrow.parquet", "pandas"):
        importlib.import_module(name)
    for package in ("nunatak_sql", "nunatak"):
        for module in pkgutil.walk_packages(
            importlib.import_module(package).__path__, package + "."
        ):
            if not module.name.endswith("__main__"):
                importlib.import_module(module.name)
    gc.freeze()


def main(folder: str, kills: int) -> None:
    _import_everything()
    chance, lives = random.Random(0), itertools.count(1)
    receiving, sending = os.pipe()
    workers: dict[int, tuple[int, int]] = {}  # by life: the role and the process

    def start(role: int) -> None:
        life = next(lives)

        def report(event: str, id: int) -> None:
            os.write(sending, f"{life} {role} {event} {id}\n".encode())

        if pid := os.fork():
            workers[life] = role, pid
            return
        try:
            _work(folder, role, life, report)
        finally:
            traceback.print_exc()
            report("crashed", 0)
            os._exit(1)

    def kill(life: int) -> None:
        _, pid = workers.pop(life)
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)

    fates = {}
    with open(receiving) as events:
        try:
            for role in range(WRITERS + 1):
                start(role)
            for life, role, event, id in map(str.split, events):
                fates[id] = int(role), event
                if workers and (event == "crashed" or not kills):
                    for each in list(workers):
                        kill(each)
                    os.close(sending)  # so the loop ends with the last reports
                elif int(life) in workers and chance.random() < _KILL_CHANCE.get(event, 0):
                    time.sleep(chance.expovariate(1 / 0.02))
                    kill(int(life))
                    start(int(role))
                    kills -= 1
        finally:
            for each in list(workers):
                kill(each)
    json.dump(fates, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))

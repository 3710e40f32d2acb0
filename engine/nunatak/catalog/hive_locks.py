"""The exclusive table locks that Iceberg's writers take in a Hive Metastore."""

import math
import re
import socket
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from nunatak.catalog.hive_client import HiveClient, Refusal, ttypes
from nunatak.catalog.metastore import Guard
from nunatak.catalog.protocol import TableName
from nunatak.catalog.settings import number
from nunatak_sql.errors import CommitConflictError, CommitStateUnknownError, Error, OperationalError
from nunatak_sql.stopping import pause

_TIMEOUT = "iceberg.hive.lock-timeout-ms"


class Locks:
    def __init__(self, client: HiveClient, properties: Mapping[str, str]) -> None:
        def seconds(java_name: str, default_ms: int) -> float:
            return number(properties, java_name, default_ms) / 1000

        self._client = client
        self._timeout = seconds(_TIMEOUT, 180_000)
        self._beat = seconds("iceberg.hive.lock-heartbeat-interval-ms", 60_000)
        shortest = seconds("iceberg.hive.lock-check-min-wait-ms", 50)
        longest = seconds("iceberg.hive.lock-check-max-wait-ms", 1000)
        self._shortest_wait = number(properties, "lock-check-min-wait-time", shortest)
        self._longest_wait = number(properties, "lock-check-max-wait-time", longest)
        self._most_checks = number(properties, "lock-check-retries", math.inf)

    @contextmanager
    def holding(self, name: TableName) -> Iterator[Guard]:
        agent = f"Iceberg-{uuid.uuid4()}"
        lock = None
        try:
            lock = self._request(name, agent)
            self._await(name, lock.lockid, lock.state)
            with self._beating(lock.lockid):
                yield lambda: self._confirm(name, lock.lockid)
        finally:
            # If this fails too, the metastore expires the lock. The commit's outcome stands.
            with suppress(Error):
                for lock_id in [lock.lockid] if lock else self._find(name, agent):
                    self._client.ask("unlock", ttypes.UnlockRequest(lock_id))

    def _request(self, name: TableName, agent: str) -> Any:
        component = ttypes.LockComponent(
            type=ttypes.LockType.EXCLUSIVE,
            level=ttypes.LockLevel.TABLE,
            dbname=name.namespace[0],
            tablename=name.name,
        )
        user = re.sub(r"[^\w@./-]", "_", self._client.user)  # Hive 2 does not escape it in SQL
        request = ttypes.LockRequest(
            [component], user=user, hostname=socket.gethostname(), agentInfo=agent
        )
        try:
            return self._client.change("lock", request)
        except CommitStateUnknownError as error:
            raise CommitConflictError(f"Cannot lock {name}. {error}") from None

    def _find(self, name: TableName, agent: str) -> list[int]:
        """The lock of a request whose answer was lost."""
        request = ttypes.ShowLocksRequest(dbname=name.namespace[0], tablename=name.name)
        locks = self._client.ask("show_locks", request).locks or ()
        return [lock.lockid for lock in locks if lock.agentInfo == agent]

    def _await(self, name: TableName, lock_id: int, state: int) -> None:
        deadline, wait, checks = time.monotonic() + self._timeout, self._shortest_wait, 0
        while state == ttypes.LockState.WAITING:
            if (left := deadline - time.monotonic()) <= 0 or checks >= self._most_checks:
                raise OperationalError(
                    f"Cannot commit to {name}: another writer holds its lock in the Hive "
                    f"Metastore. Try again, or raise {_TIMEOUT}."
                )
            pause(min(wait, left))
            wait, checks = min(wait * 1.5, self._longest_wait), checks + 1
            state = self._client.ask("check_lock", ttypes.CheckLockRequest(lock_id)).state
        if state != ttypes.LockState.ACQUIRED:
            raise CommitConflictError(f"The Hive Metastore did not grant a lock on {name}.")

    @contextmanager
    def _beating(self, lock_id: int) -> Iterator[None]:
        def beat() -> None:
            while not done.wait(self._beat):
                with suppress(Error):  # `_confirm` finds out whether it mattered
                    self._client.ask("heartbeat", ttypes.HeartbeatRequest(lock_id))

        done = threading.Event()
        threading.Thread(target=beat, name="nunatak-hive-lock", daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _confirm(self, name: TableName, lock_id: int) -> None:
        try:
            self._client.ask("heartbeat", ttypes.HeartbeatRequest(lock_id))
        except Refusal as refusal:
            raise CommitConflictError(f"The lock on {name} was lost. {refusal}") from None

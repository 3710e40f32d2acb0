"""A Ray cluster on loopback: a head that runs no task, its client server, and worker nodes."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import nunatak
from support.servers.processes import free_port, serving

TESTS = Path(__file__).parents[2]
_SITE = Path(__file__).parent / "ray_site"
ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or Ray routes to a public host, to name itself
    "RAY_AUTH_MODE": "disabled",
    "RAY_memory_monitor_refresh_ms": "0",  # other tests share the machine
    "AWS_EC2_METADATA_DISABLED": "true",
}
# As ray.cluster_utils starts a node, but in a process of its own, to be pinned and killed whole.
_START = """
import json, os, signal, sys
core, parameters = json.loads(sys.argv[1])
if core is not None:
    os.sched_setaffinity(0, {core})
from nunatak.cluster.ray_session import keeping_to_this_machine
from ray._private.node import Node
from ray._private.parameter import RayParams
with keeping_to_this_machine():
    node = Node(RayParams(**parameters), head="gcs_address" not in parameters)
print("The node is up.", flush=True)
signal.pause()
"""
_QUICK_FUNERALS = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 300,
    "health_check_failure_threshold": 3,
    "health_check_timeout_ms": 30_000,
}


class RayNodes:
    def __init__(self, folder: Path, store_bytes: int, memory_bytes: int) -> None:
        self.folder = folder
        self._store_bytes, self._memory_bytes = store_bytes, memory_bytes
        self._port, self._client_port = free_port(), free_port()
        self.address = f"127.0.0.1:{self._port}"
        self.client_address = f"ray://127.0.0.1:{self._client_port}"
        self.running: dict[str, ExitStack] = {}
        self._started = 0

    def start_head(self) -> None:
        self._start(
            "head",
            None,
            num_cpus=0,
            no_monitor=True,
            gcs_server_port=self._port,
            ray_client_server_port=self._client_port,
            _system_config=_QUICK_FUNERALS,
        )

    def add(self, core: int | None = None) -> str:
        """Start a node with one CPU. Its tasks find its name in the variable NODE_NAME."""
        self._started += 1
        name = f"worker{self._started}"
        self._start(name, core, gcs_address=self.address, num_cpus=1, node_manager_port=0)
        return name

    def kill(self, name: str) -> None:
        self.running.pop(name).close()

    def logs(self) -> dict[Path, bytes]:
        files = [*self.folder.glob("*/server.log"), *self.folder.glob("ray/session_2*/logs/**/*")]
        return {file: file.read_bytes() for file in files if file.is_file()}

    def _start(self, name: str, core: int | None, **parameters: object) -> None:
        home = self.folder / name
        home.mkdir()
        parameters |= {
            "node_ip_address": "127.0.0.1",
            "num_gpus": 0,
            "include_dashboard": False,
            "include_log_monitor": False,
            "min_worker_port": 0,
            "max_worker_port": 0,
            "dashboard_agent_listen_port": 0,
            "object_store_memory": self._store_bytes,
            "memory": self._memory_bytes,
        }
        command = [sys.executable, "-c", _START, json.dumps([core, parameters])]
        path = os.pathsep.join(filter(None, [str(_SITE), str(TESTS), os.environ.get("PYTHONPATH")]))
        # The client server forks while gRPC's threads run, and gRPC's fork handlers can crash.
        environment = {"NODE_NAME": name, "PYTHONPATH": path, "GRPC_ENABLE_FORK_SUPPORT": "0"}

        def is_ready() -> bool:
            return "The node is up." in (home / "server.log").read_text()

        self.running[name] = ExitStack()
        self.running[name].enter_context(serving(command, home, is_ready, environment))


def force(con: nunatak.Connection, ways: int | None = None) -> nunatak.Connection:
    """Have the connection use its cluster however small the tables are."""
    dispatcher = con._session._state.engine.cluster
    dispatcher.forced, dispatcher.ways = True, ways
    return con


@contextmanager
def short_folder() -> Iterator[Path]:
    """Ray keeps sockets in its folder, and a socket's path must be short."""
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as name:
        yield Path(name)


@contextmanager
def running(
    cores: Sequence[int | None] = (None, None),
    store_bytes: int = 200 * 2**20,
    memory_bytes: int = 2**31,
) -> Iterator[RayNodes]:
    """A worker for each of `cores`, pinned unless it is None. `cluster="ray"` joins meanwhile."""
    with short_folder() as folder, patch.dict(os.environ, ENVIRONMENT, RAY_TMPDIR=str(folder)):
        nodes = RayNodes(folder, store_bytes, memory_bytes)
        os.environ.pop("RAY_ADDRESS", None)
        try:
            nodes.start_head()
            for core in cores:
                nodes.add(core)
            os.environ["RAY_ADDRESS"] = nodes.address
            yield nodes
        finally:
            if ray := sys.modules.get("ray"):
                ray.shutdown()
            for name in reversed(list(nodes.running)):
                nodes.kill(name)

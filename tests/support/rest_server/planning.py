"""The scan planning routes, and a web server for the URLs that a plan may hand out."""

import itertools
import re
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from support.rest_server.plan_files import Task, tasks_of
from support.rest_server.routes import Route
from support.rest_server.wire import TABLE, Answer, Json, Refusal, Request, Violation, shaped

_REQUEST = {
    "snapshot-id?": int,
    "select?": [str],
    "stats-fields?": [str],
    "filter?": object,
    "case-sensitive?": bool,
    "use-snapshot-schema?": bool,
    "min-rows-requested?": int,
}


@dataclass
class Planning:
    """Makes a server plan scans, if made before clients connect. A test may change the options."""

    server: Any
    polls: int = 0  # how many times a plan is said to be submitted
    page: int = 1000  # files in an answer; the rest hang below it in a tree of plan tasks
    sign: Callable[[str], str] = str  # from a file's path to the one that is sent
    edit: Callable[[Json], object] = id  # sees each answer last, and may spoil it
    submitted: list[Json] = field(default_factory=list)
    cancelled: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._ids = itertools.count()
        self._plans: dict[str, tuple[int, list[Task]]] = {}
        self._tasks: dict[str, tuple[str, list[Task]]] = {}
        self._withheld: dict[str, bytes] = {}
        features = self.server.features
        features.table_config = {**features.table_config, "scan-planning-mode": "server"}
        self.server.routes |= {
            f"POST {TABLE}/plan": Route(self._submit),
            f"GET {TABLE}/plan/{{plan-id}}": Route(self._poll),
            f"DELETE {TABLE}/plan/{{plan-id}}": Route(self._cancel),
            f"POST {TABLE}/tasks": Route(self._fetch),
        }

    def withhold_manifests(self, folder: Path) -> None:
        """From now on only the server has those below the folder."""
        for file in folder.rglob("metadata/*.avro"):
            self._withheld[str(file)] = file.read_bytes()
            file.unlink()

    def _read(self, location: str) -> bytes:
        system, path = self.server.store.filesystem(location)
        if path in self._withheld:
            return self._withheld[path]
        with system.open_input_file(path) as file:
            return file.read()

    def _submit(self, server: Any, request: Request) -> Answer:
        self.submitted.append(shaped(request.json, _REQUEST))
        try:
            tasks = tasks_of(server.store.table(request.name).metadata, request.json, self._read)
        except (ValueError, LookupError) as error:
            raise Violation(f"Cannot plan: {error!r}") from error
        plan_id = f"plan {next(self._ids)}/x"  # which must be escaped in a path
        self._plans[plan_id] = self.polls, tasks
        return self._status(request, plan_id, {"plan-id": plan_id})

    def _poll(self, server: Any, request: Request) -> Answer:
        return self._status(request, self._known(request), {})

    def _cancel(self, server: Any, request: Request) -> Answer:
        self.cancelled.append(self._known(request))
        return Answer(204)

    def _fetch(self, server: Any, request: Request) -> Answer:
        token = shaped(request.json, {"plan-task": str})["plan-task"]
        if token not in self._tasks or self._tasks[token][0] in self.cancelled:
            raise Refusal(404, "NoSuchPlanTaskException", "No such plan task")
        return self._edited(self._page(*self._tasks[token]))

    def _known(self, request: Request) -> str:
        if (plan_id := unquote(request.parts["plan-id"])) not in self._plans:
            raise Refusal(404, "NoSuchPlanIdException", "No such plan")
        return plan_id

    def _status(self, request: Request, plan_id: str, body: Json) -> Answer:
        polls, tasks = self._plans[plan_id]
        if plan_id in self.cancelled or polls:
            self._plans[plan_id] = polls - 1, tasks
            status = "cancelled" if plan_id in self.cancelled else "submitted"
            return self._edited({**body, "status": status})
        if self.server.features.vending:
            location = self.server.store.table(request.name).metadata["location"]
            body["storage-credentials"] = self.server.delegation.vend(location)
        return self._edited({**body, "status": "completed", **self._page(plan_id, tasks)})

    def _page(self, plan_id: str, tasks: list[Task]) -> Json:
        own, rest = tasks[: self.page], tasks[self.page :]
        below = {secrets.token_hex(8): (plan_id, part) for part in (rest[::2], rest[1::2]) if part}
        self._tasks |= below
        deletes = list({repr(delete): delete for _, some in own for delete in some}.values())
        return {
            "plan-tasks": list(below),
            "delete-files": [self._signed(delete) for delete in deletes],
            "file-scan-tasks": [
                {
                    "data-file": self._signed(file),
                    "delete-file-references": [deletes.index(delete) for delete in some],
                }
                for file, some in own
            ],
        }

    def _signed(self, file: Json) -> Json:
        return {**file, "file-path": self.sign(file["file-path"])}

    def _edited(self, body: Json) -> Answer:
        self.edit(body)
        return Answer(200, body)


class Links(ThreadingHTTPServer):
    """Serves the local files that it has signed for, to GET alone, as pre-signed URLs do."""

    request_queue_size = 512

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _LinkHandler)
        self.valid: dict[str, str] = {}  # from a request's target to a file
        self.is_opaque = False  # whether all files have one path, and differ in the query alone

    def sign(self, path: str) -> str:
        path = path.removeprefix("file://")
        target = f"{'/get' if self.is_opaque else quote(path)}?sig=SECRET%2F{secrets.token_hex(8)}"
        self.valid[target] = path
        return f"http://127.0.0.1:{self.server_port}{target}"


@contextmanager
def links() -> Iterator[Links]:
    with Links() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _LinkHandler(BaseHTTPRequestHandler):
    server: Links

    def log_message(self, *arguments: object) -> None:
        pass

    def do_GET(self) -> None:
        if self.path not in self.server.valid:
            self.send_error(403, explain=f"{self.path} has expired")
            return
        data = Path(self.server.valid[self.path]).read_bytes()
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        part = data[int(asked[1]) : int(asked[2] or len(data)) + 1] if asked else data
        self.send_response(206 if asked else 200)
        if asked:
            last = int(asked[1]) + len(part) - 1
            self.send_header("Content-Range", f"bytes {asked[1]}-{last}/{len(data)}")
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        self.wfile.write(part)

"""`python -m benchmarks.slow_proxy UPSTREAM_PORT SECONDS`: delays and counts HTTP requests.

It prints its port. Then it answers each line of its input with the requests and the bytes of
answers so far, and ends when its input does.
"""

import asyncio
import sys
from contextlib import closing, suppress

_BUFFER_BYTES = 2**20


class _Proxy:
    def __init__(self, upstream: int, delay: float) -> None:
        self._upstream = upstream
        self._delay = delay
        self.requests = 0
        self.answered_bytes = 0

    async def serve(self, asking: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        """Requests have no bodies here, so each ends at an empty line."""
        answers, server = await asyncio.open_connection(
            "127.0.0.1", self._upstream, limit=_BUFFER_BYTES
        )
        relay = asyncio.create_task(self._relay(answers, client))
        with closing(server), suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                request = await asking.readuntil(b"\r\n\r\n")
                self.requests += 1
                await asyncio.sleep(self._delay)
                server.write(request)
        await relay

    async def _relay(self, answers: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        with closing(client), suppress(ConnectionError):
            while data := await answers.read(_BUFFER_BYTES):
                self.answered_bytes += len(data)
                client.write(data)
                await client.drain()


async def _main(upstream: int, delay: float) -> None:
    proxy = _Proxy(upstream, delay)
    server = await asyncio.start_server(proxy.serve, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    while await asyncio.to_thread(sys.stdin.readline):
        print(proxy.requests, proxy.answered_bytes, flush=True)


if __name__ == "__main__":
    asyncio.run(_main(int(sys.argv[1]), float(sys.argv[2])))

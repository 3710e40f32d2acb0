"""Values on their way between the driver and the workers."""

import io
import pickle
from contextvars import ContextVar
from typing import Any

import cloudpickle
import pyarrow as pa

from nunatak.cluster.process import WorkerProcess
from nunatak.storage import Storage
from nunatak.storage.lending import Ask, Loan, answer, borrow, lend
from nunatak_sql.errors import Error, NotSupportedError
from nunatak_sql.limits import deep_recursion

# The pickle, and Arrow's buffers beside it so that they need no copy. It has none of our classes,
# so a worker with another version can still open it far enough to say so.
Parcel = tuple[bytes, list[pa.Buffer]]

_receiver: ContextVar[WorkerProcess | None] = ContextVar("receiver")


class Lender:
    """Says how workers reach the driver, and keeps what was lent for as long as it lives."""

    def __init__(self, ask: Ask = answer) -> None:
        self.ask = ask
        self.lent: set[Storage] = set()


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    lender: Lender

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Storage):
            self.lender.lent.add(value)
            return _borrow, (lend(value, self.lender.ask),)
        return super().reducer_override(value)


def pack(value: object, lender: Lender | None = None) -> Parcel:
    """Each `Storage` inside goes as a loan, without its credentials."""
    file = io.BytesIO()
    buffers: list[pickle.PickleBuffer] = []
    packer = _Packer(file, protocol=5, buffer_callback=buffers.append)
    packer.lender = lender or Lender()
    try:
        with deep_recursion():
            packer.dump(value)
    except (Error, MemoryError):
        raise
    except Exception as error:  # a user's object may raise anything
        raise NotSupportedError(
            f"The statement holds something that cannot be sent to the cluster: {error}."
        ) from error
    return file.getvalue(), [pa.py_buffer(buffer.raw()) for buffer in buffers]


def unpack(parcel: Parcel, process: WorkerProcess | None = None) -> Any:
    token = _receiver.set(process)
    try:
        return pickle.loads(parcel[0], buffers=parcel[1])
    finally:
        _receiver.reset(token)


def size_of(parcel: Parcel) -> int:
    return len(parcel[0]) + sum(buffer.size for buffer in parcel[1])


def _borrow(loan: Loan) -> Storage:
    process = _receiver.get()
    return borrow(loan, process.storage if process else Storage())

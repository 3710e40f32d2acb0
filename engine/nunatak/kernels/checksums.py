"""CRC-32C, which the standard library lacks."""

from typing import Any

import numpy as np

from nunatak.kernels.compiler import kernel

_POLYNOMIAL = 0x82F63B78
_ALL = 0xFFFFFFFF


def _remainders() -> Any:
    table = np.arange(256, dtype=np.int64)
    for _ in range(8):
        table = table >> 1 ^ (table & 1) * _POLYNOMIAL
    return table


_REMAINDERS = _remainders()


def crc32c(data: bytes) -> int:
    """
    >>> hex(crc32c(b"123456789"))
    '0xe3069283'
    """
    return int(_divide(np.frombuffer(data, np.uint8), _REMAINDERS))


@kernel
def _divide(data: Any, remainders: Any) -> Any:
    rest = _ALL
    for byte in data:
        rest = remainders[(rest ^ byte) & 255] ^ rest >> 8
    return rest ^ _ALL

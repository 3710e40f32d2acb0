"""Numbers, with either decimal mark and with thousands marks."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nunatak.files.csv.options import CsvOptions
from nunatak.files.csv.strings import all_match, any_match, parts
from nunatak_sql import types
from nunatak_sql.arrow import physical_type
from nunatak_sql.types import Kind, SqlType

_SPACES = " \u00a0\u202f\u2009"
_SPECIAL = r"(?i:[-+]?(?:inf|infinity|nan))"


class Numbers:
    def __init__(self, decimal: str, thousands: str) -> None:
        self.decimal, self._thousands = decimal, thousands
        self.option = f"decimal_separator='{decimal}'"
        point = re.escape(decimal)
        grouped = [rf"[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+" for mark in thousands]
        if "," in thousands:
            grouped.append(r"[1-9]\d?(?:,\d\d)+,\d{3}")  # lakhs and crores
        whole = "(?:" + "|".join([r"\d+", *grouped]) + ")"
        plain = rf"(?:{whole}(?:{point}\d*)?|{point}\d+)"
        usual = rf"[-+−]?{plain}(?:[eE][-+]?\d+)?|{_SPECIAL}"
        self._declared = rf"{usual}|\({plain}\)|{plain}-"
        # Without a fraction, "(1)" and "18-" are more likely labels than accountants' negatives.
        self._inferred = rf"{usual}|\({whole}{point}\d+\)|{whole}{point}\d+-"

    def narrowest(self, texts: pa.Array) -> SqlType:
        if _plain_integers(texts, pa.int64(), False) is not None:
            return types.BIGINT
        if _are_grouped_codes(texts):
            raise ValueError
        try:
            self.read(texts, types.BIGINT, False)
        except ValueError:
            self.read(texts, types.DOUBLE, False)
            return types.DOUBLE
        return types.BIGINT

    def read(self, texts: pa.Array, type: SqlType, is_declared: bool) -> pa.Array:
        arrow = physical_type(type)
        if type.is_integer and type.kind is not Kind.HUGEINT:
            if (values := _plain_integers(texts, arrow, is_declared)) is not None:
                return values
            if not is_declared and any_match(texts, f"[{self.decimal}eE]"):
                raise ValueError
        may_be_plain = self.decimal == "." and type.is_floating
        if may_be_plain and (values := _plain_floats(texts, arrow, is_declared)) is not None:
            return values
        texts = self._standard(texts, is_declared)
        if type.is_floating:
            values = texts.cast(arrow)
            overflows = any_match(texts.filter(pc.is_inf(values)), r"\d")
            if overflows or (not is_declared and any_match(texts, r"^-?\d{16,}(\.\d*)?$")):
                raise ValueError
            return values
        if type.kind is Kind.DECIMAL:
            return _decimals(texts, arrow)
        return _decimals(texts, pa.decimal128(38, 0), may_round=False).cast(arrow)

    def _standard(self, texts: pa.Array, is_declared: bool) -> pa.Array:
        """The numbers as Arrow spells them."""
        if not all_match(texts, self._declared if is_declared else self._inferred):
            raise ValueError
        if not is_declared and any_match(texts, r"^0\d|^\+\d{7,}$"):  # 007, or a telephone number
            raise ValueError
        present = parts(texts)[1].tobytes()
        for old, new in [
            *((mark, "") for mark in self._thousands),
            (self.decimal, "."),
            ("−", "-"),
        ]:
            if old != new and old.encode() in present:
                texts = pc.replace_substring(texts, old, new)
        if b"(" in present or pc.any(pc.ends_with(texts, "-")).as_py():
            texts = pc.replace_substring_regex(texts, r"^\(?([^()]*)[-)]$", r"-\1")
        return pc.ascii_ltrim(texts, "+") if b"+" in present else texts


def number_notations(options: CsvOptions) -> list[Numbers]:
    decimals = options.decimal_separator or ".,".replace(options.thousands or "?", "")
    if options.thousands == "" and not options.decimal_separator:
        decimals = "."
    marks = {" ": _SPACES, "'": "'’"}.get(options.thousands or "", options.thousands)
    usual = ".,'’" + _SPACES
    return [Numbers(d, usual.replace(d, "") if marks is None else marks) for d in decimals]


def _plain_integers(texts: pa.Array, arrow: pa.DataType, is_declared: bool) -> pa.Array | None:
    try:
        values = texts.cast(arrow)
    except pa.ArrowInvalid:
        return None
    _, codes = parts(texts)
    is_hexadecimal = len(codes) and codes.max() > ord("9")
    return None if is_hexadecimal or (not is_declared and _may_be_codes(texts)) else values


def _plain_floats(texts: pa.Array, arrow: pa.DataType, is_declared: bool) -> pa.Array | None:
    try:
        values = texts.cast(arrow)
    except pa.ArrowInvalid:
        return None
    numbers = np.frombuffer(values.buffers()[1], f"f{arrow.byte_width}", len(values))
    limit = np.inf if is_declared else 1e15
    if len(numbers) and not -limit < numbers.min() <= numbers.max() < limit:
        return None
    return None if not is_declared and _may_be_codes(texts) else values


def _may_be_codes(texts: pa.Array) -> bool:
    """Whether any of these numbers starts with a plus, or with a zero and a digit."""
    offsets, codes = parts(texts)
    if not len(codes):
        return False
    first = codes.take(offsets[:-1], mode="clip")
    zeros = np.flatnonzero(first == ord("0"))
    seconds = offsets[zeros] + 1
    seconds = seconds[seconds < offsets[zeros + 1]]
    return bool((codes[seconds] - ord("0") < 10).any() or (first == ord("+")).any())


def _are_grouped_codes(texts: pa.Array) -> bool:
    """Such as 192.168.100.200 or 123 456 789: amounts would not all be of one such length."""
    address = r"\d{1,3}(?:\.(?:1\d\d|2[0-4]\d|25[0-5])){3}"
    shapes = (address, r"\d{3}(?:\.\d{3}){3}", r"\d{3} \d{3} \d{3}", r"\d{3}\.\d{3}\.\d{3}")
    return any(all_match(texts, shape) for shape in shapes)


def _decimals(texts: pa.Array, arrow: pa.DataType, may_round: bool = True) -> pa.Array:
    # Arrow's casts wrap around, rather than fail, on far too many digits.
    sizes = pc.abs(texts.cast(pa.float64()))
    if not pc.all(pc.less_equal(sizes, float(10 ** (arrow.precision - arrow.scale)))).as_py():
        raise ValueError
    if (pc.max(pc.binary_length(texts)).as_py() or 0) <= 38 and parts(texts)[1].max() <= ord("9"):
        with suppress(pa.ArrowInvalid):
            texts[:8].cast(arrow)  # Arrow words an error for every value that fails
            return texts.cast(arrow)
    if may_round:
        # Only the first digit that is dropped decides which way a number rounds.
        texts = pc.replace_substring_regex(texts, rf"(\.\d{{{arrow.scale + 1}}})\d+$", r"\1")
        texts = pc.if_else(pc.less(sizes, 10.0 ** -(arrow.scale + 1)), "0", texts)
    if any_match(texts, r"[eE][-+]?0*([4-9]\d|[1-9]\d\d)|[1-9][\d.]{70}"):
        raise ValueError
    wide = texts.cast(pa.decimal256(76, 38))
    if may_round:
        wide = pc.round(wide, arrow.scale, round_mode="half_towards_infinity")
    return wide.cast(arrow)

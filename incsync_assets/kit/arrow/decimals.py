"""Reads decimals without loss.

Arrow's parser overflows beyond 38 digits, also where the last are zeros, and takes a number that is
far too small for its type for zero. Both happen in silence.
"""

from decimal import Context, Decimal, Inexact, InvalidOperation

import pyarrow as pa
import pyarrow.compute as pc

from incsync_assets.kit.arrow.pieces import holding
from incsync_assets.kit.arrow.types import MAX_DECIMAL_DIGITS

_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


def fitted(number: Decimal, precision: int, scale: int) -> Decimal:
    """Raises an `ArithmeticError` unless the type holds it."""
    exact = Context(prec=precision, traps=[Inexact, InvalidOperation])
    return number.quantize(Decimal(1).scaleb(-scale), context=exact)


def decimals(texts: pa.ChunkedArray | pa.Array, wanted: pa.DataType) -> pa.ChunkedArray | pa.Array:
    """Raises a `ValueError` or an `ArithmeticError` unless the type holds them all."""
    chunks = texts if isinstance(texts, pa.ChunkedArray) else pa.chunked_array([texts])
    if _suit_arrow(chunks, wanted.scale):
        return texts.cast(wanted)
    # Python would also read other scripts' digits, and underscores.
    if not pc.all(pc.match_substring_regex(chunks, _NUMBER), min_count=0).as_py():
        raise ValueError("it is no number")
    numbers = (
        None if text is None else fitted(Decimal(text), wanted.precision, wanted.scale)
        for text in texts.to_pylist()
    )
    return pa.array(numbers, wanted)


def _suit_arrow(texts: pa.ChunkedArray, scale: int) -> bool:
    """Whether no exponent, and no zeros that are added up to the scale, take it past its digits."""
    lengths = pc.binary_length(texts)
    longest = whole = pc.max(lengths).as_py() or 0
    if longest + scale > MAX_DECIMAL_DIGITS:
        points = pc.find_substring(texts, ".")
        whole = pc.max(pc.if_else(pc.less(points, 0), lengths, points)).as_py() or 0
    has_exponents = holding(texts, "e") or holding(texts, "E")
    return max(longest, whole + scale) <= MAX_DECIMAL_DIGITS and not has_exponents

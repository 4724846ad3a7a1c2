from decimal import Decimal
from fractions import Fraction

import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from incsync_assets.kit.arrow.decimals import decimals

SCALES = st.integers(1, 38).flatmap(lambda p: st.tuples(st.just(p), st.integers(0, p)))
NUMBERS = st.builds("{}e{}".format, st.integers(-(10**45), 10**45), st.integers(-60, 60))
TEXTS = NUMBERS | st.builds(
    lambda number, zeros: (
        f"{Decimal(number):.{max(0, -Decimal(number).as_tuple().exponent) + zeros}f}"
    ),
    NUMBERS,
    st.integers(0, 45),
)


@settings(max_examples=500, deadline=None)
@given(TEXTS, SCALES)
@example("1.5" + "0" * 40, (18, 2))
@example("3.99982928e-61", (14, 0))
@example("34028236692093846346337460744", (38, 10))
def test_decimal_is_read_exactly_or_not_at_all(text, digits):
    precision, scale = digits
    units = Fraction(text) * 10**scale
    texts, wanted = pa.array([text, None]), pa.decimal128(precision, scale)

    if units.denominator == 1 and abs(units) < 10**precision:
        assert decimals(texts, wanted).to_pylist() == [Decimal(text), None]
    else:
        with pytest.raises((ValueError, ArithmeticError)):
            decimals(texts, wanted)


@pytest.mark.parametrize("text", ["\u0661\u0662", "1_000", "NaN", ""])
@pytest.mark.parametrize("beside", ["7", "1e1"])
def test_what_is_no_number_is_none_beside_any_other(text, beside):
    with pytest.raises(ValueError, match=r"number|decimal|Decimal"):
        decimals(pa.array([text, beside]), pa.decimal128(18, 2))

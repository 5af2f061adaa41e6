"""Resource quantities ("100m", "1.5Gi", "1e3"), as exact integers."""

import re
from functools import lru_cache

from extender.model.fields import FieldError, Json, section

NANO = 10**9
MAX_LENGTH = 256
# Far beyond any real amount, and small enough that a hostile exponent costs nothing.
_MAX_EXPONENT = 2 * MAX_LENGTH
_MAX_BINARY = (2**63 - 1) * NANO

_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_QUANTITY = re.compile(
    r"([+-]?)(?=\.?[0-9])([0-9]*)(?:\.([0-9]*))?(?:[eE]([+-]?[0-9]+)|([KMGTPE]i|[numkMGTPE]?))"
)


def parse_quantity(value: object) -> int:
    """Return a quantity in billionths, rounded away from zero as Kubernetes does."""
    if type(value) not in (str, int, float):
        raise FieldError("expected a quantity, such as 500m or 2Gi")
    spelling = str(value).strip()
    if len(spelling) > MAX_LENGTH:
        raise FieldError(f"a quantity may have at most {MAX_LENGTH} characters")
    return _parse(spelling)


@lru_cache(maxsize=4096)
def _parse(spelling: str) -> int:
    match = _QUANTITY.fullmatch(spelling)
    if not match:
        raise FieldError(f"{spelling!r} is not a quantity, such as 500m or 2Gi")
    sign, whole, fraction, exponent, suffix = match.groups("")
    nanos: int = int(whole + fraction) << _BINARY.get(suffix, 0)
    power = (int(exponent) if exponent else _DECIMAL.get(suffix, 0)) - len(fraction) + 9
    scale: int = 10 ** min(abs(power), _MAX_EXPONENT)
    nanos = nanos * scale if power >= 0 else _divide_up(nanos, scale)
    if suffix in _BINARY:
        nanos = min(nanos, _MAX_BINARY)
    return -nanos if sign == "-" else nanos


def _divide_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def in_units(resource: str, nanos: int) -> int:
    """Round up to the unit that scheduling counts in: millicores for cpu, else whole units."""
    return _divide_up(nanos, NANO // 1000 if resource == "cpu" else NANO)


def amount(parent: Json, key: str) -> int:
    """Read the quantity at `key` in billionths. It may not be negative."""
    value = parent.get(key)
    try:
        nanos = 0 if value is None else parse_quantity(value)
    except FieldError as error:
        raise error.under(key) from None
    if nanos < 0:
        raise FieldError("must not be negative", key)
    return nanos


def size(parent: Json, key: str) -> int:
    """Read the quantity at `key` in bytes."""
    return _divide_up(amount(parent, key), NANO)


Amounts = tuple[tuple[str, int], ...]


def amounts(parent: Json, key: str) -> Amounts:
    """Read a resource list as (name, billionths) pairs, which are cheap to hash."""
    listed = section(parent, key)
    try:
        try:
            return _known_amounts(tuple(listed), *listed.values())
        except TypeError:  # A list or an object cannot be a cache's key, and is no quantity either.
            return _amounts(tuple(listed), *listed.values())
    except FieldError as error:
        raise error.under(key) from None


def _amounts(names: tuple[str, ...], *values: object) -> Amounts:
    listed = dict(zip(names, values, strict=True))
    return tuple([(name, amount(listed, name)) for name in names])


_known_amounts = lru_cache(maxsize=4096, typed=True)(_amounts)

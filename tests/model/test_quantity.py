import math
import random
from fractions import Fraction

import pytest

from extender.model.fields import FieldError
from extender.model.quantity import NANO, amount, in_units, parse_quantity

DECIMAL = {s: Fraction(1000) ** power for power, s in enumerate([*"num", "", *"kMGTPE"], -3)}
BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
EXPONENTS = {f"{e}{power:+}": Fraction(10) ** power for e in "eE" for power in range(-20, 21, 5)}


@pytest.mark.parametrize(
    ("resource", "value", "units"),
    [
        ("cpu", "100m", 100),
        ("cpu", ".5", 500),
        ("cpu", "2.", 2000),
        ("cpu", "1n", 1),
        ("cpu", 0.1, 100),
        ("cpu", 3, 3000),
        ("memory", "1500m", 2),
        ("memory", "1.5Gi", 3 * 2**29),
        ("memory", "1E3", 1000),
        ("memory", "1E", 10**18),
        ("memory", "50E", 50 * 10**18),
        ("memory", "50Ei", 2**63 - 1),
        ("memory", "1e-999999", 1),
    ],
)
def test_spellings(resource, value, units):
    assert in_units(resource, parse_quantity(value)) == units


@pytest.mark.parametrize(
    "value",
    [
        "",
        ".",
        "1K",
        "1gi",
        "1GB",
        "1 Gi",
        "1e",
        "1e1.5",
        "--1",
        "0x1",
        "1_0",
        "٣",
        "1" * 300,
        True,
        [],
        float("nan"),
        "-1",
    ],
)
def test_a_bad_amount_names_its_field(value):
    with pytest.raises(FieldError, match=r"^cpu: "):
        amount({"cpu": value}, "cpu")


def test_quantities_are_exact_and_round_away_from_zero():
    dice = random.Random(1)
    suffixes = list((DECIMAL | BINARY | EXPONENTS).items())
    for _ in range(5000):
        sign, (suffix, factor) = dice.choice(["", "+", "-"]), dice.choice(suffixes)
        whole = dice.randrange(10 ** dice.randint(1, 12))
        number = f"{whole}.{dice.randrange(10**6):0{dice.randint(1, 14)}}"
        nanos = math.ceil(Fraction(number) * factor * NANO)
        nanos = min(nanos, (2**63 - 1) * NANO) if suffix in BINARY else nanos
        assert parse_quantity(sign + number + suffix) == (-nanos if sign == "-" else nanos)


def test_any_text_gives_a_number_or_a_field_error():
    dice, outcomes = random.Random(2), set()
    for _ in range(10_000):
        text = "".join(dice.choices("0011999..+-eEimKMG \n\0²", k=dice.randint(0, 9)))
        try:
            outcomes.add(type(parse_quantity(text)))
        except FieldError:
            outcomes.add(FieldError)
    assert outcomes == {int, FieldError}

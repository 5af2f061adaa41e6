import random

import pytest

from extender.cache.nodeset import first, from_indexes, pick
from extender.cache.numbers import NodeNumbers


def listed(numbers, size):
    return [numbers.at(index) for index in range(size)]


@pytest.mark.parametrize("seed", range(40))
def test_arithmetic_agrees_with_plain_lists(seed):
    rng = random.Random(seed)
    size, top = rng.choice([1, 5, 33, 200]), rng.choice([1, 3, 256, 2**70])
    everyone = 2**size - 1
    xs, ys = ([rng.randint(0, top) for _ in range(size)] for _ in "xy")
    chosen = sorted(rng.sample(range(size), rng.randint(1, size)))
    some, values = from_indexes(chosen), [xs[index] for index in chosen]
    x, y = (NodeNumbers.from_values(column, everyone) for column in (xs, ys))

    assert (pick(range(size), some), first(some)) == (chosen, chosen[0])
    assert listed(x + y, size) == [a + b for a, b in zip(xs, ys, strict=True)]
    assert x + y - y == x
    assert listed(x.times(1001), size) == [a * 1001 for a in xs]
    assert listed(x.halved(), size) == [a // 2 for a in xs]
    assert listed(x.step(some, 1), size) == [a + (i in chosen) for i, a in enumerate(xs)]
    assert x.step(some, 1).step(some, -1) == x
    assert x.within(some) == NodeNumbers.from_values(values, some)
    assert listed(y.replace(some, x.within(some)), size) == [
        (xs if i in chosen else ys)[i] for i in range(size)
    ]
    assert x.map(some, lambda a: a % 7) == NodeNumbers.from_values([a % 7 for a in values], some)
    assert (x.total(some), x.lowest(some)) == (sum(values), min(values))
    by_value = {a: from_indexes([i for i in chosen if xs[i] == a]) for a in values}
    assert x.groups(some) == by_value
    assert x.highest(some) == (max(values), by_value[max(values)])
    for bound in (-1, 0, 1, rng.choice(values), max(values) + 1, top * 4):
        assert x.at_least(bound, some) == from_indexes([i for i in chosen if xs[i] >= bound])

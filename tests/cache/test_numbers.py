import random

import pytest

from extender.cache.nodeset import first, from_indexes, pick, to_indexes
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
    assert list(x.map(everyone, lambda a: a % 256).to_bytes(size)) == [a % 256 for a in xs]
    assert (x.total(some), x.lowest(some)) == (sum(values), min(values))
    by_value = {a: from_indexes([i for i in chosen if xs[i] == a]) for a in values}
    assert x.groups(some) == by_value
    assert x.highest(some) == (max(values), by_value[max(values)])
    for bound in (-1, 0, 1, rng.choice(values), max(values) + 1, top * 4):
        assert x.at_least(bound, some) == from_indexes([i for i in chosen if xs[i] >= bound])


@pytest.mark.parametrize("members", [0, 1, 32, 33, 100, 500, 2000])
def test_sets_convert_alike_at_every_density(members):
    rng = random.Random(members)
    chosen = sorted(rng.sample(range(2000), members))
    nodes, values = from_indexes(chosen), [rng.randrange(70_000) for _ in chosen]
    assert to_indexes(nodes) == pick(range(2000), nodes) == chosen
    by_index = dict(zip(chosen, values, strict=True))
    numbers = NodeNumbers.from_values(values, nodes)
    assert listed(numbers, 2000) == [by_index.get(index, 0) for index in range(2000)]

"""Fragmentation gradient descent (Weng et al., USENIX ATC 2023), as a yardstick for gpu_packing.

It knows the whole workload's shapes beforehand. As in its authors' simulator, scores are whole
numbers on a sigmoid, and shapes have no memory. The first of tied nodes wins, and a share takes the
tightest card.
"""

import math
from collections import Counter
from functools import cache

from extender.gpu.cards import COUNT, MEMORY, Cards, Need
from extender.gpu.demand import Room, Shape
from tests.bench.alibaba import CARD

POPULAR = 0.95  # The most frequent shapes that make up this share of the pods are counted.


def placed_by_descent(nodes, pods):
    """For each pod in turn, whether it found a node."""
    rooms = [_room(node.allocatable) for node in nodes]
    shapes = [_shape(pod.requests) for pod in pods]
    popular = _popular(shapes)

    @cache
    def fragments(cards, cpu):
        usable = sum(
            share * sum(free for free in cards.free if free >= min(need.memory, CARD))
            for (need, wanted_cpu), share in popular.items()
            if need and wanted_cpu <= cpu and cards.choose(need)
        )
        return (sum(cards.free) - usable) / CARD

    @cache
    def score(room, shape):
        after = room.after(shape)
        if min(after.cpu, after.memory) < 0 or (shape.need and not room.cards.choose(shape.need)):
            return -1
        added = fragments(after.cards, after.cpu) - fragments(room.cards, room.cpu)
        return int(100 / (1 + math.exp(added)))

    for shape in shapes:
        scores = [score(room, shape) for room in rooms]
        best = scores.index(max(scores))
        if scores[best] >= 0:
            rooms[best] = rooms[best].after(shape)
        yield scores[best] >= 0


def _room(has):
    return Room(Cards(CARD, (CARD,) * has[COUNT]), has["cpu"], has["memory"])


def _shape(asks):
    need = Need(asks[MEMORY], asks.get(COUNT, 0)) if MEMORY in asks else None
    return Shape(need, asks["cpu"], asks["memory"])


def _popular(shapes):
    kept = Counter()
    for shape, times in Counter((shape.need, shape.cpu) for shape in shapes).most_common():
        if kept.total() < POPULAR * len(shapes):
            kept[shape] = times
    return {shape: times / kept.total() for shape, times in kept.items()}
